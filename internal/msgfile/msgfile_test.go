package msgfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"golang.org/x/text/encoding/unicode"

	"qflow/internal/config"
	"qflow/xqueue"
)

func Example() {
	m, _ := ParseLine([]byte(`{"properties": {"zone": "eu", "n": 1.10}, "body": {"id": 7}}`))
	os.Stdout.Write(AppendResult(nil, xqueue.Result{Message: m.Message, Outcome: xqueue.Done, Link: "null"}))
	// Output: {"Outcome":"done","Link":"null","Properties":{"zone":"eu","n":"1.10"},"Body":"{\"id\": 7}"}
}

func message(link, body string, namesAndValues ...string) Message {
	return Message{link, xqueue.Message{Body: []byte(body), Properties: xqueue.Props(namesAndValues...)}}
}

// declared reads a line as a scenario reads a message.
func declared(line string) (Message, error) {
	var d config.Decoder
	var m Message
	d.Object(d.Parse("test", 1, []byte(line)), "a message", m.Declare)
	return m, d.Err()
}

func parsed(line string) (Message, error) { return ParseLine([]byte(line)) }

var goodLines = map[string]Message{
	`{}`:                                 {},
	`{"Link": null, "Properties": null}`: {},
	"\uFEFF { \"LINK\": \"in\", \"body\": \"é\\n\" } ":        message("in", "é\n"),
	`{"Body": {"a": [1.10, 12345678901234567890, "\u00e9"]}}`: message("", `{"a": [1.10, 12345678901234567890, "\u00e9"]}`),
	`{"Body": null}`:          message("", "null"),
	`{"B\u006fdy": 1e3}`:      message("", "1e3"),
	`{"BodyBase64": "/wA="}`:  message("", "\xff\x00"),
	`{"BodyBase64": "/w\nA"}`: message("", "\xff\x00"),
	`{"Properties": {"b": 1.50, "B": true, "a": ["x", 2]}}`: message("", "", "b", "1.50", "B", "true", "a", "x", "a", "2"),
}

var badLines = map[string]string{
	`{"Bdy": "x"}`:                        `did you mean "Body"`,
	`{"Name": "x"}`:                       `unknown key "Name"`,
	`{"Body": "x", "body": "y"}`:          "repeated",
	`{"Body": "x", "BodyBase64": ""}`:     "keep one",
	`{"BodyBase64": "*"}`:                 "not base64",
	`{"Properties": {"a": 1, "a": 2}}`:    `"a" is repeated`,
	`{"Properties": {"a": null}}`:         "not null",
	`{"Properties": {"a": {}}}`:           "Properties: ",
	`{"Properties": []}`:                  "want an object",
	`["x"]`:                               "object",
	`{"Body": "x"`:                        "JSON",
	`{} {}`:                               "JSON",
	"{\"Body\": \"\xe9\"}":                "UTF-8",
	"{\x00}\x00":                          "UTF-16",
	`{"Body":` + strings.Repeat("[", 2e3): "1000",
}

func TestLinesAndScenariosReadAlike(t *testing.T) {
	for name, read := range map[string]func(string) (Message, error){"line": parsed, "scenario": declared} {
		for line, want := range goodLines {
			got, err := read(line)
			if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); err != nil || diff != "" {
				t.Errorf("%s %s: %v\n%s", name, line, err, diff)
			}
		}
		for line, want := range badLines {
			if _, err := read(line); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%s %.60s: got %v, want %q", name, line, err, want)
			}
		}
	}
}

func TestResultReadsBackForTheFirstNode(t *testing.T) {
	want := message("", "\xff", "a", "1", "a", "2", "q\"", "\n")
	line := AppendResultMembers([]byte(`{"Name":"case","At":5,"Requests":[],`), xqueue.Result{Message: want.Message, Link: "failure", Outcome: xqueue.Failure})
	line = append(line, '}')
	got, err := ParseLine(line)
	clear(line)
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("%v\n%s", err, diff)
	}
}

