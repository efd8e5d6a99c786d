package record_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"qflow/internal/daemontest"
	"qflow/internal/qflowtest"
)

const everything = `{
  "Receiver": [{"Name": "in", "ClassName": "NATSReceiver", "Subject": "ask", "LinkName": "in"}],
  "Node": [{"Name": "outer", "LinkName": "in", "OutLink": ["null", "failed", "null", "a", "b", "inner"], "Ruleset": [
    {"Name": "race", "JMSPropertyGroup": {"op": "race"}, "SelectedOutLink": ["a", "b", "a"], "Quorum": 2, "TimeToLive": "200ms",
     "HedgeAfter": "8ms", "RequestTimeout": "40ms", "MaxRetry": 1, "Aggregation": [{"FieldName": "n", "Operation": "last"}], "BodyAggregation": {"Operation": "first"}},
    {"Name": "nested", "JMSPropertyGroup": {"op": "nested"}, "Split": {"Buckets": 4}, "SelectedOutLink": "inner", "MaxRetry": 1, "BodyAggregation": {"Operation": "collect"}, "WaitForAll": true, "ReduceOnFailure": true},
    {"Name": "survey", "JMSPropertyGroup": {"op": "survey"}, "SelectedOutLink": "a", "Broadcast": true, "TimeToLive": "40ms", "BodyAggregation": {"Operation": "append"}},
    {"Name": "proxy", "JMSPropertyGroup": {"op": "proxy"}, "PreferredOutLink": "b", "TimeToLive": "100ms"}
  ]}, {"Name": "inner", "LinkName": "inner", "OutLink": ["null", "null", "null", "a", "b"], "Ruleset": [
    {"Name": "pass", "PatternGroup": {"Pattern": "\"Bucket\":0"}, "PreferredOutLink": "a"},
    {"Name": "pair", "HedgeAfter": "8ms", "RequestTimeout": "40ms", "MaxRetry": 1, "RetryInterval": "2ms", "BodyAggregation": {"Operation": "merge", "JSONPath": "R"}}
  ]}],
  "Persister": [
    {"Name": "a", "ClassName": "NATSPersister", "Subject": "a", "LinkName": "a"},
    {"Name": "b", "ClassName": "NATSPersister", "Subject": "b", "LinkName": "b"},
    {"Name": "log", "ClassName": "LogPersister", "URI": "failed.jsonl", "LinkName": "failed"}
  ]
}`

// unreliable gives replies that differ, come at any time, and may be failed, broken or lost.
func unreliable(m *nats.Msg) *nats.Msg {
	time.Sleep(rand.N(12 * time.Millisecond))
	n := fmt.Sprint(rand.N(1_000_000))
	switch luck := rand.N(20); {
	case luck < 2 && !strings.Contains(string(m.Data), `"Bucket":0`):
		return nil
	case luck < 4:
		return daemontest.Message("no", "ReturnCode", "5", "Qflow-Error", "fault "+n)
	case luck == 4:
		return daemontest.Message(`{"R":[` + n)
	}
	return daemontest.Message(`{"R":[`+n+`]}`, "n", n)
}

func TestReplayGivesWhatTheCallersGot(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, everything, "--record", "traffic.json")
	d.Respond("a", unreliable)
	d.Respond("b", unreliable)
	d.Respond("a", func(m *nats.Msg) *nats.Msg {
		if m.Header.Get("op") == "survey" {
			return unreliable(m)
		}
		return nil
	})
	const callers, each = 8, 25
	var live sync.Map
	var load sync.WaitGroup
	for caller := range callers {
		load.Go(func() {
			for i := range each {
				op, id := []string{"race", "nested", "survey", "proxy", "other"}[i%5], fmt.Sprint(caller, "/", i)
				answer := d.Request("ask", "q\xff"+id, "op", op, "id", id, "tag", "x", "tag", "y", "Authorization", "Bearer SECRET-token")
				live.Store(id, answer)
			}
		})
	}
	load.Wait()
	d.Stop()

	var recording struct {
		Cases []struct {
			Message struct{ Properties struct{ ID string } }
			Expect  json.RawMessage
		}
	}
	text := d.Read("traffic.json")
	if err := json.Unmarshal([]byte(text), &recording); err != nil || len(recording.Cases) != callers*each || strings.Contains(text, "SECRET") {
		t.Fatalf("the recording has %d cases, a credential or an error: %v", len(recording.Cases), err)
	}
	var results strings.Builder
	replay := d.Command("replay", "--json", "traffic.json")
	replay.Stdout = &results
	if status := qflowtest.StartCommand(t, replay).Wait(); status != 0 {
		t.Fatalf("replay exits with %d", status)
	}
	lines, outcomes := strings.Split(results.String(), "\n"), map[string]int{}
	for i, c := range recording.Cases {
		var result struct {
			Outcome, Body string
			BodyBase64    []byte
		}
		if err := json.Unmarshal([]byte(lines[i]), &result); err != nil {
			t.Fatal(err)
		}
		outcomes[result.Outcome]++
		stored, _ := live.Load(c.Message.Properties.ID)
		answer := stored.(*nats.Msg)
		failed := result.Outcome == "failure" || result.Outcome == "nohit"
		if c.Expect == nil || result.Body+string(result.BodyBase64) != string(answer.Data) || failed != (answer.Header.Get("Nats-Service-Error") != "") {
			t.Errorf("the caller got %v %q\nthe case is %s\nand replay gives %s", answer.Header, answer.Data, strings.Split(text, "\n")[i+1], lines[i])
		}
	}
	if len(outcomes) != 4 {
		t.Errorf("the traffic had only the outcomes %v", outcomes)
	}
}

