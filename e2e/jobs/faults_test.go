//go:build unix

package jobs

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"qflow/internal/dbtest"
	"qflow/internal/endpointtest"
	"qflow/internal/job"
	"qflow/internal/natstest"
	"qflow/internal/qflowtest"
	"qflow/worker"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed of TestFaults")
	seeds     = flag.Uint64("seeds", 1, "how many seeds TestFaults runs each case with")
	kills     = flag.Int("kills", 4, "how many processes TestFaults kills in each random case")
)

// A trial is one case of the fault test.
type trial struct {
	*site
	random *rand.Rand
	// pool has the keys for push or for pull.
	pool string
	dead int // the cluster's server that is down, or -1
}

// TestFaults runs each case on one server, and on a cluster with two daemons
// whose leading server is killed at the worst moment. The seed picks the points
// of the faults, and whether tasks are pushed or pulled.
func TestFaults(t *testing.T) {
	t.Parallel()
	sites := map[string]func(testing.TB) *site{"server": onServerProcess, "cluster": onCluster, "embedded": embedded}
	for i, c := range []struct {
		name     string
		run      func(*trial)
		embedded bool
	}{
		{"random", (*trial).randomKills, true},
		{"half a plan", (*trial).halfAPlan, false},
		{"deleted rows", (*trial).deletedRows, false},
		{"no daemon", (*trial).noDaemon, true},
		{"outage", (*trial).outage, false},
		{"paused owner", (*trial).pausedOwner, false},
		{"deploy", (*trial).changedRuleset, true},
		{"fatal task", (*trial).fatalTask, false},
		{"long task", (*trial).longTask, false},
		{"kill", (*trial).finalKill, false},
	} {
		for j, where := range []string{"server", "cluster", "embedded"} {
			for seed := *firstSeed; seed < *firstSeed+*seeds && (where != "embedded" || c.embedded); seed++ {
				t.Run(fmt.Sprintf("%s/%s/%d", where, c.name, seed), func(t *testing.T) {
					t.Parallel()
					way := []string{"push", "pull"}[(int(seed)+i+j)%2]
					t.Log("by", way)
					c.run(&trial{sites[where](t), rand.New(rand.NewPCG(seed, uint64(i))), fmt.Sprintf(`"Distribution": %q,`, way), -1})
				})
			}
		}
	}
}

// begin starts the daemons of a flow.
func (t *trial) begin(flow sumFlow) {
	flow.pool += t.pool
	t.deploy(flow.String())
	t.restart()
}

// restart starts the daemons that are missing.
func (t *trial) restart() {
	for len(t.daemons) == 0 || t.cluster != nil && len(t.daemons) < 2 {
		t.daemon()
	}
}

func (t *trial) stopAll(signal syscall.Signal) {
	for len(t.daemons) > 0 {
		t.stop(t.daemons[0], signal)
	}
}

// killServer kills the server of a cluster that leads the jobs' stream, once all three have what it holds.
func (t *trial) killServer() {
	if t.cluster == nil {
		return
	}
	if t.dead >= 0 {
		t.cluster.Servers[t.dead].Start()
	}
	t.until("the journal has three current replicas", func() bool {
		stream, err := t.client.JS.Stream(t.Context(), "QFLOW_JOBS")
		if err != nil || stream.CachedInfo().Cluster.Leader == "" {
			return false
		}
		group := stream.CachedInfo().Cluster
		t.dead, _ = strconv.Atoi(group.Leader[1:])
		return len(group.Replicas) == 2 && group.Replicas[0].Current && group.Replicas[1].Current
	})
	t.cluster.Servers[t.dead].Kill()
}

// halfway submits the job j, and returns when a random part of it is recorded and the rest is running.
func (t *trial) halfway(tasks int) (c *crew, recorded int) {
	recorded = 1 + t.random.IntN(tasks-2)
	c = t.crew(recorded)
	t.submit("j", tasks)
	c.awaitStarted(tasks)
	t.awaitRecorded("j", recorded)
	return c, recorded
}

func (t *trial) wantWholeAndOnce(c *crew, tasks int) {
	t.Helper()
	t.wantWhole("j", tasks)
	c.wantRuns("j", tasks, once)
	t.wantOutputs("done j")
}

