package bounded

import (
	"bytes"
	"errors"
	"io"
	"testing"
	"testing/iotest"

	"qflow/xqueue"
)

func TestReadIsWholeWhateverWasAnnounced(t *testing.T) {
	budget := xqueue.NewBudget(xqueue.DefaultMaxBytes)
	for _, size := range []int{0, 1, 512, 513, 300_000, 3_000_000} {
		want := bytes.Repeat([]byte("abcdefg"), size)[:size]
		for _, announced := range []int{-1, 0, size / 2, size, 2 * size} {
			got, err := Read(iotest.HalfReader(bytes.NewReader(want)), int64(announced), budget)
			if err != nil || !bytes.Equal(got, want) || budget.Held() != 0 {
				t.Errorf("%d bytes announced as %d: got %d, %v, with %d held", size, announced, len(got), err, budget.Held())
			}
		}
	}
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return len(p), nil }

func TestLimits(t *testing.T) {
	for name, c := range map[string]struct {
		from              io.Reader
		announced, budget int64
		want              error
	}{
		"largest":      {io.LimitReader(endless{}, xqueue.MaxBody), -1, 1 << 30, nil},
		"endless":      {endless{}, -1, 1 << 30, xqueue.ErrTooLarge},
		"announced":    {nil, xqueue.MaxBody + 1, 1 << 30, xqueue.ErrTooLarge},
		"only a claim": {io.LimitReader(endless{}, 10), xqueue.MaxBody, 1 << 20, nil},
		"budget":       {endless{}, -1, 1 << 20, xqueue.ErrOverload},
		"cut off":      {iotest.ErrReader(io.ErrUnexpectedEOF), 5, 1 << 20, io.ErrUnexpectedEOF},
	} {
		budget := xqueue.NewBudget(c.budget)
		if _, err := Read(c.from, c.announced, budget); !errors.Is(err, c.want) || budget.Held() != 0 {
			t.Errorf("%s: got %v with %d held, want %v", name, err, budget.Held(), c.want)
		}
	}
}
