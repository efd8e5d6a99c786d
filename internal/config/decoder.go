package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// A Decoder collects every error and note of one run over some files. Its zero
// value is ready to use.
type Decoder struct {
	// Expand, while it is set, rewrites each scalar before it is read.
	Expand func(string) (string, error)

	errors, notes []problem
	errorCount    int
	// key is the one whose value is being decoded, for an error to name.
	key string
	// secret is set while that value must not be quoted.
	secret bool
}

type problem struct {
	pos  Pos
	text string
}

// maxProblems is how many errors, and how many notes, one run reports.
const maxProblems = 1000

// Errorf reports what is wrong at a place, and the fix.
func (d *Decoder) Errorf(pos Pos, format string, args ...any) {
	if !d.Full() {
		d.errors = append(d.errors, problem{pos, fmt.Sprintf(format, args...)})
	}
	d.errorCount++
}

// Notef reports something that loads, but that its author should know of.
func (d *Decoder) Notef(pos Pos, format string, args ...any) {
	if len(d.notes) < maxProblems {
		d.notes = append(d.notes, problem{pos, "note: " + fmt.Sprintf(format, args...)})
	}
}

// Invalid reports a fault in the value being decoded, naming its key.
func (d *Decoder) Invalid(v Value, format string, args ...any) {
	if d.key == "" {
		d.Errorf(v.Pos(), format, args...)
		return
	}
	d.Errorf(v.Pos(), "%s: %s", d.key, fmt.Sprintf(format, args...))
}

// ErrorCount is the number of errors so far.
func (d *Decoder) ErrorCount() int { return d.errorCount }

// Full reports whether no more errors are kept, so that a long search for them may stop.
func (d *Decoder) Full() bool { return d.errorCount >= maxProblems }

// Err has a line for each error, in the order of the files; it is nil if there is none.
func (d *Decoder) Err() error {
	if len(d.errors) == 0 {
		return nil
	}
	return errors.New(strings.Join(lines(d.errors), "\n"))
}

// Notes has a line for each note, in the order of the files.
func (d *Decoder) Notes() []string { return lines(d.notes) }

func lines(problems []problem) []string {
	slices.SortStableFunc(problems, func(a, b problem) int {
		return cmp.Or(cmp.Compare(a.pos.File(), b.pos.File()), cmp.Compare(a.pos.offset, b.pos.offset))
	})
	var out []string
	for _, p := range problems {
		out = append(out, strings.TrimPrefix(p.pos.String()+": "+shortLine(p.text), ": "))
	}
	if len(problems) == maxProblems {
		out = append(out, fmt.Sprintf("stopped at the limit of %d: mend these to see any others", maxProblems))
	}
	return slices.Compact(out)
}

// shortLine keeps a text that quotes the file to one line. The fix is at its end.
func shortLine(text string) string {
	const kept = 500
	if len(text) > 3*kept {
		text = strings.ToValidUTF8(text[:kept]+" ... "+text[len(text)-kept:], "")
	}
	return strings.NewReplacer("\n", `\n`, "\r", `\r`, "\x1b", `\x1b`).Replace(text)
}

// Suggest gives the fix for a name that is not among the known ones: the
// nearest of them if one is near, else the choices.
func Suggest(name string, known []string) string {
	const mostListed, mostCompared, longestName = 40, 1000, 100
	nearest, least := "", len(name)/3+2
	for _, candidate := range known[:min(len(known), mostCompared)] {
		if max(len(name), len(candidate)) > longestName {
			continue
		}
		if distance := levenshtein.ComputeDistance(strings.ToLower(name), strings.ToLower(candidate)); distance < least {
			nearest, least = candidate, distance
		}
	}
	switch {
	case nearest != "":
		return fmt.Sprintf("did you mean %q?", nearest)
	case len(known) == 0:
		return "there is none to choose from"
	case len(known) > mostListed:
		return "use one of " + strings.Join(known[:mostListed], ", ") + ", ..."
	}
	return "use one of " + strings.Join(known, ", ")
}
