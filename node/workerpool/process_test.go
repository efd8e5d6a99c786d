//go:build unix

package workerpool_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"qflow/internal/natstest"
	"qflow/internal/qflowtest"
	"qflow/xqueue"
)

const quickDeath = `, "WorkerTimeout": "1s"`

// A workshop is a folder in which worker processes run a shell script. The
// script's body is the task's id, in $id.
type workshop struct {
	*rig
	dir string
}

func (r *rig) workshop() workshop { return workshop{r, r.TempDir()} }

// gated notes each run and its process id, and echoes the task once there is a file named open.
const gated = `echo $$ > "$id.pid"; echo "$id" >> runs; until [ -e open ]; do sleep 0.05; done; printf %s "$id"`

func (w workshop) start(script string, flags ...string) *qflowtest.Process {
	args := append(append([]string{"worker", "--pool", poolName, "--nats", w.url}, flags...), "--", "sh", "-c", "id=$(cat); "+script)
	cmd := exec.Command(qflowtest.Binary(w), args...)
	cmd.Dir, cmd.Env = w.dir, append(os.Environ(), "TMPDIR="+w.dir)
	p := qflowtest.StartCommand(w, cmd)
	p.Await("ready")
	return p
}

func (w workshop) read(name string) string {
	content, _ := os.ReadFile(filepath.Join(w.dir, name))
	return strings.TrimSpace(string(content))
}

func (w workshop) open() { w.must(os.WriteFile(filepath.Join(w.dir, "open"), nil, 0o600)) }

func (w workshop) awaitRuns(n int) {
	w.Helper()
	w.until(fmt.Sprintf("there were %d runs", n), func() bool { return len(strings.Fields(w.read("runs"))) == n })
}

func (w workshop) pid(name string) int {
	w.Helper()
	pid, err := strconv.Atoi(w.read(name + ".pid"))
	w.must(err)
	return pid
}

func (w workshop) awaitGone(name string) {
	w.Helper()
	pid := w.pid(name)
	w.until(name+" has ended", func() bool {
		state, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid)) // nobody may reap it in a container
		return syscall.Kill(pid, 0) != nil || strings.Contains(string(state), ") Z")
	})
}

func TestFailoverIsTheDefault(t *testing.T) {
	bothWays(t, func(r *rig, way string) {
		d, w := r.daemon(way+quickDeath), r.workshop()
		doomed := w.start(gated, "--concurrency", "2")
		calls := d.sendMany("t", 4)
		w.awaitRuns(2)
		doomed.Signal(syscall.SIGKILL)
		doomed.Wait()
		w.open()
		w.start(`[ "$QFLOW_TASK_ID $QFLOW_ATTEMPT" = "$id 1" ] || exit 1; ` + gated)
		succeed(calls...)
		w.awaitRuns(6)
	})
}

func TestWithoutFailoverADeadWorkersTaskFails(t *testing.T) {
	bothWays(t, func(r *rig, way string) {
		d, w := r.daemon(way+quickDeath+`, "Failover": false`), r.workshop()
		w.start(`[ "$id" = fatal ] && kill -9 $PPID; printf %s "$id"`)
		d.send("fatal").fails("-1", "of pool p died", "Failover is false")
		w.start(`printf %s "$id"`)
		succeed(d.send("next"))
	})
}

func TestATaskThatKillsEveryWorker(t *testing.T) {
	bothWays(t, func(r *rig, way string) {
		d, w := r.daemon(way+quickDeath), r.workshop()
		fatal, others := d.send("fatal"), d.sendMany("t", 8)
		const script = `if [ "$id" = fatal ]; then echo >> runs "$id"; kill -9 $PPID; else sleep 0.1; printf %s "$id"; fi`
		for range 6 {
			w.start(script).Wait()
		}
		w.start(script)
		fatal.fails("-1", "of pool p died", "5 failovers")
		succeed(others...)
		w.awaitRuns(6)
	})
}

