// Package dbtest gives tests empty databases on throw-away PostgreSQL and
// MariaDB servers, and in SQLite files. A package that uses it calls [Main].
package dbtest

import (
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	_ "github.com/go-sql-driver/mysql" // the bare drivers
	_ "github.com/jackc/pgx/v5/stdlib"
	_ "modernc.org/sqlite"

	"qflow/internal/sqltext"
)

// The user that every server has, with all privileges.
const (
	User     = "tester"
	Password = "s3cret-of-the-test"
)

// A Database is empty at first, and has a connection through its bare driver.
type Database struct {
	*sql.DB
	Dialect sqltext.Dialect
	// URI is for qflow. It holds the user and the password.
	URI string
	// Name is that of the database on its server.
	Name   string
	server *server
}

// Main runs a package's tests, and then stops the servers that they shared.
func Main(m *testing.M) {
	defer postgres.remove()
	defer mariadb.remove()
	m.Run()
}

// A Kind makes databases of one product.
type Kind struct {
	Name string
	New  func(testing.TB) *Database
}

// Kinds are all three.
var Kinds = []Kind{{"postgres", Postgres}, {"mariadb", MariaDB}, {"sqlite", SQLite}}

// Each runs a subtest on a fresh database of each kind.
func Each(t *testing.T, test func(*testing.T, *Database)) {
	for _, kind := range Kinds {
		t.Run(kind.Name, func(t *testing.T) { test(t, kind.New(t)) })
	}
}

// Postgres makes a database on PostgreSQL. The test is skipped if that is not
// installed, and fails if CI is set too.
func Postgres(t testing.TB) *Database { return postgres.newDatabase(t) }

// MariaDB is like [Postgres].
func MariaDB(t testing.TB) *Database { return mariadb.newDatabase(t) }

// SQLite makes a database file.
func SQLite(t testing.TB) *Database {
	path := filepath.Join(t.TempDir(), "test.db")
	check(t, os.WriteFile(path, nil, 0o600))
	db := open(t, "sqlite", "file:"+path+"?_pragma=busy_timeout(20000)&_pragma=synchronous(off)")
	return &Database{DB: db, Dialect: sqltext.SQLite, URI: "sqlite:" + path}
}

var databases atomic.Int64

func (s *server) newDatabase(t testing.TB) *Database {
	t.Helper()
	s.ready(t)
	name := fmt.Sprint("test", databases.Add(1))
	admin := open(t, s.driver, s.dsn(s.port, s.firstDatabase))
	defer admin.Close()
	_, err := admin.Exec("CREATE DATABASE " + name)
	check(t, err)
	uri := fmt.Sprintf("%s://%s:%s@127.0.0.1:%d/%s", s.scheme, User, Password, s.port, name)
	return &Database{open(t, s.driver, s.dsn(s.port, name)), s.dialect, uri, name, s}
}

func open(t testing.TB, driver, dsn string) *sql.DB {
	db, err := sql.Open(driver, dsn)
	check(t, err)
	t.Cleanup(func() { db.Close() })
	return db
}

// Run runs statements that must succeed.
func (d *Database) Run(t testing.TB, statements ...string) {
	t.Helper()
	for _, statement := range statements {
		if _, err := d.Exec(statement); err != nil {
			t.Fatalf("%.300s: %v", statement, err)
		}
	}
}

// Int runs a query that gives one number.
func (d *Database) Int(t testing.TB, query string, args ...any) (n int64) {
	t.Helper()
	if err := d.QueryRow(query, args...).Scan(&n); err != nil {
		t.Fatalf("%.300s: %v", query, err)
	}
	return n
}

// Pick gives the text for this database's dialect.
func (d *Database) Pick(postgres, mysql, sqlite string) string {
	return map[sqltext.Dialect]string{sqltext.PostgreSQL: postgres, sqltext.MySQL: mysql, sqltext.SQLite: sqlite}[d.Dialect]
}

// Series is a table for a FROM clause whose column n counts from 1 to last.
func (d *Database) Series(last int) string {
	return fmt.Sprintf(d.Pick(
		"generate_series(1, %d) AS n",
		"(SELECT CAST(seq AS SIGNED) AS n FROM seq_1_to_%d) AS series",
		"(WITH RECURSIVE series(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM series WHERE n < %d) SELECT n FROM series)"), last)
}

// Restart stops the server, calls whileDown, and starts it on the same port.
// No other test may be using it.
func (d *Database) Restart(t testing.TB, whileDown func()) {
	t.Helper()
	d.SetMaxIdleConns(0)
	d.server.stop()
	defer func() { check(t, d.server.start()) }()
	whileDown()
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
