package worker

import (
	"context"
	"log/slog"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"qflow/internal/await"
	"qflow/internal/blob"
	"qflow/internal/natswire"
	"qflow/internal/workwire"
)

const (
	tickInterval  = 250 * time.Millisecond
	helloInterval = time.Second
	// lastWait bounds a leaving worker's wait for results to be collected, and
	// then its wait for cancelled handlers.
	lastWait = 5 * time.Second
)

// A worker is the state of one [Run].
type worker struct {
	id, host    string
	pool        workwire.Pool
	concurrency int
	grace       time.Duration
	handler     Handler
	base        context.Context // has the caller's values, and never ends
	conn        *nats.Conn
	js          jetstream.JetStream
	log         *slog.Logger
	send        await.Signal
	background  sync.WaitGroup

	mu      sync.Mutex
	room    int // in one message
	bucket  *blob.Store
	daemons map[string]*daemon
	// line holds the waiting tasks in order, and some that were dropped since.
	line             []*task
	waiting, running int
	alone            bool // the running task must have no other beside it
	done, failed     uint64
	leaving          bool
	puller           puller
	reconnects       uint64
	reconnected      time.Time
	nextHello        time.Time
	complained       time.Time
}

func newWorker(ctx context.Context, conn *nats.Conn, config Config, handler Handler) (*worker, error) {
	js, err := jetstream.New(conn)
	host, _ := os.Hostname()
	id := workwire.NewID()
	if short, _, _ := strings.Cut(host, "."); workwire.CheckName(short+"-"+id) == nil {
		id = short + "-" + id
	}
	return &worker{
		id: id, host: host, pool: workwire.Pool(config.Pool), concurrency: config.Concurrency, grace: config.Grace,
		handler: handler, base: context.WithoutCancel(ctx), conn: conn, js: js,
		log: config.Log.With("pool", config.Pool, "worker", id), send: await.NewSignal(),
		room: blob.Room(conn), daemons: map[string]*daemon{}, reconnects: conn.Stats().Reconnects,
		puller: puller{held: map[*parcel]bool{}},
	}, err
}

// serve is the one goroutine that sends.
func (w *worker) serve(ctx context.Context) error {
	hearers := map[string]nats.MsgHandler{w.pool.Worker(w.id): w.hear, w.pool.Workers(): w.greet, natswire.CancelSubject: w.cancelJob}
	for subject, hear := range hearers {
		subscription, err := w.conn.Subscribe(subject, hear)
		if err != nil {
			return err
		}
		defer func() { _ = subscription.Unsubscribe() }()
	}
	defer w.leave()
	w.tick(time.Now())
	_ = w.conn.FlushTimeout(time.Second) // without a connection, it joins once that is back
	w.log.Info("ready", "concurrency", w.concurrency)

	ticker := time.NewTicker(tickInterval)
	defer ticker.Stop()
	var batch workwire.Batch
	var graceEnds, idleSince time.Time
	for stop := ctx.Done(); ; {
		select {
		case <-w.send:
			runtime.Gosched() // quick tasks that end meanwhile share the write
		case <-ticker.C:
			if w.conn.IsClosed() {
				return nats.ErrConnectionClosed
			}
			w.tick(time.Now())
		case <-stop:
			stop, graceEnds = nil, time.Now().Add(w.grace)
			w.beginLeaving()
		}
		w.flush(&batch)
		if graceEnds.IsZero() {
			continue
		}
		running, uncollected := w.unfinished()
		if running > 0 && time.Now().Before(graceEnds) {
			continue
		}
		if idleSince.IsZero() {
			idleSince = time.Now()
			w.giveBackAll(waiting, started)
			w.flush(&batch)
		}
		if uncollected == 0 || time.Since(idleSince) > lastWait {
			return nil
		}
	}
}

func (w *worker) flush(batch *workwire.Batch) {
	w.mu.Lock()
	for _, d := range w.daemons {
		d.outbox.MoveTo(batch)
	}
	w.pull(batch)
	w.mu.Unlock()
	batch.Publish(w.conn)
}

func (w *worker) tick(now time.Time) {
	w.mu.Lock()
	w.noteReconnect(now)
	w.room = blob.Room(w.conn)
	w.expire(now)
	w.tickPuller(now)
	w.line = slices.DeleteFunc(w.line, func(t *task) bool { return t.state != waiting })
	hello := !now.Before(w.nextHello) && w.conn.IsConnected()
	if hello {
		w.nextHello = now.Add(helloInterval)
	}
	w.mu.Unlock()
	if hello {
		_ = w.conn.Publish(w.pool.Daemons(), workwire.Frame(w.id, workwire.Hello))
	}
}

// noteReconnect stops trusting what the daemons said before: the server may
// have been inside one of them.
func (w *worker) noteReconnect(now time.Time) {
	if reconnects := w.conn.Stats().Reconnects; reconnects != w.reconnects {
		w.reconnects, w.reconnected, w.nextHello = reconnects, now, now
		w.puller.asked = nil
		for _, d := range w.daemons {
			d.doubted = true
		}
	}
}

// greet answers a new daemon's roll call.
func (w *worker) greet(m *nats.Msg) {
	sender, err := new(workwire.Reader).Open(m.Data)
	if err != nil {
		return
	}
	_ = w.conn.Publish(w.pool.Daemon(sender), workwire.Frame(w.id, workwire.Hello))
	if m.Reply != "" {
		_ = m.Respond(nil)
	}
}

func (w *worker) beginLeaving() {
	w.mu.Lock()
	w.leaving = true
	w.tellAll()
	w.log.Info("stopping", "running", w.running)
	w.mu.Unlock()
	w.giveBackAll(waiting)
}

func (w *worker) giveBackAll(states ...state) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, d := range w.daemons {
		for _, s := range states {
			w.giveBackThose(d, s)
		}
	}
}

// unfinished counts the tasks that somebody may still want.
func (w *worker) unfinished() (running, uncollected int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, d := range w.daemons {
		for _, t := range d.tasks {
			if t.state == started {
				running++
			} else if !d.left {
				uncollected++
			}
		}
	}
	return running, uncollected
}

func (w *worker) leave() {
	w.mu.Lock()
	w.leaving = true
	for _, d := range w.daemons {
		w.forget(d)
		d.outbox.Say(workwire.Bye, 0)
	}
	w.mu.Unlock()
	var batch workwire.Batch
	w.flush(&batch)
	if w.conn.IsConnected() {
		_ = w.conn.FlushTimeout(time.Second)
	}
	select {
	case <-await.Group(&w.background):
	case <-time.After(lastWait):
		w.log.Warn("leaving without waiting for a handler that ignores its context")
	}
}
