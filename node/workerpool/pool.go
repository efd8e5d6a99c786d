package workerpool

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"qflow/internal/await"
	"qflow/internal/blob"
	"qflow/internal/runner"
	"qflow/internal/workwire"
	"qflow/node"
	"qflow/worker"
)

const (
	// rollCallTime is how long the other workers get, once one has answered.
	rollCallTime = 50 * time.Millisecond
	// returnTime is how long workers may take to find a server that has just started.
	returnTime = 2500 * time.Millisecond
	// A daemon that stood still for pauseTime sends nothing for as long again:
	// its jobs may have new owners, and must first find that out.
	pauseTime = 3 * time.Second
	// mostTransfers bounds the large values that are on their way at once.
	mostTransfers = 4
)

// A pool is an open WorkerPool. It is one of the pool's daemons in the protocol.
type pool struct {
	*settings
	id       string
	conn     *nats.Conn
	js       jetstream.JetStream
	bucket   *blob.Store
	env      *node.Env
	log      *slog.Logger
	interval time.Duration // between probes
	send     await.Signal

	ctx           context.Context // ends on Close
	cancel        context.CancelFunc
	subscriptions []*nats.Subscription
	stopOwnWorker func()
	loops         sync.WaitGroup
	transfers     sync.WaitGroup
	transferSlots chan struct{}

	mu      sync.Mutex
	room    int // in one message
	backlog backlog
	members map[string]*member
	ring    []*member // those that have told their status, in order of joining
	turn    int
	// orphans are the workers that hold other daemons' tasks, by the tasks' ids.
	orphans map[string]*member
	// impatient are the tasks that no node will cancel, with the time at which each fails.
	impatient map[*task]time.Time
	// objects are the open tasks' values in the bucket.
	objects       map[string]bool
	queue         *queue // nil for push
	ticket, round uint64
	out           int // tasks at workers or in the queue
	deaths        int
	opened        time.Time
	ticked        time.Time
	holdUntil     time.Time
	complained    time.Time
	closed        bool
	// endings are the deliveries to end once the lock is released.
	endings []ending
}

func newPool(s *settings, conn *nats.Conn, env *node.Env) (*pool, error) {
	js, err := jetstream.New(conn)
	if err != nil {
		return nil, err
	}
	p := &pool{
		settings: s, id: workwire.NewID(), conn: conn, js: js, bucket: s.name.Bucket(js, s.replicas), env: env,
		log: env.Log.With("pool", s.name), interval: min(workwire.MaxProbeInterval, s.workerTimeout/5),
		send: await.NewSignal(), transferSlots: make(chan struct{}, mostTransfers),
		room: blob.Room(conn), members: map[string]*member{}, orphans: map[string]*member{},
		impatient: map[*task]time.Time{}, objects: map[string]bool{}, opened: time.Now(), ticked: time.Now(),
	}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	if s.distribution == pull {
		p.queue = newQueue(p)
	}
	return p, nil
}

func (p *pool) open(ctx context.Context) error {
	hearers := map[string]nats.MsgHandler{p.name.Daemon(p.id): p.hear, p.name.Daemons(): p.hear}
	if p.queue != nil {
		if err := p.queue.open(ctx); err != nil {
			return err
		}
		hearers[p.queue.receipts+"*"] = p.queue.hearReceipt
		p.loops.Go(p.queue.watch)
	}
	for subject, hear := range hearers {
		subscription, err := p.conn.Subscribe(subject, hear)
		if err != nil {
			return err
		}
		p.subscriptions = append(p.subscriptions, subscription)
	}
	p.loops.Go(p.serve)
	if p.command != nil {
		p.takePart()
	}
	p.callRoll(ctx)
	openPools.Store(p, nil)
	return nil
}

