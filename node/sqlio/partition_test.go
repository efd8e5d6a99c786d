package sqlio

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"qflow/internal/dbtest"
	"qflow/internal/sqltext"
	"qflow/xqueue"
)

type part struct {
	Table, Where string
	Start, End   json.RawMessage
	Rows         int64
	Args         []any
	body         string
}

func parseParts(t *testing.T, plan string) []part {
	t.Helper()
	var bodies []json.RawMessage
	if err := json.Unmarshal([]byte(plan), &bodies); err != nil {
		t.Fatalf("%s: %v", plan, err)
	}
	parts := make([]part, len(bodies))
	for i, body := range bodies {
		decoder := json.NewDecoder(strings.NewReader(string(body)))
		decoder.UseNumber()
		equal(t, decoder.Decode(&parts[i]), nil)
		parts[i].body = string(body)
	}
	return parts
}

// fill makes the table t anew, with these key columns and a number for each row.
func fill(t *testing.T, db *dbtest.Database, columns string, rows []string) {
	t.Helper()
	db.Run(t, "DROP TABLE IF EXISTS t", "CREATE TABLE t (row_id int, "+columns+")")
	var tuples []string
	for i, row := range rows {
		tuples = append(tuples, fmt.Sprintf("(%d, %s)", i, row))
	}
	if tuples != nil {
		db.Run(t, "INSERT INTO t VALUES "+strings.Join(tuples, ", "))
	}
}

// cut plans the table t and gives the size of each part, having checked that
// every row is in exactly one, by ##partition## and by Where and Args alike.
func cut(t *testing.T, db *dbtest.Database, key string, how keys) (sizes []int64) {
	t.Run(key, func(t *testing.T) { // to close the persisters
		k := keys{"Operation": "partition", "Table": "t", "Key": key}
		maps.Copy(k, how)
		parts := parseParts(t, connect(t, db, k).ask(""))
		reader := connect(t, db, keys{"Template": "SELECT row_id FROM t WHERE ##partition##", "Key": key, "ResultType": "text"})
		var seen []string
		start := "null"
		for _, p := range parts {
			equal(t, string(p.Start), start)
			start = string(p.End)
			rows := strings.Fields(reader.ask(p.body))
			if bare := countByWhere(t, db, p); p.Rows == 0 || int64(len(rows)) != p.Rows || bare != p.Rows {
				t.Errorf("%s has %d rows by ##partition## and %d by its Where", p.body, len(rows), bare)
			}
			seen, sizes = append(seen, rows...), append(sizes, p.Rows)
		}
		equal(t, start, "null")
		slices.Sort(seen)
		all := int(db.Int(t, "SELECT count(*) FROM t"))
		if found, distinct := len(seen), len(slices.Compact(seen)); found != all || distinct != all {
			t.Errorf("the parts hold %d rows, %d of them distinct, of %d", found, distinct, all)
		}
	})
	return sizes
}

// countByWhere reads a part as a worker would, through the bare driver.
func countByWhere(t *testing.T, db *dbtest.Database, p part) int64 {
	var args []any
	if db.Dialect == sqltext.PostgreSQL {
		args = append(args, pgx.QueryExecModeDescribeExec) // the table's types keep changing
	}
	query := db.Pick("", "SET STATEMENT time_zone = '+00:00' FOR ", "") + "SELECT count(*) FROM t WHERE " + p.Where
	for _, arg := range p.Args {
		if n, ok := arg.(json.Number); ok {
			arg = sqltext.Arg{Text: string(n), Number: db.Dialect != sqltext.PostgreSQL}.Value()
		}
		args = append(args, arg)
	}
	return db.Int(t, query, args...)
}

func caseBlind(t *testing.T, db *dbtest.Database) (textType string) {
	if db.Dialect == sqltext.PostgreSQL {
		db.Run(t, "CREATE COLLATION blind (provider = icu, locale = 'und-u-ks-level2', deterministic = false)")
	}
	return "varchar(20) COLLATE " + db.Pick("blind", "utf8mb4_general_ci", "NOCASE")
}

