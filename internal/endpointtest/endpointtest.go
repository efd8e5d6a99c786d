// Package endpointtest drives one receiver or persister without a flow.
package endpointtest

import (
	"log/slog"
	"strings"
	"testing"
	"time"

	"qflow/internal/config"
	"qflow/node"
	"qflow/xqueue"
)

// RCField is where the links of this package want a return code. It is not the
// default, which an endpoint must not assume.
const RCField = "RC"

// Env is that of a flow in a fresh folder, which logs to the test.
func Env(t testing.TB) *node.Env {
	return &node.Env{
		Flow: "test", Name: "end", LinkName: "out", Dir: t.TempDir(),
		Log:    slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn})),
		Budget: xqueue.NewBudget(xqueue.DefaultMaxBytes),
	}
}

// Decode reads an endpoint's keys from a JSON object.
func Decode(settings node.Settings, keys string) error {
	var d config.Decoder
	d.Object(d.Parse("flow.json", 1, []byte(keys)), "an endpoint", settings.Declare)
	return d.Err()
}

// Refuses checks that each of the objects gives an error that holds its text.
func Refuses(t *testing.T, class node.Class, causes map[string]string) {
	t.Helper()
	for keys, cause := range causes {
		var err error
		if class.NewPersister != nil {
			err = Decode(class.NewPersister(), keys)
		} else {
			err = Decode(class.NewReceiver(), keys)
		}
		if err == nil || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), Secret) {
			t.Errorf("%s: got %v, want %q", keys, err, cause)
		}
	}
}

// Secret is a text that no error may hold.
const Secret = "s3cret"

// Persister opens a persister until the test ends, and returns the link to it.
func Persister(t testing.TB, class node.Class, env *node.Env, keys string) *xqueue.Link {
	t.Helper()
	settings := class.NewPersister()
	if err := Decode(settings, keys); err != nil {
		t.Fatal(err)
	}
	p, err := settings.Open(t.Context(), env)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := p.Close(); err != nil {
			t.Error(err)
		}
	})
	return &xqueue.Link{Name: env.LinkName, RCField: RCField, Consumer: p}
}

// Message has a body, and properties as alternating names and values.
func Message(body string, properties ...string) xqueue.Message {
	return xqueue.Message{Body: []byte(body), Properties: xqueue.Props(properties...)}
}

// Send puts a delivery on a link. Its result comes on the channel.
func Send(link *xqueue.Link, d *xqueue.Delivery) <-chan xqueue.Result {
	ended := make(chan xqueue.Result, 1)
	d.Source = xqueue.SourceFunc(func(r xqueue.Result) { ended <- r })
	link.Put(d)
	return ended
}

// Ask sends a sub-request, and waits for its result.
func Ask(t testing.TB, link *xqueue.Link, body string, properties ...string) xqueue.Result {
	t.Helper()
	return Next(t, Send(link, &xqueue.Delivery{Message: Message(body, properties...)}))
}

// Next waits for a value, and fails the test if none comes.
func Next[T any](t testing.TB, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(30 * time.Second):
		t.Fatal("nothing came")
	}
	return value
}

// WantText checks that a text holds each of the parts.
func WantText(t testing.TB, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("%.1000q lacks %q", got, part)
		}
	}
}

// WantReply checks that a result has the return code 0 and this body.
func WantReply(t testing.TB, r xqueue.Result, body string) {
	t.Helper()
	if r.Properties.Get(RCField) != "0" || string(r.Body) != body {
		t.Errorf("got %.200q with %q, want %.200q with code 0", r.Body, r.Properties, body)
	}
}

// WantFault checks a result's return code, and that its cause has this text and not the [Secret].
func WantFault(t testing.TB, r xqueue.Result, code, cause string) {
	t.Helper()
	got := r.Properties.Get(xqueue.ErrorProperty)
	if r.Properties.Get(RCField) != code || !strings.Contains(got, cause) || strings.Contains(got, Secret) {
		t.Errorf("got %.300q, want code %s and the cause %q", r.Properties, code, cause)
	}
}
