package natsio

import (
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/time/rate"

	"qflow/xqueue"
)

const (
	// settleTime is how long after a reconnect the other clients of a restarted
	// server may still be away. By default they try every two seconds.
	settleTime = 5 * time.Second
	// retryWait is the pause between tries to send what an outage held up.
	retryWait = 100 * time.Millisecond
	// ioTimeout bounds a write to the server, and the wait for it to confirm one.
	ioTimeout = 10 * time.Second
)

// A session is a hub's connection, and what its endpoints share.
type session struct {
	conn   *nats.Conn
	log    *slog.Logger
	lost   chan<- error
	server atomic.Pointer[string]

	inbox     inbox
	held      heldAnswers
	discovery discovery
	// encoders are shared by the persisters, since a fan-out gives each the same properties.
	encoders sync.Pool
	drops    sync.Map // *nats.Subscription to its *dropCounter

	outages atomic.Uint32
	// settled is when the last outage is over for all clients, on the clock of [now].
	settled atomic.Int64
}

var processStart = time.Now()

// now reads the monotonic clock alone, at half the cost of [time.Now].
func now() time.Duration { return time.Since(processStart) }

func newSession(o Options, lost chan<- error) *session {
	s := &session{log: o.Log, lost: lost}
	s.inbox.init(s)
	s.held.session = s
	s.discovery = discovery{session: s, version: o.Version, services: map[string]*service{}}
	s.encoders.New = newEncoder
	return s
}

func (s *session) options() []nats.Option {
	// Each of these can come as often as messages or attempts do.
	faults, refusals := &rate.Sometimes{First: 10, Interval: time.Second}, &rate.Sometimes{Interval: 30 * time.Second}
	return []nats.Option{
		nats.Name("qflow"),
		nats.MaxReconnects(-1),
		nats.IgnoreAuthErrorAbort(), // a credentials file may be renewed
		nats.ReconnectWait(reconnectWait),
		nats.ReconnectBufSize(-1),
		nats.WriteBufferSize(256 << 10), // fewer system calls for large bodies; small ones never wait for it to fill
		nats.PingInterval(ioTimeout),
		nats.FlusherTimeout(ioTimeout),
		nats.ReconnectOnFlusherError(),
		nats.NoCallbacksAfterClientClose(),
		nats.DisconnectErrHandler(func(_ *nats.Conn, err error) {
			s.settled.Store(int64(1<<63 - 1))
			s.outages.Add(1)
			s.log.Warn("disconnected from NATS", "cause", err)
		}),
		nats.ReconnectErrHandler(func(_ *nats.Conn, err error) {
			refusals.Do(func() { s.log.Warn("cannot reconnect to NATS yet", "cause", err) })
		}),
		nats.ReconnectHandler(func(conn *nats.Conn) {
			s.settled.Store(int64(now() + settleTime))
			s.noteServer(conn)
			s.log.Info("reconnected to NATS", "server", *s.server.Load())
		}),
		nats.ClosedHandler(func(conn *nats.Conn) {
			err := fmt.Errorf("the NATS server closed the connection for good: %w", conn.LastError())
			s.log.Error(err.Error())
			select {
			case s.lost <- err:
			default:
			}
		}),
		nats.ErrorHandler(func(_ *nats.Conn, sub *nats.Subscription, err error) {
			if counter, counted := s.drops.Load(sub); counted && errors.Is(err, nats.ErrSlowConsumer) {
				counter.(*dropCounter).watch()
				return
			}
			faults.Do(func() { s.log.Error("NATS reports a fault", "cause", err) })
			if subject, denied := deniedSubject(err, "Publish"); denied {
				for _, p := range s.inbox.openPersisters() {
					p.deny(subject)
				}
			}
		}),
	}
}

func (s *session) noteServer(conn *nats.Conn) {
	if server, _ := redact(conn.ConnectedUrl()); server != "" {
		s.server.Store(&server)
	}
}

// settling reports whether a subject without a subscriber may only be waiting
// for that subscriber to reconnect too.
func (s *session) settling() bool { return int64(now()) < s.settled.Load() }

// isOutage reports whether a publish sent nothing because the connection is down.
func isOutage(err error) bool { return errors.Is(err, nats.ErrReconnectBufExceeded) }

// deniedSubject returns the subject that an error says the user lacks a permission for.
func deniedSubject(err error, action string) (subject string, denied bool) {
	if !errors.Is(err, nats.ErrPermissionViolation) {
		return "", false
	}
	_, rest, _ := strings.Cut(err.Error(), action+" to ")
	quoted, _ := strconv.QuotedPrefix(rest)
	subject, err = strconv.Unquote(quoted)
	return subject, err == nil
}

// subscribe returns once the server has the subscription, unless the connection
// is down. What the client drops of it is logged, and passed to dropped.
func (s *session) subscribe(subject, queue string, budget *xqueue.Budget, handle nats.MsgHandler, dropped func(int64)) (*nats.Subscription, error) {
	sub, err := s.conn.QueueSubscribe(subject, queue, handle)
	if err == nil {
		err = limitBacklog(sub, budget)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot subscribe to %s: %w", subject, err)
	}
	s.drops.Store(sub, &dropCounter{sub: sub, log: s.log, add: dropped})
	if s.conn.IsConnected() && s.conn.FlushTimeout(ioTimeout) == nil {
		if refused, _ := deniedSubject(s.conn.LastError(), "Subscription"); refused == subject {
			s.unsubscribe(sub)
			return nil, fmt.Errorf("the NATS user may not subscribe to %s: grant it that permission", subject)
		} else if errors.Is(s.conn.LastError(), nats.ErrMaxSubscriptionsExceeded) {
			s.unsubscribe(sub)
			return nil, fmt.Errorf("cannot subscribe to %s: the server allows no more subscriptions (max_subscriptions)", subject)
		}
	}
	return sub, nil
}

func (s *session) unsubscribe(sub *nats.Subscription) {
	_ = sub.Unsubscribe() // it fails only if the subscription has ended already
	s.drops.Delete(sub)
}

func (s *session) close() (err error) {
	s.held.finish()
	if s.conn.IsConnected() {
		if err = s.conn.FlushTimeout(ioTimeout); err != nil {
			err = fmt.Errorf("NATS did not confirm the last messages: %w", err)
		}
	}
	s.conn.Close()
	return err
}

// A dropCounter follows what the client drops of a subscription that is behind.
// The client reports only the first message of a run.
type dropCounter struct {
	sub *nats.Subscription
	log *slog.Logger
	add func(int64)

	mu       sync.Mutex
	counted  int
	watching bool
}

func (c *dropCounter) watch() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.watching {
		c.count()
	}
}

// count runs each second, until the subscription has caught up.
func (c *dropCounter) count() {
	total, err := c.sub.Dropped()
	if c.watching = err == nil && total > c.counted; !c.watching {
		return
	}
	c.add(int64(total - c.counted))
	c.log.Error("the NATS client dropped messages that came faster than they were read", "subject", c.sub.Subject, "dropped", total-c.counted)
	c.counted = total
	time.AfterFunc(time.Second, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.count()
	})
}
