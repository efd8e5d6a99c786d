package admin_test

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"qflow/internal/daemontest"
	"qflow/internal/natstest"
)

func TestNothingListensBeyondLoopbackByDefault(t *testing.T) {
	t.Parallel()
	d := daemontest.New(t, strings.Replace(twoLinks, `"Receiver": [`, `"Receiver": [{"Name": "web", "ClassName": "HTTPReceiver", "Listen": 0, "LinkName": "in"},`, 1))
	d.Env = []string{"NATS_URL="} // so it embeds a server
	_, port, _ := net.SplitHostPort(natstest.FreeAddress(t))
	d.Start("--listen", ":"+port)
	addresses := listening(t, d.Process.Process.Pid)
	if len(addresses) != 3 {
		t.Errorf("want the admin server, the receiver and the embedded server, but it listens on %v", addresses)
	}
	for _, address := range addresses {
		if !strings.HasPrefix(address, "0100007F:") {
			t.Errorf("it listens on %s", address)
		}
	}
	if help, _ := d.Run("run", "--help"); !strings.Contains(help, `(default "127.0.0.1:4222")`) {
		t.Errorf("--listen has another default:\n%s", help)
	}
}

// listening gives the addresses of a process's listening sockets, in the kernel's hexadecimal.
func listening(t *testing.T, pid int) (addresses []string) {
	descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	if len(descriptors) == 0 {
		t.Skip("this system has no /proc")
	}
	own := map[string]bool{}
	for _, descriptor := range descriptors {
		target, _ := os.Readlink(descriptor)
		own[target] = true
	}
	for _, name := range []string{"tcp", "tcp6"} {
		table, _ := os.ReadFile(fmt.Sprintf("/proc/%d/net/%s", pid, name))
		for line := range strings.Lines(string(table)) {
			if columns := strings.Fields(line); columns[3] == "0A" && own["socket:["+columns[9]+"]"] {
				addresses = append(addresses, columns[1])
			}
		}
	}
	return addresses
}

func TestOtherSitesAreRefused(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, twoLinks, "--admin-host", "console.example")
	for _, path := range []string{"/", "/metrics", "/api/flow", "/api/failures", "/api/jobs/1/kill"} {
		for _, header := range [][]string{{"Origin", "https://other.example"}, {"Origin", "null"}, {"Host", "other.example"}, {"Sec-Fetch-Site", "same-site"}} {
			for _, method := range []string{http.MethodGet, http.MethodPost} {
				if status, _ := d.Call(method, path, header...); status != http.StatusForbidden {
					t.Errorf("%s %s with %v gives %d", method, path, header, status)
				}
			}
		}
	}
	if status, body := d.Call(http.MethodGet, "/api/flow", "Host", "console.example", "Origin", "https://console.example"); status != http.StatusOK {
		t.Errorf("under a name of its own it gives %d %s", status, body)
	}
}

func TestTokenGuardsAllButProbesAndThePage(t *testing.T) {
	t.Parallel()
	d := daemontest.New(t, twoLinks)
	d.Env = []string{"QFLOW_ADMIN_TOKEN=open-sesame"}
	d.Start()
	for _, path := range []string{"/", "/main.js", "/healthz", "/readyz"} {
		d.Get(path)
	}
	for _, path := range []string{"/metrics", "/api/flow", "/api/failures", "/api/workers", "/main.js/../api/flow", "//api/flow"} {
		for token, want := range map[string]int{"": http.StatusUnauthorized, "Bearer wrong": http.StatusUnauthorized, "Bearer open-sesame": http.StatusOK} {
			if status, _ := d.Call(http.MethodGet, path, "Authorization", token); status != want {
				t.Errorf("%s with %q gives %d, want %d", path, token, status, want)
			}
		}
	}
}

