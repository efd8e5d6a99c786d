package ruleset

import (
	"math"
	"slices"
	"strings"

	"qflow/xqueue"
)

// An index spares a message the rules that it cannot match. Each property group
// is filed under one value or prefix that it demands. Lists of rules hold their
// indexes, in order.
type index struct {
	// always are the rules with a group that demands no such thing.
	always []int32
	tables []*table
	byName map[string]*table
}

// A table files rules by what they demand of one property.
type table struct {
	property      string
	exact, prefix map[string][]int32
	// lengths are those of the prefixes, in order.
	lengths []int
}

// A demand is a literal without which a condition cannot hit.
type demand struct {
	property, literal string
	exact             bool
}

// few is a number of rules or tables that is quicker to go through than to look up.
const few = 4

func (c *condition) demand() (demand, bool) {
	if c.pattern == nil {
		return demand{}, false
	}
	if literal, ok := c.pattern.Exact(); ok {
		return demand{c.property, strings.TrimRight(literal, "\n"), true}, true
	}
	literal, ok := c.pattern.Prefix()
	return demand{c.property, literal, false}, ok && literal != ""
}

func newIndex(rules []*Rule) *index {
	sharers := map[demand]int{}
	for _, r := range rules {
		for _, c := range slices.Concat(r.filter.properties...) {
			if d, ok := c.demand(); ok {
				sharers[d]++
			}
		}
	}
	x := &index{byName: map[string]*table{}}
	for i, r := range rules {
		demands := rarestDemands(r.filter.properties, sharers)
		if len(demands) == 0 || len(rules) <= few {
			x.always = append(x.always, int32(i))
			continue
		}
		for _, d := range demands {
			x.file(d, int32(i))
		}
	}
	return x
}

// rarestDemands picks from each group the demand that the fewest others share.
// It returns none if some group has none.
func rarestDemands(list groups, sharers map[demand]int) (demands []demand) {
	for _, g := range list {
		var rarest demand
		least := math.MaxInt
		for _, c := range g {
			if d, ok := c.demand(); ok && sharers[d] < least {
				rarest, least = d, sharers[d]
			}
		}
		if least == math.MaxInt {
			return nil
		}
		demands = append(demands, rarest)
	}
	return demands
}

func (x *index) file(d demand, rule int32) {
	t := x.byName[d.property]
	if t == nil {
		t = &table{property: d.property, exact: map[string][]int32{}, prefix: map[string][]int32{}}
		x.byName[d.property], x.tables = t, append(x.tables, t)
	}
	lists := t.exact
	if !d.exact {
		lists = t.prefix
		if at, found := slices.BinarySearch(t.lengths, len(d.literal)); !found {
			t.lengths = slices.Insert(t.lengths, at, len(d.literal))
		}
	}
	if list := lists[d.literal]; len(list) == 0 || list[len(list)-1] != rule {
		lists[d.literal] = append(list, rule)
	}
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
	if list := t.exact[strings.TrimRight(value, "\n")]; list != nil {
		lists = append(lists, list)
	}
	for _, length := range t.lengths {
		if length > len(value) {
			break
		}
		if list := t.prefix[value[:length]]; list != nil {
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
