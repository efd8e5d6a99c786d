package configs

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"qflow/internal/dbtest"
	"qflow/internal/natstest"
	"qflow/internal/qflowtest"
)

// jolokia serves reads of a few MBeans, as the agent does.
func jolokia(t *testing.T, sessions int) string {
	beans := map[string]map[string]any{
		"Catalina:type=Manager,host=localhost,context=/shop": {"activeSessions": sessions, "rejectedSessions": 0, "maxActive": 99},
		"java.lang:type=Threading":                           {"ThreadCount": 31, "PeakThreadCount": 40},
		"java.lang:type=Memory":                              {"HeapMemoryUsage": map[string]int64{"used": 1<<53 + 1}},
	}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /jolokia/", func(w http.ResponseWriter, r *http.Request) {
		var read struct {
			Type, MBean string
			Attribute   []string
		}
		if err := json.NewDecoder(r.Body).Decode(&read); err != nil || read.Type != "read" || strings.HasSuffix(read.MBean, "/crash") {
			http.Error(w, "", http.StatusInternalServerError)
			return
		}
		answer := map[string]any{"request": read, "status": 404, "error_type": "javax.management.InstanceNotFoundException"}
		if bean, found := beans[read.MBean]; found {
			value := map[string]any{}
			for _, name := range read.Attribute {
				value[name] = bean[name]
			}
			answer = map[string]any{"request": read, "status": 200, "value": value, "timestamp": time.Now().Unix()}
		}
		_ = json.NewEncoder(w).Encode(answer) // the caller may have gone
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return server.URL
}

// A monitor is the running flow, with all that it asks.
type monitor struct {
	t                 *testing.T
	postgres, mariadb *dbtest.Database
	daemon            *qflowtest.Process
	client            *nats.Conn
}

func startMonitor(t *testing.T) *monitor {
	m := &monitor{t: t, postgres: dbtest.Postgres(t), mariadb: dbtest.MariaDB(t)}
	m.postgres.Run(t, "CREATE TABLE disk_io (host text, device text, taken timestamptz, bytes bigint)",
		"INSERT INTO disk_io VALUES ('p<1>', 'sda', '2026-01-01 12:00+02', 9223372036854775807), ('p2', 'sda', '2026-01-01 09:00Z', NULL), ('p3', 'sdb', now(), 1)")
	m.mariadb.Run(t, "CREATE TABLE disk_io (host text, device text, taken timestamp, bytes bigint)",
		"INSERT INTO disk_io VALUES ('m&1', 'sda', from_unixtime(1767225600), 7), ('m2', 'sdb', now(), 1)")
	t.Setenv("POSTGRES_URI", m.postgres.URI)
	t.Setenv("MYSQL_URI", m.mariadb.URI)
	t.Setenv("APP1_URI", jolokia(t, 1))
	t.Setenv("APP2_URI", jolokia(t, 2))
	server := natstest.Start(t)
	m.daemon = qflowtest.Start(t, "run", qflowtest.Path(t, "configs", "monitor.json"), "--nats", server.URL)
	m.daemon.Await("ready")
	m.client = server.Connect()
	return m
}

// ask sends properties, and checks the body of the answer and texts in its headers.
func (m *monitor) ask(properties, body string, headers ...string) *nats.Msg {
	m.t.Helper()
	request := nats.NewMsg("monitor")
	for property := range strings.SplitSeq(properties, ",") {
		name, value, _ := strings.Cut(property, "=")
		request.Header.Set(name, value)
	}
	answer, err := m.client.RequestMsg(request, time.Minute)
	if err != nil {
		m.t.Fatal(err)
	}
	if string(answer.Data) != body {
		m.t.Errorf("%s: got the body\n%s\nwant\n%s", properties, answer.Data, body)
	}
	for _, want := range headers {
		if got := fmt.Sprint(answer.Header); !strings.Contains(got, want) {
			m.t.Errorf("%s: %s lacks %s", properties, got, want)
		}
	}
	return answer
}

