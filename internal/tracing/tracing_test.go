package tracing_test

import (
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/nats-io/nats.go"
	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	otlp "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"qflow/internal/daemontest"
	"qflow/internal/natstest"
)

const nested = `{
  "Name": "shop",
  "Receiver": [{"Name": "in", "ClassName": "NATSReceiver", "Subject": "ask", "LinkName": "in"}],
  "Node": [
    {"Name": "outer", "LinkName": "in", "OutLink": ["null", "null", "null", "east", "inner"], "Ruleset": [{"Name": "both", "SelectedOutLink": ["east", "inner"]}]},
    {"Name": "inner", "LinkName": "inner", "OutLink": ["null", "null", "null", "west"], "Ruleset": [{"Name": "again", "SelectedOutLink": "west", "MaxRetry": 1}]}
  ],
  "Persister": [
    {"Name": "east", "ClassName": "NATSPersister", "Subject": "shard.east", "LinkName": "east"},
    {"Name": "west", "ClassName": "NATSPersister", "Subject": "shard.west", "LinkName": "west"}
  ]
}`

const (
	traceID, callerID = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
	sampled           = "00-" + traceID + "-" + callerID + "-01"
)

// A rig is a daemon, an OTLP receiver, and shards of which west fails its first request.
type rig struct {
	*daemontest.Daemon
	mu      sync.Mutex
	spans   []*otlp.Span
	service string
	heard   []string // the trace contexts that the shards got
}

func newRig(t *testing.T, exporting bool, env ...string) *rig {
	r := &rig{Daemon: daemontest.New(t, nested)}
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body)
		var export collector.ExportTraceServiceRequest
		if err := proto.Unmarshal(body, &export); err != nil || request.URL.Path != "/v1/traces" {
			t.Errorf("an export to %s: %v", request.URL, err)
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		for _, resource := range export.ResourceSpans {
			r.spans = append(r.spans, resource.ScopeSpans[0].Spans...)
			for _, a := range resource.Resource.Attributes {
				if a.Key == "service.name" {
					r.service = a.Value.GetStringValue()
				}
			}
		}
	}))
	t.Cleanup(receiver.Close)
	if r.Env = env; exporting {
		r.Env = append(env, "OTEL_EXPORTER_OTLP_ENDPOINT="+receiver.URL)
	}
	var failedOnce atomic.Bool
	r.Respond("shard.*", func(m *nats.Msg) *nats.Msg {
		r.mu.Lock()
		defer r.mu.Unlock()
		for name, values := range m.Header {
			if strings.EqualFold(name, "traceparent") {
				r.heard = append(r.heard, values...)
			}
		}
		if m.Subject == "shard.west" && !failedOnce.Swap(true) {
			return daemontest.Message("", "ReturnCode", "9", "Qflow-Error", "bad key "+m.Header.Get("api-key"))
		}
		return daemontest.Message("")
	})
	r.Start()
	return r
}

// finish stops the daemon, which exports what it has.
func (r *rig) finish() {
	r.Stop()
	r.mu.Lock() // and nothing more may come
}

// tree describes the spans under a parent.
func (r *rig) tree(parent, indent string) (lines []string) {
	var branches []string
	for _, s := range r.spans {
		if hex.EncodeToString(s.ParentSpanId) == parent {
			line := indent + s.Name
			for _, a := range s.Attributes {
				if a.Key == "qflow.ruleset" || a.Key == "qflow.outcome" {
					line += " " + a.Value.GetStringValue()
				}
			}
			line = strings.TrimRight(line+" "+s.Status.GetMessage(), " ")
			branches = append(branches, strings.Join(append([]string{line}, r.tree(hex.EncodeToString(s.SpanId), indent+"  ")...), "\n"))
		}
	}
	slices.Sort(branches)
	return branches
}

const wholeTree = `process in both done
  request east replied
  request inner replied again
    request west failed link west: return code 9: bad key ***
    request west replied`

