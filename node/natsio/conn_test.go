package natsio

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nkeys"

	"qflow/internal/endpointtest"
	"qflow/internal/natstest"
	"qflow/node"
)

const password = "hunter2"

// dial connects a hub that would wait for a server, and checks that no password shows.
func dial(t *testing.T, o Options, settings node.NATSSettings) (server string, err error) {
	t.Helper()
	log := new(natstest.Log)
	o.Log = log.Logger()
	hub := New(o)
	defer hub.Close()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	_, err = hub.Conn(ctx, settings)
	if shown := fmt.Sprint(err, log, hub.Server()); strings.Contains(shown, password) {
		t.Errorf("the password shows in %s", shown)
	}
	if hub.Connected() != (err == nil) {
		t.Errorf("Connected is %v after %v", hub.Connected(), err)
	}
	return hub.Server(), err
}

// wantLogin wants an error with these words or, without any, a connection.
func wantLogin(t *testing.T, url string, settings node.NATSSettings, words ...string) {
	t.Helper()
	if _, err := dial(t, Options{URL: url}, settings); (err == nil) != (len(words) == 0) {
		t.Errorf("got %v, want %q", err, words)
	} else if err != nil {
		endpointtest.WantText(t, err.Error(), words...)
	}
}

func TestWhichServer(t *testing.T) {
	flag, file, variable, fallback := natstest.Start(t).URL, natstest.Start(t).URL, natstest.Start(t).URL, natstest.Start(t).URL
	for _, c := range [][4]string{{flag, file, variable, flag}, {"", file, variable, file}, {"", "", variable, variable}, {"", "", "", fallback}} {
		t.Setenv("NATS_URL", c[2])
		got, err := dial(t, Options{URL: c[0], Fallback: func() (string, error) { return fallback, nil }}, node.NATSSettings{URI: c[1]})
		if got != c[3] {
			t.Errorf("%q: got %q, %v", c, got, err)
		}
	}
}

func TestWaitsForAServer(t *testing.T) {
	server, log := natstest.New(t), new(natstest.Log)
	if _, err := dial(t, Options{URL: server.URL, NoWait: true}, node.NATSSettings{}); err == nil || !strings.Contains(err.Error(), server.URL) {
		t.Errorf("NoWait gives %v", err)
	}
	wait := func(hub *Hub) chan error {
		done := make(chan error, 1)
		go func() {
			_, err := hub.Conn(t.Context(), node.NATSSettings{})
			done <- err
		}()
		return done
	}
	closed := New(Options{URL: server.URL, Log: log.Logger()})
	done := wait(closed)
	log.Await(t, "waiting for NATS")
	closed.Close()
	if err := endpointtest.Next(t, done); !errors.Is(err, context.Canceled) {
		t.Errorf("closing gives %v", err)
	}

	log = new(natstest.Log)
	hub := New(Options{URL: server.URL, Log: log.Logger()})
	defer hub.Close()
	done = wait(hub)
	log.Await(t, "waiting for NATS")
	server.Start()
	if err := endpointtest.Next(t, done); err != nil {
		t.Error(err)
	}
}

func TestTokenAndPassword(t *testing.T) {
	url := natstest.Start(t, "authorization { token: "+password+" }").URL
	wantLogin(t, url, node.NATSSettings{Token: password})
	wantLogin(t, strings.Replace(url, "//", "//"+password+"@", 1), node.NATSSettings{})
	wantLogin(t, strings.Replace(url, "//", "//"+password+"x@", 1), node.NATSSettings{}, "Authorization Violation", "check the token", url)
	wantLogin(t, strings.Replace(url, "//", "//u:"+password+"%@", 1), node.NATSSettings{}, "malformed")
	wantLogin(t, strings.Replace(url, "//", "//"+password+"/x@", 1), node.NATSSettings{}, "malformed")
	wantLogin(t, strings.Replace(url, "//", "//"+password+",x@", 1), node.NATSSettings{}, "malformed")
	wantLogin(t, strings.Replace(url, "nats:", "http:", 1), node.NATSSettings{}, "must begin with")
	if _, err := dial(t, Options{URL: url, Login: node.NATSSettings{Token: password}}, node.NATSSettings{}); err != nil {
		t.Error(err)
	}

	url = natstest.Start(t, "authorization { user: u, password: "+password+" }").URL
	wantLogin(t, url, node.NATSSettings{Username: "u", Password: password})
	wantLogin(t, url, node.NATSSettings{Username: "v", Password: password}, "Authorization Violation")
}

