package natsio

import "qflow/xqueue"

// A call is a delivery that a persister has not ended yet.
type call struct {
	ticket   uint64 // 0 marks a free slot
	delivery *xqueue.Delivery
	subject  string
	id       string // its Nats-Msg-Id, if it has one
	// These are the delivery's, which may be read only by whoever ends it.
	broadcast, durable bool
	// delayed says that an outage held it up, and unsent that it still waits to be sent.
	delayed, unsent bool
}

// calls holds the open calls by ticket, at a fraction of the cost of a map: a
// ticket is chosen so that its low bits are the number of a free slot.
type calls struct {
	slots []call // a power of two of them, at most half in use
	open  int
	last  uint64
}

// add gives the call a ticket that no call has had.
func (t *calls) add(c call) uint64 {
	if t.open*2 >= len(t.slots) {
		old := t.slots
		t.slots = make([]call, max(16, 2*len(old)))
		for _, c := range old {
			if c.ticket != 0 {
				*t.slot(c.ticket) = c
			}
		}
	}
	for t.last++; t.slot(t.last).ticket != 0; t.last++ {
	}
	c.ticket = t.last
	*t.slot(c.ticket) = c
	t.open++
	return c.ticket
}

func (t *calls) slot(ticket uint64) *call { return &t.slots[ticket&uint64(len(t.slots)-1)] }

// find returns nil for a call that is not open. The pointer is good until the next add.
func (t *calls) find(ticket uint64) *call {
	if t.open == 0 || ticket == 0 || t.slot(ticket).ticket != ticket {
		return nil
	}
	return t.slot(ticket)
}

// remove returns the delivery of the call, or nil if that was not open.
func (t *calls) remove(ticket uint64) *xqueue.Delivery {
	c := t.find(ticket)
	if c == nil {
		return nil
	}
	d := c.delivery
	*c = call{}
	t.open--
	return d
}
