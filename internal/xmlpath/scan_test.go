package xmlpath

import (
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/japanese"
	"golang.org/x/text/encoding/unicode"

	"qflow/xqueue"
)

var wellFormed = []string{
	`<a/>`,
	"\uFEFF\r\n<?xml version='1.0' encoding='utf-8' standalone='yes' ?>\r\n<a\r\n></a\r\n>\r\n",
	`<?xml version="1.1"?><?xml-stylesheet href="a"?><!-- c --><a><?p?><!----></a><!-- - --><?p >?>`,
	`<a b='">' c = "'&lt;&#x41;&#66;" >]] > ]>&amp;&quot;&apos;&gt;<![CDATA[<&]]]]><![CDATA[]]></a>`,
	"<é·-.1 ü='ö'>日本語\t😀\uFFFD\u0085\x7f</é·-.1>",
	`<p:a p:x="1" x="1" xmlns:p="u" xml:lang="en"><b xmlns="v"><c xmlns=""/></b><p:a xmlns:p="w"/></p:a>`,
	`<a xmlns:p="u" xmlns:q="v" p:x="1" q:x="1" p="1"/>`,
	`<!DOCTYPE a SYSTEM "absent>.dtd"><a/>`,
	`<!DOCTYPE a [<!ENTITY e "]>"> <!-- ' ]> --> <?p " ?> <!ELEMENT a ANY> %p; ]><a/>`,
	"<a><![CDATA[x\r\ny]]><![CDATA[&amp;]]>\r<b c='1\t2&#9;3\r\n4'/>&#13;</a>",
	`<seven77><eight888><a_name_of_more_than_sixteen_bytes>text of more than sixteen bytes</a_name_of_more_than_sixteen_bytes></eight888></seven77>`,
}

var illFormed = map[string]string{
	``:                         "ends before the root",
	`{"a":1}`:                  "want the root element, not '{'",
	`<`:                        "ends before a name",
	`</a>`:                     "want a name",
	`<1/>`:                     "want a name",
	`<a`:                       "ends before >",
	`<a/`:                      "want >",
	`<a:b:c xmlns:a="u"/>`:     "not ':'",
	`<a><b>`:                   "ends before </b>",
	`<a></a`:                   "ends before >",
	`<a></`:                    "want </a>",
	"<a>\n é<b></a>":           "line 2, column 6: want </b>, not </a>",
	`<a></ab>`:                 "want </a>, not </ab>",
	`<ab></a>`:                 "want </ab>, not </a>",
	`<a/><b/>`:                 "more after the end of the root element <a>",
	`<a></a>x`:                 "more after",
	`<a/><![CDATA[x]]>`:        "more after",
	`<a b/>`:                   "want =",
	`<a b=1/>`:                 "a value in quotes",
	`<a b="1"c="2"/>`:          "a space",
	`<a b="<"/>`:               "closing quote",
	`<a b="1`:                  "closing quote",
	`<a b="1" b='2'/>`:         "b is given twice",
	`<a xmlns="u" xmlns="u"/>`: "xmlns is given twice",
	`<a xmlns:p="u" xmlns:q="u" p:x="" q:x=""/>`:                                           "x is given twice",
	`<a z="" a="" b="" c="" d="" e="" f="" g="" h="" i="" j="" k="" l="" m="" n="" z=""/>`: "z is given twice",
	`<p:a/>`:                        "prefix p is not declared by an xmlns:p",
	`<a p:x="1"/>`:                  "prefix p is not declared",
	`<a><b xmlns:p="u"/><p:c/></a>`: "prefix p is not declared",
	`<a xmlns:p=""/>`:               "empty namespace",
	`<a xmlns:xml="u"/>`:            "reserved",
	`<a>R&D</a>`:                    "&amp;",
	`<a>&`:                          "&amp;",
	`<a>&#`:                         "no character",
	`<a>&#x`:                        "no character",
	`<a b="&nbsp;"/>`:               "&nbsp; is not",
	`<!DOCTYPE a [<!ENTITY e SYSTEM "e.txt">]><a>&e;</a>`: "no DTD is read",
	`<a>&#0;</a>`:                            "no character",
	`<a>&#xD800;</a>`:                        "no character",
	`<a>&#x110000;</a>`:                      "no character",
	`<a>&#-65;</a>`:                          "no character",
	`<a>]]></a>`:                             "]]>",
	"<a>\x01</a>":                            "U+0001",
	"<a b='\x00'/>":                          "U+0000",
	"<a><![CDATA[\x1b]]></a>":                "U+001B",
	"<a>\uFFFE</a>":                          "U+FFFE",
	"<a>Z\xFCrich</a>":                       "0xFC is not UTF-8",
	"<a><!--\xED\xA0\x80--></a>":             "not UTF-8",
	`<a><!-- -- --></a>`:                     "after --",
	`<a><!-- </a>`:                           "ends before --",
	`<a><![CDATA[</a>`:                       "ends before ]]>",
	`<a><!DOCTYPE a></a>`:                    "after <!",
	`<!DOCTYPE a><!DOCTYPE a><a/>`:           "want a name",
	`<!DOCTYPE a [<a/>`:                      "out of place",
	`<!DOCTYPE a "><a/>`:                     "ends before",
	`<a><?xml version="1.0"?></a>`:           "very start",
	`<a><?p</a>`:                             "a space or ?>",
	`<?xml encoding="UTF-8"?><a/>`:           "declaration",
	`<?xml version="2.0"?><a/>`:              "declaration",
	`<?xml version="1.0" encoding="x"?><a/>`: `"x", which is not known`,
	"<?xml version='1.0' encoding='US-ASCII'?><a>\xFC</a>": "not US-ASCII",
	"\xFF\xFE<\x00a\x00>\x00\x00\xD8<\x00/\x00a\x00>\x00":  "not UTF-16",
}

