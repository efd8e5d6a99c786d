package configs

import (
	"database/sql"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"qflow/internal/dbtest"
	"qflow/internal/natstest"
	"qflow/internal/qflowtest"
)

func TestMain(m *testing.M) { dbtest.Main(m) }

var updateShards = flag.Bool("update", false, "write shards/*.db anew from shards/*.sql")

const topTea = `{"Record":[{"id":103,"total":910},{"id":302,"total":530},{"id":201,"total":480}]}`

func TestShardsFromAFile(t *testing.T) {
	cmd := exec.Command(qflowtest.Binary(t), "run", "configs/shards.json", "--input", "testdata/shards.jsonl")
	cmd.Dir = qflowtest.Path(t)
	p := qflowtest.StartCommand(t, cmd)
	const line = `{"Outcome":"done","Link":"done","Properties":{%s},"Body":%q}` + "\n"
	want := fmt.Sprintf(line, `"product":"tea","SQLResult":"5","ReturnCode":"0","Qflow-Replies":"3/3"`, topTea) +
		fmt.Sprintf(line, `"product":"coffee","min":"650","SQLResult":"2","ReturnCode":"0","Qflow-Replies":"3/3"`, `{"Record":[{"id":202,"total":1250},{"id":301,"total":700}]}`)
	if status := p.Wait(); status != 0 || p.Output() != want {
		t.Errorf("exit status %d, want 0 and:\n%s", status, want)
	}
	if files, _ := filepath.Glob("shards/*"); len(files) != 6 {
		t.Errorf("the queries left files behind: %q", files)
	}
}

func TestShardsAsADaemon(t *testing.T) {
	server := natstest.Start(t)
	qflowtest.Start(t, "run", qflowtest.Path(t, "configs", "shards.json"), "--nats", server.URL).Await("ready")
	client := server.Connect()
	for product, want := range map[string]string{"tea": topTea, "x' or '1'='1": `{"Record":[]}`} {
		answer, err := client.RequestMsg(&nats.Msg{Subject: "orders.top", Header: nats.Header{"product": {product}}}, time.Minute)
		if err != nil || string(answer.Data) != want {
			t.Errorf("%s: got %+v, %v; want %s", product, answer, err, want)
		}
	}
}

func TestShardFilesMatchTheirSQL(t *testing.T) {
	for _, name := range []string{"shards/east", "shards/west", "shards/north"} {
		script, err := os.ReadFile(name + ".sql")
		if err != nil {
			t.Fatal(err)
		}
		fresh := dbtest.SQLite(t)
		fresh.Run(t, "PRAGMA page_size = 512;"+string(script))
		if *updateShards {
			if err := os.RemoveAll(name + ".db"); err != nil {
				t.Fatal(err)
			}
			fresh.Run(t, "VACUUM INTO '"+name+".db'")
		}
		committed, err := sql.Open("sqlite", "file:"+name+".db?mode=ro")
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { committed.Close() })
		if got, want := dumpShard(t, committed), dumpShard(t, fresh.DB); got != want {
			t.Errorf("%s.db holds\n%s\nbut its SQL makes\n%s\nrun this test with -update", name, got, want)
		}
	}
}

func dumpShard(t *testing.T, db *sql.DB) string {
	var schema, rows string
	err := db.QueryRow(`SELECT (SELECT group_concat(sql) FROM sqlite_schema),
		json_group_array(json_array(id, customer, product, total) ORDER BY id) FROM orders`).Scan(&schema, &rows)
	if err != nil {
		t.Fatal(err)
	}
	return schema + "\n" + rows
}
