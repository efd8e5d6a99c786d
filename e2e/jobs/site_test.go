//go:build unix

package jobs

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"qflow/internal/job"
	"qflow/internal/natstest"
	"qflow/internal/qflowtest"
)

// These tests mostly wait for leases and elections, so more run at once than there are cores.
func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "10") // the command line is read later, and wins
	m.Run()
}

// A site is a NATS server or a cluster, with the daemons of one flow.
type site struct {
	testing.TB
	url string
	// One of these is set if the test may kill servers.
	server   *natstest.Server
	cluster  *natstest.Cluster
	replicas int
	// flags tell a daemon its server.
	flags   []string
	dir     string
	daemons []*qflowtest.Process

	// These are set once there is a server.
	client *natstest.Client
	store  *job.Store
}

func siteAt(t testing.TB, url string) *site {
	return &site{TB: t, url: url, replicas: 1, flags: []string{"--nats", url}, dir: t.TempDir()}
}

func onServer(t testing.TB) *site { return siteAt(t, natstest.Start(t).URL).connect() }

func onServerProcess(t testing.TB) *site {
	server := natstest.StartProcess(t)
	s := siteAt(t, server.URL)
	s.server = server
	return s.connect()
}

func onCluster(t testing.TB) *site {
	cluster := natstest.StartCluster(t)
	s := siteAt(t, cluster.URL)
	s.cluster, s.replicas = cluster, 3
	return s.connect()
}

// embedded has one daemon at a time, whose server dies with it.
func embedded(t testing.TB) *site {
	address := natstest.FreeAddress(t)
	s := siteAt(t, "nats://"+address)
	s.flags = []string{"--listen", address, "--data", t.TempDir()}
	return s
}

// running makes the test parallel, and starts a daemon on a server of its own.
func running(t *testing.T, flow string) *site {
	t.Parallel()
	s := onServer(t)
	s.deploy(flow)
	s.daemon()
	return s
}

func (s *site) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *site) dial() *nats.Conn {
	conn, err := nats.Connect(s.url, nats.MaxReconnects(-1), nats.ReconnectWait(50*time.Millisecond), nats.ReconnectJitter(0, 0),
		nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))
	s.must(err)
	s.Cleanup(conn.Close)
	return conn
}

func (s *site) connect() *site {
	var err error
	s.client = natstest.NewClient(s, s.dial())
	s.store, err = job.New(s.client.Conn)
	s.must(err)
	s.client.SetStream(jetstream.StreamConfig{Name: "OUT", Subjects: []string{"out.*"}, Replicas: s.replicas})
	return s
}

// A sumFlow has a task for each number from 1 to the property n, and adds up
// the numbers that come back. Each field is keys that end with a comma.
type sumFlow struct{ job, ruleset, pool string }

const numbers = `"Split": {"Range": {"From": 1, "To": "##n##", "Size": 1}},`

func (f sumFlow) String() string {
	if !strings.Contains(f.ruleset, `"Split"`) {
		f.ruleset += numbers
	}
	return fmt.Sprintf(`{"Name": "shop",
		"Receiver": [{"Name": "in", "ClassName": "NATSReceiver", "Subject": "in", "LinkName": "in"}],
		"Node": [{"Name": "node", "LinkName": "in", "OutLink": ["done", "failed", "null", "work"], "Ruleset": [
			{"Name": "sum", "JMSPropertyGroup": {"n": "."}, "Job": {%s}, %s "SelectedOutLink": "work",
			 "Aggregation": [{"FieldName": "sum", "Operation": "sum", "Of": "body.Start"}]},
			{"Name": "plain", "JMSPropertyGroup": {"plain": "."}, "SelectedOutLink": "work"}]}],
		"Persister": [
			{%s "Name": "work", "ClassName": "WorkerPool", "LinkName": "work", "Pool": "p"},
			{"Name": "done", "ClassName": "NATSPersister", "LinkName": "done", "Subject": "out.done", "Stream": true},
			{"Name": "failed", "ClassName": "NATSPersister", "LinkName": "failed", "Subject": "out.failed", "Stream": true}]}`,
		f.job, f.ruleset, f.pool)
}

func sumTo(n int) int { return n * (n + 1) / 2 }

func (s *site) path(name string) string { return filepath.Join(s.dir, name) }

func (s *site) write(name, content string) {
	s.must(os.WriteFile(s.path(name), []byte(content), 0o600))
}

// deploy writes the flow that later daemons run.
func (s *site) deploy(flow string) { s.write("flow.json", flow) }

func (s *site) command(args ...string) *exec.Cmd {
	cmd := exec.Command(qflowtest.Binary(s), args...)
	cmd.Dir, cmd.Env = s.dir, append(os.Environ(), "NATS_URL=", "QFLOW_TOKEN=", "TMPDIR="+s.dir)
	return cmd
}

