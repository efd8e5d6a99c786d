package pattern

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"github.com/dlclark/regexp2/v2"

	"qflow/internal/config"
	"qflow/xqueue"
)

// SubstitutionType decodes a substitution from a config.
var SubstitutionType = config.Scalar(CompileSubstitution)

var errForm = errors.New("not a substitution; write s/pattern/replacement/flags")

// A Substitution is a compiled s/pattern/replacement/flags, or s//operation/e.
// It is safe for concurrent use.
type Substitution struct {
	source    string
	operation operation // if set, the rest is not

	replacement replacement
	global      bool
	// The matches are those of the literal, or else of the engine, which is
	// spared the texts that the pattern's screen turns down.
	literal *literal
	pattern *Pattern
	engine  *regexp2.Regexp

	mayStall bool
}

// CompileSubstitution reads a substitution.
func CompileSubstitution(source string) (*Substitution, error) {
	rest, ok := strings.CutPrefix(strings.TrimSpace(source), "s")
	delimiter, size := utf8.DecodeRuneInString(rest)
	if !ok || size == 0 || delimiter == '\\' || isAlphanumeric(delimiter) || unicode.IsSpace(delimiter) {
		return nil, errForm
	}
	find, rest, ok := cutDelimited(rest)
	if !ok {
		return nil, errForm
	}
	if closers[delimiter] == 0 {
		rest = string(delimiter) + rest
	}
	rest = strings.TrimSpace(rest)
	if text, ok := cutOperation(rest); ok && find == "" {
		operation, err := compileOperation(text)
		if err != nil {
			return nil, err
		}
		return &Substitution{source: source, operation: operation}, nil
	}
	replace, flags, ok := cutDelimited(rest)
	if !ok {
		return nil, errForm
	}
	s := &Substitution{source: source}
	if err := s.compile(find, replace, flags); err != nil {
		return nil, err
	}
	return s, nil
}

// closers are the delimiters that come in pairs, as in s{a}{b}.
var closers = map[rune]rune{'(': ')', '[': ']', '{': '}', '<': '>'}

func delimitersOf(text string) (opener, closer rune, size int) {
	opener, size = utf8.DecodeRuneInString(text)
	if closer = closers[opener]; closer == 0 {
		closer = opener
	}
	return opener, closer, size
}

// cutDelimited reads from the delimiter that begins the text to the one that closes it.
func cutDelimited(text string) (inside, rest string, ok bool) {
	opener, closer, size := delimitersOf(text)
	text = text[size:]
	depth, escaped := 0, false
	for at, r := range text {
		switch {
		case escaped || r == '\\':
			escaped = !escaped
		case r == closer && depth == 0:
			_, size = utf8.DecodeRuneInString(text[at:])
			return text[:at], text[at+size:], true
		case r == closer:
			depth--
		case r == opener:
			depth++
		}
	}
	return "", "", false
}

