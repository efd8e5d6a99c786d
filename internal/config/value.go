// Package config reads JSON files as people write them, and decodes them into
// typed values. A key is declared once, with [Key]; decoding, the JSON Schema
// and the "did you mean" of an error all come from that declaration.
package config

import (
	"bytes"
	"fmt"
	"io"
	"iter"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/tailscale/hujson"

	"qflow/internal/text"
)

// The limits of a file.
const (
	MaxSize  = 16 << 20
	MaxDepth = 1000
)

// A source is the text of a file.
type source struct {
	name      string
	text      []byte
	firstLine int

	index      sync.Once
	lineStarts []int
}

// A Pos is a place in a file. The zero Pos is no place.
type Pos struct {
	source *source
	offset int
}

// File is the name of the file.
func (p Pos) File() string {
	if p.source == nil {
		return ""
	}
	return p.source.name
}

// String is "file:line:column".
func (p Pos) String() string {
	s := p.source
	if s == nil {
		return ""
	}
	s.index.Do(func() {
		at := 0
		for line := range bytes.Lines(s.text) {
			s.lineStarts = append(s.lineStarts, at)
			at += len(line)
		}
	})
	line, _ := slices.BinarySearch(s.lineStarts, p.offset+1)
	if line == 0 {
		return fmt.Sprintf("%s:%d:1", s.name, s.firstLine)
	}
	column := utf8.RuneCount(s.text[s.lineStarts[line-1]:p.offset]) + 1
	return fmt.Sprintf("%s:%d:%d", s.name, s.firstLine+line-1, column)
}

// A Kind is a type of JSON value.
type Kind uint8

// The kinds. Absent is that of the zero Value.
const (
	Absent Kind = iota
	NullKind
	BoolKind
	NumberKind
	StringKind
	ListKind
	ObjectKind
)

func (k Kind) String() string {
	return [...]string{"nothing", "null", "a boolean", "a number", "text", "a list", "an object"}[k]
}

// A Value is a JSON value that knows where it was written.
type Value struct {
	source *source
	json   *hujson.Value
}

// ReadFile parses a file. See [Parse].
func (d *Decoder) ReadFile(path string) (Value, error) {
	file, err := os.Open(path)
	if err != nil {
		return Value{}, err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(text.NewReader(file), MaxSize+1))
	if err != nil {
		return Value{}, err
	}
	if len(content) > MaxSize {
		return Value{}, fmt.Errorf("%s is larger than the limit of 16 MiB: split it into several files", path)
	}
	return d.Parse(path, 1, content), nil
}

var syntaxError = regexp.MustCompile(`(?s)^hujson: line (\d+), column (\d+): (.*)`)

// Parse reads JSON that may have comments and trailing commas, and that begins
// on the given line of the named file. After a syntax error the value is [Absent].
func (d *Decoder) Parse(name string, firstLine int, content []byte) Value {
	s := &source{name: name, text: text.TrimBOM(content), firstLine: firstLine}
	if offset, fault := unreadable(s.text); fault != "" {
		d.Errorf(Pos{s, offset}, "%s", fault)
		return Value{}
	}
	// The parser wants a line comment to end with a newline, even at the end of the file.
	root, err := hujson.Parse(append(slices.Clip(s.text), '\n'))
	if err != nil {
		offset, fault := 0, err.Error()
		if parts := syntaxError.FindStringSubmatch(fault); parts != nil {
			line, _ := strconv.Atoi(parts[1])
			column, _ := strconv.Atoi(parts[2])
			offset, fault = offsetOf(s.text, line, column), parts[3]
		}
		d.Errorf(Pos{s, offset}, "not valid JSON: %.200s; look for a missing comma, quote or bracket here or just before", fault)
		return Value{}
	}
	return Value{s, &root}
}

func offsetOf(content []byte, line, column int) int {
	offset := 0
	for range line - 1 {
		offset += bytes.IndexByte(content[offset:], '\n') + 1
	}
	return min(offset+column-1, len(content))
}

