package flow_test

import (
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// dependencies has, for each package of the module, all that it links.
func dependencies(t *testing.T) map[string][]string {
	output, err := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Deps " "}}`, "qflow/...").Output()
	if err != nil {
		t.Fatal(err)
	}
	linked := map[string][]string{}
	for line := range strings.Lines(string(output)) {
		names := strings.Fields(line)
		linked[names[0]] = names[1:]
	}
	return linked
}

func TestImportsPointDown(t *testing.T) {
	linked := dependencies(t)
	layers := []string{"qflow/cmd/qflow", "qflow/flow", "qflow/node", "qflow/ruleset", "qflow/aggregate", "qflow/xqueue"}
	for i, layer := range layers {
		for j, other := range layers {
			if links := slices.Contains(linked[layer], other); links != (i < j) {
				t.Errorf("%s links %s: %v", layer, other, links)
			}
		}
	}
	for name, deps := range linked {
		if strings.HasPrefix(name, "qflow/node/") && slices.Contains(deps, "qflow/flow") {
			t.Errorf("the endpoint %s links flow", name)
		}
	}
}

func TestAProgramLinksOnlyTheEndpointsThatItImports(t *testing.T) {
	const (
		nats     = `^github.com/nats-io/`
		server   = `^github.com/nats-io/nats-server/`
		database = `^database/sql$|^github.com/(jackc|go-sql-driver)/|^modernc.org/`
		http     = `^net/http$`
		programs = `^os/exec$`
	)
	linked := dependencies(t)
	for name, unwanted := range map[string][]string{
		"qflow/flow":           {nats, database, http, programs, `^qflow/node/`}, // and so every layer below it
		"qflow/node/formatter": {nats, database, http, programs},
		"qflow/node/logio":     {nats, database, http, programs},
		"qflow/node/execio":    {nats, database, http},
		"qflow/node/httpio":    {nats, database},
		"qflow/node/sqlio":     {nats},
		"qflow/node/natsio":    {server, database},
		"qflow/worker":         {server, database, `^qflow/(flow|node)`},
	} {
		pattern := regexp.MustCompile(strings.Join(unwanted, "|"))
		if len(linked[name]) == 0 {
			t.Errorf("there is no package %s", name)
		} else if i := slices.IndexFunc(linked[name], pattern.MatchString); i >= 0 {
			t.Errorf("%s links %s", name, linked[name][i])
		}
	}
}

func TestTheEmbeddingAPINamesNoInternalPackage(t *testing.T) {
	api, err := exec.Command("go", "doc", "-all", "qflow/flow").Output()
	if err != nil {
		t.Fatal(err)
	}
	for _, linked := range dependencies(t)["qflow/flow"] {
		name, internal := strings.CutPrefix(linked, "qflow/internal/")
		if used := regexp.MustCompile(`\b` + name + `\.[A-Z]\w*`).Find(api); internal && used != nil {
			t.Errorf("it has %s, which no other module can name", used)
		}
	}
}
