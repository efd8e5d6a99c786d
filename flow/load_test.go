package flow_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"qflow/flow"
	"qflow/node/formatter"
	"qflow/node/httpio"
	"qflow/node/sqlio"
)

var someClasses = flow.Options{Classes: slices.Concat(formatter.Classes(), httpio.Classes(), sqlio.Classes())}

// bareNode takes from the link of its own name, and has the given outlinks.
func bareNode(name string, outLinks ...string) string {
	return fmt.Sprintf(`{"Name": %q, "LinkName": %[1]q, "OutLink": ["%s"]}`, name, strings.Join(outLinks, `", "`))
}

func formatPersister(link, template string) string {
	return fmt.Sprintf(`{"Name": %q, "ClassName": "FormatPersister", "LinkName": %[1]q, "FormatterArgument": {"FieldName": "body", "Template": %q}}`, link, template)
}

func flowOf(nodes, persisters string) string {
	return `{"Node": [` + nodes + `], "Persister": [` + persisters + `]}`
}

const sqlFromField = `{"Name": "db", "ClassName": "SQLPersister", "LinkName": "db", "URI": "sqlite:x.db", "SQLField": "SQL"}`

var badFlows = map[string]string{
	`{}`:                    "flow.json:1:1: the flow has nothing to run",
	`{"Cases": []}`:         "this is a scenario",
	`{"Node": ["missing"]}`: `flow.json:1:11: Node: "missing" is neither a key of this file nor the file missing.json`,

	flowOf(bareNode("a", "x", "x", "x"), formatPersister("a", "")):                                                                 `link "a" has two consumers`,
	flowOf("", formatPersister("p", "")+","+formatPersister("p", "")):                                                              `two persisters are named "p"`,
	flowOf(bareNode("a", "x", "a", "x"), ""):                                                                                       "the links form a cycle, a > a",
	flowOf(bareNode("a", "b", "x", "x")+","+bareNode("b", "x", "x", "x", "a"), ""):                                                 "the links form a cycle, a > b > a",
	flowOf("", `{"ClassName": "org.qbroker.persister.JMSPersister"}`):                                                              `qflow has no persister class "org.qbroker.persister.JMSPersister"`,
	flowOf("", `{"ClassName": "HTTPReceiver"}`):                                                                                    "HTTPReceiver is no persister",
	flowOf("", `{"Name": "p"}`):                                                                                                    "a persister lacks ClassName",
	flowOf("", formatPersister("p", "${QFLOW_TEST_UNSET}${QFLOW_TEST_UNSET_TOO}")):                                                 "QFLOW_TEST_UNSET:-text}; the variable QFLOW_TEST_UNSET_TOO is not set",
	flowOf("", formatPersister("p", "${HOME:/tmp}")):                                                                               "write ${NAME} or ${NAME:-default}",
	flowOf("", formatPersister("p", "${HOME")):                                                                                     "write ${NAME} or ${NAME:-default}",
	flowOf("", formatPersister("p", "${A:-${B}}")):                                                                                 "write ${NAME} or ${NAME:-default}",
	`{"NATS": {"CertFile": "a"}, "Node": [` + bareNode("a", "x", "x", "x") + `]}`:                                                  "CertFile and KeyFile go together",
	`{"Receiver": {"Name": "r", "ClassName": "HTTPReceiver", "LinkName": "fed"}, "Node": ` + bareNode("feed", "x", "x", "x") + `}`: `takes from link "fed"; did you mean "feed"?`,

	flowOf(nodeWith(`"BodyAggregation": {"Operation": "merge", "XPath": "//Record"}`), strings.ReplaceAll(sqlFromField, `"db"`, `"east"`)):                                "reads its replies as XML",
	flowOf(nodeWith(`"SelectedOutLink": [{"LinkTemplate": "east", "FieldName": "SQL", "Template": "select ##id##"}]`)+","+bareNode("east", "x", "x", "db"), sqlFromField): "writes message values into SQL",
}

func TestBadFlows(t *testing.T) {
	for text, want := range badFlows {
		if _, err := flow.Parse("flow.json", []byte(text), someClasses); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s\ngot %v\nwant %s", text, err, want)
		}
	}
	if _, err := flow.Parse("f", []byte(flowOf("", sqlFromField)), flow.Options{}); !strings.Contains(fmt.Sprint(err), "Options.Classes") {
		t.Errorf("without any class: %v", err)
	}
}

