//go:build linux

package main

import (
	"bytes"
	"fmt"
	"sync/atomic"
)

// A responder plays every shard of a workload on one connection.
type responder struct {
	wire    *wire
	work    workload
	faults  *faults
	served  atomic.Int64
	header  []byte
	replies []stampedBody // by shard
	scratch []byte
}

type stampedBody struct {
	body   []byte
	stamps []int // offsets
}

func newResponder(addr string, w workload, f *faults) (*responder, error) {
	r := &responder{work: w, faults: f}
	r.header = fmt.Appendf(nil, "NATS/1.0\r\nReturnCode: 0\r\nSQLResult: %d\r\n\r\n", w.sum()/w.fanOut())
	var subjects []string
	for k := range w.shards {
		subjects = append(subjects, shardSubject(k))
		reply := stampedBody{body: w.replyBody(k)}
		for i, c := range reply.body {
			if c == stampMark {
				reply.stamps = append(reply.stamps, i)
			}
		}
		r.replies = append(r.replies, reply)
	}
	var err error
	r.wire, err = dial(addr, subjects...)
	return r, err
}

func (r *responder) handle(m message) {
	r.served.Add(1)
	body, err := r.reply(m)
	if err != nil {
		r.faults.add(1, fmt.Errorf("sub-request to %s: %w", m.subject, err))
	}
	switch {
	case len(m.reply) == 0:
	case err != nil:
		r.wire.publish(m.reply, nil, []byte("NATS/1.0\r\nReturnCode: 1\r\n\r\n"), nil)
	default:
		r.wire.publish(m.reply, nil, r.header, body)
	}
}

// reply checks that a sub-request is a true copy and returns the body to send.
func (r *responder) reply(m message) ([]byte, error) {
	for _, h := range ruleHeaders {
		if got := headerValue(m.header, h[0]); string(got) != h[1] {
			return nil, fmt.Errorf("header %s is %q, want %s", h[0], got, h[1])
		}
	}
	seq := atoi(headerValue(m.header, "Seq"))
	if seq < 0 || len(m.reply) == 0 {
		return nil, fmt.Errorf("no Seq or no reply subject (headers %q)", m.header)
	}
	s := newStamp(seq)
	if r.work.split {
		return r.echo(m.body, s)
	}
	if string(m.body) != plainBody {
		return nil, fmt.Errorf("body %.100q is not the request's", m.body)
	}
	reply := r.replies[m.sub]
	for _, at := range reply.stamps {
		copy(reply.body[at:], s[:])
	}
	return reply.body, nil
}

// echo returns a list of one record: the item, with the stamp after its owner.
func (r *responder) echo(item []byte, s stamp) ([]byte, error) {
	at := bytes.Index(item, []byte(`"user`))
	end := at + len(`"user0`)
	if at < 0 || end > len(item) {
		return nil, fmt.Errorf("body %.100q is not an item", item)
	}
	b := append(r.scratch[:0], jsonFormat.open...)
	b = append(append(append(b, item[:end]...), s[:]...), item[end:]...)
	r.scratch = append(b, jsonFormat.close...)
	return r.scratch, nil
}