func TestRecordingStopsAtItsLimitAndIsWholeAtAnyMoment(t *testing.T) {
	t.Parallel()
	for name, replayArgs := range map[string][]string{"r.json": nil, "r.jsonl": {"--flow", "flow.json"}} {
		d := daemontest.Start(t, everything, "--record", name, "--record-limit", "3")
		for range 10 {
			d.Request("ask", "q", "op", "proxy")
		}
		d.Await("cases=3")
		d.Signal(os.Kill)
		d.Wait()
		output, status := d.Run(append([]string{"replay", "--json", name}, replayArgs...)...)
		if status != 0 || strings.Count(output, `"Outcome":"failure"`) != 3 {
			t.Errorf("replay of %s exits with %d:\n%s", name, status, output)
		}
		if info, err := os.Stat(filepath.Join(d.Dir, name)); err != nil || info.Mode().Perm() != 0o600 {
			t.Errorf("others may read %s: %v %v", name, info, err)
		}
	}
}

func TestScenarioFileStaysWithinWhatReplayReads(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, everything, "--record", "r.json")
	for range 12 {
		d.Request("ask", strings.Repeat("x", 900_000))
	}
	d.Await("record to a .jsonl file")
	if output, status := d.Run("replay", "r.json"); status != 0 {
		t.Errorf("replay exits with %d: %.1000s", status, output)
	}
}

func TestRecordingOfAnInputFile(t *testing.T) {
	t.Parallel()
	d := daemontest.New(t, everything)
	d.Respond("b", func(*nats.Msg) *nats.Msg { return daemontest.Message("hello") })
	d.Write("in.jsonl", `{"Link": "b"}`+"\n"+`{"Body": "unmatched"}`)
	d.Run("run", "flow.json", "--input", "in.jsonl", "--record", "r.json")
	output, status := d.Run("replay", "--json", "r.json")
	if status != 0 || !strings.Contains(output, `"Body":"hello"`) || !strings.Contains(output, `"Outcome":"nohit"`) {
		t.Errorf("replay exits with %d:\n%s", status, output)
	}
}

func TestJobsAreLeftOutSoThatTheRecordingReplays(t *testing.T) {
	t.Parallel()
	d := daemontest.New(t, `{"Persister": [{"Name": "a", "ClassName": "FormatPersister", "FormatterArgument": [{"FieldName": "body", "Template": "x"}], "LinkName": "a"}],
	  "Node": [{"Name": "n", "LinkName": "in", "OutLink": ["null", "null", "null", "a"], "Ruleset": [
	    {"Name": "long", "PatternGroup": {"Pattern": "job"}, "Job": {}, "SelectedOutLink": "a"}, {"Name": "short", "SelectedOutLink": "a"}]}]}`)
	d.Write("in.jsonl", `{"Body": "job"}`+"\n"+`{"Body": "request"}`)
	if log, _ := d.Run("run", "flow.json", "--input", "in.jsonl", "--record", "r.json"); !strings.Contains(log, "jobs_left_out=1") {
		t.Errorf("the log does not count the job:\n%s", log)
	}
	if output, status := d.Run("replay", "r.json"); status != 0 || !strings.Contains(output, "1 passed") {
		t.Errorf("replay exits with %d:\n%s", status, output)
	}
}
