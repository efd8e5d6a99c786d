package daemon_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"qflow/internal/daemontest"
	"qflow/internal/natstest"
	"qflow/internal/qflowtest"
)

// flowOf answers with the version, a colon and the message's body.
func flowOf(version int, receivers ...string) string {
	return fmt.Sprintf(`{
	  "Name": "app",
	  "Receiver": [%s],
	  "Node": [{"Name": "n", "LinkName": "in", "OutLink": ["null", "null", "null", "echo"], "Ruleset": [{"Name": "r", "BodyAggregation": {"Operation": "first"},
	    "SelectedOutLink": [{"LinkTemplate": "echo", "FieldName": "body", "Template": "%d:##body##"}]}]}],
	  "Persister": [{"Name": "echo", "ClassName": "NATSPersister", "Subject": "echo", "LinkName": "echo"}]
	}`, strings.Join(receivers, ","), version)
}

func natsReceiver(more string) string {
	return `{"Name": "in", "ClassName": "NATSReceiver", "Subject": "ask", "LinkName": "in", ` + more + `}`
}

func httpReceiver(address, more string) string {
	return `{"Name": "web", "ClassName": "HTTPReceiver", "Listen": "` + address + `", "LinkName": "in", ` + more + `}`
}

func echo(m *nats.Msg) *nats.Msg { return daemontest.Message(string(m.Data)) }

func reload(d *daemontest.Daemon, flow, logged string) {
	before := strings.Count(d.Output(), logged)
	d.Write("flow.json", flow)
	d.Signal(syscall.SIGHUP)
	d.AwaitCount(logged, before+1)
}

func post(address, body string) string {
	response, err := http.Post("http://"+address, "text/plain", strings.NewReader(body))
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	answer, _ := io.ReadAll(response.Body)
	return string(answer)
}

func TestReloadUnderLoadAnswersEachRequestOnce(t *testing.T) {
	for name, settings := range map[string]func(version int) (nats, http string){
		"same receivers": func(int) (string, string) { return "", "" },
		"no queue group": func(int) (string, string) { return `"QueueGroup": ""`, "" },
		"changed receivers": func(version int) (string, string) {
			return fmt.Sprintf(`"Description": "%d"`, version), fmt.Sprintf(`"Concurrency": %d`, 1000+version)
		},
	} {
		t.Run(name, func(t *testing.T) {
			address := natstest.FreeAddress(t)
			flow := func(version int) string {
				forNATS, forHTTP := settings(version)
				return flowOf(version, natsReceiver(forNATS), httpReceiver(address, forHTTP))
			}
			d := daemontest.Start(t, flow(0))
			d.Respond("echo", echo)

			var sent, least atomic.Int64 // least is the oldest version that may answer a new request
			var done atomic.Bool
			var load sync.WaitGroup
			keepAsking := func(ask func(body string) string) {
				for !done.Load() {
					oldest, body := least.Load(), strconv.FormatInt(sent.Add(1), 10)
					answer := ask(body)
					versionText, echoed, _ := strings.Cut(answer, ":")
					if version, _ := strconv.ParseInt(versionText, 10, 64); echoed != body || version < oldest {
						t.Errorf("request %s, sent under version %d, got %q", body, oldest, answer)
						return
					}
				}
			}
			for range 8 {
				// A second answer would be taken for that of the next request.
				answers, _ := d.Conn.SubscribeSync(nats.NewInbox())
				load.Go(func() {
					keepAsking(func(body string) string {
						_ = d.Conn.PublishRequest("ask", answers.Subject, []byte(body))
						answer, err := answers.NextMsg(20 * time.Second)
						if err != nil {
							return err.Error()
						}
						return string(answer.Data)
					})
				})
			}
			for range 2 {
				load.Go(func() { keepAsking(func(body string) string { return post(address, body) }) })
			}
			defer load.Wait()
			defer done.Store(true)

			const reloads = 15
			for version := 1; version <= reloads; version++ {
				mark := sent.Load()
				natstest.Eventually(t, "the load has gone on", func() bool { return sent.Load() > mark+100 })
				reload(d, flow(version), "msg=reloaded")
				least.Store(int64(version))
			}
			done.Store(true)
			load.Wait()
			d.AwaitPage("/metrics",
				fmt.Sprintf(`qflow_messages_total{node="n",outcome="done",ruleset="r"} %d`+"\n", sent.Load()),
				fmt.Sprintf(`qflow_link_duration_seconds_count{link="echo",node="n"} %d`+"\n", sent.Load()),
				fmt.Sprintf(`qflow_reloads_total{result="ok"} %d`, reloads), "qflow_bytes_held 0\n")
			d.Stop()
		})
	}
}

