package ruleset

import (
	"cmp"
	"slices"
	"time"

	"qflow/aggregate"
	"qflow/internal/config"
	"qflow/xqueue"
)

// A Node is what rules need to know of their node.
type Node struct {
	// OutLinks are done, failure, nohit, then the collectibles. A link is its
	// index here. With fewer than three, no link is checked.
	OutLinks []string
	RCField  string
	// Reducers are the embedder's own operations, by name.
	Reducers map[string]aggregate.Func
}

// Compile checks the rulesets of a node and reports every error and note to d.
// The set may be used only if d has no error.
func Compile(d *config.Decoder, specs []*Spec, n Node) *Set {
	set, l := &Set{}, newLinks(n.OutLinks)
	byName := map[string]*Rule{}
	var takesAll *Rule
	for _, s := range specs {
		r := s.compile(d, n, l)
		r.Index, set.Rules = len(set.Rules), append(set.Rules, r)
		if first := byName[r.Name]; first == nil {
			byName[r.Name] = r
		} else if r.Name != "" {
			d.Errorf(r.Pos, "the ruleset at %s is named %q too: give each a Name of its own", first.Pos, r.Name)
		}
		if takesAll != nil {
			d.Notef(r.Pos, "ruleset %q is never tried, since %q before it takes every message; move it up", r.Name, takesAll.Name)
		} else if len(r.filter.groups()) == 0 && !s.faulty {
			takesAll = r
		}
	}
	orderConditions(set.Rules)
	set.index = newIndex(set.Rules)
	return set
}

func (s *Spec) compile(d *config.Decoder, n Node, l *links) *Rule {
	errorsBefore := d.ErrorCount()
	r := new(s.rule)
	r.links, r.rcField = l, cmp.Or(n.RCField, xqueue.DefaultRCField)
	r.PreferredLink = l.any(d, "PreferredOutLink", s.preferredLink)
	r.Reducer = s.reduce.Compile(d, aggregate.Options{AllowEmpty: r.AllowEmpty, Custom: n.Reducers})
	r.ReduceLink = l.collectible(d, "ReduceLink", s.reduceLink)
	r.mapLinks = map[string]int{}
	for _, name := range s.mapLinks {
		if link := l.collectible(d, "MapLinks", name); link != NoLink {
			r.mapLinks[name.Value] = link
		}
	}
	s.compileSplit(d, r)
	maps := r.Reducer != nil || s.has("SelectedOutLink") || r.split != nil
	switch {
	case s.preferredLink.Set:
		r.Kind = Bypass
	case maps:
		r.Kind = Map
	}
	s.compileEntries(d, r)
	s.compileJob(d, r)
	s.checkBroadcast(d, r)
	if !s.faulty && d.ErrorCount() == errorsBefore {
		s.advise(d, r)
	}
	return r
}

func (s *Spec) compileSplit(d *config.Decoder, r *Rule) {
	r.split, r.SplitLink = s.split, NoLink
	switch {
	case !s.has("JSONPath"):
	case s.has("Split") || !s.selected.single:
		d.Errorf(s.pos("JSONPath"), `a ruleset's JSONPath splits the message, and only beside a SelectedOutLink that is one name: move it into "Split", or into "BodyAggregation" to merge by it`)
	default:
		r.split = &split{jsonPath: s.jsonPath}
	}
	if r.split != nil {
		r.SplitLink = r.links.collectible(d, "Link", r.split.link)
	}
}

