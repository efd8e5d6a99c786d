// Package qflowtest runs the real qflow binary for tests.
package qflowtest

import (
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

var tools sync.Map // a tool's name to the func that builds it once

var root = sync.OnceValues(func() (string, error) {
	out, err := goCommand("env", "GOMOD")
	return filepath.Dir(out), err
})

func goCommand(args ...string) (string, error) {
	cmd := exec.Command("go", args...)
	cmd.Dir = startDir
	var problems strings.Builder
	cmd.Stderr = &problems
	out, err := cmd.Output()
	if err != nil {
		return problems.String(), err
	}
	return strings.TrimSpace(string(out)), nil
}

// startDir is inside the module, wherever a test moves later.
var startDir, _ = filepath.Abs(".")

// Binary returns the path of the command, built from this checkout.
func Binary(t testing.TB) string {
	t.Helper()
	return Tool(t, "qflow")
}

// Tool returns the path of a program that go.mod lists as a tool.
func Tool(t testing.TB, name string) string {
	t.Helper()
	// "go tool -n" builds into Go's cache and prints the path, so all the test
	// packages share one binary, and none has to clean up.
	build, _ := tools.LoadOrStore(name, sync.OnceValues(func() (string, error) { return goCommand("tool", "-n", name) }))
	path, err := build.(func() (string, error))()
	if err != nil {
		t.Fatalf("building %s: %v\n%s", name, err, path)
	}
	return path
}

// Path returns the absolute path of a file of this checkout.
func Path(t testing.TB, elements ...string) string {
	t.Helper()
	dir, err := root()
	if err != nil {
		t.Fatalf("finding the module: %v", err)
	}
	return filepath.Join(append([]string{dir}, elements...)...)
}
