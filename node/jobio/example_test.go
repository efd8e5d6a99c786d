package jobio_test

import (
	"context"
	"fmt"
	"log"
	"strings"

	"qflow/flow"
	"qflow/node/jobio"
	"qflow/node/natsio"
)

// A program runs a message as a job on the server that NATS_URL names, and waits for its result.
func Example() {
	hub := natsio.New(natsio.Options{})
	defer hub.Close()
	f, err := flow.Parse("shout.json", []byte(shoutFlow), flow.Options{})
	if err != nil {
		log.Fatal(err)
	}
	f.Attach("work", shout)
	engine, err := f.Start(context.Background(), flow.RunOptions{Jobs: jobio.Store(hub)})
	if err != nil {
		log.Fatal(err)
	}
	defer engine.Stop(context.Background())
	result, err := engine.Send(context.Background(), flow.Message{Body: []byte(`["to", "be"]`)})
	fmt.Println(result.Outcome, string(result.Body), err)
	// Output: done TO BE <nil>
}

const shoutFlow = `{
	"Name": "shout", "LinkName": "in", "OutLink": ["done", "failure", "nohit", "work"],
	"Ruleset": [{"Name": "words", "Job": {}, "Split": {"JSONPath": "$"}, "BodyAggregation": {"Operation": "append", "Delimiter": " "}}]
}`

func shout(_ context.Context, m flow.Message) (flow.Message, error) {
	return flow.Message{Body: []byte(strings.ToUpper(string(m.Body)))}, nil
}
