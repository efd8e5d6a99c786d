package httpio

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"

	"qflow/internal/bounded"
	"qflow/internal/config"
	"qflow/internal/listen"
	"qflow/node"
	"qflow/xqueue"
)

// The properties that tell rules how a message was asked for.
const (
	methodProperty = xqueue.ReservedPrefix + "Method"
	pathProperty   = xqueue.ReservedPrefix + "Path"
)

type receiverSettings struct {
	listen      listen.Settings
	concurrency int
}

func (s *receiverSettings) Declare(k *config.Keys) {
	var address config.At[listen.Address]
	config.Key(k, "Listen", &address, config.Located(config.Scalar(listen.ParseAddress, "integer")),
		`A port on loopback, or a host and a port, such as "0.0.0.0:8080".`).Required()
	config.Key(k, "Token", &s.listen.Token, config.String, "What callers must send as a bearer token. It is required beyond loopback.").Secret()
	config.Key(k, "Hosts", &s.listen.Hosts, config.OneOrList(config.Name), "More host names that callers may use, such as that of a proxy or a service.")
	config.Key(k, "Concurrency", &s.concurrency, config.Count, "How many requests may be in progress at once. The next is answered with 503.").Default("16384")
	k.Check(func(d *config.Decoder, _ config.Pos) {
		s.listen.Address = address.Value
		if err := address.Value.CheckToken(s.listen.Token); address.Set && err != nil {
			d.Errorf(address.Pos, "Listen: %v (the key is Token)", err)
		}
	})
}

func (*receiverSettings) Traits() node.Traits { return node.Traits{} }

type receiver struct {
	intake      node.Intake
	budget      *xqueue.Budget
	listener    *listen.Listener
	concurrency int64
	inProgress  atomic.Int64

	// mu is read-held while a message is put into the flow.
	mu      sync.RWMutex
	stopped bool
}

func (s *receiverSettings) Open(_ context.Context, env *node.Env, intake node.Intake) (node.Receiver, error) {
	r := &receiver{intake: intake, budget: env.Budget, concurrency: int64(s.concurrency)}
	settings := s.listen
	settings.Owner, settings.Log = "the flow in "+env.Dir, env.Log
	var err error
	if r.listener, err = listen.Open(settings, r); err != nil {
		return nil, err
	}
	env.Log.Info("listening", "receiver", env.Name, "url", "http://"+r.listener.Address().String())
	return r, nil
}

// Stop waits for no caller: one that is still sending its body is passed on.
func (r *receiver) Stop(context.Context) error {
	r.listener.Stop()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stopped = true
	return nil
}

func (r *receiver) Close() error { return r.listener.Close() }

// A call is a request's delivery, and the way back to its handler.
type call struct {
	xqueue.Delivery
	ended chan xqueue.Result
}

func (c *call) Ended(result xqueue.Result) {
	select {
	case c.ended <- result:
	default:
	}
}

func (*call) Identity() (string, int) { return "", 1 }

func (r *receiver) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	defer r.inProgress.Add(-1)
	if r.inProgress.Add(1) > r.concurrency {
		refuse(w, fmt.Errorf("%w: %d requests are in progress, which is the receiver's Concurrency", xqueue.ErrOverload, r.concurrency))
		return
	}
	message, err := r.read(request)
	if err != nil {
		refuse(w, err)
		return
	}
	c := &call{ended: make(chan xqueue.Result, 1)}
	c.Message, c.Source = message, c
	if !r.put(&c.Delivery) {
		request.Body = io.NopCloser(bytes.NewReader(message.Body))
		r.listener.Pass(w, request)
		return
	}
	select {
	case result := <-c.ended:
		answer(w, result)
	case <-request.Context().Done():
		c.Cancel()
		// Returning would answer 200 to a caller that has only closed its sending side.
		panic(http.ErrAbortHandler)
	}
}

func (r *receiver) put(d *xqueue.Delivery) bool {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if !r.stopped {
		r.intake.Put(d)
	}
	return !r.stopped
}

func (r *receiver) read(request *http.Request) (m xqueue.Message, err error) {
	if encoding := request.Header.Get("Content-Encoding"); encoding != "" && encoding != "identity" {
		return m, errors.New("a body with a Content-Encoding is not read: send it uncompressed")
	}
	if m.Properties, err = propertiesOf(request); err != nil || request.ContentLength == 0 {
		return m, err
	}
	if m.Body, err = bounded.Read(request.Body, request.ContentLength, r.budget); err != nil {
		return m, fmt.Errorf("reading the request: %w", err)
	}
	return m, nil
}

// propertiesOf keeps the order of the query, which [url.ParseQuery] would lose.
func propertiesOf(request *http.Request) (xqueue.Properties, error) {
	query := request.URL.RawQuery
	props := make(xqueue.Properties, 0, strings.Count(query, "&")+3)
	for parameter := range strings.SplitSeq(query, "&") {
		escapedName, escapedValue, _ := strings.Cut(parameter, "=")
		name, nameErr := url.QueryUnescape(escapedName)
		value, valueErr := url.QueryUnescape(escapedValue)
		if nameErr != nil || valueErr != nil {
			return nil, fmt.Errorf("the parameter %.100q has a broken %% escape: write a percent sign as %%25", escapedName)
		}
		if name != "" && !xqueue.IsReserved(name) {
			props = append(props, xqueue.Property{Name: name, Value: value})
		}
	}
	for _, trace := range traceHeaders {
		if values := request.Header[trace.header]; len(values) > 0 {
			props = append(props, xqueue.Property{Name: trace.property, Value: strings.Join(values, ",")})
		}
	}
	return append(props, xqueue.Property{Name: methodProperty, Value: request.Method}, xqueue.Property{Name: pathProperty, Value: request.URL.Path}), nil
}
