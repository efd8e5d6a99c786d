package flow

import (
	"slices"
	"sync"

	"qflow/node"
	"qflow/ruleset"
)

// A Status is the parts of a running flow, and their counters.
type Status struct {
	Name                  string
	Receivers, Persisters []EndpointStatus
	Nodes                 []NodeStatus
	// HasJobs says that some ruleset has a Job.
	HasJobs bool
}

// An EndpointStatus is that of a receiver or a persister. It has none of their
// settings, which may be secret.
type EndpointStatus struct {
	Name, Class, Link string
	// Received counts a receiver's messages, and Dropped those that a client library lost.
	Received, Dropped int64
}

// A NodeStatus is that of a node.
type NodeStatus struct {
	Name, Link string
	// Exits are its links for done, failure and nohit.
	Exits [node.FirstCollectible]string
	// Bypasses has the link of each ruleset that is a bypass.
	Bypasses map[string]string
	node.Stats
}

// A line is a series of engines, each of which replaced the one before.
type line struct {
	mu      sync.Mutex
	running []*Engine
	stopped Status // the sum of the others
}

// Status returns the counters as they are now. Those of the engines that this
// one replaced are included, for the parts that have kept their names.
func (e *Engine) Status() Status {
	e.line.mu.Lock()
	defer e.line.mu.Unlock()
	s := e.ownStatus(false)
	for _, running := range e.line.running {
		s.add(running.ownStatus(true))
	}
	s.add(e.line.stopped)
	return s
}

func (l *line) join(e *Engine) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.running = append(l.running, e)
}

func (l *line) leave(e *Engine) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if at := slices.Index(l.running, e); at >= 0 {
		// Only the newest flow's parts are carried on, so that no counter falls while it runs.
		sum := l.running[len(l.running)-1].ownStatus(false)
		sum.add(e.ownStatus(true))
		sum.add(l.stopped)
		l.running, l.stopped = slices.Delete(l.running, at, at+1), sum
	}
}

// ownStatus has the engine's parts, and if they are counted, its own figures for them.
func (e *Engine) ownStatus(counted bool) Status {
	f := e.flow
	describe := func(p *endpoint) EndpointStatus {
		return EndpointStatus{Name: p.name.Value, Class: p.class, Link: p.link.Value}
	}
	s := Status{Name: f.name, HasJobs: f.firstJob() != nil, Receivers: mapped(f.receivers, describe), Persisters: mapped(f.persisters, describe)}
	for i, spec := range f.nodes {
		s.Nodes = append(s.Nodes, nodeStatus(spec, e.graph.nodes[i], counted))
	}
	if !counted {
		return s
	}
	addEndpoints(s.Receivers, mapped(e.doors, func(d *door) EndpointStatus {
		return EndpointStatus{Name: d.env.Name, Received: d.received.Load(), Dropped: d.env.Dropped.Load()}
	}))
	addEndpoints(s.Persisters, mapped(e.persisterEnvs, func(env *node.Env) EndpointStatus {
		return EndpointStatus{Name: env.Name, Dropped: env.Dropped.Load()}
	}))
	// A persister sees the replies that come after their request was cancelled.
	// They count for the first node that sends on its link.
	late := map[string]int64{}
	for _, env := range e.persisterEnvs {
		late[env.LinkName] = env.Late.Load()
	}
	for _, n := range s.Nodes {
		for i, link := range n.Links {
			n.Links[i].Late += late[link.Name]
			delete(late, link.Name)
		}
	}
	return s
}

func nodeStatus(spec *node.Spec, n *node.Node, counted bool) NodeStatus {
	s := NodeStatus{Name: spec.Name.Value, Link: spec.LinkName.Value, Bypasses: map[string]string{}, Stats: n.Stats()}
	for i := range s.Exits {
		s.Exits[i] = spec.OutLinks[i].Name.Value
	}
	for _, r := range spec.Rules.Rules {
		if r.Kind == ruleset.Bypass {
			s.Bypasses[r.Name] = spec.OutLinks[r.PreferredLink].Name.Value
		}
	}
	if !counted {
		s.Rulesets = mapped(s.Rulesets, func(r node.RulesetStats) node.RulesetStats { return node.RulesetStats{Name: r.Name} })
		s.Links = mapped(s.Links, func(l node.LinkStats) node.LinkStats { return node.LinkStats{Name: l.Name} })
	}
	return s
}

// add takes in another status's figures for the parts that both have.
func (s *Status) add(other Status) {
	addEndpoints(s.Receivers, other.Receivers)
	addEndpoints(s.Persisters, other.Persisters)
	theirs := map[string]node.Stats{}
	for _, n := range other.Nodes {
		theirs[n.Name] = n.Stats
	}
	for i, n := range s.Nodes {
		s.Nodes[i].Add(theirs[n.Name])
	}
}

func addEndpoints(sums, others []EndpointStatus) {
	theirs := map[string]EndpointStatus{}
	for _, other := range others {
		theirs[other.Name] = other
	}
	for i, sum := range sums {
		sums[i].Received += theirs[sum.Name].Received
		sums[i].Dropped += theirs[sum.Name].Dropped
	}
}
