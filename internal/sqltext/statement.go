// Package sqltext writes SQL for each dialect, keeping values apart from the
// statement as bound parameters. It touches no database.
package sqltext

import (
	"encoding/hex"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// A Dialect is the SQL of one kind of database.
type Dialect uint8

// The dialects. MySQL is MariaDB's too.
const (
	PostgreSQL Dialect = iota + 1
	MySQL
	SQLite
)

// A Statement is SQL with the values of its parameters, in order.
type Statement struct {
	SQL  string
	Args []Arg
}

// An Arg is the value of a parameter: text, or a number written as text.
type Arg struct {
	Text   string
	Number bool
}

// Value is the argument for a driver: a string, an int64, a uint64 or a float64.
func (a Arg) Value() any {
	if !a.Number {
		return a.Text
	}
	if n, err := strconv.ParseInt(a.Text, 10, 64); err == nil {
		return n
	}
	if n, err := strconv.ParseUint(a.Text, 10, 64); err == nil {
		return n
	}
	f, _ := strconv.ParseFloat(a.Text, 64) // out of range is infinite, as in SQLite
	return f
}

// A Builder puts a statement together.
type Builder struct {
	Dialect Dialect
	sql     strings.Builder
	args    []Arg
}

// Statement is what has been written.
func (b *Builder) Statement() Statement { return Statement{b.sql.String(), b.args} }

// Start writes a piece that has parameters of its own. Since they may be
// numbered, no other may have been written.
func (b *Builder) Start(piece Statement) {
	b.SQL(piece.SQL)
	b.args = append(b.args, piece.Args...)
}

// SQL writes code, which must not come from a message.
func (b *Builder) SQL(code ...string) {
	for _, piece := range code {
		b.sql.WriteString(piece)
	}
}

// Text writes a parameter that the database reads as it would a quoted literal.
func (b *Builder) Text(text string) { b.bind(Arg{Text: text}) }

// Number writes a parameter that has the value and the type of a numeric literal.
func (b *Builder) Number(number string) {
	if b.Dialect != PostgreSQL {
		b.ColumnNumber(number)
		return
	}
	typeName := "numeric"
	if n, err := strconv.ParseInt(number, 10, 64); err == nil && n == int64(int32(n)) {
		typeName = "int4"
	} else if err == nil {
		typeName = "int8"
	}
	b.cast(Arg{number, true}, typeName)
}

// ColumnNumber writes a parameter for a number that was read from the column
// that it is compared with, so that the two are equal whatever their type.
func (b *Builder) ColumnNumber(number string) {
	if b.Dialect == MySQL && isDecimal(number) {
		// The driver has no decimal parameter, and a double would round.
		whole, fraction, _ := strings.Cut(strings.TrimLeft(number, "+-"), ".")
		b.cast(Arg{Text: number}, fmt.Sprintf("DECIMAL(%d,%d)", len(whole)+len(fraction), len(fraction)))
		return
	}
	b.bind(Arg{number, true})
}

// mySQLTime is [Builder.Text], but moves a time with a zone into that of the
// session, since MariaDB reads none.
func (b *Builder) mySQLTime(text string) {
	instant, err := time.Parse(time.RFC3339, strings.Replace(text, " ", "T", 1))
	if err != nil {
		b.Text(text)
		return
	}
	b.SQL("CONVERT_TZ(")
	b.cast(Arg{Text: instant.UTC().Format("2006-01-02 15:04:05.999999")}, mySQLTimeType)
	b.SQL(", '+00:00', @@time_zone)")
}

// Binary writes bytes as a literal in hexadecimal, which needs no parameter.
func (b *Builder) Binary(data []byte) {
	if b.Dialect == PostgreSQL {
		b.SQL(`'\x`, hex.EncodeToString(data), "'::bytea")
		return
	}
	b.SQL("x'", hex.EncodeToString(data), "'")
}

func (b *Builder) cast(arg Arg, typeName string) {
	b.SQL("CAST(")
	b.bind(arg)
	b.SQL(" AS ", typeName, ")")
}

func (b *Builder) bind(arg Arg) {
	b.args = append(b.args, arg)
	if b.Dialect == PostgreSQL {
		b.SQL("$", strconv.Itoa(len(b.args)))
		return
	}
	b.SQL("?")
}

var numeric = regexp.MustCompile(`^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})?$`)

// isDecimal reports whether a number is exact, yet no 64-bit integer.
func isDecimal(number string) bool {
	_, isFloat := Arg{number, true}.Value().(float64)
	return isFloat && !strings.ContainsAny(number, "eE")
}
