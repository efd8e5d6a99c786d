// Package database runs statements on PostgreSQL, MySQL, MariaDB and SQLite,
// and gives their rows in one form, with every value exact.
package database

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"qflow/internal/sqltext"
)

// A Mode is what the connections to a database are for.
type Mode uint8

// The modes. Only Update can write.
const (
	Query Mode = iota
	Update
	// Plan is Query with room to sort long keys in full.
	Plan
)

const (
	connectTimeout = 10 * time.Second
	// cleanupTimeout bounds the wait for a server to stop a statement or take leave.
	cleanupTimeout = 2 * time.Second
	// Stopping a server's query costs its connection, and a race cancels its losers
	// at every message. So a cancelled connect or query has this long to end by itself.
	connectGrace, queryGrace = time.Second, 50 * time.Millisecond
)

// A DB is a database with its idle connections. It is safe for concurrent use,
// and has at most as many connections as it had calls at once.
type DB struct {
	Dialect  sqltext.Dialect
	connect  func(context.Context) (conn, error)
	password string
	// grace is how long a cancelled statement may go on.
	grace time.Duration

	mu   sync.Mutex
	idle []conn
}

type conn interface {
	// run stops the statement on the server if it returns early.
	run(context.Context, sqltext.Statement, Sink) (count int64, err error)
	// usable reports whether it is ready for another statement.
	usable() bool
	close()
}

// errStale says that a connection had outlived its server, file or schema, and
// that the statement has had no effect.
var errStale = errors.New("the connection was lost")

// An Error is a failure in the words of a database or its driver.
type Error struct {
	// Summary tells what failed, and nothing about the database.
	Summary string
	// Words may name hosts, users, tables and values, but no password.
	Words string
}

func (e *Error) Error() string { return e.Summary + ": " + e.Words }

// Open prepares to use a database, without connecting.
func Open(source Source, mode Mode) (*DB, error) {
	db := &DB{Dialect: source.Dialect}
	_, db.password, _ = source.login()
	if mode != Update && source.Dialect != sqltext.SQLite {
		db.grace = queryGrace
	}
	var err error
	switch source.Dialect {
	case sqltext.PostgreSQL:
		db.connect, err = postgresConnector(source, mode)
	case sqltext.MySQL:
		db.connect, err = mysqlConnector(source, mode)
	case sqltext.SQLite:
		db.connect, err = sqliteConnector(source, mode)
	}
	if err != nil {
		return nil, fmt.Errorf("the URI has a wrong option: %s", db.mask(err))
	}
	return db, nil
}

// Run runs one statement, and gives its rows to the sink. The count is of
// those rows, or else of the rows that it changed. An update that fails or is
// cancelled before its commit changes nothing.
//
// The error is the context's, the sink's, or an [*Error].
func (db *DB) Run(ctx context.Context, statement sqltext.Statement, sink Sink) (count int64, err error) {
	for {
		c, reused := db.takeIdle()
		if !reused {
			lingering, stop := linger(ctx, connectGrace)
			c, err = db.connect(lingering)
			if stop(); err != nil {
				return 0, blame(ctx, &Error{"cannot connect to the database", db.mask(err)})
			}
		}
		count, err = db.runOn(ctx, c, statement, sink)
		refusal, refused := errors.AsType[sinkError](err)
		switch {
		case err == nil:
			return count, nil
		case refused:
			return 0, refusal.error
		case !reused || !errors.Is(err, errStale) || ctx.Err() != nil:
			return 0, blame(ctx, &Error{"the statement failed", err.Error()})
		}
	}
}

func (db *DB) runOn(ctx context.Context, c conn, statement sqltext.Statement, sink Sink) (count int64, err error) {
	keep := false // also after a panic
	defer func() {
		if !keep {
			c.close()
			return
		}
		db.mu.Lock()
		defer db.mu.Unlock()
		db.idle = append(db.idle, c)
	}()
	if err = ctx.Err(); err == nil {
		lingering, stop := linger(ctx, db.grace)
		defer stop()
		count, err = c.run(lingering, statement, sink)
	}
	keep = !errors.Is(err, errStale) && c.usable()
	return count, err
}

// linger returns a context that ends some time after another does.
func linger(ctx context.Context, grace time.Duration) (lingering context.Context, stop func()) {
	if grace == 0 {
		return ctx, func() {}
	}
	lingering, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stopWaiting := context.AfterFunc(ctx, func() { time.AfterFunc(grace, cancel) })
	return lingering, func() {
		stopWaiting()
		cancel()
	}
}

// blame puts a failure down to the end of the context, if it has ended.
func blame(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return err
}

func (db *DB) mask(err error) string {
	if db.password == "" {
		return err.Error()
	}
	return strings.ReplaceAll(err.Error(), db.password, "***")
}

func (db *DB) takeIdle() (c conn, found bool) {
	db.mu.Lock()
	defer db.mu.Unlock()
	if last := len(db.idle) - 1; last >= 0 {
		c, db.idle = db.idle[last], db.idle[:last]
	}
	return c, c != nil
}

// Close ends the connections. Every call of Run must have returned.
func (db *DB) Close() {
	for c, found := db.takeIdle(); found; c, found = db.takeIdle() {
		c.close()
	}
}

// prepared holds the statements that a connection has compiled, by their SQL.
type prepared[S any] map[string]S

// get compiles a statement unless it is held. To make room it releases another.
func (p prepared[S]) get(sql string, compile func() (S, error), release func(S)) (S, error) {
	const most = 32
	if statement, held := p[sql]; held {
		return statement, nil
	}
	for other, statement := range p {
		if len(p) < most {
			break
		}
		release(statement)
		delete(p, other)
	}
	statement, err := compile()
	if err == nil {
		p[sql] = statement
	}
	return statement, err
}
