//go:build install

// These tests compile qflow three times, and need git: go test -tags install ./internal/release

package main

import (
	"crypto/sha256"
	"debug/buildinfo"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"qflow/internal/natstest"
	"qflow/internal/qflowtest"
)

// expect runs a command in a folder, and holds that it succeeds and prints a text.
func expect(t *testing.T, want, dir string, command ...string) string {
	t.Helper()
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Dir = dir
	output, err := cmd.CombinedOutput()
	if err != nil || !strings.Contains(string(output), want) {
		t.Fatalf("%q: %v; want %s in:\n%s", command, err, want, output)
	}
	return string(output)
}

func read(t *testing.T, path ...string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(path...))
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func write(t *testing.T, dir, name, content string) {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}

// runMainJob queries the example shards under home, from an empty folder.
func runMainJob(t *testing.T, binary, home string) {
	t.Helper()
	expect(t, `{\"id\":103,\"total\":910},{\"id\":302,`, t.TempDir(),
		binary, "run", filepath.Join(home, "configs", "shards.json"), "--input", filepath.Join(home, "testdata", "shards.jsonl"))
	expect(t, " 0 failed", t.TempDir(), binary, "replay", filepath.Join(home, "testdata"))
}

func TestFromAClone(t *testing.T) {
	clone, bin := filepath.Join(t.TempDir(), "my clone"), t.TempDir()
	expect(t, "", ".", "git", "clone", "--quiet", "file://"+qflowtest.Path(t), clone)
	t.Setenv("GOBIN", bin)
	expect(t, "", clone, "go", "install", "-buildvcs=true", "./cmd/qflow") // the default, unless GOFLAGS says otherwise
	binary := filepath.Join(bin, "qflow")
	runMainJob(t, binary, clone)

	// Go names a build by its commit, or by the tag that the commit has.
	commit := expect(t, "", clone, "git", "rev-parse", "HEAD")[:12]
	tags := strings.Fields(expect(t, "", clone, "git", "tag", "--points-at", "HEAD"))
	version := expect(t, "qflow v", bin, binary, "version")
	if !slices.ContainsFunc(append(tags, commit), func(name string) bool { return strings.Contains(version, name) }) {
		t.Errorf("%s does not say that it is %s", version, commit)
	}
}

func TestFromAnArchive(t *testing.T) {
	dist, name := t.TempDir(), fmt.Sprintf("qflow-v1.2.3-%s-%s", runtime.GOOS, runtime.GOARCH)
	expect(t, name, qflowtest.Path(t), "go", "run", "./internal/release", "-version", "v1.2.3", "-out", dist, runtime.GOOS+"/"+runtime.GOARCH)
	archive := name + ".tar.gz"
	if got, want := read(t, dist, "SHA256SUMS"), fmt.Sprintf("%x  %s\n", sha256.Sum256([]byte(read(t, dist, archive))), archive); got != want {
		t.Errorf("the sums are %s, want %s", got, want)
	}
	expect(t, "", dist, "tar", "xzf", archive)
	binary := filepath.Join(dist, name, "qflow")
	expect(t, "qflow v1.2.3 ", dist, binary, "version")
	runMainJob(t, binary, filepath.Join(dist, name))
	pages, _ := filepath.Glob(filepath.Join(dist, name, "docs", "*.md"))
	for _, page := range pages {
		for _, link := range regexp.MustCompile(`\]\((\.\./[^)#]+)`).FindAllStringSubmatch(read(t, page), -1) {
			if _, err := os.Stat(filepath.Join(filepath.Dir(page), link[1])); err != nil {
				t.Errorf("the archive lacks %s, to which %s links", link[1], filepath.Base(page))
			}
		}
	}
	if info, err := buildinfo.ReadFile(binary); err != nil || !strings.Contains(info.String(), "CGO_ENABLED=0") {
		t.Errorf("it is not built without cgo: %v", err)
	}
}

func TestFromAnotherModule(t *testing.T) {
	module := t.TempDir()
	write(t, module, "go.sum", read(t, qflowtest.Path(t, "go.sum")))
	for _, name := range []string{"flow", "worker"} {
		example := strings.Replace(read(t, qflowtest.Path(t, name, "example_test.go")), "package "+name+"_test", "package main", 1)
		write(t, module, name+"/main.go", example+"\nfunc main() { Example() }\n")
	}
	expect(t, "", module, "go", "mod", "init", "example.com/app")
	expect(t, "", module, "go", "mod", "edit", "-require=qflow@v0.0.0", "-replace=qflow="+qflowtest.Path(t))
	expect(t, "", module, "go", "build", "-mod=mod", "-o", "bin/", "./...")
	expect(t, "done Bonjour, world", module, "bin/flow")

	t.Setenv("NATS_URL", natstest.Start(t).URL)
	qflowtest.StartCommand(t, exec.Command(filepath.Join(module, "bin", "worker")))
	write(t, module, "lines.jsonl", `{"Body": ["one two", "three"]}`)
	write(t, module, "words.json", `{
		"Node": [{"Name": "n", "LinkName": "in", "OutLink": ["null", "null", "null", "words"],
			"Ruleset": [{"Name": "r", "Split": {"JSONPath": "$"}, "Aggregation": [{"FieldName": "words", "Operation": "sum"}]}]}],
		"Persister": [{"Name": "words", "ClassName": "WorkerPool", "Pool": "words", "LinkName": "words"}]}`)
	expect(t, `"words":"3"`, module, qflowtest.Binary(t), "run", "words.json", "--input", "lines.jsonl")
}
