//go:build unix

package execio

import (
	"bytes"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	et "qflow/internal/endpointtest"
	"qflow/xqueue"
)

func open(t *testing.T, command string) *xqueue.Link {
	return et.Persister(t, Classes()[0], et.Env(t), `{"Command": `+command+`}`)
}

func TestValueStaysInsideItsArgument(t *testing.T) {
	link := open(t, `["printf", "<%s>", "##v##", "--name=##v##", "##absent|-d##", 5]`)
	for _, value := range []string{"", "a b", `"; echo $(id) '`, "*", "##v##", "é\n"} {
		et.WantReply(t, et.Ask(t, link, "", "v", value), "<"+value+"><--name="+value+"><-d><5>")
	}
	et.WantFault(t, et.Ask(t, link, "", "v", "a\x00b"), "-1", "NUL")
	et.WantFault(t, et.Ask(t, link, ""), "-1", `"v"`)
}

func TestValueCannotStartAnOption(t *testing.T) {
	for _, arguments := range []string{`"##v##"`, `"##empty####v##"`, `"--", "rm", "##v##"`, `"##empty##-##v##"`, `"##empty##-old"`} {
		et.WantFault(t, et.Ask(t, open(t, `["echo", `+arguments+`]`), "", "v", "-rf", "empty", ""), "-1", "read as an option")
	}
	et.WantReply(t, et.Ask(t, open(t, `["printf", "%s ", "--", "##v##", "##v##"]`), "", "v", "-5"), "-- -5 -5 ")
	et.WantReply(t, et.Ask(t, open(t, `["sh", "-c", "printf %s \"$1\"", "sh", "##v##"]`), "", "v", "$(id)"), "$(id)")
}

func TestProgramIsFoundAndRunInTheFlowsFolder(t *testing.T) {
	env := et.Env(t)
	if err := os.WriteFile(filepath.Join(env.Dir, "my list"), []byte("#!/bin/sh\nls; cat\n"), 0o700); err != nil {
		t.Fatal(err)
	}
	et.WantReply(t, et.Ask(t, et.Persister(t, Classes()[0], env, `{"Command": ["./my list"]}`), "body"), "my list\nbody")
}

func TestOnlyLocalCallersReadStandardError(t *testing.T) {
	const keys = `{"Command": ["sh", "-c", "cat >&2; exit 3"]}`
	var log bytes.Buffer
	remote, local := et.Env(t), et.Env(t)
	remote.Log, local.Local = slog.New(slog.NewTextHandler(&log, nil)), true
	et.WantFault(t, et.Ask(t, et.Persister(t, Classes()[0], local, keys), "no disk"), "3", "exit status 3: no disk")
	et.WantFault(t, et.Ask(t, et.Persister(t, Classes()[0], remote, keys), et.Secret), "3", "exit status 3")
	if !strings.Contains(log.String(), et.Secret) {
		t.Errorf("the log has %q", log.String())
	}
}

func TestCancellingFreesTheSlot(t *testing.T) {
	link := et.Persister(t, Classes()[0], et.Env(t), `{"Command": ["sleep", "##body##"], "Concurrency": 1}`)
	hanging := &xqueue.Delivery{Message: et.Message("600")}
	unwanted := et.Send(link, hanging)
	waiting := et.Send(link, &xqueue.Delivery{Message: et.Message("0")})
	hanging.Cancel()
	et.WantReply(t, et.Next(t, waiting), "")
	if len(unwanted) > 0 {
		t.Errorf("a cancelled delivery ended: %+v", <-unwanted)
	}
}

func TestRefusals(t *testing.T) {
	causes := map[string]string{}
	for command, cause := range map[string]string{
		`"wc -l"`:                              "as a list",
		`[]`:                                   "name a program",
		`["bin/##name##"]`:                     "cannot choose the program",
		`["ls", "--##name##"]`:                 "cannot name an option",
		`["run.BAT", "##a##"]`:                 "batch file",
		`["sh", "-c", "echo s3cret ##a##"]`:    "run as code",
		`["env", "/bin/bash", "-ec", "##a##"]`: "run as code",
		`["bash", "-e", "-o", "pipefail", "-c", "x ##a##"]`: "run as code",
		`["python3", "-u", "-c", "print(##a##)"]`:           "run as code",
		`["perl", "-ne", "print ##a##"]`:                    "run as code",
		`["CMD.exe", "/C", "echo", "##a##"]`:                "run as code",
	} {
		causes[`{"Command": `+command+`}`] = cause
	}
	et.Refuses(t, Classes()[0], causes)
	for _, command := range []string{`["grep", "-c", "##a##"]`, `["python3", "job.py", "-c", "##a##"]`, `["ssh", "-c", "##a##"]`} {
		if err := et.Decode(Classes()[0].NewPersister(), `{"Command": `+command+`}`); err != nil {
			t.Error(err)
		}
	}
}
