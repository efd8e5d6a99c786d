package embedded

import (
	"log/slog"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

func options(t *testing.T) Options {
	return Options{Listen: "127.0.0.1:0", Data: filepath.Join(t.TempDir(), "my data"), Log: slog.New(slog.DiscardHandler)}
}

func mustStart(t *testing.T, o Options) (*Server, jetstream.JetStream) {
	t.Helper()
	s, err := Start(o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { s.Close() })
	conn, err := nats.Connect(s.URL(), nats.NoReconnect())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(conn.Close)
	js, _ := jetstream.New(conn)
	return s, js
}

func wantRefusal(t *testing.T, o Options, words string) {
	t.Helper()
	s, err := Start(o)
	if err == nil {
		s.Close()
	}
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Errorf("%s: got %v, want %q", o.Listen, err, words)
	}
}

func TestTheDataFolderHasOneServerAtATime(t *testing.T) {
	o := options(t)
	o.Sync = true
	s, js := mustStart(t, o)
	if !s.server.JetStreamConfig().SyncAlways {
		t.Error("Sync has no effect")
	}
	if _, err := js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "S"}); err != nil {
		t.Fatal(err)
	}
	wantRefusal(t, o, "another qflow is using the data folder")
	s.Close()

	_, js = mustStart(t, o)
	if _, err := js.Stream(t.Context(), "S"); err != nil {
		t.Errorf("the stream was not kept: %v", err)
	}
}

func TestAddresses(t *testing.T) {
	s, _ := mustStart(t, options(t))
	o := options(t)
	for listen, words := range map[string]string{
		s.server.Addr().String(): "address already in use",
		"[::]:0":                 "needs a token",
		"0.0.0.0:0":              "needs a token",
		"port":                   "write a port",
	} {
		o.Listen = listen
		wantRefusal(t, o, words)
	}
	o.Listen = "0"
	mustStart(t, o) // a refusal leaves the folder free
}

func TestToken(t *testing.T) {
	o := options(t)
	o.Token = "a:b,c@d/e f"
	s, _ := mustStart(t, o)
	if conn, err := nats.Connect(s.server.Addr().String()); err == nil {
		conn.Close()
		t.Error("a client got in without the token")
	}
}
