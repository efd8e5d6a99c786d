package e2e

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"qflow/internal/endpointtest"
	"qflow/internal/natstest"
)

// streamFlow takes from the stream IN, asks on the subject work, and stores on
// done or failed. Keys are the receiver's, and end with a comma.
func streamFlow(keys string) string {
	return fmt.Sprintf(`{"Name": "shop",
		"Receiver": [{%s "Name": "in", "ClassName": "JetStreamReceiver", "Stream": "IN", "Subject": "in", "LinkName": "in"}],
		"Node": [{"Name": "node", "LinkName": "in", "Capacity": 16, "OutLink": ["done", "failed", "failed", "work"], "Ruleset": [%s]}],
		"Persister": [
			{"Name": "work", "ClassName": "NATSPersister", "LinkName": "work", "Subject": "work"},
			{"Name": "done", "ClassName": "NATSPersister", "LinkName": "done", "Subject": "done", "Stream": true},
			{"Name": "failed", "ClassName": "NATSPersister", "LinkName": "failed", "Subject": "failed", "Stream": true}]}`,
		keys, appending("r", `"RequestTimeout": 5, "MaxRetry": 9, "RetryInterval": 0.5,`))
}

func (s *site) outputStreams(replicas int) {
	s.SetStream(jetstream.StreamConfig{Name: "DONE", Subjects: []string{"done"}, Replicas: replicas})
	s.SetStream(jetstream.StreamConfig{Name: "FAILED", Subjects: []string{"failed"}, Replicas: replicas})
}

func (s *site) storeNumbers(n int) {
	for i := range n {
		s.Store("in", strconv.Itoa(i))
	}
}

// wantEachNumberOnce waits until IN is empty, and DONE has all that it held.
func (s *site) wantEachNumberOnce(n int) {
	s.t.Helper()
	s.Stored("IN", 0)
	var numbers []int
	for _, m := range s.Stored("DONE", n) {
		number, _ := strconv.Atoi(string(m.Data))
		numbers = append(numbers, number)
	}
	if slices.Sort(numbers); len(slices.Compact(numbers)) != n {
		s.t.Errorf("DONE has only %v", numbers)
	}
	s.Stored("FAILED", 0)
}

func TestStreamMessagesOutliveKilledDaemons(t *testing.T) {
	s := newSite(t)
	s.outputStreams(1)
	requests, flow := s.Listen("work"), streamFlow(`"AckWait": 1,`)
	for round := range 3 {
		daemon := s.daemon(flow)
		if round == 0 {
			s.storeNumbers(200)
		}
		for range 40 { // it dies with some at each step: pulled, asked, stored and acked
			request := endpointtest.Next(t, requests)
			must(t, request.Respond(request.Data))
		}
		daemon.Signal(os.Kill)
		daemon.Wait()
	}
	s.echo("work")
	s.daemon(flow)
	s.wantEachNumberOnce(200)
}

func TestAMessageThatKillsItsDaemonsGoesToFailure(t *testing.T) {
	s := newSite(t)
	s.outputStreams(1)
	requests, flow := s.Listen("work"), streamFlow(`"AckWait": 1, "MaxDeliver": 2,`)
	for round := range 2 {
		daemon := s.daemon(flow)
		if round == 0 {
			s.Store("in", "poison")
		}
		endpointtest.Next(t, requests)
		daemon.Signal(os.Kill)
		daemon.Wait()
	}
	s.daemon(flow)
	failed := s.Stored("FAILED", 1)[0]
	endpointtest.WantText(t, failed.Header.Get("Qflow-Error"), "used up its 2 deliveries")
	s.Stored("IN", 0)
	if string(failed.Data) != "poison" || len(requests) > 0 {
		t.Errorf("%q failed, after %d more tries", failed.Data, len(requests))
	}
}

// With one delivery and an AckWait of an hour, only a proper handover lets a message succeed.
const onlyHandovers = `"AckWait": "1h", "MaxDeliver": 1,`

func TestSIGTERMHandsStreamMessagesOnUnharmed(t *testing.T) {
	s := newSite(t)
	s.outputStreams(1)
	requests, flow := s.Listen("work"), streamFlow(onlyHandovers)
	for round, grace := range []string{"0", "200ms", "0"} {
		daemon := s.daemon(flow, "--grace", grace)
		if round == 0 {
			s.storeNumbers(50)
		}
		for range 16 {
			endpointtest.Next(t, requests)
		}
		terminate(t, daemon)
	}
	s.echo("work")
	s.daemon(flow)
	s.wantEachNumberOnce(50)
}

