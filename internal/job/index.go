package job

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"strings"
	"sync"

	"github.com/nats-io/nats.go/jetstream"

	"qflow/internal/journal"
)

// An index says, in 16 bytes a task, how each ended and where its record is.
type index struct {
	store *Store
	id    string

	mu       sync.Mutex
	families map[string]*family // by the place of their parent
	batches  []uint64           // the sequences of the entries that hold tasks
	origins  []origin
	endings  []int // by origin
	originOf map[origin]uint32
	run      int

	cache batchCache
	// read is the last entry that catchUp has taken in.
	read Head
}

// A family is the children of one task, or the first level.
type family struct {
	parent *family
	name   string
	size   int
	slots  []slot // as far as any has ended
	// tally is of all the leaves below.
	tally journal.Tally
}

type slot struct {
	batch, offset, origin uint32
	attempts              uint16
	state                 journal.State
}

// An origin is where a reply came from.
type origin struct{ link, worker string }

func newIndex(s *Store, id string) *index {
	families := map[string]*family{"": {}, journal.Plan: {size: 1}, journal.Reduce: {size: math.MaxInt}}
	return &index{store: s, id: id, families: families, origins: []origin{{}}, endings: []int{0}, originOf: map[origin]uint32{}, run: 1}
}

// apply takes in a stored entry, with the records that it holds.
func (x *index) apply(head *Head, records []byte) error {
	x.mu.Lock()
	defer x.mu.Unlock()
	if root := x.families[""]; root.size != head.Roots {
		root.size, root.tally.Total = head.Roots, head.Roots
	}
	if head.Run != x.run {
		x.run = head.Run
		x.forgetFailures()
	}
	if head.Holds != someTasks {
		return nil
	}
	x.batches = append(x.batches, head.Sequence)
	for d := (decoder{rest: records}); len(d.rest) > 0; {
		offset := len(records) - len(d.rest)
		t := d.task()
		f := x.families[t.Parent]
		if d.err != nil || f == nil || t.Index >= f.size || t.State == journal.Pending {
			return errDamaged
		}
		x.settle(f, &t, offset)
	}
	return nil
}

func (x *index) forgetFailures() {
	for parent, f := range x.families {
		f.tally.Failed = 0
		for i := range f.slots {
			if f.slots[i].state == journal.Failed && parent != journal.Reduce {
				f.slots[i].state = journal.Pending
			}
		}
	}
}

// settle keeps the first ending of a task.
func (x *index) settle(f *family, t *taskEntry, offset int) {
	if missing := t.Index + 1 - len(f.slots); missing > 0 {
		f.slots = append(f.slots, make([]slot, missing)...)
	}
	if f.slots[t.Index].state != journal.Pending {
		return
	}
	f.slots[t.Index] = slot{
		batch: uint32(len(x.batches) - 1), offset: uint32(offset), origin: x.countOrigin(origin{t.Link, t.Worker}),
		attempts: uint16(min(t.Attempts, math.MaxUint16)), state: t.State,
	}
	if t.State == journal.Branched && t.Counted() {
		children := &family{parent: f, name: strings.Clone(t.Name), size: t.Children, tally: journal.Tally{Total: t.Children}}
		x.families[t.String()] = children
	}
	for ; f != nil; f = f.parent {
		f.tally.Add(t.Place, t.Summary)
	}
}

// countOrigin numbers an origin, and counts one more ending from it.
func (x *index) countOrigin(o origin) uint32 {
	number, known := x.originOf[o]
	if !known {
		o = origin{strings.Clone(o.link), strings.Clone(o.worker)}
		number = uint32(len(x.origins))
		x.origins, x.endings, x.originOf[o] = append(x.origins, o), append(x.endings, 0), number
	}
	x.endings[number]++
	return number
}

// slot needs the lock.
func (x *index) slot(p journal.Place) slot {
	if f := x.families[p.Parent]; f != nil && p.Index < len(f.slots) {
		return f.slots[p.Index]
	}
	return slot{}
}

// Recall is what is stored of a task.
func (x *index) Recall(p journal.Place) journal.Summary {
	x.mu.Lock()
	defer x.mu.Unlock()
	s := x.slot(p)
	summary := journal.Summary{State: s.state, Attempts: int(s.attempts)}
	if s.state == journal.Branched && p.Counted() {
		summary.Children = x.families[p.String()].size
	}
	return summary
}

// catchUp takes in the entries that it lacks, as far as this one.
func (x *index) catchUp(ctx context.Context, to Head) error {
	return persist(ctx, func(try context.Context) error {
		if x.read.Sequence >= to.Sequence {
			return nil
		}
		if _, err := x.store.lastRaw(try, subjectOf(x.id)); err != nil { // it may have been deleted
			return err
		}
		c, err := x.store.openCursor(ctx, jetstream.ConsumerConfig{
			FilterSubject: subjectOf(x.id), DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: max(to.First, x.read.Sequence+1),
		})
		if err != nil {
			return err
		}
		defer c.close(ctx)
		for x.read.Sequence < to.Sequence {
			head, body, err := c.next(ctx, tryTime)
			if err != nil {
				return err
			}
			if head.Entry != x.read.Entry+1 || head.Key != to.Key {
				return fmt.Errorf("%w: entry %d is missing or unreadable", errDamaged, x.read.Entry+1)
			}
			if head.Holds == someTasks {
				body, err = unpackTasks(body)
			}
			if err = cmp.Or(err, x.apply(&head, body)); err != nil {
				return err
			}
			x.read = head
		}
		return nil
	})
}

// entry reads the record of a task that has one, but for its reply.
func (x *index) entry(ctx context.Context, p journal.Place) (taskEntry, error) {
	x.mu.Lock()
	s := x.slot(p)
	if s.state == journal.Pending {
		x.mu.Unlock()
		return taskEntry{}, fmt.Errorf("%w: task %s has no record", errDamaged, p)
	}
	sequence := x.batches[s.batch]
	x.mu.Unlock()

	body, err := x.cache.get(sequence, func() ([]byte, error) {
		packed, err := x.store.body(ctx, x.id, sequence)
		if err != nil {
			return nil, err
		}
		return unpackTasks(packed)
	})
	if err != nil {
		return taskEntry{}, err
	}
	d := decoder{rest: body[min(int(s.offset), len(body)):]}
	t := d.task()
	t.Order = int(s.batch)<<20 | int(s.offset)
	return t, d.err
}

// A batchCache keeps the batches last fetched. Tasks end in nearly the order
// in which they are reduced, so each batch is mostly fetched once.
type batchCache struct {
	mu     sync.Mutex
	bodies map[uint64][]byte
	order  []uint64
	bytes  int
}

func (c *batchCache) get(sequence uint64, fetch func() ([]byte, error)) ([]byte, error) {
	const mostBytes, perBatch = 8 << 20, 64
	c.mu.Lock()
	defer c.mu.Unlock()
	if body, kept := c.bodies[sequence]; kept {
		return body, nil
	}
	body, err := fetch()
	if err != nil {
		return nil, err
	}
	if c.bodies == nil {
		c.bodies = map[uint64][]byte{}
	}
	for c.bytes += perBatch + len(body); c.bytes > mostBytes && len(c.order) > 0; c.order = c.order[1:] {
		c.bytes -= perBatch + len(c.bodies[c.order[0]])
		delete(c.bodies, c.order[0])
	}
	c.bodies[sequence], c.order = body, append(c.order, sequence)
	return body, nil
}
