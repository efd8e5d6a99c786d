package timeline

import (
	"cmp"
	"slices"
	"time"
)

func (k Kind) String() string {
	return [...]string{"sent", "replied", "failed", "timed out", "cancelled", "routed"}[k]
}

// Faulty reports whether an attempt that ends so has gone wrong.
func (k Kind) Faulty() bool { return k == Failed || k == TimedOut }

// An Attempt is one sending of a sub-request, from beginning to end.
type Attempt struct {
	ID ID
	// The End of a broadcast is its last reply, if it had any.
	Sent, End Event
	Replies   int
	// Ruleset is the one that took it, if it went to a node.
	Ruleset *Ruleset
}

// Attempts are in the order sent. One that was still out when its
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
	slices.SortStableFunc(attempts, func(a, b Attempt) int { return SendingOrder(&a.Sent, &b.Sent) })
	return attempts
}

// SendingOrder compares two events of the kinds Sent and Routed.
func SendingOrder(a, b *Event) int {
	return cmp.Or(cmp.Compare(a.At, b.At), cmp.Compare(a.Index, b.Index))
}
