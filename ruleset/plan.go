package ruleset

import (
	"errors"
	"fmt"

	"qflow/internal/template"
	"qflow/xqueue"
)

// MaxRequests is the most sub-requests that one message may have.
const MaxRequests = 10_000_000

// ErrNoItems refuses an empty split in a rule without AllowEmpty.
var ErrNoItems = errors.New(`the split has no items; if that is fine, set "AllowEmpty"`)

var errTooMany = fmt.Errorf("%w for the limit of 10 million sub-requests a message", xqueue.ErrTooLarge)

// A Request is a sub-request and its link.
type Request struct {
	xqueue.Message
	Link int
	// Item is the item of a split or tree that it was made from. It is nil
	// otherwise, and never for an empty item.
	Item []byte
}

// A Plan makes the sub-requests of a message, or the children of a reply. It is
// for one goroutine at a time.
type Plan struct {
	rule *Rule
	// copy is what a sub-request carries, before its item and its entry's edit.
	copy xqueue.Message
	// scope holds the message as it came, if the rule has templates.
	scope *template.Scope
	// items is nil unless the plan is a split or a tree.
	items items
	// tree is nil unless the plan is of children.
	tree *tree
	len  int
}

// Plan prepares the sub-requests of a message, for a rule of the kind [Map]
// that has no SplitLink. It refuses a split with no items, unless AllowEmpty,
// and one with more than [MaxRequests] sub-requests.
func (r *Rule) Plan(m xqueue.Message) (p Plan, err error) {
	if r.split == nil {
		p.start(r, &m, len(r.entries))
		return p, nil
	}
	list, err := r.split.items(m)
	if err != nil {
		return Plan{}, fmt.Errorf("cannot split the message: %w", err)
	}
	return r.planSplit(m, list)
}

// PlanFrom is [Rule.Plan] for a rule with a SplitLink, given that link's answer.
func (r *Rule) PlanFrom(m, answer xqueue.Message) (Plan, error) {
	list, err := r.split.answerItems(answer.Body)
	if err != nil {
		return Plan{}, fmt.Errorf("cannot split the answer: %w", err)
	}
	return r.planSplit(m, list)
}

func (p *Plan) start(r *Rule, m *xqueue.Message, requests int) {
	p.rule, p.len = r, requests
	p.copy.Properties, p.copy.Body = r.inherited(m.Properties), m.Body
	if r.templated {
		p.scope = &template.Scope{Message: *m}
	}
}

func (r *Rule) planSplit(m xqueue.Message, list items) (Plan, error) {
	switch {
	case list.len() == 0 && !r.AllowEmpty:
		return Plan{}, ErrNoItems
	case list.len() > MaxRequests/len(r.entries):
		return Plan{}, fmt.Errorf("cannot split the message: %w", errTooMany)
	}
	p := Plan{items: list}
	p.start(r, &m, list.len()*len(r.entries))
	return p, nil
}

// Len is the number of sub-requests.
func (p *Plan) Len() int { return p.len }

// Lazy reports whether the sub-requests are to be made as room frees up. If
// not, all are to be made before any is sent.
func (p *Plan) Lazy() bool { return p.items != nil }

// Size is the number of bytes that the plan keeps alive beyond its message.
func (p *Plan) Size() int {
	if p.items == nil {
		return 0
	}
	return p.items.size()
}

// Request makes sub-request i, from 0 to below [Plan.Len]: for each item in
// turn, one for each entry of SelectedOutLink.
func (p *Plan) Request(i int) (request Request, err error) {
	if p.tree != nil {
		return p.child(i), nil
	}
	entries, item := p.rule.entries, []byte(nil)
	body := p.copy.Body
	if p.items != nil {
		item, i = p.items.at(i/len(entries)), i%len(entries)
		body = item
	}
	e := &entries[i]
	request.Properties, request.Body, request.Link, request.Item = p.copy.Properties, body, e.link, item
	if e.templated {
		err = p.fill(&request, e)
	}
	return request, err
}

// fill gives a request the link and the edit of its entry.
func (p *Plan) fill(request *Request, e *entry) (err error) {
	scope := p.scope
	if p.items != nil {
		scope = &template.Scope{Message: xqueue.Message{Properties: scope.Properties, Body: request.Item}, Request: p.scope}
	}
	if request.Link, err = e.pickLink(scope, p.rule.links); err != nil {
		return err
	}
	request.Message, err = e.edit.ApplyTo(request.Message, scope)
	return err
}
