package node

import (
	"errors"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"time"

	"qflow/internal/journal"
	"qflow/xqueue"
)

func placeOf(r *request) string {
	id, _ := r.Source.Identity()
	return id[strings.LastIndexByte(id, '/')+1:]
}

// answerByPlace gives each task the same reply every time.
func answerByPlace(seed uint64, r *request) {
	place, hash := placeOf(r), fnv.New32a()
	fmt.Fprint(hash, seed, place)
	switch n := int(hash.Sum32() % 12); {
	case place == "plan":
		r.answer("[1, 2, 3]")
	case place == "reduce":
		r.answer("reduced " + string(r.Body))
	case n == 0:
		r.answer("down", "ReturnCode", "7")
	case n < 5 && strings.Count(place, ".") < 2:
		r.answer([]string{`["x", "y"]`, `[]`, `[1, 2, 3]`}[n%3], xqueue.MapProperty, "more")
	default:
		r.answer(fmt.Sprintf(`[{"n": %d, "from": %q}]`, n, place), "n", strconv.Itoa(n))
	}
}

// A strictJournal knows which tasks are stored, and allows each one record.
type strictJournal struct {
	journal.Memory
	t      *testing.T
	stored map[string]bool
}

func (j *strictJournal) Write(r journal.Record, stored func()) {
	if j.stored[r.String()] {
		j.t.Fatalf("task %s is stored twice", r.Place)
	}
	j.stored[r.String()] = true
	j.Memory.Write(r, stored)
}

func TestAJobThatIsCutOffAnywhereEndsAsTheRequestDoes(t *testing.T) {
	resumed := 0
	for seed := range uint64(400) {
		random := rand.New(rand.NewPCG(seed, 3))
		keys := fmt.Sprintf(`"Name": "r", %s "MaxDepth": 3, "MaxRetry": 1, "WaitForAll": true, "ReduceOnFailure": true, "BodyAggregation": %s,
			"Aggregation": [{"FieldName": "all", "Operation": "append", "Of": "n", "Delimiter": ","}, {"FieldName": "sum", "Operation": "sum", "Of": "n"}]`,
			randomMap(random)+randomRoom(random)+oneOf(random, ``, `"Quorum": 1,`)+oneOf(random, ``, `"ReduceLink": "last",`),
			oneOf(random, `{"Operation": "collect"}`, `{"Operation": "append"}`, `{"Operation": "merge", "JSONPath": "$"}`))
		stored := &strictJournal{t: t, stored: map[string]bool{}}
		var s *simulation
		s = simulate(t, randomNode(random, oneOf(random, 1, 100), "{"+keys+"}"), 1<<30, func(r *request) {
			if stored.stored[placeOf(r)] {
				t.Fatalf("seed %d: task %s is sent though its ending is stored", seed, placeOf(r))
			}
			s.after(milliseconds(random, 20), func() { answerByPlace(seed, r) })
		})
		stored.Later = func(happen func()) { s.after(milliseconds(random, 3), happen) }
		_, endings := s.send("q")
		s.run()
		want := (*endings)[0]

		var got *xqueue.Result
		for got == nil {
			job, err := s.node.NewJob(JobRun{Ruleset: `{"Job": {},` + keys + "}", Message: xqueue.Message{Body: []byte("q")}, ID: "j", Number: 1, Journal: stored})
			if err != nil {
				t.Fatal(err)
			}
			ends := 0
			job.Start(0, func(result xqueue.Result, err error) {
				if ends++; err == nil {
					got = &result
				} else if resumed++; !errors.Is(err, xqueue.ErrStopping) {
					t.Fatalf("seed %d: %v", seed, err)
				}
			})
			s.after(milliseconds(random, 60), oneOf(random, job.Pause, job.Leave, job.Cancel))
			if s.run(); ends != 1 {
				t.Fatalf("seed %d: a run ended %d times", seed, ends)
			}
		}
		// Which failure is the last one depends on timing.
		untimed := func(r xqueue.Result) xqueue.Message {
			return xqueue.Message{Properties: r.Properties.Without(func(name string) bool { return name == xqueue.ErrorProperty }), Body: r.Body}
		}
		if got.Outcome != want.Outcome || !reflect.DeepEqual(untimed(*got), untimed(want)) {
			t.Fatalf("seed %d: the job gave %v %s\nand the request %v %s", seed, got.Properties, got.Body, want.Properties, want.Body)
		}
	}
	if resumed < 400 {
		t.Errorf("only %d runs were cut off, so the test has lost its reach", resumed)
	}
}

