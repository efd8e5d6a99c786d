// Package config reads JSON files as people write them, and decodes them into
// typed values. One call of [Key] decodes a key, describes it in the JSON
// Schema, and offers it as the fix for a misspelling.
package config

import (
	"bytes"
	"fmt"
	"iter"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/tailscale/hujson"
)

// A source is the text of a file.
type source struct {
	name      string
	text      []byte
	firstLine int

	// Places are mostly asked for in order, so each is counted on from the last.
	mu   sync.Mutex
	last struct{ offset, lines, columns int }
}

func (s *source) locate(offset int) (line, column int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	at := &s.last
	if offset < at.offset {
		at.offset, at.lines, at.columns = 0, 0, 0
	}
	passed := s.text[at.offset:offset]
	if end := bytes.LastIndexByte(passed, '\n'); end >= 0 {
		at.lines += bytes.Count(passed, []byte("\n"))
		at.columns, passed = 0, passed[end+1:]
	}
	at.offset, at.columns = offset, at.columns+utf8.RuneCount(passed)
	return s.firstLine + at.lines, 1 + at.columns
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
	if p.source == nil {
		return ""
	}
	line, column := p.source.locate(p.offset)
	return fmt.Sprintf("%s:%d:%d", p.source.name, line, column)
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
// less comments and trailing commas. One that spans lines loses its layout too,
// so that it does not depend on how the file is indented.
func (v Value) Text() string {
	if v.json == nil {
		return ""
	}
	if literal, ok := v.json.Value.(hujson.Literal); ok {
		if literal[0] == '"' && bytes.IndexByte(literal, '\\') < 0 {
			return string(literal[1 : len(literal)-1])
		}
		return literal.String()
	}
	plain := hujson.Value{Value: v.json.Value}.Clone()
	if bytes.ContainsRune(v.source.text[v.json.StartOffset:v.json.EndOffset], '\n') {
		plain.Minimize()
	}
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

// Has reports whether an object has a key, in any letter case.
func (v Value) Has(key string) bool { return v.Member(key).Kind() != Absent }

func stringValue(s string) Value {
	return Value{json: &hujson.Value{Value: hujson.String(s)}}
}
