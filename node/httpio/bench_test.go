package httpio

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	et "qflow/internal/endpointtest"
	"qflow/xqueue"
)

// beside times each of a pair on a small and a large body.
func beside(b *testing.B, bare, qflow func(b *testing.B, body []byte)) {
	for _, records := range []int{3, 10_000} {
		body := []byte("[" + strings.Repeat(`{"host":"a","n":1},`, records) + "{}]")
		b.Run(fmt.Sprintf("%dB/bare", len(body)), func(b *testing.B) { bare(b, body) })
		b.Run(fmt.Sprintf("%dB/qflow", len(body)), func(b *testing.B) { qflow(b, body) })
	}
}

func postEach(b *testing.B, url string, body []byte) {
	for b.Loop() {
		response, err := http.Post(url+"/items?zone=eu", "application/json", bytes.NewReader(body))
		if err != nil {
			b.Fatal(err)
		}
		got, err := io.ReadAll(response.Body)
		if response.Body.Close(); err != nil || len(got) != len(body) {
			b.Fatal(len(got), err)
		}
	}
}

func bareEcho(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", fmt.Sprint(len(body)))
	w.Write(body) //nolint:errcheck // the client checks the size
}

func barePost(b *testing.B, body []byte) { postEach(b, backEnd(b, bareEcho), body) }

func BenchmarkReceiver(b *testing.B) {
	beside(b, barePost, func(b *testing.B, body []byte) {
		postEach(b, "http://"+receiverAt(b, et.Env(b), `"Listen": 0`, echo).address, body)
	})
}

func BenchmarkPersister(b *testing.B) {
	beside(b, barePost, func(b *testing.B, body []byte) {
		link := persisterAt(b, backEnd(b, bareEcho)+"/items?zone=##zone##", ``)
		message := xqueue.Message{Properties: xqueue.Props("zone", "eu"), Body: body}
		for b.Loop() {
			if got := <-et.Send(link, &xqueue.Delivery{Message: message}); len(got.Body) != len(body) {
				b.Fatal(got.Properties)
			}
		}
	})
}
