package ruleset

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"qflow/internal/pattern"
	"qflow/xqueue"
)

// An index spares a message the rules that it cannot match. Each property group
// is filed under the clues of one of its patterns. Lists of rules hold their
// indexes, in order.
type index struct {
	// always are the rules with a group that has no clue.
	always []int32
	tables []*table
	byName map[string]*table
}

// A table files rules by the clues that they look for in one property.
type table struct {
	property             string
	whole, start, within shelf
	// seekers are all the rules on the shelf within.
	seekers []int32
}

// A shelf holds the rules of the clues that have one place.
type shelf struct {
	rules map[string][]int32
	// lengths are those of the clues, in order.
	lengths []int
}

// few is a number of rules or tables that is quicker to go through than to look up.
const few = 4

func (c *condition) clues() []pattern.Clue {
	if c.pattern == nil {
		return nil
	}
	return c.pattern.Clues()
}

func newIndex(rules []*Rule) *index {
	type demand struct {
		property string
		pattern.Clue
	}
	sharers := map[demand]int{}
	for _, r := range rules {
		for _, c := range slices.Concat(r.filter.properties...) {
			for _, clue := range c.clues() {
				sharers[demand{c.property, clue}]++
			}
		}
	}
	// The best condition to file a group by has clues that few others share.
	cost := func(c condition) (most int) {
		for _, clue := range c.clues() {
			most = max(most, sharers[demand{c.property, clue}]+int(clue.Place))
		}
		return cmp.Or(most, math.MaxInt)
	}
	x := &index{byName: map[string]*table{}}
	for i, r := range rules {
		var best []condition
		for _, g := range r.filter.properties {
			best = append(best, slices.MinFunc(g, func(a, b condition) int { return cmp.Compare(cost(a), cost(b)) }))
		}
		if best == nil || len(rules) <= few || slices.ContainsFunc(best, func(c condition) bool { return c.clues() == nil }) {
			x.always = append(x.always, int32(i))
			continue
		}
		for _, c := range best {
			x.file(c, int32(i))
		}
	}
	return x
}

func (x *index) file(c condition, rule int32) {
	t := x.byName[c.property]
	if t == nil {
		t = &table{property: c.property}
		x.byName[c.property], x.tables = t, append(x.tables, t)
	}
	for _, clue := range c.clues() {
		switch clue.Place {
		case pattern.Whole:
			t.whole.file(strings.TrimRight(clue.Text, "\n"), rule)
		case pattern.Start:
			t.start.file(clue.Text, rule)
		case pattern.Within:
			t.within.file(clue.Text, rule)
			t.seekers = appendOnce(t.seekers, rule)
		}
	}
}

func (s *shelf) file(clue string, rule int32) {
	if s.rules == nil {
		s.rules = map[string][]int32{}
	}
	s.rules[clue] = appendOnce(s.rules[clue], rule)
	if at, found := slices.BinarySearch(s.lengths, len(clue)); !found {
		s.lengths = slices.Insert(s.lengths, at, len(clue))
	}
}

func appendOnce(list []int32, rule int32) []int32 {
	if len(list) > 0 && list[len(list)-1] == rule {
		return list
	}
	return append(list, rule)
}

// candidates appends lists that between them hold every rule that may match.
func (x *index) candidates(lists [][]int32, properties xqueue.Properties) [][]int32 {
	lists = append(lists, x.always)
	if len(x.tables) <= few {
		for _, t := range x.tables {
			if value, found := properties.Lookup(t.property); found {
				lists = t.candidates(lists, value)
			}
		}
		return lists
	}
	seen := make([]*table, 0, 16) // only the first value of a property counts
	for _, p := range properties {
		if t := x.byName[p.Name]; t != nil && !slices.Contains(seen, t) {
			seen, lists = append(seen, t), t.candidates(lists, p.Value)
		}
	}
	return lists
}

func (t *table) candidates(lists [][]int32, value string) [][]int32 {
	// A pattern's $ also matches before a final newline.
	if list := t.whole.rules[strings.TrimRight(value, "\n")]; list != nil {
		lists = append(lists, list)
	}
	lists = t.start.beginning(lists, value)
	if t.seekers == nil {
		return lists
	}
	// A look-up costs about as much as trying a rule.
	const mostLookups = 256
	if (len(value)-t.within.lengths[0]+1)*len(t.within.lengths) > min(len(t.seekers), mostLookups) {
		return append(lists, t.seekers)
	}
	for i := range len(value) {
		lists = t.within.beginning(lists, value[i:])
	}
	return lists
}

// beginning appends the rules of the clues with which a text begins.
func (s *shelf) beginning(lists [][]int32, text string) [][]int32 {
	for _, length := range s.lengths {
		if length > len(text) {
			break
		}
		if list := s.rules[text[:length]]; list != nil {
			lists = append(lists, list)
		}
	}
	return lists
}

const noCandidate = math.MaxInt32

// takeLeast removes the first of all the rules from each list that has it.
func takeLeast(lists [][]int32) int32 {
	least := int32(noCandidate)
	for _, list := range lists {
		if len(list) > 0 {
			least = min(least, list[0])
		}
	}
	for i, list := range lists {
		if len(list) > 0 && list[0] == least {
			lists[i] = list[1:]
		}
	}
	return least
}
