package ruleset

import (
	"cmp"
	"errors"
	"fmt"

	"qflow/internal/config"
	"qflow/internal/jsonpath"
	"qflow/internal/template"
	"qflow/internal/text"
	"qflow/internal/xmlpath"
	"qflow/xqueue"
)

// A split says where a message's items come from. It has one of its fields, or
// a link with a jsonPath.
type split struct {
	jsonPath *jsonpath.Path
	xPath    *xmlpath.Path
	numbers  *rangeSpec
	buckets  *number
	link     linkName
}

var splitType = config.Object("a Split", func(s *split, k *config.Keys) {
	jsonPath := config.Key(k, "JSONPath", &s.jsonPath, jsonpath.Type, "The items are the elements of the array at this path, in the body or in the answer of the Link.")
	xPath := config.Key(k, "XPath", &s.xPath, xmlpath.Type, "The items are the selected elements of the body.")
	numbers := config.Key(k, "Range", &s.numbers, config.Object("a Range", (*rangeSpec).declare), `The items are {"Start":s,"End":e}, covering From to To.`)
	buckets := declareNumber(k, "Buckets", &s.buckets, 0, `This many items, {"Bucket":i,"Buckets":n}.`)
	link := config.Key(k, "Link", &s.link, linkNameType, "A collectible that gets the message first, and answers with a JSON array of the items.")
	k.Check(func(d *config.Decoder, object config.Pos) {
		sources := 0
		for _, given := range []bool{jsonPath.Given() || link.Given(), xPath.Given(), numbers.Given(), buckets.Given()} {
			if given {
				sources++
			}
		}
		if sources != 1 {
			d.Errorf(object, "a Split needs exactly one of JSONPath, XPath, Range, Buckets and Link (which may have a JSONPath beside it)")
		}
	})
})

// Items are made one at a time, in any order.
type items interface {
	len() int
	// at never returns nil.
	at(i int) []byte
	// size is the number of bytes held beyond the message.
	size() int
}

func (s *split) items(m xqueue.Message) (items, error) {
	switch {
	case s.jsonPath != nil:
		list, _, err := splitJSON(s.jsonPath, m.Body)
		return list, err
	case s.xPath != nil:
		elements, err := s.xPath.Split(m.Body)
		return xmlItems(elements), err
	case s.numbers != nil:
		return s.numbers.items(&template.Scope{Message: m})
	}
	n, err := s.buckets.value(&template.Scope{Message: m})
	return buckets(min(n, MaxRequests+1)), err
}

var root, _ = jsonpath.Parse("$")

// answerItems are those in the answer of the split's link.
func (s *split) answerItems(answer []byte) (items, error) {
	list, selected, err := splitJSON(cmp.Or(s.jsonPath, root), answer)
	if err != nil {
		return nil, err
	}
	if selected[0] != '[' && selected != "null" {
		return nil, fmt.Errorf("want a JSON array, not %.40q", selected)
	}
	list.held = len(answer)
	return list, nil
}

// jsonItems are values in a valid document.
type jsonItems struct {
	doc   string
	spans []span
	// held is the size of the document, unless that is the message's own body.
	held int
}

type span struct{ start, end uint32 }

// splitJSON validates a body and finds its items in one pass. It also returns
// the value at the path.
func splitJSON(path *jsonpath.Path, body []byte) (list *jsonItems, selected string, err error) {
	if len(body) > xqueue.MaxBody {
		return nil, "", fmt.Errorf("the body is %w: the limit is %d MiB", xqueue.ErrTooLarge, xqueue.MaxBody>>20)
	}
	const usualItem, usualItems = 8, 128
	list = &jsonItems{doc: text.View(body), spans: make([]span, 0, min(len(body)/usualItem, usualItems))}
	match, err := path.Scan(list.doc, nil, func(r *jsonpath.Record) { list.add(r.Start, r.End) })
	switch {
	case err != nil:
		return nil, "", err
	case match.Raw == "":
		return nil, "", errors.New("the body has nothing at the JSONPath " + path.String())
	}
	return list, match.Raw, nil
}

func (j *jsonItems) add(start, end int) {
	// One past the limit is enough to be refused.
	if len(j.spans) <= MaxRequests {
		j.spans = append(j.spans, span{uint32(start), uint32(end)})
	}
}

func (j *jsonItems) len() int  { return len(j.spans) }
func (j *jsonItems) size() int { return j.held + 8*cap(j.spans) }

func (j *jsonItems) at(i int) []byte {
	if item := jsonpath.Text(j.doc[j.spans[i].start:j.spans[i].end]); item != "" {
		return text.Bytes(item)
	}
	return []byte{}
}

type xmlItems [][]byte

func (x xmlItems) len() int        { return len(x) }
func (x xmlItems) at(i int) []byte { return x[i] }

// size counts every item, since any may be a copy with namespaces added.
func (x xmlItems) size() int {
	const sliceHeader = 24
	size := sliceHeader * cap(x)
	for _, item := range x {
		size += len(item)
	}
	return size
}
