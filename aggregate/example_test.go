package aggregate_test

import (
	"bytes"
	"context"
	"fmt"
	"log"
	"slices"

	"qflow/aggregate"
	"qflow/flow"
	"qflow/xqueue"
)

// A program adds an operation by name, and its rulesets use that like a built-in one.
func ExampleFunc() {
	sortedWords := func(values [][]byte) ([]byte, error) {
		words := bytes.Fields(bytes.Join(values, []byte(" ")))
		slices.SortFunc(words, bytes.Compare)
		return bytes.Join(words, []byte(" ")), nil
	}
	f, err := flow.Parse("tags.json", []byte(`{
		"Name": "tags", "LinkName": "in", "OutLink": ["done", "failure", "nohit", "east", "west"],
		"Ruleset": [{"Name": "all", "BodyAggregation": {"Operation": "sorted_words"}}]
	}`), flow.Options{Reducers: map[string]aggregate.Func{"sorted_words": sortedWords}})
	if err != nil {
		log.Fatal(err)
	}
	for link, tags := range map[string]string{"east": "tea apples", "west": "milk"} {
		f.Attach(link, func(context.Context, xqueue.Message) (xqueue.Message, error) {
			return xqueue.Message{Body: []byte(tags)}, nil
		})
	}

	ctx := context.Background()
	engine, err := f.Start(ctx, flow.RunOptions{})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = engine.Stop(ctx) }()
	result, err := engine.Send(ctx, xqueue.Message{})
	fmt.Println(string(result.Body), err)
	// Output: apples milk tea <nil>
}
