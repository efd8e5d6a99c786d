package xmlpath

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/ianaindex"
	"golang.org/x/text/encoding/unicode"

	"qflow/internal/text"
	"qflow/xqueue"
)

// decode returns a body as UTF-8 without a byte-order mark, and the length of
// its declaration. A declaration that names another encoding is dropped.
func decode(body []byte) (src string, declared int, err error) {
	if err := xqueue.CheckBodySize(len(body)); err != nil {
		return "", 0, err
	}
	// A byte-order mark says more than a declaration, which editors leave as it was.
	src = text.View(text.TrimBOM(body))
	marked := len(src) < len(body)
	switch src[:min(2, len(src))] {
	case "\xFF\xFE", "<\x00":
		src, err = transcode(src, "UTF-16", unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM))
		marked = true
	case "\xFE\xFF", "\x00<":
		src, err = transcode(src, "UTF-16", unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM))
		marked = true
	}
	trimmed := src[skip(src, 0, space):]
	if err != nil || !strings.HasPrefix(trimmed, "<?xml") || class[at(trimmed, len("<?xml"))]&space == 0 {
		return src, 0, err
	}
	name, declared, err := readDeclaration(trimmed)
	if err != nil || name == "" || strings.EqualFold(name, "UTF-8") {
		return trimmed, declared, err
	}
	// A declaration that could be read byte by byte is not in UTF-16, whatever it says.
	if src = trimmed[declared:]; marked || strings.EqualFold(name, "UTF8") || strings.EqualFold(name, "UTF-16") {
		return src, 0, nil
	}
	charset, err := ianaindex.IANA.Encoding(name)
	if err != nil { // programs also write names that only browsers list, such as cp1252 and ASCII
		charset, err = htmlindex.Get(name)
	}
	if err != nil || charset == nil {
		return "", 0, fmt.Errorf("the XML declares the encoding %.40q, which is not known", name)
	}
	src, err = transcode(src, name, charset)
	return src, 0, err
}

func transcode(src, name string, charset encoding.Encoding) (string, error) {
	decoded, err := charset.NewDecoder().Bytes(text.Bytes(src))
	// A decoder writes U+FFFD for bytes that it cannot read, and reports nothing.
	intact := err == nil
	if intact && bytes.Contains(decoded, []byte("\uFFFD")) {
		again, err := charset.NewEncoder().Bytes(decoded)
		intact = err == nil && string(again) == src
	}
	if !intact {
		return "", fmt.Errorf("the XML holds bytes that are not %s", name)
	}
	return text.View(text.TrimBOM(decoded)), xqueue.CheckBodySize(len(decoded))
}

var errDeclaration = errors.New(`bad XML: the declaration is not of the form <?xml version="1.0" encoding="UTF-8"?>`)

func readDeclaration(src string) (charset string, end int, err error) {
	end = len("<?xml")
	take := func(name string) (string, bool) {
		a, found := nextAttribute(src, end)
		if !found || a.name != name {
			return "", false
		}
		end = a.end
		return a.value, true
	}
	version, _ := take("version")
	minor, isOne := strings.CutPrefix(version, "1.")
	charset, hasCharset := take("encoding")
	standalone, hasStandalone := take("standalone")
	end = skip(src, end, space)
	if !isOne || minor == "" || strings.Trim(minor, "0123456789") != "" ||
		hasCharset && (charset == "" || skip(charset, 0, namePart) < len(charset)) ||
		hasStandalone && standalone != "yes" && standalone != "no" || !strings.HasPrefix(src[end:], "?>") {
		return "", 0, errDeclaration
	}
	return charset, end + len("?>"), nil
}
