package streamio

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"qflow/internal/endpointtest"
	"qflow/internal/natstest"
	"qflow/node/natsio"
)

func TestConfigErrors(t *testing.T) {
	endpointtest.Refuses(t, Classes(nil)[0], map[string]string{
		`{}`:                                 "Stream",
		`{"Stream": "a.b"}`:                  "without spaces, dots",
		`{"Stream": "S", "Durable": "a/b"}`:  "slashes",
		`{"Stream": "S", "Subject": "a..b"}`: "must not be empty",
		`{"Stream": "S", "AckWait": 0}`:      "above 0",
		`{"Stream": "S", "MaxDeliver": -1}`:  "from 1",
		`{"Stream": "S", "Replicas": 6}`:     "from 1 to 5",
	})
}

func TestCheckFindsWhereAMessageCouldBeLost(t *testing.T) {
	hub := natsio.New(natsio.Options{})
	_, err := parse(hub, strings.Replace(variant{}.text(), `"null"`, `"nohit"`, 1))
	if err == nil || !strings.Contains(err.Error(), `lost on link "nohit"`) {
		t.Errorf("an exit without a consumer gives %v", err)
	}
	loaded, err := parse(hub, variant{done: `"Operation": "publish",`}.text())
	if err != nil || len(loaded.Notes()) != 1 || !strings.Contains(loaded.Notes()[0], `"Stream": true`) {
		t.Errorf("a plain publish gives %v, %+v", err, loaded)
	}
}

func TestWhatIsMissingIsCreated(t *testing.T) {
	r := newRig(t)
	r.start(variant{})
	stream, err := r.JS.Stream(t.Context(), "IN")
	r.must(err)
	if s := stream.CachedInfo().Config; s.Retention != jetstream.WorkQueuePolicy || s.Discard != jetstream.DiscardNew ||
		s.Storage != jetstream.FileStorage || s.Replicas != 1 || strings.Join(s.Subjects, " ") != "in.>" {
		t.Errorf("the stream is %+v", s)
	}
	if c := r.consumer().Config; c.AckWait != 30*time.Second || c.MaxDeliver != -1 || c.MaxAckPending != -1 || c.FilterSubject != "in.>" {
		t.Errorf("the consumer is %+v", c)
	}
}

func TestSubjectDurableAndAckWait(t *testing.T) {
	r := newRig(t)
	r.echo()
	r.SetStream(jetstream.StreamConfig{Name: "IN", Subjects: []string{"in.*"}})
	r.Store("in.a", "a")
	r.Store("in.b", "b")
	r.start(variant{receiver: `"Stream": "IN", "Subject": "in.b", "Durable": "mine", "AckWait": "7s",`})
	if done := r.Stored("DONE", 1)[0]; string(done.Data) != "b" || r.Consumer("IN", "mine").Config.AckWait != 7*time.Second {
		t.Errorf("got %q from %+v", done.Data, r.Consumer("IN", "mine").Config)
	}
	// Without Subject it takes all. To another consumer, b is another message.
	r.start(variant{receiver: `"Stream": "IN",`})
	r.Stored("DONE", 3)
}

func TestWhatExistsIsNotChanged(t *testing.T) {
	r := newRig(t)
	r.echo()
	r.SetStream(jetstream.StreamConfig{Name: "IN", Subjects: []string{"in.>"}, MaxAge: time.Hour})
	before, err := r.JS.CreateConsumer(t.Context(), "IN", jetstream.ConsumerConfig{
		Durable: "shop_in", FilterSubject: "in.a", AckWait: time.Minute, MaxDeliver: 9,
		MaxRequestBatch: 2, MaxRequestExpires: 500 * time.Millisecond, MaxRequestMaxBytes: 4096,
	})
	r.must(err)
	for range 5 {
		r.Store("in.a", "x")
	}
	r.start(variant{receiver: `"AckWait": 5, "Replicas": 3,`})
	r.Stored("DONE", 5)
	if after := r.consumer().Config; !reflect.DeepEqual(after, before.CachedInfo().Config) {
		t.Errorf("the consumer became %+v", after)
	}
	r.Stored("IN", 5) // it is still no work queue
	endpointtest.WantText(r.t, r.log.String(), "keeps its own Subject", "keeps its own AckWait", "limits its deliveries")
}

