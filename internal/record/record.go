// Package record writes live messages, with their replies and timing, as scenario cases.
package record

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync/atomic"

	"qflow/internal/config"
	"qflow/internal/jsonpath"
	"qflow/internal/observe"
	"qflow/internal/scenario"
	"qflow/xqueue"
)

// The bounds on the messages that wait to be written. Any more are skipped,
// since a recording must not slow the flow.
const (
	mostWaiting      = 1 << 14
	mostWaitingBytes = 256 << 20
)

// A Recorder writes one file, which can be replayed at any moment.
type Recorder struct {
	file  *os.File
	log   *slog.Logger
	limit int
	// A scenario has its cases between a head and a tail; JSON Lines have neither.
	head, tail string

	room, skipped, jobs atomic.Int64
	waiting             chan *observe.Observation
	waitingBytes        *xqueue.Budget
	closing, done       chan struct{}

	// These are the writing goroutine's.
	cases, unchecked int
	size             int64 // without the tail
}

// Open begins a recording of up to limit cases of the flow at flowPath.
func Open(path, flowPath string, limit int, log *slog.Logger) (*Recorder, error) {
	if info, err := os.Stat(path); err == nil && (info.Size() > 0 || !info.Mode().IsRegular()) {
		return nil, fmt.Errorf("cannot record to %s, which exists: remove it, or name another file", path)
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return nil, fmt.Errorf("cannot record: %w", err)
	}
	r := &Recorder{
		file: file, log: log.With("file", path), limit: limit,
		waiting: make(chan *observe.Observation, min(limit, mostWaiting)), waitingBytes: xqueue.NewBudget(mostWaitingBytes),
		closing: make(chan struct{}), done: make(chan struct{}),
	}
	if !scenario.IsLines(path) {
		r.head, r.tail = fmt.Sprintf(`{"Flow":%s,"Cases":[`+"\n", jsonpath.AppendString(nil, pathFrom(path, flowPath))), "]}\n"
	}
	r.room.Store(int64(limit))
	go r.run()
	return r, nil
}

// pathFrom is the path by which one file names another.
func pathFrom(file, other string) string {
	dir, _ := filepath.Abs(filepath.Dir(file)) // it has been opened, so there is a working folder
	other, _ = filepath.Abs(other)
	if relative, err := filepath.Rel(dir, other); err == nil && filepath.IsLocal(relative) {
		return filepath.ToSlash(relative)
	}
	return other
}

// Add records a message, unless the limit has been reached.
func (r *Recorder) Add(o *observe.Observation) {
	if o.Result.Outcome == xqueue.Pending || r.room.Load() <= 0 {
		return
	}
	if o.Job() != "" { // its replies are in its journal, and replay would wait for them for ever
		r.jobs.Add(1)
	} else if len(r.waiting) >= mostWaiting || r.waitingBytes.Take(o.Size()) != nil {
		r.skipped.Add(1)
	} else if r.room.Add(-1) >= 0 {
		select {
		case r.waiting <- o.Clone():
		default: // another has just taken the last place
			r.waitingBytes.Give(o.Size())
			r.skipped.Add(1)
			r.room.Add(1)
		}
	}
}

var errFull = errors.New("a scenario file holds at most 16 MiB: record to a .jsonl file, which has no such limit")

func (r *Recorder) run() {
	defer close(r.done)
	for r.cases < r.limit {
		o := r.next()
		if o == nil {
			break
		}
		r.waitingBytes.Give(o.Size())
		if err := r.write(o); err != nil {
			r.log.Warn("the recording ends early", "cause", err)
			break
		}
	}
	r.room.Store(0)
	r.log.Info("recorded", "cases", r.cases, "without_expect", r.unchecked, "skipped", r.skipped.Load(), "jobs_left_out", r.jobs.Load())
}

// next is nil once the recorder is closing, and nothing waits.
func (r *Recorder) next() *observe.Observation {
	select {
	case o := <-r.waiting:
		return o
	case <-r.closing:
		if len(r.waiting) == 0 {
			return nil
		}
		return <-r.waiting
	}
}

func (r *Recorder) write(o *observe.Observation) error {
	name := fmt.Sprintf("%d: %s at %s", r.cases+1, o.Result.Outcome, o.Time(o.Began).UTC().Format("2006-01-02T15:04:05.000Z"))
	recalled := o.Concealed().Case(name)
	var text []byte
	if r.cases == 0 {
		text = []byte(r.head)
	} else if r.head != "" {
		text = []byte{','}
	}
	text = append(recalled.AppendJSON(text), '\n')
	end := r.size + int64(len(text))
	if r.head != "" && end+int64(len(r.tail)) > config.MaxSize {
		return errFull
	}
	if _, err := r.file.WriteAt(append(text, r.tail...), r.size); err != nil {
		// Put back the end that the last whole case had.
		_, tailErr := r.file.WriteAt([]byte(r.tail), r.size)
		return errors.Join(err, tailErr, r.file.Truncate(r.size+int64(len(r.tail))))
	}
	r.size = end
	if r.cases++; recalled.Doubt != "" {
		r.unchecked++
	}
	return nil
}

// Close writes the messages that wait. A file without a case is removed.
func (r *Recorder) Close() error {
	close(r.closing)
	<-r.done
	if err := r.file.Close(); err != nil || r.cases > 0 {
		return err
	}
	return os.Remove(r.file.Name())
}
