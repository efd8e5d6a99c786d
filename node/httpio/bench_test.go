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

// besideBare times an exchange against net/http at both ends, on a small and a large body.
func besideBare(b *testing.B, exchange func(b *testing.B, body []byte) func()) {
	for _, records := range []int{3, 10_000} {
		body := []byte("[" + strings.Repeat(`{"host":"a","n":1},`, records) + "{}]")
		b.Run(fmt.Sprintf("%dB", len(body)), func(b *testing.B) {
			et.Race(b, poster(b, backEnd(b, bareEcho), body), exchange(b, body))
		})
	}
}

func poster(b *testing.B, url string, body []byte) func() {
	return func() {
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

func BenchmarkReceiver(b *testing.B) {
	besideBare(b, func(b *testing.B, body []byte) func() {
		return poster(b, "http://"+receiverAt(b, et.Env(b), `"Listen": 0`, echo).address, body)
	})
}

func BenchmarkPersister(b *testing.B) {
	besideBare(b, func(b *testing.B, body []byte) func() {
		link := persisterAt(b, backEnd(b, bareEcho)+"/items?zone=##zone##", ``)
		message := xqueue.Message{Properties: xqueue.Props("zone", "eu"), Body: body}
		return func() {
			if got := <-et.Send(link, &xqueue.Delivery{Message: message}); len(got.Body) != len(body) {
				b.Fatal(got.Properties)
			}
		}
	})
}