const (
	sdaSamples = "type=disk_io,Device=sda,Count=10"
	sdaRecords = "<Result>" +
		"<Record><host>p&lt;1&gt;</host><taken>2026-01-01T10:00:00+00:00</taken><bytes>9223372036854775807</bytes></Record>" +
		"<Record><host>p2</host><taken>2026-01-01T09:00:00+00:00</taken></Record>" +
		"<Record><host>m&amp;1</host><taken>2026-01-01T00:00:00+00:00</taken><bytes>7</bytes></Record></Result>"
)

func TestMonitorStacksTwoDatabases(t *testing.T) {
	m := startMonitor(t)
	m.ask(sdaSamples, sdaRecords, "SQLResult:[3]", "ReturnCode:[0]", "Qflow-Replies:[2/2]")
	m.ask("type=disk_io,Device=x' or '1'='1,Count=10", "<Result></Result>", "SQLResult:[0]")
	m.ask("type=disk_io,Device=sda,Count=all", "", "Nats-Service-Error-Code:[404]")

	m.postgres.Restart(t, func() { m.ask(sdaSamples, "", "ReturnCode:[4]", "postgres", "cannot connect") })
	m.ask(sdaSamples, sdaRecords)

	m.mariadb.Run(t, "DROP TABLE disk_io")
	cause := m.ask(sdaSamples, "", "ReturnCode:[4]", "Nats-Service-Error-Code:[502]", "mariadb").Header.Get("Qflow-Error")
	_, id, found := strings.Cut(cause, " id ")
	if !found || strings.Contains(cause, "disk_io") {
		t.Fatalf("a remote caller was told %q", cause)
	}
	m.daemon.Await("id=" + strings.Fields(id)[0] + ` error="Error 1146`)
	if strings.Contains(m.daemon.Output(), dbtest.Password) {
		t.Error("the password is in the log")
	}
}

func TestMonitorFailureCancelsTheOtherQuery(t *testing.T) {
	m := startMonitor(t)
	m.postgres.Run(t, "DROP TABLE disk_io", "CREATE VIEW disk_io AS SELECT 'p' AS host, 'sda' AS device, 1 AS taken, 1 AS bytes FROM pg_sleep(600)")
	sleepers := func() int64 {
		return m.postgres.Int(t, "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'")
	}
	m.mariadb.Run(t, "DROP TABLE disk_io", "CREATE TABLE disk_io (host text, device text, taken int, bytes int)")
	m.mariadb.SetMaxOpenConns(1)
	m.mariadb.Run(t, "LOCK TABLES disk_io WRITE")
	answered := make(chan struct{})
	go func() {
		defer close(answered)
		m.ask(sdaSamples, "", "ReturnCode:[4]", "mariadb")
	}()
	natstest.Eventually(t, "PostgreSQL runs the query", func() bool { return sleepers() == 1 })
	m.mariadb.Run(t, "DROP TABLE disk_io") // which fails the query that waits for the lock
	<-answered
	natstest.Eventually(t, "PostgreSQL has stopped it", func() bool { return sleepers() == 0 })
}

func TestMonitorJoinsThreeReadsOfOneHost(t *testing.T) {
	m := startMonitor(t)
	const record = `{"Record":[{"activeSessions":%d,"rejectedSessions":0,"PeakThreadCount":40,"ThreadCount":31,"HeapMemoryUsage":{"used":9007199254740993}}]}`
	m.ask("host=app1,context=/shop", fmt.Sprintf(record, 1), "ReturnCode:[0]", "Qflow-Replies:[3/3]")
	m.ask("host=app2,context=/shop", fmt.Sprintf(record, 2))
	m.ask("host=app2,context=/gone", "", "ReturnCode:[404]", "Nats-Service-Error-Code:[502]")
	m.ask("host=app2,context=/crash", "", "ReturnCode:[500]", "jmx_app2")
	m.ask("host=app3,context=/shop", "", "Nats-Service-Error-Code:[404]")
}
