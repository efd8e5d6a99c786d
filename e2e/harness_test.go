package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/micro"

	"qflow/internal/endpointtest"
	"qflow/internal/natstest"
	"qflow/internal/qflowtest"
)

// A site is a NATS server, a client of it, and the daemons that a test starts there.
type site struct {
	*natstest.Client
	t      *testing.T
	server *natstest.Server // nil for a cluster
	url    string
}

// newSite also makes the test parallel.
func newSite(t *testing.T, serverSettings ...string) *site {
	t.Parallel()
	return siteOn(t, natstest.Start(t, serverSettings...))
}

func siteOn(t *testing.T, server *natstest.Server, login ...nats.Option) *site {
	return &site{natstest.NewClient(t, server.Connect(login...)), t, server, server.URL}
}

func writeFlow(t *testing.T, flow string) (path string) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "flow.json")
	must(t, os.WriteFile(path, []byte(flow), 0o600))
	return path
}

// daemon returns once it is ready.
func (s *site) daemon(flow string, flags ...string) *qflowtest.Process {
	s.t.Helper()
	p := qflowtest.Start(s.t, append([]string{"run", writeFlow(s.t, flow), "--nats", s.url}, flags...)...)
	p.Await("ready")
	return p
}

// echo answers each request on a subject with its body.
func (s *site) echo(subject string) { s.Serve(subject, func(m *nats.Msg) { _ = m.Respond(m.Data) }) }

// command is qflow in a fresh folder, with these variables and none that name a server or a token.
func command(t *testing.T, variables []string, args ...string) *exec.Cmd {
	cmd := exec.Command(qflowtest.Binary(t), args...)
	cmd.Dir, cmd.Env = t.TempDir(), append(append(os.Environ(), "NATS_URL=", "QFLOW_TOKEN="), variables...)
	return cmd
}

// gatherFlow takes requests on the subject in. Each link is a name, which is
// also its subject, or a name, a space and the keys of its persister.
func gatherFlow(nodeKeys, rulesets string, links ...string) string {
	var names, persisters []string
	for _, link := range links {
		name, keys, hasKeys := strings.Cut(link, " ")
		if !hasKeys {
			keys = fmt.Sprintf(`"Subject": %q`, name)
		}
		names = append(names, fmt.Sprintf("%q", name))
		persisters = append(persisters, fmt.Sprintf(`{"Name": %q, "LinkName": %[1]q, "ClassName": "NATSPersister", %s}`, name, keys))
	}
	return fmt.Sprintf(`{"Name": "shop",
		"Receiver": [{"Name": "in", "ClassName": "NATSReceiver", "Subject": "in", "LinkName": "in"}],
		"Node": [{%s "Name": "node", "LinkName": "in", "OutLink": ["null", "null", "null", %s], "Ruleset": [%s]}],
		"Persister": [%s]}`, nodeKeys, strings.Join(names, ", "), rulesets, strings.Join(persisters, ", "))
}

// appending is a ruleset that joins its replies. Keys ends with a comma.
func appending(name, keys string) string {
	return fmt.Sprintf(`{%s "Name": %q, "BodyAggregation": {"Operation": "append", "Delimiter": "+"}}`, keys, name)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantAnswer(t *testing.T, answer *nats.Msg, body string) {
	t.Helper()
	if string(answer.Data) != body || answer.Header.Get(micro.ErrorCodeHeader) != "" {
		t.Errorf("got %.200q with %v, want %q", answer.Data, answer.Header, body)
	}
}

func wantFailure(t *testing.T, answer *nats.Msg, code string, words ...string) {
	t.Helper()
	if got := answer.Header.Get(micro.ErrorCodeHeader); got != code {
		t.Errorf("got the code %q in %v, want %s", got, answer.Header, code)
	}
	endpointtest.WantText(t, answer.Header.Get(micro.ErrorHeader), words...)
}

func wantExit(t *testing.T, p *qflowtest.Process, status int, words ...string) {
	t.Helper()
	if got := p.Wait(); got != status {
		t.Errorf("the exit status is %d, want %d", got, status)
	}
	endpointtest.WantText(t, p.Output(), words...)
}

func terminate(t *testing.T, p *qflowtest.Process) {
	t.Helper()
	p.Signal(syscall.SIGTERM)
	wantExit(t, p, 0)
}
