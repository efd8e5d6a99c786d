package ruleset

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"

	"qflow/internal/config"
	"qflow/internal/template"
)

// A number of a split is an int64, or a template that gives one.
type number struct {
	key      string
	least    int64
	template *template.Template
}

func declareNumber(k *config.Keys, key string, into **number, least int64, help string) *config.Declared {
	return config.Key(k, key, into, config.Scalar(func(text string) (*number, error) {
		t, err := template.Parse(text)
		if err != nil {
			return nil, err
		}
		n := &number{key, least, t}
		for _, part := range t.Parts() {
			if f := part.Field; f != nil && f.HasDefault && len(t.Parts()) == 1 {
				_, err = n.parse(f.Default)
			}
		}
		if constant, ok := t.Constant(); ok {
			_, err = n.parse(constant)
		}
		return n, err
	}, "integer"), help)
}

func (n *number) parse(text string) (int64, error) {
	value, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
	if err != nil || value < n.least {
		return 0, fmt.Errorf("must be a whole number from %d to %d", n.least, int64(math.MaxInt64))
	}
	return value, nil
}

func (n *number) value(s *template.Scope) (int64, error) {
	text, err := n.template.Render(s)
	if err != nil {
		return 0, fmt.Errorf("%s: %w", n.key, err)
	}
	value, err := n.parse(text)
	if err != nil {
		return 0, fmt.Errorf("%s is %.40q, but %w", n.key, text, err)
	}
	return value, nil
}

// A rangeSpec has one of size and parts.
type rangeSpec struct{ from, to, size, parts *number }

func (r *rangeSpec) declare(k *config.Keys) {
	declareNumber(k, "From", &r.from, math.MinInt64, "The first number, or a template that gives it.").Required()
	declareNumber(k, "To", &r.to, math.MinInt64, "The last number, which is included, or a template that gives it.").Required()
	size := declareNumber(k, "Size", &r.size, 1, "How many numbers an item covers.")
	parts := declareNumber(k, "Parts", &r.parts, 1, "How many items cover the range, evenly.")
	k.Check(func(d *config.Decoder, object config.Pos) {
		if size.Given() == parts.Given() {
			d.Errorf(object, "a Range needs exactly one of Size and Parts")
		}
	})
}

// ranges cover from..to. The first few, the larger ones, have one number more
// than width. The arithmetic is unsigned, since a range may hold 2^64 numbers.
type ranges struct {
	from, to      int64
	width, larger uint64
	count         int
}

func (r *rangeSpec) items(s *template.Scope) (items, error) {
	from, fromErr := r.from.value(s)
	to, toErr := r.to.value(s)
	n, err := cmp.Or(r.size, r.parts).value(s)
	if err = cmp.Or(fromErr, toErr, err); err != nil {
		return nil, err
	}
	if from > to {
		return &ranges{}, nil
	}
	span := uint64(to) - uint64(from) // one less than there are numbers
	cut := &ranges{from: from, to: to, width: uint64(n)}
	lastItem := span / uint64(n)
	if r.parts != nil {
		lastItem = min(uint64(n)-1, span)
		cut.width, cut.larger = span/(lastItem+1), span%(lastItem+1)+1
	}
	if lastItem >= MaxRequests {
		return nil, errTooMany
	}
	cut.count = int(lastItem) + 1
	return cut, nil
}

func (r *ranges) len() int  { return r.count }
func (r *ranges) size() int { return 0 }

func (r *ranges) at(i int) []byte {
	start := func(i int) int64 { return r.from + int64(uint64(i)*r.width+min(uint64(i), r.larger)) }
	item := append(make([]byte, 0, 64), `{"Start":`...)
	item = append(strconv.AppendInt(item, start(i), 10), `,"End":`...)
	switch {
	case i+1 < r.count:
		item = strconv.AppendInt(item, start(i+1), 10)
	case r.to < 0:
		item = strconv.AppendInt(item, r.to+1, 10)
	default:
		item = strconv.AppendUint(item, uint64(r.to)+1, 10)
	}
	return append(item, '}')
}

// buckets is their number.
type buckets int

func (b buckets) len() int  { return int(b) }
func (b buckets) size() int { return 0 }

func (b buckets) at(i int) []byte {
	item := append(make([]byte, 0, 48), `{"Bucket":`...)
	item = append(strconv.AppendInt(item, int64(i), 10), `,"Buckets":`...)
	return append(strconv.AppendInt(item, int64(b), 10), '}')
}
