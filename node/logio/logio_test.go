package logio

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	et "qflow/internal/endpointtest"
	"qflow/internal/msgfile"
	"qflow/xqueue"
)

func contents(t *testing.T, path ...string) string {
	content, err := os.ReadFile(filepath.Join(path...))
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func TestLinesReadBackInOrder(t *testing.T) {
	env := et.Env(t)
	link := et.Persister(t, Classes()[0], env, `{"URI": "my logs/out.jsonl"}`)
	const count = 500
	var last <-chan xqueue.Result
	for i := range count {
		last = et.Send(link, &xqueue.Delivery{Message: et.Message("\xff\n", "n", strconv.Itoa(i+1))})
	}
	et.WantReply(t, et.Next(t, last), "\xff\n")
	file, err := os.Open(filepath.Join(env.Dir, "my logs", "out.jsonl"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	read := 0
	for line := range msgfile.Lines(file) {
		m, err := msgfile.ParseLine(line.Text)
		if read++; err != nil || m.Link != "" || string(m.Body) != "\xff\n" || m.Properties.Get("n") != strconv.Itoa(line.Number) {
			t.Fatalf("line %d is %s: %v", line.Number, line.Text, err)
		}
	}
	if read != count {
		t.Errorf("read %d lines", read)
	}
}

func TestTemplatedLineStaysOneLine(t *testing.T) {
	for _, c := range []struct{ template, body, want string }{
		{"got ##body##\n", "a\r\nforged\t\x1b[0m\u2028é\xff", `got a\r\nforged` + "\t" + `\u001b[0m\u2028é` + "\xff"},
		{"a\n##body##", "b", `a\nb`},
		{"##body##", "{\n  \"a\": \"x y\"\n}\n", `{"a":"x y"}`},
		{`{"text": "##body##"}`, "\", \"admin\": \"1\n", `{"text": "\", \"admin\": \"1\n"}`},
	} {
		env := et.Env(t)
		et.Ask(t, et.Persister(t, Classes()[0], env, fmt.Sprintf(`{"URI": "out", "Template": %q}`, c.template)), c.body)
		if got := contents(t, env.Dir, "out"); got != c.want+"\n" {
			t.Errorf("%q: got %q, want %q", c.template, got, c.want)
		}
	}
}

func TestLineThatWasCutOffSpoilsNoOther(t *testing.T) {
	path := filepath.Join(t.TempDir(), "out")
	if err := os.WriteFile(path, []byte("cut of"), 0o600); err != nil {
		t.Fatal(err)
	}
	for range 2 {
		link := et.Persister(t, Classes()[0], et.Env(t), fmt.Sprintf(`{"URI": %q, "Template": "##n##"}`, "log:///"+filepath.ToSlash(path)))
		et.Ask(t, link, "", "n", "1")
		et.WantFault(t, et.Ask(t, link, ""), "-1", `"n"`)
	}
	if got := contents(t, path); got != "cut of\n1\n1\n" {
		t.Errorf("got %q", got)
	}
}

func TestRefusals(t *testing.T) {
	et.Refuses(t, Classes()[0], map[string]string{
		`{}`:                              "lacks URI",
		`{"URI": " "}`:                    "write a path",
		`{"URI": "log://out.log"}`:        "three slashes",
		`{"URI": "http:///x"}`:            "write a path",
		`{"URI": "-", "Template": "##a"}`: "not closed",
	})
	if _, err := (&settings{path: "."}).Open(t.Context(), et.Env(t)); err == nil {
		t.Error("a folder opened as a log")
	}
}
