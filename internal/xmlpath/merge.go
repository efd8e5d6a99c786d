package xmlpath

import (
	"strings"

	"qflow/internal/text"
	"qflow/xqueue"
)

// A Pick is one selected element of one of the documents in a merge.
type Pick struct{ Document, Element uint32 }

// Merge returns the first document with the selected elements of the others,
// which go to the end of the parent of its first. If that is the root, all go
// into a new root, Result. The first document must have a selected element.
func Merge(documents []*Document) ([]byte, error) {
	m := merger{documents: documents}
	return m.build()
}

// MergePicks is Merge for some of the elements, in the order given. If they
// have not been reordered, those of the first document stay where they are.
func MergePicks(documents []*Document, picks []Pick, reordered bool) ([]byte, error) {
	m := merger{documents: documents, stays: make([]bool, documents[0].Len())}
	for !reordered && len(picks) > 0 && picks[0].Document == 0 {
		m.stays[picks[0].Element], picks = true, picks[1:]
	}
	m.picks = picks
	return m.build()
}

type merger struct {
	documents []*Document
	// stays tells which elements of the first document keep their places, and
	// picks which are added. Without stays, all do and all of the others are.
	stays []bool
	picks []Pick
	mover
}

// build measures the result first, so that it takes one allocation, or none if it is too large.
func (m *merger) build() ([]byte, error) {
	into := m.documents[0]
	m.there = into.uris(into.elements[0].outer)
	m.write()
	if err := xqueue.CheckBodySize(m.size); err != nil {
		return nil, err
	}
	m.beginCopying()
	m.write()
	return text.Bytes(m.out.String()), nil
}

func (m *merger) write() {
	into := m.documents[0]
	if into.parentEnd != 0 {
		m.writeOwn(0, into.parentEnd)
		m.writeAdded()
		m.writeOwn(into.parentEnd, len(into.src))
		return
	}
	m.put("<Result>")
	if m.stays == nil || m.stays[0] {
		m.move(into, into.elements)
	}
	m.writeAdded()
	m.put("</Result>")
}

// writeOwn writes a range of the first document, less the elements that do not stay.
func (m *merger) writeOwn(start, end int) {
	into := m.documents[0]
	for i, stays := range m.stays {
		e := into.elements[i]
		if stays || int(e.start) < start || int(e.start) >= end {
			continue
		}
		before := into.src[start:e.start]
		// Its indentation goes with it.
		if trimmed := strings.TrimRight(before, spaces); trimmed == "" || strings.HasSuffix(trimmed, ">") {
			before = trimmed
		}
		m.put(before)
		start = int(e.end)
	}
	m.put(into.src[start:end])
}

func (m *merger) writeAdded() {
	if m.stays == nil {
		for _, from := range m.documents[1:] {
			m.move(from, from.elements)
		}
	}
	for _, p := range m.picks {
		from := m.documents[p.Document]
		m.move(from, from.elements[p.Element:p.Element+1])
	}
}

// A mover writes elements at a place where other namespaces may hold. Until
// beginCopying it only measures them.
type mover struct {
	there   map[string]string // the namespace of each prefix at that place
	missing map[origin][]binding

	size    int
	copying bool
	out     strings.Builder // unlike make, it does not clear the bytes first
}

// An origin is the namespaces around an element.
type origin struct {
	document *Document
	scope    scopeID
}

func (m *mover) put(s string) {
	if m.size += len(s); m.copying {
		text.Write(&m.out, s)
	}
}

func (m *mover) beginCopying() {
	m.out.Grow(m.size)
	m.size, m.copying = 0, true
}

// move writes elements with the declarations that they lack. All of those go
// along, used or not, as a value such as xsi:type="m:Part" may need one.
func (m *mover) move(from *Document, elements []element) {
	var missing []binding
	for i := 0; i < len(elements) && m.size <= maxSplit; i++ {
		e := elements[i]
		if i == 0 || e.outer != elements[i-1].outer {
			missing = m.missingFrom(origin{from, e.outer})
		}
		if len(missing) > 0 {
			m.putDeclaring(from, e, missing)
			continue
		}
		// Elements that touch are siblings, and go in one piece.
		for i+1 < len(elements) && elements[i+1].start == elements[i].end {
			i++
		}
		m.put(from.src[e.start:elements[i].end])
	}
}

func (m *mover) putDeclaring(from *Document, e element, missing []binding) {
	nameEnd := int(e.start) + 1 + len(nameAt(from.src, int(e.start)))
	m.put(from.src[e.start:nameEnd])
	for i := range missing {
		if b := &missing[i]; !from.redeclares(e, b.prefix) {
			m.put(" ")
			m.put(b.written)
		}
	}
	m.put(from.src[nameEnd:e.end])
}

// missingFrom returns the declarations that an element from there needs here.
func (m *mover) missingFrom(o origin) []binding {
	if o.scope == 0 && m.there[""] == "" {
		return nil
	}
	missing, known := m.missing[o]
	if !known {
		const mostKept = 256
		if m.missing == nil || len(m.missing) == mostKept {
			m.missing = map[origin][]binding{}
		}
		missing = o.document.differing(o.scope, m.there)
		m.missing[o] = missing
	}
	return missing
}