func TestRepeatedNameIsWrittenOnce(t *testing.T) {
	got := AppendProperties(nil, xqueue.Props("a", "1", "b", "2", "a", "3", "c", "4"))
	if want := `{"a":["1","3"],"b":"2","c":"4"}`; string(got) != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestLines(t *testing.T) {
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("é\r\n\r\nb\r\n")
	const limit = 1 << 20
	long := strings.Repeat("x", limit)
	for name, c := range map[string]struct {
		file io.Reader
		want string
	}{
		"empty":         {strings.NewReader(""), ""},
		"as saved":      {strings.NewReader("\uFEFFa\r\n \t\r\n\n\uFEFFb"), "1:a 4:b "},
		"UTF-16":        {strings.NewReader(utf16), "1:é 3:b "},
		"at the limit":  {strings.NewReader(long[1:] + "\nb"), "1:xxx 2:b "},
		"just past":     {strings.NewReader(long + "\nb"), "1:too large 2:b "},
		"far past":      {strings.NewReader("a\n" + long + long + "\nb"), "1:a 2:too large 3:b "},
		"past, and end": {strings.NewReader(long + long), "1:too large "},
		"read error":    {io.MultiReader(strings.NewReader("aaa\ncut"), iotest.ErrReader(errors.New("disk"))), "1:aaa 2:disk "},
	} {
		got := ""
		for line := range linesUpTo(c.file, limit) {
			if line.Err != nil {
				got += fmt.Sprintf("%d:%.9v ", line.Number, line.Err)
			} else {
				got += fmt.Sprintf("%d:%.3s ", line.Number, line.Text)
			}
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return len(p), nil }

func TestEndlessLineIsRefusedBeforeItEnds(t *testing.T) {
	for line := range linesUpTo(endless{}, 1<<20) {
		if !errors.Is(line.Err, xqueue.ErrTooLarge) {
			t.Errorf("got %v", line.Err)
		}
		break
	}
}

func TestLineIsYieldedWithoutWaitingForMore(t *testing.T) {
	r, w := io.Pipe()
	defer w.Close()
	go fmt.Fprintln(w, "{}")
	for line := range Lines(r) {
		if string(line.Text) != "{}" {
			t.Errorf("got %+v", line)
		}
		break
	}
}

func FuzzParseLine(f *testing.F) {
	for line := range goodLines {
		f.Add([]byte(line))
	}
	for line := range badLines {
		f.Add([]byte(line))
	}
	f.Fuzz(func(t *testing.T, line []byte) {
		m, err := ParseLine(line)
		if err != nil {
			return
		}
		written := AppendMessage(nil, m.Message)
		again, err := ParseLine(written)
		if diff := cmp.Diff(m.Message, again.Message, cmpopts.EquateEmpty()); err != nil || diff != "" {
			t.Fatalf("%s: %v\n%s", written, err, diff)
		}
		if !json.Valid(written) || bytes.Count(written, newline) != 1 {
			t.Fatalf("not one line of JSON: %q", written)
		}
	})
}

func BenchmarkLine(b *testing.B) {
	for _, records := range []int{1, 1000} {
		body := `{"Record":[` + strings.Repeat(`{"host":"a","n":1},`, records) + `{}]}`
		result := xqueue.Result{Message: message("", body, "type", "disk_io", "Device", "sda", "Count", "42").Message, Link: "null"}
		line := AppendMessage(nil, result.Message)
		b.Run(fmt.Sprint("parse/", records), func(b *testing.B) {
			b.SetBytes(int64(len(line)))
			for b.Loop() {
				if _, err := ParseLine(line); err != nil {
					b.Fatal(err)
				}
			}
		})
		b.Run(fmt.Sprint("append/", records), func(b *testing.B) {
			var out []byte
			for b.Loop() {
				out = AppendResult(out[:0], result)
			}
		})
	}
}
