package node

import (
	"log/slog"
	"slices"

	"qflow/internal/secret"
	"qflow/ruleset"
	"qflow/xqueue"
)

// The bits of a DisplayMask. The date, bit 2, is on every log line.
const (
	showBody          = 1
	showSize          = 4
	showLink          = 8
	showMessageID     = 16
	showCorrelationID = 32
	showProperties    = 64
	showType          = 4096
)

// display logs the parts of a message that a DisplayMask asks for, without its
// credentials or those of the related messages.
func (n *Node) display(event string, what ruleset.Display, rule, link string, m xqueue.Message, related ...xqueue.Message) {
	var known secret.Set
	for _, source := range append(related, m) {
		known.AddMessage(source)
	}
	attrs := []any{"node", n.spec.Name.Value, "ruleset", rule}
	show := func(bit int, name string, value any) {
		if what.Mask&bit != 0 {
			attrs = append(attrs, name, value)
		}
	}
	show(showLink, "link", link)
	show(showSize, "size", len(m.Body))
	show(showMessageID, "JMSMessageID", m.Properties.Get("JMSMessageID"))
	show(showCorrelationID, "JMSCorrelationID", m.Properties.Get("JMSCorrelationID"))
	show(showType, "JMSType", m.Properties.Get("JMSType"))
	if what.Mask&showProperties != 0 {
		var shown []slog.Attr
		for _, p := range known.HideIn(m.Properties) {
			if len(what.Properties) == 0 || slices.Contains(what.Properties, p.Name) {
				shown = append(shown, slog.String(p.Name, p.Value))
			}
		}
		attrs = append(attrs, slog.GroupAttrs("properties", shown...))
	}
	if what.Mask&showBody != 0 {
		attrs = append(attrs, "body", known.Conceal(string(m.Body)))
	}
	n.log.Info(event, attrs...)
}

func (n *Node) logRouting(rule, link string, result xqueue.Result) {
	attrs := []any{"node", n.spec.Name.Value, "ruleset", rule, "outcome", result.Outcome.String(), "link", link}
	if result.Outcome == xqueue.Failure {
		attrs = append(attrs, "error", secret.MaskCause(result.Properties.Get(xqueue.ErrorProperty), result.Properties))
	}
	n.log.Info("routed", attrs...)
}

// LogCounters logs a line for each ruleset and each link that has had traffic.
func (n *Node) LogCounters() {
	stats := n.Stats()
	log := n.log.With("node", n.spec.Name.Value)
	log.Info("heartbeat", "bytes_held", n.core.budget.Held())
	for _, r := range stats.Rulesets {
		if r != (RulesetStats{Name: r.Name}) {
			log.Info("heartbeat", "ruleset", r.Name, "done", r.Done, "failure", r.Failed, "nohit", r.NoHit,
				"bypass", r.Bypass, "in_progress", r.InProgress, "waiting", r.Waiting)
		}
	}
	for _, l := range stats.Links {
		if l != (LinkStats{Name: l.Name}) {
			log.Info("heartbeat", "link", l.Name, "sent", l.Sent, "failed", l.Failed, "late", l.Late,
				"retried", l.Retried, "hedged", l.Hedged, "unanswered", l.Unanswered, "waiting", l.Waiting)
		}
	}
}
