package jsonpath

import (
	"iter"
	"strings"
	"unicode/utf8"

	"qflow/internal/text"
)

// Validate checks that doc is exactly one JSON value, in UTF-8 and nested at
// most [MaxDepth] deep. Space may surround it; a byte-order mark may not, so
// that a valid document can stand inside another. The error gives offset and cause.
func Validate(doc string) error {
	return finish(doc, skipValue(doc, skipSpace(doc, 0), 0))
}

func finish(doc string, i int) error {
	if i >= 0 {
		switch i = skipSpace(doc, i); {
		case i < len(doc):
			i = fault(i, wantEnd)
		case utf8.ValidString(doc): // far quicker at once than string by string
			return nil
		default:
			i = fault(firstBadByte(doc), notUTF8)
		}
	}
	return describe(doc, i)
}

// Find validates a document, which may begin with a byte-order mark, and in
// the same pass finds the value at the path, as written. Null counts as found.
// Of members with the same name the first wins.
func (p *Path) Find(doc string) (raw string, found bool, err error) {
	m, err := p.Scan(doc, nil, nil)
	return m.Raw, m.Raw != "", err
}

// Get is [Path.Find] for a valid document. It stops once it has the value.
func (p *Path) Get(validDoc string) (raw string, found bool) {
	raw = get(validDoc, rootOf(validDoc), p.steps)
	return raw, raw != ""
}

func get(validDoc string, start int, steps []step) string {
	w := walker{doc: validDoc, trusting: true}
	w.descend(start, 0, steps)
	return w.match.Raw
}

func rootOf(doc string) int { return skipSpace(doc, len(doc)-len(strings.TrimPrefix(doc, text.BOM))) }

// A Match is what a path selects in a document.
type Match struct {
	// Raw is the value as written, or "" if there is none. It begins at Offset.
	Raw    string
	Offset int
	// PastEnd tells that the path led to an array too short for its index.
	PastEnd bool
}

// Scan is [Path.Find] that, in the same pass, gives each the elements of the
// array at the path, with their fields, which must differ. Null has no record,
// and any other value is one. After an error, those given so far are to be dropped.
func (p *Path) Scan(doc string, fields []Field, each func(*Record)) (Match, error) {
	w := walker{doc: doc, each: each}
	if each != nil {
		w.current = &Record{doc: doc, fields: fields, members: make([]span, len(fields))}
		w.current.hasEscapes = fields != nil && strings.Contains(doc, `\`)
	}
	if err := finish(doc, w.descend(rootOf(doc), 0, p.steps)); err != nil {
		return Match{}, err
	}
	return w.match, nil
}

// Elements are those of a valid array, as written. Any other value has none.
func Elements(validArray string) iter.Seq[string] {
	return func(yield func(string) bool) {
		if i := rootOf(validArray); at(validArray, i) == '[' {
			eachChild(validArray, i, func(start int) int {
				end := skipValue(validArray, start, 0)
				if end < 0 || !yield(validArray[start:end]) {
					return stop
				}
				return end
			})
		}
	}
}

// Members are the names and values of a valid object, both as written. Any
// other value has none.
func Members(validObject string) iter.Seq2[string, string] { return members(validObject, false) }

// WholeMembers is [Members] with all of each member, from its name on, in place of its value.
func WholeMembers(validObject string) iter.Seq2[string, string] { return members(validObject, true) }

func members(validObject string, whole bool) iter.Seq2[string, string] {
	return func(yield func(string, string) bool) {
		if i := rootOf(validObject); at(validObject, i) == '{' {
			eachChild(validObject, i, func(start int) int {
				nameEnd, value := skipName(validObject, start)
				if value < 0 {
					return stop
				}
				end := skipValue(validObject, value, 0)
				if whole {
					value = start
				}
				if end < 0 || !yield(validObject[start:nameEnd], validObject[value:end]) {
					return stop
				}
				return end
			})
		}
	}
}

// stop ends a walk early, as a fault does.
const stop = -1

// eachChild skips the array or object at i, calling skip at each element or member.
func eachChild(doc string, i int, skip func(start int) int) int {
	closer, ifUnclosed := byte(']'), wantArrayEnd
	if doc[i] == '{' {
		closer, ifUnclosed = '}', wantObjectEnd
	}
	if i = skipSpace(doc, i+1); at(doc, i) == closer {
		return i + 1
	}
	for {
		if i = skip(i); i < 0 {
			return i
		}
		switch i = skipSpace(doc, i); at(doc, i) {
		case ',':
			i = skipSpace(doc, i+1)
		case closer:
			return i + 1
		default:
			return fault(i, ifUnclosed)
		}
	}
}

// A walker follows a path while it validates. It recurses only along the path.
type walker struct {
	doc      string
	trusting bool // stop at the match
	match    Match

	each    func(*Record)
	current *Record
}

// descend skips the value at i, looking in it for what the steps select.
func (w *walker) descend(i, depth int, steps []step) int {
	switch c := at(w.doc, i); {
	case len(steps) == 0:
		return w.selected(i, depth)
	case depth < MaxDepth && c == '{' && !steps[0].isIndex:
		return w.descendObject(i, depth+1, steps)
	case depth < MaxDepth && c == '[' && steps[0].isIndex:
		return w.descendArray(i, depth+1, steps)
	}
	return skipValue(w.doc, i, depth)
}

func (w *walker) descendObject(i, depth int, steps []step) int {
	seen := false
	return eachChild(w.doc, i, func(start int) int {
		end, value := skipName(w.doc, start)
		switch {
		case value < 0:
			return value
		case !seen && Text(w.doc[start:end]) == steps[0].name:
			seen = true
			return w.descend(value, depth, steps[1:])
		}
		return skipValue(w.doc, value, depth)
	})
}

func (w *walker) descendArray(i, depth int, steps []step) int {
	ahead := steps[0].index
	if ahead < 0 { // only a pass of its own can tell the length
		eachChild(w.doc, i, func(start int) int {
			ahead++
			return skipValue(w.doc, start, depth)
		})
	}
	w.match.PastEnd = true
	return eachChild(w.doc, i, func(start int) int {
		if ahead--; ahead != -1 {
			return skipValue(w.doc, start, depth)
		}
		w.match.PastEnd = false
		return w.descend(start, depth, steps[1:])
	})
}

func (w *walker) selected(i, depth int) (end int) {
	switch c := at(w.doc, i); {
	case c == '[' && depth < MaxDepth:
		end = w.records(i, depth+1)
	case c != 'n' && w.each != nil:
		end = w.record(i, depth, new([mostLeads]lead))
	default:
		end = skipValue(w.doc, i, depth)
	}
	if end >= 0 {
		w.match = Match{Raw: w.doc[i:end], Offset: i}
	}
	if w.trusting {
		return stop
	}
	return end
}
