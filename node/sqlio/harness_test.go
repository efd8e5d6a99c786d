package sqlio

import (
	"bytes"
	"context"
	"encoding/json"
	"log/slog"
	"strings"
	"testing"

	"qflow/internal/config"
	"qflow/internal/dbtest"
	"qflow/node"
	"qflow/xqueue"
)

func TestMain(m *testing.M) { dbtest.Main(m) }

// keys are the config of a persister.
type keys map[string]any

func decode(t testing.TB, k keys) (node.PersisterSettings, error) {
	t.Helper()
	source, err := json.Marshal(k)
	if err != nil {
		t.Fatal(err)
	}
	var d config.Decoder
	s := Classes()[0].NewPersister()
	d.Object(d.Parse("flow.json", 1, source), "a persister", s.Declare)
	return s, d.Err()
}

// A link leads to an open persister.
type link struct {
	*xqueue.Link
	t   testing.TB
	env *node.Env
	log bytes.Buffer
}

// connect opens a persister on the database, unless the keys have a URI.
func connect(t testing.TB, db *dbtest.Database, k keys) *link {
	t.Helper()
	if k["URI"] == nil {
		k["URI"] = db.URI
	}
	s, err := decode(t, k)
	if err != nil {
		t.Fatal(err)
	}
	l := &link{t: t}
	l.env = &node.Env{
		LinkName: "db", Dir: "testdata", Local: true,
		Log: slog.New(slog.NewTextHandler(&l.log, nil)), Budget: xqueue.NewBudget(xqueue.DefaultMaxBytes),
	}
	p, err := s.Open(context.Background(), l.env)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		p.Close()
		if held := l.env.Budget.Held(); held != 0 {
			t.Errorf("%d bytes of the budget were not given back", held)
		}
	})
	l.Link = &xqueue.Link{Name: "db", RCField: xqueue.DefaultRCField, Consumer: p}
	return l
}

func (l *link) start(outcome xqueue.Outcome, body string, properties ...string) (*xqueue.Delivery, <-chan xqueue.Result) {
	ended := make(chan xqueue.Result, 1)
	d := &xqueue.Delivery{
		Message: xqueue.Message{Properties: xqueue.Props(properties...), Body: []byte(body)},
		Source:  xqueue.SourceFunc(func(r xqueue.Result) { ended <- r }), Outcome: outcome,
	}
	l.Put(d)
	return d, ended
}

func (l *link) send(body string, properties ...string) xqueue.Result {
	_, ended := l.start(xqueue.Pending, body, properties...)
	return <-ended
}

// ask sends a sub-request that must succeed, and gives the body of its reply.
func (l *link) ask(body string, properties ...string) string {
	l.t.Helper()
	r := l.send(body, properties...)
	if r.Properties.Get("ReturnCode") != "0" {
		l.t.Fatalf("%.200s %q: %v", body, properties, r.Properties)
	}
	return string(r.Body)
}

// refused sends a sub-request that must fail, and gives the cause.
func (l *link) refused(body string, properties ...string) string {
	l.t.Helper()
	r := l.send(body, properties...)
	if r.Outcome != xqueue.Failure || r.Properties.Get("ReturnCode") != "4" {
		l.t.Fatalf("%.200s %q: want a failure with code 4, got %v %.200s", body, properties, r.Properties, r.Body)
	}
	return r.Properties.Get(xqueue.ErrorProperty)
}

func equal[T comparable](t testing.TB, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got  %#v\nwant %#v", got, want)
	}
}

func contains(t testing.TB, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) {
		t.Errorf("%q lacks %q", got, want)
	}
}
