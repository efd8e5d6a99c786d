package main

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"qflow/internal/qflowtest"
)

// echoFlow has one ruleset with these keys, and a link that answers with its request.
func echoFlow(keys string) string {
	return `{"Node": [{"Name": "n", "LinkName": "in", "OutLink": ["null", "null", "null", "echo"], "Ruleset": [{"Name": "r", ` + keys + `}]}],
		"Persister": [{"Name": "echo", "ClassName": "FormatPersister", "LinkName": "echo"}]}`
}

// endlessText repeats a text of one byte.
type endlessText string

func (e endlessText) Read(p []byte) (int, error) {
	return copy(p, bytes.Repeat([]byte(e), len(p))), nil
}

// TestLimits passes each limit of docs/limits.md. The refusal names it, and the next message is served.
func TestLimits(t *testing.T) {
	const mib = 1 << 20
	type pieces = []io.Reader
	text := func(s string) io.Reader { return strings.NewReader(s) }
	run := func(s string, n int64) io.Reader { return io.LimitReader(endlessText(s), n) }
	body := func(parts ...io.Reader) pieces {
		return pieces{text(`{"Body": "`), io.MultiReader(parts...), text(`"}` + "\n" + `{"Body": "1"}`)}
	}
	first := echoFlow(`"BodyAggregation": {"Operation": "first"}`)
	merge := func(path string) string {
		return echoFlow(`"PatternGroup": {"Pattern": "^.."}, "BodyAggregation": {"Operation": "merge", ` + path + `}`)
	}
	const served = `"Body":"1"`
	var namespaces strings.Builder
	for i := range 1001 {
		fmt.Fprintf(&namespaces, " xmlns:p%d='u'", i)
	}

	for name, c := range map[string]struct {
		flow   string
		input  pieces
		flags  []string
		status int
		want   []string
	}{
		"a config at its size":    {first + strings.Repeat(" ", 16*mib-len(first)), body(), nil, 0, []string{served}},
		"a config past its size":  {first + strings.Repeat(" ", 16*mib-len(first)+1), nil, nil, 2, []string{"flow.json:1:1:", "16 MiB"}},
		"a config of brackets":    {strings.Repeat("[", 7e6), nil, nil, 2, []string{"flow.json:1:1001:", "1000 levels"}},
		"a config of many values": {"[" + strings.Repeat("1,", 7e6) + "]", nil, nil, 2, []string{"2000000 values"}},
		"a config of errors":      {`{"Node": [` + strings.Repeat("{},", 1e5) + "]}", nil, nil, 2, []string{"lacks Name", "limit of 1000"}},

		"a time of centuries": {echoFlow(`"TimeToLive": 1e10, "PreferredOutLink": "echo"`), nil, nil, 2, []string{"ten years"}},

		"an endless line":    {first, pieces{endlessText("x")}, nil, 2, []string{"input:1:", "128 MiB", "1024 MiB"}},
		"a line of brackets": {first, pieces{run("[", 7e6), text("\n" + `{"Body": "1"}`)}, nil, 1, []string{"input:1:", "1000 levels", served}},
		"a large body":       {first, body(run("x", 64*mib+1)), nil, 1, []string{"input:1:", "64 MiB", served}},
		"the budget":         {first, body(run("x", 2*mib)), []string{"--max-bytes", "1MiB"}, 1, []string{"--max-bytes", served}},

		"a deep JSON reply": {merge(`"JSONPath": "$"`), body(run("[", 7e6)), nil, 1, []string{"1000 levels", served}},
		"a deep XML reply":  {merge(`"XPath": "//a"`), body(text(strings.Repeat("<a>", 1e6))), nil, 1, []string{"limit of 1000", served}},
		"XML entities": {merge(`"XPath": "//a"`), body(text(`<!DOCTYPE a [<!ENTITY b 'bb'><!ENTITY c '&b;&b;'>]><a>&c;</a>`)), nil, 1,
			[]string{"the entity &c;", served}},
		"many namespaces": {merge(`"XPath": "//a"`), body(text("<a" + namespaces.String() + "/>")), nil, 1, []string{"more namespaces", "limit of 1000", served}},
		"many tags":       {merge(`"XPath": "//a", "Limit": 1`), body(text("<r>" + strings.Repeat("<a/>", 8e6) + "</r>")), nil, 1, []string{"limit of 8000000", served}},
		"a runaway XPath": {merge(`"XPath": "//a[count(//a[count(//a) > 0]) > 0]"`), body(text("<r>" + strings.Repeat("<a/>", 2000) + "</r>")), nil, 1, []string{"50 million steps", served}},
		"large keys": {echoFlow(`"PatternGroup": {"Pattern": "^.."}, "BodyAggregation": {"Operation": "union", "JSONPath": "$", "KeyTemplate": "` + strings.Repeat("k", 1e5) + `##id##"}`),
			body(text("[" + strings.Repeat(`{\"id\":1},`, 3000) + "1]")), nil, 1, []string{"256 MiB", served}},
		"a runaway pattern": {echoFlow(`"PatternGroup": {"Pattern": "^(a+)+\\1b(?=c)"}, "PreferredOutLink": "echo"`), body(run("a", 60), text("!bc")), nil, 1,
			[]string{"time limit of 1s", served}},
		"a huge split": {echoFlow(`"Split": {"Range": {"From": 1, "To": "##body##", "Size": 1}}`), body(text("1000000000000000")), nil, 1,
			[]string{"limit of 10 million", `"Outcome":"done"`}},
		"a huge number": {echoFlow(`"Aggregation": [{"FieldName": "n", "Operation": "sum", "Of": "body.n"}]`), pieces{text(`{"Body": {"n": 1e999999999}}`)}, nil, 1,
			[]string{"at most 1000 digits"}},
	} {
		t.Run(name, func(t *testing.T) {
			cmd := exec.Command(qflowtest.Binary(t), append([]string{"run", "flow.json", "--input", "-"}, c.flags...)...)
			cmd.Dir, cmd.Stdin = t.TempDir(), io.MultiReader(c.input...)
			if err := os.WriteFile(filepath.Join(cmd.Dir, "flow.json"), []byte(c.flow), 0o600); err != nil {
				t.Fatal(err)
			}
			p := qflowtest.StartCommand(t, cmd)
			peak := p.WaitForPeak()
			if status := p.Wait(); status != c.status {
				t.Errorf("the exit status is %d, want %d", status, c.status)
			}
			for _, want := range c.want {
				if !strings.Contains(p.Output(), want) {
					t.Errorf("the output lacks %s", want)
				}
			}
			most := 512 * mib
			if name == "large keys" {
				most += 384 * mib // the keys take 256 beside the budget, in a list that grows by copying
			}
			if t.Logf("%d MiB", peak/mib); peak > most {
				t.Errorf("it took %d MiB", peak/mib)
			}
		})
	}
}
