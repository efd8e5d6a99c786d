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
		stats.Links = append(stats.Links, counters)
	}
	return stats
}
