package database

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"modernc.org/libc"
	_ "modernc.org/sqlite" // its init adapts the library to the platform
	lib "modernc.org/sqlite/lib"

	"qflow/internal/config"
	"qflow/internal/sqltext"
	"qflow/xqueue"
)

// sqliteConn uses SQLite's own API. The database/sql driver cannot be kept
// from parsing the text of date columns, and so from changing keys and values.
type sqliteConn struct {
	tls        *libc.TLS
	db         uintptr
	path       string
	file       os.FileInfo
	mode       Mode
	statements prepared[uintptr]
}

func sqliteConnector(source Source, mode Mode) (func(context.Context) (conn, error), error) {
	path, err := filepath.Abs(config.Resolve(source.Dir, source.path))
	return func(context.Context) (conn, error) { return openSQLite(path, mode) }, err
}

func openSQLite(path string, mode Mode) (conn, error) {
	flags, needed := int32(lib.SQLITE_OPEN_READONLY), path
	if mode == Update {
		flags, needed = lib.SQLITE_OPEN_READWRITE|lib.SQLITE_OPEN_CREATE, filepath.Dir(path)
	}
	_, err := os.Stat(needed) // whose error says more than SQLite's
	if err != nil {
		return nil, err
	}
	c := &sqliteConn{tls: libc.NewTLS(), path: path, mode: mode, statements: prepared[uintptr]{}}
	c.file, _ = os.Stat(path) // before opening, so that a file swapped meanwhile is noticed
	if c.db, err = c.create(path, func(name, out uintptr) int32 {
		return lib.Xsqlite3_open_v2(c.tls, name, out, flags|lib.SQLITE_OPEN_NOMUTEX, 0)
	}); err != nil {
		c.close()
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if c.file == nil {
		c.file, _ = os.Stat(path) // if it is gone again, the connection is stale
	}
	// No statement may reach another file, nor take an unknown "column" for text.
	lib.Xsqlite3_limit(c.tls, c.db, lib.SQLITE_LIMIT_ATTACHED, 0)
	if mode != Update { // or one value could take a gigabyte before it is refused
		lib.Xsqlite3_limit(c.tls, c.db, lib.SQLITE_LIMIT_LENGTH, xqueue.MaxBody)
	}
	args := libc.NewVaList(int32(0), uintptr(0))
	defer libc.Xfree(c.tls, args)
	lib.Xsqlite3_db_config(c.tls, c.db, lib.SQLITE_DBCONFIG_DQS_DML, args)
	return c, nil
}

// create calls a function that makes a handle from a text.
func (c *sqliteConn) create(text string, call func(text, out uintptr) int32) (uintptr, error) {
	const pointerSize = 8
	cText, err := libc.CString(text)
	if err != nil {
		return 0, err
	}
	defer libc.Xfree(c.tls, cText)
	out := c.tls.Alloc(pointerSize)
	defer c.tls.Free(pointerSize)
	err = c.check(call(cText, out))
	return libc.AtomicLoadPUintptr(out), err
}

var errLocked = errors.New("database is locked")

func (c *sqliteConn) check(code int32) error {
	switch {
	case code == lib.SQLITE_OK, code == lib.SQLITE_DONE:
		return nil
	case code == lib.SQLITE_BUSY:
		return errLocked
	case code == lib.SQLITE_TOOBIG:
		return sinkError{fmt.Errorf("a value is %w: the limit of a result is %d MiB", xqueue.ErrTooLarge, xqueue.MaxBody>>20)}
	case c.db == 0:
		return errors.New(libc.GoString(lib.Xsqlite3_errstr(c.tls, code)))
	}
	return errors.New(libc.GoString(lib.Xsqlite3_errmsg(c.tls, c.db)))
}

func (c *sqliteConn) run(ctx context.Context, statement sqltext.Statement, sink Sink) (count int64, err error) {
	if now, err := os.Stat(c.path); err != nil || !os.SameFile(now, c.file) {
		return 0, errStale
	}
	defer c.interruptOn(ctx)()
	if c.mode != Update {
		return c.whenUnlocked(ctx, statement, sink)
	}
	if _, err = c.whenUnlocked(ctx, sqltext.Statement{SQL: "BEGIN IMMEDIATE"}, nil); err == nil {
		count, err = c.whenUnlocked(ctx, statement, sink)
	}
	if err == nil {
		_, err = c.whenUnlocked(ctx, sqltext.Statement{SQL: "COMMIT"}, nil)
	}
	return count, err // after a failure the connection is closed, which rolls back
}

// interruptOn stops the statement when the context ends, until stop is called.
func (c *sqliteConn) interruptOn(ctx context.Context) (stop func()) {
	finished := make(chan struct{})
	stopWaiting := context.AfterFunc(ctx, func() {
		tls := libc.NewTLS()
		defer tls.Close()
		for { // an interrupt that comes just before a statement starts is lost
			lib.Xsqlite3_interrupt(tls, c.db)
			select {
			case finished <- struct{}{}:
				return
			case <-time.After(time.Millisecond):
			}
		}
	})
	return func() {
		if !stopWaiting() {
			<-finished
		}
	}
}

// whenUnlocked waits for others' locks for as long as the context lasts.
func (c *sqliteConn) whenUnlocked(ctx context.Context, statement sqltext.Statement, sink Sink) (int64, error) {
	const longestPause = 20 * time.Millisecond
	for pause := 100 * time.Microsecond; ctx.Err() == nil; pause = min(2*pause, longestPause) {
		if count, err := c.query(statement, sink); !errors.Is(err, errLocked) || count > 0 {
			return count, err
		}
		time.Sleep(pause)
	}
	return 0, ctx.Err()
}

func (c *sqliteConn) query(statement sqltext.Statement, sink Sink) (count int64, err error) {
	compiled, err := c.statements.get(statement.SQL, func() (uintptr, error) {
		return c.create(statement.SQL, func(sql, out uintptr) int32 { return lib.Xsqlite3_prepare_v2(c.tls, c.db, sql, -1, out, 0) })
	}, c.finalize)
	if err != nil {
		return 0, err
	}
	defer lib.Xsqlite3_clear_bindings(c.tls, compiled)
	defer lib.Xsqlite3_reset(c.tls, compiled)
	if err := c.bind(compiled, statement.Args); err != nil {
		return 0, err
	}
	before := lib.Xsqlite3_total_changes64(c.tls, c.db)
	code := lib.Xsqlite3_step(c.tls, compiled)
	switch {
	case code != lib.SQLITE_ROW && code != lib.SQLITE_DONE:
		return 0, c.check(code)
	case lib.Xsqlite3_column_count(c.tls, compiled) > 0:
		return c.read(compiled, code, sink)
	case lib.Xsqlite3_total_changes64(c.tls, c.db) == before: // changes would tell of an earlier statement
		return 0, nil
	}
	return lib.Xsqlite3_changes64(c.tls, c.db), nil
}

func (c *sqliteConn) bind(compiled uintptr, args []sqltext.Arg) error {
	if want := lib.Xsqlite3_bind_parameter_count(c.tls, compiled); int(want) != len(args) {
		return fmt.Errorf("the statement has %d parameters, and %d values for them", want, len(args))
	}
	for i, arg := range args {
		var code int32
		switch place := int32(i + 1); v := arg.Value().(type) {
		case int64:
			code = lib.Xsqlite3_bind_int64(c.tls, compiled, place, v)
		case uint64:
			code = lib.Xsqlite3_bind_double(c.tls, compiled, place, float64(v))
		case float64:
			code = lib.Xsqlite3_bind_double(c.tls, compiled, place, v)
		case string:
			text, err := libc.CString(v)
			if err != nil {
				return err
			}
			bind := lib.Xsqlite3_bind_text
			if !utf8.ValidString(v) { // stored as text, it could never be read back
				bind = lib.Xsqlite3_bind_blob
			}
			code = bind(c.tls, compiled, place, text, int32(len(v)), lib.SQLITE_TRANSIENT)
			libc.Xfree(c.tls, text)
		}
		if err := c.check(code); err != nil {
			return err
		}
	}
	return nil
}

// read gives the sink the rows of a statement whose first step returned code.
func (c *sqliteConn) read(compiled uintptr, code int32, sink Sink) (count int64, err error) {
	n := lib.Xsqlite3_column_count(c.tls, compiled)
	columns, textKinds, row := make([]Column, n), make([]Kind, n), make([]Value, n)
	for i := range n {
		columns[i].Name, textKinds[i] = libc.GoString(lib.Xsqlite3_column_name(c.tls, compiled, i)), Text
		if strings.EqualFold(libc.GoString(lib.Xsqlite3_column_decltype(c.tls, compiled, i)), "JSON") {
			textKinds[i] = JSON
		}
	}
	sink.Columns(columns)
	var digits []byte
	for ; code == lib.SQLITE_ROW; code = lib.Xsqlite3_step(c.tls, compiled) {
		digits = digits[:0]
		for i := range n {
			start, value := len(digits), lib.Xsqlite3_column_value(c.tls, compiled, i)
			switch lib.Xsqlite3_value_type(c.tls, value) {
			case lib.SQLITE_INTEGER:
				digits = strconv.AppendInt(digits, lib.Xsqlite3_value_int64(c.tls, value), 10)
				row[i] = Value{Number, digits[start:]}
			case lib.SQLITE_FLOAT:
				digits = appendFloat(digits, lib.Xsqlite3_value_double(c.tls, value), 64)
				row[i] = Value{Number, digits[start:]}
			case lib.SQLITE_TEXT:
				row[i] = Value{textKinds[i], c.bytes(lib.Xsqlite3_value_text(c.tls, value), value)}
			case lib.SQLITE_BLOB:
				row[i] = Value{Binary, c.bytes(lib.Xsqlite3_value_blob(c.tls, value), value)}
			default:
				row[i] = Value{}
			}
		}
		if err := sink.Row(row); err != nil {
			return count, sinkError{err}
		}
		count++
	}
	return count, c.check(code)
}

// bytes views the data of a value, which lasts until the next step.
func (c *sqliteConn) bytes(data, value uintptr) []byte {
	return libc.GoBytes(data, int(lib.Xsqlite3_value_bytes(c.tls, value)))
}

func (c *sqliteConn) finalize(compiled uintptr) { lib.Xsqlite3_finalize(c.tls, compiled) }

func (c *sqliteConn) usable() bool { return lib.Xsqlite3_get_autocommit(c.tls, c.db) != 0 }

func (c *sqliteConn) close() {
	for _, compiled := range c.statements {
		c.finalize(compiled)
	}
	lib.Xsqlite3_close_v2(c.tls, c.db)
	c.tls.Close()
}
