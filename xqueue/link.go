package xqueue

// A Link carries messages from a node or a receiver to the link's one consumer.
type Link struct {
	Name string
	// RCField is the property in which the sender expects a return code.
	RCField string
	// Consumer is nil at an exit: a message that is put there ends there.
	Consumer Consumer
}

// A Consumer takes the deliveries of a link: a node, or a persister.
type Consumer interface {
	// Consume must not block, and may be called from several goroutines. Then
	// or later, it ends the delivery once or puts it on another link, unless
	// the delivery is cancelled first.
	Consume(*Delivery)
}

// Put hands a delivery to the link's consumer. The caller must not use it
// afterwards, except to cancel it.
func (l *Link) Put(d *Delivery) {
	d.Via = l
	if l.Consumer == nil {
		d.End(Result{Message: d.Message, Outcome: d.Outcome, Status: d.Status})
		return
	}
	l.Consumer.Consume(d)
}
