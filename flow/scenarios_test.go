package flow_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"qflow/flow"
	"qflow/internal/qflowtest"
)

func TestConformanceAndExampleScenarios(t *testing.T) {
	for _, folder := range []string{"conformance", "testdata"} {
		paths, _ := filepath.Glob(qflowtest.Path(t, folder, "*.json"))
		if len(paths) == 0 {
			t.Errorf("%s has no scenarios", folder)
		}
		for _, path := range paths {
			t.Run(folder+"/"+filepath.Base(path), func(t *testing.T) { mustReplay(t, path) })
		}
	}
}

func mustReplay(t *testing.T, path string) {
	for c, err := range flow.Replay(path, flow.ReplayOptions{}) {
		if err != nil {
			t.Error(err)
		} else if differences := c.Differences(); len(differences) > 0 || !c.Checked() {
			t.Errorf("%s:\n%s", c.Name(), strings.Join(append(differences, c.Timeline()...), "\n"))
		}
	}
}

func TestScriptsStandInForPersisters(t *testing.T) {
	// Replay reads no settings, so neither the class nor the variable is needed.
	persisted := func(keys, link string) string {
		return flowOf(nodeWith(keys), `{"Name": "p", "ClassName": "NATSPersister", "Subject": "${QFLOW_TEST_UNSET}", "LinkName": "`+link+`"}`)
	}
	mustReplay(t, write(t, t.TempDir(), "s.json", `{"Flow": `+persisted(`"PreferredOutLink": "east"`, "east")+`, "Cases": [
		{"Name": "unscripted", "Message": {"Body": "q"}, "Expect": {"Outcome": "bypass", "Link": "east", "Body": "q", "Requests": []}},
		{"Name": "a proxy", "Replies": {"east": {"After": 2, "Body": "r"}}, "Expect": {"Outcome": "bypass", "At": 2, "Body": "r"}},
		{"Name": "a silent proxy", "Replies": {"east": []}, "Expect": {"Outcome": "failure", "At": 60, "ErrorContains": "east"}},
		{"Name": "after done", "Flow": `+persisted(appendBodies, "done")+`,
		 "Replies": {"east": [{"Body": "e"}], "west": [{"Body": "w"}], "done": [{"Properties": {"ReturnCode": 4}}]},
		 "Expect": {"Outcome": "failure", "Requests": [{"Link": "east"}, {"Link": "west"}, {"Link": "done", "Body": "e+w"}]}},
		{"Name": "into a nested node", "Flow": `+nestedNodes(appendBodies, appendBodies)+`, "Message": {"Link": "east"},
		 "Replies": {"a": [{"After": 1, "Body": "a"}], "b": [{"Body": "b"}]}, "Expect": {"Link": "null", "At": 1, "Body": "a+b"}}
	]}`))
}

func TestAFaultStopsOnlyTheCasesThatItAffects(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, "good.json", nodeWith(`"PreferredOutLink": "east"`))
	write(t, dir, "bad.json", nodeWith(`"Quorom": 1`))
	var got []string
	for c, err := range flow.Replay(write(t, dir, "s.jsonl", `{"Flow": "bad.json"}
{"Flow": "bad.json"}
{"Flow": "none.json"}
{"Flow": "good.json", "Replies": {"eats": []}}
{"Flow": "good.json", "Message": {"Link": "out"}}
{"Body": "no flow"}
{"Flow": "good.json"}`), flow.ReplayOptions{}) {
		if err == nil {
			err = fmt.Errorf("%s: %s", c.Name(), describe(c.Result()))
		}
		got = append(got, strings.ReplaceAll(err.Error(), dir+string(filepath.Separator), ""))
	}
	want := []string{
		`bad.json:1:116: unknown key "Quorom"`, "s.jsonl:3:1: cannot read its flow", `s.jsonl:4:35: Replies: "eats" is no link`,
		`s.jsonl:5:1: no node or persister takes from link "out"`, "s.jsonl:6: there is no flow", "s.jsonl:7:1: bypass on east",
	}
	for i := range want {
		if len(got) != len(want) || !strings.HasPrefix(got[i], want[i]) {
			t.Fatalf("got:\n%s\nwant %s", strings.Join(got, "\n"), want[i])
		}
	}
}
