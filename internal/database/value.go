package database

import (
	"math"
	"strconv"
)

// A Kind tells how to read the data of a [Value].
type Kind uint8

// The kinds. Each but Binary is text that its database reads back as the same value.
const (
	Null      Kind = iota
	Text           // not always valid UTF-8
	Number         // in JSON's syntax
	Bool           // true or false
	Binary         // the bytes themselves
	JSON           // what a JSON column holds; SQLite does not check it
	Timestamp      // "2006-01-02 15:04:05.999"
	UTC            // a Timestamp that is in UTC without saying so
)

// UTCOffset ends a time in UTC. Unlike Z, it lets times with and without a
// fraction sort as bytes.
const UTCOffset = "+00:00"

// A Value is one column of one row.
type Value struct {
	Kind Kind
	Data []byte
}

// A Column describes one column of a result.
type Column struct {
	Name string
	// Type is MySQL's name for its type, such as ENUM. The others leave it empty.
	Type string
}

// A Sink takes the result of a statement. An error from it stops the statement.
type Sink interface {
	// Columns is called before any row, unless the statement gives no result.
	Columns([]Column)
	// Row must not keep the values or their data.
	Row([]Value) error
}

// A sinkError is one of the sink's, and not of the database.
type sinkError struct{ error }

// appendFloat writes the shortest text that reads back as f. Large numbers get
// an exponent, since their digits would pass for an exact integer.
func appendFloat(dst []byte, f float64, bits int) []byte {
	format := byte('f')
	switch size := math.Abs(f); {
	case math.IsInf(f, 1):
		return append(dst, "9e999"...) // as SQLite, which alone has it, writes it in JSON
	case math.IsInf(f, -1):
		return append(dst, "-9e999"...)
	case size >= 1e15, size != 0 && size < 1e-6:
		format = 'e'
	}
	return strconv.AppendFloat(dst, f, format, -1, bits)
}
