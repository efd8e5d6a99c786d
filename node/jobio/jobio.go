// Package jobio keeps a flow's jobs in NATS JetStream, and runs this daemon's share of them.
package jobio

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/time/rate"

	"qflow/internal/await"
	"qflow/internal/job"
	"qflow/node"
	"qflow/node/natsio"
)

// Store returns the job store on the hub's connection, for a flow's RunOptions.
// It touches no server unless the flow has a ruleset with a Job.
func Store(hub *natsio.Hub) node.JobStore { return store{hub} }

type store struct{ hub *natsio.Hub }

// A coordinator is one engine's part in its flow's jobs.
type coordinator struct {
	conn  *nats.Conn
	store *job.Store
	owner *job.Owner
	env   *node.Env
	nodes map[string]*node.Node

	ctx       context.Context // ends on Close
	cancel    context.CancelFunc
	closeOnce sync.Once
	loops     sync.WaitGroup
	// leaving is closed when the runs are to pause, and left when they are to end.
	leaving, left chan struct{}
	handOnOnce    sync.Once
	runs          sync.WaitGroup

	submissions chan *submission
	changed     await.Signal // asks for a look at the board

	mu      sync.Mutex
	board   board
	waiters map[string][]*submission // by the key of their job
	closed  bool
}

func (s store) Open(ctx context.Context, env *node.Env) (node.Coordinator, error) {
	conn, err := s.hub.Conn(ctx, env.NATS)
	if err != nil {
		return nil, err
	}
	c := &coordinator{
		conn: conn, env: env, nodes: map[string]*node.Node{}, leaving: make(chan struct{}), left: make(chan struct{}),
		submissions: make(chan *submission, mostSubmissions), changed: await.NewSignal(),
		board: board{byID: map[string]*known{}, running: map[string]*run{}}, waiters: map[string][]*submission{},
	}
	if c.store, err = job.New(conn); err != nil {
		return nil, err
	}
	if err := c.store.Create(ctx); err != nil {
		return nil, err
	}
	if c.owner, err = c.store.NewOwner(); err != nil {
		return nil, err
	}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	c.loops.Go(c.storeSubmissions)
	return c, nil
}

func (c *coordinator) Serve(nodes []*node.Node) {
	for _, n := range nodes {
		c.nodes[n.Name()] = n
	}
	c.loops.Go(c.watch)
	c.loops.Go(c.schedule)
	c.loops.Go(c.trimHistory)
	c.loops.Go(c.repeatKills)
}

// watch keeps the board up to date.
func (c *coordinator) watch() {
	complaints := rate.Sometimes{Interval: time.Minute}
	for ; c.ctx.Err() == nil; _ = await.Sleep(c.ctx, time.Second) {
		err := c.store.Watch(c.ctx, c)
		if errors.Is(err, job.ErrNotFound) {
			c.env.Log.Error("the jobs' stream has been deleted, and is made anew")
			err = c.store.Create(c.ctx)
		}
		if err != nil && c.ctx.Err() == nil {
			complaints.Do(func() { c.env.Log.Error("cannot follow the jobs, and will keep trying", "cause", err) })
		}
	}
}

const (
	// drainTime is how long a daemon that stops waits for the tasks that are
	// out. A longer wait would keep the job from the daemon that takes over.
	drainTime = 5 * time.Second
	// releaseTime bounds the last appends. Without them the job is claimed a little later.
	releaseTime = 2 * time.Second
)

func (c *coordinator) HandOn(ctx context.Context) {
	c.handOnOnce.Do(func() { c.handOn(ctx) })
}

func (c *coordinator) handOn(ctx context.Context) {
	c.mu.Lock()
	close(c.leaving)
	c.mu.Unlock()
	ended := await.Group(&c.runs)
	select {
	case <-ended:
	case <-ctx.Done():
	case <-time.After(drainTime):
	}
	close(c.left)
	select {
	case <-ended:
	case <-time.After(releaseTime):
	}
}

func isClosed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}

func (c *coordinator) Close() {
	c.closeOnce.Do(func() {
		c.mu.Lock()
		c.closed = true
		close(c.submissions)
		c.mu.Unlock()
		c.cancel()
		c.runs.Wait()
		c.loops.Wait()
		c.owner.Close()
		c.dismissWaiters()
	})
}
