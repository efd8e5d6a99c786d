package natsio

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"qflow/internal/endpointtest"
	"qflow/internal/natstest"
	"qflow/internal/natswire"
	"qflow/node"
	"qflow/xqueue"
)

func TestRequestAndReply(t *testing.T) {
	r := newRig(t)
	requests := r.listen("shard.*")
	s := subRequest("q", "zone", "east", "tag", "1", "tag", "2", "Nats-Msg-Id", "x").on(r.persister(`{"Subject": "shard.##zone##"}`))

	m := endpointtest.Next(t, requests)
	if diff := cmp.Diff(nats.Header{"zone": {"east"}, "tag": {"1", "2"}}, m.Header); diff != "" || m.Subject != "shard.east" || string(m.Data) != "q" {
		t.Errorf("sent %q to %s; %s", m.Data, m.Subject, diff)
	}
	r.respond(m, nats.Header{"n": {"7"}, "Nats-X": {"x"}, "Qflow-Subject": {"x"}, "Qflow-Map": {"m"}, "Qflow-Error": {"e"}, "Qflow-Replies": {"1/2"}}, "a")
	want := xqueue.Message{Properties: xqueue.Props("Qflow-Error", "e", "Qflow-Map", "m", "Qflow-Replies", "1/2", "n", "7"), Body: []byte("a")}
	if diff := cmp.Diff(want, endpointtest.Next(t, s.results).Message); diff != "" {
		t.Error(diff)
	}
}

func TestServiceErrorsBecomeReturnCodes(t *testing.T) {
	r := newRig(t)
	requests, link := r.listen("s"), r.persister(`{"Subject": "s"}`)
	const words, code = "Nats-Service-Error", "Nats-Service-Error-Code"
	for _, c := range []struct {
		header      nats.Header
		code, words string
	}{
		{nats.Header{words: {"broke"}, code: {"500"}}, "500", "broke"},
		{nats.Header{words: {"broke"}, code: {"E_BAD"}, "RC": {"0"}}, "-1", "broke"},
		{nats.Header{words: {"broke"}, code: {"0"}}, "-1", "broke"},
		{nats.Header{code: {"400"}}, "400", "reports an error"},
		{nats.Header{words: {"broke"}, code: {"502"}, "RC": {"4"}, "Qflow-Error": {"own"}}, "4", "own"},
	} {
		s := subRequest("").on(link)
		r.respond(endpointtest.Next(t, requests), c.header, "")
		wantFault(t, s, c.code, c.words)
	}
}

func TestAResponderMayUseStatus(t *testing.T) {
	r := newRig(t)
	requests := r.listen("s")
	s := subRequest("").on(r.persister(`{"Subject": "s"}`))
	r.respond(endpointtest.Next(t, requests), nats.Header{"Status": {"503"}, "RC": {"0"}}, "")
	wantFault(t, s, "0")
}

func TestUnsendableRequestsFailAtOnce(t *testing.T) {
	r := newRig(t, "max_payload: 8000")
	link := r.persister(`{"Subject": "##a##.x"}`)
	for words, s := range map[string]*sent{
		"no responders on nobody.x":     subRequest("", "a", "nobody"),
		"must not hold ' '":             subRequest("", "a", "b c"),
		"must not hold '*'":             subRequest("", "a", "*"),
		"must not hold '>'":             subRequest("", "a", ">"),
		"must not hold '.'":             subRequest("", "a", "b.c"),
		`must not hold '\r'`:            subRequest("", "a", "b\r\n"),
		"must not be empty":             subRequest("", "a", ""),
		"5002 bytes is above the limit": subRequest("", "a", strings.Repeat("b", 5000)),
		`"$JS.x" is reserved`:           subRequest("", "a", "$JS"),
		`"qflow.x" is reserved`:         subRequest("", "a", "qflow"),
		`"_INBOX.x" is reserved`:        subRequest("", "a", "_INBOX"),
		`"note" has a line break`:       subRequest("", "a", "b", "note", "1\n2"),
		`"a b" cannot be a NATS header`: subRequest("", "a", "b", "a b", "1"),
		"the property Status":           subRequest("", "a", "b", "Status", "503"),
		"8018 bytes, headers included, is above the server's max_payload of 8000": subRequest(strings.Repeat("b", 8000), "a", "b"),
	} {
		wantFault(t, s.on(link), "-1", words)
	}
	// The longest subject leaves the connection open.
	wantFault(t, subRequest("", "a", strings.Repeat("b", 3998)).on(link), "-1", "no responders")
}

func TestLateAndRepeatedRepliesAreCounted(t *testing.T) {
	r := newRig(t)
	requests, link := r.listen("s"), r.persister(`{"Subject": "s"}`)
	cancelled, answered := subRequest("").on(link), subRequest("").on(link)
	cancelled.Cancel()
	r.respond(endpointtest.Next(t, requests), nil, "late")
	m := endpointtest.Next(t, requests)
	r.respond(m, nil, "first")
	r.respond(m, nil, "again")
	natstest.Eventually(t, "both are counted", func() bool { return r.env.Late.Load() == 2 })
	if got := endpointtest.Next(t, answered.results); string(got.Body) != "first" || len(answered.results)+len(cancelled.results) > 0 {
		t.Errorf("got %q, and %d more", got.Body, len(answered.results)+len(cancelled.results))
	}
}

