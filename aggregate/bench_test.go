package aggregate_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"qflow/xqueue"
)

// A shape is the layout of a reply's records.
type shape struct{ open, record, separator, close string }

var (
	jsonPlain = shape{`{"Record":[`,
		`{"FOLDER":"/data/vol%d","PATH":"dir%d/file%d.log","MTIME":"%d.0","SIZE":%d,"OWNER":"user%[1]d"}`, ",", "]}"}
	jsonPretty = shape{"{\n  \"Record\": [\n", `    {
      "FOLDER": "/data/vol%d",
      "PATH": "dir%d/file%d.log",
      "MTIME": "%d.0",
      "SIZE": %d,
      "OWNER": "user%[1]d"
    }`, ",\n", "\n  ]\n}\n"}
	jsonNested = shape{`{"Record":[`,
		`{"file":{"volume":%d,"path":[%d,%d]},"stat":{"times":{"changed":%d.25,"read":null},"size":%d},"open":true}`, ",", "]}"}
	jsonWide = shape{`{"Record":[`,
		`{"città":"Zürich %d","名前":"東京都千代田区丸の内%d丁目","note":"Съешь же ещё этих мягких булок %d","at":%d,"größe":%d}`, ",", "]}"}

	xmlPlain = shape{"<Result>",
		"<Record><FOLDER>/data/vol%d</FOLDER><PATH>dir%d/file%d.log</PATH><MTIME>%d.0</MTIME><SIZE>%d</SIZE><OWNER>user%[1]d</OWNER></Record>", "", "</Result>"}
	xmlPretty = shape{"<?xml version=\"1.0\"?>\n<Result>\n",
		"  <Record>\n    <FOLDER>/data/vol%d</FOLDER>\n    <PATH>dir%d/file%d.log</PATH>\n    <MTIME>%d.0</MTIME>\n    <SIZE>%d</SIZE>\n  </Record>", "\n", "\n</Result>\n"}
	xmlNamespaces = shape{`<s:Body xmlns:s="urn:soap" xmlns="urn:files" xmlns:m="urn:meta">`,
		`<Record m:volume="%d" dir="%d" id="%d"><m:Changed>%d.0</m:Changed><SIZE unit="B">%d</SIZE></Record>`, "", "</s:Body>"}
)

// replies come from so many shards. Each begins stride records after the one before.
func (s shape) replies(shards, records, stride int) []xqueue.Message {
	replies := make([]xqueue.Message, shards)
	for shard := range replies {
		list := make([]string, records)
		for i := range list {
			n := shard*stride + i
			list[i] = fmt.Sprintf(s.record, n%7, n%13, n, 1700000000+n, n*37%100000)
		}
		replies[shard] = xqueue.Message{
			Properties: xqueue.Props("ReturnCode", "0", "SQLResult", strconv.Itoa(records)),
			Body:       []byte(s.open + strings.Join(list, s.separator) + s.close),
		}
	}
	return replies
}

func benchmarkReduce(b *testing.B, name, keys string, replies []xqueue.Message) {
	b.Run(name, func(b *testing.B) {
		r := mustLoad(b, `"Aggregation":[{"FieldName":"ReturnCode","Operation":"first"},{"FieldName":"SQLResult","Operation":"sum"}],`+keys)
		size := 0
		for _, reply := range replies {
			size += len(reply.Body)
		}
		b.SetBytes(int64(size))
		b.ReportAllocs()
		for b.Loop() {
			if _, err := reduce(r, replies); err != nil {
				b.Fatal(err)
			}
		}
	})
}

const (
	byJSON  = `"JSONPath":"Record"`
	byXML   = `"XPath":"//Record"`
	fileKey = `,"KeyTemplate":"##FOLDER##/##PATH##/##MTIME##","KeySubstitution":"s/\\.0$//"`
	topTen  = `,"SortBy":"SIZE","Order":"desc","Limit":10`
)

// BenchmarkWorkloads has the replies of the load tool's workloads.
func BenchmarkWorkloads(b *testing.B) {
	benchmarkReduce(b, "json-merge", onBody("merge", byJSON), jsonPlain.replies(3, 10, 10))
	benchmarkReduce(b, "json-merge-large", onBody("merge", byJSON), jsonPlain.replies(3, 2000, 2000))
	benchmarkReduce(b, "json-union", onBody("union", byJSON+fileKey), jsonPlain.replies(4, 200, 100))
	benchmarkReduce(b, "xml-merge", onBody("merge", byXML), xmlPlain.replies(3, 10, 10))
	benchmarkReduce(b, "xml-merge-large", onBody("merge", byXML), xmlPlain.replies(3, 2000, 2000))
	benchmarkReduce(b, "split", onBody("merge", byJSON), jsonPlain.replies(100, 1, 1))
}

// BenchmarkShapes runs each case at two sizes. Equal MB/s mean linear growth.
func BenchmarkShapes(b *testing.B) {
	for _, c := range []struct {
		name, keys string
		shape      shape
	}{
		{"json-pretty", onBody("merge", byJSON), jsonPretty},
		{"json-nested", onBody("merge", byJSON), jsonNested},
		{"json-non-ASCII", onBody("merge", byJSON), jsonWide},
		{"json-union", onBody("union", byJSON+fileKey), jsonPlain},
		{"json-union-by-path", onBody("union", byJSON+`,"KeyTemplate":"##file.path[1]##"`), jsonNested},
		{"json-union-whole", onBody("union", byJSON), jsonPlain},
		{"json-sort", onBody("merge", byJSON+`,"SortBy":"SIZE"`), jsonPlain},
		{"json-sort-text", onBody("merge", byJSON+`,"SortBy":"PATH"`), jsonPlain},
		{"json-top-ten", onBody("merge", byJSON+topTen), jsonPlain},
		{"xml-pretty", onBody("merge", byXML), xmlPretty},
		{"xml-namespaces", onBody("merge", byXML), xmlNamespaces},
		{"xml-predicate", onBody("merge", `"XPath":"//Record[SIZE > 500]"`), xmlPlain},
		{"xml-union", onBody("union", byXML+fileKey), xmlPlain},
		{"xml-union-whole", onBody("union", byXML), xmlPlain},
		{"xml-top-ten", onBody("merge", byXML+topTen), xmlPlain},
	} {
		for _, records := range []int{500, 5000} {
			benchmarkReduce(b, fmt.Sprint(c.name, "/", records), c.keys, c.shape.replies(4, records, records/2))
		}
	}
}