func TestWellFormed(t *testing.T) {
	for _, body := range wellFormed {
		if err := Validate([]byte(body)); err != nil {
			t.Errorf("%q: %v", body, err)
		}
	}
}

func TestIllFormed(t *testing.T) {
	for body, want := range illFormed {
		// The padding moves each fault out of the last bytes, which are read another way.
		bodies := []string{body}
		if strings.HasPrefix(body, "<a") && strings.HasSuffix(body, ">") {
			bodies = append(bodies, body+strings.Repeat(" ", 32))
		}
		for _, body := range bodies {
			if err := Validate([]byte(body)); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%q: got %v, want %q", body, err, want)
			}
		}
	}
}

func TestLimits(t *testing.T) {
	nested := func(n int) string { return strings.Repeat("<a>", n) + strings.Repeat("</a>", n) }
	declaring := func(n int) string {
		var tag strings.Builder
		for i := range n {
			fmt.Fprintf(&tag, " xmlns:p%d='u'", i)
		}
		return "<a" + tag.String() + "/>"
	}
	for _, build := range []func(int) string{nested, declaring} {
		if err := Validate([]byte(build(1000))); err != nil {
			t.Errorf("at the limit: %v", err)
		}
		for _, n := range []int{1001, 100_000} {
			if err := Validate([]byte(build(n))); !errors.Is(err, xqueue.ErrTooLarge) || !strings.Contains(err.Error(), "1000") {
				t.Errorf("%d: got %v, want the limit", n, err)
			}
		}
	}
}

func TestEncodings(t *testing.T) {
	encode := func(e encoding.Encoding, s string) string {
		encoded, err := e.NewEncoder().String(s)
		if err != nil {
			t.Fatal(err)
		}
		return encoded
	}
	declare := func(name string) string { return "<?xml version='1.0' encoding='" + name + "'?>" }
	for body, want := range map[string]string{
		declare("iso-8859-1") + "<a>\xFC\x80</a>":                                                 "<a>ü\u0080</a>",
		declare("latin1") + "<a>\xFC</a>":                                                         "<a>ü</a>",
		declare("Windows-1252") + "<a>\x80</a>":                                                   "<a>€</a>",
		declare("utf8") + "<a>ü</a>":                                                              "<a>ü</a>",
		declare("utf-16") + "<a>ü</a>":                                                            "<a>ü</a>",
		"\uFEFF" + declare("latin1") + "<a>ü</a>":                                                 "<a>ü</a>",
		encode(japanese.ShiftJIS, declare("Shift_JIS")+"<a>表</a>"):                                "<a>表</a>",
		encode(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), declare("UTF-16")+"<a>😀</a>"): "<a>😀</a>",
		encode(unicode.UTF16(unicode.BigEndian, unicode.UseBOM), "<a>\uFFFD</a>"):                 "<a>\uFFFD</a>",
		encode(unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM), declare("UTF-16BE")+"<a/>"):   "<a/>",
	} {
		if got, err := Fragment([]byte(body)); err != nil || string(got) != want {
			t.Errorf("%q: got %q, %v; want %q", body, got, err, want)
		}
	}
}

func TestFragment(t *testing.T) {
	for body, want := range map[string]string{
		"":                          "",
		" plain &amp; <b/><i/> ":    " plain &amp; <b/><i/> ",
		"<!--c--><a/>":              "<!--c--><a/>",
		"<!--c--><!DOCTYPE a><a/>":  "<a/>",
		"<?xml version='1.0'?><a/>": "<a/>",
	} {
		if got, err := Fragment([]byte(body)); err != nil || string(got) != want {
			t.Errorf("%q: got %q, %v; want %q", body, got, err, want)
		}
	}
	for _, body := range []string{"</ask><ask>", "<a>", "a & b", "<!--", "<p:a/>", "x<!DOCTYPE a>"} {
		if _, err := Fragment([]byte(body)); err == nil {
			t.Errorf("%q was accepted", body)
		}
	}
}

