//go:build unix

package jobs

import (
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"qflow/internal/natstest"
)

func TestASubmissionThatMatchesNoJobIsRefused(t *testing.T) {
	s := running(t, sumFlow{}.String())
	c := s.crew(all)
	s.job(1, "submit elsewhere -H n=1", "the submission to elsewhere", "no responders")
	s.job(1, "submit in", "no ruleset", "404")
	s.job(1, "submit in -H plain=yes", "ruleset plain, which has no Job")
	s.job(2, "submit in -H n=1 --id "+strings.Repeat("x", 129), "--id", "1 to 128 bytes")
	s.wantText(s.client.Ask("in", "", "n", "1", "Qflow-Submit", "a b").Header.Get("Qflow-Error"), "without spaces")
	if len(s.ids()) > 0 || len(c.tasks()) > 0 {
		t.Errorf("there are the jobs %q, and the tasks %v", s.ids(), c.tasks())
	}
}

func TestCheckRefusesAJobThatALostReplyWouldHold(t *testing.T) {
	t.Parallel()
	s := siteAt(t, "")
	for keys, want := range map[string]string{"": "add a RequestTimeout", `"RequestTimeout": 5,`: ": ok", `"TimeToLive": 5,`: ": ok"} {
		s.deploy(strings.NewReplacer(`"WorkerPool"`, `"NATSPersister"`, `"Pool"`, `"Subject"`).Replace(sumFlow{ruleset: keys}.String()))
		s.start("check", "flow.json").Await(want)
	}
}

var commandsOnAJob = []string{"show", "result", "result --wait", "kill", "retry"}

func TestAnUnknownIDIsNamed(t *testing.T) {
	t.Parallel()
	s := onServer(t)
	s.deploy(sumFlow{}.String())
	for range 2 { // before any daemon has made the stream, and after
		for _, command := range commandsOnAJob {
			s.job(1, command+" >", `no such job: ">" was never submitted`)
		}
		if listed := s.job(0, "list --json"); listed != "" {
			t.Errorf("it lists %s", listed)
		}
		s.daemon()
	}
}

func TestAServerThatCannotHoldJobsIsRefused(t *testing.T) {
	for setting, cause := range map[string]string{"jetstream: disabled": "no JetStream", "max_payload: 4096": "max_payload is at least 16384"} {
		t.Run(setting, func(t *testing.T) {
			t.Parallel()
			s := siteAt(t, natstest.Start(t, setting).URL)
			s.deploy(sumFlow{}.String())
			daemon := s.start("run", "flow.json", "--nats", s.url)
			if daemon.Await(cause); daemon.Wait() != 2 {
				t.Error("the exit status is not 2")
			}
			if cause == "no JetStream" {
				s.job(1, "list", cause)
				for _, command := range commandsOnAJob {
					s.job(1, command+" j", cause)
				}
			}
		})
	}
}

func TestAFullStreamRefusesNewJobsAndHoldsUpTheOthers(t *testing.T) {
	s := running(t, sumFlow{}.String())
	c := s.crew(5)
	s.submit("j", 10)
	s.awaitRecorded("j", 5)
	limit := func(bytes func(held uint64) int64) {
		stream, err := s.client.JS.Stream(t.Context(), "QFLOW_JOBS")
		s.must(err)
		config := stream.CachedInfo().Config
		config.MaxBytes = bytes(stream.CachedInfo().State.Bytes)
		s.client.SetStream(config)
	}
	// The room is for the heartbeats that come meanwhile: a limit below what it holds would drop entries.
	limit(func(held uint64) int64 { return int64(held) + 2000 })
	s.job(1, "submit in --id refused -H job=refused -H n=1 "+strings.Repeat("x", 3000), "cannot store job refused", "the stream is full")
	s.daemons[0].Await("the job waits for its store")
	c.allow(all)
	c.awaitFinished(10)

	limit(func(uint64) int64 { return -1 })
	s.wantWhole("j", 10)
	c.wantRuns("j", 10, once)
	s.job(1, "show refused", "no such job")
	s.wantOutputs("failed refused", "done j")
}

