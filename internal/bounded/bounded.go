// Package bounded reads a body from outside, within the limits on one body and
// on all the bytes held.
package bounded

import (
	"errors"
	"fmt"
	"io"

	"qflow/xqueue"
)

var errTooLarge = fmt.Errorf("%w: the body is above the limit of %d MiB", xqueue.ErrTooLarge, xqueue.MaxBody>>20)

// Read reads r to its end. Announced is the size that the sender gave, or -1;
// memory is claimed only as the bytes come. They count against the budget, if
// there is one, until Read returns: whoever keeps the body accounts for it then.
func Read(r io.Reader, announced int64, budget *xqueue.Budget) ([]byte, error) {
	if announced > xqueue.MaxBody {
		return nil, errTooLarge
	}
	var body []byte
	if budget != nil {
		defer func() { budget.Give(cap(body)) }()
	}
	for {
		if len(body) == cap(body) {
			size := nextSize(len(body), int(announced))
			if budget != nil {
				if err := budget.Take(size - cap(body)); err != nil {
					return nil, err
				}
			}
			body = append(make([]byte, 0, size), body...)
		}
		n, err := r.Read(body[len(body):cap(body)])
		body = body[:len(body)+n]
		switch {
		case len(body) > xqueue.MaxBody:
			return nil, errTooLarge
		case errors.Is(err, io.EOF):
			return body, nil
		case err != nil:
			return nil, err
		}
	}
}

// nextSize is the room to have once held bytes fill the buffer. One byte more
// than is expected lets the end be seen without growing again.
func nextSize(held, announced int) int {
	const first, firstAnnounced = 512, 256 << 10
	if announced >= held {
		return min(max(8*held, firstAnnounced), announced+1)
	}
	if 2*held >= xqueue.MaxBody {
		return xqueue.MaxBody + 1
	}
	return max(2*held, first)
}
