// Package deploy holds the files that docs/deploying.md describes, and their tests.
package deploy

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"qflow/internal/daemontest"
	"qflow/internal/natstest"
	"qflow/internal/qflowtest"
)

func read(t *testing.T, name string) string {
	t.Helper()
	content, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func flowOf(receiver, ruleset, persister string) string {
	return fmt.Sprintf(`{
	  "Name": "app",
	  "Receiver": [{"Name": "in", "LinkName": "in", "Subject": "ask", %s}],
	  "Node": [{"Name": "n", "LinkName": "in", "OutLink": ["null", "null", "null", "work"], "Ruleset": [{"Name": "r", "BodyAggregation": {"Operation": "first"}, %s}]}],
	  "Persister": [{"Name": "work", "LinkName": "work", %s}]
	}`, receiver, ruleset, persister)
}

const (
	natsReceiver = `"ClassName": "NATSReceiver"`
	natsShard    = `"ClassName": "NATSPersister", "Subject": "shard.0"`
	maxPayload   = 64 << 10
)

func echo(m *nats.Msg) *nats.Msg { return daemontest.Message(string(m.Data)) }

// A site is a server that grants only the lines of permissions.conf for one feature.
type site struct {
	*daemontest.Daemon
	t         *testing.T
	processes []*qflowtest.Process
}

func newSite(t *testing.T, feature, flow string) *site {
	t.Parallel()
	var conf strings.Builder
	tagged := regexp.MustCompile(`" +# (\w+)\n`)
	for line := range strings.Lines(read(t, "permissions.conf")) {
		if tag := tagged.FindStringSubmatch(line); tag == nil || tag[1] == feature {
			conf.WriteString(line)
		}
	}
	// The test's own client plays the shards, and may do anything.
	withTester := strings.Replace(conf.String(), "users: [", "users: [{user: tester, password: tester}", 1)
	s := &site{t: t, Daemon: daemontest.New(t, flow, "DAEMON_PASSWORD: daemon", "WORKER_PASSWORD: worker", "CALLER_PASSWORD: caller",
		fmt.Sprint("max_payload: ", maxPayload), "no_auth_user: tester", withTester)}
	s.Start("--nats", s.urlOf("daemon"))
	s.processes = append(s.processes, s.Process)
	return s
}

func (s *site) urlOf(user string) string {
	return strings.Replace(s.Server.URL, "//", "//"+user+":"+user+"@", 1)
}

func (s *site) call(want string, args ...string) {
	s.t.Helper()
	if output, _ := s.Run(append(args, "--nats", s.urlOf("caller"))...); !strings.Contains(output, want) {
		s.t.Errorf("%v prints %.500s", args, output)
	}
}

// finish stops the processes, none of which may have been refused anything.
func (s *site) finish() {
	for _, p := range slices.Backward(s.processes) {
		if p.Signal(syscall.SIGTERM); p.Wait() != 0 || regexp.MustCompile(`(?i)permission|level=ERROR`).MatchString(p.Output()) {
			s.t.Errorf("%v exits with %d", p.Args[1:], p.Wait())
		}
	}
}

func TestPermissionsForRequests(t *testing.T) {
	s := newSite(t, "", flowOf(natsReceiver, "", natsShard))
	s.Respond("shard.0", echo)
	s.call("hello", "send", "ask", "hello")
	s.call("permission", "send", "shard.0", "hello")
	if pong := s.Request("$SRV.PING.app", ""); !strings.Contains(string(pong.Data), `"name":"app"`) {
		t.Errorf("discovery answers %s", pong.Data)
	}
	s.Get("/api/jobs")
	s.finish()
}

func TestPermissionsForStreams(t *testing.T) {
	s := newSite(t, "streams", flowOf(`"ClassName": "JetStreamReceiver", "Stream": "ORDERS"`, "", natsShard))
	shard, _ := s.Conn.SubscribeSync("shard.0")
	next := func() *nats.Msg {
		m, err := shard.NextMsg(30 * time.Second)
		if err != nil {
			t.Fatal(err)
		}
		return m
	}
	restart := func() {
		s.finish()
		s.Start("--nats", s.urlOf("daemon"), "--grace", "1ms")
		s.processes = []*qflowtest.Process{s.Process}
	}
	restart()
	s.call("ORDERS", "send", "ask", "order")
	next()
	restart() // which hands the message on
	_ = next().Respond(nil)
	natstest.Eventually(t, "the message has left the stream", func() bool {
		return strings.Contains(string(s.Request("$JS.API.STREAM.INFO.ORDERS", "").Data), `"messages":0,`)
	})
	s.finish()
}

func TestPermissionsForWorkers(t *testing.T) {
	for _, distribution := range []string{"push", "pull"} {
		t.Run(distribution, func(t *testing.T) {
			// The large task and its result go through the object store, and only its answer cannot be sent.
			s := newSite(t, "workers", flowOf(natsReceiver,
				`"TimeToLive": 20, "SelectedOutLink": [{"LinkTemplate": "work", "FieldName": "body", "Template": "##body####body####body##"}]`,
				`"ClassName": "WorkerPool", "Pool": "scan", "Distribution": "`+distribution+`"`))
			s.processes = append(s.processes, qflowtest.StartCommand(t, s.Command("worker", "--pool", "scan", "--nats", s.urlOf("worker"), "--", "cat")))
			s.call("hihihi", "send", "ask", "hi")
			s.call("max_payload", "send", "ask", strings.Repeat("x", maxPayload/2))
			s.AwaitPage("/metrics", `qflow_messages_total{node="n",outcome="done",ruleset="r"} 2`)
			s.finish()
		})
	}
}

func TestPermissionsForJobs(t *testing.T) {
	s := newSite(t, "jobs", flowOf(natsReceiver, `"Job": {"History": 1}`,
		`"ClassName": "ExecPersister", "Command": ["sh", "-c", "case $QFLOW_PROPERTIES in *slow*) sleep 60;; esac; cat"]`))
	large := strings.Repeat("x", 40*maxPayload) + "end"
	s.Write("large", large)
	s.call(large, "job", "submit", "ask", "--id", "large", "--wait", "@large")
	s.call("slow", "job", "submit", "ask", "--id", "slow", "-H", "kind=slow")
	s.AwaitPage("/api/jobs/slow", `"State":"running"`)
	s.call("killed", "job", "kill", "slow")
	s.call("slow", "job", "retry", "slow")
	s.call("slow", "job", "list")
	s.call("slow", "job", "show", "slow")
	natstest.Eventually(t, "History has let the first job go", func() bool {
		s.Call("POST", "/api/jobs/slow/kill")
		return !strings.Contains(s.Get("/api/jobs"), "large")
	})
	s.finish()
}

func TestDaemonsShareAClustersLoadAndOutliveAServer(t *testing.T) {
	t.Parallel()
	cluster := natstest.StartCluster(t)
	path := t.TempDir() + "/flow.json"
	var daemons []*qflowtest.Process
	for _, name := range []string{"first", "second"} {
		flow := flowOf(natsReceiver, "", `"ClassName": "FormatPersister", "FormatterArgument": [{"FieldName": "body", "Template": "`+name+`"}]`)
		if err := os.WriteFile(path, []byte(flow), 0o600); err != nil {
			t.Fatal(err)
		}
		daemons = append(daemons, qflowtest.Start(t, "run", path, "--nats", cluster.URL))
		daemons[len(daemons)-1].Await("msg=ready")
	}
	// A server prefers its own clients among a queue group, so each has a caller.
	var callers []*nats.Conn
	for _, server := range cluster.Servers {
		callers = append(callers, server.Connect())
	}
	awaitAnswersFrom := func(names ...string) {
		natstest.Eventually(t, fmt.Sprint(names, " have answered"), func() bool {
			for _, caller := range callers {
				if answer, err := caller.Request("ask", nil, time.Second); err == nil {
					names = slices.DeleteFunc(names, func(name string) bool { return name == string(answer.Data) })
				}
			}
			return len(names) == 0
		})
	}
	awaitAnswersFrom("first", "second")
	for _, server := range cluster.Servers {
		if strings.Contains(daemons[0].Output(), server.URL) {
			server.Kill()
			break
		}
	}
	daemons[0].Await("reconnected")
	awaitAnswersFrom("first", "second")
}

func TestUnitsCommandsRun(t *testing.T) {
	t.Parallel()
	d := daemontest.New(t, flowOf(natsReceiver, "", natsShard))
	here := strings.NewReplacer("/usr/local/bin/qflow", qflowtest.Binary(t), "/etc/qflow", d.Dir, "/var/lib/qflow", d.Dir, "8080", "0")
	var daemon *qflowtest.Process
	for _, line := range regexp.MustCompile(`(?m)^Exec(\w+)=(.*)$`).FindAllStringSubmatch(read(t, "qflow.service"), -1) {
		cmd := exec.Command("sh", "-c", "exec "+here.Replace(line[2]))
		if cmd.Env = d.Command().Env; daemon != nil {
			cmd.Env = append(cmd.Env, fmt.Sprint("MAINPID=", daemon.Process.Pid))
		}
		if p := qflowtest.StartCommand(t, cmd); line[1] == "Start" {
			daemon = p
			daemon.Await(`"msg":"ready"`)
		} else if p.Wait() != 0 {
			t.Errorf("%s fails", line[0])
		}
	}
	daemon.Await(`"msg":"reloaded"`)
}