// hold sends a request whose sub-request is answered only when release is called.
func hold(t *testing.T, d *daemontest.Daemon) (release func(), answer func() *nats.Msg) {
	arrived, released := make(chan struct{}), make(chan struct{})
	arrive := sync.OnceFunc(func() { close(arrived) })
	d.Respond("echo", func(m *nats.Msg) *nats.Msg {
		if strings.HasSuffix(string(m.Data), "held") {
			arrive()
			<-released
		}
		return echo(m)
	})
	answers, _ := d.Conn.SubscribeSync(nats.NewInbox())
	if err := d.Conn.PublishRequest("ask", answers.Subject, []byte("held")); err != nil {
		t.Fatal(err)
	}
	<-arrived
	release = sync.OnceFunc(func() { close(released) })
	t.Cleanup(release)
	return release, func() *nats.Msg {
		m, err := answers.NextMsg(30 * time.Second)
		if err != nil {
			t.Fatal(err)
		}
		return m
	}
}

func TestMessageInProgressOutlivesReloadsAndItsReceiver(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, flowOf(0, natsReceiver("")), "--grace", "1ms")
	release, answer := hold(t, d)
	reload(d, flowOf(1, natsReceiver("")), "msg=reloaded")
	reload(d, flowOf(2, strings.Replace(natsReceiver(""), "ask", "other", 1)), "msg=reloaded")
	if got := string(d.Request("other", "new").Data); got != "2:new" {
		t.Errorf("a new message gets %q", got)
	}
	if _, err := d.Conn.Request("ask", nil, 30*time.Second); !errors.Is(err, nats.ErrNoResponders) {
		t.Errorf("the old subject gives %v", err)
	}
	d.AwaitPage("/metrics", `qflow_messages_in_progress{node="n",ruleset="r"} 1`)
	release()
	if got := string(answer().Data); got != "0:held" {
		t.Errorf("the message in progress gets %q", got)
	}
	d.Stop()
}

func TestStopGivesAReplacedFlowItsGraceAndNoMore(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, flowOf(0, natsReceiver("")), "--grace", "50ms")
	_, answer := hold(t, d)
	reload(d, flowOf(1, natsReceiver("")), "msg=reloaded")
	d.Stop()
	if got := answer().Header.Get("Qflow-Error"); !strings.Contains(got, "qflow is stopping") {
		t.Errorf("the message in progress gets the error %q", got)
	}
}

func TestBadFileChangesNothingAndSaysWhy(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, flowOf(0, natsReceiver("")))
	d.Respond("echo", echo)
	good := flowOf(1, natsReceiver(""))
	for why, flow := range map[string]string{
		"not valid JSON":         "{",
		"did you mean":           strings.Replace(good, "BodyAggregation", "BodyAgregation", 1),
		"has no consumer":        strings.Replace(good, `"LinkName": "echo"`, `"LinkName": "elsewhere"`, 1),
		"address already in use": flowOf(1, natsReceiver(""), httpReceiver(strings.TrimPrefix(d.Server.URL, "nats://"), "")),
	} {
		reload(d, flow, why)
		d.AwaitPage("/api/flow", why)
		d.Get("/readyz")
		if got := string(d.Request("ask", "x").Data); got != "0:x" {
			t.Errorf("after %q the answer is %q", why, got)
		}
	}
	d.AwaitPage("/metrics", `qflow_reloads_total{result="failed"} 4`, `qflow_received_total{endpoint="in"} 4`)
	reload(d, good, "msg=reloaded")
	if got := string(d.Request("ask", "x").Data); got != "1:x" {
		t.Errorf("after the file is mended the answer is %q", got)
	}
	d.AwaitPage("/api/flow", `"ReloadError":""`)
}

