package aggregate

import (
	"maps"
	"slices"
	"strings"

	"qflow/internal/config"
)

// A Spec holds the keys of a ruleset that say how to reduce.
type Spec struct {
	fields []*fieldSpec
	body   *bodySpec
	keys   keySpec
}

// Declare declares Aggregation, BodyAggregation, KeyTemplate, KeySubstitution
// and XPathExpression among the keys of a ruleset.
func (s *Spec) Declare(k *config.Keys) {
	config.Key(k, "Aggregation", &s.fields, config.OneOrList(config.Object("an Aggregation entry", (*fieldSpec).declare)),
		"The properties of the result, each reduced from the replies.")
	config.Key(k, "BodyAggregation", &s.body, config.Object("BodyAggregation", (*bodySpec).declare),
		"How the bodies of the replies make the body of the result.")
	s.keys.declare(k)
}

// Options are what a reducer takes from outside its keys.
type Options struct {
	// AllowEmpty spares a merge whose path selects nothing in any reply.
	AllowEmpty bool
	// Custom has the operations of an embedding program. Their names ignore
	// case, and cannot replace a built-in one.
	Custom map[string]Func
}

// Compile reports the errors and notes of the keys, and returns their reducer,
// or nil if there is neither Aggregation nor BodyAggregation. After an error
// the reducer must not be given replies.
func (s *Spec) Compile(d *config.Decoder, o Options) *Reducer {
	if s.body == nil || !strings.EqualFold(strings.TrimSpace(s.body.operation.Value), "union") {
		for _, key := range s.keys.unionOptions().given() {
			d.Notef(key.Pos(), "%s has no effect unless the Operation of BodyAggregation is union", key.name)
		}
	}
	if s.fields == nil && s.body == nil {
		return nil
	}
	r := &Reducer{}
	for _, spec := range s.fields {
		r.fields = append(r.fields, spec.compile(d, o, r.fields))
	}
	if s.body != nil {
		s.body.compile(d, o, s.keys, r)
	}
	if r.mergeFormat == xmlFormat && r.Format() == jsonFormat {
		d.Errorf(s.body.xPath.Pos, "XPath needs replies in XML, but an Of in Aggregation reads them as JSON: read a property there instead")
	}
	return r
}

// An option is a key that only some operations take.
type option struct {
	name string
	*config.Declared
}

type options []option

func optional[T any](k *config.Keys, name string, into *config.At[T], t config.Type[T], help string) option {
	return option{name, config.Key(k, name, into, config.Located(t), help)}
}

func (o options) given() options {
	return slices.DeleteFunc(slices.Clone(o), func(key option) bool { return key.Declared == nil || !key.Given() })
}

// refuse reports those that were given, since they would not do what their author expects.
func (o options) refuse(d *config.Decoder, why string) {
	for _, key := range o.given() {
		d.Errorf(key.Pos(), "%s %s", key.name, why)
	}
}

// refuseAllButOne reports each that was given beside an earlier one.
func (o options) refuseAllButOne(d *config.Decoder) {
	if given := o.given(); len(given) > 1 {
		given[1:].refuse(d, "cannot stand beside "+given[0].name+": keep one")
	}
}

// operationType is any name, since a program may add its own; an editor is offered the built-in ones.
func operationType(builtIn []string) config.Type[config.At[string]] {
	return config.Located(config.Type[string]{Decode: config.Name.Decode, Schema: config.Enum(builtIn...).Schema})
}

// operation finds an operation: a built-in one's name in lower case, or a
// custom one's function. It returns neither after an error.
func (o Options) operation(d *config.Decoder, written config.At[string], builtIn []string) (string, Func) {
	name := strings.ToLower(strings.TrimSpace(written.Value))
	if !written.Set || slices.Contains(builtIn, name) {
		return name, nil
	}
	custom := slices.Sorted(maps.Keys(o.Custom))
	for _, candidate := range custom {
		if strings.EqualFold(candidate, name) {
			return "", o.Custom[candidate].guarded(candidate)
		}
	}
	d.Errorf(written.Pos, "Operation: %.100q is not known; %s", written.Value, config.Suggest(name, slices.Concat(builtIn, custom)))
	return "", nil
}
