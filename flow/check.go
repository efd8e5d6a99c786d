package flow

import (
	"maps"
	"slices"
	"strings"

	"qflow/internal/config"
	"qflow/node"
	"qflow/ruleset"
)

// nullLink is the name of an exit whose messages nobody wants.
const nullLink = "null"

// A consumer is the node or the persister that takes from a link.
type consumer struct {
	name      string
	node      *node.Spec
	persister *endpoint
}

// consumers are by link. Of several for one link, the first counts.
func (f *Flow) consumers(repeated func(link config.At[string], first, second string)) map[string]consumer {
	byLink := map[string]consumer{}
	add := func(link config.At[string], c consumer) {
		if first, taken := byLink[link.Value]; taken && repeated != nil {
			repeated(link, first.name, c.name)
		} else if !taken && link.Set {
			byLink[link.Value] = c
		}
	}
	for _, spec := range f.nodes {
		add(spec.LinkName, consumer{name: spec.Name.Value, node: spec})
	}
	for _, p := range f.persisters {
		add(p.link, consumer{name: p.name.Value, persister: p})
	}
	return byLink
}

// check reports what is wrong between the parts of a flow.
func (f *Flow) check(d *config.Decoder) {
	consumers := f.consumers(func(link config.At[string], first, second string) {
		d.Errorf(link.Pos, "link %q has two consumers, %q and %q: give each a link of its own", link.Value, first, second)
	})
	f.checkNames(d)
	f.checkCycles(d, consumers)
	consumed := sortedKeys(consumers)
	for _, r := range f.receivers {
		if _, taken := consumers[r.link.Value]; r.link.Set && !taken && !d.Full() {
			d.Errorf(r.link.Pos, "no node or persister takes from link %q; %s", r.link.Value, config.Suggest(r.link.Value, consumed))
		}
		if r.traits().Durable {
			checkNothingLost(d, r, r.link.Value, consumers, map[string]bool{})
		}
	}
	takers := statementTakers(consumers)
	for _, spec := range f.nodes {
		for _, rule := range spec.Rules.Rules {
			checkRule(d, spec, rule, consumers, takers)
		}
	}
	if d.ErrorCount() == 0 {
		f.noteLooseEnds(d, consumers)
	}
}

func (f *Flow) checkNames(d *config.Decoder) {
	unique := func(kind string, names []config.At[string]) {
		seen := map[string]bool{}
		for _, name := range names {
			if name.Set && seen[name.Value] {
				d.Errorf(name.Pos, "two %ss are named %q: rename one", kind, name.Value)
			}
			seen[name.Value] = true
		}
	}
	endpointName := func(e *endpoint) config.At[string] { return e.name }
	unique("receiver", mapped(f.receivers, endpointName))
	unique("persister", mapped(f.persisters, endpointName))
	unique("node", mapped(f.nodes, func(spec *node.Spec) config.At[string] { return spec.Name }))
}

func (f *Flow) checkCycles(d *config.Decoder, consumers map[string]consumer) {
	var path []string
	onPath, visited := map[string]int{}, map[*node.Spec]bool{}
	var visit func(spec *node.Spec)
	visit = func(spec *node.Spec) {
		if spec == nil || visited[spec] || d.Full() {
			return
		}
		link := spec.LinkName.Value
		visited[spec], onPath[link], path = true, len(path), append(path, link)
		for _, out := range spec.OutLinks {
			if start, found := onPath[out.Name.Value]; found && out.Name.Set {
				d.Errorf(out.Name.Pos, "the links form a cycle, %s > %s: send on another link here", strings.Join(path[start:], " > "), out.Name.Value)
			} else {
				visit(consumers[out.Name.Value].node)
			}
		}
		delete(onPath, link)
		path = path[:len(path)-1]
	}
	for _, spec := range f.nodes {
		visit(spec)
	}
}

