package aggregate_test

import (
	"testing"

	"qflow/aggregate"
	"qflow/internal/config"
	"qflow/xqueue"
)

// load compiles the keys of a ruleset, given as the inside of a JSON object.
func load(keys string, custom map[string]aggregate.Func) (*aggregate.Reducer, *config.Decoder) {
	d, spec, o := new(config.Decoder), new(aggregate.Spec), aggregate.Options{Custom: custom}
	d.Object(d.Parse("rule.json", 1, []byte("{"+keys+"}")), "a ruleset", func(k *config.Keys) {
		config.Key(k, "AllowEmpty", &o.AllowEmpty, config.Bool, "")
		spec.Declare(k)
	})
	return spec.Compile(d, o), d
}

func mustLoad(t testing.TB, keys string) *aggregate.Reducer {
	t.Helper()
	r, d := load(keys, nil)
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
	parts := make([]aggregate.Part, len(replies))
	for i, reply := range replies {
		parts[i].Arrival = i
		if err := r.Read(&parts[i], reply, nil); err != nil {
			return xqueue.Message{}, err
		}
	}
	return foldAll(r, parts)
}

func foldAll(r *aggregate.Reducer, parts []aggregate.Part) (xqueue.Message, error) {
	fold := r.NewFold()
	for i := range parts {
		if err := fold.Add(&parts[i]); err != nil {
			return xqueue.Message{}, err
		}
	}
	return fold.Result(xqueue.Message{})
}
