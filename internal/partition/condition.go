package partition

import (
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"qflow/internal/database"
	"qflow/internal/jsonpath"
	"qflow/internal/sqltext"
	"qflow/internal/text"
	"qflow/xqueue"
)

// A Bound is a value of the key as JSON: a number, a string, true or false,
// {"Hex":"..."} for binary, or an array of those for a key of several columns.
type Bound string

// Unbounded is the start of the first part and the end of the last.
const Unbounded Bound = "null"

// maxBound keeps bounds within the prefix that MySQL sorts by.
const maxBound = 8 << 10

func newBound(key []database.Value) (Bound, error) {
	var out []byte
	for i, v := range key {
		if i > 0 {
			out = append(out, ',')
		}
		switch {
		case len(v.Data) > maxBound:
			return "", fmt.Errorf("a key is %w: %d bytes, and the limit is %d", xqueue.ErrTooLarge, len(v.Data), maxBound)
		case v.Kind == database.Number, v.Kind == database.Bool:
			out = append(out, v.Data...)
		case v.Kind == database.Binary:
			out = append(hex.AppendEncode(append(out, `{"Hex":"`...), v.Data), `"}`...)
		case utf8.Valid(v.Data):
			out = jsonpath.AppendString(out, text.View(v.Data))
		default:
			return "", errors.New("a key is text that is not UTF-8: choose another Key")
		}
	}
	if len(key) > 1 {
		return Bound("[" + string(out) + "]"), nil
	}
	return Bound(out), nil
}

// A Range is the keys from Start, inclusive, to End, exclusive. One with an
// unbounded Start also holds each row with a NULL in its key.
type Range struct{ Start, End Bound }

// ParseRange reads the bounds of a part, and nothing else of it.
func ParseRange(part []byte) (r Range, err error) {
	doc := text.View(text.TrimBOM(part))
	if err := jsonpath.Validate(doc); err != nil {
		return r, fmt.Errorf("the body is not a part: %w", err)
	}
	for name, value := range jsonpath.Members(strings.TrimSpace(doc)) {
		switch jsonpath.Text(name) {
		case "Start":
			r.Start = Bound(value)
		case "End":
			r.End = Bound(value)
		}
	}
	if r.Start == "" || r.End == "" { // which must not come to mean the whole table
		return r, errors.New("the body is not a part: it needs Start and End, each a key or null")
	}
	return r, nil
}

// A Key is the quoted columns that a table is cut by.
type Key []string

// Condition writes, in parentheses, the condition that a row is in the range.
func (k Key) Condition(b *sqltext.Builder, r Range) error {
	start, err := k.values(r.Start)
	if err != nil {
		return err
	}
	end, err := k.values(r.End)
	if err != nil {
		return err
	}
	b.SQL("(")
	defer b.SQL(")")
	switch {
	case start == nil && end == nil:
		b.SQL("1 = 1")
		return nil
	case start == nil:
		isNull := " IS NULL OR "
		if b.Dialect == sqltext.MySQL { // whose IS NULL also finds the date 0000-00-00
			isNull = " <=> NULL OR "
		}
		b.SQL(strings.Join(k, isNull), isNull)
		k.compare(b, end, "<", "<")
		return nil
	}
	if len(k) > 1 {
		b.SQL(k[1:].notNull(), " AND ")
	}
	k.compare(b, start, ">", ">=")
	if end != nil {
		b.SQL(" AND ")
		k.compare(b, end, "<", "<")
	}
	return nil
}

func (k Key) notNull() string { return strings.Join(k, " IS NOT NULL AND ") + " IS NOT NULL" }

// compare orders the key against a bound: by strict for each column but the last.
func (k Key) compare(b *sqltext.Builder, bound []value, strict, last string) {
	switch {
	case len(k) == 1:
		b.SQL(k[0], " ", last, " ")
		bound[0](b)
	case b.Dialect == sqltext.MySQL: // which uses no index to compare rows
		b.SQL("(")
		k[:1].compare(b, bound, "", strict)
		b.SQL(" OR ")
		k[:1].compare(b, bound, "", "=")
		b.SQL(" AND ")
		k[1:].compare(b, bound[1:], strict, last)
		b.SQL(")")
	default:
		b.SQL("(", strings.Join(k, ", "), ") ", last, " (")
		for i, write := range bound {
			if i > 0 {
				b.SQL(", ")
			}
			write(b)
		}
		b.SQL(")")
	}
}

// A value writes one column of a bound.
type value func(*sqltext.Builder)

// values has one for each column, and none for [Unbounded].
func (k Key) values(bound Bound) ([]value, error) {
	if bound == Unbounded {
		return nil, nil
	}
	columns := []string{string(bound)}
	if bound[0] == '[' {
		columns = slices.Collect(jsonpath.Elements(string(bound)))
	}
	values := make([]value, len(columns))
	for i, raw := range columns {
		values[i] = parseValue(raw)
	}
	if len(values) != len(k) || slices.ContainsFunc(values, func(v value) bool { return v == nil }) {
		return nil, fmt.Errorf("the bound %.100s does not fit a Key of %d columns: use the Key that the plan was made with", bound, len(k))
	}
	return values, nil
}

// parseValue returns nil for JSON that is no value of a key.
func parseValue(raw string) value {
	switch raw[0] {
	case 'n', '[':
		return nil
	case '"', 't', 'f':
		return func(b *sqltext.Builder) { b.Text(jsonpath.Text(raw)) }
	case '{':
		for name, digits := range jsonpath.Members(raw) {
			if data, err := hex.DecodeString(jsonpath.Text(digits)); err == nil && name == `"Hex"` {
				return func(b *sqltext.Builder) { b.Binary(data) }
			}
		}
		return nil
	}
	return func(b *sqltext.Builder) { b.ColumnNumber(raw) }
}
