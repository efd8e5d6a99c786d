//go:build unix

package jobs

import (
	"context"
	"fmt"
	"net/http"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"qflow/internal/job"
	"qflow/internal/natstest"
	"qflow/internal/qflowtest"
	"qflow/worker"
)

// receiving is a flow with another receiver, of these keys.
func receiving(keys string, flow sumFlow) string {
	return strings.Replace(flow.String(), `"ClassName": "NATSReceiver", "Subject": "in"`, keys, 1)
}

func TestARequestIsAnsweredWithAReceipt(t *testing.T) {
	s := running(t, sumFlow{}.String())
	answer := s.client.Ask("in", "", "n", "4")
	id := answer.Header.Get("Qflow-Job")
	if string(answer.Data) != fmt.Sprintf(`{"ID":%q}`, id) {
		t.Errorf("got %s with %v", answer.Data, answer.Header)
	}
	s.crew(all)
	s.wantWhole(id, 4)
}

func TestHTTPAnswersAReceiptWith202(t *testing.T) {
	address := natstest.FreeAddress(t)
	s := running(t, receiving(fmt.Sprintf(`"ClassName": "HTTPReceiver", "Listen": %q`, address), sumFlow{}))
	response, err := http.Post("http://"+address+"?n=4", "", nil)
	s.must(err)
	if response.Body.Close(); response.StatusCode != http.StatusAccepted {
		t.Errorf("got %s", response.Status)
	}
	s.crew(all)
	s.wantWhole(response.Header.Get("Qflow-Job"), 4)
}

func TestAStreamsMessagesBecomeJobs(t *testing.T) {
	s := running(t, receiving(`"ClassName": "JetStreamReceiver", "Stream": "IN", "Subject": "in"`, sumFlow{}))
	s.submit("first", 3)
	s.stop(s.daemons[0], syscall.SIGKILL)
	s.client.Store("in", "", "job", "second", "n", "4")
	s.daemon()
	s.client.Stored("IN", 0) // each is acked once its job is stored, though no worker has come
	s.crew(all)
	s.wantWhole("first", 3)
	s.wantWhole(s.ids()[1], 4)
	s.wantOutputs("done first", "done second")
}

func TestInputWaitsForEachJobsResult(t *testing.T) {
	t.Parallel()
	s := embedded(t)
	s.deploy(`{"Name": "f", "Node": [{"Name": "node", "LinkName": "in", "OutLink": ["done", "failure", "nohit", "work"], "Ruleset": [
		{"Name": "r", "Job": {}, ` + numbers + `"Aggregation": [{"FieldName": "sum", "Operation": "sum", "Of": "body.Start"}]}]}],
		"Persister": [{"Name": "work", "ClassName": "ExecPersister", "LinkName": "work", "Command": ["cat"]}]}`)
	s.write("input", `{"Properties": {"n": 10}}`+"\n"+`{"Properties": {"n": "many"}}`+"\n"+`{"Properties": {"n": 3}}`)
	p := s.start(append([]string{"run", "flow.json", "--input", "input", "--log-level", "error"}, s.flags...)...)
	status := p.Wait()
	if lines := strings.Split(p.Output(), "\n"); status != 1 || len(lines) != 4 {
		t.Errorf("exit status %d", status)
	} else {
		s.wantText(lines[0], `"Outcome":"done"`, `"sum":"55"`, "Qflow-Job")
		s.wantText(lines[1], `"Outcome":"failure"`, "many")
		s.wantText(lines[2], `"sum":"6"`)
	}
}

func TestAJobGoesOnUnderItsOwnRulesetAfterSIGHUP(t *testing.T) {
	s := running(t, sumFlow{}.String())
	c := s.crew(4)
	s.submit("old", 10)
	c.awaitStarted(10)
	s.deploy(sumFlow{ruleset: `"Split": {"Range": {"From": 1, "To": "##n##", "Size": 2}},`}.String())
	s.daemons[0].Signal(syscall.SIGHUP)
	s.daemons[0].AwaitCount("job started", 2)
	s.submit("new", 4)
	c.allow(all)
	s.wantWhole("old", 10)
	c.wantRuns("old", 10, once)
	s.wantSum("new", "done", 1+3, "2/2")
}

func TestAJobThatFitsNoDaemonFailsAndCanBeRetried(t *testing.T) {
	s := running(t, sumFlow{}.String())
	c := s.crew(2)
	s.submit("j", 4)
	s.awaitRecorded("j", 2)
	s.stop(s.daemons[0], syscall.SIGKILL)
	s.deploy(strings.ReplaceAll(sumFlow{}.String(), `"work"`, `"renamed"`))
	s.daemon().Await("this daemon cannot run the job")
	s.job(1, "result j --wait", "it no longer fits the flow", `\"work\"`)

	s.deploy(sumFlow{}.String())
	s.daemons[0].Signal(syscall.SIGHUP)
	s.daemons[0].Await("reloaded")
	c.allow(all)
	s.job(0, "retry j --wait", `"sum":"10"`)
}

