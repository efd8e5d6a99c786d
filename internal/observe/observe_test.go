package observe_test

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"

	"qflow/flow"
	"qflow/internal/observe"
	"qflow/internal/timeline"
	"qflow/xqueue"
)

// observeOne sends one message, and returns its observation once all that it held is given back.
func observeOne(ctx context.Context, t *testing.T, f *flow.Flow, limits timeline.Limits, m flow.Message) *observe.Observation {
	t.Helper()
	observed := make(chan *observe.Observation, 1)
	observer := &observe.Observer{Limits: limits, Ended: func(o *observe.Observation) { observed <- o.Clone() }}
	engine, err := f.Start(observe.With(t.Context(), observer), flow.RunOptions{Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	if _, err := engine.Send(ctx, m); !errors.Is(err, ctx.Err()) {
		t.Fatal(err)
	}
	if err := engine.Stop(t.Context()); err != nil || limits.Shared.Held() != 0 {
		t.Errorf("the stop gives %v, and the timelines hold %d bytes", err, limits.Shared.Held())
	}
	return <-observed
}

func roomFor(events, bytes int) timeline.Limits {
	return timeline.Limits{Events: events, Bytes: bytes, Shared: xqueue.NewBudget(1 << 30)}
}

func answering(t testing.TB, h flow.Handler, keys string) *flow.Flow {
	f, err := flow.Parse("node.json", []byte(`{"Name": "n", "LinkName": "in", "OutLink": ["done", "failure", "nohit", "east", "west"],
		"Ruleset": [{"Name": "r", `+keys+`}]}`), flow.Options{})
	if err != nil {
		t.Fatal(err)
	}
	f.AttachInline("east", h)
	f.AttachInline("west", h)
	return f
}

func TestTimelineOfALargeSplitIsBoundedAndHasItsFailure(t *testing.T) {
	f := answering(t, func(_ context.Context, m flow.Message) (flow.Message, error) {
		if strings.Contains(string(m.Body), `"Bucket":98765,`) {
			return m, errors.New("this one is bad")
		}
		return m, nil
	}, `"Split": {"Buckets": 1000000}, "SelectedOutLink": "east"`)
	for name, limits := range map[string]timeline.Limits{
		"count":  roomFor(100, 1<<30),
		"shared": {Events: 1 << 30, Bytes: 1 << 30, Shared: xqueue.NewBudget(32 << 10)},
	} {
		o := observeOne(t.Context(), t, f, limits, flow.Message{})
		attempts := o.Attempts(o.Ended)
		last := attempts[len(attempts)-1]
		if len(o.Events) > 400 || len(attempts)+o.Omitted < 98766 || last.Sent.Index != 98765 || last.End.Kind != timeline.Failed {
			t.Errorf("under the %s limit there are %d events and %d omitted, and the last attempt is %+v", name, len(o.Events), o.Omitted, last)
		}
		if c := o.Case("large"); c.Result != nil || !strings.Contains(c.Doubt, "more sub-requests") {
			t.Errorf("under the %s limit its case expects %v, with the doubt %q", name, c.Result, c.Doubt)
		}
	}
}

func TestTimelineLetsGoOfLargeReplies(t *testing.T) {
	f := answering(t, func(context.Context, flow.Message) (flow.Message, error) {
		return flow.Message{Body: make([]byte, 1000)}, nil
	}, `"Split": {"Buckets": 10}, "SelectedOutLink": "east"`)
	o, kept := observeOne(t.Context(), t, f, roomFor(100, 4000), flow.Message{}), 0
	for _, e := range o.Events {
		if e.Kind == timeline.Replied {
			kept += len(e.Message.Body)
		}
	}
	if attempts := o.Attempts(o.Ended); kept < 3000 || kept > 4000 || len(attempts) != 10 || attempts[9].End.Kind != timeline.Replied || !o.Cut {
		t.Errorf("it keeps %d bytes of %d attempts, and Cut is %v", kept, len(attempts), o.Cut)
	}
}

func TestAbandonedMessageIsObservedWithoutAnOutcome(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	f := answering(t, nil, `"SelectedOutLink": "east"`)
	f.Attach("east", func(ctx context.Context, m flow.Message) (flow.Message, error) {
		cancel()
		<-ctx.Done()
		return m, ctx.Err()
	})
	o := observeOne(ctx, t, f, roomFor(100, 1000), flow.Message{})
	if attempts := o.Attempts(o.Ended); o.Result.Outcome != xqueue.Pending || len(attempts) != 1 || attempts[0].End.Kind != timeline.Cancelled {
		t.Errorf("the outcome is %v, after %+v", o.Result.Outcome, attempts)
	}
}

func TestCaseThatNeedsAMaskedCredentialExpectsNothing(t *testing.T) {
	f := answering(t, func(_ context.Context, m flow.Message) (flow.Message, error) { return m, nil },
		`"JMSPropertyGroup": {"token": "^admin-"}, "SelectedOutLink": "east"`)
	o := observeOne(t.Context(), t, f, roomFor(100, 1000), flow.Message{Properties: xqueue.Props("token", "admin-1f3a")})
	c := o.Concealed().Case("masked")
	if text := string(c.AppendJSON(nil)); strings.Contains(text, "Expect") || strings.Contains(text, "1f3a") || !strings.Contains(text, "Live, it ended as done") {
		t.Errorf("the case is %s", text)
	}
	if got := o.Message.Properties.Get("token"); got != "admin-1f3a" {
		t.Errorf("the message's own token has become %q", got)
	}
}

// BenchmarkObserver shows what --admin adds to a message with three sub-requests.
func BenchmarkObserver(b *testing.B) {
	for name, observer := range map[string]*observe.Observer{"off": nil, "on": {Limits: roomFor(100, 1<<20), Ended: func(*observe.Observation) {}}} {
		b.Run(name, func(b *testing.B) {
			f := answering(b, func(_ context.Context, m flow.Message) (flow.Message, error) { return m, nil }, `"SelectedOutLink": ["east", "west", "east"]`)
			engine, err := f.Start(observe.With(b.Context(), observer), flow.RunOptions{})
			if err != nil {
				b.Fatal(err)
			}
			b.ReportAllocs()
			for m := (flow.Message{Body: []byte("q")}); b.Loop(); {
				_, _ = engine.Send(b.Context(), m)
			}
			_ = engine.Stop(b.Context())
		})
	}
}
