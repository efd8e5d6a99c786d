package sqlio

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"
	"unicode/utf8"

	"qflow/internal/database"
	"qflow/internal/jsonpath"
	"qflow/internal/text"
	"qflow/internal/xmlpath"
)

// A format is a ResultType.
type format struct {
	open, openRow, closeRow, betweenRows, close string

	column func(index int, name string) column
	value  func(dst []byte, c *column, v database.Value) ([]byte, error)
}

var formats = map[string]*format{
	"json": {open: `{"Record":[`, openRow: "{", closeRow: "}", betweenRows: ",", close: "]}", column: jsonColumn, value: appendJSON},
	"xml":  {open: "<Result>", openRow: "<Record>", closeRow: "</Record>", close: "</Result>", column: xmlColumn, value: appendXML},
	"text": {closeRow: "\n", column: textColumn, value: appendText},
}

// taskFormat makes a task of each row.
var taskFormat = &format{open: "[", openRow: "{", closeRow: "}", betweenRows: ",", close: "]", column: jsonColumn, value: appendJSON}

func jsonColumn(index int, name string) column {
	return column{before: strings.Repeat(",", min(index, 1)) + string(jsonpath.AppendString(nil, name)) + ":"}
}

var errNotUTF8 = errors.New("the text is not UTF-8, so JSON cannot hold it: cast it to a binary type")

func appendJSON(dst []byte, c *column, v database.Value) ([]byte, error) {
	dst = append(dst, c.before...)
	switch data := text.View(v.Data); {
	case v.Kind == database.Null:
		return append(dst, "null"...), nil
	case v.Kind == database.Number, v.Kind == database.Bool:
		return append(dst, data...), nil
	case (v.Kind == database.JSON || v.Kind == database.Text && c.holdsJSON) && jsonpath.Validate(data) == nil:
		return jsonpath.AppendCompact(dst, data), nil
	case !isText(v):
		return append(appendPlain(append(dst, '"'), v), '"'), nil
	case utf8.ValidString(data):
		return jsonpath.AppendString(dst, data), nil
	}
	return nil, errNotUTF8
}

// xmlColumn spells a character that a name cannot have as SQL/XML does: _x0020_.
func xmlColumn(_ int, name string) column {
	if !xmlpath.IsName(name) || strings.Contains(name, "_x") {
		var escaped strings.Builder
		for i, r := range name {
			if xmlpath.IsName("a"[:min(i, 1)]+string(r)) && !isEscape.MatchString(name[i:]) {
				escaped.WriteRune(r)
			} else {
				fmt.Fprintf(&escaped, "_x%04X_", r)
			}
		}
		name = cmp.Or(escaped.String(), "_x0000_")
	}
	return column{before: "<" + name, after: "</" + name + ">"}
}

var isEscape = regexp.MustCompile(`^_x[0-9A-F]{4,6}_`)

// appendXML leaves out a NULL, as SQL/XML does: an empty element is empty text.
func appendXML(dst []byte, c *column, v database.Value) ([]byte, error) {
	if v.Kind == database.Null {
		return dst, nil
	}
	dst = append(dst, c.before...)
	if isText(v) {
		if escaped, err := xmlpath.AppendEscaped(append(dst, '>'), text.View(v.Data)); err == nil {
			return append(escaped, c.after...), nil
		}
		v.Kind = database.Binary
	}
	if v.Kind == database.Binary {
		dst = append(dst, ` encoding="base64"`...)
	}
	return append(appendPlain(append(dst, '>'), v), c.after...), nil
}

func textColumn(index int, _ string) column {
	return column{before: strings.Repeat("\t", min(index, 1))}
}

var textEscaper = strings.NewReplacer(`\`, `\\`, "\t", `\t`, "\n", `\n`, "\r", `\r`)

// appendText writes what PostgreSQL's COPY and MySQL's LOAD DATA read.
func appendText(dst []byte, c *column, v database.Value) ([]byte, error) {
	dst = append(dst, c.before...)
	switch {
	case v.Kind == database.Null:
		return append(dst, `\N`...), nil
	case isText(v):
		return append(dst, textEscaper.Replace(text.View(v.Data))...), nil
	}
	return appendPlain(dst, v), nil
}

func isText(v database.Value) bool { return v.Kind == database.Text || v.Kind == database.JSON }

// appendPlain writes a value that no format has to escape.
func appendPlain(dst []byte, v database.Value) []byte {
	switch v.Kind {
	case database.Binary:
		return base64.StdEncoding.AppendEncode(dst, v.Data)
	case database.Timestamp, database.UTC:
		return appendTimestamp(dst, v)
	}
	return append(dst, v.Data...)
}

// appendTimestamp writes ISO 8601. What has no such form, such as infinity or
// a year BC, stays as it is.
func appendTimestamp(dst []byte, v database.Value) []byte {
	const date, whole = len(time.DateOnly), len(time.DateTime)
	data := v.Data
	if len(data) < whole || data[date] != ' ' || data[len(data)-1] > '9' {
		return append(dst, data...)
	}
	if len(data) > whole { // MySQL pads the fraction
		data = bytes.TrimSuffix(bytes.TrimRight(data, "0"), []byte("."))
	}
	dst = append(append(append(dst, data[:date]...), 'T'), data[date+1:]...)
	if v.Kind == database.UTC {
		dst = append(dst, database.UTCOffset...)
	}
	return dst
}
