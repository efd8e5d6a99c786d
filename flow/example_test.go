package flow_test

import (
	"context"
	"fmt"
	"log"
	"slices"

	"qflow/aggregate"
	"qflow/flow"
)

// A program loads a flow, adds a reducer, attaches functions to links, and sends a message.
func Example() {
	longest := func(bodies [][]byte) ([]byte, error) {
		return slices.MaxFunc(bodies, func(a, b []byte) int { return len(a) - len(b) }), nil
	}
	f, err := flow.Parse("greet.json", []byte(greetFlow), flow.Options{Reducers: map[string]aggregate.Func{"longest": longest}})
	if err != nil {
		log.Fatal(err)
	}
	f.Attach("english", greeter("Hello, "))
	f.Attach("french", greeter("Bonjour, "))
	engine, err := f.Start(context.Background(), flow.RunOptions{})
	if err != nil {
		log.Fatal(err)
	}
	defer engine.Stop(context.Background())
	result, err := engine.Send(context.Background(), flow.Message{Body: []byte("world")})
	fmt.Println(result.Outcome, string(result.Body), err)
	// Output: done Bonjour, world <nil>
}

const greetFlow = `{
	"Name": "greet", "LinkName": "in", "OutLink": ["done", "failure", "nohit", "english", "french"],
	"Ruleset": [{"Name": "all", "TimeToLive": "5s", "BodyAggregation": {"Operation": "longest"}}]
}`

func greeter(greeting string) flow.Handler {
	return func(_ context.Context, m flow.Message) (flow.Message, error) {
		return flow.Message{Body: append([]byte(greeting), m.Body...)}, nil
	}
}
