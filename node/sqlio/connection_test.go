package sqlio

import (
	"io"
	"net"
	"net/url"
	"sync/atomic"
	"testing"
	"time"

	"qflow/internal/dbtest"
	"qflow/xqueue"
)

// A relay passes connections on to a server, and can lose them as a host that
// goes down does: the client hears nothing until it next sends.
type relay struct {
	address     string
	connections atomic.Int64
	lostUpTo    atomic.Int64
}

// behindRelay returns the URI that leads to the database through a relay.
func behindRelay(t *testing.T, db *dbtest.Database) (*relay, string) {
	uri, _ := url.Parse(db.URI)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	r := &relay{address: uri.Host}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go r.pass(client, r.connections.Add(1))
		}
	}()
	uri.Host = listener.Addr().String()
	return r, uri.String()
}

func (r *relay) pass(client net.Conn, number int64) {
	defer client.Close()
	server, err := net.Dial("tcp", r.address)
	if err != nil {
		return
	}
	defer server.Close()
	go func() {
		defer client.Close()
		_, _ = io.Copy(client, server)
	}()
	for buffer := make([]byte, 4096); err == nil; {
		var n int
		if n, err = client.Read(buffer); err == nil && number > r.lostUpTo.Load() {
			_, err = server.Write(buffer[:n])
		} else {
			return
		}
	}
}

func TestConnectionThatWasLostInSilenceIsReplaced(t *testing.T) {
	eachServer(t, func(t *testing.T, db *dbtest.Database) {
		db.Run(t, "CREATE TABLE t (n int)")
		relay, uri := behindRelay(t, db)
		query := connect(t, db, keys{"URI": uri, "Template": "SELECT count(*) AS n FROM t"})
		update := connect(t, db, keys{"URI": uri, "Operation": "update", "Template": "INSERT INTO t VALUES (1)"})
		query.ask("")
		update.ask("")
		relay.lostUpTo.Store(relay.connections.Load())
		time.Sleep(600 * time.Millisecond) // no host comes back sooner
		update.ask("")
		equal(t, query.ask(""), `{"Record":[{"n":2}]}`)
	})
}

func TestLoserOfARaceKeepsItsConnection(t *testing.T) {
	eachServer(t, func(t *testing.T, db *dbtest.Database) {
		const races = 100
		relay, uri := behindRelay(t, db)
		l := connect(t, db, keys{"URI": uri, "Template": "SELECT " + db.Pick("pg_sleep", "sleep", "") + "(0.002)", "Concurrency": 1})
		for range races {
			d, _ := l.start(xqueue.Pending, "")
			time.Sleep(500 * time.Microsecond) // as long as the winner takes
			d.Cancel()
			l.ask("")
		}
		if n := relay.connections.Load(); n > races/2 { // a busy machine costs a few
			t.Errorf("%d connections for %d races", n, races)
		}
	})
}
