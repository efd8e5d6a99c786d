package aggregate

import (
	"cmp"
	"slices"

	"qflow/internal/config"
	"qflow/internal/pattern"
	"qflow/internal/template"
	"qflow/internal/xmlpath"
)

// A keySpec says what the key of a union is. It may stand on the ruleset or in BodyAggregation.
type keySpec struct {
	template     config.At[*template.Template]
	substitution config.At[*pattern.Substitution]
	expressions  config.At[[]namedField]

	templateKey, substitutionKey option
}

func (s *keySpec) declare(k *config.Keys) {
	s.templateKey = optional(k, "KeyTemplate", &s.template, template.Type,
		"The key of a record in a union, made of its fields, such as ##host##/##id##; by default the whole record.")
	s.substitutionKey = optional(k, "KeySubstitution", &s.substitution, pattern.SubstitutionType,
		"A substitution that rewrites each key of a union, such as s/\\.0$//.")
	optional(k, "XPathExpression", &s.expressions, config.Map(xmlpath.FieldType),
		"Names for XPaths from an XML record, to be used as fields in KeyTemplate and SortBy.")
}

func (s *keySpec) unionOptions() options { return options{s.templateKey, s.substitutionKey} }

// either takes a key from the one place where it stands.
func either[T any](d *config.Decoder, name string, inBody, onRuleset config.At[T]) config.At[T] {
	if !inBody.Set {
		return onRuleset
	}
	if onRuleset.Set {
		d.Errorf(onRuleset.Pos, "%s stands both here and in BodyAggregation: keep one", name)
	}
	return inBody
}

// recordRules say how the joined records of any format are sorted, rid of duplicates and cut.
type recordRules struct {
	// fields are those that the rules read of each record, for a format to compile.
	fields []config.At[string]
	// expressions are the names and paths of XPathExpression.
	expressions config.At[[]namedField]

	union        bool
	key          []keyPart // nil for the whole record
	substitution *pattern.Substitution
	sortField    int // in fields, or -1
	descending   bool
	limit        int // 0 for none
}

// A keyPart is a literal, or one of the fields with its default.
type keyPart struct {
	text  Optional
	field int // -1 for a literal
}

// compileRecordRules returns nil if all the records are kept, in their order.
func (s *bodySpec) compileRecordRules(d *config.Decoder, union bool, onRuleset keySpec) *recordRules {
	if !s.key.sortBy.Given() {
		options{s.key.order}.refuse(d, "needs a SortBy: add the field to sort by")
	}
	if !union && !s.sortBy.Set && !s.limit.Set {
		return nil
	}
	r := &recordRules{
		expressions: either(d, "XPathExpression", s.keys.expressions, onRuleset.expressions),
		union:       union, sortField: -1, descending: s.order.Value == "desc", limit: s.limit.Value,
	}
	if s.sortBy.Set {
		r.sortField = r.field(s.sortBy.Value, s.sortBy.Pos)
	}
	if union {
		r.substitution = either(d, "KeySubstitution", s.keys.substitution, onRuleset.substitution).Value
		if key := either(d, "KeyTemplate", s.keys.template, onRuleset.template); key.Set {
			r.compileKey(d, key)
		}
	}
	return r
}

func (r *recordRules) compileKey(d *config.Decoder, key config.At[*template.Template]) {
	if constant, isConstant := key.Value.Constant(); isConstant {
		d.Errorf(key.Pos, "KeyTemplate has no field, so all records would have one key: write a field as ##%.100s##", cmp.Or(constant, "id"))
	}
	for _, part := range key.Value.Parts() {
		if f := part.Field; f != nil {
			r.key = append(r.key, keyPart{Optional{f.Default, f.HasDefault}, r.field(f.Name, key.Pos)})
		} else {
			r.key = append(r.key, keyPart{Some(part.Literal), -1})
		}
	}
}

// field is the place of a name in fields, to which it is added if it is new.
func (r *recordRules) field(name string, pos config.Pos) int {
	if i := slices.IndexFunc(r.fields, func(f config.At[string]) bool { return f.Value == name }); i >= 0 {
		return i
	}
	r.fields = append(r.fields, config.At[string]{Value: name, Pos: pos, Set: true})
	return len(r.fields) - 1
}
