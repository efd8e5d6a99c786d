package node

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"qflow/xqueue"
)

const roomy = xqueue.DefaultMaxBytes

func oneRule(keys string) string {
	return `{"Name": "n", "LinkName": "in", "OutLink": ["done", "failure", "nohit", "a", {"Name": "narrow", "Capacity": 1}],
		"Ruleset": [{"Name": "r", ` + keys + `}]}`
}

func wantEnding(t *testing.T, endings *[]xqueue.Result, status xqueue.Status, namesAndTexts ...string) xqueue.Result {
	t.Helper()
	if len(*endings) != 1 {
		t.Fatalf("the message ended %d times", len(*endings))
	}
	r := (*endings)[0]
	if r.Status != status {
		t.Errorf("status %d, want %d: %v", r.Status, status, r.Properties)
	}
	for _, want := range xqueue.Props(namesAndTexts...) {
		if got := r.Properties.Get(want.Name); !strings.Contains(got, want.Value) {
			t.Errorf("%s is %q, want %q in it", want.Name, got, want.Value)
		}
	}
	return r
}

func TestALargeSumHoldsOnlyAWindowOfItsReplies(t *testing.T) {
	s := simulate(t, oneRule(`"SelectedOutLink": "a", "Split": {"Buckets": 100000}, "Aggregation": [{"FieldName": "n", "Operation": "sum"}]`),
		2<<20, func(r *request) { r.answer("", "n", "3") })
	_, endings := s.send("q")
	s.run()
	wantEnding(t, endings, 0, "n", "300000", xqueue.RepliesProperty, "100000/100000")
}

func TestRepliesFoldedEarlyStayInOrder(t *testing.T) {
	const items = 3 * foldBatch
	for _, kind := range []string{`"Broadcast": true, "IdleTimeout": 1`, `"Split": {"Buckets": ` + strconv.Itoa(items) + `}`} {
		var s *simulation
		var want []string
		s = simulate(t, oneRule(`"SelectedOutLink": ["a"], "BodyAggregation": {"Operation": "append", "Delimiter": ","}, `+kind), roomy, func(r *request) {
			for more := true; more; more = r.Broadcast && len(want) < items {
				n := len(want)
				want = append(want, strconv.Itoa(n))
				if r.Broadcast {
					s.after(0, func() { r.Answer(xqueue.Message{Body: []byte(strconv.Itoa(n))}) })
				} else {
					s.after(time.Duration(n*7919%50)*time.Millisecond, func() { r.answer(strconv.Itoa(n)) })
				}
			}
		})
		_, endings := s.send("q")
		s.run()
		if got := wantEnding(t, endings, 0); string(got.Body) != strings.Join(want, ",") || len(want) != items {
			t.Errorf("%s: the body is %.100s...", kind, got.Body)
		}
	}
}

func TestRepliesPastTheBudgetFailTheMessage(t *testing.T) {
	s := simulate(t, oneRule(`"SelectedOutLink": "a", "Split": {"Buckets": 100}, "BodyAggregation": {"Operation": "append"}`),
		1<<20, func(r *request) { r.answer(strings.Repeat("x", 50_000)) })
	_, endings := s.send("q")
	s.run()
	wantEnding(t, endings, xqueue.StatusOverload, xqueue.ErrorProperty, "--max-bytes")
}

func TestABodyPastTheLimitFails(t *testing.T) {
	huge := strings.Repeat("x", xqueue.MaxBody+1)
	s := simulate(t, oneRule(`"SelectedOutLink": ["a"]`), roomy, func(r *request) { r.answer(huge) })
	_, message := s.send(huge)
	_, reply := s.send("q")
	s.run()
	wantEnding(t, message, xqueue.StatusTooLarge, xqueue.ErrorProperty, "64 MiB")
	wantEnding(t, reply, xqueue.StatusTooLarge, xqueue.ErrorProperty, "link a")
}

