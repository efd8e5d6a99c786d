// Package ruleset compiles the rulesets of a node into immutable rules. A [Set]
// finds the [Rule] for a message, and the rule's [Plan] makes its sub-requests.
package ruleset

import (
	"slices"
	"time"

	"qflow/aggregate"
	"qflow/internal/config"
	"qflow/internal/template"
	"qflow/xqueue"
)

// A Kind says what becomes of a message that a rule matches.
type Kind uint8

// The kinds.
const (
	NoHit  Kind = iota // it goes to nohit
	Bypass             // it goes to the PreferredLink, untouched
	Map                // it becomes sub-requests
)

// NoLink stands for a link that a rule does not have. Any other link is an
// index into [Node.OutLinks].
const NoLink = -1

// firstCollectible follows done, failure and nohit.
const firstCollectible = 3

// A Rule is a compiled ruleset. It is immutable, and safe to share.
type Rule struct {
	Name string
	Pos  config.Pos
	// Index is the rule's place in [Set.Rules].
	Index         int
	Kind          Kind
	PreferredLink int

	// A time of 0 is none.
	TimeToLive, RequestTimeout, RetryInterval, HedgeAfter, IdleTimeout time.Duration
	// Spacing is the least time between two attempts, from Rate.
	Spacing time.Duration

	Quorum Quorum

	WaitForAll, ReduceOnFailure, RCRequired, Broadcast, AllowEmpty bool
	MaxRetry, MaxInFlight, MaxDepth                                int

	// SplitLink answers with the items, and ReduceLink does a custom reduce.
	SplitLink, ReduceLink int
	// Reducer is nil for a rule that only maps.
	Reducer *aggregate.Reducer
	Display Display
	// Job is nil unless each message is run as a job.
	Job *Job

	filter   filter
	entries  []entry
	split    *split
	mapLinks map[string]int
	// templated is set if some entry reads the message.
	templated bool
	rcField   string
	links     *links
}

// Links lists, in order, every collectible that the rule may send a counted
// sub-request to.
func (r *Rule) Links() []int {
	var all []int
	for i := range r.entries {
		all = append(all, r.entries[i].reach...)
	}
	for _, link := range r.mapLinks {
		all = append(all, link)
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// Writes finds a template that writes a message's values into a field (a
// property, or "body") of a sub-request that may reach the link.
func (r *Rule) Writes(link int, field string) (config.Pos, bool) {
	// The tasks of a tree inherit their parent's properties, but not its body.
	inherited := false
	for _, mapLink := range r.mapLinks {
		inherited = inherited || mapLink == link && field != template.Body
	}
	for i := range r.entries {
		e := &r.entries[i]
		if pos, writes := e.edit.Writes(field); writes && (inherited || slices.Contains(e.reach, link)) {
			return pos, true
		}
	}
	return config.Pos{}, false
}

// Copy is the message as a sub-request carries it: without its return code and
// qflow's own properties. It allocates only if there are some.
func (r *Rule) Copy(m xqueue.Message) xqueue.Message {
	return xqueue.Message{Properties: r.inherited(m.Properties), Body: m.Body}
}

func (r *Rule) inherited(properties xqueue.Properties) xqueue.Properties {
	dropped := func(name string) bool { return name == r.rcField || xqueue.IsReserved(name) }
	// This loop is inlined, unlike the search in Without.
	for i := range properties {
		if dropped(properties[i].Name) {
			return properties.Without(dropped)
		}
	}
	return properties
}

// A Display says what is logged of a message.
type Display struct {
	// Mask has a bit for each thing to log; 0 logs nothing.
	Mask int
	// Properties, if there are any, are the only ones logged.
	Properties []string
}

// Declare declares DisplayMask and StringProperty.
func (d *Display) Declare(k *config.Keys) {
	config.Key(k, "DisplayMask", &d.Mask, config.CountOrZero,
		"Add up what to log: body (1), date (2), size (4), link (8), JMSMessageID (16), JMSCorrelationID (32), properties (64), JMSType (4096).")
	names := config.Convert(config.Map(config.Raw), func(entries []config.Entry[config.Value]) (names []string) {
		for _, entry := range entries {
			names = append(names, entry.Name)
		}
		return names
	})
	config.Key(k, "StringProperty", &d.Properties, names, "An object whose keys are the properties that DisplayMask 64 logs.")
}
