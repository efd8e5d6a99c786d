package httpio

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"

	et "qflow/internal/endpointtest"
	"qflow/node"
	"qflow/xqueue"
)

// An intake stands for a flow.
type intake func(*xqueue.Delivery)

func (in intake) Put(d *xqueue.Delivery)      { in(d) }
func (intake) Room() int                      { return 1 }
func (intake) Reject(*xqueue.Delivery, error) {}

func echo(d *xqueue.Delivery) {
	d.Source.Ended(xqueue.Result{Message: d.Message, Outcome: xqueue.Done})
}

type door struct {
	node.Receiver
	address string
}

func receiverAt(t testing.TB, env *node.Env, keys string, flow intake) door {
	settings := Classes()[1].NewReceiver()
	if err := et.Decode(settings, "{"+keys+"}"); err != nil {
		t.Fatal(err)
	}
	r, err := settings.Open(t.Context(), env, flow)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { r.Close() })
	return door{r, r.(*receiver).listener.Address().String()}
}

type response struct {
	status int
	header http.Header
	body   string
}

// post has the error as the body, if there was no response.
func (d door) post(ctx context.Context, target string, body io.Reader, headers ...string) response {
	request, _ := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+d.address+target, body)
	for _, header := range xqueue.Props(headers...) {
		request.Header.Set(header.Name, header.Value)
	}
	got, err := http.DefaultClient.Do(request)
	if err != nil {
		return response{body: err.Error()}
	}
	defer got.Body.Close()
	content, _ := io.ReadAll(got.Body)
	return response{got.StatusCode, got.Header, string(content)}
}

func (r response) want(t *testing.T, status int, text string) {
	t.Helper()
	if r.status != status || !strings.Contains(r.body, text) {
		t.Errorf("got %d %q, want %d %q", r.status, r.body, status, text)
	}
}

func TestRequestBecomesAMessage(t *testing.T) {
	got := make(chan xqueue.Message, 1)
	d := receiverAt(t, et.Env(t), `"Listen": 0, "Token": "t"`, func(d *xqueue.Delivery) { got <- d.Message; echo(d) })
	d.post(t.Context(), "/", nil).want(t, 401, "token")
	answer := d.post(t.Context(), "/a%20b?z=1&a=x+%C3%A9;&z=2&flag&&Qflow-Path=/admin", strings.NewReader("[1]"), "Authorization", "Bearer t", "traceparent", "00-1")
	want := et.Message("[1]", "z", "1", "a", "x é;", "z", "2", "flag", "", "traceparent", "00-1", methodProperty, "POST", pathProperty, "/a b")
	if diff := cmp.Diff(want, et.Next(t, got)); diff != "" {
		t.Error(diff)
	}
	if answer.want(t, 200, "[1]"); fmt.Sprint(answer.header["Z"], answer.header["Content-Type"]) != "[1 2] [application/json]" {
		t.Errorf("got %v", answer.header)
	}
}

func TestFailureIsAStatus(t *testing.T) {
	d := receiverAt(t, et.Env(t), `"Listen": 0`, func(d *xqueue.Delivery) { d.Source.Ended(d.Failed("RC", "-1", xqueue.ErrTimeout)) })
	answer := d.post(t.Context(), "/?fill="+strings.Repeat("x", maxAnswerHeaders-len("fill: \r\n")), strings.NewReader("asked"))
	if answer.want(t, 504, "asked"); answer.header.Get(xqueue.ErrorProperty) != "timeout" {
		t.Errorf("got %.100v", answer.header)
	}
}

func TestPropertiesCommandNoClient(t *testing.T) {
	d := receiverAt(t, et.Env(t), `"Listen": 0`, echo)
	query := "content-type=text/html&Set-Cookie=a&CONTENT-LENGTH=1&Access-Control-Allow-Origin=*&Refresh=0&v=a%0D%0AX:1&a+b=1&pad=+1&big=" + strings.Repeat("x", 20_000)
	answer := d.post(t.Context(), "/?ok=1&"+query, strings.NewReader("<script>alert(1)</script>"))
	answer.header.Del("Date")
	want := http.Header{
		"Ok": {"1"}, "Content-Type": {"application/xml"}, "Content-Length": {"25"},
		"X-Content-Type-Options": {"nosniff"}, "Content-Security-Policy": {"sandbox"},
		omittedHeader: {"content-type, Set-Cookie, CONTENT-LENGTH, Access-Control-Allow-Origin, Refresh, v, a+b, pad, big"},
	}
	if diff := cmp.Diff(want, answer.header); diff != "" {
		t.Error(diff)
	}
}