func (t *trial) randomKills() {
	const perKill = 60
	tasks := perKill * (*kills + 1)
	t.begin(sumFlow{pool: `"WorkerTimeout": 2,`, ruleset: `"MaxInFlight": 20,`})
	// Tasks beyond the number in the file wait, so that the job outlasts all the kills.
	const script = `n=${task#*:}; until read -r free < free && [ "${n%%,*}" -le "$free" ]; do sleep 0.2; done; echo "$task"`
	workers := []*qflowtest.Process{t.program(script), t.program(script)}
	t.free(0)
	t.submit("j", tasks)

	victims := []string{"daemon", "worker", "server", "both"}
	runsWhenRecorded := map[int]int{}
	for round := range *kills {
		if round%len(victims) == 0 {
			t.random.Shuffle(len(victims), func(a, b int) { victims[a], victims[b] = victims[b], victims[a] })
		}
		victim := victims[round%len(victims)]
		t.free(perKill * (round + 1))
		t.awaitRecorded("j", perKill*round+1+t.random.IntN(perKill/2))
		recorded, runs := t.recorded(tasks), t.programRuns()
		for _, n := range recorded {
			if runsWhenRecorded[n] == 0 {
				runsWhenRecorded[n] = runs[n]
			}
		}
		t.Logf("killing %s with %d recorded", victim, len(recorded))
		if victim == "server" && t.cluster != nil {
			t.killServer()
			continue
		}
		if victim != "worker" {
			t.stop(t.owner("j"), syscall.SIGKILL)
		}
		i := t.random.IntN(len(workers))
		if victim == "worker" || victim == "both" {
			workers[i].Signal(syscall.SIGKILL)
			t.restart()
			workers[i] = t.program(script)
		}
		t.restart()
	}
	t.free(tasks)
	t.wantWhole("j", tasks)
	t.wantOutputs("done j")
	runs := t.programRuns()
	for n, before := range runsWhenRecorded {
		if runs[n] != before {
			t.Errorf("task %d had run %d times when it was recorded, and has now run %d times", n, before, runs[n])
		}
	}
}

func (t *trial) free(upTo int) { t.write("free", fmt.Sprintln(upTo)) }

// recorded lists the numbers whose success is in the journal.
func (t *trial) recorded(tasks int) (numbers []int) {
	report, err := t.store.Show(t.Context(), "j", job.Query{Limit: tasks})
	t.must(err)
	for _, task := range report.Tasks {
		if task.State == "succeeded" {
			numbers = append(numbers, task.Index+1)
		}
	}
	return numbers
}

// The bucket at first has room for only half of the plan, so the kill cannot come too late.
func (t *trial) halfAPlan() {
	const tasks, padding = 20, 30_000
	bucket := jetstream.ObjectStoreConfig{Bucket: "QFLOW_JOBS", Replicas: t.replicas, MaxBytes: tasks * padding / 2}
	_, err := t.client.JS.CreateObjectStore(t.Context(), bucket)
	t.must(err)
	chunks := t.client.Listen("$O.QFLOW_JOBS.C.>")
	var plans, strays atomic.Int64
	t.work(5, func(ctx context.Context, task worker.Task) (worker.Result, error) {
		if len(task.Body) > 0 {
			if !strings.Contains(string(task.Body), fmt.Sprintf(`"Plan":%d,`, plans.Load())) {
				strays.Add(1)
			}
			return echo(ctx, task)
		}
		plan, items := plans.Add(1), make([]string, tasks)
		for i := range items {
			items[i] = fmt.Sprintf(`{"Plan":%d,"Start":%d,"Padding":%q}`, plan, plan*int64(i+1), strings.Repeat("x", padding))
		}
		return worker.Result{Body: []byte("[" + strings.Join(items, ",") + "]")}, nil
	})
	t.begin(sumFlow{ruleset: `"Split": {"Link": "work"},`})
	t.submit("j", tasks)
	owner := t.owner("j")
	for range 1 + t.random.IntN(4) {
		endpointtest.Next(t, chunks)
	}
	t.stop(owner, syscall.SIGKILL)
	bucket.MaxBytes = 0
	_, err = t.client.JS.UpdateObjectStore(t.Context(), bucket)
	t.must(err)
	t.killServer()
	t.restart()
	t.await("j", "it has finished", func(status job.Status) bool { return status.State.Finished() })
	t.wantSum("j", "done", int(plans.Load())*sumTo(tasks), "20/20")
	if strays.Load() > 0 {
		t.Errorf("%d tasks came from a plan that was never stored", strays.Load())
	}
}

