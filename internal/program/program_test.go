//go:build unix

package program

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"go.uber.org/goleak"

	et "qflow/internal/endpointtest"
	"qflow/xqueue"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func shell(t *testing.T, script string) Call {
	return Call{Args: []string{"sh", "-c", script}, Dir: t.TempDir()}
}

func TestReply(t *testing.T) {
	large := strings.Repeat("0123456789", 300_000)
	for _, c := range []struct{ script, input, body, code, cause string }{
		{script: `cat`, input: large, body: large, code: "0"},
		{script: `echo unread`, input: large, body: "unread\n", code: "0"},
		{script: `printf %s "$QFLOW_PROPERTIES $MORE"`, body: `{"a":"\"\n"} 1`, code: "0"},
		{script: `(sleep 0.1; echo late) & echo early`, body: "early\nlate\n", code: "0"},
		{script: `echo part; yes | head -c 1000000 >&2; echo no such table >&2; exit 3`, body: "part\n", code: "3", cause: "y no such table"},
		{script: `kill -9 $$`, code: "137", cause: "signal: killed"},
		{script: `echo '{"RC": 7, "Qflow-Error": "mine"}' > "$QFLOW_REPLY"`, code: "7", cause: "mine"},
		{script: `echo '{"RC": 0, "Qflow-Error": "mine"}' > "$QFLOW_REPLY"; exit 2`, code: "2", cause: "exit status 2: mine"},
		{script: `echo '{"half' > "$QFLOW_REPLY"; exit 2`, code: "2", cause: "exit status 2"},
		{script: `rm "$QFLOW_REPLY"`, code: "0"},
	} {
		call := shell(t, c.script)
		call.Message, call.Env = et.Message(c.input, "a", "\"\n"), []string{"MORE=1"}
		exit, err := Run(t.Context(), call)
		if err != nil || string(exit.Body) != c.body {
			t.Errorf("%s: got %.100q, %v", c.script, exit.Body, err)
		}
		et.WantFault(t, xqueue.Result{Message: exit.Reply(et.RCField, true)}, c.code, c.cause)
	}
}

func TestErrors(t *testing.T) {
	budget := xqueue.NewBudget(1 << 20)
	for cause, call := range map[string]Call{
		"cannot start":                 {Args: []string{"./absent", et.Secret}},
		"its output: too large":        {Args: []string{"yes"}},
		"its output: overload":         {Args: []string{"yes"}, Budget: budget},
		"put large values in the body": {Args: []string{"true"}, Message: et.Message("", "a", strings.Repeat("x", 4<<20))},
		"QFLOW_REPLY: want an object":  shell(t, `echo 1 > "$QFLOW_REPLY"`),
		"QFLOW_REPLY: too large":       shell(t, `yes | head -c 2000000 > "$QFLOW_REPLY"`),
	} {
		temp := t.TempDir()
		t.Setenv("TMPDIR", temp)
		if _, err := Run(t.Context(), call); err == nil || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), et.Secret) {
			t.Errorf("got %v, want %q", err, cause)
		}
		if left, _ := os.ReadDir(temp); len(left) > 0 || budget.Held() != 0 {
			t.Errorf("%s: left %v, and %d bytes held", cause, left, budget.Held())
		}
	}
}

// Every process of these scripts holds a named pipe open, so that its end shows
// that none is left.
func TestNothingIsLeftRunning(t *testing.T) {
	for name, c := range map[string]struct {
		script string
		cancel bool
		last   string
	}{
		"hangs":               {`sleep 600 & echo . >&3; wait`, true, ""},
		"is asked first":      {`trap 'echo asked >&3; exit' TERM; sleep 600 & echo . >&3; wait`, true, "asked\n"},
		"ignores the request": {`trap '' TERM; sleep 600 & echo . >&3; wait`, true, ""},
		"closes its output":   {`exec >&- 2>&-; echo . >&3; sleep 600`, true, ""},
		"leaves a child":      {`sleep 600 >/dev/null & echo . >&3`, false, ""},
		"leaves a writer":     {`sleep 600 & echo . >&3`, false, ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			call := shell(t, "exec 3>alive; "+c.script)
			path := filepath.Join(call.Dir, "alive")
			if err := syscall.Mkfifo(path, 0o600); err != nil {
				t.Fatal(err)
			}
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			last := make(chan string)
			go func() {
				alive, _ := os.Open(path)
				defer alive.Close()
				if _, err := io.ReadFull(alive, make([]byte, len(".\n"))); err != nil || c.cancel {
					cancel()
				}
				rest, _ := io.ReadAll(alive)
				last <- string(rest)
			}()
			if _, err := Run(ctx, call); c.cancel != errors.Is(err, context.Canceled) || !c.cancel && err != nil {
				t.Errorf("got %v", err)
			}
			if got := et.Next(t, last); got != c.last {
				t.Errorf("it wrote %q, want %q", got, c.last)
			}
		})
	}
}
