package streamio

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"qflow/flow"
	"qflow/internal/natstest"
	"qflow/node/natsio"
	"qflow/xqueue"
)

// A rig is a server with the streams DONE and FAILED, for a flow that takes
// from the stream IN and asks a service on the subject work.
type rig struct {
	*natstest.Client
	t      testing.TB
	server *natstest.Server
	log    natstest.Log
}

func newRig(t testing.TB, serverSettings ...string) *rig {
	if test, ok := t.(*testing.T); ok {
		test.Parallel()
	}
	server := natstest.Start(t, serverSettings...)
	r := &rig{Client: natstest.NewClient(t, server.Connect()), t: t, server: server}
	r.SetStream(jetstream.StreamConfig{Name: "DONE", Subjects: []string{"done"}})
	r.SetStream(jetstream.StreamConfig{Name: "FAILED", Subjects: []string{"failed"}})
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the log:\n%.5000s", r.log.String())
		}
	})
	return r
}

// A variant has the keys in which a test's flow differs, each list with a comma after it.
type variant struct {
	receiver, node, ruleset string
	done                    string // the keys of the done link's persister
	maxBytes                int64
	attach                  map[string]flow.Handler
	url                     string
}

func (v variant) text() string {
	if !strings.Contains(v.receiver, `"Stream"`) {
		v.receiver += `"Stream": "IN", "Subject": "in.>",`
	}
	if v.done == "" {
		v.done = `"Stream": true,`
	}
	return fmt.Sprintf(`{"Name": "shop",
		"Receiver": [{%s "Name": "in", "ClassName": "JetStreamReceiver", "LinkName": "in"}],
		"Node": [{%s "Name": "node", "LinkName": "in", "OutLink": ["done", "failed", "null", "work"], "Ruleset": [
			{%s "Name": "rule", "XJMSPropertyGroup": {"skip": "."}, "BodyAggregation": {"Operation": "first"}}]}],
		"Persister": [
			{"Name": "work", "ClassName": "NATSPersister", "LinkName": "work", "Subject": "work"},
			{%s "Name": "done", "ClassName": "NATSPersister", "LinkName": "done", "Subject": "done"},
			{"Name": "failed", "ClassName": "NATSPersister", "LinkName": "failed", "Subject": "failed", "Stream": true}]}`,
		v.receiver, v.node, v.ruleset, v.done)
}

func parse(hub *natsio.Hub, text string) (*flow.Flow, error) {
	return flow.Parse("flow.json", []byte(text), flow.Options{Classes: slices.Concat(hub.Classes(), Classes(hub))})
}

// try starts the flow. Its stop gives the messages in progress no time.
func (r *rig) try(v variant) (stop func(), err error) {
	log := r.log.Logger()
	if v.url == "" {
		v.url = r.server.URL
	}
	hub := natsio.New(natsio.Options{URL: v.url, Log: log})
	r.t.Cleanup(func() { hub.Close() })
	loaded, err := parse(hub, v.text())
	if err != nil {
		return nil, err
	}
	for link, handler := range v.attach {
		loaded.Attach(link, handler)
	}
	options := flow.RunOptions{Log: log}
	if v.maxBytes > 0 {
		options.Budget = xqueue.NewBudget(v.maxBytes)
	}
	engine, err := loaded.Start(r.t.Context(), options)
	if err != nil {
		return nil, err
	}
	stop = func() {
		now, cancel := context.WithCancel(context.Background())
		cancel()
		if err := engine.Stop(now); err != nil {
			r.t.Error(err)
		}
	}
	r.t.Cleanup(stop)
	return stop, nil
}

func (r *rig) start(v variant) (stop func()) {
	r.t.Helper()
	stop, err := r.try(v)
	r.must(err)
	return stop
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) echo() { r.Serve("work", func(m *nats.Msg) { _ = m.Respond(m.Data) }) }

func (r *rig) consumer() *jetstream.ConsumerInfo { return r.Consumer("IN", "shop_in") }