func TestPartitionCases(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *dbtest.Database) {
		long := "'" + strings.Repeat("x", 2000)
		for _, c := range []struct {
			name, columns, key, rows string
			parts                    int
			want                     string
		}{
			{"a gap", "k int", "", "1;8;9;10;11;12;13;14;15", 2, "[5 4]"},
			{"an outlier", "k bigint", "", "1;2;3;4;5;6;1000000000000000000", 3, "[3 2 2]"},
			{"the int64 limits", "k bigint", "", "-9223372036854775808;-9223372036854775807;9223372036854775806;9223372036854775807", 4, "[1 1 1 1]"},
			{"fewer rows than parts", "k int", "", "1;2;3", 10, "[1 1 1]"},
			{"one part", "k int", "", "1;NULL", 1, "[2]"},
			{"no rows", "k int", "", "", 3, "[]"},
			{"UUIDs", "k uuid", "", "'ffffffff-0000-4000-8000-00000000000a';'0a000000-0000-4000-8000-00000000000c';'80000000-0000-1000-8000-00000000000b'", 3, "[1 1 1]"},
			{"mixed case", "k " + caseBlind(t, db), "", "'a';'A';'B';'b';'c';'C';'D';'d'", 4, "[2 2 2 2]"},
			{"NULLs", "k int", "", "NULL;NULL;1;2;3;4", 2, "[3 3]"},
			{"mostly NULLs", "k int", "", "NULL;NULL;NULL;NULL;NULL;1;2", 3, "[5 1 1]"},
			{"only NULLs", "k int", "", "NULL;NULL", 2, "[2]"},
			{"one key with most rows", "k int", "", "1;1;1;1;1;1;1;1;2;3;4;5", 3, "[8 2 2]"},
			{"a first column that repeats", "a int, b varchar(9)", "a,b", "1,'a';1,'b';1,'c';1,'d';1,'e';2,'a';2,'b'", 3, "[3 2 2]"},
			{"NULLs in a composite key", "a int, b int", "a, b", "9,NULL;NULL,9;1,1;1,2;2,1;9,9", 3, "[2 2 2]"},
			{"times", "k " + db.Pick("timestamptz", "datetime(6)", "datetime"), "", "'2024-01-01 00:00:00.000001';'2024-01-01 00:00:00.000002';'2024-01-01T00:00:01'", 3, "[1 1 1]"},
			{"far times", "k " + db.Pick("timestamptz", "date NOT NULL", "date"), "", db.Pick(
				"'-infinity';'0001-02-29 BC';'1999-12-31 23:59:59.5';'20000-01-01';'infinity'",
				"'0000-00-00';'0000-01-01';'1000-01-01';'2024-00-00';'9999-12-31'", "0;1.5;'';'2024-01-01';'2024-01-01 00:00'"), 5, "[1 1 1 1 1]"},
			{"single floats", "k " + db.Pick("real", "float", "real"), "", "0.1;0.2;0.3;0.7;1234567890123456789", 5, "[1 1 1 1 1]"},
			{"long decimals", "k " + db.Pick("numeric", "decimal(40,20)", "text"), "", "'1.00000000000000000001';'1.00000000000000000002';'1.00000000000000000003'", 3, "[1 1 1]"},
			{"binary", "k " + db.Pick("bytea", "varbinary(9)", "blob"), "", db.Pick(`'\x';'\x00';'\xff';'\xff00'`, "x'';x'00';x'ff';x'ff00'", "x'';x'00';x'ff';x'ff00'"), 4, "[1 1 1 1]"},
			{"a long common prefix", "k text", "", long + "c';" + long + "a';" + long + "d';" + long + "b'", 4, "[1 1 1 1]"},
			{"an order of its own", db.Pick("k boolean", "k enum('z','m','a'), KEY (k)", "k"), "", db.Pick("true;false;NULL", "'a';'z';'m'", "x'00';'1';2.5"), 3, "[1 1 1]"},
			{"odd types", db.Pick("k money", "k bit(9), KEY (k)", "k real"), "", db.Pick("1;2;3", "1;2;300", "-9e999;0;9e999"), 3, "[1 1 1]"},
			{"past int64", "k " + db.Pick("numeric", "bigint unsigned", "real"), "", "1;9223372036854775808;" + db.Pick("18446744073709551615", "18446744073709551615", "1e19"), 3, "[1 1 1]"},
			{"digits as text", "k varchar(9)", "", "'10';'9';'09';'1e1';'9.0'", 5, "[1 1 1 1 1]"},
			{"padded text", "k char(5)", "", "'a';'a b';'a\t';'';'b'", 5, "[1 1 1 1 1]"},
			{"another character set", "k " + db.Pick(`text COLLATE "sv-x-icu"`, "varchar(9) CHARACTER SET latin1", "text COLLATE RTRIM"), "", "'å';'z';'ö';'a';'€'", 5, "[1 1 1 1 1]"},
			{"spans of time", "k " + db.Pick("interval", "time(3)", "text"), "", "'-100:00:00';'-00:00:00.5';'00:00:00';'30:00:00'", 4, "[1 1 1 1]"},
			{"addresses", "k " + db.Pick("inet", "inet6", "text"), "", "'::1';'::ffff:10.0.0.1';'2001:db8::';'fe80::1'", 4, "[1 1 1 1]"},
			{"collections", "k " + db.Pick("text[]", "set('z','a','m')", "json"), "", db.Pick(`'{}';'{a,NULL}';'{"b c"}'`, "'';'z,m';'a'", `'[1]';'{}';'"a"'`), 3, "[1 1 1]"},
			{"times with a zone, after a number", "a decimal(5,2), b " + db.Pick("timestamptz", "timestamp(3) NULL", "text"), "a,b", "1.5,'2024-01-01 00:00:00.5';1.5,'2024-01-01 03:00:00';1.5,'2024-01-01 09:00:00'", 3, "[1 1 1]"},
			{"names that are keywords", db.Pick(`"user" int, "Order" int`, "user int, `Order` int", `user int, "Order" int`), `User, "Order"`, "1,1;1,2;2,1", 3, "[1 1 1]"},
		} {
			t.Run(c.name, func(t *testing.T) {
				fill(t, db, c.columns, strings.FieldsFunc(c.rows, func(r rune) bool { return r == ';' }))
				equal(t, fmt.Sprint(cut(t, db, cmp.Or(c.key, "k"), keys{"Parts": c.parts})), c.want)
			})
		}
	})
}

