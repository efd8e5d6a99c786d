package sqlio

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"qflow/internal/dbtest"
	"qflow/internal/natstest"
	"qflow/internal/sqltext"
	"qflow/xqueue"
)

func TestUpdate(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *dbtest.Database) {
		l := connect(t, db, keys{"Operation": "update", "SQLField": "SQL", "Concurrency": 1})
		changed := func(sql string) string { return l.send("", "SQL", sql).Properties.Get("SQLResult") }
		equal(t, changed("CREATE TABLE t (id int PRIMARY KEY, n int)"), "0")
		equal(t, changed("INSERT INTO t VALUES (1, 0), (2, 0)"), "2")
		equal(t, changed("UPDATE t SET n = 0"), "2")
		equal(t, changed("CREATE INDEX i ON t (n)"), "0")
		equal(t, l.ask("", "SQL", "DELETE FROM t WHERE id = 2 RETURNING id"), `{"Record":[{"id":2}]}`)
		l.refused("", "SQL", "INSERT INTO t VALUES (3, 0), (1, 0)")
		contains(t, l.refused(""), `no property "SQL"`)

		// Neither that failure nor a caller's BEGIN leaves the connection in a transaction.
		l.send("", "SQL", "BEGIN")
		equal(t, changed("INSERT INTO t VALUES (4, 0)"), "1")
		equal(t, db.Int(t, "SELECT sum(id) FROM t"), 5)

		_, ended := l.start(xqueue.Done, "merged", "SQL", "INSERT INTO t VALUES (5, 0)")
		equal(t, string((<-ended).Body), "merged")
	})
}

func TestQueryIsReadOnly(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *dbtest.Database) {
		db.Run(t, "CREATE TABLE t (id int)", "INSERT INTO t VALUES (1)")
		file := filepath.Join(t.TempDir(), "written")
		l := connect(t, db, keys{"SQLField": "body", "Concurrency": 1})
		writes := []string{
			"DELETE FROM t", "DROP TABLE t", "/* SELECT */ UPDATE t SET id = 2", "SELECT 1; DELETE FROM t", "COMMIT; DELETE FROM t",
			"WITH x AS (SELECT 1) DELETE FROM t", "WITH x AS (DELETE FROM t RETURNING id) SELECT * FROM x",
			"SET SESSION TRANSACTION READ WRITE", "PRAGMA query_only = 0", "SELECT 1 INTO OUTFILE '" + file + "'",
		}
		switch db.Dialect {
		case sqltext.PostgreSQL:
			db.Run(t, "CREATE SEQUENCE s", "CREATE FUNCTION wipe() RETURNS void AS 'DELETE FROM t' LANGUAGE sql")
			l.ask("SELECT set_config('default_transaction_read_only', 'off', false), set_config('search_path', 'other', false)")
			writes = append(writes, "SELECT wipe()", "SELECT nextval('s')", "EXPLAIN ANALYZE DELETE FROM t", "SELECT * INTO u FROM t",
				"SELECT set_config('transaction_read_only', 'off', true), wipe()", "DO 'BEGIN DELETE FROM t; END'", "COPY t TO '"+file+"'")
		case sqltext.MySQL:
			db.Run(t, "CREATE SEQUENCE s", "ALTER TABLE t ENGINE = MyISAM", "CREATE FUNCTION wipe() RETURNS int BEGIN DELETE FROM t; RETURN 1; END")
			writes = append(writes, "SELECT wipe()", "SELECT nextval(s)", "SET STATEMENT tx_read_only = 0 FOR DELETE FROM t", "ANALYZE DELETE FROM t")
		case sqltext.SQLite:
			writes = append(writes, "ATTACH '"+file+"' AS other", "VACUUM INTO '"+file+"'")
		}
		for _, sql := range writes {
			l.refused(sql)
			equal(t, l.ask("SELECT id FROM t; -- still there"), `{"Record":[{"id":1}]}`)
		}
		if _, err := os.Stat(file); err == nil {
			t.Error("a query wrote a file")
		}
	})
}

// sessions counts the other connections to the database, whose running statement is like the pattern.
func sessions(t *testing.T, db *dbtest.Database, like string) int64 {
	db.SetMaxOpenConns(1)
	return db.Int(t, db.Pick(
		"SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid() AND backend_type = 'client backend' AND CASE state WHEN 'active' THEN query ELSE '' END LIKE $1",
		"SELECT count(*) FROM information_schema.processlist WHERE db = database() AND id <> connection_id() AND coalesce(info, '') LIKE ?", ""), like)
}

func eachServer(t *testing.T, test func(*testing.T, *dbtest.Database)) {
	t.Run("postgres", func(t *testing.T) { test(t, dbtest.Postgres(t)) })
	t.Run("mariadb", func(t *testing.T) { test(t, dbtest.MariaDB(t)) })
}

