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
	"unicode/utf8"

	"github.com/tailscale/hujson"

	"qflow/internal/text"
)

// The limits of a file.
const (
	MaxSize  = 16 << 20
	MaxDepth = 1000
	// MaxValues bounds the parsed tree, in which a value takes some 200 bytes.
	MaxValues = 2_000_000
)

// ReadFile parses a file; see [Decoder.Parse]. Its error is that of reading.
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
	return d.Parse(path, 1, content), nil
}

// Parse reads JSON that may have comments and trailing commas, and that begins
// on the given line of the named file. After an error the value is [Absent].
func (d *Decoder) Parse(name string, firstLine int, content []byte) Value {
	s := &source{name: name, firstLine: firstLine}
	if len(content) > MaxSize {
		d.Errorf(Pos{s, 0}, "too large: the limit is %d MiB; split it into several files", MaxSize>>20)
		return Value{}
	}
	s.text = []byte(lineEndings.Replace(text.View(text.TrimBOM(content))))
	if offset, fault := unreadable(s.text); fault != "" {
		d.Errorf(Pos{s, offset}, "%s", fault)
		return Value{}
	}
	// The parser wants a line comment to end with a newline, even at the end of the file.
	root, err := hujson.Parse(append(slices.Clip(s.text), '\n'))
	if err != nil {
		offset, fault := s.explain(err)
		d.Errorf(Pos{s, offset}, "not valid JSON: %s", fault)
		return Value{}
	}
	return Value{s, &root}
}

var lineEndings = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// unreadable finds what the parser would misread, or run out of stack or memory on.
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
	depth, values := 0, 0
	for at, mark := range Punctuation(content) {
		if mark == ']' || mark == '}' {
			depth--
			continue
		}
		if mark != ',' {
			depth++
		}
		if values++; depth > MaxDepth {
			return at, fmt.Sprintf("nested deeper than the limit of %d levels", MaxDepth)
		} else if values > MaxValues {
			return at, fmt.Sprintf("more than the limit of %d values: split the file, or write a large body as a string", MaxValues)
		}
	}
	return 0, ""
}

// Punctuation yields the brackets and commas that are in no string or comment, with their offsets.
func Punctuation(content []byte) iter.Seq2[int, byte] {
	skipTo := func(at int, end string) int {
		if n := bytes.Index(content[at:], []byte(end)); n >= 0 {
			return at + n + len(end) - 1
		}
		return len(content)
	}
	return func(yield func(int, byte) bool) {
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
			case '[', '{', ']', '}', ',':
				if !yield(at, rest[0]) {
					return
				}
			}
		}
	}
}

var (
	syntaxError = regexp.MustCompile(`^hujson: line (\d+), column (\d+): (.{0,100})`)
	// validString matches as much of a string as is right.
	validString = regexp.MustCompile(`^"(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[[:xdigit:]]{4})*`)
)

// explain puts the parser's error in a user's terms. Its own words would quote
// the value at fault, which may be a password.
func (s *source) explain(err error) (offset int, fault string) {
	parts := syntaxError.FindStringSubmatch(err.Error())
	if parts == nil {
		return 0, err.Error()
	}
	line, _ := strconv.Atoi(parts[1])
	column, _ := strconv.Atoi(parts[2])
	for range line - 1 {
		if end := bytes.IndexByte(s.text[offset:], '\n'); end >= 0 {
			offset += end + 1
		} else {
			offset = len(s.text)
		}
	}
	offset = min(offset+column-1, len(s.text))
	found, _ := utf8.DecodeRune(s.text[offset:])
	says := func(words string) bool { return strings.Contains(parts[3], words) }
	badLiteral := strings.HasPrefix(parts[3], "invalid literal")

	switch {
	case badLiteral && found == '"':
		if end := offset + len(validString.Find(s.text[offset:])); s.text[end] == '\\' {
			return end, `this backslash begins no escape: write \\ for one, as in "^\\d+$"`
		}
		return offset, `this text has no closing quote on its line, or holds a tab: close it, or write \n and \t`
	case badLiteral && !bytes.ContainsAny(s.text[:offset], "{["):
		return offset, "write one JSON object, which begins with {; YAML and other formats are not read"
	case badLiteral:
		return offset, "this is no number, true, false or null: write it in double quotes"
	case says("parsing string"):
		return offset, "the file ends inside a text: add the closing quote"
	case says("comment"):
		return offset, "this comment does not end: close it with */, or take out what it cannot hold"
	case strings.ContainsRune("'“”‘’„", found):
		return offset, fmt.Sprintf(`%c is no quote in JSON: write "`, found)
	case found == '#':
		return offset, "a comment begins with //, not #"
	case says("top-level") && found == '{':
		return offset, "a second object begins here: remove it, or if these are messages to replay, name the file .jsonl"
	case says("top-level"):
		return offset, "more follows the end of the file's one object: remove it, or the bracket that closes the object too early"
	case offset == len(s.text):
		return len(bytes.TrimRight(s.text, " \t\n")), "the file ends early: " + s.closeHint(offset)
	case (found == ']' || found == '}') && says("expecting"), found == ':' && says("after array value"):
		return offset, fmt.Sprintf("unexpected %q: %s", found, s.closeHint(offset))
	case says("expecting"):
		return offset, fmt.Sprintf("unexpected %q: add a comma before it", found)
	case says("after object name"):
		return offset, fmt.Sprintf("unexpected %q: add a colon after the key", found)
	case says("object name"):
		return offset, fmt.Sprintf("unexpected %q: write a key in double quotes, or %s", found, s.closeHint(offset))
	}
	return offset, fmt.Sprintf("unexpected %q: write a value here, with any text in double quotes", found)
}

// closeHint names the last bracket that is open at an offset.
func (s *source) closeHint(offset int) string {
	var open []int
	for at, mark := range Punctuation(s.text[:offset]) {
		if mark == '[' || mark == '{' {
			open = append(open, at)
		} else if mark != ',' && len(open) > 0 {
			open = open[:len(open)-1]
		}
	}
	if len(open) == 0 {
		return "write an object in { }"
	}
	at := open[len(open)-1]
	line, _ := s.locate(at)
	return fmt.Sprintf("close the %c of line %d", s.text[at], line)
}