func TestPartitionProperty(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *dbtest.Database) {
		random, text := rand.New(rand.NewPCG(4, 4)), caseBlind(t, db)
		kinds := []struct {
			sqlType string
			value   func() string
		}{
			{"bigint", func() string { return fmt.Sprint(int64(random.Uint64()) >> random.IntN(64)) }},
			{"int", func() string { return fmt.Sprint(random.IntN(4)) }},
			{"double precision", func() string { return fmt.Sprintf("%e", random.NormFloat64()*1e4) }},
			{text, func() string {
				letters := []string{"a", "A", "b", "B", "é", "É", "_", " ", "''", "1", "😀", ""}
				return "'" + letters[random.IntN(12)] + letters[random.IntN(12)] + "'"
			}},
		}
		for range 30 {
			rows, withNulls := make([]string, random.IntN(60)), random.IntN(3) == 0
			var columns, key []string
			for _, name := range []string{"a", "b", "c"}[:1+random.IntN(3)] {
				kind := kinds[random.IntN(len(kinds))]
				columns, key = append(columns, name+" "+kind.sqlType), append(key, name)
				for i := range rows {
					value := kind.value()
					if withNulls && random.IntN(8) == 0 {
						value = "NULL"
					}
					rows[i] = strings.TrimPrefix(rows[i]+", "+value, ", ")
				}
			}
			keyList := strings.Join(key, ", ")
			fill(t, db, strings.Join(columns, ", "), rows)
			if random.IntN(2) == 0 {
				db.Run(t, "CREATE INDEX i ON t ("+keyList+")")
			}
			n := 1 + random.IntN(12)
			how, most := keys{"Parts": n}, min(n, len(rows))
			if random.IntN(2) == 0 {
				how, most = keys{"Size": n}, (len(rows)+n-1)/n
			}
			sizes := cut(t, db, keyList, how)
			unique := !withNulls && db.Int(t, "SELECT count(*) FROM (SELECT DISTINCT "+keyList+" FROM t) AS d") == int64(len(rows))
			largerFirst := slices.IsSortedFunc(sizes, func(a, b int64) int { return cmp.Compare(b, a) })
			if len(sizes) > most || unique && most > 0 && (len(sizes) != most || !largerFirst || sizes[0]-sizes[most-1] > 1) {
				t.Errorf("%v of %d rows (unique: %v) gave %v", how, len(rows), unique, sizes)
			}
			if t.Failed() {
				t.Fatalf("the table was %v: %q", columns, rows)
			}
		}
	})
}

