package observe

import (
	"fmt"
	"hash/maphash"
	"regexp"
	"slices"
	"strings"
	"time"

	"qflow/internal/msgfile"
	"qflow/internal/scenario"
	"qflow/internal/timeline"
	"qflow/xqueue"
)

// A Recalled case is an observed message as a scenario case.
type Recalled struct {
	scenario.Draft
	// Doubt says why replay does not end the case as the message ended. Then
	// the case expects nothing.
	Doubt string
}

// Case turns the observation into a case, and proves it by replay. Call it on
// a [Observation.Concealed] copy.
func (o *Observation) Case(name string) Recalled {
	c := Recalled{Draft: scenario.Draft{Name: name, Message: msgfile.Message{Link: o.Link, Message: o.Message}}}
	switch {
	case o.Job() != "":
		c.Doubt = "it became a job, whose replies are in the job's journal"
	case o.Omitted > 0:
		c.Doubt = "it had more sub-requests than are kept"
	// Replay has no delays of its own, so replies that take as long as they did
	// may come in another order. Then they are made to come when they did.
	case o.reproduce(&c.Draft, asLong) || o.reproduce(&c.Draft, asLate):
		return c
	case o.Cut:
		c.Doubt = "it had larger replies than are kept"
	default:
		c.Doubt = "it depended on more than its replies: on other messages, the time, or a credential that is masked here"
	}
	c.Description = strings.TrimSpace(fmt.Sprintf("Replay ends this message differently, since %s. Live, it ended as %s. %s",
		c.Doubt, o.Result.Outcome, o.Result.Properties.Get(xqueue.ErrorProperty)))
	return c
}

// A timing is how a reply is placed in a replay.
type timing bool

const (
	asLong timing = false // after its request, as it took
	asLate timing = true  // after the message, as it came
)

// reproduce gives a draft its replies and, if replay then ends as the message did, its result.
func (o *Observation) reproduce(draft *scenario.Draft, t timing) bool {
	script := &scenario.Case{Message: draft.Message, Replies: map[string][]*scenario.Reply{}}
	o.improvise(script, t)
	replayed, err := o.flow.Play(script)
	if draft.Replies = script.Replies; err != nil || !sameEnding(o.Result, replayed.Result) {
		return false
	}
	draft.Result, draft.ErrorContains = &replayed.Result, sharedWords(o.Result, replayed.Result)
	return true
}

// A heard request is one that left the flow, with its replies.
type heard struct {
	sent    time.Duration
	replies []timeline.Event
}

// improvise has a script take each reply from the observation when replay asks
// for it. Replay may send in another order, so requests are known by their content.
func (o *Observation) improvise(script *scenario.Case, t timing) {
	byContent, byLink := o.heard()
	for link := range byLink {
		script.Replies[link] = nil
	}
	script.Improvise = func(r *scenario.Request, broadcast bool) {
		if broadcast && len(script.Replies[r.Link]) > 0 {
			return
		}
		h := takeHeard(byContent, contentKey(r.Link, r.Message), byLink, r.Link)
		if len(h.replies) == 0 {
			script.Replies[r.Link] = append(script.Replies[r.Link], nil)
		}
		for _, e := range h.replies {
			after := e.At - h.sent
			if t == asLate {
				after = max(0, e.At-o.Began-r.At)
			}
			script.Replies[r.Link] = append(script.Replies[r.Link], &scenario.Reply{Message: e.Message, After: after.Truncate(time.Microsecond)})
		}
	}
}

// takeHeard uses up the first request with this content, or if there was none
// such, the first on this link.
func takeHeard(byContent map[string][]*heard, content string, byLink map[string][]*heard, link string) heard {
	const used = -1
	index, key := byContent, content
	if _, known := byContent[content]; !known {
		index, key = byLink, link
	}
	for len(index[key]) > 0 {
		first := index[key][0]
		if index[key] = index[key][1:]; first.sent != used {
			h := *first
			first.sent = used
			return h
		}
	}
	return heard{}
}

