//go:build linux

package main

import (
	"bytes"
	"maps"
)

const maxSampleBytes = 64 << 20

// A sampler keeps answers so that their full check costs nothing while the
// engine is measured. When it is full it thins out evenly.
type sampler struct {
	every  int
	size   int
	bodies map[int][]byte // by Seq
}

func newSampler() *sampler { return &sampler{every: 100, bodies: map[int][]byte{}} }

func (s *sampler) offer(seq int, body []byte) {
	if seq%s.every != 0 {
		return
	}
	s.bodies[seq] = bytes.Clone(body)
	if s.size += len(body); s.size > maxSampleBytes {
		s.every *= 2
		s.size /= 2
		maps.DeleteFunc(s.bodies, func(seq int, _ []byte) bool { return seq%s.every != 0 })
	}
}
