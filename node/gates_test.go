package node

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"qflow/xqueue"
)

// Slow and fast replies alternate, so the link and the rate open by turns.
func TestABacklogUnderARateAndACapacityStaysInOrderAndInItsLane(t *testing.T) {
	const items = 100
	var s *simulation
	sent, due := 0, time.Duration(0)
	s = simulate(t, oneRule(`"SelectedOutLink": "narrow", "Rate": "1000/s", "Split": {"Buckets": 100}`), roomy, func(r *request) {
		if want := fmt.Sprintf(`{"Bucket":%d,"Buckets":%d}`, sent, items); string(r.Body) != want || s.now != due {
			t.Fatalf("%s was sent at %v, want %s at %v", r.Body, s.now, want, due)
		}
		if moving := len(s.node.rules[0].rate.waiting) + len(s.node.core.links[FirstCollectible+1].room.waiting); moving > laneWidth {
			t.Fatalf("%d attempts wait at the link and the rate", moving)
		}
		sent++
		if waiting := s.node.Stats().Links[1].Waiting; waiting < items-sent-laneWidth {
			t.Fatalf("%d are said to wait, with %d of %d sent", waiting, sent, items)
		}
		latency := []time.Duration{100 * time.Microsecond, 5 * time.Millisecond}[sent%2]
		due += max(latency, time.Millisecond)
		s.after(latency, func() { r.answer("") })
	})
	_, endings := s.send("q")
	s.run()
	wantEnding(t, endings, 0, xqueue.RepliesProperty, "100/100")
}

func TestALateAlarmDoesNotLowerAHighRate(t *testing.T) {
	sent := 0
	s := simulate(t, oneRule(`"SelectedOutLink": "a", "Rate": "100000/s", "Split": {"Buckets": 120}`), roomy, func(*request) { sent++ })
	s.send("q")
	s.now, s.alarmAt = time.Millisecond, never
	if s.ring(); sent != 101 {
		t.Errorf("%d were sent in the first millisecond, want 101", sent)
	}
	s.run()
}

func TestAPacedSplitLooksFarAheadOnlyPastAFullLink(t *testing.T) {
	for links, want := range map[string]string{`["a", "narrow"]`: "1000/2000", `["a", "plain"]`: "2000/2000"} {
		var s *simulation
		nodeJSON := oneRule(`"Rate": "1000/s", "Split": {"Buckets": 1000}, "SelectedOutLink": ` + links)
		s = simulate(t, strings.Replace(nodeJSON, `"nohit",`, `"nohit", "plain",`, 1), roomy, func(r *request) {
			if made := r.Source.(*attempt).task.gather.unstarted; strings.Contains(links, "plain") && made > lookAhead {
				t.Fatalf("%d sub-requests are made ahead", made)
			}
			if r.Via.Name != "narrow" {
				s.after(time.Millisecond, func() { r.answer("") })
			}
		})
		_, endings := s.send("q")
		s.run()
		if got := (*endings)[0].Properties.Get(xqueue.RepliesProperty); got != want {
			t.Errorf("%s: %s succeeded, want %s", links, got, want)
		}
	}
}
