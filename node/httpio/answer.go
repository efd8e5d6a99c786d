package httpio

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"qflow/xqueue"
)

const (
	// omittedHeader names the properties that the response could not carry.
	omittedHeader = xqueue.ReservedPrefix + "Omitted"
	// maxAnswerHeaders bounds the bytes of users' properties in a response, so
	// that clients, some of which stop at 16 KiB, can read it.
	maxAnswerHeaders = 12 << 10
	writeTimeout     = time.Minute
)

// A body may be a caller's own text, which no browser must take for a page.
var noSniff, sandbox = []string{"nosniff"}, []string{"sandbox"}

// answer writes a message as it ended.
func answer(w http.ResponseWriter, result xqueue.Result) {
	header := w.Header()
	setProperties(header, result.Properties)
	header["Content-Type"] = []string{contentType(result.Body)}
	header["Content-Length"] = []string{strconv.Itoa(len(result.Body))}
	header["X-Content-Type-Options"], header["Content-Security-Policy"] = noSniff, sandbox
	// These fail only for a caller that has gone.
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(writeTimeout))
	success := http.StatusOK
	if _, receipt := result.Properties.Lookup(xqueue.JobProperty); receipt {
		success = http.StatusAccepted
	}
	w.WriteHeader(cmp.Or(int(result.Status), success))
	_, _ = w.Write(result.Body)
}

// refuse answers a request that never became a message.
func refuse(w http.ResponseWriter, cause error) {
	result := xqueue.Message{Body: []byte(cause.Error() + "\n")}.Failed(xqueue.DefaultRCField, xqueue.LocalCode, cause)
	if result.Status == xqueue.StatusFailed {
		result.Status = http.StatusBadRequest
	}
	answer(w, result)
}

// setProperties makes headers of the properties, in their own letter case.
func setProperties(header http.Header, props xqueue.Properties) {
	const mostNamed = 20
	var omitted []string
	room := maxAnswerHeaders
	for _, p := range props {
		if p.Name == methodProperty || p.Name == pathProperty {
			continue
		}
		size := len(p.Name) + len(p.Value) + len(": \r\n")
		// How the message ended must get through, however full the rest is.
		fits := size <= room || p.Name == xqueue.ErrorProperty && size < maxAnswerHeaders/4 || p.Name == xqueue.RepliesProperty && size < 64
		switch {
		case fits && carries(p):
			header[p.Name] = append(header[p.Name], p.Value)
			room -= size
		case len(omitted) < mostNamed:
			omitted = append(omitted, url.QueryEscape(p.Name[:min(len(p.Name), 40)]))
		}
	}
	if omitted != nil {
		header[omittedHeader] = []string{strings.Join(omitted, ", ")}
	}
}

// carries reports whether a header holds a property unchanged, and as mere text.
func carries(p xqueue.Property) bool {
	return httpguts.ValidHeaderFieldName(p.Name) && httpguts.ValidHeaderFieldValue(p.Value) &&
		strings.Trim(p.Value, " \t") == p.Value && !commands(p.Name)
}

// Browsers, clients and proxies obey these headers, and callers choose the
// names of properties.
var (
	commandPrefixes = []string{"access-control-", "content-", "cross-origin-", "proxy-", "sec-", "set-", "x-accel-", "x-content-", "x-lighttpd-"}
	commandHeaders  = []string{
		"alt-svc", "cache-control", "cdn-cache-control", "clear-site-data", "connection", "expires", "keep-alive", "link",
		"location", "nel", "refresh", "report-to", "reporting-endpoints", "service-worker-allowed", "strict-transport-security",
		"surrogate-control", "trailer", "transfer-encoding", "upgrade", "www-authenticate", "x-sendfile",
	}
)

func commands(name string) bool {
	name = strings.ToLower(name)
	return slices.Contains(commandHeaders, name) ||
		slices.ContainsFunc(commandPrefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}
