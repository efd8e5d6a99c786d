package httpio

import (
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"

	et "qflow/internal/endpointtest"
	"qflow/internal/template"
	"qflow/xqueue"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func backEnd(t testing.TB, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func persisterAt(t testing.TB, uri, moreKeys string) *xqueue.Link {
	return et.Persister(t, Classes()[0], et.Env(t), fmt.Sprintf(`{"URI": %q, %s}`, uri, moreKeys))
}

func describe(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	fmt.Fprintf(w, "%s %s [%s] %s", r.Method, r.RequestURI, r.Header.Get("Content-Type"), body)
}

func TestMethodAndBody(t *testing.T) {
	base := backEnd(t, describe)
	for _, c := range []struct{ keys, body, want string }{
		{``, "", "GET / [] "},
		{``, `{"a": 1}`, `POST / [application/json] {"a": 1}`},
		{``, "<a/>", "POST / [application/xml] <a/>"},
		{``, "[x]", "POST / [text/plain; charset=utf-8] [x]"},
		{`"Method": "get"`, "unsent", "GET / [] "},
		{`"Method": "HEAD"`, "", ""},
		{`"Method": "put", "Headers": {"content-type": "text/csv"}`, "a,b", "PUT / [text/csv] a,b"},
	} {
		et.WantReply(t, et.Ask(t, persisterAt(t, base, c.keys), c.body), c.want)
	}
}

func TestValuesStayInTheirPlace(t *testing.T) {
	link := persisterAt(t, backEnd(t, describe)+"/a/##v##/z?q=##v##&r=1", ``)
	const escaped = "%40b%2Fc%3Fd%3D%26%23%20%2B%25%C3%A9"
	et.WantReply(t, et.Ask(t, link, "", "v", "@b/c?d=&# +%é"), "GET /a/"+escaped+"/z?q="+escaped+"&r=1 [] ")
	for _, value := range []string{"..", ".", "x/../..", `..\x`} {
		et.WantFault(t, et.Ask(t, link, "", "v", value), "-1", "change the path")
	}
	et.WantFault(t, et.Ask(t, link, ""), "-1", `"v"`)
}

func TestValueStaysInItsPlaceBesideUnescapedText(t *testing.T) {
	link := persisterAt(t, backEnd(t, describe)+`/name="G1 Old"/é/%2F/##v##?q=é |`, ``)
	et.WantReply(t, et.Ask(t, link, "", "v", "a/b"), "GET /name=%22G1%20Old%22/%C3%A9/%2F/a%2Fb?q=%C3%A9%20%7C [] ")
}

func FuzzURI(f *testing.F) {
	f.Add("http://h/a/##v##?q=##v##", "@x/../?#")
	f.Add("https://u:p@h:1?##v##", "/")
	f.Add("http://h/%##v##", "2e")
	f.Add("http://h/.##v##", ".")
	f.Add("http://h/a b/##v##", "c/d")
	f.Fuzz(func(t *testing.T, source, value string) {
		u, err := parseURI(source)
		if err != nil {
			return
		}
		shape := func(value string) string {
			filled, err := u.fill(&template.Scope{Message: et.Message("", "v", value)})
			if err != nil {
				return "" // a value that is refused changes nothing
			}
			parsed, err := url.Parse(filled)
			if err != nil {
				t.Fatal(err)
			}
			return fmt.Sprint(parsed.Scheme, parsed.User, parsed.Host, parsed.Fragment, strings.Count(parsed.RequestURI(), "/"), strings.Count(filled, "&"))
		}
		if got, want := shape(value), shape("x"); got != "" && want != "" && got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	})
}

func TestHeaders(t *testing.T) {
	base := backEnd(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header()["X-Total"], w.Header()["Etag"] = []string{"1", "2"}, []string{"e"}
		fmt.Fprintln(w, r.Host, r.Header["X-User"], r.Header["Traceparent"], r.Header["User"])
	})
	link := persisterAt(t, base, `"Headers": {"X-User": "s3cret ##user##", "host": "api"}, "ResponseProperty": {"x-total": "total", "ETag": ""}`)
	result := et.Ask(t, link, "", "user", "ann", "TraceParent", "00-1")
	et.WantReply(t, result, "api [s3cret ann] [00-1] []\n")
	if diff := cmp.Diff(xqueue.Props("total", "1", "total", "2", "ETag", "e", et.RCField, "0"), result.Properties); diff != "" {
		t.Error(diff)
	}
	et.WantFault(t, et.Ask(t, link, "", "user", "a\r\nX-Admin: 1"), "-1", "header X-User")
	if got := et.Ask(t, persisterAt(t, base, `"ResponseProperty": ["etag"]`), ""); got.Properties.Get("etag") != "e" {
		t.Errorf("got %q", got.Properties)
	}
}

func TestFaultsLeakNoSecret(t *testing.T) {
	raw := func(response string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			conn, _, _ := http.NewResponseController(w).Hijack()
			fmt.Fprint(conn, response)
			conn.Close()
		}
	}
	flood := func(to io.Writer) {
		for chunk, err := make([]byte, 1<<20), error(nil); err == nil; {
			_, err = to.Write(chunk)
		}
	}
	for _, c := range []struct {
		handler     http.HandlerFunc
		code, cause string
	}{
		{raw("HTTP/1.1 500 s3cret\r\n\r\ns3cret"), "500", "HTTP 500 Internal Server Error"},
		{raw("HTTP/1.1 000 None\r\n\r\n"), "-1", "HTTP 0"},
		{raw("GET /?key=s3cret HTTP/1.1\r\n\r\n"), "-1", "malformed"},
		{raw(""), "-1", "closed the connection"},
		{raw("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\ncut"), "-1", "closed the connection"},
		{raw("HTTP/1.1 200 OK\r\nContent-Length: 99999999999\r\n\r\n"), "-1", "too large"},
		{func(w http.ResponseWriter, _ *http.Request) { flood(w) }, "-1", "too large"},
		{func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Encoding", "gzip")
			zipped, _ := gzip.NewWriterLevel(w, gzip.NoCompression)
			flood(zipped)
		}, "-1", "too large"},
	} {
		uri := strings.Replace(backEnd(t, c.handler), "//", "//s3cret:s3cret@", 1) + "/s3cret?key=s3cret"
		et.WantFault(t, et.Ask(t, persisterAt(t, uri, ``), ""), c.code, c.cause)
	}
	down := httptest.NewTLSServer(http.NotFoundHandler())
	link := persisterAt(t, down.URL+"?key=s3cret", ``)
	et.WantFault(t, et.Ask(t, link, ""), "-1", "certificate")
	down.Close()
	et.WantFault(t, et.Ask(t, link, ""), "-1", "refused")
}

