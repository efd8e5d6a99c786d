package aggregate

import (
	"cmp"
	"container/heap"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/maphash"
	"iter"
	"math"
	"math/bits"
	"slices"
	"strconv"
	"strings"

	"qflow/internal/decimal"
	"qflow/xqueue"
)

// choose returns the records of the result, in its order.
func (s *recordSet) choose() ([]place, error) {
	most := min(s.count, cmp.Or(s.rules.limit, s.count))
	kept := make([]place, 0, most)
	var keys keyTable
	if s.rules.union {
		keys = make(keyTable, 2<<bits.Len(uint(most)))
	}
	candidates := s.places()
	if s.rules.sortField >= 0 {
		byNumber, err := s.allNumbers()
		if err != nil {
			return nil, err
		}
		candidates = s.sorted(byNumber)
	}
	for p := range candidates {
		if keys == nil || keys.claim(s, kept, p) {
			if kept = append(kept, p); len(kept) == most {
				break
			}
		}
	}
	return kept, nil
}

// A keyTable is a hash table, at most half full, of the records kept so far.
// Unlike a map, it takes one allocation and holds no pointer.
type keyTable []struct {
	hash  uint32
	index uint32 // one more than that of the record among those kept, or 0
}

var hashSeed = maphash.MakeSeed()

// claim reports whether a record is to be the next one kept.
func (t keyTable) claim(s *recordSet, kept []place, p place) bool {
	b, r := s.at(p)
	if !r.hasKey {
		return true
	}
	key := b.key(r)
	hash := uint32(maphash.String(hashSeed, key))
	for i := hash; ; i++ {
		slot := &t[i&uint32(len(t)-1)]
		if slot.index == 0 {
			slot.hash, slot.index = hash, uint32(len(kept))+1
			return true
		}
		if slot.hash == hash {
			if otherBatch, other := s.at(kept[slot.index-1]); otherBatch.key(other) == key {
				return false
			}
		}
	}
}

// places are those of all the records, in sub-request order.
func (s *recordSet) places() iter.Seq[place] {
	return func(yield func(place) bool) {
		for i, b := range s.batches {
			for j := range b.records {
				if !yield(place{uint32(i), uint32(j)}) {
					return
				}
			}
		}
	}
}

// allNumbers reports whether every sort value reads as a number. Among numbers
// one too long to read is an error, lest it make them all sort as text.
func (s *recordSet) allNumbers() (all bool, tooLong error) {
	for p := range s.places() {
		if b, r := s.at(p); r.hasSortValue {
			switch _, err := decimal.Parse(b.sortValue(r)); {
			case err == nil:
			case errors.Is(err, xqueue.ErrTooLarge):
				tooLong = fmt.Errorf("SortBy cannot compare %.40q: %w", b.sortValue(r), err)
			default:
				return false, nil
			}
		}
	}
	return true, tooLong
}

// sorted are the places in the order of SortBy, and then those without the field.
func (s *recordSet) sorted(byNumber bool) iter.Seq[place] {
	return func(yield func(place) bool) {
		o := &ordering{set: s, byNumber: byNumber, ranked: make([]ranked, 0, s.count)}
		for p := range s.places() {
			if b, r := s.at(p); r.hasSortValue {
				o.ranked = append(o.ranked, ranked{o.rank(b.sortValue(r)), p})
			}
		}
		// A small limit needs only the first few in order, which a heap gives cheaply.
		if few := len(o.ranked) / 8; s.rules.limit > 0 && s.rules.limit < few {
			heap.Init(o)
			for range few {
				if !yield(o.ranked[0].place) {
					return
				}
				heap.Pop(o)
			}
		}
		slices.SortFunc(o.ranked, o.compare)
		for _, r := range o.ranked {
			if !yield(r.place) {
				return
			}
		}
		for p := range s.places() {
			if _, r := s.at(p); !r.hasSortValue && !yield(p) {
				return
			}
		}
	}
}

// An ordering sorts the records that have a sort value. It is also a heap.
type ordering struct {
	set      *recordSet
	byNumber bool
	ranked   []ranked
}

// A ranked record comes before one with a higher rank. Only equal ranks need a look at the values.
type ranked struct {
	rank uint64
	place
}

func (o *ordering) rank(value string) (rank uint64) {
	if o.byNumber {
		// Rounding to a float, infinity included, never reverses the order of two numbers.
		rough, _ := strconv.ParseFloat(strings.TrimSpace(value), 64)
		if rank = math.Float64bits(math.Abs(rough)) | 1<<63; rough < 0 {
			rank = -rank
		}
	} else {
		var lead [8]byte
		copy(lead[:], value)
		rank = binary.BigEndian.Uint64(lead[:])
	}
	if o.set.rules.descending {
		return ^rank
	}
	return rank
}

func (o *ordering) compare(x, y ranked) int {
	if x.rank != y.rank {
		return cmp.Compare(x.rank, y.rank)
	}
	a, b := o.value(x.place), o.value(y.place)
	order := strings.Compare(a, b)
	if o.byNumber && order != 0 {
		m, _ := decimal.Parse(a)
		n, _ := decimal.Parse(b)
		order = m.Cmp(n)
	}
	if o.set.rules.descending {
		order = -order
	}
	return cmp.Or(order, cmp.Compare(x.batch, y.batch), cmp.Compare(x.index, y.index))
}

func (o *ordering) value(p place) string {
	b, r := o.set.at(p)
	return b.sortValue(r)
}

func (o *ordering) Len() int           { return len(o.ranked) }
func (o *ordering) Less(i, j int) bool { return o.compare(o.ranked[i], o.ranked[j]) < 0 }
func (o *ordering) Swap(i, j int)      { o.ranked[i], o.ranked[j] = o.ranked[j], o.ranked[i] }
func (o *ordering) Push(r any)         { o.ranked = append(o.ranked, r.(ranked)) }

// Pop returns nothing, which saves an allocation.
func (o *ordering) Pop() any {
	o.ranked = o.ranked[:len(o.ranked)-1]
	return nil
}
