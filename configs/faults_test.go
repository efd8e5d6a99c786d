//go:build unix

package configs

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"qflow/internal/dbtest"
	"qflow/internal/natstest"
	"qflow/internal/qflowtest"
)

// A fault is a persister that cannot answer, and how a message to it must fail.
type fault struct {
	keys             map[string]any
	timeToLive, code string
	cause            string
}

// provoke runs a flow in dir whose one link leads to the persister.
func (f fault) provoke(t *testing.T, dir string) {
	t.Helper()
	f.keys["Name"], f.keys["LinkName"] = "end", "faulty"
	persister, _ := json.Marshal(f.keys)
	flow := fmt.Sprintf(`{"Name": "faults", "Persister": [%s], "Node": [{"Name": "ask", "LinkName": "in", "OutLink": ["done", "failure", "nohit", "faulty"],
		"Ruleset": [{"Name": "rule", "TimeToLive": %q, "BodyAggregation": {"Operation": "first"}}]}]}`, persister, f.timeToLive)
	if err := os.WriteFile(filepath.Join(dir, "flow.json"), []byte(flow), 0o600); err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	cmd := exec.Command(qflowtest.Binary(t), "run", "flow.json", "--input", "-")
	cmd.Dir, cmd.Stdin, cmd.Stdout = dir, strings.NewReader("{}"), &out
	p := qflowtest.StartCommand(t, cmd)
	status := p.Wait()
	var result struct{ Properties map[string]string }
	err := json.Unmarshal([]byte(out.String()), &result)
	cause := result.Properties["Qflow-Error"]
	if status != 1 || err != nil || result.Properties["ReturnCode"] != f.code || !strings.Contains(cause, "faulty") || !strings.Contains(cause, f.cause) {
		t.Errorf("exit status %d and %s; want 1, code %s, the link and %q", status, &out, f.code, f.cause)
	}
	if strings.Contains(out.String()+p.Output(), dbtest.Password) {
		t.Errorf("a secret is in %s%s", &out, p.Output())
	}
}

func TestDatabaseFaults(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *dbtest.Database) {
		db.SetMaxOpenConns(1)
		query := func(uri, sql string) map[string]any {
			return map[string]any{"ClassName": "JDBCPersister", "URI": uri, "Template": sql}
		}
		rows := db.Pick("(SELECT generate_series(1, 1e12)) AS n", "seq_1_to_1000000000000", db.Series(1e12))
		for _, f := range []fault{
			{query(strings.Replace(db.URI, db.Pick("@", "@", ".db"), db.Pick("x@", "x@", "x.db"), 1), "SELECT 1"), "60", "4", db.Pick("authentication failed", "Access denied", "no such file")},
			{query(db.URI, "SELECT * FROM nowhere"), "60", "4", "nowhere"},
			{query(db.URI, "SELECT nothing_here"), "60", "4", "nothing_here"},
			{query(db.URI, "SELECT "+db.Pick("repeat('x', 999999)", "repeat('x', 999999)", "zeroblob(999999)")+" FROM "+rows), "60", "4", "too large"},
			{query(db.URI, "SELECT count(*) FROM "+rows+db.Pick("", " WHERE seq % 2", "")), "300ms", "-1", "timeout"},
		} {
			f.provoke(t, t.TempDir())
			natstest.Eventually(t, "no connection is left", func() bool {
				return db.Int(t, db.Pick(
					"SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'qflow'",
					"SELECT count(*) - 1 FROM information_schema.processlist WHERE db = database()", "SELECT 0")) == 0
			})
		}
	})
}

func TestHTTPFaults(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/hang" {
			<-r.Context().Done()
		}
		http.Error(w, r.RequestURI, http.StatusInternalServerError)
	}))
	defer server.Close() // which waits for a request that was left open
	get := func(path string) map[string]any {
		return map[string]any{"ClassName": "HTTPPersister", "URI": server.URL + path + "?key=" + dbtest.Password}
	}
	fault{get("/"), "60", "500", "HTTP 500"}.provoke(t, t.TempDir())
	fault{get("/hang"), "300ms", "-1", "timeout"}.provoke(t, t.TempDir())
}

func TestProgramFaults(t *testing.T) {
	shell := func(script string) map[string]any {
		return map[string]any{"ClassName": "ExecPersister", "Command": []string{"sh", "-c", "echo $$ > pid; " + script, dbtest.Password}}
	}
	for _, f := range []fault{
		{shell("trap '' TERM; exec sleep 600"), "1", "-1", "timeout"},
		{shell("exec yes"), "60", "-1", "too large"},
		{shell("exec yes >&2"), "1", "-1", "timeout"},
		{shell("echo broken >&2; exit 3"), "60", "3", "broken"},
	} {
		dir := t.TempDir()
		f.provoke(t, dir)
		text, _ := os.ReadFile(filepath.Join(dir, "pid"))
		if pid, err := strconv.Atoi(strings.TrimSpace(string(text))); err == nil && syscall.Kill(pid, 0) == nil {
			t.Errorf("%v is still running", f.keys["Command"])
		}
	}
}
