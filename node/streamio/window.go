package streamio

import "time"

// setbackPause spaces the tries of a receiver whose window is as narrow as it gets.
const setbackPause = 100 * time.Millisecond

// A window is how many messages may be in the flow. It is the node's room until
// messages are turned away or their outputs refused: at full speed, a full
// output stream would use up the deliveries of a whole backlog.
type window struct {
	room, size int
	resume     time.Time
	troubled   bool // since the last tick
}

func (w *window) success() { w.size = min(w.size+1, w.room) }

// setback is given the number of messages that are still in the flow.
func (w *window) setback(running int) {
	w.size, w.troubled = max(1, min(w.size, running)/2), true
	if w.size == 1 {
		w.resume = time.Now().Add(setbackPause)
	}
}

// tick widens it when all is quiet, as messages may take hours to succeed.
func (w *window) tick() {
	if !w.troubled {
		w.size = min(2*w.size, w.room)
	}
	w.troubled = false
}

// free is how many messages may join those that are there.
func (w *window) free(taken int) int {
	if time.Now().Before(w.resume) {
		return 0
	}
	return max(0, w.size-taken)
}