func TestAsManyAgainWaitAndTheNextIsOverload(t *testing.T) {
	var s *simulation
	s = simulate(t, `{"Name": "n", "LinkName": "in", "Capacity": 2, "OutLink": ["done", "failure", "nohit", "a"],
		"Ruleset": [{"Name": "r", "SelectedOutLink": ["a"]}]}`, roomy, func(r *request) { s.after(time.Second, func() { r.answer("") }) })
	var all []*[]xqueue.Result
	for range 5 {
		_, endings := s.send("q")
		all = append(all, endings)
	}
	wantEnding(t, all[4], xqueue.StatusOverload, xqueue.ErrorProperty, "ruleset r: overload")
	s.run()
	for _, endings := range all[:4] {
		wantEnding(t, endings, 0)
	}
}

func TestAFullLinkHoldsUpNoOtherInASplit(t *testing.T) {
	sent := map[string]int{}
	s := simulate(t, oneRule(`"SelectedOutLink": ["narrow", "a"], "Split": {"Buckets": 500}, "MaxInFlight": 2`), roomy, func(r *request) {
		if sent[r.Via.Name]++; r.Via.Name == "a" {
			r.answer("")
		}
	})
	_, endings := s.send("q")
	s.run()
	wantEnding(t, endings, xqueue.StatusTimeout, xqueue.RepliesProperty, "500/1000", xqueue.ErrorProperty, "no reply from link narrow (")
	if sent["narrow"] != 1 {
		t.Errorf("%d were sent on the link of capacity 1", sent["narrow"])
	}
}

func TestItemsBeforeABadOneAreSent(t *testing.T) {
	var sent []string
	s := simulate(t, oneRule(`"SelectedOutLink": [{"LinkTemplate": "##body##"}], "Split": {"JSONPath": "$"}`), roomy,
		func(r *request) { sent = append(sent, r.Via.Name) })
	_, endings := s.send(`["a", "moon", "narrow"]`)
	s.run()
	wantEnding(t, endings, xqueue.StatusFailed, xqueue.ErrorProperty, "moon")
	if !slices.Equal(sent, []string{"a"}) {
		t.Errorf("sent on %v", sent)
	}
}

func TestAShareIsNotJudgedWhileATreeMayGrow(t *testing.T) {
	var s *simulation
	s = simulate(t, oneRule(`"SelectedOutLink": ["narrow", "a"], "MaxDepth": 2, "Quorum": "50%"`), roomy, func(r *request) {
		if _, child := r.Properties.Lookup(xqueue.TaskProperty); child || r.Via.Name == "narrow" {
			r.answer("")
		} else {
			s.after(time.Second, func() { r.answer("[1, 2, 3, 4, 5]", xqueue.MapProperty, "more") })
		}
	})
	_, endings := s.send("q")
	s.run()
	wantEnding(t, endings, 0, xqueue.RepliesProperty, "3/6")
}

func TestATaskKeepsItsIdentityOverAttempts(t *testing.T) {
	var seen []string
	s := simulate(t, oneRule(`"SelectedOutLink": ["a"], "MaxDepth": 2, "MaxRetry": 1`), roomy, func(r *request) {
		id, attempt := r.Source.Identity()
		seen = append(seen, fmt.Sprint(id[strings.IndexByte(id, '/'):], " ", attempt))
		if len(seen) == 1 {
			r.answer(`["x"]`, xqueue.MapProperty, "more")
		} else {
			r.answer("", "ReturnCode", "1")
		}
	})
	s.send("q")
	s.run()
	if want := []string{"/n/0 1", "/n/0.0 1", "/n/0.0 2"}; !slices.Equal(seen, want) {
		t.Errorf("identities %q, want %q", seen, want)
	}
}

func TestManyRetriesOfAnInstantFailureNeedNoStack(t *testing.T) {
	s := simulate(t, oneRule(`"SelectedOutLink": ["a"], "MaxRetry": 100000`), roomy, func(r *request) { r.answer("", "ReturnCode", "9") })
	_, endings := s.send("q")
	s.run()
	wantEnding(t, endings, xqueue.StatusFailed, "ReturnCode", "9")
	if got := s.node.Stats().Links[0]; got.Sent != 100001 || got.Retried != 100000 || got.Failed != 100001 {
		t.Errorf("the counters are %+v", got)
	}
}