func TestCancellingStopsTheStatement(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *dbtest.Database) {
		db.Run(t, "CREATE TABLE t (n bigint)")
		endless := db.Pick("SELECT 1 FROM pg_sleep(600)", "SELECT benchmark(1e12, md5('x'))", "SELECT count(*) FROM "+db.Series(1e15))
		for operation, sql := range map[string]string{"query": endless, "update": "INSERT INTO t " + endless} {
			l := connect(t, db, keys{"Operation": operation, "SQLField": "body", "Concurrency": 1})
			l.ask("SELECT 1")
			d, ended := l.start(xqueue.Pending, sql)
			running := func() bool { return sessions(t, db, "%"+endless) > 0 }
			if db.Dialect != sqltext.SQLite {
				natstest.Eventually(t, "it runs", running)
			} else {
				connect(t, db, keys{"Template": "SELECT count(*) FROM " + db.Series(50_000)}).ask("") // by when the other runs too
			}
			d.Cancel()
			equal(t, (<-ended).Outcome, xqueue.Failure)
			if db.Dialect != sqltext.SQLite {
				natstest.Eventually(t, "the server has stopped it", func() bool { return !running() })
			}
			equal(t, l.ask("SELECT count(*) AS n FROM t"), `{"Record":[{"n":0}]}`)
			equal(t, l.log.String(), "")
		}
	})
}

func TestRestartedServerIsUsedAgain(t *testing.T) {
	eachServer(t, func(t *testing.T, db *dbtest.Database) {
		db.Run(t, "CREATE TABLE t (n int)")
		query := keys{"Template": "SELECT count(*) AS n FROM t"}
		idle, tried := connect(t, db, query), connect(t, db, query)
		update := connect(t, db, keys{"Operation": "update", "Template": "INSERT INTO t VALUES (1)"})
		for _, l := range []*link{idle, tried, update} {
			l.ask("")
		}
		var late *link
		db.Restart(t, func() {
			late = connect(t, db, query)
			contains(t, tried.refused(""), "cannot connect to the database")
		})
		update.ask("")
		for _, l := range []*link{idle, tried, late} {
			equal(t, l.ask(""), `{"Record":[{"n":2}]}`)
		}
	})
}

func TestSessionMayDropItsStatements(t *testing.T) {
	l := connect(t, dbtest.Postgres(t), keys{"Operation": "update", "SQLField": "body", "Concurrency": 1})
	for _, sql := range []string{"SELECT 1", "DEALLOCATE ALL", "SELECT 1"} {
		l.ask(sql)
	}
}

func TestColumnsMayChangeType(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *dbtest.Database) {
		l := connect(t, db, keys{"Template": "SELECT count(*) FROM t WHERE k = '##body##'", "ResultType": "text"})
		for _, c := range [][2]string{{"int", "1"}, {"bigint", "9007199254740993"}, {"text", "a"}, {"date", "2024-02-29"}, {"int", "2"}} {
			fill(t, db, "k "+c[0], []string{"'" + c[1] + "'"})
			equal(t, l.ask(c[1]), "1\n")
		}
	})
}

func TestSQLiteFiles(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "odd ?#% name")
	path := filepath.Join(dir, "a.db")
	if err := os.Mkdir(dir, 0o700); err != nil {
		t.Fatal(err)
	}
	t.Chdir(dir)
	l := connect(t, nil, keys{"URI": "jdbc:sqlite:../a.db", "Template": "SELECT n FROM t"}) // from ./testdata
	contains(t, l.refused(""), path+": no such file")
	if _, err := os.Stat(path); err == nil {
		t.Error("a query made the missing file")
	}
	const create = "CREATE TABLE t AS SELECT 7 AS n"
	contains(t, connect(t, nil, keys{"URI": "sqlite:nowhere/a.db", "Operation": "update", "Template": create}).refused(""), "nowhere: no such file")
	connect(t, nil, keys{"URI": "sqlite:../a.db", "Operation": "update", "Template": create}).ask("")
	equal(t, l.ask(""), `{"Record":[{"n":7}]}`)
	for n := range 2 { // each replaces the one before
		db := dbtest.SQLite(t)
		db.Run(t, fmt.Sprintf("CREATE TABLE t AS SELECT %d AS n", n))
		if err := os.Rename(strings.TrimPrefix(db.URI, "sqlite:"), path); err != nil {
			t.Fatal(err)
		}
		equal(t, l.ask(""), fmt.Sprintf(`{"Record":[{"n":%d}]}`, n))
	}
	if err := os.WriteFile(path, []byte(strings.Repeat("text ", 100)), 0o600); err != nil {
		t.Fatal(err)
	}
	contains(t, l.refused(""), "not a database")
}

