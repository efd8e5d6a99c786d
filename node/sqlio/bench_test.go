package sqlio

import (
	"database/sql"
	"flag"
	"fmt"
	"runtime"
	"slices"
	"testing"
	"time"

	"qflow/internal/dbtest"
)

var (
	queryRows = flag.Int("query-rows", 10_000, "rows of the largest result in BenchmarkQuery")
	planRows  = flag.Int("plan-rows", 100_000, "rows of the table in BenchmarkPlan")
)

// race runs the two in turn, so that they suffer the same noise. It reports the
// ratio of their total times, and the median ratio, which a busy machine moves less.
func race(b *testing.B, bare, ours func()) {
	var bareTime, ourTime time.Duration
	var ratios []float64
	for b.Loop() {
		start := time.Now()
		bare()
		middle := time.Now()
		ours()
		bareTook, oursTook := middle.Sub(start), time.Since(middle)
		bareTime, ourTime, ratios = bareTime+bareTook, ourTime+oursTook, append(ratios, float64(oursTook)/float64(bareTook))
	}
	slices.Sort(ratios)
	b.ReportMetric(float64(ourTime.Nanoseconds())/float64(b.N), "ns/op")
	b.ReportMetric(float64(bareTime.Nanoseconds())/float64(b.N), "bare-ns/op")
	b.ReportMetric(float64(ourTime)/float64(bareTime), "x-bare")
	b.ReportMetric(ratios[len(ratios)/2], "x-bare-median")
}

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
						race(b, bare, ours)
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
			race(b, func() { scan(b, db, ntile, nil, &start, &rows) }, func() {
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
