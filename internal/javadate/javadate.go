// Package javadate reads and writes dates in the pattern letters of Java's
// SimpleDateFormat, with English names. A date is in UTC unless it has a zone.
//
// Unlike Java by default, it refuses a date that does not exist, and text that
// is left over.
package javadate

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"qflow/internal/config"
)

// Type decodes a date pattern from a config.
var Type = config.Scalar(Compile)

// A Pattern is a compiled date pattern. It is safe for concurrent use.
type Pattern struct {
	source string
	parts  []part
}

// A part is a run of one letter, or literal text if its letter is 0.
type part struct {
	letter  byte
	count   int
	literal string
	// names are the words that stand for the values from 0, if it is no number.
	names []string
	// abuts is set if a number follows at once, so that count tells its digits.
	abuts bool
}

func (p part) isZone() bool   { return p.letter == 'z' || p.letter == 'Z' || p.letter == 'X' }
func (p part) isNumber() bool { return p.letter != 0 && p.names == nil && !p.isZone() }

// isFraction tells SSSS and longer, which hold the first digits of the second's
// fraction, from S to SSS, which count milliseconds.
func (p part) isFraction() bool { return p.letter == 'S' && p.count > 3 }

// Compile reads a pattern such as "yyyy-MM-dd'T'HH:mm:ssXXX".
func Compile(source string) (*Pattern, error) {
	p := &Pattern{source: source}
	hasLetter := false
	for rest := source; rest != ""; {
		next, size, err := cutPart(rest)
		if err != nil {
			return nil, err
		}
		if last := len(p.parts) - 1; last >= 0 {
			p.parts[last].abuts = next.isNumber()
		}
		p.parts, rest = append(p.parts, next), rest[size:]
		hasLetter = hasLetter || next.letter != 0
	}
	if !hasLetter {
		return nil, errors.New("a date pattern needs letters, as in yyyy-MM-dd HH:mm:ss")
	}
	return p, nil
}

func cutPart(text string) (next part, size int, err error) {
	switch first := text[0]; {
	case strings.HasPrefix(text, "''"):
		return part{literal: "'"}, 2, nil
	case first == '\'':
		return cutQuoted(text)
	case !isLetter(first):
		return part{literal: text[:1]}, 1, nil
	}
	next = part{letter: text[0], count: len(text) - len(strings.TrimLeft(text, text[:1]))}
	switch {
	case !strings.Contains(letters, text[:1]):
		return part{}, 0, fmt.Errorf("%c is no date letter; use one of %s, or write '%[1]c' for the letter itself", next.letter, letters)
	case next.letter == 'X' && next.count > 3:
		return part{}, 0, errors.New("too many X for a zone; write X, XX or XXX")
	case next.letter == 'S' && next.count > 9:
		return part{}, 0, errors.New("too many S for a fraction of a second; write at most nine")
	}
	if next.letter == 'L' {
		next.letter = 'M'
	}
	next.names = namesOf(next.letter, next.count)
	return next, next.count, nil
}

func cutQuoted(text string) (next part, size int, err error) {
	for end := 1; end < len(text); end++ {
		if strings.HasPrefix(text[end:], "''") {
			end++
		} else if text[end] == '\'' {
			return part{literal: strings.ReplaceAll(text[1:end], "''", "'")}, end + 1, nil
		}
	}
	return part{}, 0, errors.New("a quote is not closed; write '' for the quote itself")
}

func isLetter(c byte) bool { return (c|0x20)-'a' < 26 }

// Format writes the time in UTC.
func (p *Pattern) Format(t time.Time) string {
	t = t.UTC()
	out := make([]byte, 0, 64)
	for _, part := range p.parts {
		switch {
		case part.letter == 0:
			out = append(out, part.literal...)
		case part.isZone():
			out = append(out, utcName(part)...)
		case part.isFraction():
			out = appendPadded(out, t.Nanosecond(), 9)[:len(out)+part.count]
		case part.names != nil:
			out = append(out, shorten(part, part.names[valueOf(part.letter, t)])...)
		case part.count == 2 && (part.letter == 'y' || part.letter == 'Y'):
			out = appendPadded(out, valueOf(part.letter, t)%100, 2)
		default:
			out = appendPadded(out, valueOf(part.letter, t), part.count)
		}
	}
	return string(out)
}

func shorten(p part, name string) string {
	if p.count < 4 {
		return name[:min(len(name), shortName)]
	}
	return name
}

func appendPadded(out []byte, n, width int) []byte {
	digits := strconv.Itoa(n)
	for range width - len(digits) {
		out = append(out, '0')
	}
	return append(out, digits...)
}