// takePart makes this daemon a worker like any other.
func (p *pool) takePart() {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		// The flow has had its grace by the time that the pool closes.
		config := worker.Config{Pool: string(p.name), Concurrency: p.concurrency, Grace: time.Millisecond, Log: slog.New(faultsOnly{p.env.Log.Handler()})}
		if err := worker.Run(ctx, p.conn, config, runner.PerTask(p.command.Fill, p.env.Dir, p.log)); err != nil {
			p.log.Error("the daemon's own worker has ended", "cause", err)
		}
	})
	p.stopOwnWorker = func() {
		cancel()
		running.Wait()
	}
}

// faultsOnly keeps the worker's "ready" from a log in which that word says that
// the daemon takes messages. The pool logs that it has joined.
type faultsOnly struct{ slog.Handler }

func (h faultsOnly) Enabled(ctx context.Context, level slog.Level) bool {
	return level >= slog.LevelWarn && h.Handler.Enabled(ctx, level)
}

func (h faultsOnly) WithAttrs(attrs []slog.Attr) slog.Handler {
	return faultsOnly{h.Handler.WithAttrs(attrs)}
}

// callRoll learns what the workers hold before any task is sent, so that none
// is run again which could be adopted.
func (p *pool) callRoll(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, workwire.MaxProbeInterval)
	defer cancel()
	if _, err := p.conn.RequestWithContext(ctx, p.name.Workers(), workwire.Frame(p.id, workwire.Hello)); err != nil {
		return
	}
	for complete := false; !complete && ctx.Err() == nil; {
		time.Sleep(rollCallTime)
		p.mu.Lock()
		complete = len(p.ring) > 0 && len(p.ring) == len(p.members)
		p.mu.Unlock()
	}
}

// serve is the one goroutine that sends.
func (p *pool) serve() {
	ticker := time.NewTicker(p.interval)
	defer ticker.Stop()
	var batch workwire.Batch
	for {
		due := false
		select {
		case <-p.send:
		case <-ticker.C:
			due = true
		case <-p.ctx.Done():
			return
		}
		connected, now := p.conn.IsConnected(), time.Now()
		p.mu.Lock()
		if now.Sub(p.ticked) > pauseTime {
			p.ticked, p.holdUntil = now, now.Add(pauseTime)
		}
		if due {
			p.tick(now, connected)
		}
		if connected {
			p.dispatch(now, &batch)
		}
		p.collectOutboxes(&batch)
		p.unlock()
		batch.Publish(p.conn)
	}
}

// tick counts silence in ticks, not in time, so that no worker is blamed for
// this daemon's own pause or lost connection.
func (p *pool) tick(now time.Time, connected bool) {
	p.ticked = now
	if connected {
		p.room = blob.Room(p.conn)
	}
	for _, m := range p.members {
		if !connected {
			m.silence = 0
		} else if m.silence++; time.Duration(m.silence)*p.interval > p.workerTimeout {
			p.remove(m, true)
		}
		m.outbox.Room = p.room
		m.pace.tick(now)
	}
	if p.queue != nil {
		p.queue.pace.tick(now)
	}
	p.timeOut(now)
	p.probeAll()
}

func (p *pool) collectOutboxes(batch *workwire.Batch) {
	for _, m := range p.members {
		if !m.outbox.Empty() {
			p.sayCollected(m)
			m.outbox.MoveTo(batch)
		}
	}
}

// Close tells the workers that this daemon has left. They finish what was not
// cancelled, and keep the results for the daemon that takes over.
func (p *pool) Close() error {
	openPools.Delete(p)
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	p.cancel()
	p.loops.Wait()
	for _, subscription := range p.subscriptions {
		_ = subscription.Unsubscribe()
	}
	var batch workwire.Batch
	p.mu.Lock()
	for _, m := range p.members {
		p.sayCollected(m)
		m.outbox.Say(workwire.Bye, 0)
	}
	p.collectOutboxes(&batch)
	for object := range p.objects {
		p.discard(object)
	}
	p.mu.Unlock()
	batch.Publish(p.conn)
	if p.conn.IsConnected() {
		if p.queue != nil {
			p.queue.purge()
		}
		_ = p.conn.FlushTimeout(time.Second)
	}
	if p.stopOwnWorker != nil {
		p.stopOwnWorker()
	}
	p.transfers.Wait()
	return nil
}
