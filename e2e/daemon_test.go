package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/micro"

	"qflow/internal/endpointtest"
	"qflow/internal/natstest"
)

func TestGatherAndWhatCrossesTheWire(t *testing.T) {
	s := newSite(t)
	requests := s.Listen("a")
	s.echo("b")
	s.daemon(strings.Replace(gatherFlow("", appending("r", `"JMSPropertyGroup": {"Qflow-Subject": "^in\\.x$"},`), "a", "b"), `"Subject": "in"`, `"Subject": "in.*"`, 1))

	answers := s.Begin("in.x", "q", "user", "é", "user", "two", "Qflow-Error", "forged", "Qflow-Subject", "forged", "Nats-Msg-Id", "1")
	request := endpointtest.Next(t, requests)
	if got := fmt.Sprint(request.Header); got != "map[user:[é two]]" {
		t.Errorf("the sub-request has %s", got)
	}
	must(t, request.RespondMsg(natstest.Message("", "first", "Nats-Msg-Id", "2")))
	answer := endpointtest.Next(t, answers)
	wantAnswer(t, answer, "first+q")
	if got := fmt.Sprint(answer.Header); got != "map[Qflow-Replies:[2/2] Qflow-Subject:[in.x] ReturnCode:[0] user:[é two]]" {
		t.Errorf("the answer has %s", got)
	}
	wantFailure(t, s.Ask("in.y", "q"), "404", "no ruleset")
}

func TestNoRespondersFailAtOnce(t *testing.T) {
	s := newSite(t)
	s.echo("a")
	daemon := s.daemon(gatherFlow("", appending("r", `"TimeToLive": "1h",`), "a", "b"))
	answer := s.Ask("in", "q")
	wantFailure(t, answer, "502", "ruleset r: link b: no responders on b")
	if string(answer.Data) != "q" || answer.Header.Get("ReturnCode") != "-1" {
		t.Errorf("the failure is %q with %v", answer.Data, answer.Header)
	}
	s.Send(natstest.Message("in", "nobody waits for this"))
	daemon.Await("no reply subject ended as failure")
}

func TestAMicroServicesError(t *testing.T) {
	s := newSite(t)
	_, err := micro.AddService(s.Conn, micro.Config{Name: "stock", Version: "1.0.0", Endpoint: &micro.EndpointConfig{
		Subject: "a", Handler: micro.HandlerFunc(func(r micro.Request) { _ = r.Error("409", "out of stock", nil) }),
	}})
	must(t, errors.Join(err, s.Flush()))
	s.daemon(gatherFlow("", appending("r", ""), "a"))
	answer := s.Ask("in", "q")
	wantFailure(t, answer, "502", "link a", "out of stock")
	if got := answer.Header.Get("ReturnCode"); got != "409" {
		t.Errorf("the return code is %q", got)
	}
}

func TestLateAndRepeatedRepliesChangeNothing(t *testing.T) {
	s := newSite(t)
	a, b := s.Listen("a"), s.Listen("b")
	s.daemon(gatherFlow("", appending("brief", `"JMSPropertyGroup": {"brief": "."}, "TimeToLive": "300ms",`)+","+appending("r", ""), "a", "b"))
	timedOut := s.Begin("in", "", "brief", "yes")
	late, _ := endpointtest.Next(t, a), endpointtest.Next(t, b)
	wantFailure(t, endpointtest.Next(t, timedOut), "504", "no reply from link a, b")

	answers := s.Begin("in", "")
	toA, toB := endpointtest.Next(t, a), endpointtest.Next(t, b)
	must(t, errors.Join(late.Respond([]byte("late")), toA.Respond([]byte("a")), toA.Respond([]byte("again")), toB.Respond([]byte("b")), toB.Respond([]byte("again"))))
	wantAnswer(t, endpointtest.Next(t, answers), "a+b")
	s.Ask("in", "", "brief", "yes")
	if len(timedOut)+len(answers) > 0 {
		t.Error("a request was answered twice")
	}
}

func TestWhatNATSCannotCarry(t *testing.T) {
	s := newSite(t, "max_payload: 2000")
	s.echo("a")
	s.echo("b")
	s.daemon(gatherFlow("", appending("header", `"JMSPropertyGroup": {"copy": "."},
		"SelectedOutLink": [{"LinkTemplate": "a", "FieldName": "note", "Template": "##body##"}],`)+","+appending("r", ""), "a", "b"))
	wantFailure(t, s.Ask("in", strings.Repeat("x", 1200)), "413", "of 24", "max_payload of 2000")
	// Here even the failure is too large, with the request's body.
	wantFailure(t, s.Ask("in", strings.Repeat("x", 1990)), "413", "max_payload of 2000")
	wantFailure(t, s.Ask("in", "two\r\nlines", "copy", "yes"), "502", `"note" has a line break`)
	wantAnswer(t, s.Ask("in", "q"), "q+q")
}

