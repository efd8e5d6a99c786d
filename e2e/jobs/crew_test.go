//go:build unix

package jobs

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync"

	"qflow/internal/qflowtest"
	"qflow/worker"
)

// work runs a worker in the test's process.
func (s *site) work(concurrency int, handler worker.Handler) {
	ctx, cancel := context.WithCancel(context.Background())
	conn := s.dial()
	var running sync.WaitGroup
	running.Go(func() {
		config := worker.Config{Pool: "p", Concurrency: concurrency, Grace: 1, Log: slog.New(slog.DiscardHandler)}
		if err := worker.Run(ctx, conn, config, handler); ctx.Err() == nil {
			s.Errorf("a worker has ended: %v", err)
		}
	})
	s.Cleanup(func() {
		cancel()
		conn.Close() // or it would wait for a daemon that may be gone
		running.Wait()
	})
}

func echo(_ context.Context, task worker.Task) (worker.Result, error) {
	return worker.Result{Body: task.Body}, nil
}

func numberOf(body []byte) int {
	var part struct{ Start int }
	_ = json.Unmarshal(body, &part) // 0 is no task's number
	return part.Start
}

// A crew is two workers that echo tasks as far as the test lets them, and keep count.
type crew struct {
	*site
	mu      sync.Mutex
	changed chan struct{}
	// Tasks with numbers up to free may finish, and those in broken fail.
	free   int
	broken map[int]bool
	// stubborn tasks go on when they are cancelled.
	stubborn bool

	started             []worker.Task
	finished, cancelled int
}

const all = 1 << 30

func (s *site) crew(free int, broken ...int) *crew {
	c := &crew{site: s, changed: make(chan struct{}), free: free}
	c.breaks(broken...)
	s.work(100, c.handle)
	s.work(100, c.handle)
	s.Cleanup(func() { c.allow(all) })
	return c
}

func (c *crew) locked(do func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	do()
}

func (c *crew) allow(free int) {
	c.locked(func() {
		close(c.changed)
		c.free, c.changed = free, make(chan struct{})
	})
}

func (c *crew) breaks(numbers ...int) {
	c.locked(func() {
		c.broken = map[int]bool{}
		for _, n := range numbers {
			c.broken[n] = true
		}
	})
}

func (c *crew) handle(ctx context.Context, task worker.Task) (worker.Result, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.started = append(c.started, task)
	n := numberOf(task.Body)
	for cancelled := ctx.Done(); n > c.free; {
		changed := c.changed
		c.mu.Unlock()
		select {
		case <-changed:
			c.mu.Lock()
		case <-cancelled:
			c.mu.Lock()
			if c.cancelled, cancelled = c.cancelled+1, nil; !c.stubborn {
				return worker.Result{}, ctx.Err()
			}
		}
	}
	if c.finished++; c.broken[n] {
		return worker.Result{}, errors.New("out of order")
	}
	return echo(ctx, task)
}

func (c *crew) awaitCount(what string, count func() int, n int) {
	c.Helper()
	c.until(fmt.Sprintf("%d tasks have %s", n, what), func() (reached bool) {
		c.locked(func() { reached = count() >= n })
		return reached
	})
}

func (c *crew) awaitStarted(n int) {
	c.Helper()
	c.awaitCount("started", func() int { return len(c.started) }, n)
}

func (c *crew) awaitFinished(n int) {
	c.Helper()
	c.awaitCount("finished", func() int { return c.finished }, n)
}

func (c *crew) awaitCancelled(n int) {
	c.Helper()
	c.awaitCount("been cancelled", func() int { return c.cancelled }, n)
}

// tasks are those that have started, in order.
func (c *crew) tasks() (started []worker.Task) {
	c.locked(func() { started = c.started })
	return started
}

// wantRuns checks how often the tasks of a job have started, from number 1 on.
func (c *crew) wantRuns(id string, n int, want func(number int) int) {
	c.Helper()
	got := map[int]int{}
	for _, task := range c.tasks() {
		if task.Properties.Get("job") == id {
			got[numberOf(task.Body)]++
		}
	}
	for number := 1; number <= n; number++ {
		if got[number] != want(number) {
			c.Errorf("task %d of job %s ran %d times, want %d", number, id, got[number], want(number))
		}
	}
}

func once(int) int { return 1 }

// program starts a worker process. Its shell script has the task in $task, and has been noted for [site.programRuns].
func (s *site) program(script string, flags ...string) *qflowtest.Process {
	args := append([]string{"worker", "--pool", "p", "--nats", s.url}, flags...)
	p := s.start(append(args, "--", "sh", "-c", `read -r task; echo "$task" >> runs; `+script)...)
	p.Await("ready")
	return p
}

// programRuns counts the starts of each number.
func (s *site) programRuns() map[int]int {
	lines, _ := os.ReadFile(s.path("runs")) // there is none before the first
	counts := map[int]int{}
	for line := range strings.Lines(string(lines)) {
		counts[numberOf([]byte(line))]++
	}
	return counts
}
