package aggregate

import (
	"fmt"
	"strings"

	"qflow/internal/config"
	"qflow/internal/jsonpath"
	"qflow/internal/text"
	"qflow/xqueue"
)

// A jsonMerge joins what a path selects in each reply.
type jsonMerge struct {
	path       *jsonpath.Path
	allowEmpty bool
	// At most one of these gives the result a shape other than the document's.
	bareList  bool
	fieldName string
	target    string // `{"name":`

	rules  *recordRules
	fields []jsonpath.Field // those of the rules
}

func (s *bodySpec) compileJSON(d *config.Decoder, o Options, rules *recordRules) *jsonMerge {
	m := &jsonMerge{path: s.jsonPath.Value, allowEmpty: o.AllowEmpty, bareList: s.dataType.Set, fieldName: s.fieldName.Value, rules: rules}
	s.key.shapes.refuseAllButOne(d)
	if s.target.Set {
		name, isMember := s.target.Value.Member()
		if m.target = "{" + string(jsonpath.AppendString(nil, name)) + ":"; !isMember {
			d.Errorf(s.target.Pos, "TargetJSONPath: %.100q is not a single name: write one, such as .all", s.target.Value)
		}
	}
	if rules == nil {
		return m
	}
	if s.fieldName.Set {
		d.Errorf(s.fieldName.Pos, "FieldName keeps each reply's records apart, so union, SortBy and Limit cannot apply: remove it, or them")
	}
	if rules.expressions.Set {
		d.Errorf(rules.expressions.Pos, "XPathExpression is only for XPath: remove it, and write a path in the field itself, as in ##owner.id##")
	}
	for _, name := range rules.fields {
		field, err := jsonpath.ParseField(name.Value)
		if err != nil {
			d.Errorf(name.Pos, "the field %.100q: %v", name.Value, err)
		}
		m.fields = append(m.fields, field)
	}
	return m
}

// pathMissed is the detail of a reply that lacks the path but holds other data.
type pathMissed struct{}

func (pathMissed) size() int { return 0 }

// errPathMissed is for a merge in which no reply has the path, while some have other data.
func errPathMissed(key, path string) error {
	return fmt.Errorf("%s %s selects nothing in any reply, though they hold other data: correct it, or set AllowEmpty", key, path)
}

// A shelf is the detail of a reply that is filed under a name.
type shelf string

func (s shelf) size() int { return len(s) }

func (m *jsonMerge) read(into *Part, reply xqueue.Message, request xqueue.Properties) error {
	doc := text.View(text.TrimBOM(reply.Body))
	if isBlank(doc) {
		return nil
	}
	match, records, err := m.scan(doc)
	if err != nil {
		return err
	}
	into.body = doc
	switch {
	case isPresent(match.Raw):
		into.start, into.end = int32(match.Offset), int32(match.Offset+len(match.Raw))
	case match.Raw == "" && !match.PastEnd && !m.allowEmpty && children(jsonpath.TrimSpace(doc)) != "":
		into.detail = pathMissed{}
		return nil
	default:
		return nil
	}
	if records != nil {
		into.detail = records
	} else if m.fieldName != "" {
		name, found := reply.Properties.Lookup(m.fieldName)
		if !found {
			name, found = request.Lookup(m.fieldName)
		}
		if found {
			into.detail = shelf(strings.Clone(name))
		}
	}
	return nil
}

// scan validates a reply and finds its selection, and the records in that if there are rules for them.
func (m *jsonMerge) scan(doc string) (jsonpath.Match, *batch, error) {
	if m.rules == nil {
		match, err := m.path.Scan(doc, nil, nil)
		return match, nil, err
	}
	b := m.rules.newBatch()
	match, err := m.path.Scan(doc, m.fields, func(r *jsonpath.Record) {
		b.add(r.Start, r.End, r.Value, func(dst []byte) []byte { return jsonpath.AppendCompact(dst, r.Raw()) })
	})
	records, keyErr := b.finish(doc)
	if err != nil {
		return match, nil, err
	}
	return match, records, keyErr
}

