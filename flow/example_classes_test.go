package flow_test

import (
	"context"
	"fmt"
	"log"
	"slices"

	"qflow/flow"
	"qflow/node/formatter"
	"qflow/node/natsio"
	"qflow/xqueue"
)

// A program passes the classes of endpoint that its flow names, and links no others.
func ExampleLoad() {
	hub := natsio.New(natsio.Options{}) // it connects when an endpoint first needs it
	defer hub.Close()
	f, err := flow.Load("../configs/quotes.json", flow.Options{Classes: slices.Concat(hub.Classes(), formatter.Classes())})
	if err != nil {
		log.Fatal(err)
	}
	engine, err := f.Start(context.Background(), flow.RunOptions{NoReceivers: true})
	if err != nil {
		log.Fatal(err)
	}
	defer engine.Stop(context.Background())
	result, err := engine.Send(context.Background(), flow.Message{Properties: xqueue.Props("kg", "10")})
	fmt.Println(string(result.Body), err)
	// Output: courier: 21 <nil>
}
