// Package text has the small conversions that several packages share.
package text

import (
	"bytes"
	"io"
	"runtime"
	"strings"
	"unsafe"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// View returns the bytes as a string without copying them. They must never
// change afterwards, which holds for the body of a message.
func View(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// Bytes returns the string as bytes without copying it. They must never be changed.
func Bytes(s string) []byte { return unsafe.Slice(unsafe.StringData(s), len(s)) }

// BOM is the byte-order mark of UTF-8.
const BOM = "\uFEFF"

// TrimBOM drops a leading [BOM].
func TrimBOM(b []byte) []byte { return bytes.TrimPrefix(b, []byte(BOM)) }

// NewReader reads a text file as UTF-8, or as the UTF-16 that its byte-order
// mark announces. Invalid UTF-8 without a mark is passed on for the parser to refuse.
func NewReader(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(encoding.Nop.NewDecoder()))
}

// Write appends a text that may be megabytes long, a piece at a time. Go cannot
// interrupt a copy, and a collection that waits for one holds up every goroutine.
func Write(out *strings.Builder, s string) {
	const piece = 256 << 10
	for ; len(s) > piece; s = s[piece:] {
		out.WriteString(s[:piece])
		runtime.Gosched()
	}
	out.WriteString(s)
}
