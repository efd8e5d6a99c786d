//go:build linux

package main

import (
	"fmt"
	"strconv"
	"strings"
)

const (
	feedSubject = "feed"
	plainBody   = `{"query":"select * from disk_io where device like 'sd%' ......"}` // 64 bytes
	itemsOpen   = `{"items":[`
	itemsClose  = `]}`
)

// ruleHeaders are on every request, beside Seq, and must be on every copy.
var ruleHeaders = [][2]string{{"type", "disk_io"}, {"Device", "sda"}, {"Count", "42"}}

// A workload says what is asked, what the shards reply and what the answer is.
// Shard k holds the records from k*stride on, so shards overlap when stride is
// less than records. Every stride-th record carries the stamp, in each shard
// that holds it, so it does not matter which duplicate a union keeps.
type workload struct {
	name     string
	format   *format
	shards   int
	records  int // per shard; for split, items per request
	stride   int
	split    bool
	inflight int
	seed     int
}

var workloads = []workload{
	{name: "json-merge", format: jsonFormat, shards: 3, records: 10, stride: 10, inflight: 64},
	{name: "json-merge-large", format: jsonFormat, shards: 3, records: 2000, stride: 2000, inflight: 8},
	{name: "json-union", format: jsonFormat, shards: 4, records: 200, stride: 100, inflight: 64},
	{name: "xml-merge", format: xmlFormat, shards: 3, records: 10, stride: 10, inflight: 64},
	{name: "xml-merge-large", format: xmlFormat, shards: 3, records: 2000, stride: 2000, inflight: 8},
	{name: "split", format: jsonFormat, shards: 1, records: 100, stride: 1, split: true, inflight: 8},
}

func workloadNames() string {
	var names []string
	for _, w := range workloads {
		names = append(names, w.name)
	}
	return strings.Join(names, ", ")
}

func findWorkload(name string) (workload, error) {
	for _, w := range workloads {
		if w.name == name {
			return w, nil
		}
	}
	return workload{}, fmt.Errorf("-workload %q is not one of %s", name, workloadNames())
}

func shardSubject(k int) string { return "shard." + strconv.Itoa(k) }

// fanOut is the number of sub-requests that one request makes.
func (w workload) fanOut() int {
	if w.split {
		return w.records
	}
	return w.shards
}

// sum is the SQLResult of a right answer.
func (w workload) sum() int { return w.shards * w.records }

func (w workload) requestBody() []byte {
	if w.split {
		return []byte(itemsOpen + w.list(0, w.records, "") + itemsClose)
	}
	return []byte(plainBody)
}

// replyBody is shard k's reply, with blank stamps.
func (w workload) replyBody(k int) []byte {
	return []byte(w.format.open + w.list(k*w.stride, w.records, blankStamp) + w.format.close)
}

// answerBody is a right answer, with blank stamps.
func (w workload) answerBody() []byte {
	distinct := (w.shards-1)*w.stride + w.records
	return []byte(w.format.open + w.list(0, distinct, blankStamp) + w.format.close)
}

func (w workload) list(from, count int, stamp string) string {
	var records []string
	for n := from; n < from+count; n++ {
		suffix := ""
		if n%w.stride == 0 {
			suffix = stamp
		}
		records = append(records, w.format.record(w.seed+n, suffix))
	}
	return strings.Join(records, w.format.separator)
}