func (s *site) start(args ...string) *qflowtest.Process {
	return qflowtest.StartCommand(s, s.command(args...))
}

// daemon returns once it is ready.
func (s *site) daemon(flags ...string) *qflowtest.Process {
	s.Helper()
	p := s.start(slices.Concat([]string{"run", "flow.json"}, s.flags, flags)...)
	p.Await("ready")
	if s.daemons = append(s.daemons, p); s.client == nil {
		s.connect()
	}
	return p
}

// stop ends a daemon with SIGKILL or SIGTERM.
func (s *site) stop(p *qflowtest.Process, signal syscall.Signal) {
	s.Helper()
	p.Signal(signal)
	if status := p.Wait(); signal == syscall.SIGTERM && status != 0 {
		s.Errorf("the daemon exited with %d", status)
	}
	s.daemons = slices.DeleteFunc(s.daemons, func(other *qflowtest.Process) bool { return other == p })
}

// owner waits until one of the live daemons runs the job.
func (s *site) owner(id string) (p *qflowtest.Process) {
	s.Helper()
	s.await(id, "a live daemon has it", func(status job.Status) bool {
		i := slices.IndexFunc(s.daemons, func(p *qflowtest.Process) bool { return runs(p, status) })
		if i >= 0 {
			p = s.daemons[i]
		}
		return i >= 0
	})
	return p
}

func runs(p *qflowtest.Process, status job.Status) bool {
	return strings.HasSuffix(status.Daemon, ":"+strconv.Itoa(p.Process.Pid))
}

// job runs a job command, checks its exit status and that it says these words, and returns its standard output.
func (s *site) job(status int, command string, words ...string) string {
	s.Helper()
	var output strings.Builder
	cmd := s.command(append(strings.Fields("job "+command), "--nats", s.url)...)
	cmd.Stdout = &output
	p := qflowtest.StartCommand(s, cmd)
	if got := p.Wait(); got != status {
		s.Fatalf("job %s: exit status %d, want %d: %.1000s", command, got, status, output.String())
	}
	s.wantText(output.String()+p.Output(), words...)
	return output.String()
}

func (s *site) wantText(text string, words ...string) {
	s.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			s.Errorf("%.2000s\nlacks %q", text, word)
		}
	}
}

func (s *site) submit(id string, n int) {
	s.Helper()
	s.job(0, fmt.Sprintf("submit in --id %s -H job=%[1]s -H n=%d", id, n), id)
}

// until waits for a state that has no event. It outlasts a lease and an election on a busy machine.
func (s *site) until(what string, holds func() bool) {
	s.Helper()
	for deadline := time.Now().Add(90 * time.Second); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.Fatalf("gave up waiting until %s", what)
		}
	}
}

func (s *site) await(id, what string, holds func(job.Status) bool) (status job.Status) {
	s.Helper()
	s.until("job "+id+": "+what, func() bool {
		head, err := s.store.Get(s.Context(), id)
		status = head.Status
		return err == nil && holds(status)
	})
	return status
}

func (s *site) status(id string) job.Status {
	s.Helper()
	return s.await(id, "it can be read", func(job.Status) bool { return true })
}

func (s *site) awaitRecorded(id string, successes int) {
	s.Helper()
	s.await(id, fmt.Sprint(successes, " tasks are recorded"), func(status job.Status) bool { return status.Succeeded >= successes })
}

// wantSum waits for a job's result. Replies are its successes over its tasks.
func (s *site) wantSum(id, outcome string, sum int, replies string) {
	s.Helper()
	s.await(id, "it has finished", func(status job.Status) bool { return status.State.Finished() })
	var result struct {
		Outcome    string
		Properties map[string]string
	}
	line := s.job(map[string]int{"done": 0, "failure": 1}[outcome], "result "+id)
	s.must(json.Unmarshal([]byte(line), &result))
	if p := result.Properties; result.Outcome != outcome || p["sum"] != strconv.Itoa(sum) || p["Qflow-Replies"] != replies || p["Qflow-Job"] != id {
		s.Errorf("got %.1000s, want %s with the sum %d of %s", line, outcome, sum, replies)
	}
}

func (s *site) wantWhole(id string, n int) {
	s.Helper()
	s.wantSum(id, "done", sumTo(n), fmt.Sprintf("%d/%[1]d", n))
}

// wantOutputs checks all that has reached the done and failure links, each as "done ID" or "failed ID".
func (s *site) wantOutputs(want ...string) {
	s.Helper()
	var got []string
	for _, m := range s.client.Stored("OUT", len(want)) {
		got = append(got, strings.TrimPrefix(m.Subject, "out.")+" "+m.Header.Get("job"))
	}
	if !slices.Equal(got, want) {
		s.Errorf("the outputs are %q, want %q", got, want)
	}
}
