package xqueue

import (
	"cmp"
	"fmt"
	"sync"
	"time"
)

// A Delivery is a message on its way, together with its ending. It belongs to
// one consumer at a time; only [Delivery.Cancel] may be called from elsewhere.
type Delivery struct {
	Message
	Source Source
	// Via is the link that it was last put on.
	Via *Link
	// Deadline is when its source stops waiting, on the flow's clock; 0 for never.
	Deadline time.Duration
	// Patience is the TimeToLive of the ruleset that last routed it, if any.
	// It bounds the wait for a persister.
	Patience time.Duration
	Outcome  Outcome
	Status   Status
	// Broadcast allows any number of calls of Answer, until it is cancelled.
	Broadcast bool
	// Durable says that its source keeps the message, and can bring it again. A
	// node that is overloaded or stopping then ends it as unhandled, on no link.
	Durable bool
	// Receipt says that if it becomes a job, its source wants the job's id at
	// once, rather than the result.
	Receipt bool
	// Submission says that it must become a job, with its source's id.
	Submission bool

	cancelled bool
	mu        sync.Mutex
	holder    Holder
	ticket    uint64
}

// A Source is whoever waits for a delivery: a receiver, a Go caller, or the
// node that sent it as a sub-request.
type Source interface {
	// Ended hears how the delivery ended. It must not block for long.
	Ended(Result)
	// Identity gives an id that is the same each time this message is tried,
	// or "" if there is none, and the number of this attempt, from 1.
	Identity() (id string, attempt int)
}

// SourceFunc is a [Source] without an identity.
type SourceFunc func(Result)

// Ended calls f.
func (f SourceFunc) Ended(r Result) { f(r) }

// Identity is that of a first attempt without an id.
func (SourceFunc) Identity() (string, int) { return "", 1 }

// A Holder is a consumer that has work to stop when a delivery is cancelled.
type Holder interface {
	// Release stops the work that was given this ticket. It must not block, and
	// must do no harm if that work has already ended.
	Release(ticket uint64)
}

// Hold makes h the one to tell of a cancellation. It returns false if the
// delivery is cancelled already, and then the consumer drops it.
func (d *Delivery) Hold(h Holder, ticket uint64) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.holder, d.ticket = h, ticket
	return !d.cancelled
}

// Cancel says that the source no longer waits. The source may still hear of an
// ending that was already under way.
func (d *Delivery) Cancel() {
	if holder, ticket := d.withdraw(); holder != nil {
		holder.Release(ticket)
	}
}

// A Keeper is a [Holder] whose work can outlive this process.
type Keeper interface {
	// Keep is Release, but lets work that has begun go on, for whoever next
	// sends a delivery of the same identity.
	Keep(ticket uint64)
}

// Leave is [Delivery.Cancel] for a delivery that another daemon will send again.
func (d *Delivery) Leave() {
	holder, ticket := d.withdraw()
	if keeper, ok := holder.(Keeper); ok {
		keeper.Keep(ticket)
	} else if holder != nil {
		holder.Release(ticket)
	}
}

func (d *Delivery) withdraw() (Holder, uint64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	holder := d.holder
	d.holder, d.cancelled = nil, true
	return holder, d.ticket
}

// End tells the source the result, as it is. Persisters use
// [Delivery.Answer], [Delivery.Handled] or [Delivery.Fail] instead.
func (d *Delivery) End(r Result) {
	r.Link = d.Via.Name
	d.Source.Ended(r)
}

// Answer ends the delivery with what a responder sent. A reply that reports a
// fault has a return code other than 0 in Via.RCField, and may say why in
// [ErrorProperty].
func (d *Delivery) Answer(reply Message) {
	result := Result{Message: reply, Outcome: d.Outcome, Status: d.Status}
	rcField := d.Via.RCField
	switch d.Outcome {
	case Pending: // a sub-request, whose node judges the reply
		result.Outcome = Done
	case Failure: // it stays one, and keeps its first cause
		result.Properties = reply.Properties.With(d.Properties.Without(func(name string) bool {
			return name != rcField && name != ErrorProperty && name != RepliesProperty
		})...)
		// A responder that only echoes the failure has still taken it.
		result.Unhandled = reply.hasFault(rcField) && reply.Properties.Get(ErrorProperty) != d.Properties.Get(ErrorProperty)
	default:
		if reply.hasFault(rcField) {
			code := reply.Properties.Get(rcField)
			result = reply.Failed(rcField, code, fmt.Errorf("link %s: %w", d.Via.Name, reply.Fault(code)))
			result.Unhandled = true
		} else if replies, mapped := d.Properties.Lookup(RepliesProperty); mapped {
			// A partial result must not come to look whole.
			result.Properties = reply.Properties.With(Property{RepliesProperty, replies})
		}
	}
	d.End(result)
}

// Handled ends a delivery that was taken without a reply, as by a log or a publish.
func (d *Delivery) Handled() {
	result := Result{Message: d.Message, Outcome: cmp.Or(d.Outcome, Done), Status: d.Status}
	if _, hasCode := d.Properties.Lookup(d.Via.RCField); !hasCode && d.Outcome != NoHit {
		result.Properties = d.Properties.With(Property{d.Via.RCField, "0"})
	}
	d.End(result)
}

// Fail ends the delivery as a failure with this return code. The cause need
// not name the link. It reaches the caller, so it must hold no secret.
func (d *Delivery) Fail(code string, cause error) {
	if d.Outcome == Pending { // a reply holds nothing of its request
		d.End(Message{}.Failed(d.Via.RCField, code, cause))
		return
	}
	cause = fmt.Errorf("link %s: %w", d.Via.Name, cause)
	if earlier := d.Properties.Get(ErrorProperty); d.Outcome == Failure && earlier != "" {
		cause = fmt.Errorf("%s; then %w", earlier, cause)
	}
	result := d.Failed(d.Via.RCField, code, cause)
	result.Unhandled = true
	d.End(result)
}

func (m Message) hasFault(rcField string) bool {
	code, present := m.Properties.Lookup(rcField)
	zero, _ := ReturnCode(code)
	return present && !zero
}

// Fault describes a reply that has this return code, with its own words if it has any.
func (m Message) Fault(code string) error {
	words := m.Properties.Get(ErrorProperty)
	switch {
	case words == "":
		return fmt.Errorf("return code %s", code)
	case code == LocalCode:
		return fmt.Errorf("%s", words)
	}
	return fmt.Errorf("return code %s: %s", code, words)
}
