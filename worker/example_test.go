package worker_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"

	"github.com/nats-io/nats.go"

	"qflow/worker"
	"qflow/xqueue"
)

// A worker that counts the words of each task, until it is told to stop.
func Example() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	conn, err := nats.Connect(os.Getenv("NATS_URL"), nats.RetryOnFailedConnect(true), nats.MaxReconnects(-1))
	if err != nil {
		log.Fatal(err)
	}
	defer conn.Close()

	err = worker.Run(ctx, conn, worker.Config{Pool: "words"}, func(_ context.Context, task worker.Task) (worker.Result, error) {
		words := len(strings.Fields(string(task.Body)))
		return worker.Result{Properties: xqueue.Props("words", strconv.Itoa(words))}, nil
	})
	if err != nil {
		log.Fatal(err)
	}
}

// A handler that replaces a database by its tables, and a table by its pages.
func ExampleMore() {
	walk := func(_ context.Context, task worker.Task) (worker.Result, error) {
		switch task.Name {
		case "":
			return worker.More(worker.Tasks{Name: "table", Items: []string{"orders", "users"}})
		case "table":
			return worker.More(worker.Tasks{Name: "page", Items: []int{1, 2}}, worker.Tasks{Name: "index", Items: []string{"id"}})
		}
		return worker.Result{Body: []byte("scanned")}, nil
	}

	for _, name := range []string{"", "table"} {
		result, _ := walk(context.Background(), worker.Task{Name: name})
		fmt.Printf("%s %s\n", result.Properties.Get("Qflow-Map"), result.Body)
	}
	// Output:
	// table ["orders","users"]
	// * [{"Task":"page","Items":[1,2]},{"Task":"index","Items":["id"]}]
}
