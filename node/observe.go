package node

import (
	"time"

	"qflow/internal/timeline"
	"qflow/xqueue"
)

// markOf finds where on a timeline a delivery's events belong. The zero Mark
// says that nobody observes it.
func (n *Node) markOf(d *xqueue.Delivery) timeline.Mark {
	if n.observed {
		if source, ok := d.Source.(timeline.Marked); ok {
			return source.Mark()
		}
	}
	return timeline.Mark{}
}

// Mark puts what a nested node does with the attempt under it.
func (a *attempt) Mark() timeline.Mark {
	return timeline.Mark{Timeline: a.task.gather.mark.Timeline, Event: a.event}
}

// observeSend puts an attempt on the timeline only if something will refer to
// it. Any other is added whole when it ends, which costs half as much.
func (c *core) observeSend(a *attempt) {
	line := a.task.gather.mark.Timeline
	if line == nil {
		return
	}
	a.event = timeline.Omitted
	if _, nested := c.links[a.task.Link].Consumer.(*Node); nested || a.delivery.Broadcast || line.Stamp != nil {
		a.event = line.Add(new(c.sentEvent(a)))
	}
}

func (c *core) sentEvent(a *attempt) timeline.Event {
	t, g := a.task, a.task.gather
	return timeline.Event{
		Kind: timeline.Sent, At: a.sentAt, Of: g.mark.Event, Link: c.links[t.Link].Name,
		Message: t.Message, Bytes: int32(ownBytes(t.Request, g.original)),
		Index: int32(t.index), Attempt: a.number, Hedge: a == t.attempts[1], Broadcast: a.delivery.Broadcast,
	}
}

func (c *core) observeReply(a *attempt, j *judgement) {
	c.links[a.task.Link].counters.Latency.add(c.now - a.sentAt)
	if a.task.gather.mark.Timeline == nil {
		return
	}
	e := timeline.Event{Kind: timeline.Replied, Message: j.reply, Bytes: int32(j.reply.Size())}
	if j.fault != nil {
		e.Kind, e.Cause = timeline.Failed, j.fault.cause
	}
	c.observeEnd(a, &e)
}

// observeSilence is for an attempt that is given up while it is out.
func (c *core) observeSilence(a *attempt) {
	g, kind := a.task.gather, timeline.Cancelled
	timeout := g.rule.RequestTimeout
	if !a.delivery.Broadcast && (c.now >= a.delivery.Deadline || timeout > 0 && c.now >= a.sentAt+timeout) {
		counters := &c.links[a.task.Link].counters
		counters.TimedOut++
		counters.Latency.add(c.now - a.sentAt) // or else a dead link would look fast
		kind = timeline.TimedOut
	}
	if g.mark.Timeline != nil {
		c.observeEnd(a, &timeline.Event{Kind: kind})
	}
}

func (c *core) observeEnd(a *attempt, e *timeline.Event) {
	line := a.task.gather.mark.Timeline
	e.At, e.Of = c.now, a.event
	if a.event != timeline.Omitted {
		line.Add(e)
	} else {
		line.AddAttempt(new(c.sentEvent(a)), e)
	}
}

// stamp lets a tracer write an attempt's own span into its properties.
func (a *attempt) stamp() {
	if line := a.task.gather.mark.Timeline; line != nil && line.Stamp != nil && a.event != timeline.Omitted {
		a.delivery.Properties = line.Stamp(a.delivery.Properties, a.event)
	}
}

func (n *Node) observeRouting(d *xqueue.Delivery, r *rule, link string, outcome xqueue.Outcome, received time.Duration) {
	now := n.clock.Now()
	r.latency.add(now - received)
	if mark := n.markOf(d); mark.Timeline != nil {
		mark.Timeline.Add(&timeline.Event{
			Kind: timeline.Routed, At: now, Of: mark.Event, Link: link, Ruleset: &r.title, Outcome: outcome,
		})
	}
}
