package database

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/pgx/v5/pgtype"

	"qflow/internal/sqltext"
	"qflow/xqueue"
)

// postgresConn runs each statement in a transaction of its own. A query's is
// read-only and rolled back, which also undoes any setting that it made.
type postgresConn struct {
	pg         *pgconn.PgConn
	mode       Mode
	statements prepared[*pgconn.StatementDescription]
	// begin and, unless it updates, rollback go around each statement.
	begin, rollback *pgconn.StatementDescription
	// named counts the statements that it has named. It is negative where a
	// pooler between it and the server does not keep them.
	named int
}

func postgresConnector(source Source, mode Mode) (func(context.Context) (conn, error), error) {
	user, password, options := source.login()
	for jdbc, ours := range map[string]string{"currentSchema": "search_path", "ApplicationName": "application_name", "connectTimeout": "connect_timeout"} {
		if value := take(options, jdbc); value != "" {
			options.Set(ours, value)
		}
	}
	if take(options, "ssl") == "true" && !options.Has("sslmode") {
		options.Set("sslmode", "verify-full")
	}
	named := 0
	if take(options, "prepareThreshold") == "0" {
		named = -1
	}
	uri := source.server
	uri.User, uri.RawQuery = nil, strings.ReplaceAll(options.Encode(), "+", "%20")
	if password != "" {
		uri.User = url.UserPassword(user, password)
	} else if user != "" {
		uri.User = url.User(user)
	}
	config, err := pgconn.ParseConfig(uri.String())
	if err != nil {
		return nil, cmp.Or(errors.Unwrap(err), err) // the outer error quotes the URI
	}
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, connectTimeout)
	config.MaxProtocolMessageBodyLen = xqueue.MaxBody
	settings := config.RuntimeParams
	settings["application_name"] = cmp.Or(settings["application_name"], "qflow")
	settings["client_encoding"], settings["DateStyle"], settings["standard_conforming_strings"] = "UTF8", "ISO", "on"
	return func(ctx context.Context) (conn, error) {
		pg, err := pgconn.ConnectConfig(ctx, config)
		if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
			return nil, refusal // without the attempts before it, such as one with TLS
		} else if err != nil {
			return nil, err
		}
		c := &postgresConn{pg: pg, mode: mode, statements: prepared[*pgconn.StatementDescription]{}, named: named}
		if err := c.setUp(ctx); err != nil {
			c.close()
			return nil, err
		}
		return c, nil
	}, nil
}

func (c *postgresConn) setUp(ctx context.Context) (err error) {
	if c.mode == Update {
		c.begin, err = c.compile(ctx, sqltext.Statement{SQL: "BEGIN"})
	} else if c.begin, err = c.compile(ctx, sqltext.Statement{SQL: "BEGIN READ ONLY"}); err == nil {
		c.rollback, err = c.compile(ctx, sqltext.Statement{SQL: "ROLLBACK"})
	}
	return err
}

func (c *postgresConn) run(ctx context.Context, statement sqltext.Statement, sink Sink) (int64, error) {
	earlier := c.statements[statement.SQL]
	count, reached, err := c.execute(ctx, statement, sink)
	flood, flooded := errors.AsType[*pgproto3.ExceededMaxBodyLenErr](err)
	switch {
	case err == nil && c.mode == Update:
		return count, c.pg.Exec(ctx, "COMMIT").Close()
	case err == nil:
		return count, nil
	case flooded:
		return 0, sinkError{fmt.Errorf("one row is %w", xqueue.CheckBodySize(flood.ActualBodyLen))}
	case c.pg.IsClosed() && reached == nothing, inClass(err, lostStatement):
		return 0, fmt.Errorf("%w: %w", errStale, err)
	case c.pg.IsClosed() || c.pg.Exec(ctx, "ROLLBACK").Close() != nil:
	case earlier != nil && reached != rows && inClass(err, newTypes...):
		delete(c.statements, statement.SQL)
		if c.pg.Deallocate(ctx, earlier.Name) == nil {
			return c.run(ctx, statement, sink)
		}
	}
	return 0, err
}

// The classes of error that a prepared statement gets when the session has
// dropped it, and when the types of its columns have changed since.
const lostStatement = "26"

var newTypes = []string{"0A", "22", "42"}

