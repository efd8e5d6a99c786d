package aggregate

import (
	"strings"

	"qflow/internal/text"
	"qflow/xqueue"
)

// pieces are slices of replies that wait to be copied, once, into a result.
type pieces struct {
	texts  []string
	length int // of them all
	held   int // bytes that they keep alive
}

const stringSize = 16

// keep adds a piece that keeps so many more bytes alive.
func (p *pieces) keep(piece string, held int) {
	if p.texts == nil {
		p.texts = make([]string, 0, 4)
	}
	p.texts = append(p.texts, piece)
	p.length += len(piece)
	p.held += held
}

func (p *pieces) size() int { return p.held + stringSize*cap(p.texts) }

func (p *pieces) joinedLength(separator string) int {
	return p.length + len(separator)*max(len(p.texts)-1, 0)
}

// check refuses pieces that are already too large to join.
func (p *pieces) check(separator string) error {
	return xqueue.CheckBodySize(p.joinedLength(separator))
}

// A frame is the text that stands before and after joined pieces.
type frame struct{ before, open, separator, close, after string }

// begin starts a result whose pieces and separators have this length.
func (f frame) begin(out *strings.Builder, length int) error {
	length += len(f.before) + len(f.open) + len(f.close) + len(f.after)
	if err := xqueue.CheckBodySize(length); err != nil {
		return err
	}
	out.Grow(length) // unlike make, it does not clear the bytes first
	out.WriteString(f.before)
	out.WriteString(f.open)
	return nil
}

func (f frame) end(out *strings.Builder) []byte {
	out.WriteString(f.close)
	out.WriteString(f.after)
	return text.Bytes(out.String())
}

func (p *pieces) join(f frame) ([]byte, error) {
	var out strings.Builder
	if err := f.begin(&out, p.joinedLength(f.separator)); err != nil {
		return nil, err
	}
	for i, piece := range p.texts {
		if i > 0 {
			out.WriteString(f.separator)
		}
		text.Write(&out, piece)
	}
	return f.end(&out), nil
}
