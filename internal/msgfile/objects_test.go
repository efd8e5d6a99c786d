package msgfile

import (
	"fmt"
	"strings"
	"testing"
)

func TestObjects(t *testing.T) {
	for name, c := range map[string]struct{ file, want string }{
		"pretty":             {"{\r\n  \"Body\": {\n    \"a\": \"} {\"\n\n  }\n}\n{\n\t\"Body\": 2\n}", `1:{"a":"} {"} 7:2 `},
		"hanging":            {"{\"Link\": \"in\",\n \"Body\": 1}\n{\"Body\": 2}", "1:1 3:2 "},
		"comments":           {"// {\n{\"Body\": 1}\n  // }", "2:1 "},
		"cut off":            {"{\"Body\": [\n{\"Body\": 2}\nwords\n{\"Body\":", "1:bad 2:2 3:bad 4:bad "},
		"cut off, indented":  {" {\"Body\": [\n {\"Body\": 2}", "1:bad 2:2 "},
		"a list":             {"[\n  {\"Body\": 1},\n  {\"Body\": 2}\n]\n{\"Body\": 3}", "1:bad 5:3 "},
		"too long, in parts": {"{\n" + strings.Repeat("  \"Body\": 1,\n", 20) + "}\n{\"Body\": 2}", "1:too large 23:2 "},
	} {
		got := ""
		for line := range joined(Lines(strings.NewReader(c.file)), 100) {
			if line.Err != nil {
				got += fmt.Sprintf("%d:%.9v ", line.Number, line.Err)
			} else if m, err := ParseLine(line.Text); err != nil {
				got += fmt.Sprintf("%d:bad ", line.Number)
			} else {
				got += fmt.Sprintf("%d:%s ", line.Number, m.Body)
			}
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestAnEndlessLineEndsTheFile(t *testing.T) {
	var last error
	for line := range linesUpTo(endless{}, 1<<20) {
		last = line.Err
	}
	if !strings.Contains(fmt.Sprint(last), "goes on past 8 MiB") {
		t.Errorf("got %v", last)
	}
}
