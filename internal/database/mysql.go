package database

import (
	"cmp"
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"

	"qflow/internal/sqltext"
)

// mysqlConn works below database/sql, which cannot both keep statements
// prepared and tell which session runs one. Cancelling needs that session.
type mysqlConn struct {
	mysqlDriverConn
	connector  driver.Connector
	session    string
	mode       Mode
	utc        bool
	statements prepared[driver.Stmt]
	// busy says that the server may still be running a statement.
	busy bool
	used time.Time
}

type mysqlDriverConn interface {
	driver.Conn
	driver.ConnPrepareContext
	driver.ExecerContext
	driver.QueryerContext
	driver.Pinger
	driver.SessionResetter
	driver.Validator
}

// jdbcTLS maps Connector/J's sslMode and useSSL to the driver's tls.
var jdbcTLS = map[string]string{
	"disabled": "false", "false": "false", "preferred": "preferred", "": "preferred", "required": "skip-verify",
}

// settledOptions are common in JDBC URIs, and about what qflow decides itself.
var settledOptions = []string{
	"charset", "useUnicode", "characterEncoding", "serverTimezone", "zeroDateTimeBehavior", "autoReconnect",
	"allowPublicKeyRetrieval", "cachePrepStmts", "useServerPrepStmts", "rewriteBatchedStatements",
}

func mysqlConnector(source Source, mode Mode) (func(context.Context) (conn, error), error) {
	user, password, options := source.login()
	jdbcMode := strings.ToLower(cmp.Or(take(options, "sslMode"), take(options, "useSSL")))
	options.Set("tls", cmp.Or(options.Get("tls"), jdbcTLS[jdbcMode], "true"))
	for _, settled := range settledOptions {
		options.Del(settled)
	}
	if milliseconds := take(options, "connectTimeout"); milliseconds != "" {
		options.Set("timeout", milliseconds+"ms")
	}
	utc := !options.Has("time_zone")
	if utc {
		options.Set("time_zone", "'+00:00'")
	}
	address := "tcp(" + net.JoinHostPort(cmp.Or(source.server.Hostname(), "localhost"), cmp.Or(source.server.Port(), "3306")) + ")"
	if socket := take(options, "socket"); socket != "" {
		address = "unix(" + socket + ")"
	}
	config, err := mysql.ParseDSN(address + "/?" + options.Encode())
	if err != nil {
		return nil, err
	}
	config.User, config.Passwd, config.DBName = user, password, strings.TrimPrefix(source.server.Path, "/")
	config.MultiStatements, config.AllowAllFiles, config.ParseTime = false, false, false
	config.ClientFoundRows = true // count rows as the other databases do
	config.Logger = &mysql.NopLogger{}
	if err := config.Apply(mysql.TinyInt1IsBool(false)); err != nil {
		return nil, err
	}
	connector, err := mysql.NewConnector(config)
	return func(ctx context.Context) (conn, error) {
		ctx, cancel := context.WithTimeout(ctx, cmp.Or(config.Timeout, connectTimeout))
		defer cancel()
		raw, err := connector.Connect(ctx)
		if err != nil {
			return nil, err
		}
		c := &mysqlConn{mysqlDriverConn: raw.(mysqlDriverConn), connector: connector, mode: mode, utc: utc, statements: prepared[driver.Stmt]{}, used: time.Now()}
		if err := c.setUp(ctx); err != nil {
			_ = c.Close()
			return nil, err
		}
		return c, nil
	}, err
}

func (c *mysqlConn) setUp(ctx context.Context) error {
	// The server must read backslashes as sqltext does.
	settings := []string{"SET sql_mode = REPLACE(@@sql_mode, 'NO_BACKSLASH_ESCAPES', ''), autocommit = 1"}
	if c.mode != Update {
		settings = append(settings, "SET SESSION TRANSACTION READ ONLY")
	}
	if c.mode == Plan { // by default, a sort sees only the first 1,024 bytes of a value
		settings = append(settings, "SET max_sort_length = 65536, sort_buffer_size = GREATEST(@@sort_buffer_size, 16777216)")
	}
	for _, setting := range settings {
		if err := c.exec(ctx, setting); err != nil {
			return err
		}
	}
	var id lastValue
	_, err := c.query(ctx, sqltext.Statement{SQL: "SELECT CONNECTION_ID()"}, &id)
	c.session = string(id)
	return err
}

// lastValue keeps the first column of the last row.
type lastValue string

func (*lastValue) Columns([]Column) {}

func (v *lastValue) Row(row []Value) error {
	*v = lastValue(row[0].Data)
	return nil
}

func (c *mysqlConn) exec(ctx context.Context, sql string) error {
	_, err := c.ExecContext(ctx, sql, nil)
	return err
}

func (c *mysqlConn) run(ctx context.Context, statement sqltext.Statement, sink Sink) (count int64, err error) {
	if err := c.begin(ctx); err != nil {
		return 0, fmt.Errorf("%w: %w", errStale, err)
	}
	defer func() { c.used = time.Now() }()
	if count, err = c.query(ctx, statement, sink); err == nil {
		err = c.checkZones(ctx, statement.Args)
	}
	refusal, refused := errors.AsType[*mysql.MySQLError](err)
	if refused && refusesZone(refusal.Message, statement.Args) {
		err = fmt.Errorf("%w; %s", err, zoneAdvice)
	}
	c.busy = err != nil && !refused && !errors.Is(err, errZoneDropped) && (ctx.Err() != nil || c.IsValid())
	switch {
	case c.mode != Update || c.busy:
	case err == nil:
		err = c.exec(ctx, "COMMIT")
	default:
		if c.exec(ctx, "ROLLBACK") != nil {
			_ = c.Close()
		}
	}
	return count, err
}

