package node

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"qflow/aggregate"
	"qflow/internal/config"
	"qflow/ruleset"
	"qflow/xqueue"
)

// The places of the final exits among a node's outlinks. The collectibles follow.
const (
	DoneLink = iota
	FailureLink
	NoHitLink
	FirstCollectible
)

// A Spec is the config of a node, immutable once it is decoded.
type Spec struct {
	Name, LinkName config.At[string]
	OutLinks       []*OutLink
	Capacity       int
	RCField        string
	Heartbeat      time.Duration
	Rules          *ruleset.Set

	forRules ruleset.Node
	display  ruleset.Display
	debug    int
}

// An OutLink is a link that a node sends on.
type OutLink struct {
	Name                config.At[string]
	capacity, partition int
}

// Declare states the keys of a node, and compiles its rulesets once they are
// decoded. Reducers are the program's own operations.
func (s *Spec) Declare(k *config.Keys, reducers map[string]aggregate.Func) {
	var rules []*ruleset.Spec
	config.Key(k, "Name", &s.Name, config.Located(config.Name), "The name of the node.").Required()
	config.Key(k, "LinkName", &s.LinkName, config.Located(config.Name), "The link that it takes its messages from.").Required()
	config.Key(k, "ClassName", new(string), className, "The kind of node.").Default("MapReduceNode")
	config.Key(k, "Operation", new(string), config.Enum("mapreduce"), "What the node does.").Default("mapreduce")
	outLinks := config.Key(k, "OutLink", &s.OutLinks, config.List(outLinkType),
		"The links for done, failure and nohit, then those that sub-requests may go to.").Required()
	config.Key(k, "Capacity", &s.Capacity, config.Count,
		"The most messages that one ruleset works on together, and also the length of its queue.").Default("4096")
	config.Key(k, "RCField", &s.RCField, config.Name, "The property that holds a return code.").Default(xqueue.DefaultRCField)
	config.Key(k, "Ruleset", &rules, config.List(config.Referable(k, ruleset.Type, noSuchRuleset)),
		"The rulesets, tried in order: objects, or the names of keys of this node that hold them.")
	s.display.Declare(k)
	config.Key(k, "Debug", &s.debug, config.CountOrZero, "If not 0, each routing decision is logged.")
	config.Key(k, "Heartbeat", &s.Heartbeat, config.DurationOrZero, "Log the node's counters this often, in seconds.")
	k.Part()
	k.Check(func(d *config.Decoder, _ config.Pos) {
		if s.OutLinks != nil && len(s.OutLinks) < FirstCollectible {
			d.Errorf(outLinks.Pos(), `OutLink needs at least three links, for done, failure and nohit: write "null" for one that leads nowhere`)
		}
		s.forRules = ruleset.Node{OutLinks: s.linkNames(d), RCField: s.RCField, Reducers: reducers}
		s.Rules = ruleset.Compile(d, rules, s.forRules)
	})
}

// linkNames lists the outlinks, and reports each collectible whose name is taken.
func (s *Spec) linkNames(d *config.Decoder) []string {
	names, seen := make([]string, len(s.OutLinks)), map[string]bool{}
	for i, link := range s.OutLinks {
		names[i] = link.Name.Value
		if i >= FirstCollectible && link.Name.Set && seen[names[i]] {
			d.Errorf(link.Name.Pos, "OutLink lists %q again: only done, failure and nohit may share a name", names[i])
		}
		seen[names[i]] = true
	}
	return names
}

// room is how many unanswered sub-requests the link may have.
func (l *OutLink) room(nodeCapacity int) int {
	room := nodeCapacity
	if l.capacity > 0 {
		room = l.capacity
	}
	if l.partition > 0 {
		room = min(room, l.partition)
	}
	return room
}

var className = config.Scalar(func(name string) (string, error) {
	known := []string{"mapreducenode", "org.qbroker.node.mapreducenode"}
	if !slices.Contains(known, strings.ToLower(name)) {
		return "", errors.New("qflow has no such node class: its one node is MapReduceNode")
	}
	return name, nil
})

var outLinkType = config.Either(config.ObjectKind,
	config.Object("an outlink", func(l *OutLink, k *config.Keys) {
		config.Key(k, "Name", &l.Name, config.Located(config.Name), "The name of the link.").Required()
		config.Key(k, "Capacity", &l.capacity, config.Count, "How many unanswered sub-requests it may have; by default the node's Capacity.")
		config.Key(k, "Partition", &l.partition, config.Scalar(partitionLength), `QBroker's "offset,length", which lowers the capacity to the length.`)
		k.Part()
	}),
	config.Convert(config.Located(config.Name), func(name config.At[string]) *OutLink { return &OutLink{Name: name} }))

// partitionLength reads "offset,length". A length of 0 is QBroker's for the whole link.
func partitionLength(text string) (int, error) {
	before, after, _ := strings.Cut(text, ",")
	offset, offsetErr := strconv.Atoi(strings.TrimSpace(before))
	length, lengthErr := strconv.Atoi(strings.TrimSpace(after))
	if offsetErr != nil || lengthErr != nil || offset < 0 || length < 0 {
		return 0, errors.New(`write two whole numbers, "offset,length"`)
	}
	return length, nil
}

func noSuchRuleset(d *config.Decoder, name config.Value) config.Value {
	d.Invalid(name, "%q names no key of the node: add that key with the ruleset as its value, or write the ruleset here", name.Text())
	return config.Value{}
}