func TestTwoWaysToOneNodeAreNoCycle(t *testing.T) {
	parse(t, flowOf(bareNode("a", "b", "c", "c")+","+bareNode("b", "c", "x", "x")+","+bareNode("c", "x", "x", "x"), ""))
}

func TestAMisspeltLinkGetsNotesAndDoesNotStart(t *testing.T) {
	f := parse(t, flowOf(bareNode("a", "x", "x", "x", "east"), formatPersister("eats", "")))
	notes := f.Notes()
	if len(notes) != 2 || !strings.Contains(notes[0], `link "east" has no consumer`) || !strings.Contains(notes[1], `did you mean "east"?`) {
		t.Errorf("got notes %q", notes)
	}
	f.Attach("esat", greeter(""))
	_, err := f.Start(t.Context(), flow.RunOptions{})
	if text := fmt.Sprint(err); !strings.Contains(text, `link "east" has no consumer`) || !strings.Contains(text, `cannot attach to "esat"`) {
		t.Errorf("got %v", err)
	}
}

func TestPartsByName(t *testing.T) {
	dir := t.TempDir()
	if err := os.Mkdir(filepath.Join(dir, "my parts"), 0o700); err != nil {
		t.Fatal(err)
	}
	path := write(t, dir, "shop.json", `{"ConfigDir": "my parts", "Node": ["n"], "Persister": ["e", "w"], "e": `+formatPersister("east", "from a key,")+`}`)
	write(t, dir, "my parts/n.json", nodeWith(`"BodyAggregation": {"Operation": "append"}`))
	write(t, dir, "my parts/e.json", formatPersister("east", "hidden by the key"))
	write(t, dir, "my parts/w.json", formatPersister("west", "from a file"))
	f, err := flow.Load(path, someClasses)
	if err != nil {
		t.Fatal(err)
	}
	if got := send(t, start(t, f), ""); got != "done on done: from a key,from a file" || f.Name() != "shop" {
		t.Errorf("flow %s gave %s", f.Name(), got)
	}

	part := write(t, dir, "my parts/n.json", "\n"+nodeWith(`"Quorom": 1`))
	if _, err := flow.Load(path, someClasses); !strings.HasPrefix(fmt.Sprint(err), part+":2:") {
		t.Errorf("the error is not placed in the part's file: %v", err)
	}
}

func TestVariablesExpandInEndpointsOnly(t *testing.T) {
	t.Setenv("QFLOW_TEST_SET", `"${QFLOW_TEST_EMPTY}"`)
	t.Setenv("QFLOW_TEST_EMPTY", "")
	f := parse(t, flowOf(
		nodeWith(`"SelectedOutLink": [{"LinkTemplate": "east", "FieldName": "body", "Template": "${QFLOW_TEST_SET}"}], "BodyAggregation": {"Operation": "first"}`),
		formatPersister("${QFLOW_TEST_UNSET:-east}", "##body## ${QFLOW_TEST_SET:-no} <${QFLOW_TEST_EMPTY}${QFLOW_TEST_UNSET:-}> ${QFLOW_TEST_EMPTY:-d} $${A} ${1} $A")+","+formatPersister("west", "")))
	if got, want := send(t, start(t, f), ""), `done on done: ${QFLOW_TEST_SET} "${QFLOW_TEST_EMPTY}" <> d ${A} ${1} $A`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func FuzzParse(f *testing.F) {
	for text := range badFlows {
		f.Add(text)
	}
	f.Add(greetFlow)
	f.Add(flowOf(nodeWith(`"Split": {"Buckets": 2}, "Quorum": "50%", "Rate": "1/s", "Aggregation": [{"FieldName": "n", "Operation": "sum"}]`), formatPersister("east", "##a|b##")))
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(text, "..") || strings.Contains(strings.ToLower(text), "configdir") {
			return // it could name any file of the machine
		}
		loaded, err := flow.Parse(filepath.Join("no such folder", "f.json"), []byte(text), someClasses)
		if (loaded == nil) == (err == nil) {
			t.Fatalf("got %v and %v", loaded, err)
		}
	})
}
