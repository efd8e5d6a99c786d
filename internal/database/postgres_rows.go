package database

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
)

var postgresKinds = map[uint32]Kind{
	pgtype.Int2OID: Number, pgtype.Int4OID: Number, pgtype.Int8OID: Number, pgtype.OIDOID: Number,
	pgtype.Float4OID: Number, pgtype.Float8OID: Number, pgtype.NumericOID: Number,
	pgtype.BoolOID: Bool, pgtype.ByteaOID: Binary, pgtype.JSONOID: JSON, pgtype.JSONBOID: JSON,
	pgtype.TimestampOID: Timestamp, pgtype.TimestamptzOID: UTC,
}

// resultFormats asks for text, which is exact and needs no decoding, except
// where that text would depend on the server's settings.
func resultFormats(fields []pgconn.FieldDescription) []int16 {
	formats := make([]int16, len(fields))
	for i, field := range fields {
		if field.DataTypeOID == pgtype.ByteaOID || field.DataTypeOID == pgtype.TimestamptzOID {
			formats[i] = pgtype.BinaryFormatCode
		}
	}
	return formats
}

var boolText = map[byte][]byte{'t': []byte("true"), 'f': []byte("false")}

// readPostgres returns only the sink's errors: the result holds its own.
func readPostgres(result *pgconn.ResultReader, sink Sink) (count int64, err error) {
	fields := result.FieldDescriptions()
	columns, kinds, row := make([]Column, len(fields)), make([]Kind, len(fields)), make([]Value, len(fields))
	for i, field := range fields {
		columns[i].Name, kinds[i] = field.Name, cmp.Or(postgresKinds[field.DataTypeOID], Text)
	}
	if len(columns) > 0 {
		sink.Columns(columns)
	}
	var times []byte
	for ; result.NextRow(); count++ {
		times = times[:0]
		for i, data := range result.Values() {
			kind := kinds[i]
			switch {
			case data == nil:
				kind = Null
			case kind == Number && data[len(data)-1] > '9': // NaN, Infinity
				kind = Text
			case kind == Bool:
				data = boolText[data[0]]
			case kind == UTC:
				start := len(times)
				times = appendInstant(times, int64(binary.BigEndian.Uint64(data)))
				kind, data = Text, times[start:]
			}
			row[i] = Value{kind, data}
		}
		if err := sink.Row(row); err != nil {
			return 0, sinkError{err}
		}
	}
	tag, _ := result.Close()
	return cmp.Or(count, tag.RowsAffected()), nil
}

// appendInstant writes a timestamptz, which counts microseconds from 2000, in
// a form that is RFC 3339 where it can be, and that PostgreSQL reads back.
func appendInstant(dst []byte, microseconds int64) []byte {
	const year2000 = 946_684_800
	t := time.Unix(year2000+microseconds/1e6, microseconds%1e6*1e3).UTC()
	switch {
	case microseconds == math.MaxInt64:
		return append(dst, "infinity"...)
	case microseconds == math.MinInt64:
		return append(dst, "-infinity"...)
	case microseconds < 0 && t.Year() < 1: // Go's year 0 is 1 BC
		return t.AppendFormat(fmt.Appendf(dst, "%04d", 1-t.Year()), "-01-02T15:04:05.999999"+UTCOffset+" BC")
	}
	dst = t.AppendFormat(dst, time.RFC3339Nano)
	return append(dst[:len(dst)-len("Z")], UTCOffset...)
}
