package docs

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"qflow/internal/natstest"
	"qflow/internal/qflowtest"
)

// A session is a reader's terminal, for one page.
type session struct {
	t    *testing.T
	page string
	dir  string
	env  []string

	addresses map[string]string // by the port that the page names
	preamble  string            // the page's export, unset and cd commands so far
	status    int               // $?
	lastPID   int               // $!
	unchecked []block           // flows, which may name files that come later
}

func newSession(t *testing.T, page string) *session {
	dir, bin, server := t.TempDir(), t.TempDir(), natstest.Start(t)
	for _, folder := range []string{"configs", "testdata"} {
		if err := os.CopyFS(filepath.Join(dir, folder), os.DirFS(qflowtest.Path(t, folder))); err != nil {
			t.Fatal(err)
		}
	}
	if err := os.Symlink(qflowtest.Binary(t), filepath.Join(bin, "qflow")); err != nil {
		t.Fatal(err)
	}
	return &session{
		t: t, page: page, dir: dir,
		env:       append(os.Environ(), "PATH="+bin+":"+os.Getenv("PATH"), "NATS_URL="+server.URL, "GOBIN="+t.TempDir()),
		addresses: map[string]string{"4222": strings.TrimPrefix(server.URL, "nats://")},
	}
}

var loopback = regexp.MustCompile(`(?:127\.0\.0\.1|localhost):[1-9]\d+`)

// withFreePorts lets a page name any port, whatever else runs on the machine.
func (s *session) withFreePorts(text string) string {
	return loopback.ReplaceAllStringFunc(text, func(address string) string {
		_, port, _ := strings.Cut(address, ":")
		if s.addresses[port] == "" {
			s.addresses[port] = natstest.FreeAddress(s.t)
		}
		return s.addresses[port]
	})
}

func (s *session) failf(b block, format string, args ...any) {
	s.t.Helper()
	s.t.Errorf("%s:%d: %s", s.page, b.line, fmt.Sprintf(format, args...))
}

var flowKey = regexp.MustCompile(`(?i)"(Node|OutLink)"\s*:`)

func (s *session) run(b block) {
	info := append(slices.Clone(b.info), "", "")
	switch language, kind := info[0], info[1]; {
	case language == "console":
		s.checkFlows()
		s.console(b)
	case strings.Contains(kind, "."):
		if slices.ContainsFunc(s.unchecked, func(old block) bool { return old.info[1] == kind }) {
			s.checkFlows()
		}
		s.write(kind, b.text)
		if filepath.Ext(kind) == ".json" && flowKey.MatchString(b.text) && !strings.Contains(b.text, `"Cases"`) {
			s.unchecked = append(s.unchecked, b)
		}
	case language == "go":
		if !inExample(s.t, b.text) {
			s.failf(b, "no Go file with \"example\" in its path has these lines")
		}
	case kind == "ruleset" || kind == "receiver" || kind == "persister":
		name := fmt.Sprintf("%s-%d.json", kind, b.line)
		s.write(name, flowAround(kind, b.text, b.info[2:]))
		s.unchecked = append(s.unchecked, block{line: b.line, info: []string{language, name}})
	case strings.HasPrefix(language, "json"):
		s.failf(b, "nothing tests this JSON: give it a file name, or say ruleset, receiver or persister")
	}
}

var linkName = regexp.MustCompile(`"LinkName"\s*:\s*"([^"]*)"`)

// flowAround returns a flow that holds a fragment.
func flowAround(kind, fragment string, collectibles []string) string {
	if !strings.HasPrefix(fragment, "{") {
		fragment = "{\"Name\": \"shown\",\n" + fragment + "}"
	}
	input, own := "in", ""
	if match := linkName.FindStringSubmatch(fragment); match != nil {
		own = match[1]
	}
	rulesets, endpoints := "", ""
	switch kind {
	case "ruleset":
		rulesets = fragment
		if len(collectibles) == 0 {
			collectibles = []string{"east", "west"}
		}
	case "receiver":
		input, endpoints = cmp.Or(own, input), `"Receiver": [`+fragment+`],`
	case "persister":
		collectibles, endpoints = []string{own}, `"Persister": [`+fragment+`],`
	}
	links, _ := json.Marshal(append([]string{"null", "null", "null"}, collectibles...))
	return fmt.Sprintf(`{"Name": "page", %s "Node": [{"Name": "around", "LinkName": %q, "OutLink": %s, "Ruleset": [%s]}]}`, endpoints, input, links, rulesets)
}

