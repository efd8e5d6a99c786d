package natsio

import (
	"fmt"

	"github.com/nats-io/nats.go"

	"qflow/xqueue"
)

const (
	// messageCost is about what the client's copy of a message takes, besides its bytes.
	messageCost = 1 << 10
	// leastBudget keeps a small --max-bytes from making every burst an overload.
	leastBudget = 64 << 20
)

// limitBacklog bounds what the client holds for a subscription, and drops beyond
// that, by half the budget. Its own limits would allow gigabytes of small messages.
func limitBacklog(sub *nats.Subscription, budget *xqueue.Budget) error {
	bytes := max(budget.Limit(), leastBudget) / 2
	return sub.SetPendingLimits(int(bytes/messageCost), int(bytes))
}

// A backlog watches the requests that wait to be read. Refusing one costs far
// less than serving it, so a daemon that is short of CPU catches up that way,
// well before the client would drop requests unanswered.
type backlog struct {
	unchecked int // the cost of the messages since the last look
	overload  error
}

// check returns an error that wraps [xqueue.ErrOverload] while too much waits behind a message.
func (b *backlog) check(m *nats.Msg, budget *xqueue.Budget) error {
	// Asking takes the lock that the client's reader needs.
	if b.unchecked += messageCost + len(m.Data); b.unchecked < 64*messageCost {
		return b.overload
	}
	b.unchecked, b.overload = 0, nil
	if messages, bytes, _ := m.Sub.Pending(); int64(messages*messageCost+bytes) > max(budget.Limit(), leastBudget)/8 {
		b.overload = fmt.Errorf("%w: requests come faster than this daemon can start them, and %d wait to be read", xqueue.ErrOverload, messages)
	}
	return b.overload
}
