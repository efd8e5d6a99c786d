package aggregate

import (
	"fmt"
	"hash/maphash"
	"slices"
	"strings"
	"sync"

	"qflow/internal/text"
	"qflow/xqueue"
)

// This is the seam between a format and the [recordRules]. While it reads a
// reply, a format calls newBatch; then for each record it sets the builder's
// values and calls add; then finish. Its fold gives the batches to a
// [recordSet], and joins that.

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
	hash                     uint32 // of the key
	hasKey, hasSortValue     bool
}

const recordSize = 28

// maxIndex bounds the memory in which one reply's records, keys and sort values are listed.
const maxIndex = 4 * xqueue.MaxBody

func (b *batch) text(r *record) string      { return b.source[r.start:r.end] }
func (b *batch) key(r *record) string       { return b.arena[r.keyStart:r.keyEnd] }
func (b *batch) sortValue(r *record) string { return b.arena[r.keyEnd:r.sortTo] }

// size leaves out the source, which is the body of the batch's part.
func (b *batch) size() int { return recordSize*len(b.records) + len(b.arena) }

// A batchBuilder makes one batch, in memory that the next builder uses again.
type batchBuilder struct {
	// values are those of the next record, one for each of the rules' fields.
	values []Optional

	rules    *recordRules
	wholeKey func(dst []byte, record string) []byte
	records  []record
	arena    []byte
	err      error
}

var (
	builders = sync.Pool{New: func() any { return new(batchBuilder) }}
	hashSeed = maphash.MakeSeed()
)

// newBatch begins a batch. Without a KeyTemplate, wholeKey appends the key of
// a record: all of it, less the whitespace between its tokens.
func (r *recordRules) newBatch(wholeKey func(dst []byte, record string) []byte) *batchBuilder {
	b := builders.Get().(*batchBuilder)
	*b = batchBuilder{
		values: slices.Grow(b.values[:0], len(r.fields))[:len(r.fields)],
		rules:  r, wholeKey: wholeKey, records: b.records[:0], arena: b.arena[:0],
	}
	return b
}

// add takes a record that begins at an offset of the source. An error is kept for finish.
func (b *batchBuilder) add(raw string, offset int) {
	if b.err != nil {
		return
	}
	r := record{start: uint32(offset), end: uint32(offset + len(raw)), keyStart: uint32(len(b.arena))}
	if r.hasKey = b.rules.union && b.appendKey(raw); r.hasKey {
		r.hash = uint32(maphash.Bytes(hashSeed, b.arena[r.keyStart:]))
	}
	r.keyEnd = uint32(len(b.arena))
	if i := b.rules.sortField; i >= 0 && b.values[i].Set {
		b.arena, r.hasSortValue = append(b.arena, b.values[i].Text...), true
	}
	r.sortTo = uint32(len(b.arena))
	if b.records = append(b.records, r); recordSize*len(b.records)+len(b.arena) > maxIndex {
		b.err = fmt.Errorf("%w: listing the records and keys of a reply would take more than 256 MiB", xqueue.ErrTooLarge)
	}
}

// appendKey returns false for a record that lacks a field of the key.
func (b *batchBuilder) appendKey(raw string) bool {
	arena, start := b.arena, len(b.arena)
	if b.rules.key == nil {
		arena = b.wholeKey(arena, raw)
	}
	for i := range b.rules.key {
		part := &b.rules.key[i]
		value := &part.text
		if part.field >= 0 && b.values[part.field].Set {
			value = &b.values[part.field]
		}
		if !value.Set {
			return false
		}
		arena = append(arena, value.Text...)
	}
	if s := b.rules.substitution; s != nil {
		key, err := s.Apply(text.View(arena[start:]))
		if err != nil {
			b.err = fmt.Errorf("KeySubstitution: %w", err)
			return false
		}
		arena = append(arena[:start], key...)
	}
	b.arena = arena
	return true
}

// finish ends the use of the builder. The offsets given to add are those of source.
func (b *batchBuilder) finish(source string) (made *batch, err error) {
	if err = b.err; err == nil {
		made = &batch{source, slices.Clone(b.records), string(b.arena)}
	}
	const mostReused = 4 << 20
	if clear(b.values); recordSize*cap(b.records)+cap(b.arena) <= mostReused {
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

// join sorts the records, drops duplicates, applies the limit, and writes what is left.
func (s *recordSet) join(f frame) ([]byte, error) {
	kept := s.choose()
	length := len(f.separator) * max(len(kept)-1, 0)
	for _, p := range kept {
		_, r := s.at(p)
		length += int(r.end - r.start)
	}
	var out strings.Builder
	if err := f.begin(&out, length); err != nil {
		return nil, err
	}
	for i, p := range kept {
		if i > 0 {
			out.WriteString(f.separator)
		}
		b, r := s.at(p)
		out.WriteString(b.text(r))
	}
	return f.end(&out), nil
}
