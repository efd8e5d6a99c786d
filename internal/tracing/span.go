package tracing

import (
	"cmp"
	"context"
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"qflow/internal/observe"
	"qflow/internal/timeline"
	"qflow/xqueue"
)

// Trace is an [observe.Observer]'s Trace.
func (t *Tracer) Trace(link string, properties xqueue.Properties) (xqueue.Properties, observe.Span) {
	caller := propagation.TraceContext{}.Extract(context.Background(), &carrier{properties})
	_, started := t.tracer.Start(caller, "process "+link, trace.WithSpanKind(trace.SpanKindServer))
	if properties = inject(properties, started.SpanContext()); !started.IsRecording() {
		return properties, nil
	}
	return properties, &span{t.tracer, started}
}

// A carrier finds the trace headers in any letter case, and keeps the caller's.
type carrier struct{ properties xqueue.Properties }

func (c *carrier) index(name string) int {
	return slices.IndexFunc(c.properties, func(p xqueue.Property) bool { return strings.EqualFold(p.Name, name) })
}

func (c *carrier) Get(name string) string {
	if i := c.index(name); i >= 0 {
		return c.properties[i].Value
	}
	return ""
}

func (c *carrier) Set(name, value string) {
	if i := c.index(name); i >= 0 {
		name = c.properties[i].Name
	}
	others := c.properties.Without(func(other string) bool { return strings.EqualFold(other, name) })
	c.properties = append(slices.Clip(others), xqueue.Property{Name: name, Value: value})
}

func (*carrier) Keys() []string { return nil }

func inject(properties xqueue.Properties, span trace.SpanContext) xqueue.Properties {
	c := &carrier{properties}
	propagation.TraceContext{}.Inject(trace.ContextWithSpanContext(context.Background(), span), c)
	return c.properties
}

// A span is that of a message. Those of its attempts are made when it ends, from its timeline.
type span struct {
	tracer  trace.Tracer
	message trace.Span
}

// contextOf names an event's span, which does not exist yet, by the message's.
func (s *span) contextOf(event timeline.ID) trace.SpanContext {
	const spread = 0x9E3779B97F4A7C15 // odd, so no two events get one id
	message := s.message.SpanContext()
	id := message.SpanID()
	binary.BigEndian.PutUint64(id[:], binary.BigEndian.Uint64(id[:])+uint64(event)*spread)
	return message.WithSpanID(id)
}

func (s *span) Stamp(properties xqueue.Properties, event timeline.ID) xqueue.Properties {
	return inject(properties, s.contextOf(event))
}

func (s *span) End(o *observe.Observation) {
	failed := func(e timeline.Event) bool { return e.Kind == timeline.Failed }
	if o.Result.Outcome == xqueue.Failure || slices.ContainsFunc(o.Events, failed) {
		o = o.Concealed() // an error may quote a credential
	}
	for _, a := range o.Attempts(o.Ended) {
		s.attempt(o, a)
	}
	for _, e := range o.Events {
		if e.Kind == timeline.Routed && e.Of == timeline.Root {
			s.message.SetAttributes(rulesetAttributes(e.Ruleset)...)
		}
	}
	s.message.SetAttributes(attribute.String("qflow.outcome", o.Result.Outcome.String()), attribute.String("qflow.link", cmp.Or(o.Result.Link, o.Link)))
	if o.Omitted > 0 {
		s.message.SetAttributes(attribute.Int("qflow.omitted_spans", o.Omitted))
	}
	if o.Result.Outcome == xqueue.Failure {
		s.message.SetStatus(codes.Error, o.Result.Properties.Get(xqueue.ErrorProperty))
	}
	s.message.End(trace.WithTimestamp(o.Time(o.Ended)))
}

func (s *span) attempt(o *observe.Observation, a timeline.Attempt) {
	ctx := trace.ContextWithSpanContext(context.Background(), s.contextOf(a.Sent.Of))
	ctx = context.WithValue(ctx, ids{}, s.contextOf(a.ID).SpanID())
	_, made := s.tracer.Start(ctx, "request "+a.Sent.Link, trace.WithSpanKind(trace.SpanKindClient), trace.WithTimestamp(o.Time(a.Sent.At)),
		trace.WithAttributes(
			attribute.String("qflow.link", a.Sent.Link), attribute.Int("qflow.index", int(a.Sent.Index)),
			attribute.Int("qflow.attempt", int(a.Sent.Attempt)), attribute.Bool("qflow.hedge", a.Sent.Hedge),
			attribute.String("qflow.outcome", a.End.Kind.String())))
	if a.Ruleset != nil {
		made.SetAttributes(rulesetAttributes(a.Ruleset)...)
	}
	switch a.End.Kind {
	case timeline.Failed:
		made.SetStatus(codes.Error, a.End.Cause.Error())
	case timeline.TimedOut:
		made.SetStatus(codes.Error, "no reply in time")
	}
	made.End(trace.WithTimestamp(o.Time(a.End.At)))
}

func rulesetAttributes(r *timeline.Ruleset) []attribute.KeyValue {
	return []attribute.KeyValue{attribute.String("qflow.node", r.Node), attribute.String("qflow.ruleset", r.Name)}
}

// ids makes random ids, but for a span whose context holds one under this key.
type ids struct{}

func (g ids) NewIDs(ctx context.Context) (id trace.TraceID, _ trace.SpanID) {
	binary.BigEndian.PutUint64(id[:8], rand.Uint64()|1)
	binary.BigEndian.PutUint64(id[8:], rand.Uint64())
	return id, g.NewSpanID(ctx, id)
}

func (ids) NewSpanID(ctx context.Context, _ trace.TraceID) trace.SpanID {
	id, chosen := ctx.Value(ids{}).(trace.SpanID)
	if !chosen {
		binary.BigEndian.PutUint64(id[:], rand.Uint64()|1)
	}
	return id
}
