package streamio

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/time/rate"

	"qflow/internal/await"
	"qflow/node"
)

// closeWait is how long a closing receiver waits for the server to confirm its last acks.
const closeWait = 5 * time.Second

// A receiver pulls a consumer's messages into a flow. This file has its own
// life, message.go has that of a message, and pull.go and acks.go the two sides
// of its talk with the server.
type receiver struct {
	*source
	intake    node.Intake
	handovers *handovers
	mail      mailbox
	// deliveries and confirmations are the subscriptions for the replies to pulls and to acks.
	deliveries, confirmations *nats.Subscription

	// life ends once it has stopped, and the server has heard the last of each message.
	life context.Context
	end  context.CancelFunc

	// The rest belongs to the goroutine of run.
	consumer consumer
	ticker   *time.Ticker
	pull     pull
	window   window
	// held are the messages that the server waits to hear of, by their sequence in the stream.
	held    map[uint64]*message
	queue   []*message // waiting to enter the flow
	running map[*try]struct{}
	solo    *try // one that runs with no other beside it
	// open and bytes count the messages that take room: all but those that have ended.
	open, bytes       int
	stopping, drained bool
	notices           rate.Sometimes
}

func start(s *source, c consumer, intake node.Intake) (_ node.Receiver, err error) {
	r := &receiver{
		source: s, intake: intake, handovers: newHandovers(s), mail: mailbox{ready: await.NewSignal()},
		ticker: time.NewTicker(time.Hour),
		window: window{room: intake.Room(), size: intake.Room()}, held: map[uint64]*message{}, running: map[*try]struct{}{},
		notices: rate.Sometimes{Interval: 30 * time.Second},
	}
	if r.confirmations, err = r.subscribe(r.confirmed); err != nil {
		return nil, err
	}
	if r.deliveries, err = r.subscribe(r.pulled); err != nil {
		return nil, errors.Join(err, r.confirmations.Unsubscribe())
	}
	r.deliveries.SetClosedHandler(func(string) { r.mail.post(func() { r.drained = true }) })
	r.life, r.end = context.WithCancel(context.Background())
	r.use(c)
	go r.run()
	return r, nil
}

// subscribe listens on a new inbox and one more token, which [reply] fills in.
func (r *receiver) subscribe(handle func(*nats.Msg)) (*nats.Subscription, error) {
	sub, err := r.conn.Subscribe(r.conn.NewInbox()+".*", func(m *nats.Msg) { r.mail.post(func() { handle(m) }) })
	if err != nil {
		return nil, fmt.Errorf("cannot subscribe to an inbox: %w", err)
	}
	return sub, nil
}

func reply(sub *nats.Subscription, token string) string {
	return sub.Subject[:len(sub.Subject)-1] + token
}

// use adopts the consumer as it was just found.
func (r *receiver) use(c consumer) {
	if c.created {
		r.disown()
	}
	r.consumer = c
	r.ticker.Reset(min(max(r.reminderAge(), time.Millisecond), 250*time.Millisecond))
}

func (r *receiver) run() {
	defer r.ticker.Stop()
	for {
		if r.stopping {
			r.windDown()
		} else {
			r.startQueued()
			r.pullIfRoom()
		}
		select {
		case <-r.mail.ready:
			for _, work := range r.mail.take() {
				work()
			}
		case <-r.ticker.C:
			r.remind()
			r.checkPull()
			r.window.tick()
		case <-r.life.Done():
			return
		}
	}
}

// windDown hands on what will not run here, once no pull can bring it back.
func (r *receiver) windDown() {
	if !r.drained {
		return
	}
	for _, m := range r.queue {
		r.handOver(m, 0)
	}
	if r.queue = nil; r.open == 0 && len(r.held) == 0 {
		r.end()
	}
}

// call runs work on the receiver's goroutine, and waits for it.
func (r *receiver) call(work func()) {
	done := make(chan struct{})
	r.mail.post(func() {
		defer close(done)
		work()
	})
	select {
	case <-done:
	case <-r.life.Done():
	}
}

// Stop pulls no more. What has not entered the flow by now is handed on.
func (r *receiver) Stop(context.Context) error {
	r.call(func() { r.stopping = true })
	// Either fails only if the subscription has ended already. A drain would wait for a server that is away.
	if r.conn.IsConnected() {
		_ = r.deliveries.Drain()
	} else {
		_ = r.deliveries.Unsubscribe()
	}
	return nil
}

// Recall takes its messages out of the flow, to be handed on as if they had never entered.
func (r *receiver) Recall() {
	r.call(func() {
		for t := range r.running {
			t.delivery.Cancel()
			r.queue = append(r.queue, t.message)
		}
		clear(r.running)
	})
}

// Close waits briefly for the server to confirm the last acks and handovers.
func (r *receiver) Close() error {
	select {
	case <-r.life.Done():
	case <-time.After(closeWait):
		r.call(func() {
			r.env.Log.Warn("NATS did not confirm how the last messages ended, and may deliver them again", "stream", r.stream, "messages", len(r.held))
		})
	}
	r.end()
	_, _ = r.deliveries.Unsubscribe(), r.confirmations.Unsubscribe() // they fail only if they have ended already
	return nil
}