func TestWorkersChangeRowsWhileOthersRead(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *dbtest.Database) {
		const where = "state = '##state##' OR state = 'retry'"
		for _, change := range []string{"UPDATE t SET state = 'done'", "DELETE FROM t"} {
			db.Run(t, "DROP TABLE IF EXISTS t", "CREATE TABLE t (id int PRIMARY KEY, state varchar(9))",
				"INSERT INTO t SELECT n, CASE WHEN n % 3 = 0 THEN 'old' ELSE 'new' END FROM "+db.Series(300))
			parts := parseParts(t, connect(t, db, keys{"Operation": "partition", "Table": "t", "Key": "id", "Where": where, "Size": 25}).ask("", "state", "new"))
			equal(t, len(parts), 8)
			reader := connect(t, db, keys{"Template": "SELECT id FROM t WHERE ##partition##", "Key": "id", "Where": where})
			writer := connect(t, db, keys{"Operation": "update", "Template": change + " WHERE ##partition##", "Key": "id", "Where": where})
			var changes []<-chan xqueue.Result
			for _, p := range parts {
				equal(t, countByWhere(t, db, p), 25)
				equal(t, reader.send(p.body, "state", "new").Properties.Get("SQLResult"), "25")
				_, ended := writer.start(xqueue.Pending, p.body, "state", "new")
				changes = append(changes, ended)
			}
			for _, ended := range changes {
				equal(t, (<-ended).Properties.Get("SQLResult"), "25")
			}
			equal(t, db.Int(t, "SELECT count(*) FROM t WHERE state <> 'done'"), 100)
		}
	})
}

func TestPartitionTasksAndBadInput(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *dbtest.Database) {
		db.Run(t, "CREATE TABLE orders_7 (id int)", "INSERT INTO orders_7 VALUES (1), (2), (3)")
		planner := connect(t, db, keys{"Operation": "partition", "Table": "orders_##body##", "Key": []string{"id"}, "Parts": 2, "Map": "page"})
		plan := planner.send("7")
		equal(t, plan.Properties.Get(xqueue.MapProperty), "page")
		equal(t, plan.Properties.Get("SQLResult"), "2")
		contains(t, planner.refused("7 WHERE 1=1"), "must be letters, digits and _")
		contains(t, planner.refused("7.t"), "must be letters, digits and _")
		contains(t, planner.refused("8"), "orders_8")
		contains(t, connect(t, db, keys{"Operation": "partition", "Table": "orders_7", "Key": "nowhere", "Parts": 2}).refused(""), "nowhere")

		reader := connect(t, db, keys{"Template": "SELECT id FROM ##table## WHERE ##partition##", "Table": "##body.Table##", "Key": "id", "ResultType": "text"})
		equal(t, reader.ask(parseParts(t, string(plan.Body))[1].body), "3\n")
		equal(t, reader.ask(` {"Table": "orders_7", "Start": 2, "End": 3, "Where": "1 = 1"}`), "2\n")
		qualified := connect(t, db, keys{"Operation": "partition", "Table": db.Pick("public", db.Name, "main") + `."orders_7"`, "Key": "id", "Parts": 2})
		equal(t, reader.ask(parseParts(t, qualified.ask(""))[1].body), "3\n")
		for body, want := range map[string]string{
			`{"Table": "orders_7"}`:                                "needs Start and End",
			`{"Table": "orders_7", "Start": [1, 2], "End": null}`:  "does not fit a Key of 1",
			`{"Table": "orders_7", "Start": [null], "End": null}`:  "does not fit",
			`{"Table": "orders_7", "Start": 1, "End": {"Hex": 1}}`: "does not fit",
			`{"Table": "a, b", "Start": null, "End": null}`:        "is not a name",
		} {
			contains(t, reader.refused(body), want)
		}
	})
}