// resumeLate runs a job for a second, leaves it, and resumes it when it is a minute old.
func (s *simulation) resumeLate(rule string) (got xqueue.Result) {
	run := JobRun{Ruleset: rule, ID: "j", Number: 1, Journal: &journal.Memory{Later: func(happen func()) { s.after(0, happen) }}}
	first, _ := s.node.NewJob(run)
	first.Start(0, func(xqueue.Result, error) {})
	s.after(time.Second, first.Leave)
	s.run()

	second, _ := s.node.NewJob(run)
	second.Start(time.Minute, func(result xqueue.Result, _ error) { got = result })
	s.run()
	return got
}

func TestAJobPastItsTimeToLiveSendsNothingAndReducesWhatIsStored(t *testing.T) {
	const rule = `{"Name": "r", "Job": {}, "TimeToLive": 10, "SelectedOutLink": "a", "Split": {"Link": "plan"}, "Aggregation": [{"FieldName": "n", "Operation": "sum"}]}`
	sent := 0
	s := simulate(t, randomNode(rand.New(rand.NewPCG(1, 1)), 100, rule), 1<<30, func(r *request) {
		if sent++; placeOf(r) == "plan" {
			r.answer("[1, 2, 3]")
		} else if placeOf(r) != "1" {
			r.answer("", "n", "5")
		}
	})
	got := s.resumeLate(rule)
	if sent != 4 || got.Status != xqueue.StatusTimeout || got.Properties.Get("n") != "10" || got.Properties.Get(xqueue.RepliesProperty) != "2/3" {
		t.Errorf("after %d requests: %+v", sent, got)
	}
}

func TestAStoredRulesetKeepsItsLinks(t *testing.T) {
	const flow = `{"Name": "n", "LinkName": "in", "OutLink": ["done", "failure", "nohit", %s],
		"Ruleset": [{"Name": "r", /* every collectible */ "Job": {}, "BodyAggregation": {"Operation": "append"}}]}`
	source := simulate(t, fmt.Sprintf(flow, `"a", "b"`), 1<<30, nil).node.rules[0].Job.Source

	s := simulate(t, fmt.Sprintf(flow, `"new", "b", "a"`), 1<<30, func(r *request) { r.answer(r.Via.Name) })
	job, err := s.node.NewJob(JobRun{Ruleset: source, Number: 1, Journal: &journal.Memory{Later: func(happen func()) { s.after(0, happen) }}})
	if err != nil {
		t.Fatal(err)
	}
	var got xqueue.Result
	job.Start(0, func(result xqueue.Result, _ error) { got = result })
	if s.run(); string(got.Body) != "ab" {
		t.Errorf("got %+v, want the body ab", got)
	}

	_, err = simulate(t, fmt.Sprintf(flow, `"a"`), 1<<30, nil).node.NewJob(JobRun{Ruleset: source})
	if err == nil || !strings.Contains(err.Error(), `"b"`) {
		t.Errorf("without link b: %v", err)
	}
}

func TestAJobPastItsTimeToLiveIsDoneIfItsQuorumIsStored(t *testing.T) {
	const rule = `{"Name": "r", "Job": {}, "TimeToLive": 10, "Quorum": 2, "SelectedOutLink": "a", "Split": {"Buckets": 3}, "Aggregation": [{"FieldName": "n", "Operation": "sum"}]}`
	s := simulate(t, randomNode(rand.New(rand.NewPCG(1, 1)), 100, rule), 1<<30, func(r *request) {
		if placeOf(r) != "0" {
			r.answer("", "n", "5")
		}
	})
	if got := s.resumeLate(rule); got.Outcome != xqueue.Done || got.Properties.Get("n") != "10" {
		t.Errorf("got %+v", got)
	}
}

func TestAJobsWideTreeFitsASmallBudget(t *testing.T) {
	const rule = `{"Name": "r", "Job": {}, "MaxDepth": 2, "MaxInFlight": 10, "SelectedOutLink": "a", "Split": {"Buckets": 5000}, "Aggregation": [{"FieldName": "n", "Operation": "count"}]}`
	waiting, mostWaiting := 0, 0 // children that are known, and not yet sent
	s := simulate(t, randomNode(rand.New(rand.NewPCG(1, 1)), 100, rule), 1<<20, func(r *request) {
		if strings.Contains(placeOf(r), ".") {
			waiting--
			r.answer("")
			return
		}
		waiting += 2
		mostWaiting = max(mostWaiting, waiting)
		r.answer("[1, 2]", xqueue.MapProperty, "leaf")
	})
	job, _ := s.node.NewJob(JobRun{Ruleset: rule, ID: "j", Number: 1, Journal: &journal.Memory{Later: func(happen func()) { s.after(0, happen) }}})
	var got xqueue.Result
	job.Start(0, func(result xqueue.Result, _ error) { got = result })
	if s.run(); got.Properties.Get("n") != "10000" || mostWaiting > 100 {
		t.Errorf("got %v, with up to %d children waiting", got.Properties, mostWaiting)
	}
}
