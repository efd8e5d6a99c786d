package natstest

import (
	"context"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

func TestAClusterOutlivesOneServer(t *testing.T) {
	c := StartCluster(t)
	js, _ := jetstream.New(c.Servers[1].Connect())
	if _, err := js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "S", Replicas: 3}); err != nil {
		t.Fatal(err)
	}
	c.Servers[0].Kill()
	Eventually(t, "the stream takes a message", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := js.Publish(ctx, "S", nil)
		return err == nil
	})
	c.Servers[0].Start()
	if err := c.Servers[0].Connect().Flush(); err != nil {
		t.Fatal(err)
	}
}
