package node

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"qflow/ruleset"
	"qflow/xqueue"
)

// A standing is what the replies so far mean for a map.
type standing uint8

const (
	undecided standing = iota
	met
	missed
)

// needed is the number of successes that make the quorum.
func (g *gather) needed() int {
	if g.rule.Broadcast {
		return max(1, g.rule.Quorum.Number())
	}
	return g.rule.Quorum.Needed(g.total)
}

func (g *gather) standing() standing {
	r, needed := g.rule, g.needed()
	numbered := r.Quorum.Number() > 0
	if r.Broadcast {
		if numbered && !r.WaitForAll && g.succeeded >= needed {
			return met
		}
		return undecided
	}
	if r.WaitForAll && g.succeeded+g.failed < g.total {
		return undecided
	}
	// While a reply may still bring children the total is not known: a share of
	// it cannot be met yet, and only "all" can be out of reach.
	totalKnown := g.mayBranch == 0
	switch {
	case g.succeeded >= needed && (totalKnown || numbered):
		return met
	case g.total-g.failed < needed && (totalKnown || r.Quorum.Needed(ruleset.MaxRequests) == ruleset.MaxRequests):
		return missed
	}
	return undecided
}

// quorumFault explains a quorum that failed replies put out of reach.
func (g *gather) quorumFault() *fault {
	return &fault{g.lastFault.code, g.lastFault.status, fmt.Errorf("%w (%s)", g.lastFailure(), g.tally())}
}

// lastFailure names the sub-request that was lost last. The last failed attempt
// may be of another, which a retry or a hedge has made good.
func (g *gather) lastFailure() error {
	if g.lastLoss == nil || g.lastLoss == g.lastFault {
		return g.lastFault.cause
	}
	return fmt.Errorf("%w; then an attempt on %w", g.lastLoss.cause, g.lastFault.cause)
}

func (g *gather) tally() string {
	return fmt.Sprintf("%d of %d succeeded, %d needed", g.succeeded, g.total, g.needed())
}

// timeoutFault explains what a message was waiting for when its time was up.
func (c *core) timeoutFault(g *gather) *fault {
	var why strings.Builder
	switch {
	case g.stage == queued:
		fmt.Fprintf(&why, "still waiting for room among %d messages in progress", g.rule.active)
	case g.stage == mapping && g.rule.Broadcast && g.total > 0:
		fmt.Fprintf(&why, "no more replies from link %s", strings.Join(c.silentLinks(g), ", "))
	default:
		fmt.Fprintf(&why, "no reply from link %s", strings.Join(c.silentLinks(g), ", "))
	}
	if g.stage == mapping && g.job == nil { // a job that has just resumed knows only part of its tally
		fmt.Fprintf(&why, " (%s)", g.tally())
	}
	if g.unstarted > 0 {
		why.WriteString("; some were not yet sent, held back by a Rate, a Capacity or MaxInFlight")
	}
	if g.lastFault != nil {
		fmt.Fprintf(&why, "; last failure: %v", g.lastFailure())
	}
	return localFault(fmt.Errorf("%w after %v: %s", xqueue.ErrTimeout, (c.now - g.received).Round(time.Millisecond), &why))
}

func (c *core) silentLinks(g *gather) []string {
	const mostNamed = 10
	var links []int
	for t := g.open; t != nil; t = t.next {
		links = append(links, t.Link)
	}
	if g.stage == forwarding {
		links = []int{g.rule.ReduceLink}
	} else if links == nil {
		links = slices.Clone(g.rule.Links())
	}
	slices.Sort(links)
	var names []string
	for i, index := range slices.Compact(links) {
		if i == mostNamed {
			return append(names, "...")
		}
		names = append(names, c.links[index].Name)
	}
	return names
}
