package aggregate

import (
	"slices"

	"qflow/internal/config"
	"qflow/internal/text"
	"qflow/internal/xmlpath"
	"qflow/xqueue"
)

// An xmlMerge joins the elements that a path selects in each reply.
type xmlMerge struct {
	path       *xmlpath.Path
	allowEmpty bool

	rules  *recordRules
	fields []*xmlpath.Field // those of the rules
}

// A namedField is an entry of XPathExpression.
type namedField = config.Entry[*xmlpath.Field]

func (s *bodySpec) compileXML(d *config.Decoder, o Options, rules *recordRules) *xmlMerge {
	s.key.shapes.refuse(d, "is only for JSONPath, not XPath: remove it")
	// A filter may rightly let nothing through.
	m := &xmlMerge{path: s.xPath.Value, allowEmpty: o.AllowEmpty || s.xPath.Value.HasPredicate(), rules: rules}
	if rules == nil {
		return m
	}
	named := rules.expressions.Value
	for _, name := range rules.fields {
		if i := slices.IndexFunc(named, func(e namedField) bool { return e.Name == name.Value }); i >= 0 {
			m.fields = append(m.fields, named[i].Value)
			continue
		}
		field, err := xmlpath.PlainField(name.Value)
		if err != nil {
			d.Errorf(name.Pos, "the field %.100q: %v", name.Value, err)
		}
		m.fields = append(m.fields, field)
	}
	return m
}

// xmlSelection is the detail of a reply in which the path selects something.
type xmlSelection struct {
	document xmlpath.Document
	records  *batch // nil without rules
}

func (s *xmlSelection) size() int {
	if s.records == nil {
		return s.document.Overhead()
	}
	return s.document.Overhead() + s.records.size()
}

func (m *xmlMerge) read(into *Part, reply xqueue.Message, _ xqueue.Properties) error {
	if isBlank(text.View(text.TrimBOM(reply.Body))) {
		return nil
	}
	s, err := m.scan(reply.Body)
	if err != nil {
		return err
	}
	into.body = s.document.Text()
	switch {
	case s.document.Len() > 0:
		into.detail = s
	case s.document.RootHasChild() && !m.allowEmpty:
		into.detail = pathMissed{}
	}
	return nil
}

// scan validates a reply and finds its elements, with their keys and sort values if there are rules.
func (m *xmlMerge) scan(body []byte) (s *xmlSelection, err error) {
	s = new(xmlSelection)
	if m.rules == nil {
		s.document, err = m.path.Select(body, nil)
		return s, err
	}
	b := m.rules.newBatch()
	s.document, err = m.path.Select(body, func(r xmlpath.Record) error {
		value := func(field int) (string, bool) {
			value, present, err := r.Field(m.fields[field])
			if err != nil {
				b.err = err
			}
			return value, present
		}
		b.add(0, 0, value, r.AppendKey) // the document knows where its elements are
		return b.err
	})
	s.records, _ = b.finish("") // its error has ended Select
	return s, err
}

func (m *xmlMerge) newFold(*Fold) bodyFold {
	return &xmlFold{merge: m, records: recordSet{rules: m.rules}}
}

type xmlFold struct {
	merge *xmlMerge
	// fallback is the first body that is not empty, while nothing is selected.
	fallback string
	missed   bool

	documents []*xmlpath.Document
	held      int
	records   recordSet // a batch for each document
}

func (f *xmlFold) add(p *Part) error {
	s, selects := p.detail.(*xmlSelection)
	if !selects {
		f.missed = f.missed || p.detail == pathMissed{}
		if f.fallback == "" && f.documents == nil {
			f.fallback = p.body
		}
		return nil
	}
	if f.documents == nil {
		f.fallback, f.documents = "", make([]*xmlpath.Document, 0, 4)
	}
	f.documents = append(f.documents, &s.document)
	f.held += len(p.body) + s.document.Overhead()
	if s.records != nil {
		f.records.add(s.records)
	}
	return nil
}

func (f *xmlFold) size() int { return len(f.fallback) + f.held + f.records.size() }

func (f *xmlFold) result() ([]byte, error) {
	switch {
	case f.documents == nil && f.missed:
		return nil, errPathMissed("XPath", f.merge.path.String())
	case f.documents == nil:
		return text.Bytes(f.fallback), nil
	case f.merge.rules == nil:
		return xmlpath.Merge(f.documents)
	}
	kept, err := f.records.choose()
	if err != nil {
		return nil, err
	}
	picks := make([]xmlpath.Pick, len(kept))
	for i, p := range kept {
		picks[i] = xmlpath.Pick{Document: p.batch, Element: p.index}
	}
	return xmlpath.MergePicks(f.documents, picks, f.merge.rules.sortField >= 0)
}
