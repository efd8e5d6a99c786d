package main

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/tailscale/hujson"

	"qflow/flow"
	"qflow/internal/config"
	"qflow/internal/qflowtest"
)

func printedSchema(t *testing.T) []byte {
	t.Helper()
	printed, err := exec.Command(qflowtest.Binary(t), "schema").Output()
	if err != nil {
		t.Fatal(err)
	}
	return printed
}

// schemaValidator judges a flow as an editor would.
func schemaValidator(t *testing.T) func(flow []byte) error {
	t.Helper()
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(printedSchema(t)))
	compiler := jsonschema.NewCompiler()
	if err == nil {
		err = compiler.AddResource("schema.json", document)
	}
	if err != nil {
		t.Fatal(err)
	}
	schema := compiler.MustCompile("schema.json")
	return func(flow []byte) error {
		plain, err := hujson.Standardize(flow)
		if err != nil {
			t.Fatal(err)
		}
		instance, _ := jsonschema.UnmarshalJSON(bytes.NewReader(plain))
		return schema.Validate(instance)
	}
}

func TestSchemaAcceptsEveryExampleFlow(t *testing.T) {
	validate := schemaValidator(t)
	paths, _ := filepath.Glob(qflowtest.Path(t, "configs", "*.json"))
	if len(paths) == 0 {
		t.Fatal("there are no flows")
	}
	for _, path := range paths {
		content, err := os.ReadFile(path)
		if err == nil {
			err = validate(content)
		}
		if err != nil {
			t.Errorf("%s: %v", path, err)
		}
	}
}

// The conformance cases write each key of a ruleset in each of its forms.
func TestSchemaAcceptsTheFlowsOfTheConformanceCases(t *testing.T) {
	validate, checked := schemaValidator(t), 0
	paths, _ := filepath.Glob(qflowtest.Path(t, "conformance", "*.json"))
	for _, path := range paths {
		file, err := new(config.Decoder).ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		for c := range file.Member("Cases").Elements() {
			if flow := c.Member("Flow"); flow.Kind() == config.ObjectKind {
				checked++
				if err := validate([]byte(flow.Text())); err != nil {
					t.Errorf("%s: %v", flow.Pos(), err)
				}
			}
		}
	}
	if checked == 0 {
		t.Error("no case has a flow")
	}
}

func TestSchemaAndDecoderAgree(t *testing.T) {
	const good = `{
	  "$schema": "qflow.schema.json",
	  "Receiver": [{"Name": "in", "ClassName": "NATSReceiver", "Subject": "ask", "LinkName": "in"}],
	  "Node": [{"Name": "n", "LinkName": "in", "OutLink": ["a", "b", "c", "east"], "Ruleset": [{"Name": "r", "Quorum": "1", "SelectedOutLink": "east"}]}],
	  "Persister": [{"Name": "east", "ClassName": "NATSPersister", "Subject": "east", "LinkName": "east"}]
	}`
	validate := schemaValidator(t)
	for _, edit := range [][2]string{
		{"", ""}, {`"1"`, `1`}, {`"Quorum"`, `"Quorom"`}, {`"1"`, `[1]`}, {`"Subject": "ask", `, ``},
		{`"Persister"`, `"Persisters"`}, {`"NATSPersister"`, `"HTTPPersister"`}, {`"NATSPersister"`, `"JMSPersister"`},
		{`"NATSPersister"`, `"natspersister"`}, {`"Name": "n"`, `"Name": "n", "Site": "x"`},
	} {
		text := []byte(strings.Replace(good, edit[0], edit[1], 1))
		_, loadErr := flow.Parse("flow.json", text, offlineOptions())
		if schemaErr := validate(text); (loadErr == nil) != (schemaErr == nil) {
			t.Errorf("with %s for %s, the decoder says %v, and the schema %v", edit[1], edit[0], loadErr, schemaErr)
		}
	}
}

func TestSchemaDescribesEveryKey(t *testing.T) {
	var root config.Schema
	if err := json.Unmarshal(printedSchema(t), &root); err != nil {
		t.Fatal(err)
	}
	described := map[string]bool{}
	var visit func(*config.Schema)
	visit = func(s *config.Schema) {
		if s == nil {
			return
		}
		for name, key := range s.Properties {
			if described[name] = true; len(key.Description) < 8 {
				t.Errorf("%s has the description %q", name, key.Description)
			}
			visit(key)
		}
		for _, part := range append(s.AnyOf, s.Items, s.AdditionalProperties) {
			visit(part)
		}
	}
	visit(&root)
	for _, name := range []string{"$schema", "CredsFile", "QueueGroup", "HedgeAfter", "JSONPath", "ResultType", "Pool"} {
		if !described[name] {
			t.Errorf("the schema lacks %s", name)
		}
	}
}
