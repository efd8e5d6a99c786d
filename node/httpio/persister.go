package httpio

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"qflow/internal/bounded"
	"qflow/internal/config"
	"qflow/internal/pool"
	"qflow/internal/template"
	"qflow/node"
	"qflow/xqueue"
)

const (
	maxRedirects       = 10
	maxResponseHeaders = 1 << 20 // bytes
)

type persisterSettings struct {
	uri     uri
	method  string
	headers []config.Entry[*template.Template]
	// copied maps the headers of a response to properties.
	copied      []config.Entry[string]
	concurrency int
}

// copiedType is a map of headers to properties, or headers that keep their names.
var copiedType = config.Either(config.ObjectKind, config.Map(config.String),
	config.OneOrList(config.Convert(config.Name, func(name string) config.Entry[string] { return config.Entry[string]{Name: name} })))

func (s *persisterSettings) Declare(k *config.Keys) {
	config.Key(k, "URI", &s.uri, config.Scalar(parseURI), "Where to send the request. Its path and query are a template.").Required().Secret()
	config.Key(k, "Method", &s.method, config.Enum("GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS"),
		"The method; by default POST for a message with a body, else GET.")
	headers := config.Key(k, "Headers", &s.headers, config.Map(config.Scalar(parseHeader, "number", "boolean")),
		"The headers of the request, by name. Each value is a template.").Secret()
	config.Key(k, "ResponseProperty", &s.copied, copiedType,
		"The headers of the response that become properties: a list, or a map from header to property.")
	config.Key(k, "Concurrency", &s.concurrency, config.Count, "How many requests may be open at once.").Default("64")
	k.Check(func(d *config.Decoder, _ config.Pos) {
		for _, header := range s.headers {
			if _, constant := header.Value.Constant(); !constant && strings.EqualFold(header.Name, "Host") {
				d.Errorf(headers.Pos(), "Headers: a message cannot choose the Host: use a link for each host")
			} else if !httpguts.ValidHeaderFieldName(header.Name) {
				d.Errorf(headers.Pos(), "Headers: a name has a space, a colon or the like: write each header as \"Name\": \"value\"")
			}
		}
	})
}

// parseHeader quotes nothing in its errors, since a header may be a secret.
func parseHeader(source string) (*template.Template, error) {
	if source = strings.TrimSpace(source); !httpguts.ValidHeaderFieldValue(source) {
		return nil, errors.New("a header cannot hold a line break or a control character: remove it")
	}
	t, err := template.Parse(source)
	if err != nil {
		return nil, errors.New("a field is not closed or has no name: write it as ##name##, or #### for a literal ##")
	}
	return t, nil
}

func (*persisterSettings) Traits() node.Traits { return node.Traits{} }

type persister struct {
	*persisterSettings
	*pool.Pool
	client http.Client
	budget *xqueue.Budget
}

func (s *persisterSettings) Open(_ context.Context, env *node.Env) (node.Persister, error) {
	transport := newTransport()
	transport.MaxIdleConnsPerHost = s.concurrency
	p := &persister{persisterSettings: s, client: http.Client{Transport: transport, CheckRedirect: checkRedirect}, budget: env.Budget}
	p.Pool = pool.New(s.concurrency, p.handle)
	return p, nil
}

func newTransport() *http.Transport {
	return &http.Transport{
		Proxy:                  http.ProxyFromEnvironment,
		DialContext:            (&net.Dialer{Timeout: 30 * time.Second}).DialContext,
		ForceAttemptHTTP2:      true,
		HTTP2:                  &http.HTTP2Config{SendPingTimeout: 30 * time.Second},
		TLSHandshakeTimeout:    10 * time.Second,
		IdleConnTimeout:        90 * time.Second,
		MaxResponseHeaderBytes: maxResponseHeaders,
	}
}

func (p *persister) Close() error {
	defer p.client.CloseIdleConnections()
	return p.Pool.Close()
}

func (p *persister) handle(ctx context.Context, d *xqueue.Delivery) {
	switch reply, err := p.exchange(ctx, d.Message, d.Via.RCField); {
	case ctx.Err() != nil: // nobody waits any longer
	case err != nil:
		d.Fail(xqueue.LocalCode, err)
	default:
		d.Answer(reply)
	}
}

