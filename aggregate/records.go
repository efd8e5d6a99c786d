package aggregate

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"qflow/internal/text"
	"qflow/xqueue"
)

// This is the seam between a format and the [recordRules]. While it reads a
// reply, a format calls newBatch, add for each record, and finish. Its fold
// gives the batches to a [recordSet], which chooses among their records.

// A batch is the records of one reply, with their keys and sort values.
type batch struct {
	source  string // the text in which the records lie
	records []record
	arena   string // each record's key, then its sort value
}

// A record holds no pointer, so that the collector need not look at it.
type record struct {
	start, end               uint32 // in the source
	keyStart, keyEnd, sortTo uint32 // in the arena
	hasKey, hasSortValue     bool
}

const recordSize = 24

// maxIndex bounds the memory in which one reply's records, keys and sort values are listed.
const maxIndex = 4 * xqueue.MaxBody

func (b *batch) key(r *record) string       { return b.arena[r.keyStart:r.keyEnd] }
func (b *batch) sortValue(r *record) string { return b.arena[r.keyEnd:r.sortTo] }

// size leaves out the source, which is the body of the batch's part.
func (b *batch) size() int { return recordSize*len(b.records) + len(b.arena) }

// A batchBuilder makes one batch, in memory that the next builder uses again.
type batchBuilder struct {
	rules   *recordRules
	records []record
	arena   []byte
	err     error
}

var builders = sync.Pool{New: func() any { return new(batchBuilder) }}

func (r *recordRules) newBatch() *batchBuilder {
	b := builders.Get().(*batchBuilder)
	*b = batchBuilder{rules: r, records: b.records[:0], arena: b.arena[:0]}
	return b
}

// A fieldReader gives the text of one of the rules' fields in a record.
type fieldReader func(field int) (text string, present bool)

// add takes the record at a range of the source. Without a KeyTemplate, its key
// is what wholeKey appends: all of it, less the whitespace between its tokens.
// An error is kept for finish.
func (b *batchBuilder) add(start, end int, value fieldReader, wholeKey func(dst []byte) []byte) {
	if b.err != nil {
		return
	}
	b.records, b.arena = withRoom(b.records), withRoom(b.arena)
	keyStart, hasKey := len(b.arena), b.rules.union
	if hasKey && b.rules.key == nil {
		b.arena = wholeKey(b.arena)
	} else if hasKey {
		hasKey = b.appendKey(value)
	}
	if hasKey && b.rules.substitution != nil {
		b.substitute(keyStart)
	}
	keyEnd, hasSortValue := len(b.arena), false
	if b.rules.sortField >= 0 {
		var sortValue string
		sortValue, hasSortValue = value(b.rules.sortField)
		b.arena = append(b.arena, sortValue...)
	}
	b.records = append(b.records, record{
		start: uint32(start), end: uint32(end), hasKey: hasKey, hasSortValue: hasSortValue,
		keyStart: uint32(keyStart), keyEnd: uint32(keyEnd), sortTo: uint32(len(b.arena)),
	})
	if recordSize*len(b.records)+len(b.arena) > maxIndex {
		b.err = fmt.Errorf("%w: listing the records and keys of a reply would take more than %d MiB", xqueue.ErrTooLarge, maxIndex>>20)
	}
}

// withRoom doubles a large slice that is nearly full. Left to append, it would
// grow by quarters, and the copies left behind would take four times its size.
func withRoom[T any](s []T) []T {
	if len(s) < 1<<20 || len(s) < cap(s)-cap(s)/8 {
		return s
	}
	return append(make([]T, 0, 2*cap(s)), s...)
}

// appendKey returns false if the key cannot be filled in from the record.
func (b *batchBuilder) appendKey(value fieldReader) bool {
	for i := range b.rules.key {
		part := &b.rules.key[i]
		if part.field >= 0 {
			if text, present := value(part.field); present {
				b.arena = append(b.arena, text...)
				continue
			}
		}
		switch text := part.text.Text; {
		case !part.text.Set:
			return false
		case len(text) == 1: // as most separators are; this needs no call
			b.arena = append(b.arena, text[0])
		default:
			b.arena = append(b.arena, text...)
		}
	}
	return true
}

// substitute rewrites the key that ends the arena.
func (b *batchBuilder) substitute(keyStart int) {
	key, err := b.rules.substitution.Apply(text.View(b.arena[keyStart:]))
	if err != nil {
		b.err = fmt.Errorf("KeySubstitution: %w", err)
	}
	b.arena = b.arena[:keyStart]
	b.arena = append(b.arena, key...)
}

// finish ends the use of the builder. The ranges given to add are those of source.
func (b *batchBuilder) finish(source string) (made *batch, err error) {
	if err = b.err; err == nil {
		made = &batch{source, slices.Clone(b.records), string(b.arena)}
	}
	const mostReused = 16 << 20
	if recordSize*cap(b.records)+cap(b.arena) <= mostReused {
		builders.Put(b)
	}
	return made, err
}

// A recordSet is the joined records of a result. Set its rules before use.
type recordSet struct {
	rules   *recordRules
	batches []*batch
	count   int // of their records
	held    int
}

// A place is where a record is in a set.
type place struct{ batch, index uint32 }

func (s *recordSet) at(p place) (*batch, *record) {
	b := s.batches[p.batch]
	return b, &b.records[p.index]
}

// add takes the batch of the next part.
func (s *recordSet) add(b *batch) {
	if len(b.records) > 0 {
		s.batches = append(s.batches, b)
		s.count += len(b.records)
		s.held += len(b.source) + b.size()
	}
}

func (s *recordSet) size() int { return s.held }

// join writes the chosen records.
func (s *recordSet) join(f frame) ([]byte, error) {
	kept, err := s.choose()
	if err != nil {
		return nil, err
	}
	length := len(f.separator) * max(len(kept)-1, 0)
	for _, p := range kept {
		_, r := s.at(p)
		length += int(r.end - r.start)
	}
	var out strings.Builder
	if err := f.begin(&out, length); err != nil {
		return nil, err
	}
	for i := 0; i < len(kept); i++ {
		if i > 0 {
			out.WriteString(f.separator)
		}
		b, r := s.at(kept[i])
		start, end := r.start, r.end
		// Neighbours that only a separator parts go in one piece.
		for ; i+1 < len(kept) && kept[i+1].batch == kept[i].batch; i++ {
			next := &b.records[kept[i+1].index]
			if next.start != end+uint32(len(f.separator)) {
				break
			}
			end = next.end
		}
		out.WriteString(b.source[start:end])
	}
	return f.end(&out), nil
}
