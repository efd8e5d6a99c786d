// Package daemontest runs `qflow run --admin` against a real NATS server, for
// the tests of what an operator sees.
package daemontest

import (
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"qflow/internal/natstest"
	"qflow/internal/qflowtest"
)

// A Daemon is the real binary, with a server and a client of its own.
type Daemon struct {
	*qflowtest.Process
	Server *natstest.Server
	Conn   *nats.Conn
	// Dir is where it runs, and holds flow.json.
	Dir string
	// Env has more variables for it, as NAME=value.
	Env []string
	// URL is that of its admin server, once it is launched.
	URL string

	t testing.TB
}

// New starts a server with these settings, and writes the flow file.
func New(t testing.TB, flow string, settings ...string) *Daemon {
	t.Helper()
	d := &Daemon{Server: natstest.Start(t, settings...), Dir: t.TempDir(), t: t}
	d.Conn = d.Server.Connect()
	d.Write("flow.json", flow)
	return d
}

// Start is [New] and [Daemon.Start].
func Start(t testing.TB, flow string, args ...string) *Daemon {
	t.Helper()
	d := New(t, flow)
	d.Start(args...)
	return d
}

// Start runs the daemon with more arguments, and waits until it is ready.
func (d *Daemon) Start(args ...string) {
	d.t.Helper()
	d.Launch(args...)
	d.Await("msg=ready")
}

var consoleURL = regexp.MustCompile(`console" url=(\S+)`)

// Launch is [Daemon.Start] that waits only for the admin server.
func (d *Daemon) Launch(args ...string) {
	d.t.Helper()
	d.Process = qflowtest.StartCommand(d.t, d.Command(append([]string{"run", "flow.json", "--admin", "0"}, args...)...))
	d.Await("serving the console")
	d.URL = consoleURL.FindStringSubmatch(d.Output())[1]
}

// Command is qflow with these arguments, in the daemon's folder and on its server.
func (d *Daemon) Command(args ...string) *exec.Cmd {
	cmd := exec.Command(qflowtest.Binary(d.t), args...)
	cmd.Dir, cmd.Env = d.Dir, append(append(os.Environ(), "NATS_URL="+d.Server.URL), d.Env...)
	return cmd
}

// Run runs a [Daemon.Command] to its end.
func (d *Daemon) Run(args ...string) (output string, status int) {
	d.t.Helper()
	p := qflowtest.StartCommand(d.t, d.Command(args...))
	status = p.Wait()
	return p.Output(), status
}

// Stop ends the daemon with SIGTERM, and expects the status 0.
func (d *Daemon) Stop() {
	d.t.Helper()
	if d.Signal(syscall.SIGTERM); d.Wait() != 0 {
		d.t.Fatalf("the daemon exits with %d", d.Wait())
	}
}

// Write puts a file in the daemon's folder.
func (d *Daemon) Write(name, content string) {
	d.t.Helper()
	d.must(os.WriteFile(filepath.Join(d.Dir, name), []byte(content), 0o600))
}

// Read returns a file of the daemon's folder.
func (d *Daemon) Read(name string) string {
	d.t.Helper()
	content, err := os.ReadFile(filepath.Join(d.Dir, name))
	d.must(err)
	return string(content)
}

func (d *Daemon) must(err error) {
	d.t.Helper()
	if err != nil {
		d.t.Fatal(err)
	}
}

// Message has a body, and headers from alternating names and values.
func Message(body string, headers ...string) *nats.Msg {
	return natstest.Message("", body, headers...)
}

// Respond answers each request on a subject, from a goroutine of its own. A nil reply is silence.
func (d *Daemon) Respond(subject string, reply func(*nats.Msg) *nats.Msg) {
	d.t.Helper()
	_, err := d.Conn.Subscribe(subject, func(request *nats.Msg) {
		go func() {
			if m := reply(request); m != nil {
				_ = request.RespondMsg(m) // the test may be over
			}
		}()
	})
	d.must(err)
	d.must(d.Conn.Flush())
}

// Request sends a [Message], and waits for the answer.
func (d *Daemon) Request(subject, body string, headers ...string) *nats.Msg {
	d.t.Helper()
	m := Message(body, headers...)
	m.Subject = subject
	answer, err := d.Conn.RequestMsg(m, time.Minute)
	d.must(err)
	return answer
}

// Call makes a request of the admin server, with headers from alternating names and values.
func (d *Daemon) Call(method, path string, headers ...string) (status int, body string) {
	d.t.Helper()
	request, err := http.NewRequestWithContext(d.t.Context(), method, d.URL+path, nil)
	d.must(err)
	for i := 0; i < len(headers); i += 2 {
		if request.Header.Set(headers[i], headers[i+1]); headers[i] == "Host" {
			request.Host = headers[i+1]
		}
	}
	response, err := http.DefaultClient.Do(request)
	d.must(err)
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	d.must(err)
	return response.StatusCode, string(content)
}

// Get returns a page that must be there.
func (d *Daemon) Get(path string) string {
	d.t.Helper()
	status, body := d.Call(http.MethodGet, path)
	if status != http.StatusOK {
		d.t.Fatalf("GET %s: %d %s", path, status, body)
	}
	return body
}

// GetJSON decodes a page of the API.
func (d *Daemon) GetJSON(path string, into any) {
	d.t.Helper()
	d.must(json.Unmarshal([]byte(d.Get(path)), into))
}

// AwaitPage waits until a page has each of these texts.
func (d *Daemon) AwaitPage(path string, texts ...string) {
	d.t.Helper()
	for _, text := range texts {
		natstest.Eventually(d.t, path+" has "+text, func() bool { return strings.Contains(d.Get(path), text) })
	}
}
