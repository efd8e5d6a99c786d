package xmlpath

import (
	"fmt"
	"strings"
	"testing"
)

var shapes = []struct{ name, open, record, close string }{
	{"plain", "<Result>", "<Record><FOLDER>/data/vol%d</FOLDER><PATH>dir%d/file%d.log</PATH><MTIME>1700000%[3]d.0</MTIME><SIZE>%[4]d</SIZE><OWNER>user%[1]d</OWNER></Record>", "</Result>"},
	{"indented", "<?xml version='1.0' encoding='UTF-8'?>\n<Result>", "\n  <Record>\n    <FOLDER>/data/vol%d</FOLDER>\n    <PATH>dir%d/file%d.log</PATH>\n    <SIZE>%d</SIZE>\n  </Record>", "\n</Result>"},
	{"attributes", "<Result>", `<Record folder="/data/vol%d" path="dir%d/file%d.log" size="%d" owner="user%[1]d"/>`, "</Result>"},
	{"namespaces", `<s:Body xmlns:s="urn:soap" xmlns="urn:files" xmlns:m="urn:meta">`, `<Record m:id="%[3]d"><m:Folder>/data/vol%[1]d</m:Folder><m:Path>dir%d/file%d.log</m:Path><SIZE>%d</SIZE></Record>`, "</s:Body>"},
	{"non-ASCII", "<Result>", "<Record><Größe>%[4]d</Größe><City>Zürich %[1]d</City><Name>東京都千代田区丸の内%d丁目</Name><Note>Съешь же ещё этих мягких булок %d</Note></Record>", "</Result>"},
	{"prose", "<Result>", "<Record><Id>%[3]d</Id><Text>" + strings.Repeat("The quick brown fox jumps over the lazy dog. ", 8) + "R&amp;D</Text><Raw><![CDATA[<b>%[4]d</b>]]></Raw></Record>", "</Result>"},
}

func shaped(shape, records int) []byte {
	body := []byte(shapes[shape].open)
	for i := range records {
		body = fmt.Appendf(body, shapes[shape].record, i%7, i%13, i, i*37%100000)
	}
	return append(body, shapes[shape].close...)
}

func benchmarkSelect(b *testing.B, name, xpath string, body []byte) {
	b.Run(name, func(b *testing.B) {
		path := mustCompile(b, xpath)
		b.SetBytes(int64(len(body)))
		b.ReportAllocs()
		for b.Loop() {
			if d, err := path.Select(body, nil); err != nil || d.Len() == 0 {
				b.Fatal("nothing selected:", err)
			}
		}
	})
}

func BenchmarkPlainPath(b *testing.B) {
	benchmarkSelect(b, "small", "//Record", shaped(0, 10))
	for i, shape := range shapes {
		benchmarkSelect(b, shape.name, "//Record", shaped(i, 2000))
	}
}

func BenchmarkOtherPaths(b *testing.B) {
	for _, records := range []int{2000, 20000} {
		for _, c := range []struct {
			name, xpath string
			shape       int
		}{
			{"attribute", "//Record[@owner='user3']", 2},
			{"child", "/Result/Record[SIZE > 500]", 0},
			{"function", "//Record[contains(PATH, 'dir1')]", 0},
			{"last", "//Record[last()]", 0},
			{"union", "//PATH | //SIZE", 0},
			{"parent", "//SIZE/..", 0},
		} {
			benchmarkSelect(b, fmt.Sprint(c.name, "/", records), c.xpath, shaped(c.shape, records))
		}
	}
}
