package msgfile

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"

	"qflow/internal/text"
	"qflow/xqueue"
)

// MaxLine is the longest line, in bytes. It leaves room for the largest body
// in base64, or with many escapes.
const MaxLine = 2 * xqueue.MaxBody

// A Line is a line of a file that is not blank, or the reason why it was not read.
type Line struct {
	Number int // from 1
	// Text has no line ending. It is valid until the next line is asked for.
	Text []byte
	// Err wraps [xqueue.ErrTooLarge] for a line above [MaxLine], and the lines
	// go on. Any other error is the reader's, and is the last.
	Err error
}

// Lines reads a text file, in UTF-8 or in the UTF-16 that its byte-order mark
// announces. Each line is yielded as soon as it has been read.
func Lines(r io.Reader) iter.Seq[Line] { return linesUpTo(r, MaxLine) }

func linesUpTo(r io.Reader, limit int) iter.Seq[Line] {
	return func(yield func(Line) bool) {
		reader := bufio.NewReaderSize(text.NewReader(r), 64<<10)
		for number, more := 1, true; more; number++ {
			content, err := readLine(reader, limit)
			line := Line{Number: number}
			switch {
			case errors.Is(err, xqueue.ErrTooLarge):
				// The refusal comes first, since the line may never end.
				line.Err = err
				if !yield(line) {
					return
				}
				if bytes.HasSuffix(content, newline) {
					continue
				}
				if line.Err = skipLine(reader, limit); errors.Is(line.Err, io.EOF) {
					return
				}
				more = line.Err == nil
			case err != nil && !errors.Is(err, io.EOF):
				line.Err, more = err, false
			default:
				// Files that were joined with cat have a mark on each first line.
				line.Text, more = bytes.TrimRight(text.TrimBOM(content), " \t\r\n"), err == nil
			}
			if (len(line.Text) > 0 || line.Err != nil) && !yield(line) {
				return
			}
		}
	}
}

var newline = []byte("\n")

// readLine returns a line with its ending. Past the limit it returns only the
// last piece that it read.
func readLine(r *bufio.Reader, limit int) ([]byte, error) {
	var pieces [][]byte
	for size := 0; ; {
		piece, err := r.ReadSlice('\n')
		if size += len(piece); size > limit {
			return piece, tooLong(limit)
		}
		switch {
		case errors.Is(err, bufio.ErrBufferFull):
			pieces = append(pieces, bytes.Clone(piece))
		case pieces == nil:
			return piece, err
		default:
			return bytes.Join(append(pieces, piece), nil), err
		}
	}
}

func tooLong(limit int) error {
	return fmt.Errorf("%w: the line is longer than the limit of %d MiB", xqueue.ErrTooLarge, limit>>20)
}

// skipLine passes over the rest of a line that is too long, unless it seems to have no end.
func skipLine(r *bufio.Reader, limit int) error {
	const endless = 8 // times the limit
	for size := limit; size < endless*limit; size += r.Size() {
		if _, err := r.ReadSlice('\n'); !errors.Is(err, bufio.ErrBufferFull) {
			return err
		}
	}
	return fmt.Errorf("a line goes on past %d MiB, so the rest is not read: this is not JSON Lines", endless*(limit>>20))
}