func TestSpansContinueTheCallersTrace(t *testing.T) {
	for _, header := range []string{"traceparent", "Traceparent", "TRACEPARENT"} {
		t.Run(header, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, true)
			r.Request("ask", "", header, sampled, "api-key", "SECRET-key")
			r.finish()
			if diff := cmp.Diff([]string{wholeTree}, r.tree(callerID, "")); diff != "" || r.service != "shop" {
				t.Errorf("the service %q has other spans:\n%s", r.service, diff)
			}
			// Each shard is told of its own request's span, so that its work goes under that.
			var want []string
			for _, s := range r.spans {
				if hex.EncodeToString(s.TraceId) != traceID || s.EndTimeUnixNano <= s.StartTimeUnixNano {
					t.Errorf("a span is in another trace, or takes no time: %v", s)
				}
				if s.Name == "request east" || s.Name == "request west" {
					want = append(want, fmt.Sprintf("00-%s-%x-01", traceID, s.SpanId))
				}
			}
			if diff := cmp.Diff(slices.Sorted(slices.Values(want)), slices.Sorted(slices.Values(r.heard))); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestMessageWithoutAValidContextBeginsATrace(t *testing.T) {
	t.Parallel()
	r := newRig(t, true, "OTEL_SERVICE_NAME=front")
	r.Request("ask", "", "traceparent", "nonsense", "api-key", "SECRET-key")
	r.finish()
	if diff := cmp.Diff([]string{wholeTree}, r.tree("", "")); diff != "" || r.service != "front" {
		t.Errorf("the service %q has other spans:\n%s", r.service, diff)
	}
}

func TestUnsampledTraceIsCarriedButNotExported(t *testing.T) {
	t.Parallel()
	r := newRig(t, true)
	r.Request("ask", "", "traceparent", strings.TrimSuffix(sampled, "1")+"0")
	r.finish()
	if len(r.spans) > 0 || len(r.heard) != 3 || !strings.Contains(r.heard[0], traceID) || !strings.HasSuffix(r.heard[0], "-00") {
		t.Errorf("there are %d spans, and the shards heard %v", len(r.spans), r.heard)
	}
}

func TestWithoutAnExporterTheContextPassesUnchanged(t *testing.T) {
	t.Parallel()
	for _, r := range []*rig{newRig(t, false), newRig(t, true, "OTEL_SDK_DISABLED=true"), newRig(t, true, "OTEL_TRACES_EXPORTER=none")} {
		r.Request("ask", "", "TraceParent", sampled)
		r.finish()
		if len(r.spans) > 0 || !slices.Equal(r.heard, []string{sampled, sampled, sampled}) {
			t.Errorf("with %v there are %d spans, and the shards heard %v", r.Env, len(r.spans), r.heard)
		}
	}
}

func TestCollectorThatIsDownFailsNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t, false, "OTEL_EXPORTER_OTLP_ENDPOINT=http://"+natstest.FreeAddress(t))
	if answer := r.Request("ask", ""); answer.Header.Get("ReturnCode") != "0" {
		t.Errorf("the answer has %v", answer.Header)
	}
	r.Stop()
	r.Await("cannot export traces")
}

func TestWrongVariableGetsOneClearLine(t *testing.T) {
	t.Parallel()
	d := daemontest.New(t, nested)
	for variable, want := range map[string]string{
		"OTEL_EXPORTER_OTLP_PROTOCOL=grpc":           "write http/protobuf",
		"OTEL_TRACES_EXPORTER=zipkin":                "write otlp or none",
		"OTEL_EXPORTER_OTLP_ENDPOINT=localhost:4318": "is no HTTP URL",
	} {
		d.Env = []string{"OTEL_EXPORTER_OTLP_ENDPOINT=http://" + natstest.FreeAddress(t), variable}
		if output, status := d.Run("run", "flow.json"); status != 2 || strings.Count(output, "\n") != 1 || !strings.Contains(output, want) {
			t.Errorf("with %s it exits with %d:\n%s", variable, status, output)
		}
	}
}
