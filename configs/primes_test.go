package configs

import (
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"qflow/internal/natstest"
	"qflow/internal/qflowtest"
)

func TestPrimesAreMappedAndReducedByWorkers(t *testing.T) {
	server := natstest.Start(t)
	for range 2 {
		qflowtest.Start(t, "worker", "--nats", server.URL, "--pool", "primes", "--concurrency", "2", "--persistent",
			"--", "python3", qflowtest.Path(t, "configs", "primes.py")).Await("ready")
	}
	qflowtest.Start(t, "run", qflowtest.Path(t, "configs", "primes.json"), "--nats", server.URL).Await("ready")
	answer, err := server.Connect().RequestMsg(&nats.Msg{Subject: "primes", Header: nats.Header{"to": {"1000"}}}, time.Minute)
	const want = `{"primes": 168, "widest_gap": [887, 907]}`
	if err != nil || string(answer.Data) != want || answer.Header.Get("Qflow-Replies") != "50/50" {
		t.Errorf("got %+v, %v; want %s", answer, err, want)
	}
}
