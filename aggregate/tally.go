package aggregate

import (
	"fmt"
	"strconv"
	"strings"

	"qflow/internal/decimal"
	"qflow/internal/text"
)

// A tally is what one field has made of the parts so far.
type tally struct {
	count int // of the values that took part
	// total is the sum of the values, or the best of them; squares that of their squares.
	total, squares decimal.Number
	// text is the value that leads, as written, and arrival that of its part.
	text    string
	arrival int
	// justWon tells that the latest part took the lead of a min or max.
	justWon bool
	*gathered
}

// gathered are the values of an operation that must keep them.
type gathered struct {
	pieces
	seen map[string]struct{}
}

func (t *tally) size() int {
	if t.gathered == nil {
		return len(t.text)
	}
	const perEntry = 2 * stringSize
	return t.pieces.size() + perEntry*len(t.seen)
}

func (t *tally) add(f *field, value string, present bool, arrival int) error {
	t.justWon = false
	switch {
	case present, f.kind == count && f.condition == nil:
	case f.hasDefault && (f.kind == sum || f.kind == appended || f.kind == custom):
		value = f.fallback
	default:
		return nil
	}
	var n decimal.Number
	if f.number != nil {
		n, _ = f.number(value) // it was read once already
	}
	switch f.kind {
	case deviation:
		t.total, t.squares = t.total.Add(n), t.squares.Add(n.Mul(n))
	case sum, average:
		t.total = t.total.Add(n)
	case least, greatest:
		if order := n.Cmp(t.total); t.count == 0 || order < 0 && f.kind == least || order > 0 && f.kind == greatest {
			t.total, t.text, t.justWon = n, value, true
		}
	case first, last:
		if t.count == 0 || (arrival < t.arrival) == (f.kind == first) {
			t.text, t.arrival = value, arrival
		}
	case count:
		if f.condition != nil && !f.condition.Contains(n) {
			return nil
		}
	default:
		return t.gather(f, value)
	}
	t.count++
	return nil
}

// gather keeps copies, since a value shares its memory with the others of its part.
func (t *tally) gather(f *field, value string) error {
	if t.gathered == nil {
		t.gathered = &gathered{seen: map[string]struct{}{}}
	}
	if f.kind != distinct {
		t.count++
		t.keep(strings.Clone(value), len(value))
		return t.check(f.delimiter)
	}
	if _, seen := t.seen[value]; !seen {
		t.count++
		t.seen[strings.Clone(value)] = struct{}{}
		t.held += len(value)
	}
	return nil
}

// value is the result of a field, and whether it has one.
func (f *Fold) value(i int) (value string, isSet bool, err error) {
	field, t := &f.fields[i], &f.tallies[i]
	n := decimal.FromInt(int64(t.count))
	switch kind := field.kind; {
	case kind == sum:
		return t.total.String(), true, nil
	case kind == count || kind == distinct:
		return strconv.Itoa(t.count), true, nil
	case t.count == 0:
		return field.fallback, field.hasDefault, nil
	case kind == appended:
		return strings.Join(t.texts, field.delimiter), true, nil
	case kind == custom:
		if t.text == "" { // AveragedOver may ask again
			var reduced []byte
			reduced, err = field.reduce.call(t.texts)
			t.text = text.View(reduced)
		}
	case kind == deviation:
		root, err := n.Mul(t.squares).Sub(t.total.Mul(t.total)).SqrtQuo(n.Mul(n))
		return root.String(), true, err
	case kind == average && field.divisor >= 0:
		return f.averageOver(i, field.divisor)
	case kind == average:
		mean, err := t.total.Quo(n)
		return mean.String(), true, err
	}
	return t.text, true, err
}

// averageOver divides by the result of an earlier field. An average over nothing has no value.
func (f *Fold) averageOver(i, earlier int) (value string, isSet bool, err error) {
	over, isSet, _ := f.value(earlier) // an error there has ended the fold
	divisor, err := decimal.Parse(over)
	switch {
	case isSet && err != nil:
		return "", false, fmt.Errorf("AveragedOver %s is %.100q: %w", f.fields[earlier].name, over, err)
	case !isSet || divisor.Sign() == 0:
		return f.fields[i].fallback, f.fields[i].hasDefault, nil
	}
	mean, err := f.tallies[i].total.Quo(divisor)
	return mean.String(), true, err
}