func TestNoCredentialIsShown(t *testing.T) {
	t.Parallel()
	// The service quotes what it was sent, as careless ones do.
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.Error(w, "refused "+r.Header.Get("Authorization")+" and "+r.URL.Query().Get("api_key"), http.StatusUnauthorized)
	}))
	defer service.Close()
	d := daemontest.New(t, `{
	  "NATS": {"URI": "${LOGIN_URL}"},
	  "Receiver": [{"Name": "in", "ClassName": "NATSReceiver", "Subject": "ask", "LinkName": "in"}],
	  "Node": [{"Name": "n", "LinkName": "in", "OutLink": ["null", "null", "null", "web", "echo"], "DisplayMask": 65, "Debug": 1, "Ruleset": [{
	    "Name": "one", "JMSPropertyGroup": {"only": "echo"}, "SelectedOutLink": [{"LinkTemplate": "echo", "FieldName": "body", "Template": "as ##X-Api-Key##"}]}, {
	    "Name": "r", "WaitForAll": true, "DisplayMask": 65,
	    "SelectedOutLink": ["web", {"LinkTemplate": "echo", "FieldName": "body", "Template": "as ##X-Api-Key##"}]}]}],
	  "Persister": [
	    {"Name": "web", "ClassName": "HTTPPersister", "URI": "`+service.URL+`/?api_key=SECRET-query", "Headers": {"Authorization": "Bearer ${WEB}"}, "LinkName": "web"},
	    {"Name": "echo", "ClassName": "NATSPersister", "Subject": "echo", "LinkName": "echo"}]
	}`, `no_auth_user: guest`, `authorization { users: [{user: guest, password: guest}, {user: app, password: SECRET-nats}] }`)
	d.Env = []string{"LOGIN_URL=" + strings.Replace(d.Server.URL, "//", "//app:SECRET-nats@", 1), "WEB=SECRET-web", "QFLOW_ADMIN_TOKEN=SECRET-admin"}
	d.Start("--record", "recorded.json", "--log-level", "debug")
	d.Respond("echo", func(m *nats.Msg) *nats.Msg {
		return daemontest.Message("", "ReturnCode", "1", "Qflow-Error", "cannot act "+string(m.Data), "Set-Cookie", "SECRET-cookie")
	})
	d.Request("ask", `{"user": "ann", "password": "BODY-password"}`, "X-Api-Key", "SECRET-key", "dsn", "postgres://ann:SECRET-dsn@db/shop")

	unheard := daemontest.Message("", "X-Api-Key", "SECRET-key", "only", "echo")
	unheard.Subject = "ask"
	_ = d.Conn.PublishMsg(unheard)
	d.Await("has no reply subject")

	shown := map[string]string{}
	for _, path := range []string{"/api/failures/1", "/api/failures/1/case", "/api/failures", "/api/flow", "/metrics", "/"} {
		natstest.Eventually(t, path+" is there", func() (found bool) {
			status, body := d.Call(http.MethodGet, path, "Authorization", "Bearer SECRET-admin")
			shown[path] = body
			return status == http.StatusOK
		})
	}
	d.Stop()
	shown["the log"] = d.Output()
	shown["the recording"] = d.Read("recorded.json")
	if output, status := d.Run("replay", "recorded.json"); status != 0 || strings.Count(shown["the recording"], `"Expect"`) != 2 {
		t.Errorf("replay of the recording exits with %d, or a case expects nothing:\n%s\n%s", status, output, shown["the recording"])
	}
	for where, text := range shown {
		if strings.Contains(text, "SECRET") || strings.Contains(text, "BODY-") {
			t.Errorf("%s has a credential:\n%s", where, text)
		}
	}
	for _, want := range []string{"cannot act as ***", "postgres://ann:***@db/shop", `"Doubt":""`} {
		if !strings.Contains(shown["/api/failures/1"], want) {
			t.Errorf("the failure lacks %q:\n%s", want, shown["/api/failures/1"])
		}
	}
}

