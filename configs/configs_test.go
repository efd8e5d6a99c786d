package configs

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"qflow/internal/natstest"
	"qflow/internal/qflowtest"
)

func TestEveryFlowPassesCheckWithoutANote(t *testing.T) {
	paths, _ := filepath.Glob("*.json")
	output, err := exec.Command(qflowtest.Binary(t), append([]string{"check"}, paths...)...).CombinedOutput()
	if want := strings.Join(paths, ": ok\n") + ": ok\n"; err != nil || string(output) != want {
		t.Errorf("%v:\n%s", err, output)
	}
}

func TestFlowsOnARealServer(t *testing.T) {
	server := natstest.Start(t)
	client := server.Connect()
	for subject, reply := range map[string]string{
		"stock.east": `{"Record":[1]}`, "stock.north": `{"Record":[3]}`, "lookup.far": "far", "price": `{"price":2}`,
	} {
		if _, err := client.Subscribe(subject, func(m *nats.Msg) { _ = m.Respond([]byte(reply)) }); err != nil {
			t.Fatal(err)
		}
	}
	for _, c := range []struct{ flow, subject, body, want string }{
		{"inventory", "inventory", "", `{"Record":[1,3]}`},
		{"race", "lookup", "", "far"},
		{"basket", "basket", `{"items":["a","b"]}`, `[{"price":2},{"price":2}]`},
		{"quotes", "quote", "", "courier: 21"},
	} {
		qflowtest.Start(t, "run", qflowtest.Path(t, "configs", c.flow+".json"), "--nats", server.URL).Await("ready")
		// The time limits are for a quiet machine, so a timeout is tried again.
		natstest.Eventually(t, c.flow+" answers "+c.want, func() bool {
			answer, err := client.RequestMsgWithContext(t.Context(), &nats.Msg{Subject: c.subject, Header: nats.Header{"sku": {"A17"}, "kg": {"10"}}, Data: []byte(c.body)})
			return err == nil && string(answer.Data) == c.want
		})
	}
}
