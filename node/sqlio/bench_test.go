package sqlio

import (
	"database/sql"
	"flag"
	"fmt"
	"runtime"
	"testing"

	"qflow/internal/dbtest"
	"qflow/internal/endpointtest"
)

var (
	queryRows = flag.Int("query-rows", 10_000, "rows of the largest result in BenchmarkQuery")
	planRows  = flag.Int("plan-rows", 100_000, "rows of the table in BenchmarkPlan")
)

// scan reads every row of a query through the bare driver.
func scan(b *testing.B, db *dbtest.Database, query string, args []any, into ...any) {
	rows, err := db.QueryContext(b.Context(), query, args...)
	if err != nil {
		b.Fatal(err)
	}
	defer rows.Close()
	for rows.Next() {
		if err := rows.Scan(into...); err != nil {
			b.Fatal(err)
		}
	}
	if err := rows.Err(); err != nil {
		b.Fatal(err)
	}
}

func BenchmarkQuery(b *testing.B) {
	const query = "SELECT id, name, price, note, seen FROM t WHERE id <= "
	for _, kind := range dbtest.Kinds {
		b.Run(kind.Name, func(b *testing.B) {
			db := kind.New(b)
			db.Run(b, "CREATE TABLE t (id bigint PRIMARY KEY, name varchar(40), price decimal(12,2), note text, seen "+db.Pick("timestamptz", "datetime", "text")+")",
				`INSERT INTO t SELECT n, concat('customer ', n), n * 1.25, CASE WHEN n % 4 > 0 THEN 'asked for "express" <delivery> à Zürich' END, '2024-03-10 23:30:00' FROM `+db.Series(*queryRows))
			if analyze := db.Pick("VACUUM ANALYZE t", "ANALYZE TABLE t", ""); analyze != "" {
				db.Run(b, analyze)
			}
			for _, resultType := range []string{"json", "xml"} {
				l := connect(b, db, keys{"Template": query + "##last##", "ResultType": resultType})
				for _, rows := range []int{1, 100, *queryRows} {
					b.Run(fmt.Sprint(resultType, "/", rows), func(b *testing.B) {
						var id int64
						var name, price string
						var note sql.NullString
						var seen any
						bare := func() { scan(b, db, query+db.Pick("$1", "?", "?"), []any{rows}, &id, &name, &price, &note, &seen) }
						ours := func() { equal(b, l.send("", "last", fmt.Sprint(rows)).Properties.Get("ReturnCode"), "0") }
						bare()
						ours()
						endpointtest.Race(b, bare, ours)
					})
				}
			}
		})
	}
}

func BenchmarkPlan(b *testing.B) {
	const ntile = "SELECT min(id), count(*) FROM (SELECT id, NTILE(64) OVER (ORDER BY id) AS tile FROM t) AS tiles GROUP BY tile"
	for _, kind := range dbtest.Kinds {
		b.Run(kind.Name, func(b *testing.B) {
			db := kind.New(b)
			db.Run(b, "CREATE TABLE t (id bigint PRIMARY KEY, name varchar(40))",
				"INSERT INTO t SELECT n * 7, concat('customer ', n) FROM "+db.Series(*planRows), db.Pick("VACUUM ANALYZE t", "ANALYZE TABLE t", "ANALYZE"))
			l := connect(b, db, keys{"Operation": "partition", "Table": "t", "Key": "id", "Parts": 64})
			var start, rows int64
			var live uint64
			endpointtest.Race(b, func() { scan(b, db, ntile, nil, &start, &rows) }, func() {
				equal(b, l.send("").Properties.Get("SQLResult"), "64")
				live = max(live, heapInUse())
			})
			b.ReportMetric(float64(live)/(1<<20), "heap-MiB")
		})
	}
}

// heapInUse is all that the heap holds, garbage included.
func heapInUse() uint64 {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return stats.HeapInuse
}
