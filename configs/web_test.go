package configs

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"qflow/internal/natstest"
	"qflow/internal/qflowtest"
)

func TestDatabaseBehindHTTP(t *testing.T) {
	address, path := natstest.FreeAddress(t), filepath.Join(t.TempDir(), "flow.json")
	flow := fmt.Sprintf(`{"Name": "web",
		"Receiver": [{"Name": "web", "ClassName": "HTTPReceiver", "LinkName": "in", "Listen": %q, "Token": "open"}],
		"Node": [{"Name": "ask", "LinkName": "in", "OutLink": ["done", "failure", "nohit", "db"], "Ruleset": [
			{"Name": "brief", "JMSPropertyGroup": {"Qflow-Path": "^/brief$"}, "TimeToLive": "50ms", "PreferredOutLink": "db"},
			{"Name": "sql", "JMSPropertyGroup": {"Qflow-Path": "^/sql$"}, "BodyAggregation": {"Operation": "merge", "JSONPath": "Record"}}]}],
		"Persister": [{"Name": "db", "ClassName": "SQLPersister", "LinkName": "db", "URI": %q, "SQLField": "body", "Concurrency": 1}]}`,
		address, "sqlite:"+qflowtest.Path(t, "configs", "shards", "east.db"))
	if err := os.WriteFile(path, []byte(flow), 0o600); err != nil {
		t.Fatal(err)
	}
	qflowtest.Start(t, "check", path).Await("may run any SQL")
	qflowtest.Start(t, "run", path).Await("ready")
	for _, c := range []struct{ path, token, sql, want string }{
		{"/brief", "open", "WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n FROM c) SELECT count(*) FROM c", "504 link db"},
		{"/sql", "open", "SELECT count(*) AS n FROM orders", `200 {"Record":[{"n":6}]}`},
		{"/sql", "open", "SELECT zeroblob(1e8)", "413 too large"},
		{"/sql", "open", "DELETE FROM orders", "502 read-only"},
		{"/sql", "open", "SELECT * FROM nowhere", "502 under the id"},
		{"/other", "open", "SELECT 1", "404 SELECT 1"},
		{"/sql", "wrong", "SELECT 1", "401 token"},
	} {
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+address+c.path, strings.NewReader(c.sql))
		request.Header.Set("Authorization", "Bearer "+c.token)
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		body, _ := io.ReadAll(response.Body)
		response.Body.Close()
		got := response.Status + response.Header.Get("Qflow-Error") + string(body)
		if status, text, _ := strings.Cut(c.want, " "); !strings.HasPrefix(got, status) || !strings.Contains(got, text) {
			t.Errorf("%s: got %s, want %s", c.sql, got, c.want)
		}
	}
}
