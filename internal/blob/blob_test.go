package blob_test

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"qflow/internal/blob"
	"qflow/internal/natstest"
	"qflow/internal/streams"
	"qflow/xqueue"
)

func open(t *testing.T, conn *nats.Conn) (*blob.Store, jetstream.JetStream) {
	t.Helper()
	js, err := jetstream.New(conn)
	if err != nil {
		t.Fatal(err)
	}
	return blob.New(js, blob.Config{Bucket: "B"}), js
}

func random(size int) []byte {
	value := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(value)
	return value
}

func roundTrip(t *testing.T, store *blob.Store, value []byte) {
	t.Helper()
	if err := store.Put(t.Context(), "a name", value); err != nil {
		t.Fatal(err)
	}
	if got, err := store.Get(t.Context(), "a name"); err != nil || !bytes.Equal(got, value) {
		t.Fatalf("got %d of %d bytes, %v", len(got), len(value), err)
	}
}

func info(t *testing.T, js jetstream.JetStream) *jetstream.StreamInfo {
	t.Helper()
	stream, err := js.Stream(t.Context(), "OBJ_B")
	if err != nil {
		t.Fatal(err)
	}
	return stream.CachedInfo()
}

func TestAValueComesBackAndLeavesNothing(t *testing.T) {
	for setting, size := range map[string]int{"max_payload: 1MB": 10 << 20, "max_payload: 2048": 100_000, "": 0} {
		store, js := open(t, natstest.Start(t, setting).Connect())
		roundTrip(t, store, []byte("replaced"))
		roundTrip(t, store, random(size))
		for range 2 {
			if err := store.Delete(t.Context(), "a name"); err != nil {
				t.Fatal(err)
			}
		}
		if left := info(t, js).State.Msgs; left != 0 {
			t.Errorf("%s: %d messages are left", setting, left)
		}
	}
}

func TestAMissingValue(t *testing.T) {
	store, _ := open(t, natstest.Start(t).Connect())
	if _, err := store.Get(t.Context(), "none"); !errors.Is(err, blob.ErrNotFound) {
		t.Errorf("Get: %v", err)
	}
	if err := store.Delete(t.Context(), "none"); err != nil {
		t.Errorf("Delete: %v", err)
	}
}

func TestAFullBucketRefusesAndKeepsNoPart(t *testing.T) {
	store, js := open(t, natstest.Start(t).Connect())
	if _, err := js.CreateObjectStore(t.Context(), jetstream.ObjectStoreConfig{Bucket: "B", MaxBytes: 1 << 20}); err != nil {
		t.Fatal(err)
	}
	if err := store.Put(t.Context(), "large", random(2<<20)); !errors.Is(err, xqueue.ErrOverload) {
		t.Errorf("got %v", err)
	}
	if left := info(t, js).State.Msgs; left != 0 {
		t.Errorf("%d messages are left", left)
	}
}

// A bucket that does not listen for a moment is what a writer sees of an election.
func TestAValueSurvivesChunksThatNobodyTook(t *testing.T) {
	store, js := open(t, natstest.Start(t).Connect())
	roundTrip(t, store, nil)
	config := info(t, js).Config
	listen := func(subjects ...string) {
		config.Subjects = subjects
		if _, err := js.UpdateStream(t.Context(), config); err != nil {
			t.Error(err)
		}
	}
	listen("$O.B.M.>")
	var election sync.WaitGroup
	defer election.Wait()
	election.Go(func() {
		time.Sleep(100 * time.Millisecond) // shorter than the client's wait before it tries again
		listen("$O.B.M.>", "$O.B.C.>")
	})
	roundTrip(t, store, random(2<<20))
}

func TestWithoutJetStream(t *testing.T) {
	store, _ := open(t, natstest.Start(t, "jetstream: disabled").Connect())
	if err := store.Put(t.Context(), "name", nil); !errors.Is(err, streams.ErrNoJetStream) {
		t.Errorf("got %v", err)
	}
}

func TestAClusterKeepsThreeCopiesAndOutlivesAServer(t *testing.T) {
	cluster := natstest.StartCluster(t)
	store, js := open(t, cluster.Connect())
	roundTrip(t, store, random(1<<20))
	if replicas := info(t, js).Config.Replicas; replicas != 3 {
		t.Errorf("%d replicas", replicas)
	}
	cluster.Servers[0].Stop()
	roundTrip(t, store, random(2<<20))
}
