// Package await has the small ways of waiting that several packages share.
package await

import (
	"context"
	"sync"
	"time"
)

// A Signal wakes the one goroutine that receives from it. Signals that come
// while that is busy count as one, so its batches grow with the load.
type Signal chan struct{}

// NewSignal returns a signal that is not raised.
func NewSignal() Signal { return make(Signal, 1) }

// Raise does not block.
func (s Signal) Raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Sleep waits for a time. If the context ends first, it returns the cause.
func Sleep(ctx context.Context, wait time.Duration) error {
	select {
	case <-time.After(wait):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Group returns a channel that is closed once the group is done, for a select.
func Group(group *sync.WaitGroup) <-chan struct{} {
	done := make(chan struct{})
	go func() {
		group.Wait()
		close(done)
	}()
	return done
}
