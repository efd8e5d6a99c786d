package admin_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/nats-io/nats.go"
	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"qflow/internal/daemontest"
	"qflow/internal/natstest"
)

const twoLinks = `{
  "Name": "shop",
  "Receiver": [{"Name": "in", "ClassName": "NATSReceiver", "Subject": "ask.>", "LinkName": "in"}],
  "Node": [{"Name": "gather", "LinkName": "in", "OutLink": ["null", "null", "null", "east", "west"], "DisplayMask": 64, "Debug": 1, "Ruleset": [
    {"Name": "both", "JMSPropertyGroup": {"op": "both"}, "MaxRetry": 1, "WaitForAll": true, "BodyAggregation": {"Operation": "append"}},
    {"Name": "brief", "JMSPropertyGroup": {"op": "brief"}, "SelectedOutLink": "west", "TimeToLive": "500ms", "HedgeAfter": "1ms"}
  ]}],
  "Persister": [
    {"Name": "east", "ClassName": "NATSPersister", "Subject": "east", "LinkName": "east"},
    {"Name": "west", "ClassName": "NATSPersister", "Subject": "west", "LinkName": "west"}
  ]
}`

// respond has east echo, and west do as the header "west" says.
func respond(d *daemontest.Daemon) {
	d.Respond("east", func(m *nats.Msg) *nats.Msg { return daemontest.Message(string(m.Data)) })
	d.Respond("west", func(m *nats.Msg) *nats.Msg {
		switch m.Header.Get("west") {
		case "silent":
			return nil
		case "fails":
			return daemontest.Message("", "ReturnCode", "7", "Qflow-Error", "west is shut")
		}
		return daemontest.Message("w")
	})
}

func TestReadinessFollowsTheServer(t *testing.T) {
	t.Parallel()
	d := daemontest.New(t, twoLinks)
	awaitReadiness := func(wantStatus int, want string) {
		natstest.Eventually(t, "/readyz says "+want, func() bool {
			status, body := d.Call(http.MethodGet, "/readyz")
			return status == wantStatus && body == want+"\n"
		})
		for _, path := range []string{"/healthz", "/metrics", "/api/flow", "/api/workers", "/"} {
			d.Get(path)
		}
	}
	d.Server.Stop()
	d.Launch()
	awaitReadiness(http.StatusServiceUnavailable, "starting")
	d.Server.Start()
	awaitReadiness(http.StatusOK, "ready")
	d.Server.Stop()
	awaitReadiness(http.StatusServiceUnavailable, "disconnected from NATS")
	d.AwaitPage("/metrics", "qflow_ready 0")
	d.Server.Start()
	awaitReadiness(http.StatusOK, "ready")
}

func TestMetricsCountWhatHappened(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, twoLinks)
	respond(d)
	for i := range 3 {
		d.Request(fmt.Sprint("ask.customer", i), "q", "op", "both")
	}
	d.Request("ask.x", "q", "op", "both", "west", "fails")
	d.Request("ask.x", "q", "op", "brief", "west", "silent")
	d.Request("ask.x", "q", "op", "other")

	page := d.Get("/metrics")
	for line := range strings.Lines(`qflow_messages_total{node="gather",outcome="done",ruleset="both"} 3
qflow_messages_total{node="gather",outcome="failure",ruleset="both"} 1
qflow_messages_total{node="gather",outcome="nohit",ruleset=""} 1
qflow_message_duration_seconds_count{node="gather",ruleset="both"} 4
qflow_message_duration_seconds_bucket{node="gather",ruleset="brief",le="0.25"} 0
qflow_message_duration_seconds_bucket{node="gather",ruleset="brief",le="60"} 1
qflow_link_sent_total{link="east",node="gather"} 4
qflow_link_sent_total{link="west",node="gather"} 7
qflow_link_failed_total{link="west",node="gather"} 2
qflow_link_retried_total{link="west",node="gather"} 1
qflow_link_hedged_total{link="west",node="gather"} 1
qflow_link_timed_out_total{link="west",node="gather"} 2
qflow_link_duration_seconds_count{link="west",node="gather"} 7
qflow_link_unanswered{link="west",node="gather"} 0
qflow_received_total{endpoint="in"} 6
qflow_dropped_total{endpoint="in",side="receiver"} 0
qflow_bytes_held 0
qflow_ready 1
`) {
		if !strings.Contains(page, line) {
			t.Errorf("the metrics lack %s", line)
		}
	}
	if strings.Contains(page, "customer") {
		t.Error("a value from a message has become a label")
	}
	if problems, err := promlint.New(strings.NewReader(page)).Lint(); err != nil || len(problems) > 0 {
		t.Errorf("Prometheus finds fault: %v %v", err, problems)
	}
}

