package ruleset

import (
	"errors"
	"math"
	"strconv"
	"strings"
	"time"

	"qflow/aggregate"
	"qflow/internal/config"
	"qflow/internal/jsonpath"
)

// Type decodes one ruleset.
var Type = config.Type[*Spec]{
	Decode: func(d *config.Decoder, v config.Value) (*Spec, bool) {
		s, errorsBefore := &Spec{written: v}, d.ErrorCount()
		ok := d.Object(v, "a ruleset", s.declare)
		s.rule.Pos, s.faulty = v.Pos(), d.ErrorCount() > errorsBefore
		return s, ok
	},
	Schema: func() *config.Schema { return config.ObjectSchema(new(Spec).declare) },
}

// A Spec is a ruleset as written. [Compile] checks it against its node.
type Spec struct {
	// rule holds the keys that need no compiling.
	rule    Rule
	written config.Value

	reduce aggregate.Spec

	preferredLink, reduceLink linkName
	mapLinks                  []linkName
	selected                  selection
	split                     *split
	jsonPath                  *jsonpath.Path

	// mapKeys are the keys that mean something only to a rule that maps.
	mapKeys map[string]*config.Declared
	// faulty is set if decoding reported an error, which makes notes unreliable.
	faulty bool
}

type linkName = config.At[string]

var linkNameType = config.Located(config.Name)

func (s *Spec) declare(k *config.Keys) {
	r := &s.rule
	config.Key(k, "Name", &r.Name, config.Name, "The ruleset's name, for errors, logs and metrics.").Required()
	r.filter.declare(k)
	config.Key(k, "PreferredOutLink", &s.preferredLink, linkNameType, "Send the message to this outlink, untouched.")

	s.mapKeys = map[string]*config.Declared{}
	mapKey(s, k, "SelectedOutLink", &s.selected, selectionType, "The sub-requests: links by name, or objects that pick the link and change the copy. By default each collectible gets one.")
	mapKey(s, k, "Split", &s.split, splitType, "Make sub-requests for each item of an array, an XML document, a range or a link's answer.")
	mapKey(s, k, "JSONPath", &s.jsonPath, jsonpath.Type, "Beside a SelectedOutLink that is one name: split the array at this path.")
	mapKey(s, k, "AllowEmpty", &r.AllowEmpty, config.Bool, "A split without items, or a merge that selects nothing, is no failure.")

	mapKey(s, k, "TimeToLive", &r.TimeToLive, config.Duration, "The time that a message may take, waiting included.").Default("60")
	mapKey(s, k, "Quorum", &r.Quorum, quorumType, `The successes needed: a number, or a share such as "90%". 0 is all.`)
	mapKey(s, k, "WaitForAll", &r.WaitForAll, config.Bool, "Keep gathering after the outcome is certain, until nothing is unanswered or TimeToLive runs out.")
	mapKey(s, k, "ReduceOnFailure", &r.ReduceOnFailure, config.Bool, "Reduce the successes even when they are too few for the quorum.")
	mapKey(s, k, "RCRequired", &r.RCRequired, config.Bool, "A reply without a return code fails.")

	mapKey(s, k, "RequestTimeout", &r.RequestTimeout, config.Duration, "An attempt that is unanswered this long fails.")
	mapKey(s, k, "MaxRetry", &r.MaxRetry, config.CountOrZero, "The extra attempts that a sub-request gets after a failure.")
	mapKey(s, k, "RetryInterval", &r.RetryInterval, config.DurationOrZero, "The wait before a retry.")
	mapKey(s, k, "HedgeAfter", &r.HedgeAfter, config.Duration, "After this long without a reply, race a second copy against the first.")
	mapKey(s, k, "MaxInFlight", &r.MaxInFlight, config.Count, "The most unanswered sub-requests of one message.").Default("1000")
	mapKey(s, k, "Rate", &r.Spacing, config.Scalar(parseRate), `The ruleset's attempts, evenly spaced: "100/s", "600/m" or "50/h".`)

	mapKey(s, k, "MaxDepth", &r.MaxDepth, config.Int(1, config.MaxDepth), "The levels of a task tree; at 1 a reply may not ask for more tasks.").Default("1")
	mapKey(s, k, "MapLinks", &s.mapLinks, config.OneOrList(linkNameType), "The collectibles that a reply's Qflow-Map may name.")
	mapKey(s, k, "Broadcast", &r.Broadcast, config.Bool, "Take every reply that comes, for when the number of responders is not known.")
	mapKey(s, k, "IdleTimeout", &r.IdleTimeout, config.Duration, "A broadcast ends when this long has passed since its last reply.")
	mapKey(s, k, "ReduceLink", &s.reduceLink, linkNameType, "A collectible that gets the reduced message, and whose reply is the result.")
	mapKey(s, k, "Job", &r.Job, jobType, "Run each message as a durable job. Then there is no TimeToLive, and WaitForAll and ReduceOnFailure are true, unless they are given.")

	s.reduce.Declare(k)
	r.Display.Declare(k)
	k.Part()
}

func mapKey[T any](s *Spec, k *config.Keys, name string, into *T, t config.Type[T], help string) *config.Declared {
	s.mapKeys[name] = config.Key(k, name, into, t, help)
	return s.mapKeys[name]
}

func (s *Spec) has(key string) bool       { return s.mapKeys[key].Given() }
func (s *Spec) pos(key string) config.Pos { return s.mapKeys[key].Pos() }

// parseRate returns the time between two attempts.
func parseRate(text string) (time.Duration, error) {
	units := map[string]time.Duration{"s": time.Second, "m": time.Minute, "h": time.Hour}
	count, unit, _ := strings.Cut(strings.ToLower(text), "/")
	n, err := strconv.ParseFloat(strings.TrimSpace(count), 64)
	spacing := math.Ceil(float64(units[strings.TrimSpace(unit)]) / n)
	if err == nil && spacing >= 1 && spacing <= float64(config.MaxDuration) {
		return time.Duration(spacing), nil
	}
	return 0, errors.New(`write a number above 0 and a unit, as in "100/s", "600/m" or "50/h"`)
}
