package aggregate

import (
	"slices"

	"qflow/internal/config"
	"qflow/internal/jsonpath"
	"qflow/internal/xmlpath"
)

var bodyOperations = []string{"first", "last", "append", "merge", "union", "collect"}

// A bodySpec is a BodyAggregation as written.
type bodySpec struct {
	operation, delimiter config.At[string]
	jsonPath, target     config.At[*jsonpath.Path]
	xPath                config.At[*xmlpath.Path]
	dataType, fieldName  config.At[string]
	sortBy, order        config.At[string]
	limit                config.At[int]
	keys                 keySpec

	key struct {
		paths, shapes        options
		sortBy, order, limit option
	}
}

func (s *bodySpec) declare(k *config.Keys) {
	config.Key(k, "Operation", &s.operation, operationType(bodyOperations),
		"What to do with the bodies: first, last, append, merge, union or collect.").Required()
	optional(k, "Delimiter", &s.delimiter, config.String, "What append puts between the bodies.")
	s.key.paths = options{
		optional(k, "JSONPath", &s.jsonPath, jsonpath.Type, "What to merge of each JSON reply, such as Record, a.b[0], or $ for all of it."),
		optional(k, "XPath", &s.xPath, xmlpath.Type, "The elements to merge of each XML reply, such as //Record."),
	}
	s.key.shapes = options{
		optional(k, "DataType", &s.dataType, config.Enum("list"), "Set it to list for a plain array, without the first reply's document around it."),
		optional(k, "FieldName", &s.fieldName, config.Name,
			"Gives an object with a member for each reply, named by this property. If the reply lacks it, its sub-request's is used."),
		optional(k, "TargetJSONPath", &s.target, jsonpath.Type, "A name, such as .all: the joined selections become the result's only member, with that name."),
	}
	s.key.sortBy = optional(k, "SortBy", &s.sortBy, config.Name, "The field by which the joined records are sorted.")
	s.key.order = optional(k, "Order", &s.order, config.Enum("asc", "desc"), "The direction of SortBy: asc, the default, or desc.")
	s.key.limit = optional(k, "Limit", &s.limit, config.Count, "The most records that the result keeps.")
	s.keys.declare(k)
}

func (s *bodySpec) compile(d *config.Decoder, o Options, onRuleset keySpec, r *Reducer) {
	operation, reduce := o.operation(d, s.operation, bodyOperations)
	if operation == "" && reduce == nil {
		return
	}
	if operation != "union" {
		s.keys.unionOptions().refuse(d, "is only for union: remove it, or change the Operation")
	}
	if s.delimiter.Set && operation != "append" {
		d.Notef(s.delimiter.Pos, "Delimiter has no effect unless the Operation is append")
	}
	switch operation {
	case "merge", "union":
		s.compileMerge(d, o, s.compileRecordRules(d, operation == "union", onRuleset), r)
		return
	case "first", "last":
		leads := len(r.fields) > 0 && (r.fields[0].kind == least || r.fields[0].kind == greatest)
		r.body = pickBody{last: operation == "last", byWinner: operation == "last" && leads}
	case "append":
		r.body = appendBodies{s.delimiter.Value}
	case "collect":
		r.body = collectBodies{}
	default:
		r.body = customBodies{reduce}
	}
	slices.Concat(s.key.paths, s.key.shapes, options{s.key.sortBy, s.key.order, s.key.limit}).
		refuse(d, "is only for merge and union: remove it, or change the Operation")
}

// compileMerge gets nil rules if the selections are only joined.
func (s *bodySpec) compileMerge(d *config.Decoder, o Options, rules *recordRules, r *Reducer) {
	s.key.paths.refuseAllButOne(d)
	switch {
	case s.jsonPath.Set:
		r.body, r.mergeFormat = s.compileJSON(d, o, rules), jsonFormat
	case s.xPath.Set:
		r.body, r.mergeFormat = s.compileXML(d, o, rules), xmlFormat
	case len(s.key.paths.given()) == 0:
		d.Errorf(s.operation.Pos, `%s needs a JSONPath or an XPath: add one, such as "JSONPath": "$" for whole JSON bodies`, s.operation.Value)
	}
}