// begin finds out whether the server is still there, before the statement is
// sent. A host that went down has not said so, and only a round trip tells.
func (c *mysqlConn) begin(ctx context.Context) error {
	const trusted = 500 * time.Millisecond
	switch {
	case c.mode == Update:
		return c.exec(ctx, "BEGIN")
	case time.Since(c.used) > trusted:
		return c.Ping(ctx)
	}
	return c.ResetSession(ctx)
}

func (c *mysqlConn) query(ctx context.Context, statement sqltext.Statement, sink Sink) (int64, error) {
	compile := func() (driver.Stmt, error) { return c.PrepareContext(ctx, statement.SQL) }
	compiled, err := c.statements.get(statement.SQL, compile, func(old driver.Stmt) { _ = old.Close() })
	if err != nil {
		return 0, err
	}
	args := make([]driver.NamedValue, len(statement.Args))
	for i, arg := range statement.Args {
		args[i] = driver.NamedValue{Ordinal: i + 1, Value: arg.Value()}
	}
	rows, err := compiled.(driver.StmtQueryContext).QueryContext(ctx, args)
	if err != nil {
		return 0, err
	}
	if len(rows.Columns()) > 0 {
		return c.read(rows, sink)
	}
	if err := rows.Close(); err != nil {
		return 0, err
	}
	var changed lastValue
	if _, err := c.query(ctx, sqltext.Statement{SQL: "SELECT GREATEST(ROW_COUNT(), 0)"}, &changed); err != nil {
		return 0, err
	}
	return strconv.ParseInt(string(changed), 10, 64)
}

var mysqlKinds = map[string]Kind{
	"DECIMAL": Number, "UNSIGNED BIGINT": Number, "JSON": JSON, "DATETIME": Timestamp, "TIMESTAMP": UTC,
	"BINARY": Binary, "VARBINARY": Binary, "TINYBLOB": Binary, "BLOB": Binary, "MEDIUMBLOB": Binary, "LONGBLOB": Binary,
	"GEOMETRY": Binary, "VECTOR": Binary,
}

// read leaves the rows open if the sink refuses one, as closing would read the rest.
func (c *mysqlConn) read(rows driver.Rows, sink Sink) (count int64, err error) {
	names := rows.Columns()
	columns, kinds := make([]Column, len(names)), make([]Kind, len(names))
	for i, name := range names {
		columns[i] = Column{name, rows.(driver.RowsColumnTypeDatabaseTypeName).ColumnTypeDatabaseTypeName(i)}
		if kinds[i] = cmp.Or(mysqlKinds[columns[i].Type], Text); kinds[i] == UTC && !c.utc {
			kinds[i] = Timestamp
		}
	}
	sink.Columns(columns)
	values, row := make([]driver.Value, len(names)), make([]Value, len(names))
	var digits []byte
	for ; ; count++ {
		if err := rows.Next(values); errors.Is(err, io.EOF) {
			return count, rows.Close()
		} else if err != nil {
			_ = rows.Close()
			return 0, err
		}
		digits = digits[:0]
		for i, value := range values {
			start := len(digits)
			switch v := value.(type) {
			case nil:
				row[i] = Value{}
				continue
			case int64:
				digits = strconv.AppendInt(digits, v, 10)
			case float32:
				digits = appendFloat(digits, float64(v), 32)
			case float64:
				digits = appendFloat(digits, v, 64)
			case []byte:
				if columns[i].Type != "BIT" {
					row[i] = Value{kinds[i], trimZeroFill(kinds[i], v)}
					continue
				}
				digits = strconv.AppendUint(digits, bitsValue(v), 10)
			}
			row[i] = Value{Number, digits[start:]}
		}
		if err := sink.Row(row); err != nil {
			return 0, sinkError{err}
		}
	}
}

// trimZeroFill drops the leading zeros of a ZEROFILL number, which JSON forbids.
func trimZeroFill(kind Kind, data []byte) []byte {
	for kind == Number && len(data) > 1 && data[0] == '0' && data[1] != '.' {
		data = data[1:]
	}
	return data
}

func bitsValue(bigEndian []byte) (n uint64) {
	for _, b := range bigEndian {
		n = n<<8 | uint64(b)
	}
	return n
}

func (c *mysqlConn) usable() bool { return !c.busy && c.IsValid() }

// close also kills a busy session: the server does not notice by itself that
// the client of a running statement has gone.
func (c *mysqlConn) close() {
	_ = c.Close()
	if !c.busy {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), cleanupTimeout)
	defer cancel()
	if killer, err := c.connector.Connect(ctx); err == nil {
		_, _ = killer.(driver.ExecerContext).ExecContext(ctx, "KILL "+c.session, nil) // it may have ended
		_ = killer.Close()
	}
}