func TestBroadcast(t *testing.T) {
	r := newRig(t)
	link := r.persister(`{"Subject": "s"}`)
	unheard := subRequest("")
	unheard.Broadcast = true
	wantFault(t, unheard.on(link), "-1", "no responders")

	requests, s := r.listen("s"), subRequest("")
	s.Broadcast = true
	s.on(link)
	m := endpointtest.Next(t, requests)
	r.respond(m, nats.Header{"Nats-Service-Error-Code": {"500"}}, "")
	r.respond(m, nil, `{"stream":"AUDIT","seq":1}`)
	r.respond(m, nats.Header{"RC": {"0"}}, "")
	wantFault(t, s, "500")
	wantFault(t, s, "0")
	s.Cancel()
	r.respond(m, nil, "")
	natstest.Eventually(t, "the last is late", func() bool { return r.env.Late.Load() == 1 })
}

func TestPublish(t *testing.T) {
	r := newRig(t)
	messages := r.listen("s")
	wantFault(t, subRequest("news").on(r.persister(`{"Subject": "s", "Operation": "Publish"}`)), "0")
	if m := endpointtest.Next(t, messages); m.Reply != "" || string(m.Data) != "news" {
		t.Errorf("got %q with the reply subject %q", m.Data, m.Reply)
	}
}

func TestStream(t *testing.T) {
	r := newRig(t)
	js, _ := jetstream.New(r.client)
	stream, err := js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "OUT", Subjects: []string{"out.*"}, MaxMsgSize: 200})
	r.must(err)
	first := r.persister(`{"Subject": "out.1", "Operation": "publish", "Stream": true}`)
	sibling := &rig{TB: t, hub: r.hub, env: &node.Env{Flow: "shop", LinkName: "other"}}
	second := sibling.persister(`{"Subject": "out.2", "Stream": true}`)
	for _, c := range []struct {
		link   *xqueue.Link
		id     string
		stored uint64
	}{{first, "a", 1}, {first, "a", 1}, {second, "a", 2}, {first, "b", 3}, {first, "", 4}, {first, "", 5}} {
		s := subRequest("x", "Nats-Msg-Id", "inherited")
		s.id = c.id
		wantFault(t, s.on(c.link), "0")
		if info, err := stream.Info(t.Context()); err != nil || info.State.Msgs != c.stored {
			t.Fatalf("after %+v the stream is %+v, %v", c, info, err)
		}
	}
	wantFault(t, subRequest(strings.Repeat("x", 300)).on(first), "-1", "the stream OUT refused", "size")
	wantFault(t, subRequest("", "Status", "ok").on(first), "-1", "the property Status")
	wantFault(t, subRequest("x").on(r.persister(`{"Subject": "elsewhere", "Stream": true}`)), "-1", "no stream takes the subject elsewhere")
	wantFault(t, subRequest("x").on(r.persister(`{"Subject": "out.3"}`)), "-1", "the stream OUT answered on out.3, not a service")
}

func TestRepliesThatResembleAnAck(t *testing.T) {
	for _, body := range []string{`{"stream":"a"}`, `{"stream":"a","seq":1,"rows":[]}`, `{"stream":`, `{"error":{"code":1}}`} {
		if natswire.ParseAck(&nats.Msg{Data: []byte(body)}) != nil {
			t.Errorf("%s is taken for an ack", body)
		}
	}
}

func TestOutageSendsOnlyWhatIsStillWanted(t *testing.T) {
	r := newRig(t)
	link, news := r.persister(`{"Subject": "s"}`), r.persister(`{"Subject": "news", "Operation": "publish"}`)
	r.outage()
	cancelled, wanted, published := subRequest("cancelled").on(link), subRequest("wanted").on(link), subRequest("").on(news)
	cancelled.Cancel()
	if len(published.results) > 0 {
		t.Error("a publish ended before it was sent")
	}
	r.server.Start()
	wantFault(t, published, "0")

	requests := r.listen("s") // a responder that is back later than qflow
	m := endpointtest.Next(t, requests)
	r.respond(m, nats.Header{"RC": {"0"}}, "")
	wantFault(t, wanted, "0")
	if string(m.Data) != "wanted" || len(requests) > 0 {
		t.Errorf("got %q, and %d more", m.Data, len(requests))
	}
}

func TestCallsMatchAMap(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var table calls
	var tickets []uint64
	open, used := map[uint64]*xqueue.Delivery{}, map[uint64]bool{}
	for range 50_000 {
		if random.IntN(2) == 0 || len(tickets) == 0 {
			d := new(xqueue.Delivery)
			ticket := table.add(call{delivery: d})
			if used[ticket] {
				t.Fatalf("ticket %d is used twice", ticket)
			}
			open[ticket], used[ticket], tickets = d, true, append(tickets, ticket)
			continue
		}
		ticket := tickets[len(tickets)-1-random.IntN(min(len(tickets), 20))]
		if table.remove(ticket) != open[ticket] {
			t.Fatalf("ticket %d gives the wrong delivery", ticket)
		}
		delete(open, ticket)
	}
	for _, ticket := range tickets {
		if table.remove(ticket) != open[ticket] {
			t.Fatalf("ticket %d gives the wrong delivery at the end", ticket)
		}
	}
}