func TestDeploysAndReloadsUnderLoadRunEachMessageOnce(t *testing.T) {
	s := newSite(t)
	s.outputStreams(1)
	s.Serve("work", func(m *nats.Msg) { time.AfterFunc(10*time.Millisecond, func() { _ = m.Respond(m.Data) }) })
	flow, outputs := streamFlow(onlyHandovers), s.Listen("done")
	terminate(t, s.daemon(flow))
	const messages = 1000
	s.storeNumbers(messages)
	for range 3 {
		daemon := s.daemon(flow)
		endpointtest.Next(t, outputs)
		daemon.Signal(syscall.SIGHUP)
		daemon.Await("reloaded")
		terminate(t, daemon)
	}
	s.daemon(flow)
	s.wantEachNumberOnce(messages)
	if sent := len(outputs) + 3; sent > messages {
		t.Errorf("%d outputs were sent", sent)
	}
}

func TestTheEmbeddedServerKeepsStreamMessagesOverAStop(t *testing.T) {
	t.Parallel()
	address := natstest.FreeAddress(t)
	args := []string{"run", writeFlow(t, streamFlow(onlyHandovers)), "--listen", address, "--data", t.TempDir(), "--grace", "0"}
	daemon := startWith(t, nil, args...)
	daemon.Await("ready")
	conn, err := nats.Connect(address, nats.MaxReconnects(-1), nats.ReconnectWait(20*time.Millisecond))
	must(t, err)
	defer conn.Close()
	s := &site{Client: natstest.NewClient(t, conn), t: t}
	s.outputStreams(1)
	requests := s.Listen("work")
	s.storeNumbers(20)
	endpointtest.Next(t, requests)
	s.echo("work") // too late for those in progress
	terminate(t, daemon)
	startWith(t, nil, args...).Await("ready")
	s.wantEachNumberOnce(20)
}

func TestAStreamNeedsJetStream(t *testing.T) {
	t.Parallel()
	server := natstest.Start(t, "jetstream: disabled")
	wantExit(t, startWith(t, nil, "run", writeFlow(t, streamFlow("")), "--nats", server.URL), 2, "receiver in: the stream IN", "no JetStream")
}

func TestStreamMessagesOutliveTheLeadingServer(t *testing.T) {
	t.Parallel()
	cluster := natstest.StartCluster(t)
	s := &site{Client: natstest.NewClient(t, cluster.Connect()), t: t, url: cluster.URL}
	s.outputStreams(3)
	requests, flow := s.Listen("work"), streamFlow(`"AckWait": 2,`)
	s.daemon(flow)
	s.daemon(flow)
	consumer := s.Consumer("IN", "shop_in").Cluster
	if len(consumer.Replicas) != 2 {
		t.Fatalf("by default the consumer is on %+v", consumer)
	}
	s.storeNumbers(200)
	for range 50 {
		request := endpointtest.Next(t, requests)
		must(t, request.Respond(request.Data))
	}
	s.echo("work")
	leader, _ := strconv.Atoi(consumer.Leader[1:])
	cluster.Servers[leader].Kill()
	s.wantEachNumberOnce(200)
}

func TestReplicas(t *testing.T) {
	t.Parallel()
	cluster := natstest.StartCluster(t)
	s := &site{Client: natstest.NewClient(t, cluster.Connect()), t: t, url: cluster.URL}
	s.daemon(streamFlow(`"Replicas": 2,`))
	if others := s.Consumer("IN", "shop_in").Cluster.Replicas; len(others) != 1 {
		t.Errorf("it has %d more replicas", len(others))
	}
}

func TestAStreamMessageIsAckedOnceItsJobIsStored(t *testing.T) {
	s := newSite(t)
	s.outputStreams(1)
	requests := s.Listen("work")
	s.daemon(strings.Replace(streamFlow(""), `"RequestTimeout"`, `"Job": {}, "RequestTimeout"`, 1))
	for round := range 2 {
		s.Store("in", strconv.Itoa(round))
		request := endpointtest.Next(t, requests)
		s.Stored("IN", 0)
		must(t, request.Respond(request.Data))
		s.Stored("DONE", round+1)
		// The next message has the same sequence, and is another job.
		must(t, s.JS.DeleteStream(t.Context(), "IN"))
		s.Stored("IN", 0)
	}
	s.wantEachNumberOnce(2)
}