func TestAPausedWorkerIsDeadUntilItWakes(t *testing.T) {
	bothWays(t, func(r *rig, way string) {
		d, w := r.daemon(way+quickDeath), r.workshop()
		paused := w.start(gated)
		c := d.send("t")
		w.awaitRuns(1)
		paused.Signal(syscall.SIGSTOP)
		d.awaitWorkers(0)
		other := r.worker(0, echo)
		succeed(c)
		other.stop()
		paused.Signal(syscall.SIGCONT)
		w.awaitGone("t")
		w.open()
		succeed(d.send("next"))
	})
}

// A pool without Failover fails whatever counts as lost, so success shows that nothing did.
func TestSIGTERMFinishesRunningTasksAndGivesBackTheRest(t *testing.T) {
	bothWays(t, func(r *rig, way string) {
		d, w := r.daemon(way+`, "Failover": false`), r.workshop()
		leaving := w.start(gated, "--concurrency", "2")
		calls := d.sendMany("t", 6)
		w.awaitRuns(2)
		leaving.Signal(syscall.SIGTERM)
		leaving.Await("stopping")
		other := newGate().open()
		r.worker(0, other.handle)
		succeed(calls[2:]...)
		w.open()
		succeed(calls[:2]...)
		if other.ranOnce(r, 4); leaving.Wait() != 0 {
			r.Error("the exit status is not 0")
		}
		d.awaitWorkers(1)
	})
}

func TestAStopGivesBackWhatItInterrupts(t *testing.T) {
	t.Parallel()
	for name, grace := range map[string]string{"the grace ends": "100ms", "the program gets the signal too": "60"} {
		t.Run(name, func(t *testing.T) {
			r := parallel(t)
			d, w := r.daemon(`"Failover": false`), r.workshop()
			leaving := w.start(gated, "--grace", grace)
			c := d.send("t")
			w.awaitRuns(1)
			leaving.Signal(syscall.SIGTERM)
			if grace == "60" {
				r.must(syscall.Kill(-w.pid("t"), syscall.SIGTERM))
			}
			if leaving.Wait() != 0 {
				t.Error("the exit status is not 0")
			}
			w.awaitGone("t")
			r.worker(0, echo)
			succeed(c)
		})
	}
}

func TestCancelEndsTheProcessGroup(t *testing.T) {
	r := parallel(t)
	d, w := r.daemon(push), r.workshop()
	w.start(`trap "" TERM; sleep 600 & echo $! > child.pid; ` + gated)
	c := d.send("t")
	w.awaitRuns(1)
	c.Cancel()
	w.awaitGone("t")
	w.awaitGone("child")
}

func TestAProgramsReply(t *testing.T) {
	r := parallel(t)
	d := r.daemon(push)
	r.workshop().start(`case $id in
		map) echo '{"Qflow-Map": "page"}' > "$QFLOW_REPLY"; printf '["%s", %s]' "$QFLOW_TASK" "$QFLOW_PROPERTIES";;
		refuse) echo '{"ReturnCode": 7, "Qflow-Error": "not today"}' > "$QFLOW_REPLY";;
		rubbish) echo hello > "$QFLOW_REPLY";;
		*) exit 3;;
	esac`)
	got := d.sendMessage("t", xqueue.Message{Properties: xqueue.Props(xqueue.TaskProperty, "table"), Body: []byte("map")}).result()
	if got.Properties.Get(xqueue.MapProperty) != "page" || string(got.Body) != `["table", {"Qflow-Task":"table"}]` {
		t.Errorf("got %v %s", got.Properties, got.Body)
	}
	d.send("refuse").fails("7", "not today")
	d.send("rubbish").fails("-1", "QFLOW_REPLY")
	d.send("exit").fails("3", "exit status 3")
}