func TestConcurrentWriters(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *dbtest.Database) {
		db.Run(t, "CREATE TABLE t (n int)", "INSERT INTO t VALUES (0)")
		l := connect(t, db, keys{"Operation": "update", "SQLField": "body", "Concurrency": 3})
		var results []<-chan xqueue.Result
		for i := range 120 { // more statements than the connections keep prepared
			_, ended := l.start(xqueue.Pending, fmt.Sprint("UPDATE t SET n = n + ", i))
			results = append(results, ended)
		}
		for _, ended := range results {
			equal(t, (<-ended).Properties.Get(xqueue.ErrorProperty), "")
		}
		equal(t, db.Int(t, "SELECT n FROM t"), 119*120/2)
		if db.Dialect != sqltext.SQLite && sessions(t, db, "%") > 3 {
			t.Error("more connections than the Concurrency")
		}
	})
}

func TestUnknownTableOrColumn(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *dbtest.Database) {
		db.Run(t, "CREATE TABLE t (id int)")
		l := connect(t, db, keys{"SQLField": "body"})
		for _, sql := range []string{"SELECT * FROM nowhere", "SELECT nowhere FROM t", "SELECT " + db.Pick(`"nowhere"`, "`nowhere`", `"nowhere"`) + " FROM t"} {
			l.env.Local = true
			contains(t, l.refused(sql), "nowhere")

			l.env.Local = false
			l.log.Reset()
			_, ended := l.start(xqueue.Bypass, sql)
			cause := (<-ended).Properties.Get(xqueue.ErrorProperty)
			id := regexp.MustCompile(`^link db: the statement failed; qflow's log has the cause under the id (\w+)$`).FindStringSubmatch(cause)
			if id == nil {
				t.Fatalf("a remote caller was told %q", cause)
			}
			contains(t, l.log.String(), "link=db id="+id[1])
			contains(t, l.log.String(), "nowhere")
		}
	})
}

func TestLogins(t *testing.T) {
	eachServer(t, func(t *testing.T, db *dbtest.Database) {
		const wrong = "wr0ng-guess"
		anonymous := strings.Replace(db.URI, dbtest.User+":"+dbtest.Password+"@", "", 1)
		jdbc := "jdbc:" + strings.Replace(anonymous, "postgres:", "postgresql:", 1) + db.Pick("?ssl=false&prepareThreshold=0", "?useSSL=false&serverTimezone=UTC&connectTimeout=60000", "")
		logins := func(password string) []keys {
			return []keys{
				{"URI": strings.Replace(db.URI, dbtest.Password, password, 1)},
				{"URI": anonymous, "Username": dbtest.User, "Password": password},
				{"URI": jdbc + "&user=" + dbtest.User + "&password=" + password},
			}
		}
		t.Run("use", func(t *testing.T) {
			for _, k := range logins(wrong) {
				k["Template"] = "SELECT 1"
				l := connect(t, db, k)
				cause := l.refused("")
				contains(t, cause, db.Pick("password authentication failed", "Access denied", ""))
				if strings.Contains(cause, "TLS") {
					t.Errorf("%q blames TLS", cause)
				}
				if strings.Contains(cause+l.log.String(), wrong) {
					t.Errorf("the password is in %q or %q", cause, l.log.String())
				}
			}
			for _, k := range logins(dbtest.Password) {
				k["Template"] = "SELECT concat('##a##', 'b') AS v"
				l := connect(t, db, k)
				equal(t, l.ask("", "a", "a")+l.ask("", "a", "c"), `{"Record":[{"v":"ab"}]}{"Record":[{"v":"cb"}]}`)
			}
		})
		natstest.Eventually(t, "no connection is left", func() bool { return sessions(t, db, "%") == 0 })
	})
}

func TestResultPastTheLimit(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *dbtest.Database) {
		const megabyte = 1 << 20
		flood := "SELECT " + fmt.Sprintf(db.Pick("repeat('x', %d)", "repeat('x', %d)", "zeroblob(%d)"), megabyte) + " AS flood FROM " +
			db.Pick("(SELECT generate_series(1, 1e9)) AS n", "seq_1_to_1000000000", db.Series(1e9))
		l := connect(t, db, keys{"SQLField": "body", "Concurrency": 1})
		r := l.send(flood)
		equal(t, r.Status, xqueue.StatusTooLarge)
		contains(t, r.Properties.Get(xqueue.ErrorProperty), "64 MiB")

		if huge := db.Pick("SELECT repeat('x', 65 << 20)", "", "SELECT zeroblob(900e6)"); huge != "" { // MariaDB has a lower limit of its own
			equal(t, l.send(huge).Status, xqueue.StatusTooLarge)
		}

		l.env.Budget = xqueue.NewBudget(3 * megabyte)
		equal(t, l.send(flood).Status, xqueue.StatusOverload)
		if db.Dialect != sqltext.SQLite {
			natstest.Eventually(t, "the server has stopped", func() bool { return sessions(t, db, "%flood%") == 0 })
		}
		l.ask("SELECT 1")
	})
}