func TestWrongFlagGetsOneClearLine(t *testing.T) {
	t.Parallel()
	d := daemontest.New(t, twoLinks)
	taken := strings.TrimPrefix(d.Server.URL, "nats://")
	for flags, want := range map[string]string{
		"--admn 8080":                       "unknown flag: --admn",
		"--admin http://localhost:8080":     "--admin: write a port",
		"--admin-token sesame":              "add --admin PORT",
		"--admin 99999":                     "--admin: write a port",
		"--admin " + taken:                  "--admin: cannot listen on " + taken + ": address already in use",
		"--admin 0.0.0.0:0":                 "needs a token",
		"--record flow.json":                "cannot record to flow.json, which exists",
		"--admin 0 --record nowhere/r.json": "nowhere/r.json: no such file",
		"--record r.json --record-limit 0":  "--record-limit: write a number from 1",
	} {
		output, status := d.Run(append([]string{"run", "flow.json"}, strings.Fields(flags)...)...)
		if status != 2 || strings.Count(output, "\n") != 1 || !strings.Contains(output, want) {
			t.Errorf("%s exits with %d, and prints:\n%s", flags, status, output)
		}
	}
	if d.Read("flow.json") != twoLinks {
		t.Error("the flow file has changed")
	}
}

func TestWhatAProgramOrADatabaseQuotesIsMaskedInTheLog(t *testing.T) {
	t.Parallel()
	d := daemontest.New(t, `{
	  "Receiver": [{"Name": "in", "ClassName": "NATSReceiver", "Subject": "ask", "LinkName": "in"}],
	  "Node": [{"Name": "n", "LinkName": "in", "OutLink": ["null", "null", "null", "exec", "pool", "db"], "Ruleset": [{
	    "Name": "r", "WaitForAll": true, "SelectedOutLink": ["exec", "pool", "db"]}]}],
	  "Persister": [
	    {"Name": "exec", "ClassName": "ExecPersister", "Command": ["sh", "-c", "echo refused $0 $1 >&2; exit 1", "##token##", "##body.password##"], "LinkName": "exec"},
	    {"Name": "pool", "ClassName": "WorkerPool", "Pool": "p", "Command": ["sh", "-c", "echo refused $0 $1 >&2; exit 1", "##token##", "##body.password##"], "LinkName": "pool"},
	    {"Name": "db", "ClassName": "SQLPersister", "URI": "sqlite:empty.db", "Template": "select json_extract('{}', '##token##')", "LinkName": "db"}]
	}`)
	d.Write("empty.db", "")
	d.Start()
	d.Request("ask", `{"password": "SECRET-\u0062ody"}`, "token", "SECRET-token")
	d.Stop()
	if log := d.Output(); strings.Contains(log, "SECRET") || strings.Count(log, "refused *** ***") != 2 || !strings.Contains(log, "path: '***'") {
		t.Errorf("the log has a credential, or lacks the words around it:\n%s", log)
	} else if strings.Count(log, "msg=ready") != 1 {
		t.Errorf("the daemon's own worker says that it is ready, before the daemon is:\n%s", log)
	}
}

func TestALinkOnAnotherSiteOpensTheConsoleAndNothingElse(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, twoLinks, "--admin-host", "proxy.example:8443,https://other.example/")
	for _, c := range []struct {
		method, path, into string
		want               int
	}{
		{http.MethodGet, "/", "document", http.StatusOK},
		{http.MethodGet, "/", "iframe", http.StatusForbidden},
		{http.MethodGet, "/api/flow", "document", http.StatusForbidden},
		{http.MethodPost, "/api/jobs/a/kill", "document", http.StatusForbidden},
	} {
		for _, host := range []string{"proxy.example:8443", "other.example"} {
			if status, _ := d.Call(c.method, c.path, "Host", host, "Sec-Fetch-Site", "cross-site", "Sec-Fetch-Dest", c.into); status != c.want {
				t.Errorf("%+v as %s gets %d", c, host, status)
			}
		}
	}
}
