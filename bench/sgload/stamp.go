//go:build linux

package main

// A stamp is a mark and the request's Seq in ten digits, appended to a record's
// OWNER. The mark occurs nowhere else in a body and needs no escaping.
const (
	stampMark  = '@'
	blankStamp = "@0000000000"
)

type stamp [len(blankStamp)]byte

func newStamp(seq int) (s stamp) {
	s[0] = stampMark
	for i := len(s) - 1; i > 0; i-- {
		s[i] = byte('0' + seq%10)
		seq /= 10
	}
	return s
}
