package natsio

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/micro"

	"qflow/internal/endpointtest"
	"qflow/internal/natstest"
	"qflow/xqueue"
)

func echo(d *xqueue.Delivery) { d.End(xqueue.Result{Message: d.Message, Outcome: xqueue.Done}) }

// byBody ends a message as its body says.
func byBody(d *xqueue.Delivery) {
	result := xqueue.Result{Message: d.Message, Outcome: xqueue.Done}
	switch string(d.Body) {
	case "nohit":
		result.Outcome = xqueue.NoHit
	case "timeout":
		result = d.Failed("RC", "-1", xqueue.ErrTimeout)
	case "large":
		result.Body = make([]byte, 3000)
	case "break":
		result.Properties = d.Properties.With(xqueue.Property{Name: "note", Value: "a\nb"})
	}
	d.End(result)
}

func wantServiceError(t testing.TB, answer *nats.Msg, code string, words ...string) {
	t.Helper()
	if got := answer.Header.Get(micro.ErrorCodeHeader); got != code {
		t.Errorf("the code is %q, want %q: %v", got, code, answer.Header)
	}
	endpointtest.WantText(t, answer.Header.Get(micro.ErrorHeader), words...)
}

func TestHeadersAreProperties(t *testing.T) {
	r := newRig(t)
	r.receiver(`{"Subject": "feed.>"}`, echo)
	answer := r.ask("feed.a.b", nats.Header{"a": {"1", "é"}, "A": {""}, "Qflow-Subject": {"x"}, "Qflow-Error": {"x"}, "Nats-Msg-Id": {"x"}}, "q")
	if diff := cmp.Diff(nats.Header{"a": {"1", "é"}, "A": {""}, "Qflow-Subject": {"feed.a.b"}}, answer.Header); diff != "" || string(answer.Data) != "q" {
		t.Errorf("got %q; %s", answer.Data, diff)
	}
}

func TestAnswersSayHowAMessageEnded(t *testing.T) {
	r := newRig(t, "max_payload: 2000")
	r.receiver(`{"Subject": "feed"}`, byBody)
	wantServiceError(t, r.ask("feed", nil, "fine"), "")
	wantServiceError(t, r.ask("feed", nil, "nohit"), "404", "no ruleset")
	wantServiceError(t, r.ask("feed", nil, "timeout"), "504", "timeout")
	wantServiceError(t, r.ask("feed", nil, "break"), "502", `"note" has a line break`)

	answer := r.ask("feed", nats.Header{"a": {"1"}}, "large")
	wantServiceError(t, answer, "413", "3039 bytes", "max_payload of 2000")
	if string(answer.Data) != "large" || answer.Header.Get("a") != "1" || answer.Header.Get("RC") != "-1" {
		t.Errorf("the answer is not the request as a failure: %v %q", answer.Header, answer.Data)
	}
	wantServiceError(t, r.ask("feed", nil, strings.Repeat("x", 2000)), "413", "max_payload of 2000")
}

// sendRaw publishes a header that the Go client would refuse to.
func (r *rig) sendRaw(subject, reply, header string) {
	conn, err := net.Dial("tcp", strings.TrimPrefix(r.server.URL, "nats://"))
	r.must(err)
	r.Cleanup(func() { conn.Close() })
	header = "NATS/1.0\r\n" + header + "\r\n\r\n"
	_, err = fmt.Fprintf(conn, "CONNECT {\"headers\":true}\r\nHPUB %s %s %d %[3]d\r\n%s\r\n", subject, reply, len(header), header)
	r.must(err)
}

func TestHeadersFromOtherClients(t *testing.T) {
	r := newRig(t)
	r.receiver(`{"Subject": "feed"}`, echo)
	answers, requests := r.listen("answers"), r.listen("s")
	r.sendRaw("feed", "answers", "odd name: 1")
	wantServiceError(t, endpointtest.Next(t, answers), "502", `"odd name" cannot be a NATS header`)
	r.sendRaw("feed", "answers", "no colon")
	wantServiceError(t, endpointtest.Next(t, answers), "502", "malformed")

	s := subRequest("").on(r.persister(`{"Subject": "s"}`))
	r.sendRaw(endpointtest.Next(t, requests).Reply, "", "RC: 4\r\nno colon")
	wantFault(t, s, "-1", "malformed")
}

func TestSomeReplySubjectsGetNoAnswer(t *testing.T) {
	r := newRig(t)
	r.receiver(`{"Subject": "feed"}`, byBody)
	all := r.listen("*.answer")
	for _, reply := range []string{"", "$X.answer", "qflow.answer", strings.Repeat("x", 4080) + ".answer", "my.answer"} {
		r.must(r.client.PublishMsg(&nats.Msg{Subject: "feed", Reply: reply, Data: []byte("nohit")}))
	}
	if m := endpointtest.Next(t, all); m.Subject != "my.answer" {
		t.Errorf("answered on %.50s", m.Subject)
	}
	if logged := strings.Count(r.log.String(), "no reply subject ended as nohit"); logged != 4 {
		t.Errorf("%d are logged, want 4:\n%s", logged, r.log)
	}
}

func TestALeadingWildcardSkipsReservedSubjects(t *testing.T) {
	r := newRig(t)
	var received atomic.Int64
	r.receiver(`{"Subject": ">"}`, func(d *xqueue.Delivery) { received.Add(1); echo(d) })
	r.must(r.client.Publish("qflow.x", nil))
	r.ask("a", nil, "")
	r.ask("b", nil, "")
	if received.Load() != 2 {
		t.Errorf("received %d messages, want 2", received.Load())
	}
}

