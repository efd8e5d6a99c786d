package natswire

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"qflow/internal/natstest"
	"qflow/xqueue"
)

// A wire sends properties through a server, with one encoder and one decoder.
type wire struct {
	conn    *nats.Conn
	sub     *nats.Subscription
	encoder Encoder
	decoder Decoder
}

func newWire(t testing.TB) *wire {
	w := &wire{conn: natstest.Start(t).Connect(), decoder: Decoder{Keep: InRequest}}
	var err error
	if w.sub, err = w.conn.SubscribeSync(">"); err != nil {
		t.Fatal(err)
	}
	return w
}

// check holds that properties arrive unchanged, or are refused.
func (w *wire) check(t *testing.T, subject string, props xqueue.Properties) (sent bool) {
	if w.encoder.Publish(w.conn, subject, "", xqueue.Message{Properties: props, Body: []byte("x")}) != nil {
		return false
	}
	m, err := w.sub.NextMsg(20 * time.Second)
	if err != nil {
		t.Fatalf("%q to %q: %v", props, subject, err)
	}
	want := slices.Clone(props.Without(func(name string) bool { return !InRequest(name) }))
	slices.SortStableFunc(want, func(a, b xqueue.Property) int { return strings.Compare(a.Name, b.Name) })
	if got := w.decoder.Properties(m.Header, 0); !slices.Equal(got, want) || m.Subject != subject {
		t.Fatalf("sent %q to %q, got %q on %q", want, subject, got, m.Subject)
	}
	return true
}

func TestReuseNeverLeaksIntoTheNextMessage(t *testing.T) {
	w, random := newWire(t), rand.New(rand.NewPCG(3, 4))
	names, values := []string{"a", "A", "b", "Qflow-X", "c d"}, []string{"", "1", "é\x00", "x y", "2", "3", " z"}
	for range 5000 {
		var props xqueue.Properties
		legal := true
		for range random.IntN(4) {
			p := xqueue.Property{Name: names[random.IntN(len(names))], Value: values[random.IntN(len(values))]}
			props, legal = append(props, p), legal && p.Name != "c d" && p.Value != " z"
		}
		if w.check(t, "s", props) != legal {
			t.Fatalf("%q: legal is %v", props, legal)
		}
	}
}

func FuzzWhatPassesArrivesUnchanged(f *testing.F) {
	for _, text := range []string{"a", "a.b", "a..b", "a.", "*", "a b", "a\t", "\r\n", "a:b", "\xff", "\u00a0", "\v", strings.Repeat("s", MaxSubject)} {
		f.Add(text, "n", "v")
		f.Add("s", text, "v")
		f.Add("s", "n", text)
	}
	w := newWire(f)
	f.Fuzz(func(t *testing.T, subject, name, value string) {
		if CheckSubject(subject) == nil && !IsSystem(subject) && !IsServerHeader(name) {
			w.check(t, subject, xqueue.Props(name, value))
		}
	})
}

func TestSubjects(t *testing.T) {
	for subject, want := range map[string][2]bool{
		"a.b": {true, true}, "é.$": {true, true},
		"a.*.b": {false, true}, "a.>": {false, true}, ">": {false, true},
		"": {}, "a.": {}, ".a": {}, "a..b": {}, "a.>.b": {}, "a*": {}, "a b": {}, strings.Repeat("a", MaxSubject+1): {},
	} {
		_, asFilter := ParseFilter(subject)
		if got := [2]bool{CheckSubject(subject) == nil, asFilter == nil}; got != want {
			t.Errorf("%.20q as a subject and as a filter: got %v, want %v", subject, got, want)
		}
	}
}

func TestOverlap(t *testing.T) {
	for pair, want := range map[[2]string]bool{
		{"a", "a"}: true, {"a.*", "*.b"}: true, {">", "a.b"}: true, {"a.>", "*.b.c"}: true,
		{"a", "b"}: false, {"a.>", "a"}: false, {"a.*", "a.b.c"}: false, {"a.>", "b.>"}: false,
	} {
		if Overlap(pair[0], pair[1]) != want || Overlap(pair[1], pair[0]) != want {
			t.Errorf("%q: want %v", pair, want)
		}
	}
}
