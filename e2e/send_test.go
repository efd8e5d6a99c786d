package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"qflow/internal/natstest"
	"qflow/internal/qflowtest"
)

func TestSend(t *testing.T) {
	s := newSite(t, "max_payload: 1024", "no_auth_user: app", `authorization { users: [{user: app, password: x, permissions: {publish: {deny: secret}}}] }`)
	s.Serve("echo", func(m *nats.Msg) { _ = m.RespondMsg(&nats.Msg{Header: m.Header, Data: m.Data}) })
	s.Listen("silent")
	s.SetStream(jetstream.StreamConfig{Name: "S", Subjects: []string{"stored"}, MaxMsgSize: 10})
	const binary = "\xef\xbb\xbf\x00\xff\r\n"
	file := filepath.Join(t.TempDir(), "a body")
	must(t, os.WriteFile(file, []byte(binary), 0o600))

	for _, c := range []struct {
		args          []string
		status        int
		output, cause string
	}{
		{args: []string{"echo"}},
		{args: []string{"echo", "text"}, output: "text"},
		{args: []string{"echo", "@" + file}, output: binary},
		{args: []string{"echo", "-"}, output: "piped\n"},
		{args: []string{"echo", "-i", "-H", "b=x=1,2", "-H", "a: y", "-H", "b=", "text"}, output: "a: y\nb: x=1,2\nb: \n\ntext"},
		{[]string{"echo", "-H", "Nats-Service-Error=broken", "-H", "Nats-Service-Error-Code=502", "text"}, 1, "text", "echo failed: broken (code 502)"},
		{[]string{"nobody"}, 1, "", "no responders"},
		{[]string{"silent", "--timeout", "0.1"}, 1, "", "no answer within 100ms"},
		{[]string{"secret"}, 1, "", "Permissions Violation"},
		{[]string{"echo", strings.Repeat("x", 1025)}, 1, "", "1025 bytes, headers included, is above the server's max_payload of 1024"},
		{[]string{"stored", "more than ten bytes"}, 1, "*", "the stream S refused the message"},
		{[]string{"echo", "@missing"}, 2, "", "cannot read the body: open missing"},
		{[]string{"echo", "-H", "a"}, 2, "", "write name=value"},
		{[]string{"echo", "-H", "a b=c"}, 2, "", "cannot be a NATS header"},
		{[]string{"a.*"}, 2, "", "must not hold '*'"},
		{nil, 2, "", "usage: qflow send SUBJECT"},
		{[]string{"echo", "--nats", natstest.FreeAddress(t)}, 2, "", "cannot connect to NATS"},
	} {
		var output strings.Builder
		cmd := command(t, nil, append([]string{"send", "--nats", s.url}, c.args...)...)
		cmd.Stdin, cmd.Stdout = strings.NewReader("piped\n"), &output
		p := qflowtest.StartCommand(t, cmd)
		wantExit(t, p, c.status, c.cause)
		if c.output != "*" && output.String() != c.output || c.status == 0 && p.Output() != "" {
			t.Errorf("%.100q prints %q and %q, want %q", c.args, output.String(), p.Output(), c.output)
		}
	}
}
