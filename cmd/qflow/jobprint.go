package main

import (
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"qflow/internal/job"
	"qflow/internal/journal"
)

// A jobPrinter writes jobs to standard output, for people or as JSON.
type jobPrinter struct {
	io.Writer
	errOut io.Writer
	asJSON bool
}

func (p *jobPrinter) json(value any) error {
	encoder := json.NewEncoder(p)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// A table is rows in aligned columns.
type table struct{ *tabwriter.Writer }

func (p *jobPrinter) table() table { return table{tabwriter.NewWriter(p, 0, 0, 2, ' ', 0)} }

// row keeps what workers and callers wrote from breaking the table, or commanding the terminal.
func (t table) row(cells ...string) {
	for i, cell := range cells {
		cells[i] = strings.Map(func(r rune) rune {
			if unicode.IsControl(r) {
				return ' '
			}
			return r
		}, cell)
	}
	fmt.Fprintln(t, strings.TrimRight(strings.Join(cells, "\t"), "\t"))
}

func (p *jobPrinter) brief(s job.Status) error {
	if p.asJSON {
		return p.json(s)
	}
	_, err := fmt.Fprintf(p, "job %s is %s: %s\n", s.ID, s.State, describeTally(s.Tally))
	return err
}

func (p *jobPrinter) list(jobs []job.Status) error {
	if p.asJSON {
		for _, s := range jobs {
			if err := p.json(s); err != nil {
				return err
			}
		}
		return nil
	}
	t := p.table()
	t.row("ID", "STATE", "FLOW", "RULESET", "TASKS", "FAILED", "SUBMITTED", "TOOK")
	for _, s := range jobs {
		t.row(s.ID, string(s.State), s.Flow, s.Ruleset, fmt.Sprintf("%d/%d", s.Succeeded, s.Total), strconv.Itoa(s.Failed), clockTime(s.Submitted), took(&s))
	}
	return t.Flush()
}

func (p *jobPrinter) report(r job.Report) error {
	if p.asJSON {
		return p.json(r)
	}
	t := p.table()
	for _, fact := range [][2]string{
		{"Job", r.ID}, {"State", string(r.State)}, {"Ruleset", r.Flow + "/" + r.Node + "/" + r.Ruleset}, {"Run", strconv.Itoa(r.Run)},
		{"Tasks", describeTally(r.Tally) + unlessZero(", %d in flight", r.InFlight)},
		{"Submitted", clockTime(r.Submitted)}, {"Took", took(&r.Status)}, {"Retry at", clockTime(r.RetryAt)},
		{"Daemon", r.Daemon}, {"Workers", describeWorkers(r.Workers)}, {"Error", r.Error},
	} {
		if fact[1] != "" {
			t.row(fact[0], fact[1])
		}
	}
	if len(r.Tasks) > 0 {
		t.row()
		t.row("TASK", "STATE", "ATTEMPTS", "LINK", "WORKER", "DETAIL")
	}
	for _, task := range r.Tasks {
		name := strings.TrimRight(strings.Repeat("  ", task.Depth)+task.Place+" "+task.Name, " ")
		t.row(name, task.State, strconv.Itoa(task.Attempts), task.Link, task.Worker, describeTask(task))
	}
	if r.More {
		t.row("There are more tasks: see --limit, --from, --under and --failed.")
	}
	return t.Flush()
}

func describeTally(t journal.Tally) string {
	return fmt.Sprintf("%d of %d succeeded", t.Succeeded, t.Total) + unlessZero(", %d failed", t.Failed)
}

func describeTask(t job.Task) string {
	if t.Below != nil {
		return describeTally(*t.Below)
	} else if t.Item != "" {
		return t.Error + "; item " + t.Item
	}
	return t.Error
}

func describeWorkers(workers []job.WorkerCount) string {
	const mostNamed = 10
	var names []string
	for _, w := range workers[:min(mostNamed, len(workers))] {
		names = append(names, fmt.Sprintf("%s (%d)", w.Worker, w.Tasks))
	}
	return strings.Join(names, ", ") + unlessZero(" and %d more", max(0, len(workers)-mostNamed))
}

func unlessZero(format string, n int) string {
	if n == 0 {
		return ""
	}
	return fmt.Sprintf(format, n)
}

func clockTime(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Local().Format(time.DateTime)
}

func took(s *job.Status) string {
	if s.Started.IsZero() {
		return ""
	}
	return s.Took().Round(time.Millisecond).String()
}
