package timeline

import "time"

func (k Kind) String() string {
	return [...]string{"sent", "replied", "failed", "timed out", "cancelled", "routed"}[k]
}

// An Attempt is one sending of a sub-request, from beginning to end.
type Attempt struct {
	ID ID
	// The End of a broadcast is its last reply, if it had any.
	Sent, End Event
	Replies   int
	// Ruleset is the one that took it, if it went to a node.
	Ruleset *Ruleset
}

// Attempts are in the order of their events. One that was still out when its
// message ended counts as cancelled then.
func (s *Story) Attempts(ended time.Duration) []Attempt {
	var attempts []Attempt
	index := make([]int, len(s.Events)+1)
	for i, e := range s.Events {
		switch {
		case e.Kind == Sent:
			index[i+1] = len(attempts)
			attempts = append(attempts, Attempt{ID: ID(i + 1), Sent: e, End: Event{Kind: Cancelled, At: ended}})
		case e.Of == Root:
		case e.Kind == Routed:
			attempts[index[e.Of]].Ruleset = e.Ruleset
		case e.Kind == Replied || e.Kind == Failed:
			attempts[index[e.Of]].End = e
			attempts[index[e.Of]].Replies++
		case attempts[index[e.Of]].Replies == 0:
			attempts[index[e.Of]].End = e
		}
	}
	return attempts
}
