package scenario

import "testing"

func TestXMLIsComparedInTheEncodingThatTheEngineReads(t *testing.T) {
	const declared = `<?xml version="1.0" encoding="ISO-8859-1"?>`
	want, err := canonicalXML([]byte("<a>é</a>"))
	if err != nil {
		t.Fatal(err)
	}
	for name, body := range map[string]string{
		"Latin-1":                    declared + "<a>\xE9</a>",
		"a mark beats a declaration": "\uFEFF" + declared + "<a>é</a>",
		"UTF-16":                     "\xFF\xFE<\x00a\x00>\x00\xE9\x00<\x00/\x00a\x00>\x00",
		"version 1.1":                `<?xml version="1.1"?><a>é</a>`,
		"a DOCTYPE and a comment":    "<!-- c -->\n<!DOCTYPE a>\n<a>é</a>\n",
	} {
		if got, err := canonicalXML([]byte(body)); got != want || err != nil {
			t.Errorf("%s: got %q, %v; want %q", name, got, err, want)
		}
	}
}