func TestAStreamThatCouldDropEntriesIsRefused(t *testing.T) {
	t.Parallel()
	s := onServer(t)
	s.client.SetStream(jetstream.StreamConfig{Name: "QFLOW_JOBS", Subjects: []string{"qflow.jobs.journal.*"}, MaxBytes: 1 << 20})
	s.deploy(sumFlow{}.String())
	s.start("run", "flow.json", "--nats", s.url).Await("the stream QFLOW_JOBS could lose jobs")
}

func TestRubbishFromAWorkerFailsOnlyItsTask(t *testing.T) {
	for name, c := range map[string]struct {
		flag, script, cause string
	}{
		"for each task": {"--concurrency=2", `case $task in *:2,*) printf '\033[2J\377{';; *) echo "$task";; esac`, "JSON"},
		"persistent":    {"--persistent", `while :; do case $task in *:2,*) printf '\033[2J\377{\n';; *) echo "$task";; esac; read -r task || exit; done`, "reply line"},
	} {
		t.Run(name, func(t *testing.T) {
			s := running(t, sumFlow{}.String())
			s.program(c.script, c.flag)
			s.submit("j", 4)
			s.wantSum("j", "failure", 8, "3/4")
			if shown := s.job(0, "show j --failed", c.cause); strings.Contains(shown, "\033") {
				t.Errorf("the worker commands the terminal: %q", shown)
			}
		})
	}
}

func TestADaemonOutlivesTheDeletionOfItsStream(t *testing.T) {
	s := running(t, sumFlow{}.String())
	c := s.crew(2)
	s.submit("lost", 5)
	c.awaitStarted(5)
	s.must(s.client.JS.DeleteStream(t.Context(), "QFLOW_JOBS"))
	s.daemons[0].Await("the jobs' stream has been deleted")
	c.awaitCancelled(3)
	c.allow(all)
	s.client.Stored("QFLOW_JOBS", 0)
	s.submit("j", 3)
	s.wantWhole("j", 3)
}

func TestAResultWaitsForItsStream(t *testing.T) {
	s := running(t, sumFlow{}.String())
	s.crew(all)
	s.must(s.client.JS.DeleteStream(t.Context(), "OUT"))
	s.submit("j", 3)
	s.daemons[0].Await("the job's result waits for its link")
	s.client.SetStream(jetstream.StreamConfig{Name: "OUT", Subjects: []string{"out.*"}})
	s.wantWhole("j", 3)
	s.wantOutputs("done j")
}

func TestAResultThatItsLinkRefusesIsSentAgainByARetry(t *testing.T) {
	s := running(t, strings.Replace(sumFlow{}.String(), `"NATSPersister", "LinkName": "done", "Subject": "out.done", "Stream": true`,
		`"ExecPersister", "LinkName": "done", "Command": ["cat", "permit"]`, 1))
	c := s.crew(all)
	s.job(1, "submit in --id j -H job=j -H n=3 --wait", "link done: return code 1", `"Qflow-Job":"j"`)
	s.write("permit", "taken")
	s.job(0, "retry j --wait", "taken")
	c.wantRuns("j", 3, once)
}

func TestAPlainPublishOfAResultHasAnID(t *testing.T) {
	s := running(t, strings.ReplaceAll(sumFlow{}.String(), `"Stream": true`, `"Operation": "publish"`))
	s.crew(all)
	s.submit("j", 3)
	if id := s.client.Stored("OUT", 1)[0].Header.Get(jetstream.MsgIDHeader); !strings.HasPrefix(id, "j~") {
		t.Errorf("the result has the id %q", id)
	}
}

func TestASubmissionThroughAStreamHearsWhyItIsNoJob(t *testing.T) {
	s := running(t, strings.Replace(sumFlow{}.String(), `"NATSReceiver",`, `"JetStreamReceiver", "Stream": "IN",`, 1))
	s.job(1, "submit in", "matches no ruleset")
	s.job(1, "submit in -H plain=1", "ruleset plain, which has no Job")
}
