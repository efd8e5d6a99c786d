// Package partition cuts a table into ranges of its key that hold even numbers
// of rows. Only the database compares keys: it groups and orders them, and the
// planner counts.
package partition

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"qflow/internal/database"
	"qflow/internal/jsonpath"
	"qflow/internal/sqltext"
	"qflow/internal/text"
	"qflow/xqueue"
)

// MaxParts is the most parts of a plan.
const MaxParts = 1_000_000

// A Request says what to cut, and how finely.
type Request struct {
	// Table is the name as a user writes it.
	Table string
	Key   Key
	// Where selects the rows; without SQL it selects all. Its parameters come first.
	Where sqltext.Statement
	// One of these is above 0: the most parts, or the most rows in a part.
	Parts, Size int
	// Progress, if set, hears now and then how many of the rows have been seen:
	// first that none has, once they are counted.
	Progress func(seen, total int64)
}

// A Part is a range with the number of rows that it had when it was planned.
type Part struct {
	Range
	Rows int64
}

// Plan reads the keys once, in order, and keeps only the bounds. The parts
// cover every key, also if the table changes meanwhile. The database must be
// open in the mode [database.Plan].
func Plan(ctx context.Context, db *database.DB, r Request) ([]Part, error) {
	table, err := db.Dialect.Table(r.Table)
	if err != nil {
		return nil, err
	}
	run := func(sink database.Sink, columns string, clauses ...string) error {
		b := r.where(db.Dialect)
		b.SQL(clauses...)
		statement := b.Statement()
		statement.SQL = "SELECT " + columns + " FROM " + table + " WHERE " + statement.SQL
		_, err := db.Run(ctx, statement, sink)
		return err
	}

	var census census
	key := strings.Join(r.Key, ", ")
	if err := run(&census, "count(*), count(CASE WHEN "+r.Key.notNull()+" THEN 1 END)", "1 = 1"); err != nil || census.rows == 0 {
		return nil, err
	}
	wanted := int64(r.Parts)
	if r.Size > 0 {
		wanted = divideUp(census.rows, int64(r.Size))
	}
	if min(wanted, census.rows) > MaxParts {
		return nil, fmt.Errorf("the plan is %w: %d parts, and the limit is %d; ask for larger parts", xqueue.ErrTooLarge, wanted, MaxParts)
	}
	if wanted == 1 {
		return []Part{{Range{Unbounded, Unbounded}, census.rows}}, nil
	}
	if db.Dialect == sqltext.MySQL {
		if err := run(&census, key, "1 = 0"); err != nil {
			return nil, err
		}
	}
	if r.Progress != nil {
		r.Progress(0, census.rows)
	}
	c := newCutter(census, wanted, r.Progress)
	if err := run(c, "count(*) AS qflow_rows, "+r.Key.comparable(census.columns), r.Key.notNull(), " GROUP BY ", key, " ORDER BY ", key); err != nil {
		return nil, err
	}
	return c.parts, nil
}

// where starts a condition with that of the request, for another to follow.
func (r Request) where(dialect sqltext.Dialect) *sqltext.Builder {
	b := &sqltext.Builder{Dialect: dialect}
	if r.Where.SQL != "" {
		b.Start(sqltext.Statement{SQL: "(" + r.Where.SQL + ") AND ", Args: r.Where.Args})
	}
	return b
}

// comparable lists the key in the form that MySQL compares as it sorts. It
// sorts an ENUM or SET by position, and widens a FLOAT to compare it.
func (k Key) comparable(columns []database.Column) string {
	list := slices.Clone(k)
	for i := range min(len(k), len(columns)) {
		switch columns[i].Type {
		case "ENUM", "SET":
			list[i] += " + 0"
		case "FLOAT":
			list[i] += " + 0e0"
		}
	}
	return strings.Join(list, ", ")
}

// A census is a sink for the count of rows and of those with no NULL in their
// key. It keeps the columns of the last result.
type census struct {
	rows, keyed int64
	columns     []database.Column
}

func (c *census) Columns(columns []database.Column) { c.columns = columns }

func (c *census) Row(row []database.Value) error {
	c.rows, c.keyed = count(row[0]), count(row[1])
	return nil
}

func count(v database.Value) int64 {
	n, _ := strconv.ParseInt(text.View(v.Data), 10, 64) // it is the database's count(*)
	return n
}

func divideUp(a, b int64) int64 { return (a + b - 1) / b }

// A cutter is a sink for the distinct keys in order, each after its count.
type cutter struct {
	parts []Part // the last is being filled
	// share is the fair size of that part, given the rows before it.
	share               int64
	wanted, seen, total int64
	progress            func(seen, total int64)
	reported            int64
}

func newCutter(census census, wanted int64, progress func(seen, total int64)) *cutter {
	nulls := census.rows - census.keyed
	return &cutter{
		parts: []Part{{Range{Unbounded, Unbounded}, nulls}}, share: divideUp(census.rows, wanted),
		wanted: wanted, seen: nulls, total: census.rows, progress: progress,
	}
}

func (*cutter) Columns([]database.Column) {}

// Row starts a new part at this key if that leaves the last one nearer to its
// share than taking the key's rows would.
func (c *cutter) Row(row []database.Value) error {
	const rowsPerReport = 10_000
	rows, last := count(row[0]), &c.parts[len(c.parts)-1]
	if left := c.wanted - int64(len(c.parts)); left > 0 && last.Rows > 0 && last.Rows+rows-c.share > c.share-last.Rows {
		bound, err := newBound(row[1:])
		if err != nil {
			return err
		}
		last.End, c.share = bound, divideUp(c.total-c.seen, left)
		c.parts = append(c.parts, Part{Range: Range{bound, Unbounded}})
	}
	c.parts[len(c.parts)-1].Rows += rows
	if c.seen += rows; c.progress != nil && c.seen-c.reported >= rowsPerReport {
		c.reported = c.seen
		c.progress(c.seen, c.total)
	}
	return nil
}

// AppendJSON writes a part of this request's plan, with its whole condition.
func (r Request) AppendJSON(dst []byte, dialect sqltext.Dialect, part Part) ([]byte, error) {
	b := r.where(dialect)
	err := r.Key.Condition(b, part.Range)
	condition := b.Statement()
	dst = jsonpath.AppendString(append(dst, `{"Table":`...), r.Table)
	dst = fmt.Appendf(dst, `,"Start":%s,"End":%s,"Rows":%d,"Where":`, part.Start, part.End, part.Rows)
	dst = append(jsonpath.AppendString(dst, condition.SQL), `,"Args":[`...)
	for i, arg := range condition.Args {
		if i > 0 {
			dst = append(dst, ',')
		}
		if arg.Number && jsonpath.Validate(arg.Text) == nil { // SQL has more spellings, such as +1
			dst = append(dst, arg.Text...)
		} else {
			dst = jsonpath.AppendString(dst, arg.Text)
		}
	}
	return append(dst, "]}"...), err
}
