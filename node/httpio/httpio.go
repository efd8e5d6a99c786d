// Package httpio has the HTTPPersister, which sends each message as an HTTP
// request, and the HTTPReceiver, which takes requests as messages.
package httpio

import (
	"net/http"
	"strings"
	"unicode/utf8"

	"qflow/internal/jsonpath"
	"qflow/internal/text"
	"qflow/node"
)

// Classes returns HTTPPersister and HTTPReceiver.
func Classes() []node.Class {
	return []node.Class{
		{Names: []string{"HTTPPersister"}, NewPersister: func() node.PersisterSettings { return new(persisterSettings) }},
		{Names: []string{"HTTPReceiver"}, NewReceiver: func() node.ReceiverSettings { return new(receiverSettings) }},
	}
}

// traceHeaders are those of W3C Trace Context, which pass as properties.
var traceHeaders = [...]struct{ property, header string }{
	{"traceparent", http.CanonicalHeaderKey("traceparent")},
	{"tracestate", http.CanonicalHeaderKey("tracestate")},
}

// contentType names the format of a body. It is never one that a browser would run.
func contentType(body []byte) string {
	content := strings.TrimSpace(text.View(body))
	switch {
	case (strings.HasPrefix(content, "{") || strings.HasPrefix(content, "[")) && jsonpath.Validate(content) == nil:
		return "application/json"
	case strings.HasPrefix(content, "<") && strings.HasSuffix(content, ">"):
		return "application/xml"
	case utf8.ValidString(content):
		return "text/plain; charset=utf-8"
	}
	return "application/octet-stream"
}
