//go:build unix

package jobs

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"qflow/internal/job"
	"qflow/internal/natstest"
	"qflow/worker"
)

var keepStore = flag.String("keep-store", "", "write the store that this version makes to this new `file`, such as testdata/format-2.json")

// A keptStore is all that is stored of some jobs, apart from how a server lays out its files.
type keptStore struct {
	Entries []keptEntry
	Objects map[string][]byte
}

type keptEntry struct {
	Subject, Format, Head string
	Body                  []byte
}

var treeFlow = sumFlow{ruleset: `"Split": {"Link": "work"}, "MaxDepth": 2,`}.String()

// tree plans the numbers 1 and 2, and a task with the children 3 and 4. The plan and result 1 are large values.
func tree(ctx context.Context, task worker.Task) (worker.Result, error) {
	padding := strings.Repeat(" ", 2100)
	switch body := string(task.Body); {
	case strings.HasPrefix(body, "plan"):
		return worker.Result{Body: []byte(`[{"Start": 1}, {"Start": 2}, "branch"]` + padding)}, nil
	case body == "branch":
		return worker.More(worker.Tasks{Name: "leaf", Items: []string{`{"Start": 3}`, `{"Start": 4}`}})
	case numberOf(task.Body) == 1:
		return worker.Result{Body: []byte(body + padding)}, nil
	}
	return echo(ctx, task)
}

// makeStore has a daemon leave jobs in every state.
func makeStore(t *testing.T) keptStore {
	s := siteAt(t, natstest.Start(t, "max_payload: 16384").URL).connect()
	s.deploy(treeFlow)
	daemon := s.daemon()
	s.work(5, func(ctx context.Context, task worker.Task) (worker.Result, error) {
		switch id, n := task.Properties.Get("job"), numberOf(task.Body); {
		case id == "failed" && n == 2:
			return worker.Result{}, errors.New("out of order")
		case (id == "killed" || id == "half-done") && n == 4:
			<-ctx.Done()
		}
		return tree(ctx, task)
	})
	for _, id := range []string{"done", "failed", "killed", "half-done", "queued"} {
		body := "plan"
		if id == "done" {
			body += strings.Repeat("!", 2100)
		}
		s.job(0, fmt.Sprintf("submit in --id %s -H job=%[1]s -H n=4 %s", id, body))
	}
	s.awaitRecorded("killed", 3)
	s.job(0, "kill killed")
	s.awaitRecorded("half-done", 3)
	s.stop(daemon, syscall.SIGKILL)

	kept := keptStore{Objects: map[string][]byte{}}
	for _, m := range s.journal() {
		head := strings.ReplaceAll(m.Header.Get("Qflow-Head"), s.status("done").Daemon, "host:1")
		kept.Entries = append(kept.Entries, keptEntry{m.Subject, m.Header.Get("Qflow-Format"), head, m.Data})
	}
	bucket, err := s.client.JS.ObjectStore(t.Context(), "QFLOW_JOBS")
	s.must(err)
	objects, err := bucket.List(t.Context())
	s.must(err)
	for _, object := range objects {
		kept.Objects[object.Name], err = bucket.GetBytes(t.Context(), object.Name)
		s.must(err)
	}
	return kept
}

// journal is every entry of a stream that nobody appends to.
func (s *site) journal() []*jetstream.RawStreamMsg {
	stream, err := s.client.JS.Stream(s.Context(), "QFLOW_JOBS")
	s.must(err)
	return s.client.Stored("QFLOW_JOBS", int(stream.CachedInfo().State.Msgs))
}

func TestTheStoreOfThisVersionOpens(t *testing.T) {
	t.Parallel()
	kept := makeStore(t)
	if resume(t, kept); *keepStore == "" || t.Failed() {
		return
	}
	file, err := os.OpenFile(*keepStore, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err == nil {
		encoder := json.NewEncoder(file)
		encoder.SetIndent("", " ")
		err = errors.Join(encoder.Encode(kept), file.Close())
	}
	if err != nil {
		t.Fatal(err)
	}
}

// The files must never be written anew: they stand for what users have stored.
func TestTheStoresOfEarlierVersionsOpen(t *testing.T) {
	t.Parallel()
	paths, _ := filepath.Glob("testdata/format-*.json")
	if len(paths) == 0 {
		t.Fatal("no store is kept")
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			var kept keptStore
			content, err := os.ReadFile(path)
			if err = errors.Join(err, json.Unmarshal(content, &kept)); err != nil {
				t.Fatal(err)
			}
			resume(t, kept)
		})
	}
}

func resume(t *testing.T, kept keptStore) {
	s := onServer(t)
	s.must(s.store.Create(t.Context()))
	for _, e := range kept.Entries {
		s.client.Store(e.Subject, string(e.Body), "Qflow-Format", e.Format, "Qflow-Head", e.Head)
	}
	bucket, err := s.client.JS.CreateObjectStore(t.Context(), jetstream.ObjectStoreConfig{Bucket: "QFLOW_JOBS"})
	s.must(err)
	for name, value := range kept.Objects {
		_, err := bucket.PutBytes(t.Context(), name, value)
		s.must(err)
	}
	s.job(0, "list", "done       done ", "failed     failed ", "killed     killed ", "half-done  running ", "queued     queued ")
	s.job(0, "result done", `"sum":"10"`, `"Body":"plan`+strings.Repeat("!", 2100)+`"`)
	s.wantSum("failed", "failure", 8, "3/4")
	s.job(0, "show failed", "\nplan ", `out of order; item {"Start": 2}`, "\n  2.1 leaf ")
	s.job(1, "result killed", "the job was killed", `"3/4"`)

	var mu sync.Mutex
	var ran []string
	s.work(5, func(ctx context.Context, task worker.Task) (worker.Result, error) {
		mu.Lock()
		defer mu.Unlock()
		if id := task.Properties.Get("job"); id != "queued" {
			ran = append(ran, fmt.Sprint(id, " ", numberOf(task.Body), " attempt ", task.Attempt))
		}
		return tree(ctx, task)
	})
	s.deploy(sumFlow{}.String()) // the jobs have their own ruleset
	s.daemon()
	s.job(0, "retry failed")
	s.job(0, "retry killed")
	for _, id := range []string{"half-done", "queued", "failed", "killed"} {
		s.wantWhole(id, 4)
	}
	mu.Lock()
	defer mu.Unlock()
	if want := []string{"half-done 4 attempt 1", "failed 2 attempt 2", "killed 4 attempt 1"}; !slices.Equal(ran, want) {
		t.Errorf("it ran %q, want %q", ran, want)
	}
}

func TestAJobOfALaterFormatIsLeftAlone(t *testing.T) {
	s := running(t, sumFlow{}.String())
	s.crew(all)
	_, err := s.client.JS.PublishMsg(t.Context(), &nats.Msg{Subject: "qflow.jobs.journal.later", Header: nats.Header{"Qflow-Format": {"99"}}})
	s.must(err)
	s.daemons[0].Await("a stored job is left alone")
	for _, command := range append(commandsOnAJob, "submit in -H n=1 --id") {
		s.job(1, command+" later", `format "99"`, "use a newer one")
	}
	s.submit("j", 3)
	s.wantWhole("j", 3)
	if unreadable := s.ids(job.Unreadable); !slices.Equal(unreadable, []string{"later"}) {
		t.Errorf("%q are unreadable", unreadable)
	}
}
