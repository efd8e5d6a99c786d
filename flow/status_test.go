package flow_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"qflow/flow"
	"qflow/node/formatter"
)

// wide has a link and a persister of each name, and sends on all of them.
func wide(t testing.TB, links ...string) *flow.Flow {
	t.Helper()
	var persisters []string
	for _, link := range links {
		persisters = append(persisters, fmt.Sprintf(`{"Name": %q, "LinkName": %[1]q, "ClassName": "FormatPersister", "FormatterArgument": [{"FieldName": "body", "Template": "x"}]}`, link))
	}
	f, err := flow.Parse("wide.json", fmt.Appendf(nil, `{"Persister": [%s], "Node": [{"Name": "n", "LinkName": "in", "OutLink": ["null", "null", "null", "%s"],
		"Ruleset": [{"Name": "all", "BodyAggregation": {"Operation": "append"}}]}]}`, strings.Join(persisters, ","), strings.Join(links, `","`)), flow.Options{Classes: formatter.Classes()})
	if err != nil {
		t.Fatal(err)
	}
	return f
}

func TestCountersGoOnAcrossReplacementsAndNeverFall(t *testing.T) {
	engines := []*flow.Engine{start(t, wide(t, "kept", "back"))}
	sent := func() string {
		links := engines[len(engines)-1].Status().Nodes[0].Links
		return fmt.Sprint(links[0].Sent, links[1].Sent)
	}
	for _, second := range []string{"other", "back"} {
		last := engines[len(engines)-1]
		send(t, last, "q")
		next, err := last.Replace(t.Context(), wide(t, "kept", second))
		if err != nil {
			t.Fatal(err)
		}
		engines = append(engines, next)
	}
	for i, engine := range engines {
		if err := engine.Stop(t.Context()); err != nil || sent() != "2 1" {
			t.Errorf("once engine %d has stopped with %v, the links have sent %s, want 2 1", i, err, sent())
		}
	}
}

// BenchmarkStatus should take the same time for each link, however many there are.
func BenchmarkStatus(b *testing.B) {
	for _, size := range []int{1000, 100_000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			links := make([]string, size)
			for i := range links {
				links[i] = fmt.Sprint("l", i)
			}
			engine, err := wide(b, links...).Start(b.Context(), flow.RunOptions{})
			if err != nil {
				b.Fatal(err)
			}
			b.Cleanup(func() { _ = engine.Stop(context.Background()) })
			for b.Loop() {
				engine.Status()
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*size), "ns/link")
		})
	}
}
