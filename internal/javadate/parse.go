package javadate

import (
	"errors"
	"fmt"
	"strings"
	"time"
)

// maxDigits keeps a number, and the milliseconds of any year, within range.
const maxDigits = 8

// A reading is what a text said for each letter.
type reading struct {
	values      ['z' - 'A' + 1]int32
	given       uint64
	nanoseconds int
	offset      time.Duration
}

func (r *reading) has(letter byte) bool { return r.given&(1<<(letter-'A')) != 0 }

func (r *reading) get(letter byte, otherwise int) int {
	if !r.has(letter) {
		return otherwise
	}
	return int(r.values[letter-'A'])
}

func (r *reading) set(letter byte, value int) {
	r.values[letter-'A'] = int32(value)
	r.given |= 1 << (letter - 'A')
}

// Parse reads the whole text, less outer blanks, and returns its time in UTC.
// What the pattern leaves out is that of 1970-01-01 00:00:00.
func (p *Pattern) Parse(text string) (time.Time, error) {
	t, err := p.parse(text)
	if err != nil {
		return time.Time{}, fmt.Errorf("not a date of the form %s: %w", p.source, err)
	}
	return t, nil
}

func (p *Pattern) parse(text string) (time.Time, error) {
	var r reading
	text = strings.TrimSpace(text)
	for i := range p.parts {
		rest, ok := r.read(&p.parts[i], text)
		if !ok && text == "" {
			return time.Time{}, errors.New("it ends too soon")
		} else if !ok {
			return time.Time{}, fmt.Errorf("cannot read it from %.20q on", text)
		}
		text = rest
	}
	if text != "" {
		return time.Time{}, fmt.Errorf("%.20q is left over", text)
	}
	t, ok := r.resolve()
	if !ok {
		return time.Time{}, errors.New("there is no such day or time")
	}
	return t.Add(-r.offset), nil
}

// read takes one part from the front of the text.
func (r *reading) read(p *part, text string) (rest string, ok bool) {
	if p.letter == 0 {
		if rest, ok = strings.CutPrefix(text, p.literal); ok {
			return rest, true
		}
		// Blanks at the pattern's ends were trimmed from the text.
		return text, strings.TrimSpace(p.literal) == "" && (text == "" || r.given == 0)
	}
	for text != "" && (text[0] == ' ' || text[0] == '\t') {
		text = text[1:]
	}
	switch {
	case p.isZone():
		r.offset, rest, ok = cutZone(text)
		return rest, ok
	case p.names != nil:
		return r.readName(p, text)
	case p.isFraction():
		return r.readFraction(p, text)
	}
	return r.readNumber(p, text)
}

func (r *reading) readName(p *part, text string) (rest string, ok bool) {
	for value, name := range p.names {
		if rest, ok = cutPrefixFold(text, name); !ok {
			rest, ok = cutPrefixFold(text, name[:min(len(name), shortName)])
		}
		if ok && name != "" {
			r.set(p.letter, value)
			return rest, true
		}
	}
	return "", false
}

func (r *reading) readFraction(p *part, text string) (rest string, ok bool) {
	value, digits := leadingNumber(text, p.count)
	for range 9 - digits {
		value *= 10
	}
	r.nanoseconds = value
	return text[digits:], digits > 0
}

func (r *reading) readNumber(p *part, text string) (rest string, ok bool) {
	limit := maxDigits
	if p.abuts {
		limit = min(p.count, maxDigits)
	}
	value, digits := leadingNumber(text, limit)
	if (p.letter == 'y' || p.letter == 'Y') && p.count <= 2 && digits == 2 {
		// The year within 80 before this one and 20 after it.
		earliest := time.Now().Year() - 80
		value = earliest + (value-earliest%100+100)%100
	}
	r.set(p.letter, value)
	return text[digits:], digits > 0
}

// resolve finds the time at which every letter has the value that was read.
func (r *reading) resolve() (time.Time, bool) {
	year := r.get('y', r.get('Y', 1970))
	if r.get('G', 1) == 0 {
		year = 1 - year
	}
	hour := r.get('H', r.get('k', r.get('K', r.get('h', 0)%12)+12*r.get('a', 0))%24)
	month, day := r.get('M', 1), r.get('d', 1)
	if r.has('D') {
		month, day = 1, r.get('D', 1)
	}
	nanoseconds := r.nanoseconds + r.get('S', 0)%1000*int(time.Millisecond)
	t := time.Date(year, time.Month(month), day, hour, r.get('m', 0), r.get('s', 0), nanoseconds, time.UTC)

	if r.has('d') || r.has('D') {
		// Without the year and the month, a weekday says nothing.
		known := r.has('y') && (r.has('M') || r.has('D'))
		return t, r.agrees(t, "GyMDdaHkKhmsS") && (!known || r.agrees(t, "YwWFEu"))
	}
	// The day is given by its week, if at all. A first week may begin in December.
	if r.has('Y') && r.has('w') {
		t = t.AddDate(0, 0, -int(t.Weekday()))
	}
	for range 53 * 7 {
		if r.agrees(t, "wWFEuGyYMaHkKhmsS") {
			return t, true
		}
		t = t.AddDate(0, 0, 1)
	}
	return t, false
}

func (r *reading) agrees(t time.Time, letters string) bool {
	for i := range len(letters) {
		if letter := letters[i]; r.has(letter) && r.get(letter, 0) != valueOf(letter, t) {
			return false
		}
	}
	return true
}

func leadingNumber(text string, limit int) (value, digits int) {
	for digits < min(limit, len(text)) && text[digits]-'0' <= 9 {
		value = value*10 + int(text[digits]-'0')
		digits++
	}
	return value, digits
}

func cutPrefixFold(text, prefix string) (rest string, found bool) {
	if len(text) < len(prefix) || !strings.EqualFold(text[:len(prefix)], prefix) {
		return text, false
	}
	return text[len(prefix):], true
}
