package node

import (
	"log/slog"
	"slices"
	"testing"
	"time"

	"qflow/internal/config"
	"qflow/xqueue"
)

// A simulation is a node under virtual time, with a responder behind every collectible.
type simulation struct {
	t       *testing.T
	node    *Node
	budget  *xqueue.Budget
	respond func(*request)

	now     time.Duration
	alarmAt time.Duration
	ring    func()
	events  []timed // in order of time
	out     map[string]int
}

type timed struct {
	at     time.Duration
	happen func()
}

// A request is a sub-request as its responder sees it.
type request struct {
	*xqueue.Delivery
	sim  *simulation
	over bool
}

func simulate(t *testing.T, nodeJSON string, maxBytes int64, respond func(*request)) *simulation {
	t.Helper()
	var d config.Decoder
	spec := new(Spec)
	d.Object(d.Parse("node.json", 1, []byte(nodeJSON)), "a node", func(k *config.Keys) { spec.Declare(k, nil) })
	if err := d.Err(); err != nil {
		t.Fatalf("%v\nin %s", err, nodeJSON)
	}
	s := &simulation{t: t, budget: xqueue.NewBudget(maxBytes), respond: respond, alarmAt: never, out: map[string]int{}}
	o := Options{Clock: s, Budget: s.budget, Log: slog.New(slog.DiscardHandler)}
	for i, out := range spec.OutLinks {
		link := &xqueue.Link{Name: out.Name.Value, RCField: spec.RCField}
		if i >= FirstCollectible {
			link.Consumer = s
		}
		o.Links = append(o.Links, link)
	}
	s.node = New(spec, o)
	return s
}

func (s *simulation) Now() time.Duration         { return s.now }
func (s *simulation) NewAlarm(ring func()) Alarm { s.ring = ring; return s }
func (s *simulation) Set(at time.Duration)       { s.alarmAt = at }

func (s *simulation) Consume(d *xqueue.Delivery) {
	r := &request{Delivery: d, sim: s}
	if d.Hold(r, 0) {
		s.out[d.Via.Name]++
		s.respond(r)
	}
}

func (r *request) Release(uint64) {
	if !r.over {
		r.over = true
		r.sim.out[r.Via.Name]--
	}
}

// answer replies even to a request that is over, as a slow responder would.
func (r *request) answer(body string, namesAndValues ...string) {
	r.Release(0)
	r.Answer(xqueue.Message{Properties: xqueue.Props(namesAndValues...), Body: []byte(body)})
}

func (s *simulation) after(wait time.Duration, happen func()) {
	at := s.now + wait
	place, _ := slices.BinarySearchFunc(s.events, at+1, func(e timed, at time.Duration) int { return int(e.at - at) })
	s.events = slices.Insert(s.events, place, timed{at, happen})
}

// send puts a message in, and returns where its endings are kept.
func (s *simulation) send(body string, namesAndValues ...string) (*xqueue.Delivery, *[]xqueue.Result) {
	endings := new([]xqueue.Result)
	d := &xqueue.Delivery{
		Message: xqueue.Message{Properties: xqueue.Props(namesAndValues...), Body: []byte(body)},
		Source:  xqueue.SourceFunc(func(r xqueue.Result) { *endings = append(*endings, r) }),
	}
	(&xqueue.Link{Name: "in", Consumer: s.node}).Put(d)
	return d, endings
}

// run goes on until nothing more will happen, and checks that the node is then empty.
func (s *simulation) run() {
	s.t.Helper()
	for len(s.events) > 0 || s.alarmAt != never {
		if len(s.events) == 0 || s.alarmAt <= s.events[0].at {
			s.now, s.alarmAt = s.alarmAt, never
			s.ring()
			continue
		}
		next := s.events[0]
		s.now, s.events = next.at, s.events[1:]
		next.happen()
		s.checkIdleMeansEmpty()
	}
	s.checkIdleMeansEmpty()
	for _, r := range s.rules() {
		if r.active != 0 || r.rate.used != 0 {
			s.t.Fatalf("ruleset %s is left with %d messages, and %d of its rate", r.Name, r.active, r.rate.used)
		}
	}
}

// rules has those of stored jobs too.
func (s *simulation) rules() []*rule {
	rules := slices.Clone(s.node.rules)
	for _, r := range s.node.jobRules.Range {
		if !slices.Contains(rules, r.(*rule)) {
			rules = append(rules, r.(*rule))
		}
	}
	return rules
}

// checkIdleMeansEmpty holds that room, timers and bytes are freed as soon as the last message ends.
func (s *simulation) checkIdleMeansEmpty() {
	s.t.Helper()
	c, rateTimers := &s.node.core, 0
	for _, r := range s.rules() {
		if r.active > 0 {
			return
		}
		if rateTimers += r.rate.used; len(r.waiting)+len(r.rate.waiting) > 0 {
			s.t.Fatalf("ruleset %s is idle, yet something waits for it", r.Name)
		}
		for _, lane := range r.rate.lanes {
			if lane.used+len(lane.waiting) > 0 {
				s.t.Fatalf("ruleset %s is idle, yet a lane of it is in use", r.Name)
			}
		}
	}
	if len(c.timers) != rateTimers || s.budget.Held() != 0 {
		s.t.Fatalf("the idle node has %d timers and holds %d bytes", len(c.timers), s.budget.Held())
	}
	for i := range c.links {
		if l := &c.links[i]; l.room.used != 0 || len(l.room.waiting) != 0 || s.out[l.Name] != 0 {
			s.t.Fatalf("link %s of the idle node: %d used, %d waiting, %d never cancelled", l.Name, l.room.used, len(l.room.waiting), s.out[l.Name])
		}
	}
}