// A new split would cut the rows that are left into other parts, and lose those of the recorded tasks.
func (t *trial) deletedRows() {
	const rows, size = 1000, 50
	db := dbtest.SQLite(t)
	db.Run(t, "CREATE TABLE mail (id INTEGER PRIMARY KEY)", "INSERT INTO mail SELECT n FROM "+db.Series(rows))
	parts := 1 + t.random.IntN(rows/size-2)
	permits := make(chan struct{}, rows)
	permit := func(n int) {
		for range n {
			permits <- struct{}{}
		}
	}
	var deletions atomic.Int64
	t.work(rows/size, func(ctx context.Context, task worker.Task) (worker.Result, error) {
		var part struct {
			Where string
			Args  []any
		}
		select {
		case <-permits:
		case <-ctx.Done():
			return worker.Result{}, ctx.Err()
		}
		if err := json.Unmarshal(task.Body, &part); err != nil {
			return worker.Result{}, err
		}
		var sum int
		err := db.QueryRow("SELECT coalesce(sum(id), 0) FROM mail WHERE "+part.Where, part.Args...).Scan(&sum)
		if deletions.Add(1); err == nil {
			_, err = db.Exec("DELETE FROM mail WHERE "+part.Where, part.Args...)
		}
		return worker.Result{Body: fmt.Appendf(nil, `{"Start": %d}`, sum)}, err
	})
	t.deploy(strings.NewReplacer(`"null", "work"]`, `"null", "work", "plan"]`, `"Persister": [`, fmt.Sprintf(`"Persister": [{"Name": "plan",
		"ClassName": "SQLPersister", "LinkName": "plan", "URI": %q, "Operation": "partition", "Table": "mail", "Key": "id", "Size": %d},`, db.URI, size),
	).Replace(sumFlow{ruleset: `"Split": {"Link": "plan"},`, pool: t.pool}.String()))
	t.restart()
	t.submit("j", rows)
	permit(parts)
	t.awaitRecorded("j", parts)
	t.stop(t.owner("j"), syscall.SIGKILL)
	t.killServer()
	t.restart()
	t.owner("j")
	permit(rows - parts)
	t.wantSum("j", "done", sumTo(rows), "20/20")
	if left := db.Int(t, "SELECT count(*) FROM mail"); left != 0 || deletions.Load() != rows/size {
		t.Errorf("%d rows are left after %d deletions", left, deletions.Load())
	}
}

func (t *trial) noDaemon() {
	t.begin(sumFlow{})
	c, _ := t.halfway(20)
	t.stopAll(syscall.SIGKILL)
	t.killServer()
	c.allow(all)
	c.awaitFinished(20)
	t.restart()
	t.wantWholeAndOnce(c, 20)
}

// The store is away for longer than a lease, which is no reason to take the job from its owner.
func (t *trial) outage() {
	t.begin(sumFlow{})
	if len(t.daemons) == 1 {
		t.daemon()
	}
	c, recorded := t.halfway(20)
	// A server that dies just after a pull forgets it, and those tasks may then run twice.
	time.Sleep(job.Heartbeat)
	owner, down := t.owner("j"), []*natstest.Server{t.server}
	if t.cluster != nil {
		down = t.cluster.Servers[:2]
	}
	for _, server := range down {
		server.Kill()
	}
	c.allow(recorded + 1)
	time.Sleep(job.LeaseTime + job.Heartbeat)
	down[0].Start()
	t.awaitRecorded("j", recorded+1)
	c.allow(all)
	if t.wantWholeAndOnce(c, 20); t.owner("j") != owner {
		t.Error("the job was taken over")
	}
}

