// Package natstest starts real NATS servers for tests, on free loopback ports.
//
// The servers run in the test's process, unless QFLOW_TEST_NATS_SERVER names a
// nats-server program: that is how the suite runs on another version.
package natstest

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"qflow/internal/embedded"
	"qflow/internal/qflowtest"
)

// A Server is a NATS server with JetStream that stops when its test ends.
type Server struct {
	// URL stays the same over a restart.
	URL string

	t          testing.TB
	configFile string
	program    string          // "" for a server in the test's process
	stop       func(os.Signal) // nil while it is stopped
}

// Start starts a server. Each setting is a line of a nats-server config file,
// such as "max_payload: 1024".
func Start(t testing.TB, settings ...string) *Server {
	t.Helper()
	s := New(t, settings...)
	s.Start()
	return s
}

// New is [Start] for a server that is not up until [Server.Start].
func New(t testing.TB, settings ...string) *Server {
	t.Helper()
	dir, address := t.TempDir(), FreeAddress(t)
	s := &Server{URL: "nats://" + address, t: t, configFile: filepath.Join(dir, "nats.conf"), program: os.Getenv("QFLOW_TEST_NATS_SERVER")}
	config := fmt.Sprintf("listen: %q\njetstream { store_dir: %q }\n%s\n", address, dir, strings.Join(settings, "\n"))
	if err := os.WriteFile(s.configFile, []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Stop)
	return s
}

// StartProcess is [Start] for a server in a process of its own, which [Server.Kill] needs.
func StartProcess(t testing.TB, settings ...string) *Server {
	t.Helper()
	s := New(t, settings...)
	if s.program == "" {
		s.program = qflowtest.Tool(t, "github.com/nats-io/nats-server/v2")
	}
	s.Start()
	return s
}

// Start starts a stopped or killed server, on its port and with what it had stored.
func (s *Server) Start() {
	s.t.Helper()
	if s.program == "" {
		server, err := embedded.StartFile(s.configFile, slog.New(slog.DiscardHandler))
		if err != nil {
			s.t.Fatal(err)
		}
		s.stop = func(os.Signal) { _ = server.Close() }
		return
	}
	process := qflowtest.StartCommand(s.t, exec.Command(s.program, "--config", s.configFile))
	s.stop = func(signal os.Signal) {
		_ = process.Process.Signal(signal) // the end of the test may have killed it
		process.Wait()
	}
	process.Await("Server is ready")
}

// Stop shuts the server down cleanly, if it runs.
func (s *Server) Stop() { s.end(os.Interrupt) }

// Kill ends the server's process as kill -9 does, and returns once it is gone.
func (s *Server) Kill() {
	s.t.Helper()
	if s.program == "" {
		s.t.Fatal("only a server from StartProcess or StartCluster can be killed")
	}
	s.end(os.Kill)
}

func (s *Server) end(signal os.Signal) {
	if s.stop != nil {
		s.stop(signal)
		s.stop = nil
	}
}

// Restart stops the server and starts it again.
func (s *Server) Restart() {
	s.t.Helper()
	s.Stop()
	s.Start()
}

// Connect returns a client that reconnects quickly, and is closed when the test ends.
func (s *Server) Connect(options ...nats.Option) *nats.Conn {
	s.t.Helper()
	return connect(s.t, s.URL, options...)
}

func connect(t testing.TB, url string, options ...nats.Option) *nats.Conn {
	t.Helper()
	quick := []nats.Option{
		nats.MaxReconnects(-1), nats.ReconnectWait(20 * time.Millisecond), nats.ReconnectJitter(0, 0),
		nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}), // by default it prints
	}
	conn, err := nats.Connect(url, append(quick, options...)...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(conn.Close)
	return conn
}

// A Cluster is three servers that share JetStream, each in a process of its own.
type Cluster struct {
	// URL lists them all, with commas.
	URL     string
	Servers []*Server
}

// StartCluster returns once the cluster can hold a stream with three replicas.
func StartCluster(t testing.TB, settings ...string) *Cluster {
	t.Helper()
	routes := []string{FreeAddress(t), FreeAddress(t), FreeAddress(t)}
	c := &Cluster{}
	var urls []string
	for i, route := range routes {
		member := fmt.Sprintf("server_name: s%d\ncluster { name: test, listen: %q, routes: [\"nats://%s\"] }", i, route, strings.Join(routes, `", "nats://`))
		s := StartProcess(t, append([]string{member}, settings...)...)
		c.Servers, urls = append(c.Servers, s), append(urls, s.URL)
	}
	c.URL = strings.Join(urls, ",")

	conn := c.Connect()
	defer conn.Close()
	js, err := jetstream.New(conn)
	if err != nil {
		t.Fatal(err)
	}
	Eventually(t, "the cluster has formed", func() bool {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_, err := js.CreateStream(ctx, jetstream.StreamConfig{Name: "probe", Replicas: len(routes), Storage: jetstream.MemoryStorage})
		return err == nil && js.DeleteStream(ctx, "probe") == nil
	})
	return c
}

// Connect is [Server.Connect] to any of the servers.
func (c *Cluster) Connect(options ...nats.Option) *nats.Conn {
	return connect(c.Servers[0].t, c.URL, options...)
}

// FreeAddress returns a loopback host:port that nothing listens on. The port is
// below those that the system hands to outgoing connections, so none of them
// takes it while a server is stopped. Nor does another test, in any process:
// this one holds the UDP port of that number until it ends.
func FreeAddress(t testing.TB) string {
	t.Helper()
	for range 100 {
		address := fmt.Sprintf("127.0.0.1:%d", 12000+rand.N(20000))
		reservation, err := net.ListenPacket("udp", address)
		if err != nil {
			continue
		}
		t.Cleanup(func() { reservation.Close() })
		if listener, err := net.Listen("tcp", address); err == nil {
			listener.Close()
			return address
		}
	}
	t.Fatal("found no free port")
	return ""
}

// Eventually waits for a state that has no event, and fails the test after 30 seconds.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
