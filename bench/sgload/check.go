//go:build linux

package main

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"sync"
)

// A checker knows the right answer of a workload.
type checker struct {
	format  *format
	sum     string
	stamps  int
	records []string // sorted, with blank stamps
}

func newChecker(w workload) (*checker, error) {
	body := w.answerBody()
	records, err := w.format.parse(body)
	slices.Sort(records)
	return &checker{w.format, strconv.Itoa(w.sum()), bytes.Count(body, []byte(blankStamp)), records}, err
}

// quick checks the status headers and that every stamp is this request's.
func (c *checker) quick(seq int, header, body []byte) error {
	if got := headerValue(header, "ReturnCode"); string(got) != "0" {
		return fmt.Errorf("ReturnCode is %q, want 0 (headers %q, body %.100q)", got, header, body)
	}
	if got := headerValue(header, "SQLResult"); string(got) != c.sum {
		return fmt.Errorf("SQLResult is %q, want %s", got, c.sum)
	}
	want, found := newStamp(seq), 0
	for rest := body; ; found++ {
		i := bytes.IndexByte(rest, stampMark)
		if i < 0 {
			break
		}
		if !bytes.HasPrefix(rest[i:], want[:]) {
			return fmt.Errorf("stamp %.11q is another request's", rest[i:])
		}
		rest = rest[i+1:]
	}
	if found != c.stamps {
		return fmt.Errorf("%d stamps, want %d (body %.100q)", found, c.stamps, body)
	}
	return nil
}

// full parses a body and compares its records, as a multiset, with the right ones.
func (c *checker) full(seq int, body []byte) error {
	s := newStamp(seq)
	got, err := c.format.parse(bytes.ReplaceAll(body, s[:], []byte(blankStamp)))
	if err != nil {
		return err
	}
	if len(got) != len(c.records) {
		return fmt.Errorf("%d records, want %d", len(got), len(c.records))
	}
	slices.Sort(got)
	for i, want := range c.records {
		if got[i] != want {
			return fmt.Errorf("found record %s, want %s", got[i], want)
		}
	}
	return nil
}

// faults counts what went wrong and keeps the first.
type faults struct {
	mu    sync.Mutex
	count int
	first string
}

func (f *faults) add(n int, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.count == 0 {
		f.first = err.Error()
	}
	f.count += n
}

func (f *faults) summary() (count int, first string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.count, f.first
}