func TestRedirects(t *testing.T) {
	elsewhere := backEnd(t, func(http.ResponseWriter, *http.Request) { t.Error("a redirect led to another server") })
	link := persisterAt(t, backEnd(t, func(w http.ResponseWriter, r *http.Request) {
		if status, err := strconv.Atoi(r.URL.Query().Get("status")); err == nil {
			http.Redirect(w, r, strings.Replace(r.URL.Query().Get("to"), "itself", r.RequestURI, 1), status)
		} else {
			describe(w, r)
		}
	})+"/?status=##status##&to=##to##", ``)
	ask := func(body, status, to string) xqueue.Result { return et.Ask(t, link, body, "status", status, "to", to) }
	et.WantReply(t, ask("", "302", "/new"), "GET /new [] ")
	et.WantReply(t, ask("[]", "307", "/new"), "POST /new [application/json] []")
	et.WantReply(t, ask("[]", "303", "/new"), "GET /new [] ")
	et.WantFault(t, ask("[]", "301", "/new"), "301", "not followed")
	et.WantFault(t, ask("", "302", elsewhere), "302", "not followed")
	et.WantFault(t, ask("", "308", "itself"), "308", "not followed")
}

func TestCancellingClosesTheRequestAndFreesItsSlot(t *testing.T) {
	events := make(chan string, 3)
	link := persisterAt(t, backEnd(t, func(_ http.ResponseWriter, r *http.Request) {
		if events <- r.URL.Path; r.URL.Path == "/hang" {
			<-r.Context().Done()
		}
	})+"/##p##", `"Concurrency": 1`)
	hanging, unsent := &xqueue.Delivery{Message: et.Message("", "p", "hang")}, &xqueue.Delivery{Message: et.Message("", "p", "unsent")}
	et.Send(link, hanging)
	et.Send(link, unsent)
	waiting := et.Send(link, &xqueue.Delivery{Message: et.Message("", "p", "next")})
	et.Next(t, events)
	unsent.Cancel()
	hanging.Cancel()
	et.WantReply(t, et.Next(t, waiting), "")
	if got := et.Next(t, events); got != "/next" {
		t.Errorf("the server got %s", got)
	}
}

func TestPersisterRefusals(t *testing.T) {
	et.Refuses(t, Classes()[0], map[string]string{
		`{"URI": "http://##host##/s3cret"}`:                       "cannot choose the host",
		`{"URI": "http://h##path##"}`:                             "cannot choose the host",
		`{"URI": "##url##"}`:                                      "cannot choose the host",
		`{"URI": "ftp://u:s3cret@h/"}`:                            "http://host:port/path",
		`{"URI": "http://u:s3cret%@h/"}`:                          "% escapes",
		`{"URI": "http://h/%##v##00"}`:                            "% escapes",
		`{"URI": "http://h/##s3cret"}`:                            "not closed",
		`{"URI": "http://h/a#b"}`:                                 "%23",
		`{"URI": "http://h", "Method": "PSOT"}`:                   "POST",
		`{"URI": "http://h", "Headers": {"Key: s3cret": ""}}`:     "a colon",
		`{"URI": "http://h", "Headers": {"Key": "s3cret\nmore"}}`: "line break",
		`{"URI": "http://h", "Headers": {"Key": "##s3cret"}}`:     "not closed",
		`{"URI": "http://h", "Headers": {"Host": "##h##"}}`:       "cannot choose the Host",
	})
}