func (p *persister) exchange(ctx context.Context, m xqueue.Message, rcField string) (reply xqueue.Message, err error) {
	request, err := p.request(ctx, m)
	if err != nil {
		return reply, err
	}
	response, err := p.client.Do(request)
	if err != nil {
		return reply, withoutSecrets(err)
	}
	defer response.Body.Close()
	if response.Body != http.NoBody {
		if reply.Body, err = bounded.Read(response.Body, response.ContentLength, p.budget); err != nil {
			return xqueue.Message{}, fmt.Errorf("reading the response: %w", withoutSecrets(err))
		}
	}
	for _, header := range p.copied {
		for _, value := range response.Header.Values(header.Name) {
			reply.Properties = append(reply.Properties, xqueue.Property{Name: cmp.Or(header.Value, header.Name), Value: value})
		}
	}
	if response.StatusCode/100 != 2 {
		// A status of 000 must not read as success.
		return reply.Failed(rcField, strconv.Itoa(cmp.Or(response.StatusCode, -1)), statusError(response)).Message, nil
	}
	// A header that is mapped to the return code comes first, and so decides.
	reply.Properties = append(reply.Properties, xqueue.Property{Name: rcField, Value: "0"})
	return reply, nil
}

func (p *persister) request(ctx context.Context, m xqueue.Message) (*http.Request, error) {
	scope := &template.Scope{Message: m}
	address, err := p.uri.fill(scope)
	if err != nil {
		return nil, fmt.Errorf("URI: %w", err)
	}
	method, body := p.method, m.Body
	switch {
	case method == "" && len(body) > 0:
		method = http.MethodPost
	case method == "", method == http.MethodGet, method == http.MethodHead:
		body = nil
	}
	request, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body))
	if err != nil {
		return nil, withoutSecrets(err)
	}
	copyTrace(request.Header, m.Properties)
	for _, header := range p.headers {
		value, err := header.Value.Render(scope)
		if err != nil {
			return nil, fmt.Errorf("header %s: %w", header.Name, err)
		} else if !httpguts.ValidHeaderFieldValue(value) {
			return nil, fmt.Errorf("header %s: its value has a line break or a control character", header.Name)
		}
		request.Header.Set(header.Name, value)
	}
	request.Host = cmp.Or(request.Header.Get("Host"), request.Host)
	if len(body) > 0 && request.Header["Content-Type"] == nil {
		request.Header["Content-Type"] = []string{contentType(body)}
	}
	return request, nil
}

func copyTrace(to http.Header, from xqueue.Properties) {
	for _, prop := range from {
		for _, trace := range traceHeaders {
			if strings.EqualFold(prop.Name, trace.property) && to[trace.header] == nil && httpguts.ValidHeaderFieldValue(prop.Value) {
				to[trace.header] = []string{prop.Value}
			}
		}
	}
}

// checkRedirect follows a redirect to the same server, or from its HTTP to its
// HTTPS. It follows none that would turn a POST into a GET unasked, losing the
// body. Where it stops, the redirect itself is the response.
func checkRedirect(next *http.Request, via []*http.Request) error {
	last := via[len(via)-1]
	from, to := last.URL, next.URL
	sameServer := to.Scheme == from.Scheme && strings.EqualFold(to.Host, from.Host)
	upgrade := to.Scheme == "https" && to.Port() == "" && from.Port() == "" && strings.EqualFold(to.Hostname(), from.Hostname())
	keepsMeaning := next.Method == last.Method || next.Response.StatusCode == http.StatusSeeOther
	if !sameServer && !upgrade || !keepsMeaning || len(via) > maxRedirects {
		return http.ErrUseLastResponse
	}
	if to.User == nil {
		to.User = from.User
	}
	return nil
}

// statusError has none of the server's own words, which may repeat the request's secrets.
func statusError(response *http.Response) error {
	status := strings.TrimSpace(fmt.Sprintf("HTTP %d %s", response.StatusCode, http.StatusText(response.StatusCode)))
	if response.StatusCode/100 == 3 && response.Header.Get("Location") != "" {
		return fmt.Errorf("%s: a redirect to another host, to another method or in a loop is not followed; set URI to its target", status)
	}
	return errors.New(status)
}

var quoted = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)

// withoutSecrets drops the address from an error of net/http, and whatever it
// quotes of the exchange.
func withoutSecrets(err error) error {
	if wrapper, ok := errors.AsType[*url.Error](err); ok {
		err = wrapper.Err
	}
	switch {
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("the server closed the connection before the response was whole")
	case quoted.MatchString(err.Error()):
		return errors.New(quoted.ReplaceAllLiteralString(err.Error(), `"..."`))
	}
	return err
}