func (t *trial) pausedOwner() {
	t.begin(sumFlow{})
	if len(t.daemons) == 1 {
		t.daemon()
	}
	c, recorded := t.halfway(20)
	paused := t.owner("j")
	paused.Signal(syscall.SIGSTOP)
	c.allow(recorded + 1) // its result waits in the paused daemon's socket
	t.killServer()
	t.await("j", "the other daemon has it", func(status job.Status) bool { return !runs(paused, status) && status.Succeeded > recorded })
	paused.Signal(syscall.SIGCONT)
	paused.Await("the job was taken over")
	c.allow(all)
	t.wantWhole("j", 20)
	// The lease can end just before the workers give the paused daemon up. Then
	// the tasks that are still running are not adopted, and run again.
	c.wantRuns("j", recorded, once)
	t.wantOutputs("done j")

	var writers []bool // for each stretch of the journal, whether the paused daemon wrote it
	for _, entry := range t.journal() {
		var status job.Status
		t.must(json.Unmarshal([]byte(entry.Header.Get("Qflow-Head")), &status))
		writers = slices.Compact(append(writers, runs(paused, status)))
	}
	if !slices.Equal(writers, []bool{false, true, false}) {
		t.Errorf("the paused daemon wrote after it was replaced: %v", writers)
	}
}

func (t *trial) changedRuleset() {
	t.begin(sumFlow{})
	c, _ := t.halfway(20)
	t.submit("waiting", 4)
	t.killServer()
	t.deploy(sumFlow{ruleset: `"Split": {"Range": {"From": 1, "To": "##n##", "Size": 2}},`, pool: t.pool}.String())
	for _, old := range slices.Clone(t.daemons) {
		t.stop(old, syscall.SIGTERM)
		t.restart()
	}
	t.owner("j")
	t.submit("new", 4)
	c.allow(all)
	t.wantWhole("j", 20)
	c.wantRuns("j", 20, once)
	t.wantWhole("waiting", 4)
	t.wantSum("new", "done", 1+3, "2/2")
	t.wantOutputs("done j", "done waiting", "done new")
}

func (t *trial) fatalTask() {
	const tasks = 12
	fatal := 1 + t.random.IntN(tasks)
	t.begin(sumFlow{pool: `"WorkerTimeout": 1.5,`})
	t.submit("j", tasks)
	t.owner("j")
	t.killServer()
	script := fmt.Sprintf(`case $task in *:%d,*) kill -9 $PPID;; *) echo "$task";; esac`, fatal)
	for deaths := 0; !t.status("j").State.Finished(); deaths++ {
		t.program(script)
		t.until("the worker has died, or the job has finished", func() bool {
			return t.programRuns()[fatal] > deaths || t.status("j").State.Finished()
		})
	}
	t.wantSum("j", "failure", sumTo(tasks)-fatal, "11/12")
	t.job(0, "show j --failed", "used up its 5 failovers")
	t.wantOutputs("failed j")
	// A takeover begins the count of failovers anew, and a cluster may well see one.
	if runs := t.programRuns()[fatal]; runs < 6 || runs > 6 && t.cluster == nil {
		t.Errorf("the fatal task ran %d times", runs)
	}
}

func (t *trial) longTask() {
	const workerTimeout = 3 * time.Second
	t.begin(sumFlow{pool: fmt.Sprintf(`"WorkerTimeout": "%v",`, workerTimeout)})
	c, _ := t.halfway(5)
	t.killServer()
	time.Sleep(3 * workerTimeout) // the length of the tasks
	c.allow(all)
	t.wantWholeAndOnce(c, 5)
}

func (t *trial) finalKill() {
	t.begin(sumFlow{job: `"MaxRetry": 3, "RetryInterval": 0`})
	c, recorded := t.halfway(20)
	c.locked(func() { c.stubborn = true })
	t.job(0, "kill j", "killed")
	t.killServer()
	c.awaitCancelled(20 - recorded)
	c.allow(all)
	c.awaitFinished(20)
	t.stopAll(syscall.SIGKILL)
	t.restart()
	t.submit("next", 3) // it would wait behind the killed job, had that come back
	t.wantWhole("next", 3)
	if status := t.status("j"); status.State != job.Killed || status.Run != 1 || status.Succeeded != recorded {
		t.Errorf("the killed job is now %+v", status)
	}
	c.wantRuns("j", 20, once)
	t.wantOutputs("done next")
}
