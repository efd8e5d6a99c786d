//go:build linux

package main

import (
	"bytes"
	"context"
	"strconv"
	"sync"

	"github.com/nats-io/nats.go"
)

const floorInbox = "_INBOX.floor."

// floor is the cheapest relay on nats.go that passes the check. It matches no
// rule, parses no body, has no timeout and trusts every reply.
type floor struct {
	conn   *nats.Conn
	work   workload
	shards []string

	mu      sync.Mutex
	gathers []*gather // by number; reused, so reply subjects are built once
	free    []*gather

	answer nats.Msg // onReply's own; reused
}

// A gather is one request that waits for its replies.
type gather struct {
	client  string
	inboxes []string // by sub-request: floorInbox + (number*fanOut + index)
	parts   [][]byte
	waiting int
	sum     int
}

func runFloor(ctx context.Context, url string, w workload) error {
	conn, err := nats.Connect(url, nats.NoReconnect())
	if err != nil {
		return err
	}
	defer conn.Close()
	f := &floor{conn: conn, work: w}
	f.answer.Header = nats.Header{"ReturnCode": {""}, "SQLResult": {""}}
	for k := range w.shards {
		f.shards = append(f.shards, shardSubject(k))
	}
	if _, err := conn.Subscribe(floorInbox+"*", f.onReply); err != nil {
		return err
	}
	if _, err := conn.Subscribe(feedSubject, f.onRequest); err != nil {
		return err
	}
	<-ctx.Done()
	return nil
}

func (f *floor) open(client string) *gather {
	f.mu.Lock()
	defer f.mu.Unlock()
	n := f.work.fanOut()
	if len(f.free) == 0 {
		g := &gather{parts: make([][]byte, n)}
		for i := range n {
			g.inboxes = append(g.inboxes, floorInbox+strconv.Itoa(len(f.gathers)*n+i))
		}
		f.gathers, f.free = append(f.gathers, g), append(f.free, g)
	}
	g := f.free[len(f.free)-1]
	f.free = f.free[:len(f.free)-1]
	g.client, g.waiting, g.sum = client, n, 0
	return g
}

func (f *floor) onRequest(m *nats.Msg) {
	sub := nats.Msg{Header: m.Header, Data: m.Data}
	var items []byte
	if f.work.split {
		items = m.Data[len(itemsOpen):]
	}
	for i, inbox := range f.open(m.Reply).inboxes {
		if f.work.split {
			end := bytes.IndexByte(items, '}') + 1
			sub.Data, items = items[:end], items[end+1:]
		}
		sub.Subject, sub.Reply = f.shards[i%len(f.shards)], inbox
		_ = f.conn.PublishMsg(&sub)
	}
}

func (f *floor) onReply(m *nats.Msg) {
	id, _ := strconv.Atoi(m.Subject[len(floorInbox):])
	count, _ := strconv.Atoi(m.Header.Get("SQLResult"))
	n := f.work.fanOut()
	f.mu.Lock()
	g := f.gathers[id/n]
	f.mu.Unlock()
	g.parts[id%n] = m.Data
	g.sum += count
	if g.waiting--; g.waiting > 0 {
		return
	}

	a := &f.answer
	a.Subject, a.Data = g.client, f.splice(a.Data[:0], g.parts)
	a.Header["ReturnCode"][0], a.Header["SQLResult"][0] = m.Header.Get("ReturnCode"), strconv.Itoa(g.sum)
	_ = f.conn.PublishMsg(a)
	clear(g.parts)
	f.mu.Lock()
	f.free = append(f.free, g)
	f.mu.Unlock()
}

func (f *floor) splice(out []byte, parts [][]byte) []byte {
	form := f.work.format
	overlap := !f.work.split && f.work.stride < f.work.records
	out = append(out, form.open...)
	for i, p := range parts {
		p = p[len(form.open) : len(p)-len(form.close)]
		if i > 0 {
			out = append(out, form.separator...)
			if overlap { // what is new begins with the second stamped record
				at := bytes.IndexByte(p, stampMark) + 1
				at += bytes.IndexByte(p[at:], stampMark)
				p = p[bytes.LastIndexByte(p[:at], '{'):]
			}
		}
		out = append(out, p...)
	}
	return append(out, form.close...)
}
