package ruleset

import (
	"slices"

	"qflow/xqueue"
)

// A Set is the rules of a node, in order. It is immutable, and safe to share.
type Set struct {
	Rules []*Rule
	index *index
}

// Match returns the first rule that takes the message, or nil. A match that
// cannot be decided is an error, which comes with the rule being tried.
func (s *Set) Match(m xqueue.Message) (*Rule, error) {
	if len(s.index.tables) == 0 {
		for _, r := range s.Rules {
			if hit, err := r.filter.match(&m); hit || err != nil {
				return r, err
			}
		}
		return nil, nil
	}
	var room [8][]int32
	lists := s.index.candidates(room[:0], m.Properties)
	for next := takeLeast(lists); next != noCandidate; next = takeLeast(lists) {
		r := s.Rules[next]
		if hit, err := r.filter.match(&m); hit || err != nil {
			return r, err
		}
	}
	return nil, nil
}

// MayStall reports whether some pattern or substitution of the set could take
// long on a short text.
func (s *Set) MayStall() bool {
	return slices.ContainsFunc(s.Rules, func(r *Rule) bool {
		return slices.ContainsFunc(slices.Concat(r.filter.groups()...), condition.mayStall) ||
			slices.ContainsFunc(r.entries, entry.mayStall)
	})
}
