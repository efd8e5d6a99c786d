package aggregate_test

import (
	"testing"

	"qflow/aggregate"
	"qflow/internal/config"
	"qflow/xqueue"
)

// load compiles the keys of a ruleset, given as the inside of a JSON object.
func load(keys string, o aggregate.Options) (*aggregate.Reducer, *config.Decoder) {
	d, spec := new(config.Decoder), new(aggregate.Spec)
	d.Object(d.Parse("rule.json", 1, []byte("{"+keys+"}")), "a ruleset", spec.Declare)
	return spec.Compile(d, o), d
}

func mustLoad(t testing.TB, keys string) *aggregate.Reducer {
	t.Helper()
	r, d := load(keys, aggregate.Options{})
	if err := d.Err(); err != nil {
		t.Fatal(err)
	}
	return r
}

// onBody makes a BodyAggregation of its operation and its other keys.
func onBody(operation, keys string) string {
	return `"BodyAggregation":{"Operation":"` + operation + `",` + keys + "}"
}

func bodies(texts ...string) []xqueue.Message {
	replies := make([]xqueue.Message, len(texts))
	for i, text := range texts {
		replies[i].Body = []byte(text)
	}
	return replies
}

// reduce folds replies that arrived in the order of their sub-requests.
func reduce(r *aggregate.Reducer, replies []xqueue.Message) (xqueue.Message, error) {
	fold := r.NewFold()
	part := new(aggregate.Part)
	for i, reply := range replies {
		part.Arrival = i
		if err := r.Read(part, reply, nil); err != nil {
			return xqueue.Message{}, err
		}
		if err := fold.Add(part); err != nil {
			return xqueue.Message{}, err
		}
	}
	return fold.Result(xqueue.Message{})
}
