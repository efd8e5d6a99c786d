package node

import (
	"iter"

	"qflow/aggregate"
	"qflow/internal/journal"
	"qflow/ruleset"
)

// A family is the sub-requests of one plan: a message's own, or the children of one reply.
type family struct {
	plan   ruleset.Plan
	parent *family
	index  int    // of its parent task, in the parent family
	place  string // of that task
	depth  int    // from 1
	size   int
	made   int
	// origin is what the children of a job's task inherit. Their plan stays in
	// the journal until their turn comes.
	origin *ruleset.Request

	// slots are those from passed on, as far as any has settled.
	slots  []slot
	passed int
}

// A slot is what became of a sub-request.
type slot struct {
	part     *aggregate.Part // nil if it adds nothing to the reduce
	children *family
	settled  bool
}

func (f *family) placeOf(index int) journal.Place {
	return journal.Place{Parent: f.place, Index: index}
}

func (f *family) reserve() { f.slots = make([]slot, 0, min(f.size, foldBatch)) }

func (f *family) settle(index int, s slot) {
	if missing := index - f.passed + 1 - len(f.slots); missing > 0 {
		if f.slots == nil {
			f.reserve()
		}
		f.slots = append(f.slots, make([]slot, missing)...)
	}
	s.settled = true
	f.slots[index-f.passed] = s
}

// foldBatch is how many replies settle before those that are next in order are
// folded and forgotten. So a sum over millions holds only a window of them.
const foldBatch = 1024

// A ledger puts replies back into the order of their sub-requests.
type ledger struct {
	cursor *family
	fresh  int // settled since the last batch
}

// batch takes the parts that are next in order, up to the first open sub-request.
func (l *ledger) batch() (parts []*aggregate.Part, bytes int) {
	l.fresh = 0
	for _, s := range l.walk(stopAtOpen) {
		bytes += s.cost()
		if s.part != nil {
			parts = append(parts, s.part)
		}
		if len(parts) == 4*foldBatch { // this runs under the lock
			l.fresh = foldBatch
			break
		}
	}
	return parts, bytes
}

func (s slot) cost() int {
	if s.part == nil {
		return slotCost
	}
	return slotCost + s.part.Size()
}

// A walkMode says what a walk does at a sub-request without a final reply.
type walkMode uint8

const (
	stopAtOpen walkMode = iota
	skipOpen
	visitOpen
)

// walk moves the cursor over the leaves, depth first. It yields each leaf's
// family, in which the leaf is number passed-1.
func (l *ledger) walk(mode walkMode) iter.Seq2[*family, slot] {
	return func(yield func(*family, slot) bool) {
		for {
			f := l.cursor
			if f.passed == f.size || mode == skipOpen && len(f.slots) == 0 {
				if f.parent == nil {
					return
				}
				l.cursor = f.parent
				continue
			}
			var s slot
			if len(f.slots) > 0 {
				s = f.slots[0]
			}
			if !s.settled && mode == stopAtOpen {
				return
			}
			if len(f.slots) > 0 {
				f.slots[0], f.slots = slot{}, f.slots[1:]
			}
			f.passed++
			if s.children != nil {
				l.cursor = s.children
			} else if (s.settled || mode == visitOpen) && !yield(f, s) {
				return
			}
		}
	}
}
