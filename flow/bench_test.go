package flow_test

import (
	"bytes"
	"context"
	"io"
	"os"
	"path/filepath"
	"testing"

	"qflow/flow"
)

const benchLine = `{"Properties":{"type":"disk_io","Device":"sda","Count":42},"Body":{"query":"select host, reads from io"}}` + "\n"

var benchNode = nodeWith(`"BodyAggregation": {"Operation": "merge", "JSONPath": "Record"}`)

func benchEngine(b *testing.B) *flow.Engine {
	f, reply := parse(b, benchNode), flow.Message{Body: []byte(`{"Record":[{"host":"a","reads":1},{"host":"b","reads":2}]}`)}
	for _, link := range []string{"east", "west"} {
		f.AttachInline(link, func(context.Context, flow.Message) (flow.Message, error) { return reply, nil })
	}
	return start(b, f)
}

func BenchmarkSend(b *testing.B) {
	engine := benchEngine(b)
	b.ReportAllocs()
	for b.Loop() {
		if _, err := engine.Send(b.Context(), flow.Message{}); err != nil {
			b.Fatal(err)
		}
	}
}

// An operation is one line.
func BenchmarkFeed(b *testing.B) {
	engine, input := benchEngine(b), bytes.Repeat([]byte(benchLine), b.N)
	b.ReportAllocs()
	b.ResetTimer()
	failed, err := engine.Feed(b.Context(), bytes.NewReader(input), io.Discard, func(_ int, err error) { b.Error(err) })
	if failed > 0 || err != nil {
		b.Fatal(failed, err)
	}
}

func BenchmarkReplay(b *testing.B) {
	for name, line := range map[string]string{
		"messages": benchLine,
		"cases": `{"Message":{"Body":"q"},"Replies":{"east":[{"After":"5ms","Body":{"Record":[1]}}],"west":[{"Body":{"Record":[2]}}]},` +
			`"Expect":{"Outcome":"done","Body":{"Record":[1,2]}}}` + "\n",
	} {
		b.Run(name, func(b *testing.B) {
			path, options := filepath.Join(b.TempDir(), "cases.jsonl"), flow.ReplayOptions{Flow: write(b, b.TempDir(), "flow.json", benchNode)}
			if err := os.WriteFile(path, bytes.Repeat([]byte(line), b.N), 0o600); err != nil {
				b.Fatal(err)
			}
			b.ReportAllocs()
			b.ResetTimer()
			for c, err := range flow.Replay(path, options) {
				if err != nil || len(c.Differences()) > 0 {
					b.Fatal(err, c.Differences())
				}
			}
		})
	}
}
