package node

import (
	"sync/atomic"

	"qflow/xqueue"
)

// ruleCounters count a ruleset's messages, by outcome.
type ruleCounters [xqueue.Bypass + 1]atomic.Int64

// Stats are a node's counters since it started.
type Stats struct {
	// Rulesets ends with a nameless one, for the messages that none took.
	Rulesets []RulesetStats
	// Links are the collectibles.
	Links []LinkStats
}

// RulesetStats count the messages of one ruleset.
type RulesetStats struct {
	Name                        string
	Done, Failed, NoHit, Bypass int64
	InProgress, Waiting         int
	// Latency is counted only in a node that is observed.
	Latency Histogram
}

// LinkStats count the attempts on one link.
type LinkStats struct {
	Name                                string
	Sent, Failed, Late, Retried, Hedged int64
	// TimedOut counts those still out when a RequestTimeout or a TimeToLive ended.
	TimedOut            int64
	Unanswered, Waiting int
	// Latency is the time to a reply or a timeout.
	Latency Histogram
}

// Stats returns the counters as they are now.
func (n *Node) Stats() Stats {
	n.mu.Lock()
	defer n.mu.Unlock()
	var stats Stats
	for _, r := range append(n.rules[:len(n.rules):len(n.rules)], &n.unmatched) {
		stats.Rulesets = append(stats.Rulesets, RulesetStats{
			Name: r.Name, InProgress: r.active, Waiting: len(r.waiting), Latency: r.latency.load(),
			Done: r.counters[xqueue.Done].Load(), Failed: r.counters[xqueue.Failure].Load(),
			NoHit: r.counters[xqueue.NoHit].Load(), Bypass: r.counters[xqueue.Bypass].Load(),
		})
	}
	for i := FirstCollectible; i < len(n.core.links); i++ {
		link := &n.core.links[i]
		counters := link.counters
		counters.Name, counters.Unanswered, counters.Waiting = link.Name, link.room.used, len(link.room.waiting)
		for _, r := range n.rules {
			if lane := r.rate.lanes[i]; lane != nil && link.room.full() {
				counters.Waiting += len(lane.waiting)
			}
		}
		stats.Links = append(stats.Links, counters)
	}
	return stats
}

// Add takes in another node's counters, for the rulesets and links that both have.
func (s *Stats) Add(other Stats) {
	rulesets, links := map[string]*RulesetStats{}, map[string]*LinkStats{}
	for i := range other.Rulesets {
		rulesets[other.Rulesets[i].Name] = &other.Rulesets[i]
	}
	for i := range other.Links {
		links[other.Links[i].Name] = &other.Links[i]
	}
	for i := range s.Rulesets {
		if r, o := &s.Rulesets[i], rulesets[s.Rulesets[i].Name]; o != nil {
			r.Done, r.Failed, r.NoHit, r.Bypass = r.Done+o.Done, r.Failed+o.Failed, r.NoHit+o.NoHit, r.Bypass+o.Bypass
			r.InProgress, r.Waiting = r.InProgress+o.InProgress, r.Waiting+o.Waiting
			r.Latency.merge(&o.Latency)
		}
	}
	for i := range s.Links {
		if l, o := &s.Links[i], links[s.Links[i].Name]; o != nil {
			l.Sent, l.Failed, l.Late = l.Sent+o.Sent, l.Failed+o.Failed, l.Late+o.Late
			l.Retried, l.Hedged, l.TimedOut = l.Retried+o.Retried, l.Hedged+o.Hedged, l.TimedOut+o.TimedOut
			l.Unanswered, l.Waiting = l.Unanswered+o.Unanswered, l.Waiting+o.Waiting
			l.Latency.merge(&o.Latency)
		}
	}
}