// children is the text between the brackets of an array or object, and "" for any other value.
func children(raw string) string {
	if raw[0] != '[' && raw[0] != '{' {
		return ""
	}
	return jsonpath.TrimSpace(raw[1 : len(raw)-1])
}

func (m *jsonMerge) newFold(*Fold) bodyFold {
	return &jsonFold{merge: m, records: recordSet{rules: m.rules}}
}

type jsonFold struct {
	merge *jsonMerge
	// document is the first reply with a selection, which lies from start to
	// end; until there is one, it is the first that is not empty.
	document   string
	start, end int32
	missed     bool

	// names are those of the members so far. It is nil unless the result is an object.
	names   map[string]struct{}
	pieces  pieces
	records recordSet
}

func (f *jsonFold) add(p *Part) error {
	m := f.merge
	if p.end == 0 {
		f.missed = f.missed || p.detail == pathMissed{}
		if f.document == "" {
			f.document = p.body
		}
		return nil
	}
	selection, held := p.body[p.start:p.end], len(p.body)
	if f.end == 0 {
		f.document, f.start, f.end, held = p.body, p.start, p.end, 0
		if m.fieldName != "" || selection[0] == '{' && !m.bareList {
			f.names = map[string]struct{}{}
		}
	}
	switch {
	case m.fieldName != "":
		return f.file(p, selection, held)
	case f.names != nil:
		return f.addMembers(selection, held)
	case m.rules != nil:
		f.records.add(p.detail.(*batch))
		return nil
	case selection[0] == '[':
		selection = children(selection)
	}
	if selection != "" {
		f.pieces.keep(selection, held)
	}
	return f.pieces.check(",")
}

// claim reports whether a name is new to the result.
func (f *jsonFold) claim(name string) bool {
	before := len(f.names)
	f.names[name] = struct{}{}
	return len(f.names) > before
}

func (f *jsonFold) addMembers(object string, held int) error {
	if object[0] != '{' {
		return fmt.Errorf("JSONPath %s selects an object in the first reply, which %.40s of a later one cannot join; \"DataType\": \"list\" joins any values",
			f.merge.path, object)
	}
	for name, member := range jsonpath.WholeMembers(object) {
		if f.claim(jsonpath.Text(name)) {
			f.pieces.keep(member, held)
			held = 0
		}
	}
	return f.pieces.check(",")
}

func (f *jsonFold) file(p *Part, selection string, held int) error {
	name, named := p.detail.(shelf)
	switch {
	case !named:
		return fmt.Errorf("FieldName %s is a property of neither a reply nor its sub-request", f.merge.fieldName)
	case !f.claim(strings.ToValidUTF8(string(name), "\uFFFD")):
		return fmt.Errorf("FieldName %s is %.100q for two replies; each needs a name of its own", f.merge.fieldName, name)
	}
	// Here a piece holds its own separator, so that the selection need not be copied twice.
	lead := make([]byte, 0, 64)
	if len(f.names) > 1 {
		lead = append(lead, ',')
	}
	lead = append(jsonpath.AppendString(lead, string(name)), ':')
	f.pieces.keep(string(lead), len(lead)+len(name))
	f.pieces.keep(selection, held)
	return f.pieces.check("")
}

func (f *jsonFold) size() int {
	return len(f.document) + f.pieces.size() + f.records.size() + 2*stringSize*len(f.names)
}

func (f *jsonFold) result() ([]byte, error) {
	m := f.merge
	if f.end == 0 && f.missed {
		return nil, errPathMissed("JSONPath", m.path.String())
	}
	around := frame{open: "[", separator: ",", close: "]"}
	if f.names != nil {
		around.open, around.close = "{", "}"
	}
	switch {
	case m.bareList:
	case m.fieldName != "":
		around = frame{open: "{", close: "}"}
	case m.target != "":
		around.before, around.after = m.target, "}"
	case f.end == 0:
		return text.Bytes(f.document), nil
	default:
		around.before, around.after = f.document[:f.start], f.document[f.end:]
	}
	if m.rules != nil && f.names == nil {
		return f.records.join(around)
	}
	return f.pieces.join(around)
}