// unreadable finds what the parser would misread or overflow its stack on.
func unreadable(content []byte) (offset int, fault string) {
	if len(bytes.TrimSpace(content)) == 0 {
		return 0, "the file is empty: it should hold a JSON object"
	}
	if at := bytes.IndexByte(content, 0); at >= 0 {
		return at, "a NUL byte, as in UTF-16 without a byte-order mark: save the file as UTF-8"
	}
	for at, valid := 0, utf8.Valid(content); !valid; {
		r, size := utf8.DecodeRune(content[at:])
		if r == utf8.RuneError && size == 1 {
			return at, fmt.Sprintf("the byte 0x%X is not UTF-8: save the file as UTF-8", content[at])
		}
		at += size
	}
	return tooDeep(content)
}

func tooDeep(content []byte) (offset int, fault string) {
	skipTo := func(at int, end string) int {
		if n := bytes.Index(content[at:], []byte(end)); n >= 0 {
			return at + n + len(end) - 1
		}
		return len(content)
	}
	depth := 0
	for at := 0; at < len(content); at++ {
		switch rest := content[at:]; rest[0] {
		case '"':
			for at++; at < len(content) && content[at] != '"'; at++ {
				if content[at] == '\\' {
					at++
				}
			}
		case '/':
			if bytes.HasPrefix(rest, []byte("//")) {
				at = skipTo(at, "\n")
			} else if bytes.HasPrefix(rest, []byte("/*")) {
				at = skipTo(at+2, "*/")
			}
		case '[', '{':
			if depth++; depth > MaxDepth {
				return at, fmt.Sprintf("nested deeper than the limit of %d levels", MaxDepth)
			}
		case ']', '}':
			depth--
		}
	}
	return 0, ""
}

// Pos is where the value begins.
func (v Value) Pos() Pos {
	if v.json == nil {
		return Pos{}
	}
	return Pos{v.source, v.json.StartOffset}
}

// Kind is the type of the value.
func (v Value) Kind() Kind {
	if v.json == nil {
		return Absent
	}
	switch v.json.Value.Kind() {
	case '{':
		return ObjectKind
	case '[':
		return ListKind
	case '"':
		return StringKind
	case 'n':
		return NullKind
	case 't', 'f':
		return BoolKind
	}
	return NumberKind
}

// Text is a string decoded, and any other value as its JSON text: as written,
// less comments and trailing commas.
func (v Value) Text() string {
	if v.json == nil {
		return ""
	}
	if literal, ok := v.json.Value.(hujson.Literal); ok {
		return literal.String()
	}
	plain := hujson.Value{Value: v.json.Value}.Clone()
	plain.Standardize()
	return string(plain.Pack())
}

// Elements are those of a list. Any other value has none.
func (v Value) Elements() iter.Seq[Value] {
	return func(yield func(Value) bool) {
		if v.Kind() != ListKind {
			return
		}
		elements := v.json.Value.(*hujson.Array).Elements
		for i := range elements {
			if !yield(Value{v.source, &elements[i]}) {
				return
			}
		}
	}
}

// Members are the names and values of an object, in order. Any other value has none.
func (v Value) Members() iter.Seq2[Value, Value] {
	return func(yield func(Value, Value) bool) {
		if v.Kind() != ObjectKind {
			return
		}
		members := v.json.Value.(*hujson.Object).Members
		for i := range members {
			if !yield(Value{v.source, &members[i].Name}, Value{v.source, &members[i].Value}) {
				return
			}
		}
	}
}

// Member is the value of an object's key, in any letter case; else it is [Absent].
func (v Value) Member(key string) Value {
	for name, value := range v.Members() {
		if strings.EqualFold(name.Text(), key) {
			return value
		}
	}
	return Value{}
}

func stringValue(s string) Value {
	return Value{json: &hujson.Value{Value: hujson.String(s)}}
}