const persistentScript = `
import json, os, sys, time
for line in sys.stdin:
    task = json.loads(line)
    body, reply = task["Body"], {"pid": os.getpid()}
    if body == "rubbish": print("loading the model...")
    if body == "crash": raise ValueError("no such row")
    if body == "quit": break
    if body == "refuse": reply = {"ReturnCode": 7, "Qflow-Error": "not today"}
    if body == "stale": reply = {"Qflow-Task-Id": "another"}
    if body == "hang":
        print("hanging", file=sys.stderr)
        time.sleep(600)
    if body == "who": body = "{Qflow-Task-Id} {Qflow-Attempt}".format_map(task["Properties"])
    print(json.dumps({"Properties": reply, "Body": body}))
print("input ended", file=sys.stderr)
`

func TestAPersistentScript(t *testing.T) {
	r := parallel(t)
	d := r.daemon(push)
	p := qflowtest.Start(t, "worker", "--pool", poolName, "--nats", r.url, "--persistent", "--concurrency", "1", "python3", "-c", persistentScript)
	pid := func() string { return d.send("fine").result().Properties.Get("pid") }
	first := pid()
	d.send("refuse").fails("7", "not today")
	if got := d.sendMessage("id", xqueue.Message{Body: []byte("who")}).result(); string(got.Body) != "id 1" {
		t.Errorf("the script knows its task as %q", got.Body)
	}
	large := strings.Repeat("é\n", 1<<20)
	if got := d.sendMessage("large", xqueue.Message{Body: []byte(large)}).result(); string(got.Body) != large {
		t.Errorf("the large task got %v", got.Properties)
	}
	if again := pid(); first == "" || again != first {
		t.Errorf("the processes were %q and %q", first, again)
	}

	d.send("rubbish").fails("-1", `printed "loading the model..."`, "standard error")
	succeed(d.send("after rubbish"))
	d.send("crash").fails("-1", "without a reply line", "exit status 1")
	p.Await("ValueError: no such row")
	d.send("quit").fails("-1", "must go on reading")
	d.send("stale").fails("-1", "answered another task")
	hung := d.send("hang")
	p.Await("hanging")
	hung.Cancel()
	succeed(d.send("last"))

	p.Signal(syscall.SIGTERM)
	if p.AwaitCount("input ended", 2); p.Wait() != 0 {
		t.Error("the exit status is not 0")
	}
}

func TestAWorkerWaitsForItsServer(t *testing.T) {
	t.Parallel()
	server := natstest.New(t)
	impatient := qflowtest.Start(t, "worker", "--pool", poolName, "--nats", server.URL, "--", "cat")
	impatient.Await("waiting for NATS")
	if impatient.Signal(syscall.SIGTERM); impatient.Wait() != 0 {
		t.Error("the exit status is not 0")
	}
	p := qflowtest.Start(t, "worker", "--pool", poolName, "--nats", server.URL, "--", "echo", "##word##")
	p.Await("waiting for NATS")
	server.Start()
	p.Await("ready")
	d := (&rig{t, server.URL, server}).daemon(push)
	if got := d.sendMessage("t", xqueue.Message{Properties: xqueue.Props("word", "$(x) y")}).result(); string(got.Body) != "$(x) y\n" {
		t.Errorf("got %v %q", got.Properties, got.Body)
	}
	d.send("no word").fails("-1", "word")
}

func TestWorkerUsage(t *testing.T) {
	t.Parallel()
	absent := natstest.New(t).URL
	for args, want := range map[string]string{
		"-- cat":                          "--pool",
		"--pool p":                        "usage",
		"--pool a.b -- cat":               "letters, digits",
		"--pool p --concurrency 0 -- cat": "use 1 to",
		"--pool p -- no-such-program":     "no-such-program",
		"--pool p -- echo ##open":         "word 2",
	} {
		p := qflowtest.Start(t, append([]string{"worker", "--nats", absent}, strings.Fields(args)...)...)
		if status := p.Wait(); status != 2 || !strings.Contains(p.Output(), want) {
			t.Errorf("%s: status %d, want 2 and %q", args, status, want)
		}
	}
}