func TestBadRequestsNeverEnterTheFlow(t *testing.T) {
	env := et.Env(t)
	env.Budget = xqueue.NewBudget(1000)
	d := receiverAt(t, env, `"Listen": 0`, func(d *xqueue.Delivery) { t.Error("a message came"); echo(d) })
	d.post(t.Context(), "/?share=100%", nil).want(t, 400, `"share"`)
	d.post(t.Context(), "/", strings.NewReader("x"), "Content-Encoding", "gzip").want(t, 400, "uncompressed")
	d.post(t.Context(), "/", nil, "Origin", "https://other.example").want(t, 403, "another site")
	d.post(t.Context(), "/", bytes.NewReader(make([]byte, 2000))).want(t, 503, "--max-bytes")
	d.post(t.Context(), "/", bytes.NewReader(make([]byte, xqueue.MaxBody+1)), "Expect", "100-continue").want(t, 413, "64 MiB")
	et.Refuses(t, Classes()[1], map[string]string{
		`{}`:                         "lacks Listen",
		`{"Listen": "http://x"}`:     "write a port",
		`{"Listen": "0.0.0.0:8080"}`: "needs a token",
	})
}

type holder chan bool

func (h holder) Release(uint64) { h <- true }

func TestCallerThatLeavesCancelsItsMessage(t *testing.T) {
	events := make(holder, 2)
	d := receiverAt(t, et.Env(t), `"Listen": 0, "Concurrency": 1`, func(d *xqueue.Delivery) { events <- d.Hold(events, 0) })
	ctx, leave := context.WithCancel(t.Context())
	go d.post(ctx, "/", nil)
	et.Next(t, events)
	d.post(t.Context(), "/", nil).want(t, 503, "Concurrency")
	leave()
	et.Next(t, events)
}

func TestStopAnswersWhatIsInTheFlow(t *testing.T) {
	held, answers := make(chan *xqueue.Delivery, 1), make(chan response)
	d := receiverAt(t, et.Env(t), `"Listen": 0`, func(d *xqueue.Delivery) { held <- d })
	go func() { answers <- d.post(t.Context(), "/", strings.NewReader("early")) }()
	early := et.Next(t, held)
	if err := d.Stop(t.Context()); err != nil {
		t.Fatal(err)
	}
	d.post(t.Context(), "/", nil).want(t, 0, "refused")
	echo(early)
	d.Close()
	et.Next(t, answers).want(t, 200, "early")
}

// generation is a receiver whose flow must get nothing once stop has returned.
func generation(t *testing.T, env *node.Env, address string) (d door, stop func()) {
	var stopped atomic.Bool
	d = receiverAt(t, env, fmt.Sprintf(`"Listen": %q`, address), func(d *xqueue.Delivery) {
		if echo(d); stopped.Load() {
			t.Error("a stopped receiver put a message")
		}
	})
	return d, func() {
		err := d.Stop(t.Context())
		stopped.Store(true)
		if err := errors.Join(err, d.Close()); err != nil {
			t.Error(err)
		}
	}
}

func TestReloadLosesNoRequest(t *testing.T) {
	env := et.Env(t)
	first, stop := generation(t, env, "0")
	slowBody, upload := io.Pipe()
	slow := make(chan response)
	go func() { slow <- first.post(t.Context(), "/", slowBody) }()
	fmt.Fprint(upload, "before ")

	answered := make(chan bool)
	var callers sync.WaitGroup
	for range 4 {
		callers.Go(func() {
			for range 200 {
				first.post(t.Context(), "/", strings.NewReader("x")).want(t, 200, "x")
				answered <- true
			}
		})
	}
	for range 4 * 200 {
		et.Next(t, answered)
		_, stopNext := generation(t, env, first.address)
		stop()
		stop = stopNext
	}
	callers.Wait()
	fmt.Fprint(upload, "after")
	upload.Close()
	et.Next(t, slow).want(t, 200, "before after")
}
