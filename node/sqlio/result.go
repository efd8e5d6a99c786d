package sqlio

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"qflow/internal/database"
	"qflow/xqueue"
)

// A result is the body of a reply, as the rows come in.
type result struct {
	format      *format
	jsonColumns []string
	budget      *xqueue.Budget
	scratch     *[]byte
	body        []byte
	columns     []column
	rows        int
	taken       int // of the budget
}

// scratches spare a body the cost of growing, which is more than that of one copy.
var scratches = sync.Pool{New: func() any { return new([]byte) }}

func newResult(format *format, jsonColumns []string, budget *xqueue.Budget) *result {
	scratch := scratches.Get().(*[]byte)
	return &result{format: format, jsonColumns: jsonColumns, budget: budget, scratch: scratch, body: *scratch}
}

// A column has the text that stands around each of its values.
type column struct {
	name, before, after string
	// holdsJSON says that its text is JSON, whatever its type.
	holdsJSON bool
}

// Columns gives a column whose name is taken the first free one of name_2, name_3...
func (r *result) Columns(columns []database.Column) {
	r.columns = make([]column, len(columns))
	used := make(map[string]bool, len(columns))
	for _, c := range columns {
		used[c.Name] = false
	}
	suffixes := map[string]int{}
	for i, c := range columns {
		name := c.Name
		for taken := used[name]; taken; _, taken = used[name] {
			suffixes[c.Name]++
			name = c.Name + "_" + strconv.Itoa(suffixes[c.Name]+1)
		}
		used[name], r.columns[i] = true, r.format.column(i, name)
		r.columns[i].name = name
		r.columns[i].holdsJSON = slices.ContainsFunc(r.jsonColumns, func(listed string) bool { return strings.EqualFold(listed, c.Name) })
	}
}

func (r *result) Row(row []database.Value) (err error) {
	body, size := r.body, len(r.body)
	for i := range row {
		size += len(row[i].Data)
	}
	if size > xqueue.MaxBody { // refuse a huge value before copying it
		return tooLarge(size)
	}
	if r.rows++; r.rows > 1 {
		body = append(body, r.format.betweenRows...)
	}
	if size > cap(body)-cap(body)/8 { // append would grow a large body in small steps
		body = slices.Grow(body, min(size, xqueue.MaxBody-len(body)))
	}
	body = append(body, r.format.openRow...)
	for i := range row {
		if body, err = r.format.value(body, &r.columns[i], row[i]); err != nil {
			return fmt.Errorf("row %d, column %.60q: %w", r.rows, r.columns[i].name, err)
		}
	}
	r.body = append(body, r.format.closeRow...)
	return r.account()
}

// account holds the body within its limit and within the flow's budget.
func (r *result) account() error {
	const step = 16 << 10
	if size := len(r.body) + len(r.format.close); size > xqueue.MaxBody {
		return tooLarge(size)
	}
	if more := len(r.body) - r.taken; more >= step {
		if err := r.budget.Take(more); err != nil {
			return err
		}
		r.taken += more
	}
	return nil
}

// finish leaves the body in memory of its own, and gives the budget back, for
// whoever holds the reply to take it.
func (r *result) finish() {
	const largestKept = 4 << 20
	if cap(r.body) <= largestKept {
		*r.scratch, r.body = r.body[:0], bytes.Clone(r.body)
		scratches.Put(r.scratch)
	}
	r.budget.Give(r.taken)
}

func tooLarge(size int) error {
	return fmt.Errorf("the result is %w; ask for less at a time", xqueue.CheckBodySize(size))
}