func TestLateRepliesAreCounted(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, twoLinks)
	answered := make(chan struct{})
	d.Respond("west", func(*nats.Msg) *nats.Msg { <-answered; return daemontest.Message("") })
	d.Request("ask.x", "", "op", "brief")
	close(answered)
	d.AwaitPage("/metrics", `qflow_link_late_total{link="west",node="gather"} 2`)
}

func TestFailureHasItsTimeline(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, twoLinks)
	respond(d)
	d.Request("ask.x", "fine", "op", "both")
	d.Request("ask.x", "q", "op", "both", "west", "fails")
	d.Request("ask.x", "q", "op", "brief", "west", "silent")
	d.AwaitPage("/api/failures", `"ID":2`)

	type attempt struct {
		Link, Outcome, Error string
		Attempt              int
		Hedge                bool
	}
	type failure struct {
		Ruleset, Doubt string
		Status         int
		Attempts       []attempt
	}
	const shut = "link west: return code 7: west is shut"
	for id, want := range map[string]failure{
		"1": {"both", "", 502, []attempt{{"east", "replied", "", 1, false}, {"west", "failed", shut, 1, false}, {"west", "failed", shut, 2, false}}},
		"2": {"brief", "", 504, []attempt{{"west", "timed out", "", 1, false}, {"west", "timed out", "", 1, true}}},
	} {
		var got failure
		d.GetJSON("/api/failures/"+id, &got)
		if diff := cmp.Diff(want, got); diff != "" {
			t.Error(diff)
		}
		d.Write("case.json", d.Get("/api/failures/"+id+"/case"))
		if output, status := d.Run("replay", "case.json"); status != 0 || !strings.Contains(d.Read("case.json"), `"Expect":{"Outcome":"failure"`) {
			t.Errorf("replay exits with %d: %s\n%s", status, output, d.Read("case.json"))
		}
	}

	// The case of a failure shows when a change to the flow has mended it.
	d.Write("case.json", d.Get("/api/failures/1/case"))
	d.Write("mended.json", strings.Replace(twoLinks, `"MaxRetry": 1`, `"Quorum": 1`, 1))
	if output, status := d.Run("replay", "--flow", "mended.json", "case.json"); status != 1 || !strings.Contains(output, "Outcome is done, want failure") {
		t.Errorf("with another flow, replay exits with %d: %s", status, output)
	}
}

func TestOnlyTheLatestFailuresAreKept(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, twoLinks)
	for range 130 {
		d.Request("ask.x", "q", "op", "both") // nothing responds
	}
	d.AwaitPage("/api/failures", `"ID":130`)
	var kept []struct{ ID int }
	if d.GetJSON("/api/failures", &kept); len(kept) != 100 || kept[0].ID != 130 || kept[99].ID != 31 {
		t.Errorf("it keeps %v", kept)
	}
	if status, body := d.Call(http.MethodGet, "/api/failures/30"); status != http.StatusNotFound {
		t.Errorf("one that has gone gives %d %s", status, body)
	}
}
