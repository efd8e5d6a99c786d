package node

import (
	"container/heap"
	"time"
)

// A queue holds entries by time and then by turn. It serves for timers and,
// with the time left at zero, for waiting in line. An entry knows its place,
// so leaving early is cheap.
type queue []*entry

// An entry is in at most one queue at a time.
type entry struct {
	at    time.Duration
	turn  uint64
	owner waker
	in    *queue
	place int
}

// A waker is told when the time of its entry has come.
type waker interface {
	wake(*core, *entry)
}

func (q *queue) add(e *entry, at time.Duration) {
	e.leave()
	e.at, e.in = at, q
	heap.Push(q, e)
}

// first is nil for an empty queue.
func (q *queue) first() *entry {
	if len(*q) == 0 {
		return nil
	}
	return (*q)[0]
}

func (e *entry) leave() {
	if e.in != nil {
		heap.Remove(e.in, e.place)
		e.in = nil
	}
}

func (q *queue) Len() int { return len(*q) }

func (q *queue) Less(i, j int) bool {
	a, b := (*q)[i], (*q)[j]
	return a.at < b.at || a.at == b.at && a.turn < b.turn
}

func (q *queue) Swap(i, j int) {
	entries := *q
	entries[i], entries[j] = entries[j], entries[i]
	entries[i].place, entries[j].place = i, j
}

func (q *queue) Push(x any) {
	e := x.(*entry)
	e.place = len(*q)
	*q = append(*q, e)
}

func (q *queue) Pop() any {
	last := len(*q) - 1
	(*q)[last] = nil
	*q = (*q)[:last]
	return nil
}
