package natsio

import (
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"qflow/internal/config"
	"qflow/internal/endpointtest"
	"qflow/internal/natstest"
	"qflow/node"
	"qflow/xqueue"
)

const patience = 20 * time.Second

// A rig is a hub and a client on one server.
type rig struct {
	testing.TB
	server *natstest.Server
	client *nats.Conn
	hub    *Hub
	log    *natstest.Log
	env    *node.Env
}

func newRig(t testing.TB, serverSettings ...string) *rig {
	r := &rig{TB: t, server: natstest.Start(t, serverSettings...), log: new(natstest.Log)}
	r.client = r.server.Connect()
	r.env = &node.Env{Flow: "shop", Name: "end", LinkName: "link", Log: r.log.Logger(), Budget: xqueue.NewBudget(leastBudget)}
	r.hub = New(Options{URL: r.server.URL, Version: "v1.2.3", Log: r.env.Log})
	t.Cleanup(func() { r.hub.Close() })
	return r
}

func decode(settings node.Settings, source string) error {
	d := new(config.Decoder)
	d.Object(d.Parse("flow.json", 1, []byte(source)), "an endpoint", settings.Declare)
	return d.Err()
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) persister(source string) *xqueue.Link {
	r.Helper()
	settings := r.hub.Classes()[1].NewPersister()
	r.must(decode(settings, source))
	p, err := settings.Open(r.Context(), r.env)
	r.must(err)
	return &xqueue.Link{Name: "link", RCField: "RC", Consumer: p}
}

// intake stands for a flow.
type intake func(*xqueue.Delivery)

func (in intake) Consume(d *xqueue.Delivery) { in(d) }
func (in intake) Put(d *xqueue.Delivery) {
	(&xqueue.Link{Name: "in", RCField: "RC", Consumer: in}).Put(d)
}
func (intake) Room() int { return 1 }

func (intake) Reject(d *xqueue.Delivery, cause error) {
	d.Source.Ended(d.Failed("RC", xqueue.LocalCode, cause))
}

func (r *rig) receiver(source string, flow intake) node.Receiver {
	r.Helper()
	settings := r.hub.Classes()[0].NewReceiver()
	r.must(decode(settings, source))
	receiver, err := settings.Open(r.Context(), r.env, flow)
	r.must(err)
	return receiver
}

// listen gives what the client receives on a subject.
func (r *rig) listen(subject string) chan *nats.Msg {
	r.Helper()
	messages := make(chan *nats.Msg, 1000)
	_, err := r.client.ChanSubscribe(subject, messages)
	r.must(err)
	r.must(r.client.Flush())
	return messages
}

func (r *rig) respond(to *nats.Msg, header nats.Header, body string) {
	r.Helper()
	r.must(r.client.PublishMsg(&nats.Msg{Subject: to.Reply, Header: header, Data: []byte(body)}))
}

func (r *rig) ask(subject string, header nats.Header, body string) *nats.Msg {
	r.Helper()
	answer, err := r.client.RequestMsg(&nats.Msg{Subject: subject, Header: header, Data: []byte(body)}, patience)
	r.must(err)
	return answer
}

// outage stops the server, and returns once the hub knows.
func (r *rig) outage() {
	r.server.Stop()
	r.log.Await(r, "disconnected from NATS")
}

// A sent is a sub-request, and the source that hears its results.
type sent struct {
	xqueue.Delivery
	id      string
	results chan xqueue.Result
}

func (s *sent) Ended(r xqueue.Result)   { s.results <- r }
func (s *sent) Identity() (string, int) { return s.id, 1 }

func subRequest(body string, props ...string) *sent {
	s := &sent{results: make(chan xqueue.Result, 10)}
	s.Message, s.Source = xqueue.Message{Properties: xqueue.Props(props...), Body: []byte(body)}, s
	return s
}

func (s *sent) on(link *xqueue.Link) *sent {
	link.Put(&s.Delivery)
	return s
}

func wantFault(t testing.TB, s *sent, code string, words ...string) xqueue.Result {
	t.Helper()
	result := endpointtest.Next(t, s.results)
	if got := result.Properties.Get("RC"); got != code {
		t.Errorf("the return code is %q, want %q", got, code)
	}
	endpointtest.WantText(t, result.Properties.Get(xqueue.ErrorProperty), words...)
	return result
}
