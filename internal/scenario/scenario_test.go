package scenario

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"qflow/internal/msgfile"
	"qflow/xqueue"
)

func lineCase(line string) (*Case, error) {
	return parseLine("f", msgfile.Line{Number: 3, Text: []byte(line)})
}

func transcriptWith(body string) *Transcript {
	m := xqueue.Message{Properties: xqueue.Props("n", "1", xqueue.ErrorProperty, "link east: timeout"), Body: []byte(body)}
	return &Transcript{
		Result: xqueue.Result{Message: m, Outcome: xqueue.Failure, Link: "out"}, At: 5 * time.Millisecond,
		Requests: []*Request{{Link: "east", Message: xqueue.Message{Body: []byte("q")}, Answers: []Answer{{At: time.Millisecond, Late: true}}}},
	}
}

var expectations = []struct{ expect, body, difference string }{
	{`"outcome": "FAILURE", "Link": "out", "At": 0.005, "Properties": {"n": 1, "x": null}, "ErrorContains": ["east", "timeout"]`, "", ""},
	{`"Outcome": "done"`, "", "Outcome is failure, want done"},
	{`"Link": "in"`, "", `Link is "out", want "in"`},
	{`"At": 0`, "", "At is 5ms, want 0s"},
	{`"Properties": {"n": 1.0}`, "", `n is "1", want "1.0"`},
	{`"Properties": {"n": null}`, "", `n is "1", want it absent`},
	{`"Properties": {"N": ""}`, "", `N is absent`},
	{`"ErrorContains": "west"`, "", `lacks "west"`},
	{`"Requests": [{"Link": "east", "At": 0, "Body": "q"}]`, "", ""},
	{`"Requests": []`, "", "there are 1 sub-requests, want 0"},
	{`"Requests": [{"Body": "r"}]`, "", `sub-request #0: Body is "q", want "r"`},
	{`"Body": ""`, " ", `Body is " ", want ""`},
	{`"Body": "{}"`, "{ }", "Body is"},
	{`"BodyBase64": "/w=="`, "\xff", ""},
	{`"Body": {"a": [1.50, "é"], "b": null}`, ` {"b":null,"a":[15e-1,"\u00e9"]}`, ""},
	{`"Body": [1, 2]`, `[2,1]`, "+++ got"},
	{`"Body": [1]`, `["1"]`, "Body differs"},
	{`"Body": 12345678901234567890`, `12345678901234567891`, "Body is"},
	{`"Body": [1e999999999]`, `[1]`, "Body differs"},
	{`"Body": {}`, `{`, "cannot be compared"},
	{`"BodyXML": "<a xmlns='u' y='2' x='1'><b>&lt;</b></a>"`, `<?xml version="1.0"?><p:a x="1" y="2" xmlns:p="u"> <p:b><![CDATA[<]]></p:b></p:a>`, ""},
	{`"BodyXML": "<a>é</a>"`, "<?xml version='1.0' encoding='ISO-8859-1'?><a>\xe9</a>", ""},
	{`"BodyXML": "<a xmlns='u'/>"`, `<a/>`, "BodyXML is"},
	{`"BodyXML": "<a><b/><c/></a>"`, `<a><b><c/></b></a>`, "BodyXML differs"},
}

func TestExpect(t *testing.T) {
	for _, e := range expectations {
		c, err := lineCase(`{"Expect": {` + e.expect + `}}`)
		if err != nil {
			t.Fatal(err)
		}
		got := strings.Join(c.Expect.Differences(transcriptWith(e.body)), "\n")
		if !strings.Contains(got, e.difference) || (got == "") != (e.difference == "") {
			t.Errorf("%s on %q: got %q, want %q", e.expect, e.body, got, e.difference)
		}
	}
}

var badCases = map[string]string{
	`{"Expect": {"Outcom": "done"}}`:               `f:3:13: unknown key "Outcom" in Expect; did you mean "Outcome"?`,
	`{"Expect": {"Outcome": "ok"}}`:                "use one of done, failure",
	`{"Expect": {"Requests": [{"Outcome": "x"}]}}`: "in an expected request",
	`{"Expect": {"BodyXML": "<a>"}}`:               "f:3:24: BodyXML: ",
	`{"Expcet": {}, "Message": {}}`:                `did you mean "Expect"?`,
	`{"Replies": {"a": [{"After": "soon"}]}}`:      "write seconds",
	`{"Replies": {"a": ["text"]}}`:                 "want a reply as an object",
	`{"Bdy": 1}`:                                   `f:3: unknown key "Bdy" in a message`,
	`{"Message": `:                                 "f:3: not valid JSON",
}

func TestBadCases(t *testing.T) {
	for line, want := range badCases {
		if _, err := lineCase(line); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %q", line, err, want)
		}
	}
}

func TestTranscript(t *testing.T) {
	transcript := transcriptWith("b")
	const properties = `{"n":"1","Qflow-Error":"link east: timeout"}`
	if diff := cmp.Diff([]string{
		`      0s  #0 sent to east  {} "q"`,
		`     1ms  #0 answered late by east  {} ""`,
		`     5ms  failure on out  ` + properties + ` "b"`,
	}, transcript.Timeline()); diff != "" {
		t.Error(diff)
	}
	const want = `{"Name":"a \"b\"","Outcome":"failure","Link":"out","Properties":` + properties +
		`,"Body":"b","At":5,"Requests":[{"Link":"east","At":0,"Properties":{},"Body":"q"}]}` + "\n"
	if got := transcript.AppendJSON(nil, `a "b"`); string(got) != want {
		t.Errorf("got %s", got)
	}
}

func TestFindPassesOverFlowsButNotBrokenScenarios(t *testing.T) {
	t.Chdir(t.TempDir())
	for name, text := range map[string]string{
		"a.json": `{"cases": []}`, "deep/B.JSON": `{"Cases": [`, "misspelt.json": `{"Case": []}`, "lines.jsonl": `{}`,
		"flow.json": `{"Node": []}`, "part.json": `{"LinkName": "a"}`, "notes.txt": "", ".editor/settings.json": `{}`, "._a.json": "\x00",
	} {
		if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o700), os.WriteFile(name, []byte(text), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	for withLines, want := range map[bool]string{false: "[a.json deep/B.JSON misspelt.json]", true: "[a.json deep/B.JSON lines.jsonl misspelt.json]"} {
		if files, err := Find([]string{"."}, withLines); err != nil || fmt.Sprint(files) != want {
			t.Errorf("got %v, %v; want %s", files, err, want)
		}
	}
	if _, err := Find([]string{t.TempDir()}, false); err == nil {
		t.Error("a folder without scenarios would pass")
	}
}

func FuzzCase(f *testing.F) {
	for _, e := range expectations {
		f.Add(`{"Expect": {`+e.expect+`}}`, e.body)
	}
	for line := range badCases {
		f.Add(line, "")
	}
	f.Fuzz(func(t *testing.T, line, body string) {
		c, err := lineCase(line)
		if err != nil {
			return
		}
		transcript := transcriptWith(body)
		c.Expect.Differences(transcript)
		if result := transcript.AppendJSON(nil, c.Title()); !json.Valid(result) {
			t.Fatalf("not JSON: %s", result)
		}
	})
}