func TestWhatCannotServeIsRefused(t *testing.T) {
	r := newRig(t)
	r.SetStream(jetstream.StreamConfig{Name: "OLD", Subjects: []string{"old.*"}})
	r.SetStream(jetstream.StreamConfig{Name: "QUEUE", Subjects: []string{"queue"}, Retention: jetstream.WorkQueuePolicy})
	for stream, configs := range map[string][]jetstream.ConsumerConfig{
		"OLD":   {{Durable: "all", AckPolicy: jetstream.AckAllPolicy}, {Durable: "heads", HeadersOnly: true}},
		"QUEUE": {{Durable: "first"}},
	} {
		for _, config := range configs {
			_, err := r.JS.CreateConsumer(t.Context(), stream, config)
			r.must(err)
		}
	}
	_, err := r.JS.CreatePushConsumer(t.Context(), "OLD", jetstream.ConsumerConfig{Durable: "push", DeliverSubject: "pushed"})
	r.must(err)
	for keys, cause := range map[string]string{
		`"Stream": "NEW",`:                                  "set Subject",
		`"Stream": "NEW", "Subject": "old.a",`:              "overlap",
		`"Stream": "NEW", "Subject": "new", "Replicas": 3,`: "replicas",
		`"Stream": "OLD", "Subject": "old.a.b",`:            "it stores old.*, and nothing on old.a.b",
		`"Stream": "OLD", "Durable": "all",`:                "would lose messages",
		`"Stream": "OLD", "Durable": "heads",`:              "no bodies",
		`"Stream": "OLD", "Durable": "push",`:               "pushes",
		`"Stream": "QUEUE", "Durable": "second",`:           "workqueue",
	} {
		_, err := r.try(variant{receiver: keys})
		endpointtest.WantText(r.t, fmt.Sprint(err), "receiver in: the stream", cause)
	}
}

func TestAUserWithoutPermissionIsRefused(t *testing.T) {
	r := newRig(t, `no_auth_user: admin`, `authorization { users: [{user: admin, password: a}, {user: app, password: b, permissions: {publish: {deny: "$JS.API.>"}}}] }`)
	_, err := r.try(variant{url: strings.Replace(r.server.URL, "//", "//app:b@", 1)})
	endpointtest.WantText(r.t, fmt.Sprint(err), "Permissions Violation", "$JS.API.CONSUMER.INFO")
}

func TestADeletedStreamIsCreatedAgainAndItsIdsAreNew(t *testing.T) {
	r := newRig(t)
	requests := r.Listen("work")
	r.start(variant{})
	r.Store("in.a", "old")
	old := endpointtest.Next(t, requests)
	r.must(r.JS.DeleteStream(t.Context(), "IN"))
	r.Stored("IN", 0)
	r.Store("in.a", "new")
	current := endpointtest.Next(t, requests)

	// Both have sequence 1. The old one's end must not ack the new one.
	r.must(old.Respond(old.Data))
	r.Stored("DONE", 1)
	r.Store("in.a", "", "skip", "yes")
	natstest.Eventually(t, "a later message is acked", func() bool { c := r.consumer(); return c.Delivered.Stream == 2 && c.NumAckPending < 2 })
	r.Stored("IN", 1)

	r.must(current.Respond(current.Data))
	r.Stored("DONE", 2)
	r.Stored("IN", 0)
}

func TestOddNamesGetADurableOfTheirOwn(t *testing.T) {
	a, b := defaultDurable("my shop_in"), defaultDurable("my.shop_in")
	if _, err := parseName(a); err != nil || a == b {
		t.Errorf("got %q and %q", a, b)
	}
}