func (s *session) write(name, text string) {
	path := filepath.Join(s.dir, name)
	if err := cmp.Or(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o700)); err != nil {
		s.t.Fatal(err)
	}
}

func (s *session) checkFlows() {
	for _, b := range s.unchecked {
		output, status := s.execute("qflow check " + filepath.Join(s.dir, b.info[1]))
		if (status != 0) != slices.Contains(b.info, "invalid") {
			s.failf(b, "qflow check exits with %d:\n%s", status, output)
		}
	}
	s.unchecked = nil
}

var (
	// A command goes on after a line that ends in a backslash.
	commandAndOutput = regexp.MustCompile(`(?s)^((?:\\\n|[^\n])*)\n(.*)$`)
	prompt           = regexp.MustCompile(`(?m)^\$ `)
	lasting          = regexp.MustCompile(`^(export|unset|cd) `)
	runsThisTest     = regexp.MustCompile(`\bgo test\b|\.ci/run`)
	needsCheckout    = regexp.MustCompile(`\bgo (run|build|install|tool) `)
)

func (s *session) console(b block) {
	entries := prompt.Split(b.text, -1)[1:]
	s.checkServers(b, entries)
	for i, entry := range entries {
		parts := commandAndOutput.FindStringSubmatch(entry)
		command, want := strings.ReplaceAll(parts[1], "$!", strconv.Itoa(s.lastPID)), parts[2]
		background, inBackground := strings.CutSuffix(command, " &")
		switch {
		case runsThisTest.MatchString(command):
		case lasting.MatchString(command):
			s.preamble += command + "\n"
		case inBackground:
			process := qflowtest.StartCommand(s.t, s.shell(context.Background(), "exec env "+background))
			process.Await("ready")
			s.lastPID = process.Process.Pid
		default:
			var got string
			got, s.status = s.execute(command)
			statusShown := i+1 < len(entries) && strings.HasPrefix(entries[i+1], "echo $?")
			if !matches(want, got) || s.status != 0 && !statusShown {
				s.failf(b, "$ %s\nexits with %d (any but 0 is shown by a following `echo $?`), and prints:\n%s\nThe page has:\n%s", command, s.status, got, want)
			}
		}
	}
}

// checkServers holds that a block works for a reader without NATS_URL, which the
// test has: only one daemon at a time can embed a server.
func (s *session) checkServers(b block, entries []string) {
	if strings.Contains(s.preamble+b.text, "export NATS_URL=") {
		return
	}
	embedding := 0
	for _, entry := range entries {
		if strings.HasPrefix(entry, "qflow run ") && strings.Contains(entry, " &\n") && !strings.Contains(entry, " --nats ") {
			embedding++
		}
	}
	if embedding > 1 {
		s.failf(b, "%d daemons would each embed a server: give the later ones --nats", embedding)
	}
}

func (s *session) shell(ctx context.Context, command string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "sh", "-c", fmt.Sprintf("%s(exit %d)\n%s", s.preamble, s.status, command))
	cmd.Dir, cmd.Env, cmd.WaitDelay = s.dir, s.env, time.Second
	if needsCheckout.MatchString(command) {
		cmd.Dir = qflowtest.Path(s.t)
	}
	return cmd
}

func (s *session) execute(command string) (output string, status int) {
	ctx, cancel := context.WithTimeout(s.t.Context(), 5*time.Minute) // enough to compile
	defer cancel()
	cmd := s.shell(ctx, command)
	printed, err := cmd.CombinedOutput()
	if cmd.ProcessState == nil {
		s.t.Fatal(err)
	}
	return string(printed), cmd.ProcessState.ExitCode()
}

// matches compares output with a page's, in which "..." stands for anything,
// and on a line of its own for any lines, or none.
func matches(want, got string) bool {
	pattern := strings.NewReplacer(`\.\.\.`+"\n", `(?:.*\n)?`, `\.\.\.`, `.*`).Replace(regexp.QuoteMeta(strings.TrimSpace(want) + "\n"))
	return regexp.MustCompile(`(?s)^` + pattern + `$`).MatchString(strings.TrimSpace(got) + "\n")
}
