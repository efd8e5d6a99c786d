// Package docs holds the manual, and the test that runs its examples.
package docs

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode"

	"qflow/internal/qflowtest"
)

// TestPages runs the fenced blocks of each page in order. The words after a
// block's opening fence say what it is:
//
//	console                 commands after "$ ", each followed by its output
//	LANG NAME.EXT           a file; a flow must pass `qflow check`
//	json NAME.json invalid  a flow that must not pass it
//	json ruleset [LINK...]  a ruleset, or some of its keys, in a node with those collectibles
//	json receiver           a receiver, in a flow; likewise "persister"
//	go                      lines of an example in this checkout
//	text, sh and others     shown only
func TestPages(t *testing.T) {
	for _, path := range pages(t) {
		t.Run(strings.TrimSuffix(filepath.Base(path), ".md"), func(t *testing.T) {
			t.Parallel()
			text := read(t, path)
			prose, _ := parse(text)
			checkLinks(t, path, prose)

			s := newSession(t, filepath.Base(path))
			_, blocks := parse(s.withFreePorts(text))
			for _, b := range blocks {
				s.run(b)
			}
			s.checkFlows()
		})
	}
}

func TestTheReadmeListsEveryPage(t *testing.T) {
	_, table, _ := strings.Cut(read(t, qflowtest.Path(t, "README.md")), "\n## Manual\n")
	for _, path := range pages(t) {
		if name := filepath.Base(path); name != "README.md" && !strings.Contains(table, "](docs/"+name+")") {
			t.Errorf("the README's table lacks %s", name)
		}
	}
}

func pages(t *testing.T) []string {
	manual, _ := filepath.Glob(qflowtest.Path(t, "docs", "*.md"))
	readme, _ := filepath.Glob(qflowtest.Path(t, "README.md"))
	return append(readme, manual...)
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

type block struct {
	line int      // of the opening fence
	info []string // the words after it
	text string
}

// parse parts a page into its prose and its fenced blocks.
func parse(page string) (prose string, blocks []block) {
	var open *block
	var indent string
	for i, line := range strings.Split(page, "\n") {
		before, info, found := strings.Cut(line, "```")
		fence := found && strings.TrimSpace(before) == ""
		switch {
		case fence && open == nil:
			open, indent = &block{line: i + 1, info: strings.Fields(info)}, before
		case fence:
			blocks, open = append(blocks, *open), nil
		case open != nil:
			open.text += strings.TrimPrefix(line, indent) + "\n"
		default:
			prose += line + "\n"
		}
	}
	return prose, blocks
}

var (
	codeSpan = regexp.MustCompile("`[^`\n]*`")
	link     = regexp.MustCompile(`\]\(([^)\s:]+)\)`) // without a colon, so relative
	heading  = regexp.MustCompile(`(?m)^#+ (.*)$`)
)

func checkLinks(t *testing.T, page, prose string) {
	for _, match := range link.FindAllStringSubmatch(codeSpan.ReplaceAllString(prose, ""), -1) {
		name, anchor, _ := strings.Cut(match[1], "#")
		target := page
		if name != "" {
			target = filepath.Join(filepath.Dir(page), name)
		}
		if _, err := os.Stat(target); err != nil {
			t.Errorf("the link %s leads to no file", match[1])
		} else if anchor != "" && !slices.Contains(anchors(read(t, target)), anchor) {
			t.Errorf("the link %s leads to no heading", match[1])
		}
	}
}

// anchors are a page's headings, as GitHub writes them in a link.
func anchors(page string) (names []string) {
	prose, _ := parse(page)
	for _, match := range heading.FindAllStringSubmatch(prose, -1) {
		names = append(names, strings.Map(func(r rune) rune {
			switch {
			case r == ' ' || r == '-':
				return '-'
			case r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r):
				return unicode.ToLower(r)
			}
			return -1
		}, match[1]))
	}
	return names
}

// inExample reports whether code that is compiled has these lines, white space aside.
func inExample(t *testing.T, code string) (found bool) {
	squeeze := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	err := filepath.WalkDir(qflowtest.Path(t), func(path string, _ fs.DirEntry, err error) error {
		if err == nil && filepath.Ext(path) == ".go" && strings.Contains(strings.TrimPrefix(path, qflowtest.Path(t)), "example") {
			found = found || strings.Contains(squeeze(read(t, path)), squeeze(code))
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return found
}