func TestARetriedSubRequestRetriesItsJob(t *testing.T) {
	s := running(t, strings.NewReplacer(`"LinkName": "in", "OutLink"`, `"LinkName": "inner", "OutLink"`, `"Node": [`, `"Node": [
		{"Name": "outer", "LinkName": "in", "OutLink": ["null", "null", "null", "inner"], "Ruleset": [
			{"Name": "r", "MaxRetry": 1, "Aggregation": [{"FieldName": "sum", "Operation": "sum"}]}]},`).Replace(sumFlow{}.String()))
	s.work(5, func(ctx context.Context, task worker.Task) (worker.Result, error) {
		if numberOf(task.Body) == 2 && task.Attempt == 1 {
			return worker.Result{}, context.DeadlineExceeded
		}
		return echo(ctx, task)
	})
	if answer := s.client.Ask("in", "", "n", "3"); answer.Header.Get("sum") != "6" || len(s.ids(job.Done)) != 1 {
		t.Errorf("got %v from the jobs %q", answer.Header, s.ids())
	}
}

func TestWaitOutlastsItsDaemonAndServer(t *testing.T) {
	t.Parallel()
	s := embedded(t)
	s.deploy(sumFlow{}.String())
	daemon := s.daemon()
	c := s.crew(1)
	waiting := s.start("job", "submit", "in", "-H", "n=3", "--wait", "--nats", s.url)
	waiting.Await("running 1/3")
	s.stop(daemon, syscall.SIGKILL)
	s.daemon()
	c.allow(all)
	if waiting.Await(`"sum":"6"`); waiting.Wait() != 0 {
		t.Error("it failed")
	}
}

func TestWaitDrawsABarOnATerminal(t *testing.T) {
	s := running(t, sumFlow{}.String())
	c := s.crew(5)
	command := qflowtest.Binary(t) + " job submit in -H n=10 --wait --nats " + s.url
	cmd := exec.Command("script", "-q", "/dev/null", "sh", "-c", command)
	if runtime.GOOS == "linux" {
		cmd = exec.Command("script", "-qec", command, "/dev/null")
	}
	_, err := cmd.StdinPipe() // it ends when its input does
	s.must(err)
	terminal := qflowtest.StartCommand(t, cmd)
	for _, text := range []string{"50%", "█", "running 5/10"} {
		terminal.Await(text)
	}
	c.allow(6)
	terminal.Await("s left")
	c.allow(all)
	terminal.Await("\r" + `{"Outcome":"done"`)
}

const tenMB = 10 << 20

func TestTenMegabytesPassAsSubmissionTaskAndResult(t *testing.T) {
	for _, way := range []string{"push", "pull"} {
		t.Run(way, func(t *testing.T) {
			s := running(t, strings.NewReplacer(numbers, "", `"Aggregation": [{"FieldName": "sum", "Operation": "sum", "Of": "body.Start"}]`,
				`"BodyAggregation": {"Operation": "append"}`, `"LinkName": "in", "OutLink": ["done"`, `"LinkName": "in", "OutLink": ["null"`,
			).Replace(sumFlow{pool: fmt.Sprintf(`"Distribution": %q,`, way)}.String()))
			s.work(1, func(_ context.Context, task worker.Task) (worker.Result, error) {
				return worker.Result{Body: []byte(strings.ToUpper(string(task.Body)))}, nil
			})
			body := strings.Repeat("abcdefgh", tenMB/8)
			s.write("body", body)
			if line := s.job(0, "submit in -H n=1 --wait @body"); !strings.HasSuffix(line, `"Body":"`+strings.ToUpper(body)+"\"}\n") {
				t.Errorf("got %d bytes: %.300s", len(line), line)
			}
			s.client.Stored("OBJ_QFLOW_UPLOADS", 0)
		})
	}
}

// The store takes no result until all have come, and together they are far above the budget.
func TestResultsAboveTheBudgetOnlySlowAJob(t *testing.T) {
	t.Parallel()
	s := onServer(t)
	bucket := jetstream.ObjectStoreConfig{Bucket: "QFLOW_JOBS", MaxBytes: 1 << 20}
	_, err := s.client.JS.CreateObjectStore(t.Context(), bucket)
	s.must(err)
	s.deploy(sumFlow{}.String())
	daemon := s.daemon("--max-bytes", "16MiB")
	s.work(20, func(_ context.Context, task worker.Task) (worker.Result, error) {
		return worker.Result{Body: append(task.Body, strings.Repeat(" ", 2<<20)...)}, nil
	})
	s.submit("j", 16)
	daemon.Await("the job waits for its store")
	s.until("the results have filled the budget", func() bool { return s.status("j").InFlight == 0 })
	bucket.MaxBytes = 0
	_, err = s.client.JS.UpdateObjectStore(t.Context(), bucket)
	s.must(err)
	s.wantWhole("j", 16)
	daemon.Await("the job waits for room")
}