func (s *Spec) compileEntries(d *config.Decoder, r *Rule) {
	for _, e := range s.selected.entries {
		r.entries = append(r.entries, e.compile(d, r.links))
	}
	r.templated = slices.ContainsFunc(r.entries, func(e entry) bool { return e.templated })
	if r.Kind != Map {
		r.entries = nil
		return
	}
	if s.has("SelectedOutLink") {
		if len(r.entries) == 0 && !s.faulty {
			d.Errorf(s.pos("SelectedOutLink"), "SelectedOutLink is empty: list a link, or remove the key to ask every collectible")
		}
		return
	}
	for _, link := range r.links.where(func(name string) bool { _, taken := r.mapLinks[name]; return !taken }) {
		if link != r.SplitLink && link != r.ReduceLink {
			r.entries = append(r.entries, entry{link: link, reach: []int{link}})
		}
	}
	if len(r.entries) == 0 && r.links.known() {
		d.Errorf(r.Pos, "ruleset %q has no link for its sub-requests: add a collectible to OutLink, after done, failure and nohit, or name one in SelectedOutLink", r.Name)
	}
}

func (s *Spec) checkBroadcast(d *config.Decoder, r *Rule) {
	if !r.Broadcast {
		return
	}
	refuse := func(key string, used bool) {
		if used {
			d.Errorf(s.pos(key), "%s cannot be used with Broadcast, whose responders are unknown: remove one of them", key)
		}
	}
	refuse("MaxRetry", r.MaxRetry > 0)
	refuse("MaxDepth", r.MaxDepth > 1)
	for _, key := range []string{"HedgeAfter", "Split", "JSONPath", "MapLinks", "Job"} {
		refuse(key, s.has(key))
	}
	if r.Quorum.share > 0 {
		d.Errorf(s.pos("Quorum"), "Quorum cannot be a share with Broadcast, whose responders are unknown: write a number")
	}
}

// advise notes what loads, but is unlikely to do what its author meant.
func (s *Spec) advise(d *config.Decoder, r *Rule) {
	idle := func(key string, isIdle bool, why string) {
		if isIdle && s.has(key) {
			d.Notef(s.pos(key), "%s has no effect %s", key, why)
		}
	}
	if r.Kind != Map {
		why := "without SelectedOutLink, Split, Aggregation or BodyAggregation: this ruleset sends its messages to nohit"
		if r.Kind == Bypass {
			why = "beside PreferredOutLink, which passes the message on untouched"
		}
		for key := range s.mapKeys {
			idle(key, key != "TimeToLive", why) // that still bounds the wait for a persister
		}
		if r.Reducer != nil {
			d.Notef(s.preferredLink.Pos, "Aggregation and BodyAggregation have no effect %s", why)
		}
		return
	}
	idle("IdleTimeout", !r.Broadcast, "without Broadcast")
	idle("RetryInterval", r.MaxRetry == 0 && r.RetryInterval > 0, "without MaxRetry")
	idle("MapLinks", r.MaxDepth == 1, "while MaxDepth is 1: raise it")
	idle("RequestTimeout", r.TimeToLive > 0 && r.RequestTimeout > r.TimeToLive, "when it is above TimeToLive")
	for _, limit := range []time.Duration{r.TimeToLive, r.RequestTimeout} {
		idle("HedgeAfter", limit > 0 && r.HedgeAfter >= limit, "unless it is below TimeToLive and RequestTimeout")
	}
	s.adviseOnQuorum(d, r)
}

func (s *Spec) adviseOnQuorum(d *config.Decoder, r *Rule) {
	q, total := r.Quorum, len(r.entries)
	partial := q.Needed(total) < total
	if r.split != nil || r.MaxDepth > 1 || r.Broadcast {
		partial = q.number > 0 || q.share > 0 && q.share < wholeShare
	} else if q.number > total && r.links.known() {
		d.Notef(s.pos("Quorum"), "Quorum is %d, but there are only %d sub-requests, so it means all; lower or remove it", q.number, total)
	}
	if partial && !s.has("WaitForAll") && !r.WaitForAll && r.Reducer != nil && r.Reducer.NeedsAll() {
		d.Notef(s.pos("Quorum"), `with this Quorum the result leaves out the slower replies; add "WaitForAll": true to include them, or false if that is meant`)
	}
}