func contentKey(link string, m xqueue.Message) string {
	// A tracer gives each attempt its own, which replay does not.
	properties := m.Properties.Without(func(name string) bool { return strings.EqualFold(name, "traceparent") })
	return fmt.Sprintf("%q %q %x", link, properties, maphash.Bytes(contentSeed, m.Body))
}

var contentSeed = maphash.MakeSeed()

// heard lists the requests that left the flow, in the order sent.
func (o *Observation) heard() (byContent, byLink map[string][]*heard) {
	byContent, byLink = map[string][]*heard{}, map[string][]*heard{}
	replies := map[timeline.ID][]timeline.Event{timeline.Root: {{At: o.Ended, Message: o.Result.Message}}}
	for _, e := range o.Events {
		if e.Kind == timeline.Replied || e.Kind == timeline.Failed {
			replies[e.Of] = append(replies[e.Of], e)
		}
	}
	// What a node passes on to a persister is answered by what its own source heard.
	passed := func(link string, at time.Duration, of timeline.ID) {
		h := &heard{at, slices.Clone(replies[of])}
		for i := range h.replies {
			h.replies[i].Message = unwrapped(h.replies[i].Message, link)
		}
		byLink[link] = append(byLink[link], h)
	}
	if o.flow.ToPersister[o.Link] {
		passed(o.Link, o.Began, timeline.Root)
	}
	order := make([]int, len(o.Events))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return timeline.SendingOrder(&o.Events[a], &o.Events[b]) })
	for _, i := range order {
		e := o.Events[i]
		switch {
		case e.Kind == timeline.Sent && !o.flow.ToNode[e.Link]:
			h, content := &heard{e.At, replies[timeline.ID(i+1)]}, contentKey(e.Link, e.Message)
			byContent[content], byLink[e.Link] = append(byContent[content], h), append(byLink[e.Link], h)
		case e.Kind == timeline.Routed && o.flow.ToPersister[e.Link]:
			passed(e.Link, e.At, e.Of)
		}
	}
	return byContent, byLink
}

var codePrefix = regexp.MustCompile(`^return code [^:]*(: |$)`)

// unwrapped is a persister's reply, less what [xqueue.Delivery.Answer] put before its words.
func unwrapped(m xqueue.Message, link string) xqueue.Message {
	if words, wrapped := strings.CutPrefix(m.Properties.Get(xqueue.ErrorProperty), "link "+link+": "); wrapped {
		m.Properties = m.Properties.With(xqueue.Property{Name: xqueue.ErrorProperty, Value: codePrefix.ReplaceAllString(words, "")})
	}
	return m
}

// measured matches the times in an error, which differ from run to run.
var measured = regexp.MustCompile(` after \d[\d.hmµn]*s\b`)

func sameEnding(live, replayed xqueue.Result) bool {
	comparable := func(r xqueue.Result) xqueue.Properties {
		properties := r.Properties.Without(func(name string) bool { return name == xqueue.ErrorProperty })
		return slices.SortedStableFunc(slices.Values(properties), func(a, b xqueue.Property) int { return strings.Compare(a.Name, b.Name) })
	}
	return live.Outcome == replayed.Outcome && live.Link == replayed.Link && string(live.Body) == string(replayed.Body) &&
		slices.Equal(comparable(live), comparable(replayed)) &&
		(live.Status == replayed.Status || slices.Equal(errorPieces(live), errorPieces(replayed)))
}

func errorPieces(r xqueue.Result) []string {
	return measured.Split(r.Properties.Get(xqueue.ErrorProperty), -1)
}

// sharedWords are the pieces of the live error that replay's has too.
func sharedWords(live, replayed xqueue.Result) []string {
	return slices.DeleteFunc(errorPieces(live), func(piece string) bool {
		return piece == "" || !strings.Contains(replayed.Properties.Get(xqueue.ErrorProperty), piece)
	})
}
