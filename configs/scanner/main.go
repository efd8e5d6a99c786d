// Command scanner is the worker of scan-range.json. Its argument is a SQLite
// file with a table of orders, and NATS_URL names the server.
package main

import (
	"context"
	"database/sql"
	"encoding/json"
	"log"
	"math/big"
	"os"
	"os/signal"
	"syscall"

	"github.com/nats-io/nats.go"
	_ "modernc.org/sqlite"

	"qflow/worker"
	"qflow/xqueue"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: scanner FILE.db")
	}
	if err := work(os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func work(path string) error {
	db, err := sql.Open("sqlite", "file:"+path+"?mode=ro")
	if err != nil {
		return err
	}
	defer db.Close()
	conn, err := nats.Connect(os.Getenv("NATS_URL"), nats.RetryOnFailedConnect(true), nats.MaxReconnects(-1))
	if err != nil {
		return err
	}
	defer conn.Close()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	return worker.Run(ctx, conn, worker.Config{Pool: "scanners"}, func(ctx context.Context, task worker.Task) (worker.Result, error) {
		return scan(ctx, db, task.Body)
	})
}

func scan(ctx context.Context, db *sql.DB, body []byte) (worker.Result, error) {
	var part struct {
		Start int64
		End   big.Int // it is exclusive, so it may lie beyond the largest int64
	}
	if err := json.Unmarshal(body, &part); err != nil {
		return worker.Result{}, err
	}
	last := part.End.Sub(&part.End, big.NewInt(1)).Int64()
	var rows, total string
	err := db.QueryRowContext(ctx, "SELECT count(*), coalesce(sum(total), 0) FROM orders WHERE id BETWEEN ? AND ?", part.Start, last).Scan(&rows, &total)
	return worker.Result{Properties: xqueue.Props("Rows", rows, "Total", total)}, err
}
