// Package metrics gives a daemon's counters to Prometheus. They are read when
// it scrapes, so messages pay nothing for them. Every label is a name from the
// flow file, never a value from a message.
package metrics

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"qflow/internal/daemon"
	"qflow/node"
	"qflow/xqueue"
)

type metric struct {
	desc *prometheus.Desc
	kind prometheus.ValueType
}

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("qflow_"+name, help, labels, nil)
}

func counter(name, help string, labels ...string) metric {
	return metric{describe(name+"_total", help, labels...), prometheus.CounterValue}
}

func gauge(name, help string, labels ...string) metric {
	return metric{describe(name, help, labels...), prometheus.GaugeValue}
}

var (
	messages        = counter("messages", "Messages that a ruleset has routed, by outcome.", "node", "ruleset", "outcome")
	messageDuration = describe("message_duration_seconds", "From when a node takes a message until it routes it.", "node", "ruleset")
	inProgress      = gauge("messages_in_progress", "Messages that a ruleset is mapping or reducing.", "node", "ruleset")
	messagesWaiting = gauge("messages_waiting", "Messages that wait for room in a ruleset.", "node", "ruleset")

	sent         = counter("link_sent", "Attempts sent on a link, retries and hedges included.", "node", "link")
	failed       = counter("link_failed", "Attempts that got a failed reply, or none within RequestTimeout.", "node", "link")
	timedOut     = counter("link_timed_out", "Attempts still out at the end of a RequestTimeout or a TimeToLive.", "node", "link")
	late         = counter("link_late", "Replies that came when they were no longer wanted.", "node", "link")
	retried      = counter("link_retried", "Retries.", "node", "link")
	hedged       = counter("link_hedged", "Hedges.", "node", "link")
	unanswered   = gauge("link_unanswered", "Attempts that are out on a link.", "node", "link")
	linkWaiting  = gauge("link_waiting", "Attempts that wait for room on a link.", "node", "link")
	linkDuration = describe("link_duration_seconds", "From an attempt to its reply or its timeout.", "node", "link")

	received   = counter("received", "Messages that a receiver has taken.", "endpoint")
	dropped    = counter("dropped", "Messages that a client library lost because they came too fast.", "side", "endpoint")
	bytesHeld  = gauge("bytes_held", "Bytes of the messages and replies in memory.")
	bytesLimit = gauge("bytes_limit", "The most bytes that may be held, from --max-bytes.")
	reloads    = counter("reloads", "Reloads of the flow file, by result.", "result")
	ready      = gauge("ready", "1 while the daemon takes messages, else 0.")
)

// A Reading is all that a scrape reports.
type Reading struct {
	daemon.State
	Ready                 bool
	BytesHeld, BytesLimit int64
}

// Handler serves the metrics of the readings that read gives, and those of the process.
func Handler(read func() Reading) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector(read), collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
}

type collector func() Reading

// Describe names nothing, since a reload changes what there is.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (read collector) Collect(metrics chan<- prometheus.Metric) {
	r, out := read(), scrape(metrics)
	for _, n := range r.Flow.Nodes {
		for _, ruleset := range n.Rulesets {
			out.ruleset(n.Name, ruleset)
		}
		for _, link := range n.Links {
			out.link(n.Name, link)
		}
	}
	for _, e := range r.Flow.Receivers {
		out.put(received, e.Received, e.Name)
		out.put(dropped, e.Dropped, "receiver", e.Name)
	}
	for _, e := range r.Flow.Persisters {
		out.put(dropped, e.Dropped, "persister", e.Name)
	}
	out.put(bytesHeld, r.BytesHeld)
	out.put(bytesLimit, r.BytesLimit)
	out.put(reloads, int64(r.Reloads), "ok")
	out.put(reloads, int64(r.FailedReloads), "failed")
	var isReady int64
	if r.Ready {
		isReady = 1
	}
	out.put(ready, isReady)
}

type scrape chan<- prometheus.Metric

func (out scrape) ruleset(nodeName string, r node.RulesetStats) {
	out.put(messages, r.Done, nodeName, r.Name, xqueue.Done.String())
	out.put(messages, r.Failed, nodeName, r.Name, xqueue.Failure.String())
	out.put(messages, r.NoHit, nodeName, r.Name, xqueue.NoHit.String())
	out.put(messages, r.Bypass, nodeName, r.Name, xqueue.Bypass.String())
	out.put(inProgress, int64(r.InProgress), nodeName, r.Name)
	out.put(messagesWaiting, int64(r.Waiting), nodeName, r.Name)
	out.histogram(messageDuration, r.Latency, nodeName, r.Name)
}

func (out scrape) link(nodeName string, l node.LinkStats) {
	for m, value := range map[metric]int64{
		sent: l.Sent, failed: l.Failed, timedOut: l.TimedOut, late: l.Late, retried: l.Retried, hedged: l.Hedged,
		unanswered: int64(l.Unanswered), linkWaiting: int64(l.Waiting),
	} {
		out.put(m, value, nodeName, l.Name)
	}
	out.histogram(linkDuration, l.Latency, nodeName, l.Name)
}

func (out scrape) put(m metric, value int64, labels ...string) {
	made, err := prometheus.NewConstMetric(m.desc, m.kind, float64(value), labels...)
	out.send(m.desc, made, err)
}

func (out scrape) histogram(desc *prometheus.Desc, h node.Histogram, labels ...string) {
	var count uint64
	buckets := map[float64]uint64{}
	for i, n := range h.Buckets {
		if count += uint64(n); i < len(node.LatencyBounds) {
			buckets[node.LatencyBounds[i].Seconds()] = count
		}
	}
	made, err := prometheus.NewConstHistogram(desc, count, h.Seconds, buckets, labels...)
	out.send(desc, made, err)
}

func (out scrape) send(desc *prometheus.Desc, m prometheus.Metric, err error) {
	if err != nil {
		m = prometheus.NewInvalidMetric(desc, err)
	}
	out <- m
}