// cutOperation reads /operation/e. The operation may hold the delimiter, as
// /=2 and ~=yyyy/MM/dd do.
func cutOperation(text string) (operation string, ok bool) {
	_, closer, size := delimitersOf(text)
	end := strings.LastIndex(text, string(closer))
	if end < size {
		return "", false
	}
	flags := text[end+utf8.RuneLen(closer):]
	return strings.ReplaceAll(text[size:end], `\`+string(closer), string(closer)), strings.Trim(flags, "go") == "e"
}

func (s *Substitution) compile(find, replace, flags string) error {
	modes := ""
	for _, flag := range flags {
		switch flag {
		case 'g':
			s.global = true
		case 'i', 'm', 's', 'x':
			modes += string(flag)
		case 'o': // compile once, as is always done
		case 'e':
			return errors.New("the flag e works on the whole text; leave the pattern empty, as in s//+=1/e")
		default:
			return fmt.Errorf(`%q is no flag; use g, i, m, s or x, and write \ before a delimiter that stands for itself`, flag)
		}
	}
	e, err := parse(find, modes, true)
	if err != nil {
		return err
	}
	if s.replacement, err = parseReplacement(replace, e.translation); err != nil {
		return err
	}
	if !s.replacement.needsGroups() {
		if e, err = parse(find, modes, false); err != nil {
			return err
		}
		if all := literalsOf(flatten(e.tree.Root)); len(all) == 1 && !e.atomic {
			s.literal = &all[0]
			return nil
		}
	}
	s.pattern, s.mayStall = newPattern(e), e.mayStall()
	s.engine, err = e.newEngine()
	return err
}

// String returns the substitution as it was written.
func (s *Substitution) String() string { return s.source }

// MayStall reports whether Apply could backtrack for long on a short text.
func (s *Substitution) MayStall() bool { return s.mayStall }

// Apply returns the text with the substitution made. The result may share the
// text's bytes. It is an error if that takes more than a second, or if the
// result would be larger than [xqueue.MaxBody].
func (s *Substitution) Apply(text string) (result string, err error) {
	switch {
	case s.operation != nil:
		if result, err = s.operation(text); err == nil {
			err = xqueue.CheckBodySize(len(result))
		}
	case s.literal != nil:
		result, err = s.replaceLiteral(text)
	default:
		result, err = s.replaceMatches(text)
	}
	if err != nil {
		return "", explain("substitution", s.source, err)
	}
	return result, nil
}

func (s *Substitution) replaceLiteral(text string) (string, error) {
	at := s.literal.find(text, 0)
	if at < 0 {
		return text, nil
	}
	if len(s.replacement) == 0 && at+len(s.literal.text) == len(text) {
		return text[:at], nil // cutting a suffix is common, in the key of each record of a union
	}
	out := splice{text: text}
	var limit clock
	for nextLook := clockStride; at >= 0 && out.err == nil; {
		end := at + len(s.literal.text)
		out.drop(at, end)
		s.replacement.write(&out, func(int) string { return s.literal.text })
		if !s.global || end == len(text) {
			break
		}
		if at == end {
			_, size := utf8.DecodeRuneInString(text[end:])
			end += size
		}
		if end >= nextLook {
			if nextLook = end + clockStride; limit.left() <= 0 {
				return "", regexp2.ErrMatchTimeout
			}
		}
		at = s.literal.find(text, end)
	}
	return out.finish()
}

func (s *Substitution) replaceMatches(text string) (string, error) {
	var limit clock
	if may, err := s.pattern.screen(s.pattern.window.of(text), &limit); !may {
		return text, err
	}
	if s.global {
		limit.left() // all the searches share one limit
	}
	engine, out := limit.bound(s.engine), splice{text: text}
	decoded := decode(text)
	defer decoded.release()

	err := engine.FindRunesMatches(decoded.runes, 0, func(match regexp2.MatchView) bool {
		out.drop(decoded.span(match, 0))
		s.replacement.write(&out, func(group int) string {
			start, end := decoded.span(match, group)
			return text[start:end]
		})
		if s.global {
			if engine.MatchTimeout = limit.left(); engine.MatchTimeout <= 0 {
				out.err = regexp2.ErrMatchTimeout
			}
		}
		return s.global && out.err == nil
	})
	if err != nil {
		return "", err
	}
	return out.finish()
}

// A decoding is a text as the engine reads it. Matches are mapped back to the
// text's own bytes, so that invalid UTF-8 comes through unchanged.
type decoding struct {
	text  string
	runes []rune
	// The place last asked for, from which the next is found.
	index, offset int
}

// maxPooledRunes keeps the buffers of rare large texts out of the pool.
const maxPooledRunes = 2 << 20

var decodings = sync.Pool{New: func() any { return new(decoding) }}

func decode(text string) *decoding {
	d := decodings.Get().(*decoding)
	runes := d.runes[:0]
	if cap(runes) < len(text) {
		runes = make([]rune, 0, len(text))
	}
	for _, r := range text {
		runes = append(runes, r)
	}
	*d = decoding{text: text, runes: runes}
	return d
}

func (d *decoding) release() {
	if d.text = ""; cap(d.runes) <= maxPooledRunes {
		decodings.Put(d)
	}
}

// span gives the bytes that a group matched. They are none if it took no part.
func (d *decoding) span(match regexp2.MatchView, group int) (start, end int) {
	index, length, ok := match.GroupRange(group)
	if !ok || len(d.runes) == len(d.text) {
		return index, index + length
	}
	return d.offsetOf(index), d.offsetOf(index + length)
}

func (d *decoding) offsetOf(index int) int {
	for ; d.index < index; d.index++ {
		_, size := utf8.DecodeRuneInString(d.text[d.offset:])
		d.offset += size
	}
	for ; d.index > index; d.index-- {
		_, size := utf8.DecodeLastRuneInString(d.text[:d.offset])
		d.offset -= size
	}
	return d.offset
}