func sure[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func saved(t *testing.T, content []byte) string {
	path := filepath.Join(t.TempDir(), "login")
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestNKeyAndCredentials(t *testing.T) {
	operator, account, user := sure(nkeys.CreateOperator()), sure(nkeys.CreateAccount()), sure(nkeys.CreateUser())
	url := natstest.Start(t, "authorization { users: [{nkey: "+sure(user.PublicKey())+"}] }").URL
	wantLogin(t, url, node.NATSSettings{NKeyFile: saved(t, sure(user.Seed()))})
	wantLogin(t, url, node.NATSSettings{NKeyFile: saved(t, []byte(password))}, "cannot use the NKey file")

	system := sure(sure(nkeys.CreateAccount()).PublicKey())
	preload := func(key string) string { return key + ": " + sure(jwt.NewAccountClaims(key).Encode(operator)) }
	url = natstest.Start(t,
		"operator: "+sure(jwt.NewOperatorClaims(sure(operator.PublicKey())).Encode(operator)), "system_account: "+system,
		"resolver: MEMORY", "resolver_preload {", preload(system), preload(sure(account.PublicKey())), "}").URL
	token := sure(jwt.NewUserClaims(sure(user.PublicKey())).Encode(account))
	creds := sure(jwt.FormatUserConfig(token, sure(user.Seed())))
	wantLogin(t, url, node.NATSSettings{CredsFile: saved(t, creds)})
	wantLogin(t, url, node.NATSSettings{CredsFile: saved(t, []byte("\uFEFF"+strings.ReplaceAll(string(creds), "\n", "\r\n")))})
	wantLogin(t, url, node.NATSSettings{CredsFile: saved(t, []byte(password))}, "seed")
	wantLogin(t, url, node.NATSSettings{CredsFile: "absent.creds"}, "absent.creds")
	wantLogin(t, url, node.NATSSettings{}, "Authorization Violation")
}

func TestTLS(t *testing.T) {
	own, other := natstest.NewCertificate(t), natstest.NewCertificate(t)
	url := natstest.Start(t, own.Setting()).URL
	wantLogin(t, url, node.NATSSettings{CAFile: own.CertFile, CertFile: own.CertFile, KeyFile: own.KeyFile})
	wantLogin(t, url, node.NATSSettings{CAFile: other.CertFile, CertFile: own.CertFile, KeyFile: own.KeyFile}, "unknown authority")
	wantLogin(t, url, node.NATSSettings{CAFile: own.CertFile, CertFile: other.CertFile, KeyFile: other.KeyFile}, "client certificate")
	wantLogin(t, url, node.NATSSettings{CAFile: own.CertFile}, "client certificate")
	wantLogin(t, url, node.NATSSettings{CAFile: own.CertFile, CertFile: own.CertFile, KeyFile: other.KeyFile}, "does not match")
	wantLogin(t, url, node.NATSSettings{CAFile: "absent.pem"}, "absent.pem")
	wantLogin(t, natstest.Start(t).URL, node.NATSSettings{CAFile: own.CertFile}, "secure connection not available")
}

func TestPermissions(t *testing.T) {
	r := newRig(t, `authorization { users: [{user: u, password: p, permissions: {publish: {deny: closed}, subscribe: {deny: closed}}}] }`, "no_auth_user: u")
	wantFault(t, subRequest("").on(r.persister(`{"Subject": "closed"}`)), "-1", "may not publish to closed")

	settings := r.hub.Classes()[0].NewReceiver()
	r.must(decode(settings, `{"Subject": "closed"}`))
	_, err := settings.Open(t.Context(), r.env, intake(echo))
	endpointtest.WantText(t, fmt.Sprint(err), "may not subscribe to closed")
}

func TestAConnectionClosedForGoodIsReported(t *testing.T) {
	r := newRig(t, "max_control_line: 1000")
	subRequest("").on(r.persister(`{"Subject": "` + strings.Repeat("s", 2000) + `"}`))
	endpointtest.WantText(t, endpointtest.Next(t, r.hub.Lost()).Error(), "control line")
}

func TestCloseFlushes(t *testing.T) {
	r := newRig(t)
	messages, link := r.listen("s"), r.persister(`{"Subject": "s", "Operation": "publish"}`)
	for range 500 {
		subRequest("").on(link)
	}
	r.must(r.hub.Close())
	for range 500 {
		endpointtest.Next(t, messages)
	}
	if len(r.hub.Lost()) > 0 {
		t.Error("closing counts as a loss")
	}
}

func TestConfigErrors(t *testing.T) {
	classes := New(Options{}).Classes()
	for source, words := range map[string]string{
		`{}`:                                    "lacks Subject",
		`{"Subject": "a.>.b"}`:                  "must not hold '>'",
		`{"Subject": "a", "QueueGroup": "b c"}`: "without spaces",
	} {
		endpointtest.WantText(t, fmt.Sprint(decode(classes[0].NewReceiver(), source)), words)
	}
	for source, words := range map[string]string{
		`{"Subject": "a.*"}`:                                       "must not hold '*'",
		`{"Subject": "##a##..b"}`:                                  "must not be empty",
		`{"Subject": "a", "Operation": "publsh"}`:                  `did you mean "publish"`,
		`{"Subject": "a", "Operation": "request", "Stream": true}`: "remove Stream",
	} {
		endpointtest.WantText(t, fmt.Sprint(decode(classes[1].NewPersister(), source)), words)
	}
}
