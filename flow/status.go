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
		sum := e.ownStatus(true)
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
	for _, d := range e.doors {
		addEndpoints(s.Receivers, EndpointStatus{Name: d.env.Name, Received: d.received.Load(), Dropped: d.env.Dropped.Load()})
	}
	for _, env := range e.persisterEnvs {
		addEndpoints(s.Persisters, EndpointStatus{Name: env.Name, Dropped: env.Dropped.Load()})
		// A persister sees the replies that come after their request was cancelled.
		for _, n := range s.Nodes {
			if i := slices.IndexFunc(n.Links, func(l node.LinkStats) bool { return l.Name == env.LinkName }); i >= 0 {
				n.Links[i].Late += env.Late.Load()
				break
			}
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
	addEndpoints(s.Receivers, other.Receivers...)
	addEndpoints(s.Persisters, other.Persisters...)
	for _, theirs := range other.Nodes {
		if i := slices.IndexFunc(s.Nodes, func(n NodeStatus) bool { return n.Name == theirs.Name }); i >= 0 {
			s.Nodes[i].Add(theirs.Stats)
		}
	}
}

func addEndpoints(sums []EndpointStatus, others ...EndpointStatus) {
	for _, other := range others {
		if i := slices.IndexFunc(sums, func(e EndpointStatus) bool { return e.Name == other.Name }); i >= 0 {
			sums[i].Received += other.Received
			sums[i].Dropped += other.Dropped
		}
	}
}
