package streamio

import (
	"sync"

	"qflow/internal/await"
)

// A mailbox brings work to the one goroutine that owns a receiver's state.
// Posting never blocks, since a message may end within that goroutine's own call.
type mailbox struct {
	ready await.Signal

	mu   sync.Mutex
	work []func()
}

func (b *mailbox) post(work func()) {
	b.mu.Lock()
	b.work = append(b.work, work)
	b.mu.Unlock()
	b.ready.Raise()
}

func (b *mailbox) take() (work []func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	work, b.work = b.work, nil
	return work
}