func TestIsName(t *testing.T) {
	for name, want := range map[string]bool{"a": true, "_é-1.": true, "名": true, "": false, "1a": false, "a b": false, "p:a": false, "·": false, "a\xFF": false} {
		if IsName(name) != want {
			t.Errorf("IsName(%q) is not %v", name, want)
		}
	}
}

func FuzzAppendEscaped(f *testing.F) {
	for _, seed := range []string{"", "a'\"<&>]]>", "\t\r\n é😀\uFFFD", "\x00", "\xFF", "\uFFFF"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, value string) {
		escaped, err := AppendEscaped(nil, value)
		if legal := strings.ToValidUTF8(value, "") == value && !strings.ContainsFunc(value, func(r rune) bool { return !isChar(r) }); legal != (err == nil) {
			t.Fatalf("%q: %v", value, err)
		}
		if err != nil {
			return
		}
		var got struct {
			A    string `xml:"a,attr"`
			B    string `xml:"b,attr"`
			Text string `xml:",chardata"`
		}
		err = xml.Unmarshal(fmt.Appendf(nil, `<x a="%s" b='%[1]s'>%[1]s</x>`, escaped), &got)
		if err != nil || got.A != value || got.B != value || got.Text != value || unescape(string(escaped), true) != value {
			t.Fatalf("%q came back as %q, %v", value, got, err)
		}
	})
}

// readStandard returns where each element begins and ends, and all the text, by encoding/xml.
func readStandard(src string) (ranges [][2]int32, content string, err error) {
	decoder := xml.NewDecoder(strings.NewReader(src))
	var open []int
	for {
		start := int32(decoder.InputOffset())
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) {
			return ranges, content, nil
		} else if err != nil {
			return nil, "", err
		}
		switch token := token.(type) {
		case xml.StartElement:
			open, ranges = append(open, len(ranges)), append(ranges, [2]int32{start})
		case xml.EndElement:
			ranges[open[len(open)-1]][1], open = int32(decoder.InputOffset()), open[:len(open)-1]
		case xml.CharData:
			if len(open) > 0 {
				content += string(token)
			}
		}
	}
}

func containsAny(err error, parts ...string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(err.Error(), part) })
}

func FuzzScanner(f *testing.F) {
	for _, body := range wellFormed {
		f.Add([]byte(body))
	}
	for body := range illFormed {
		f.Add([]byte(body))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		_, fragmentErr := Fragment(body)
		src, declared, err := decode(body)
		if err != nil {
			return
		}
		src = src[declared:]
		s := newScanner(src)
		defer s.release()
		err = s.indexDocument(0)
		if plainErr := Validate(body); (plainErr == nil) != (err == nil) || err == nil && fragmentErr != nil {
			t.Fatalf("with an index: %v; without: %v; as a fragment: %v", err, plainErr, fragmentErr)
		}
		wantRanges, wantText, standardErr := readStandard(src)
		switch {
		case strings.Contains(src, "<!DOCTYPE") && (err != nil || standardErr != nil || strings.Contains(src, "<?")):
			// encoding/xml only counts the brackets and quotes of a DOCTYPE.
		case err == nil && standardErr == nil:
			var ranges [][2]int32
			for _, n := range s.index.nodes {
				if n.nameSize > 0 {
					ranges = append(ranges, [2]int32{n.start, n.end})
				}
			}
			if got := s.index.value(0); !slices.Equal(ranges, wantRanges) || got != wantText {
				t.Fatalf("got %v %q, want %v %q", ranges, got, wantRanges, wantText)
			}
		case err == nil:
			// It has the fewer name characters of the fourth edition.
			if !containsAny(standardErr, "invalid XML name") || !strings.ContainsFunc(src, func(r rune) bool { return r > 0x7F }) {
				t.Fatalf("accepted, but encoding/xml says: %v", standardErr)
			}
		case standardErr == nil:
			// These are the rules that encoding/xml does not check.
			if !containsAny(err, "root element", "twice", "prefix", "':'", "a space", "after <!", "very start", "limit", "&#...", "a name after <, not '!'") &&
				(!containsAny(err, "UTF-8", "U+") || !strings.Contains(src, "<!") && !strings.Contains(src, "<?")) {
				t.Fatalf("encoding/xml accepts what is refused with: %v", err)
			}
		}
	})
}
