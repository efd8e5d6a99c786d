// Package qflowtest runs the real qflow binary for tests.
package qflowtest

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/gofrs/flock"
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

// buildTool returns once the program can be started. Test packages run side by
// side, and a file that another go command is still writing cannot be.
func buildTool(name string) (string, error) {
	turn := flock.New(filepath.Join(os.TempDir(), fmt.Sprintf("qflow-tests-%d.lock", os.Getuid())))
	if err := turn.Lock(); err != nil {
		return "", err
	}
	defer turn.Close()
	path, err := goCommand("tool", "-n", name)
	for giveUp := time.Now().Add(patience); err == nil; time.Sleep(50 * time.Millisecond) {
		trial := exec.Command(path, "--help")
		if err = trial.Start(); err == nil {
			_ = trial.Process.Kill() // it may have exited
			_ = trial.Wait()
			break
		} else if errors.Is(err, syscall.ETXTBSY) && time.Now().Before(giveUp) {
			err = nil
		}
	}
	return path, err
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
	build, _ := tools.LoadOrStore(name, sync.OnceValues(func() (string, error) { return buildTool(name) }))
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