func TestATemplatedSubjectTakesOnlyPlainTokens(t *testing.T) {
	s := newSite(t)
	s.Serve("shard.>", func(m *nats.Msg) { _ = m.Respond([]byte(m.Subject)) })
	s.daemon(gatherFlow("", appending("r", ""), `a "Subject": "shard.##id##"`))
	for id, cause := range map[string]string{
		"a b": "' '", "*": "'*'", ">": "'>'", "a.b": "'.'", "": "empty", strings.Repeat("x", 5000): "5006 bytes is above the limit",
	} {
		wantFailure(t, s.Ask("in", "", "id", id), "502", "shard.##id##", cause)
	}
	wantFailure(t, s.Ask("in", ""), "502", "id")
	for _, id := range []string{"7", "köln", strings.Repeat("x", 3994)} {
		wantAnswer(t, s.Ask("in", "", "id", id), "shard."+id)
	}
}

func TestNothingIsAnsweredToAReservedSubject(t *testing.T) {
	s := newSite(t)
	s.echo("a")
	s.daemon(gatherFlow("", appending("r", ""), "a"))
	for _, reply := range []string{"$TEST.x", "qflow.test"} {
		answers := s.Listen(reply)
		must(t, s.PublishRequest("in", reply, nil))
		wantAnswer(t, s.Ask("in", "q"), "q")
		if len(answers) > 0 {
			t.Errorf("%s got an answer", reply)
		}
	}
}

func TestOverloadIsRefusedAtOnceAndSparesOtherRulesets(t *testing.T) {
	s := newSite(t)
	silent := s.Listen("silent")
	s.echo("a")
	s.daemon(gatherFlow(`"Capacity": 2,`, appending("stuck", `"JMSPropertyGroup": {"stuck": "."}, "SelectedOutLink": "silent",`)+","+
		appending("healthy", `"SelectedOutLink": "a",`), "a", "silent"))
	var waiting []<-chan *nats.Msg
	for range 4 {
		waiting = append(waiting, s.Begin("in", "", "stuck", "yes"))
	}
	wantFailure(t, s.Ask("in", "", "stuck", "yes"), "503", "Capacity")
	for range 50 {
		wantAnswer(t, s.Ask("in", "q"), "q")
	}
	for _, answers := range waiting {
		must(t, endpointtest.Next(t, silent).Respond([]byte("at last")))
		wantAnswer(t, endpointtest.Next(t, answers), "at last")
	}
}

func TestTheByteBudgetIsRefusedAsOverload(t *testing.T) {
	s := newSite(t)
	s.Listen("a")
	s.daemon(gatherFlow("", appending("r", ""), "a"), "--max-bytes", "1MiB")
	s.Begin("in", strings.Repeat("x", 600<<10))
	wantFailure(t, s.Ask("in", strings.Repeat("x", 600<<10)), "503", "--max-bytes")
}

func TestBroadcastGathersEveryResponder(t *testing.T) {
	s := newSite(t)
	s.daemon(gatherFlow("", appending("r", `"Broadcast": true, "IdleTimeout": 1,`), "all"))
	wantFailure(t, s.Ask("in", "x"), "504", "no responders")
	for range 3 {
		s.echo("all")
	}
	answer := s.Ask("in", "x")
	wantAnswer(t, answer, "x+x+x")
	endpointtest.WantText(t, answer.Header.Get("Qflow-Replies"), "3/3")
}

func TestABypassIsAProxyOrAPublish(t *testing.T) {
	s := newSite(t)
	s.Serve("a", func(m *nats.Msg) { _ = m.RespondMsg(natstest.Message("", "theirs", "extra", "1")) })
	events := s.Listen("events")
	s.daemon(gatherFlow("", `{"Name": "tell", "JMSPropertyGroup": {"tell": "."}, "PreferredOutLink": "b"}, {"Name": "ask", "PreferredOutLink": "a"}`,
		"a", `b "Subject": "events", "Operation": "publish"`))
	wantAnswer(t, s.Ask("in", "q"), "theirs")
	wantAnswer(t, s.Ask("in", "news", "tell", "yes"), "news")
	if event := endpointtest.Next(t, events); string(event.Data) != "news" || event.Reply != "" {
		t.Errorf("the publish is %+v", event)
	}
}

