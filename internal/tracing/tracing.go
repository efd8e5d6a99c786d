// Package tracing exports messages and their attempts as spans, by
// OpenTelemetry's protocol, and carries W3C trace context through a flow.
package tracing

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"strings"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	"golang.org/x/time/rate"

	"qflow/internal/secret"
)

// A Tracer makes spans and exports them.
type Tracer struct {
	provider *sdk.TracerProvider
	tracer   trace.Tracer
}

// FromEnvironment returns a tracer set up by the OTEL_* variables, or nil if
// they ask for no traces.
func FromEnvironment(ctx context.Context, flowName, version string, log *slog.Logger) (*Tracer, error) {
	if wanted, err := wanted(); !wanted {
		return nil, err
	}
	complaints := &rate.Sometimes{Interval: time.Minute}
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) {
		complaints.Do(func() { log.Warn("cannot export traces", "cause", secret.MaskFields(err.Error())) })
	}))
	exporter, err := otlptracehttp.New(ctx)
	if err != nil {
		return nil, err
	}
	service, err := resource.New(ctx, resource.WithTelemetrySDK(), resource.WithHost(),
		resource.WithAttributes(attribute.String("service.name", flowName), attribute.String("service.version", version)),
		resource.WithFromEnv())
	if err != nil {
		return nil, fmt.Errorf("OTEL_RESOURCE_ATTRIBUTES: %w", err)
	}
	var batching []sdk.BatchSpanProcessorOption
	if os.Getenv("OTEL_BSP_MAX_QUEUE_SIZE") == "" { // a split's spans come all at once
		batching = append(batching, sdk.WithMaxQueueSize(1<<15))
	}
	provider := sdk.NewTracerProvider(sdk.WithBatcher(exporter, batching...), sdk.WithResource(service), sdk.WithIDGenerator(ids{}))
	return &Tracer{provider, provider.Tracer("qflow")}, nil
}

func wanted() (bool, error) {
	setting := func(name string) string { return strings.ToLower(strings.TrimSpace(os.Getenv(name))) }
	otlp := func(name string) string {
		return cmp.Or(setting("OTEL_EXPORTER_OTLP_TRACES_"+name), setting("OTEL_EXPORTER_OTLP_"+name))
	}
	exporter, endpoint, protocol := setting("OTEL_TRACES_EXPORTER"), otlp("ENDPOINT"), otlp("PROTOCOL")
	address, err := url.Parse(endpoint)
	switch {
	case setting("OTEL_SDK_DISABLED") == "true" || exporter == "none" || exporter+endpoint == "":
		return false, nil
	case exporter != "" && exporter != "otlp":
		return false, fmt.Errorf("OTEL_TRACES_EXPORTER is %q: write otlp or none", exporter)
	case protocol == "grpc":
		return false, fmt.Errorf("OTEL_EXPORTER_OTLP_PROTOCOL is %s: write http/protobuf, and give the collector's HTTP port, usually 4318", protocol)
	case endpoint != "" && (err != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https"):
		return false, fmt.Errorf("OTEL_EXPORTER_OTLP_ENDPOINT is no HTTP URL: write it as in %s", "http://localhost:4318")
	}
	return true, nil
}

// Close exports the spans that are left. A collector that is down holds it up
// only briefly, and is no error of the flow's.
func (t *Tracer) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	if err := t.provider.Shutdown(ctx); err != nil {
		otel.Handle(err)
	}
}
