package msgfile

import (
	"bytes"
	"io"
	"iter"

	"qflow/internal/config"
)

// Objects is [Lines] for a file that a person may have pretty-printed: a line
// that leaves a bracket open is joined with those indented under it, and with
// the one that closes it. So a line that was cut off does not take the next along.
// Lines that hold only a // comment are passed over.
func Objects(r io.Reader) iter.Seq[Line] { return joined(Lines(r), MaxLine) }

func joined(lines iter.Seq[Line], limit int) iter.Seq[Line] {
	return func(yield func(Line) bool) {
		var open openObject
		for line := range lines {
			switch {
			case bytes.HasPrefix(line.Text[indentOf(line.Text):], []byte("//")):
				continue
			case open.depth > 0 && open.goesOnWith(line):
				if open.add(line, limit); open.depth <= 0 && !yield(open.Line) {
					return
				}
				continue
			case open.depth > 0:
				if open.depth = 0; !yield(open.Line) {
					return
				}
			}
			if !bytes.HasSuffix(line.Text, []byte("}")) && depthChange(line.Text) > 0 {
				open = openObject{Line: Line{Number: line.Number}, indent: indentOf(line.Text), lastNumber: line.Number}
				open.add(line, limit)
			} else if !yield(line) {
				return
			}
		}
		if open.depth > 0 {
			yield(open.Line)
		}
	}
}

// An openObject is the lines so far of a value whose brackets are not yet closed.
type openObject struct {
	Line
	indent, depth, lastNumber int
}

func (o *openObject) goesOnWith(line Line) bool {
	indent := indentOf(line.Text)
	return line.Err == nil && (indent > o.indent || line.Text[indent] == '}' || line.Text[indent] == ']')
}

func (o *openObject) add(line Line, limit int) {
	o.depth += depthChange(line.Text)
	if breaks := line.Number - o.lastNumber; o.Err != nil || len(o.Text)+breaks+len(line.Text) > limit {
		o.Text, o.Err = nil, tooLong(limit)
	} else {
		o.Text = append(append(o.Text, bytes.Repeat(newline, breaks)...), line.Text...)
	}
	o.lastNumber = line.Number
}

func indentOf(line []byte) int { return len(line) - len(bytes.TrimLeft(line, " \t")) }

func depthChange(line []byte) (change int) {
	for _, mark := range config.Punctuation(line) {
		switch mark {
		case '{', '[':
			change++
		case '}', ']':
			change--
		}
	}
	return change
}
