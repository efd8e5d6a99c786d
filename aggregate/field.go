package aggregate

import (
	"maps"
	"slices"
	"time"

	"qflow/internal/config"
	"qflow/internal/decimal"
	"qflow/internal/javadate"
)

// A kind is what an Aggregation entry does with its values.
type kind uint8

const (
	unknown kind = iota
	sum
	least
	greatest
	first
	last
	appended
	count
	distinct
	average
	deviation
	custom
)

var (
	fieldKinds = map[string]kind{
		"sum": sum, "dsum": sum,
		"min": least, "dmin": least, "tmin": least, "earliest": least,
		"max": greatest, "dmax": greatest, "tmax": greatest, "latest": greatest,
		"first": first, "last": last, "append": appended,
		"count": count, "uniqc": distinct, "unique_count": distinct,
		"avg": average, "average": average, "std": deviation, "standard_deviation": deviation,
	}
	fieldOperations = slices.Sorted(maps.Keys(fieldKinds))
	timeOperations  = []string{"tmin", "earliest", "tmax", "latest"}
)

// A field is a compiled Aggregation entry.
type field struct {
	name   string
	kind   kind
	source source
	// number reads a value as a number. It is nil where values stay text.
	number     func(string) (decimal.Number, error)
	fallback   string
	hasDefault bool
	delimiter  string
	condition  *decimal.Interval
	// divisor is the earlier field that AveragedOver names, or -1.
	divisor int
	reduce  Func
}

// A fieldSpec is an Aggregation entry as written.
type fieldSpec struct {
	name, operation          config.At[string]
	fallback, delimiter      config.At[string]
	averagedOver, varianceOf config.At[string]
	source                   config.At[source]
	condition                config.At[decimal.Interval]
	timePattern              config.At[*javadate.Pattern]

	key struct {
		sources                                          options
		timePattern, condition, averagedOver, varianceOf option
	}
}

func (s *fieldSpec) declare(k *config.Keys) {
	config.Key(k, "FieldName", &s.name, config.Located(config.Name),
		"The property to set on the result; unless Of names another, also the one to read from each reply.").Required()
	config.Key(k, "Operation", &s.operation, operationType(fieldOperations),
		"What to do with the values, such as sum, min, max, first, count or avg.").Required()
	optional(k, "DefaultValue", &s.fallback, config.String,
		"For sum and append, the value of a reply that has none; otherwise the result when no reply has one.")
	optional(k, "Delimiter", &s.delimiter, config.String, "What append puts between the values.")
	s.key.sources = options{
		optional(k, "Of", &s.source, sourceType, "The property to read from each reply, or a path into its JSON body, such as body.total."),
		optional(k, "MaxOf", &s.source, sourceType, "Another spelling of Of."),
		optional(k, "MinOf", &s.source, sourceType, "Another spelling of Of."),
		optional(k, "FirstOf", &s.source, sourceType, "Another spelling of Of."),
	}
	s.key.timePattern = optional(k, "TimePattern", &s.timePattern, javadate.Type,
		"How earliest and latest read a time, in Java's pattern letters; the default is RFC 3339.")
	s.key.condition = optional(k, "Condition", &s.condition, decimal.IntervalType,
		"An interval, such as [1,5): count counts only the replies whose value is in it.")
	s.key.averagedOver = optional(k, "AveragedOver", &s.averagedOver, config.Name,
		"The earlier entry by whose result avg divides the total.")
	s.key.varianceOf = optional(k, "VarianceOf", &s.varianceOf, config.Name,
		"The earlier avg entry of whose values std is the deviation.")
}

func (s *fieldSpec) compile(d *config.Decoder, o Options, earlier []field) field {
	operation, reduce := o.operation(d, s.operation, fieldOperations)
	f := field{
		name: s.name.Value, kind: fieldKinds[operation], source: source{name: s.name.Value},
		fallback: s.fallback.Value, hasDefault: s.fallback.Set, delimiter: s.delimiter.Value, divisor: -1, reduce: reduce,
	}
	if s.name.Set && slices.ContainsFunc(earlier, func(e field) bool { return e.name == f.name }) {
		d.Errorf(s.name.Pos, `FieldName: an earlier entry sets %.100q too; give this one another name, and "Of": %.100[1]q`, f.name)
	}
	if reduce != nil {
		f.kind = custom
	}
	if f.kind == unknown {
		return f
	}
	isTime := slices.Contains(timeOperations, operation)
	s.check(d, f.kind, isTime)
	if s.source.Set {
		f.source = s.source.Value
	}
	if s.condition.Set {
		f.condition = &s.condition.Value
	}
	if s.averagedOver.Set {
		f.divisor = findEarlier(d, "AveragedOver", s.averagedOver, earlier)
	}
	if s.varianceOf.Set {
		if i := findEarlier(d, "VarianceOf", s.varianceOf, earlier); i >= 0 {
			if f.source = earlier[i].source; earlier[i].kind != average && earlier[i].kind != unknown {
				d.Errorf(s.varianceOf.Pos, "VarianceOf: the Operation of %.100q is not avg; name an avg entry, or use Of", earlier[i].name)
			}
		}
	}
	switch {
	case isTime:
		f.number = timeReader(s.timePattern.Value)
	case f.condition != nil, slices.Contains([]kind{sum, least, greatest, average, deviation}, f.kind):
		f.number = decimal.Parse
	case f.kind == count:
		f.source = source{} // it reads nothing, so no reply can fail it
	}
	return f
}

// check reports the keys that do not fit the operation.
func (s *fieldSpec) check(d *config.Decoder, k kind, isTime bool) {
	only := func(key option, fits bool, operations string) {
		if !fits {
			options{key}.refuse(d, "is only for "+operations+": remove it, or change the Operation")
		}
	}
	only(s.key.timePattern, isTime, "earliest, latest, tmin and tmax")
	only(s.key.condition, k == count, "count")
	only(s.key.averagedOver, k == average, "avg")
	only(s.key.varianceOf, k == deviation, "std")
	append(s.key.sources, s.key.varianceOf).refuseAllButOne(d)
	if s.delimiter.Set && k != appended {
		d.Notef(s.delimiter.Pos, "Delimiter has no effect unless the Operation is append")
	}
	if _, err := decimal.Parse(s.fallback.Value); s.fallback.Set && k == sum && err != nil {
		d.Errorf(s.fallback.Pos, "DefaultValue: %.100q cannot be added: %v", s.fallback.Value, err)
	}
}

func findEarlier(d *config.Decoder, key string, name config.At[string], earlier []field) int {
	var names []string
	for i := range earlier {
		if earlier[i].name == name.Value {
			return i
		}
		names = append(names, earlier[i].name)
	}
	d.Errorf(name.Pos, "%s: %.100q is not the FieldName of an earlier entry; %s", key, name.Value, config.Suggest(name.Value, names))
	return -1
}

// timeReader reads a time as its nanoseconds since 1970; by RFC 3339 if layout is nil.
func timeReader(layout *javadate.Pattern) func(string) (decimal.Number, error) {
	parse := parseRFC3339
	if layout != nil {
		parse = layout.Parse
	}
	return func(value string) (decimal.Number, error) {
		t, err := parse(value)
		return decimal.FromInt(t.Unix()).Mul(decimal.FromInt(int64(time.Second))).Add(decimal.FromInt(int64(t.Nanosecond()))), err
	}
}