func TestQueueGroups(t *testing.T) {
	for source, want := range map[string]int64{`{"Subject": "feed"}`: 1, `{"Subject": "feed", "QueueGroup": ""}`: 2} {
		r := newRig(t)
		r.env.Flow = "a name with spaces"
		var received atomic.Int64
		count := func(d *xqueue.Delivery) { received.Add(1); echo(d) }
		a, b := r.receiver(source, count), r.receiver(source, count)
		r.ask("feed", nil, "")
		r.must(a.Stop(t.Context()))
		r.must(b.Stop(t.Context()))
		if received.Load() != want {
			t.Errorf("%s: received %d times, want %d", source, received.Load(), want)
		}
	}
}

func TestDiscoveryCountsAnswersMadeLater(t *testing.T) {
	r := newRig(t)
	old := r.receiver(`{"Subject": "old"}`, echo)
	current := r.receiver(`{"Subject": "feed"}`, func(d *xqueue.Delivery) { go byBody(d) })
	r.must(old.Stop(t.Context()))
	r.must(old.Close())
	r.ask("feed", nil, "fine")
	r.ask("feed", nil, "timeout")

	var info micro.Info
	r.must(json.Unmarshal(r.ask("$SRV.INFO.shop", nil, "").Data, &info))
	if diff := cmp.Diff([]micro.EndpointInfo{{Name: "end", Subject: "feed", QueueGroup: "shop"}}, info.Endpoints); diff != "" || info.Version != "1.2.3" {
		t.Errorf("got %+v; %s", info, diff)
	}
	endpointtest.WantText(t, string(r.ask("$SRV.PING", nil, "").Data), micro.PingResponseType, info.ID)
	natstest.Eventually(t, "both are counted", func() bool {
		return strings.Contains(string(r.ask("$SRV.STATS.shop."+info.ID, nil, "").Data), `"num_requests":2,"num_errors":1,"last_error":"timeout"`)
	})
	r.must(current.Stop(t.Context()))
	if _, err := r.client.Request("$SRV.PING", nil, patience); !errors.Is(err, nats.ErrNoResponders) {
		t.Errorf("a stopped flow is pinged with %v", err)
	}
}

func TestWhatTheClientDropsIsCounted(t *testing.T) {
	r := newRig(t)
	var received atomic.Int64
	resume := make(chan struct{})
	in := r.receiver(`{"Subject": "feed"}`, func(*xqueue.Delivery) { <-resume; received.Add(1) })
	r.must(in.(*receiver).sub.SetPendingLimits(10, -1))
	for range 100 {
		r.must(r.client.Publish("feed", nil))
	}
	natstest.Eventually(t, "the drops are counted", func() bool { return r.env.Dropped.Load() == 90 })
	close(resume)
	r.must(in.Stop(t.Context()))
	if received.Load() != 10 {
		t.Errorf("received %d, want 10", received.Load())
	}
	r.log.Await(t, "dropped messages")
}

func TestAnAnswerOutlastsAnOutage(t *testing.T) {
	r := newRig(t)
	deliveries := make(chan *xqueue.Delivery, 2)
	in := r.receiver(`{"Subject": "feed"}`, func(d *xqueue.Delivery) { deliveries <- d })
	r.must(r.client.PublishRequest("feed", "answers", []byte("during")))
	r.must(r.client.PublishRequest("feed", "answers", []byte("after")))
	during, after := endpointtest.Next(t, deliveries), endpointtest.Next(t, deliveries)
	r.outage()
	echo(during)
	r.must(in.Stop(t.Context()))
	r.server.Start()
	r.log.Await(t, "reconnected")
	echo(after)
	conn, _ := r.hub.Conn(t.Context(), r.env.NATS)
	r.must(conn.Flush())

	answers := r.listen("answers") // a caller that is back later than qflow
	if a, b := string(endpointtest.Next(t, answers).Data), string(endpointtest.Next(t, answers).Data); a+b != "duringafter" && b+a != "duringafter" {
		t.Errorf("got %q and %q", a, b)
	}
}

func TestCloseWaitsBrieflyToSendHeldAnswers(t *testing.T) {
	r := newRig(t)
	deliveries := make(chan *xqueue.Delivery, 1)
	r.receiver(`{"Subject": "feed"}`, func(d *xqueue.Delivery) { deliveries <- d })
	answers := r.listen("answers")
	r.must(r.client.PublishRequest("feed", "answers", nil))
	d := endpointtest.Next(t, deliveries)
	r.outage()
	echo(d)
	closed := make(chan error)
	go func() { closed <- r.hub.Close() }()
	r.server.Start()
	r.must(endpointtest.Next(t, closed))
	endpointtest.Next(t, answers)
}

func TestABacklogIsRefusedBeforeTheClientDropsIt(t *testing.T) {
	r := newRig(t)
	resume, answers := make(chan struct{}), r.listen("answers")
	in := r.receiver(`{"Subject": "feed"}`, func(d *xqueue.Delivery) { <-resume; echo(d) })
	const requests = 200 // of 100 kB: past an eighth of the budget, and within half
	for range requests {
		r.must(r.client.PublishRequest("feed", "answers", make([]byte, 100_000)))
	}
	natstest.Eventually(t, "all wait to be read", func() bool { n, _, _ := in.(*receiver).sub.Pending(); return n >= requests-1 })
	close(resume)
	var codes []string
	for range requests {
		codes = append(codes, endpointtest.Next(t, answers).Header.Get("Nats-Service-Error-Code"))
	}
	if codes[1] != "503" || codes[requests-50] != "" {
		t.Errorf("the codes are %q", codes)
	}
}
