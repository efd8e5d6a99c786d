package xqueue

import (
	"fmt"
	"sync/atomic"
)

// DefaultMaxBytes is the budget of a flow that is given none.
const DefaultMaxBytes = 512 << 20

// A Budget bounds the bytes of all the messages and replies that are held at
// once. It is safe for concurrent use.
type Budget struct {
	limit int64
	held  atomic.Int64
}

// NewBudget returns a budget of limit bytes.
func NewBudget(limit int64) *Budget { return &Budget{limit: limit} }

// Take claims n bytes, or returns an error that wraps [ErrOverload]. It never waits.
func (b *Budget) Take(n int) error {
	// A claim that is refused is never counted, or it would get others refused too.
	for held := b.held.Load(); held+int64(n) <= b.limit; held = b.held.Load() {
		if b.held.CompareAndSwap(held, held+int64(n)) {
			return nil
		}
	}
	return fmt.Errorf("%w: %d more bytes would pass the limit of %d held at once (--max-bytes)", ErrOverload, n, b.limit)
}

// Give returns n bytes that were taken.
func (b *Budget) Give(n int) { b.held.Add(int64(-n)) }

// Held is the number of bytes now taken.
func (b *Budget) Held() int64 { return b.held.Load() }

// Limit is the number of bytes that may be taken at once.
func (b *Budget) Limit() int64 { return b.limit }