func TestJobKeepsItsRulesetOverAReload(t *testing.T) {
	t.Parallel()
	asJob := func(version int) string {
		return strings.Replace(flowOf(version, natsReceiver("")), `"Name": "r",`, `"Name": "r", "Job": {}, "RequestTimeout": 60,`, 1)
	}
	d := daemontest.Start(t, asJob(0))
	release, answer := hold(t, d)
	reload(d, asJob(1), "msg=reloaded")
	release()
	for want, submitted := range map[string]*nats.Msg{"0:held": answer(), "1:new": d.Request("ask", "new")} {
		if result, _ := d.Run("job", "result", submitted.Header.Get("Qflow-Job"), "--wait"); !strings.Contains(result, want) {
			t.Errorf("want %s, but the result is %s", want, result)
		}
	}
	d.Stop()
}

func TestStreamLosesNothingOverReloads(t *testing.T) {
	t.Parallel()
	const receiver, messages = `{"Name": "in", "ClassName": "JetStreamReceiver", "Stream": "WORK", "Subject": "work", "LinkName": "in"}`, 1000
	d := daemontest.Start(t, flowOf(0, receiver))
	var heard sync.Map
	var count atomic.Int64
	d.Respond("echo", func(m *nats.Msg) *nats.Msg {
		_, body, _ := strings.Cut(string(m.Data), ":")
		if _, again := heard.LoadOrStore(body, true); again {
			t.Errorf("message %s is run twice", body)
		}
		count.Add(1)
		return echo(m)
	})
	for i := range messages {
		if d.Request("work", strconv.Itoa(i)); i%100 == 50 {
			reload(d, flowOf(i, receiver), "msg=reloaded")
		}
	}
	natstest.Eventually(t, "all have been run", func() bool { return count.Load() >= messages })
	d.Stop()
}

func TestWorkersServeTheOldFlowAndTheNew(t *testing.T) {
	t.Parallel()
	for _, distribution := range []string{"push", "pull"} {
		withPool := func(version int) string {
			return strings.Replace(flowOf(version, natsReceiver("")), `"NATSPersister", "Subject": "echo"`, `"WorkerPool", "Pool": "p", "Distribution": "`+distribution+`"`, 1)
		}
		d := daemontest.Start(t, withPool(0))
		worker := qflowtest.StartCommand(t, d.Command("worker", "--pool", "p", "--", "sh", "-c",
			`body=$(cat); case $body in *held) touch begun; until [ -e released ]; do sleep 0.01; done;; esac; printf %s "$body"`))
		answer := make(chan *nats.Msg, 1)
		go func() { answer <- d.Request("ask", "held") }()
		natstest.Eventually(t, "the task has begun", func() bool { _, err := os.Stat(filepath.Join(d.Dir, "begun")); return err == nil })
		reload(d, withPool(1), "msg=reloaded")
		fresh := d.Request("ask", "new")
		d.Write("released", "")
		if old := <-answer; string(old.Data) != "0:held" || string(fresh.Data) != "1:new" {
			t.Errorf("with %s the answers are %q and %q", distribution, old.Data, fresh.Data)
		}
		worker.Signal(syscall.SIGTERM)
		worker.Wait()
		d.Stop()
	}
}
