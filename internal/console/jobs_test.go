package console_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp"

	"qflow/internal/daemontest"
	"qflow/worker"
	"qflow/xqueue"
)

const jobFlow = `{
  "Name": "batch",
  "Receiver": [{"Name": "in", "ClassName": "NATSReceiver", "Subject": "run", "LinkName": "in"}],
  "Node": [{"Name": "n", "LinkName": "in", "OutLink": ["null", "null", "null", "work"], "Ruleset": [
    {"Name": "scan", "Split": {"Buckets": "##tasks##"}, "SelectedOutLink": "work", "MaxDepth": 2, "MaxInFlight": 20, "Job": {"Concurrency": 5}}
  ]}],
  "Persister": [{"Name": "pool", "ClassName": "WorkerPool", "LinkName": "work", "Pool": "scanners"}]
}`

func work(t *testing.T, d *daemontest.Daemon, pool string, handle worker.Handler) {
	stopped := make(chan error)
	go func() {
		stopped <- worker.Run(t.Context(), d.Conn, worker.Config{Pool: pool, Grace: 1, Log: slog.New(slog.DiscardHandler)}, handle)
	}()
	t.Cleanup(func() {
		if err := <-stopped; err != nil {
			t.Error(err)
		}
	})
}

func submit(t *testing.T, d *daemontest.Daemon, args ...string) {
	t.Helper()
	if output, status := d.Run(append([]string{"job", "submit"}, args...)...); status != 0 {
		t.Fatal(output)
	}
}

// stall lets some tasks succeed, and holds the others until they are cancelled.
func stall(succeeding int64) worker.Handler {
	var seen atomic.Int64
	return func(ctx context.Context, _ worker.Task) (worker.Result, error) {
		if seen.Add(1) > succeeding {
			<-ctx.Done()
		}
		return worker.Result{}, ctx.Err()
	}
}

func TestJobOfAMillionTasksIsPagedAndKilled(t *testing.T) {
	d := daemontest.Start(t, jobFlow)
	work(t, d, "scanners", stall(150))
	submit(t, d, "run", "--id", "big/<b>1</b>", "-H", "tasks=1000000")
	b := openTab(t, d.URL)
	b.await("#job .tally", "150 of 1,000,000 succeeded")
	b.await("#job h3", "big/<b>1</b>")
	b.await("#worker-list", "5 of 5")
	b.click("#job button", "Next")
	b.await(".task", "#199")
	b.click("#job button", "Previous")
	b.await(".task", "#0")
	if elements := eval[int](b, `document.querySelectorAll("*").length`); elements > 1500 {
		t.Errorf("the page has %d elements", elements)
	}
	b.click("#job button", "Kill")
	b.click("#job button", "Yes, cancel")
	b.await("#job-list", "killed")
	b.await("#worker-list", "0 of 5")
}

func TestFailedTaskIsFoundInTheTreeAndRetried(t *testing.T) {
	d := daemontest.Start(t, jobFlow)
	var mended atomic.Bool
	var leaves atomic.Int64
	work(t, d, "scanners", func(_ context.Context, task worker.Task) (worker.Result, error) {
		if task.Name == "" {
			return worker.Result{Properties: xqueue.Props(xqueue.MapProperty, "page"), Body: fmt.Appendf(nil, `["a", "b", %q]`, task.Body)}, nil
		}
		if leaves.Add(1); strings.Contains(string(task.Body), `"Bucket":2,`) && !mended.Load() {
			return worker.Result{}, errors.New("<b>no access</b> with " + task.Properties.Get("password"))
		}
		return worker.Result{}, nil
	})
	submit(t, d, "run", "--id", "nightly", "-H", "tasks=4", "-H", "password=SECRET-db")
	b := openTab(t, d.URL)
	b.await("#job .tally", "11 of 12 succeeded")
	b.await("#job .badge", "failed")
	b.save("job", chromedp.FullScreenshot(100))
	b.click("#job button", "Only failed")
	b.await("#job button[aria-pressed]", "Only failed")
	b.click("button.task", "#2")
	b.await(".task .error", "<b>no access</b> with ***")
	b.save("tasks", chromedp.FullScreenshot(100))
	d.Await("job failed")
	if shown := eval[string](b, "document.body.innerHTML") + d.Output() + d.Get("/api/jobs") + d.Get("/api/jobs/nightly?under=2"); strings.Contains(shown, "SECRET") {
		t.Errorf("a credential is shown:\n%s", shown)
	}

	mended.Store(true)
	b.click("#job button", "Retry")
	b.await("#job .tally", "12 of 12 succeeded")
	if ran := leaves.Load(); ran != 13 {
		t.Errorf("%d leaves ran, want 12 and one again", ran)
	}
}

func TestAnotherPageCannotReadTheAPIOrKillAJob(t *testing.T) {
	d := daemontest.Start(t, jobFlow)
	work(t, d, "scanners", stall(0))
	submit(t, d, "run", "--id", "precious", "-H", "tasks=1")
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `<!doctype html><form method="post" action="%s/api/jobs/precious/kill"><button>Win a prize</button></form>`, d.URL)
	}))
	defer other.Close()

	b := openTab(t, other.URL)
	if read := eval[bool](b, fmt.Sprintf(`fetch("%s/api/jobs").then(() => true, () => false)`, d.URL)); read {
		t.Error("the other page can read the API")
	}
	eval[bool](b, fmt.Sprintf(`fetch("%s/api/jobs/precious/kill", {method: "POST", mode: "no-cors"}).then(() => true, () => false)`, d.URL))
	b.click("button", "Win a prize")
	b.await("body", "another site's page is refused")
	d.AwaitPage("/api/jobs", `"State":"running"`)
}
