package natsio

import (
	"testing"

	"github.com/nats-io/nats.go"

	"qflow/xqueue"
)

// BenchmarkRoundTrips sends a hundred requests at a time through a persister,
// and through the bare client. The server and the responder are in both figures.
func BenchmarkRoundTrips(b *testing.B) {
	const batch = 100
	r := newRig(b)
	reply := &nats.Msg{Header: nats.Header{"ReturnCode": {"0"}, "Rows": {"1"}}, Data: make([]byte, 100)}
	_, err := r.client.Subscribe("s", func(m *nats.Msg) { _ = m.RespondMsg(reply) })
	r.must(err)
	r.must(r.client.Flush())
	replies := make(chan struct{}, batch)
	run := func(name string, send func()) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				for range batch {
					send()
				}
				for range batch {
					<-replies
				}
			}
		})
	}

	bare, request := r.server.Connect(), &nats.Msg{Subject: "s", Reply: "replies", Header: nats.Header{"type": {"disk"}, "Device": {"sda"}}}
	_, err = bare.Subscribe(request.Reply, func(*nats.Msg) { replies <- struct{}{} })
	r.must(err)
	run("client", func() { _ = bare.PublishMsg(request) })

	link, message := r.persister(`{"Subject": "s"}`), xqueue.Message{Properties: xqueue.Props("type", "disk", "Device", "sda")}
	source := xqueue.SourceFunc(func(xqueue.Result) { replies <- struct{}{} })
	run("persister", func() { link.Put(&xqueue.Delivery{Message: message, Source: source}) })
}
