package ruleset

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"qflow/internal/config"
	"qflow/internal/decimal"
	"qflow/internal/pattern"
	"qflow/internal/text"
	"qflow/xqueue"
)

// A filter picks the messages of a rule.
type filter struct {
	properties, notProperties, body, notBody groups
}

// Groups hit if any of them does, and a group if all its conditions do.
type (
	groups []group
	group  []condition
)

// A condition is a pattern for a property or the body, or intervals for a property.
type condition struct {
	property  string
	onBody    bool
	pattern   *pattern.Pattern
	intervals []decimal.Interval
}

func (f *filter) declare(k *config.Keys) {
	config.Key(k, "JMSPropertyGroup", &f.properties, groupsOf(propertyGroupType), "Select a message if all the properties of any group match their patterns or lie in their intervals.")
	config.Key(k, "XJMSPropertyGroup", &f.notProperties, groupsOf(propertyGroupType), "Exclude a message if all the properties of any group match.")
	config.Key(k, "PatternGroup", &f.body, groupsOf(bodyGroupType), "Select a message if its body matches all the patterns of any group.")
	config.Key(k, "XPatternGroup", &f.notBody, groupsOf(bodyGroupType), "Exclude a message if its body matches all the patterns of any group.")
}

func groupsOf(t config.Type[group]) config.Type[groups] {
	return config.Convert(config.OneOrList(t), func(list []group) groups {
		// An empty group has no effect, like an empty list.
		return slices.DeleteFunc(list, func(g group) bool { return len(g) == 0 })
	})
}

var intervalsType = config.Type[condition]{
	Decode: func(d *config.Decoder, v config.Value) (condition, bool) {
		if len(slices.Collect(v.Elements())) == 0 {
			d.Invalid(v, `an empty list holds no value: add an interval, such as "[1,5)"`)
		}
		intervals, ok := config.List(decimal.IntervalType).Decode(d, v)
		return condition{intervals: intervals}, ok
	},
	Schema: config.List(decimal.IntervalType).Schema,
}

var propertyGroupType = config.Convert(
	config.Map(config.Either(config.ListKind, intervalsType,
		config.Convert(pattern.Type, func(p *pattern.Pattern) condition { return condition{pattern: p} }))),
	func(entries []config.Entry[condition]) (g group) {
		for _, entry := range entries {
			entry.Value.property = entry.Name
			g = append(g, entry.Value)
		}
		return g
	})

var bodyGroupType = config.Convert(
	config.Object("a body group", func(conditions *[]condition, k *config.Keys) {
		onBody := config.Convert(pattern.Type, func(p *pattern.Pattern) condition { return condition{onBody: true, pattern: p} })
		config.Key(k, "Pattern", conditions, config.OneOrList(onBody), "The patterns that the body must all match.").Required()
	}),
	func(conditions *[]condition) group { return *conditions })

func (f *filter) groups() groups {
	return slices.Concat(f.properties, f.notProperties, f.body, f.notBody)
}

func (c condition) mayStall() bool { return c.pattern != nil && c.pattern.MayStall() }

// orderConditions makes a miss quick. Each group first tries the conditions that
// the fewest rules share, since those tell the rules apart, and last any that may stall.
func orderConditions(rules []*Rule) {
	var all groups
	for _, r := range rules {
		all = append(all, r.filter.groups()...)
	}
	identity := func(c condition) [2]string {
		if c.pattern == nil {
			return [2]string{c.property}
		}
		return [2]string{c.property, c.pattern.String()}
	}
	sharers := map[[2]string]int{}
	for _, c := range slices.Concat(all...) {
		sharers[identity(c)]++
	}
	rank := func(c condition) int {
		if c.mayStall() {
			return math.MaxInt
		}
		return sharers[identity(c)]
	}
	for _, g := range all {
		slices.SortStableFunc(g, func(a, b condition) int { return cmp.Compare(rank(a), rank(b)) })
	}
}

func (f *filter) match(m *xqueue.Message) (bool, error) {
	if len(f.properties) > 0 {
		if hit, err := f.properties.hit(m); !hit {
			return false, err
		}
	}
	if len(f.notProperties) > 0 {
		if hit, err := f.notProperties.hit(m); hit || err != nil {
			return false, err
		}
	}
	if len(f.body) > 0 {
		if hit, err := f.body.hit(m); !hit {
			return false, err
		}
	}
	if len(f.notBody) > 0 {
		if hit, err := f.notBody.hit(m); hit || err != nil {
			return false, err
		}
	}
	return true, nil
}

func (list groups) hit(m *xqueue.Message) (bool, error) {
nextGroup:
	for _, g := range list {
		for i := range g {
			if hit, err := g[i].hit(m); err != nil {
				return false, fmt.Errorf("cannot match %s: %w", g[i].subject(), err)
			} else if !hit {
				continue nextGroup
			}
		}
		return true, nil
	}
	return false, nil
}

func (c *condition) hit(m *xqueue.Message) (bool, error) {
	if c.onBody {
		return c.pattern.Match(text.View(text.TrimBOM(m.Body)))
	}
	value, found := m.Properties.Lookup(c.property)
	if !found {
		return false, nil
	}
	if c.pattern != nil {
		return c.pattern.Match(value)
	}
	return c.inInterval(value)
}

// inInterval is false for text that is no number, and fails for a number too long to read.
func (c *condition) inInterval(value string) (bool, error) {
	n, err := decimal.Parse(value)
	if errors.Is(err, xqueue.ErrTooLarge) {
		return false, err
	}
	return err == nil && slices.ContainsFunc(c.intervals, func(i decimal.Interval) bool { return i.Contains(n) }), nil
}

func (c *condition) subject() string {
	if c.onBody {
		return "the body"
	}
	return "the property " + c.property
}