func TestDaemonsShareTheLoadAndAreDiscovered(t *testing.T) {
	s := newSite(t)
	s.echo("a")
	flow := gatherFlow("", appending("r", `"PatternGroup": {"Pattern": "q"},`), "a")
	s.daemon(flow)
	s.daemon(flow)
	for range 60 {
		wantAnswer(t, s.Ask("in", "q"), "q")
	}
	s.Ask("in", "nohit")

	var ping micro.Ping
	must(t, json.Unmarshal(s.Ask("$SRV.PING", "").Data, &ping))
	var info micro.Info
	must(t, json.Unmarshal(s.Ask("$SRV.INFO.shop."+ping.ID, "").Data, &info))
	if e := info.Endpoints; ping.Name != "shop" || len(e) != 1 || e[0].Subject != "in" || e[0].QueueGroup != "shop" {
		t.Errorf("got %+v and %+v", ping, info)
	}
	natstest.Eventually(t, "both have counted their share", func() bool {
		answers := s.Begin("$SRV.STATS.shop", "")
		var one, two micro.Stats
		must(t, errors.Join(json.Unmarshal(endpointtest.Next(t, answers).Data, &one), json.Unmarshal(endpointtest.Next(t, answers).Data, &two)))
		a, b := one.Endpoints[0], two.Endpoints[0]
		return a.NumRequests > 0 && b.NumRequests > 0 && a.NumRequests+b.NumRequests == 61 && a.NumErrors+b.NumErrors == 1
	})
}

func TestAServerRestart(t *testing.T) {
	t.Parallel()
	s := siteOn(t, natstest.StartProcess(t))
	requests := s.Listen("a")
	daemon := s.daemon(gatherFlow("", appending("brief", `"JMSPropertyGroup": {"brief": "."}, "TimeToLive": 1, "RequestTimeout": "200ms", "MaxRetry": 9,`)+","+
		appending("r", ""), "a"))
	survivor := s.Begin("in", "survivor")
	open := endpointtest.Next(t, requests)
	// This one is retried during the outage, and its time is up before that ends.
	doomed := s.Begin("in", "doomed", "brief", "yes")
	endpointtest.Next(t, requests)
	s.server.Kill()
	daemon.Await("disconnected from NATS")
	time.Sleep(1500 * time.Millisecond)
	for len(requests) > 0 {
		<-requests
	}
	s.server.Start()
	daemon.Await("reconnected to NATS")

	wantFailure(t, endpointtest.Next(t, doomed), "504")
	must(t, open.Respond([]byte("kept")))
	wantAnswer(t, endpointtest.Next(t, survivor), "kept")
	s.Begin("in", "new")
	if request := endpointtest.Next(t, requests); string(request.Data) != "new" {
		t.Errorf("the cancelled sub-request %q was sent after the outage", request.Data)
	}
}

func TestSIGTERMFinishesWhatIsInProgress(t *testing.T) {
	s := newSite(t)
	requests := s.Listen("a")
	daemon := s.daemon(gatherFlow("", appending("r", ""), "a"), "--grace", "3")
	finished, cut := s.Begin("in", "1"), s.Begin("in", "2")
	first, _ := endpointtest.Next(t, requests), endpointtest.Next(t, requests)
	daemon.Signal(syscall.SIGTERM)
	natstest.Eventually(t, "it takes no more", func() bool {
		_, err := s.Request("in", nil, 50*time.Millisecond)
		return errors.Is(err, nats.ErrNoResponders)
	})
	must(t, first.Respond([]byte("done")))
	wantAnswer(t, endpointtest.Next(t, finished), "done")
	wantFailure(t, endpointtest.Next(t, cut), "503", "qflow is stopping")
	wantExit(t, daemon, 0)
}

func TestSIGTERMUnderLoadFailsNoRequest(t *testing.T) {
	s := newSite(t)
	s.Serve("a", func(m *nats.Msg) { time.AfterFunc(5*time.Millisecond, func() { _ = m.Respond(m.Data) }) })
	flow := gatherFlow("", appending("r", ""), "a")
	leaving, staying := s.daemon(flow), s.daemon(flow)

	var answered atomic.Int64
	var callers sync.WaitGroup
	for range 64 {
		callers.Go(func() {
			for {
				body := strconv.FormatInt(answered.Add(1), 10)
				answer, err := s.Request("in", []byte(body), 30*time.Second)
				if errors.Is(err, nats.ErrNoResponders) { // both have gone
					return
				} else if err != nil {
					t.Error(err)
					return
				}
				wantAnswer(t, answer, body)
			}
		})
	}
	defer callers.Wait()
	more := func() {
		goal := answered.Load() + 1000
		natstest.Eventually(t, "the load is served", func() bool { return answered.Load() > goal })
	}
	more()
	terminate(t, leaving)
	more()
	terminate(t, staying)
}

func TestSIGTERMDuringAnOutage(t *testing.T) {
	s := newSite(t)
	daemon := s.daemon(gatherFlow("", appending("r", ""), "a"))
	s.server.Stop()
	daemon.Await("disconnected from NATS")
	terminate(t, daemon)
}