func inClass(err error, classes ...string) bool {
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	return ok && slices.Contains(classes, refusal.Code[:min(2, len(refusal.Code))])
}

// A stage is how far the server's answer got.
type stage uint8

const (
	nothing stage = iota
	transaction
	rows
)

// execute sends the statement and its transaction in one round trip.
func (c *postgresConn) execute(ctx context.Context, statement sqltext.Statement, sink Sink) (count int64, reached stage, err error) {
	var batch pgconn.Batch
	compiled, err := c.prepare(ctx, statement)
	if err != nil {
		return 0, nothing, err
	}
	enqueue(&batch, c.begin, nil)
	enqueue(&batch, compiled, statement.Args)
	if c.rollback != nil {
		enqueue(&batch, c.rollback, nil)
	}
	results := c.pg.ExecBatch(ctx, &batch)
	if results.NextResult() {
		reached = transaction
		_, _ = results.ResultReader().Close() // closing the results reports any error
	}
	if reached == transaction && results.NextResult() {
		reached = rows
		if count, err = readPostgres(results.ResultReader(), sink); err != nil {
			// After a failed read, as when the context ends, pgconn cancels the
			// statement and drops the connection.
			_ = c.pg.Conn().SetDeadline(time.Unix(1, 0))
		}
	}
	return count, reached, cmp.Or(err, results.Close())
}

func (c *postgresConn) prepare(ctx context.Context, statement sqltext.Statement) (*pgconn.StatementDescription, error) {
	compile := func() (*pgconn.StatementDescription, error) { return c.compile(ctx, statement) }
	if c.named < 0 { // nothing would tell when a description that it kept is out of date
		return compile()
	}
	return c.statements.get(statement.SQL, compile, func(old *pgconn.StatementDescription) {
		_ = c.pg.Deallocate(ctx, old.Name) // on a broken connection, compiling fails too
	})
}

func enqueue(batch *pgconn.Batch, compiled *pgconn.StatementDescription, args []sqltext.Arg) {
	values, sent := make([][]byte, len(args)), make([]int16, len(args))
	for i, arg := range args {
		values[i] = append([]byte{}, arg.Text...) // nil would be NULL
		// As text, a bytea could not hold every byte, and its backslashes would be escapes.
		if i < len(compiled.ParamOIDs) && compiled.ParamOIDs[i] == pgtype.ByteaOID {
			sent[i] = pgtype.BinaryFormatCode
		}
	}
	if formats := resultFormats(compiled.Fields); compiled.Name == "" {
		batch.ExecParams(compiled.SQL, values, compiled.ParamOIDs, sent, formats)
	} else { // ExecStatement would miss that a column was renamed
		batch.ExecPrepared(compiled.Name, values, sent, formats)
	}
}

var parameterNumber = regexp.MustCompile(`\$(\d+)`)

// compile lets the server choose the type of each parameter, as it does for a
// quoted literal. Where it cannot, as in concat($1), the parameter is text.
func (c *postgresConn) compile(ctx context.Context, statement sqltext.Statement) (*pgconn.StatementDescription, error) {
	const indeterminateType = "42P18"
	name := ""
	if c.named >= 0 {
		c.named++
		name = "qflow" + strconv.Itoa(c.named)
	}
	types := make([]uint32, len(statement.Args))
	for {
		description, err := c.pg.Prepare(ctx, name, statement.SQL, types)
		refusal, ok := errors.AsType[*pgconn.PgError](err)
		if !ok || refusal.Code != indeterminateType {
			return description, err
		}
		n, _ := strconv.Atoi(strings.TrimPrefix(parameterNumber.FindString(refusal.Message), "$"))
		if n < 1 || n > len(types) || types[n-1] != 0 {
			return nil, err
		}
		types[n-1] = pgtype.TextOID
	}
}

func (c *postgresConn) usable() bool { return !c.pg.IsClosed() && c.pg.TxStatus() == 'I' }

func (c *postgresConn) close() {
	ctx, cancel := context.WithTimeout(context.Background(), cleanupTimeout)
	defer cancel()
	_ = c.pg.Close(ctx)
	for {
		select {
		case <-c.pg.CleanupDone():
			return
		case <-ctx.Done():
			return
		case <-time.After(100 * time.Millisecond): // a cancel that overtook its statement was ignored
			_ = c.pg.CancelRequest(ctx)
		}
	}
}