// checkNothingLost follows the messages of a durable receiver to each exit that they can reach.
func checkNothingLost(d *config.Decoder, r *endpoint, link string, consumers map[string]consumer, seen map[string]bool) {
	if p := consumers[link].persister; p != nil && p.traits().Unconfirmed && !seen[link] {
		seen[link] = true
		d.Notef(p.link.Pos, `a message of receiver %q is acknowledged once persister %q has published it, even if nobody listens: set "Stream": true to have a stream confirm it`,
			r.name.Value, p.name.Value)
	}
	spec := consumers[link].node
	if spec == nil || seen[link] || len(spec.OutLinks) < node.FirstCollectible {
		return
	}
	seen[link] = true
	exits := []int{node.FailureLink, node.NoHitLink}
	for _, rule := range spec.Rules.Rules {
		if rule.Kind == ruleset.Map && rule.Job == nil { // a job's result is stored
			exits = append(exits, node.DoneLink)
		} else if rule.Kind == ruleset.Bypass && rule.PreferredLink != ruleset.NoLink {
			exits = append(exits, rule.PreferredLink)
		}
	}
	for _, exit := range exits {
		name := spec.OutLinks[exit].Name
		if _, taken := consumers[name.Value]; !taken && name.Value != nullLink {
			d.Errorf(name.Pos, "a message of receiver %q would be acknowledged and lost on link %q, which has no consumer: add a persister for it, or name it %q to drop such messages",
				r.name.Value, name.Value, nullLink)
		}
		checkNothingLost(d, r, name.Value, consumers, seen)
	}
}

// checkRule holds a ruleset against the persisters that it sends to.
func checkRule(d *config.Decoder, spec *node.Spec, rule *ruleset.Rule, consumers map[string]consumer, takers func(link string) []*endpoint) {
	if rule.Kind != ruleset.Map {
		return
	}
	checkJob(d, spec, rule, consumers)
	for _, link := range rule.Links() {
		name := spec.OutLinks[link].Name.Value
		if p := consumers[name].persister; p != nil && rule.Reducer != nil {
			if reads, replies := rule.Reducer.Format(), p.traits().Replies; reads != "" && replies != "" && reads != replies {
				d.Errorf(rule.Pos, "ruleset %q reads its replies as %s, but persister %q answers in %s: change the path of the merge, or the persister's ResultType",
					rule.Name, strings.ToUpper(reads), p.name.Value, strings.ToUpper(replies))
			}
		}
		for _, p := range takers(name) {
			field := p.traits().StatementField
			if pos, writes := rule.Writes(link, field); writes {
				d.Errorf(pos, "this writes message values into %s, which persister %q runs as SQL: put the statement in that persister's Template, where values are bound",
					field, p.name.Value)
			}
		}
	}
}

// statementTakers returns a function that finds, for a link, the persisters
// behind it, through any nodes, that take their SQL from the message.
func statementTakers(consumers map[string]consumer) (behind func(link string) []*endpoint) {
	known := map[string][]*endpoint{}
	behind = func(link string) []*endpoint {
		found, seen := known[link]
		if seen {
			return found
		}
		known[link] = nil // in case of a cycle
		if c := consumers[link]; c.node != nil {
			for _, out := range c.node.OutLinks {
				for _, p := range behind(out.Name.Value) {
					if !slices.Contains(found, p) {
						found = append(found, p)
					}
				}
			}
		} else if c.persister != nil && c.persister.traits().StatementField != "" {
			found = []*endpoint{c.persister}
		}
		known[link] = found
		return found
	}
	return behind
}

// noteLooseEnds points out the links that are most likely misspelt.
func (f *Flow) noteLooseEnds(d *config.Decoder, consumers map[string]consumer) {
	if len(f.receivers)+len(f.persisters) == 0 { // a flow for replay, or for a program to attach to
		return
	}
	fed := map[string]bool{f.firstLink(): true}
	for _, r := range f.receivers {
		fed[r.link.Value] = true
	}
	for _, spec := range f.nodes {
		for i, out := range spec.OutLinks {
			fed[out.Name.Value] = true
			if _, taken := consumers[out.Name.Value]; !taken && i >= node.FirstCollectible {
				d.Notef(out.Name.Pos, "link %q has no consumer, so `qflow run` will refuse this flow: add a persister or a node for it", out.Name.Value)
			}
		}
	}
	sentOn := sortedKeys(fed)
	for _, p := range f.persisters {
		if !fed[p.link.Value] {
			d.Notef(p.link.Pos, "nothing sends on link %q; %s", p.link.Value, config.Suggest(p.link.Value, sentOn))
		}
	}
}

func mapped[T, U any](list []T, convert func(T) U) []U {
	out := make([]U, len(list))
	for i, element := range list {
		out[i] = convert(element)
	}
	return out
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }
