package job

import (
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"reflect"
	"strings"
	"sync"
	"testing"

	"qflow/internal/journal"
	"qflow/internal/natstest"
	"qflow/ruleset"
	"qflow/xqueue"
)

var testRule = &ruleset.Rule{Name: "r", Job: &ruleset.Job{Concurrency: 1, Source: "{}"}}

type rig struct {
	*testing.T
	*Store
	server *natstest.Server
}

func newRig(t *testing.T, serverSettings ...string) *rig {
	t.Parallel()
	r := &rig{T: t, server: natstest.Start(t, serverSettings...)}
	var err error
	r.Store, err = New(r.server.Connect())
	r.must(err)
	r.must(r.Create(t.Context()))
	return r
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) submit(id, body string) Head {
	head, err := r.Submit(r.Context(), id, "f", "n", "RC", testRule, xqueue.Message{Body: []byte(body)})
	r.must(err)
	return head
}

func (r *rig) head(id string) Head {
	head, err := r.Get(r.Context(), id)
	r.must(err)
	return head
}

func (r *rig) lease(head Head) (*Lease, *Owner) {
	owner, err := r.NewOwner()
	r.must(err)
	l := r.NewLease(r.Context(), head, slog.New(slog.DiscardHandler))
	r.Cleanup(l.Close)
	return l, owner
}

func (r *rig) claim(id string, tasks int) *Lease {
	l, owner := r.lease(r.head(id))
	r.must(l.Claim(owner))
	r.must(l.Load())
	l.Planned(tasks)
	return l
}

func success(index int) journal.Record {
	return journal.Record{Place: journal.Place{Index: index}, Summary: journal.Summary{State: journal.Succeeded, Attempts: 1}}
}

// busy has a lease append without a gap, until it is lost.
func (r *rig) busy(id string) *Lease {
	l := r.claim(id, ruleset.MaxRequests)
	var write func(index int)
	write = func(index int) { l.Write(success(index), func() { write(index + 1) }) }
	write(0)
	return l
}

func TestOfManyClaimsOneSucceeds(t *testing.T) {
	r := newRig(t)
	head, errs := r.submit("j", ""), make([]error, 8)
	var claims sync.WaitGroup
	for i := range errs {
		l, owner := r.lease(head)
		claims.Go(func() { errs[i] = l.Claim(owner) })
	}
	claims.Wait()
	if refused := strings.Count(fmt.Sprint(errs), ErrOvertaken.Error()); refused != 7 || r.head("j").Entry != 2 {
		t.Errorf("the claims gave %v", errs)
	}
}

func TestAReplacedOwnerStoresNothing(t *testing.T) {
	r := newRig(t)
	r.submit("j", "")
	old := r.claim("j", 2)
	old.Write(success(0), func() {})
	_, err := old.Flush()
	r.must(err)
	r.must(old.takeTurn()) // as if it were paused
	next := r.claim("j", 2)
	old.Write(success(1), func() { t.Error("it was told that its task is stored") })
	<-old.turn
	if _, err := old.Flush(); !errors.Is(err, ErrOvertaken) || !errors.Is(old.Finish(xqueue.Result{}), ErrOvertaken) {
		t.Errorf("the old owner got %v", err)
	}
	if head := r.head("j"); head.Succeeded != 1 || head.State != Running || next.Recall(success(0).Place).State != journal.Succeeded {
		t.Errorf("the job is %+v", head)
	}
}

func TestAnAppendWhoseAnswerWasLostIsStoredOnce(t *testing.T) {
	r := newRig(t)
	first := r.submit("j", "").next(nothing)
	again := first
	r.must(r.append(t.Context(), &first, nil))
	r.must(r.append(t.Context(), &again, nil))
	if again.Sequence != first.Sequence || r.head("j").Sequence != first.Sequence {
		t.Errorf("it is at %d and at %d", first.Sequence, again.Sequence)
	}
}

func TestAKillGetsPastABusyOwner(t *testing.T) {
	r := newRig(t)
	r.submit("j", "")
	l := r.busy("j")
	natstest.Eventually(t, "it is busy", func() bool { return r.head("j").Succeeded > 10 })
	killed, err := r.Kill(t.Context(), "j")
	r.must(err)
	if <-l.Lost(); r.head("j").Status != killed || killed.State != Killed {
		t.Errorf("it was killed as %+v, and is %+v", killed, r.head("j"))
	}
}

func TestAListHasEveryBusyJob(t *testing.T) {
	r := newRig(t)
	const jobs = 4
	for i := range jobs {
		r.busy(r.submit(fmt.Sprint(i), "").ID)
	}
	for range 20 {
		list, err := r.List(t.Context())
		if r.must(err); len(list) != jobs || list[0].ID != "0" || list[jobs-1].ID != "3" {
			t.Fatalf("it lists %+v", list)
		}
	}
}

// randomRecord is the ending of a task, with a reply that may be too large for an entry.
func randomRecord(random *rand.Rand, place journal.Place) journal.Record {
	r := journal.Record{Place: place, Link: "work"}
	r.State, r.Attempts = journal.State(1+random.IntN(3)), 1+random.IntN(3)
	switch r.State {
	case journal.Failed:
		r.Code, r.Status, r.Cause, r.Item = "7", xqueue.StatusTimeout, "why", "what"
	case journal.Branched:
		r.Children = random.IntN(3)
	}
	if random.IntN(5) > 0 {
		body := make([]byte, random.IntN(2500))
		for i := range body {
			body[i] = byte(random.Uint32())
		}
		r.Reply = &xqueue.Message{Properties: xqueue.Props("", "", xqueue.WorkerProperty, "w"), Body: body}
	}
	return r
}

func TestEachOwnerReadsWhatTheOthersWroteOverRestarts(t *testing.T) {
	r, random := newRig(t, "max_payload: 16384"), rand.New(rand.NewPCG(1, 1))
	r.submit("j", "")
	const roots = 100
	want, pending := journal.Tally{Total: roots}, make([]journal.Place, roots)
	for i := range pending {
		pending[i].Index = i
	}
	var written []journal.Record
	for owners := 0; len(pending) > 0; owners++ {
		l, count := r.claim("j", roots), min(40, len(pending))
		random.Shuffle(len(pending), func(a, b int) { pending[a], pending[b] = pending[b], pending[a] })
		for _, place := range pending[:count] {
			record := randomRecord(random, place)
			l.Write(record, func() {})
			written = append(written, record)
			want.Add(place, record.Summary)
			for i := range record.Children {
				pending = append(pending, journal.Place{Parent: place.String(), Index: i})
			}
		}
		if pending = pending[count:]; owners == 1 {
			r.server.Restart()
		}
		if tally, err := l.Flush(); err != nil || tally != want {
			t.Fatalf("got %+v, %v; want %+v", tally, err, want)
		}
		r.must(l.Release(0))
	}
	l := r.claim("j", roots)
	for _, record := range written {
		got, err := l.Read(record.Place)
		if got.Order = 0; err != nil || !reflect.DeepEqual(got, record) || l.Recall(record.Place) != record.Summary {
			t.Fatalf("got %+v, %v; want %+v", got, err, record)
		}
	}
	report, err := r.Show(t.Context(), "j", Query{Limit: len(written), Deep: true})
	if r.must(err); len(report.Tasks) != len(written) || report.More || report.Tally != want {
		t.Errorf("it shows %d of %d tasks, and %+v", len(report.Tasks), len(written), report.Tally)
	}
}

func TestAMissingEntryIsNoticed(t *testing.T) {
	r := newRig(t)
	r.submit("j", "")
	l := r.claim("j", 1)
	l.Write(success(0), func() {})
	_, err := l.Flush()
	r.must(errors.Join(err, l.Release(0)))
	stream, err := r.stream(t.Context())
	r.must(errors.Join(err, stream.DeleteMsg(t.Context(), 3)))
	if _, err := r.Show(t.Context(), "j", Query{}); err == nil || !strings.Contains(err.Error(), "entry 3 is missing") {
		t.Errorf("got %v", err)
	}
}

func TestAJobThatWasRetriedMeanwhileIsNotDeleted(t *testing.T) {
	r := newRig(t)
	r.submit("j", "")
	_, err := r.Kill(t.Context(), "j")
	killed := r.head("j")
	_, retryErr := r.Retry(t.Context(), "j")
	r.must(errors.Join(err, retryErr))
	if err := r.Delete(t.Context(), killed); !errors.Is(err, ErrOvertaken) || r.head("j").State != Queued {
		t.Errorf("got %v", err)
	}
}

func TestARepeatedSubmissionLeavesNoLargeValue(t *testing.T) {
	r := newRig(t)
	first := r.submit("j", "small")
	if again := r.submit("j", strings.Repeat("x", 1<<20)); again.Key != first.Key {
		t.Errorf("it is a second job: %+v", again)
	}
	natstest.NewClient(t, r.server.Connect()).Stored("OBJ_"+bucketName, 0)
	if _, err := r.Submit(t.Context(), "j", "other", "n", "RC", testRule, xqueue.Message{}); err == nil || !strings.Contains(err.Error(), "taken") {
		t.Errorf("from another flow: %v", err)
	}
}

func TestAJobThatKillsEveryOwnerIsRefused(t *testing.T) {
	r := newRig(t)
	r.submit("j", "")
	crash := func(times int) {
		for range times {
			r.claim("j", 2).Close()
		}
	}
	crash(mostTakeovers)
	l := r.claim("j", 2)
	l.Write(success(0), func() {})
	_, err := l.Flush()
	r.must(err)
	l.Close()
	crash(mostTakeovers) // the count has begun anew
	l, owner := r.lease(r.head("j"))
	r.must(l.Claim(owner))
	if err = l.Load(); err == nil || !strings.Contains(err.Error(), "kills its daemons") {
		t.Fatalf("got %v", err)
	}
	r.must(l.Abort(err))
	_, err = r.Retry(t.Context(), "j")
	r.must(err)
	if r.claim("j", 2).Recall(success(0).Place).State != journal.Succeeded {
		t.Error("the retry has lost the stored task")
	}
}
