package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"

	"qflow/internal/endpointtest"
	"qflow/internal/natstest"
	"qflow/internal/qflowtest"
)

// greeter answers on the subject in, and needs no other service. Login is its NATS section.
func greeter(login string) string {
	return fmt.Sprintf(`{"Name": "greeter", "NATS": {%s},
		"Receiver": [{"Name": "in", "ClassName": "NATSReceiver", "Subject": "in", "LinkName": "in"}],
		"Persister": [{"Name": "greet", "ClassName": "FormatPersister", "LinkName": "in",
			"FormatterArgument": [{"FieldName": "body", "Template": "hello ##body##"}]}]}`, login)
}

func startWith(t *testing.T, variables []string, args ...string) *qflowtest.Process {
	t.Helper()
	return qflowtest.StartCommand(t, command(t, variables, args...))
}

func wantGreeting(t *testing.T, url string, flags ...string) {
	t.Helper()
	wantExit(t, startWith(t, nil, append([]string{"send", "in", "you", "--nats", url}, flags...)...), 0, "hello you")
}

func TestItWaitsForAServerThatIsNotUp(t *testing.T) {
	t.Parallel()
	server, flow := natstest.New(t), writeFlow(t, greeter(""))
	patient, stopped := startWith(t, nil, "run", flow, "--nats", server.URL), startWith(t, nil, "run", flow, "--nats", server.URL)
	patient.Await("waiting for NATS")
	stopped.Await("waiting for NATS")
	terminate(t, stopped)
	server.Start()
	patient.Await("ready")
	wantGreeting(t, server.URL)
}

func TestWhichServerTheDaemonUses(t *testing.T) {
	t.Parallel()
	flag, file, variable, own := natstest.Start(t).URL, natstest.Start(t).URL, natstest.Start(t).URL, natstest.FreeAddress(t)
	for _, c := range []struct{ flag, file, variable, want string }{
		{flag, file, variable, flag}, {"", file, variable, file}, {"", "", variable, variable}, {"", "", "", "nats://" + own},
	} {
		daemon := startWith(t, []string{"NATS_URL=" + c.variable}, "run", writeFlow(t, greeter(fmt.Sprintf(`"URI": %q`, c.file))), "--nats="+c.flag, "--listen", own)
		daemon.Await("ready")
		endpointtest.WantText(t, daemon.Output(), c.want)
		wantGreeting(t, c.want)
		terminate(t, daemon)
		if _, err := os.Stat(filepath.Join(daemon.Dir, "qflow-data")); (err == nil) != strings.HasSuffix(c.want, own) {
			t.Errorf("on %s, the data folder gives %v", c.want, err)
		}
	}
}

func TestTheEmbeddedServer(t *testing.T) {
	t.Parallel()
	flow, address, data := writeFlow(t, greeter("")), natstest.FreeAddress(t), t.TempDir()
	daemon := startWith(t, []string{"QFLOW_TOKEN=hunter2"}, "run", flow, "--listen", address, "--data", data)
	daemon.Await("ready")
	wantGreeting(t, address, "--token", "hunter2")
	wantExit(t, startWith(t, nil, "send", "in", "--nats", address), 2, "check the token")
	wantExit(t, startWith(t, nil, "run", flow, "--listen", address), 2, "address already in use", "--nats")
	wantExit(t, startWith(t, nil, "run", flow, "--listen", natstest.FreeAddress(t), "--data", data), 2, "another qflow is using the data folder")
	terminate(t, daemon)
	if strings.Contains(daemon.Output(), "hunter2") {
		t.Error("the log has the token")
	}
}

func TestLogins(t *testing.T) {
	t.Parallel()
	user, err := nkeys.CreateUser()
	must(t, err)
	seed, _ := user.Seed()
	public, _ := user.PublicKey()
	server := natstest.Start(t, fmt.Sprintf(`authorization { users: [{user: app, password: hunter2}, {nkey: %s}] }`, public))

	for login, password := range map[string]string{
		`"Username": "app", "Password": "${PASSWORD}"`: "hunter2",
		`"NKeyFile": "app.nk"`:                         "", // beside the flow, which is not where the daemon runs
	} {
		flow := writeFlow(t, greeter(login))
		keyFile := filepath.Join(filepath.Dir(flow), "app.nk")
		must(t, os.WriteFile(keyFile, seed, 0o600))
		daemon := startWith(t, []string{"PASSWORD=" + password}, "run", flow, "--nats", server.URL)
		daemon.Await("ready")
		wantGreeting(t, server.URL, "--nkey", keyFile)
		wantGreeting(t, strings.Replace(server.URL, "//", "//app:hunter2@", 1))
		terminate(t, daemon)
	}

	refused := startWith(t, nil, "run", writeFlow(t, greeter("")), "--nats", strings.Replace(server.URL, "//", "//app:hunter3@", 1))
	wantExit(t, refused, 2, "Authorization Violation")
	if strings.Contains(refused.Output(), "hunter") {
		t.Error("the error has the password")
	}
}

func TestTLS(t *testing.T) {
	t.Parallel()
	c := natstest.NewCertificate(t)
	server := natstest.Start(t, c.Setting())
	wantExit(t, startWith(t, nil, "run", writeFlow(t, greeter("")), "--nats", server.URL), 2, "check the CA file")
	wantExit(t, startWith(t, nil, "run", writeFlow(t, greeter(fmt.Sprintf(`"CAFile": %q`, c.CertFile))), "--nats", server.URL), 2, "client certificate")

	s := siteOn(t, server, nats.RootCAs(c.CertFile), nats.ClientCert(c.CertFile, c.KeyFile))
	s.daemon(greeter(fmt.Sprintf(`"CAFile": %q, "CertFile": %[1]q, "KeyFile": %q`, c.CertFile, c.KeyFile)))
	wantAnswer(t, s.Ask("in", "you"), "hello you")
	wantGreeting(t, server.URL, "--tlsca", c.CertFile, "--tlscert", c.CertFile, "--tlskey", c.KeyFile)
}

func TestADaemonThatCannotSubscribeIsNotReady(t *testing.T) {
	t.Parallel()
	for setting, cause := range map[string]string{
		`max_subscriptions: 5`: "allows no more subscriptions",
		`no_auth_user: app, authorization { users: [{user: app, password: x, permissions: {subscribe: {deny: in}}}] }`: "may not subscribe to in",
	} {
		wantExit(t, startWith(t, nil, "run", writeFlow(t, greeter("")), "--nats", natstest.Start(t, setting).URL), 2, cause)
	}
}
