package main

import (
	"fmt"
	"io"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"qflow/internal/job"
)

// A jobProgress is a bar on a terminal, and elsewhere a line every few seconds.
type jobProgress struct {
	out      io.Writer
	terminal bool
	bar      *progressbar.ProgressBar
	run      int
	lastLine time.Time
}

func newJobProgress(out io.Writer) *jobProgress {
	file, isFile := out.(*os.File)
	return &jobProgress{out: out, terminal: isFile && term.IsTerminal(int(file.Fd())), lastLine: time.Now()}
}

func (p *jobProgress) show(s job.Status) {
	if !p.terminal {
		if time.Since(p.lastLine) >= 2*time.Second {
			p.lastLine = time.Now()
			fmt.Fprintf(p.out, "%s: %s\n", s.State, describeTally(s.Tally))
		}
		return
	}
	ended := s.Succeeded + s.Failed
	if p.run != s.Run || p.bar.IsFinished() && ended < s.Total { // a retry, or a tree that has grown
		p.close()
		p.run, p.bar = s.Run, progressbar.NewOptions(max(s.Total, 1),
			progressbar.OptionSetWriter(p.out), progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish(),
			progressbar.OptionShowCount(), progressbar.OptionShowIts(), progressbar.OptionSetItsString("tasks"), progressbar.OptionSetPredictTime(true))
	}
	p.bar.Describe(string(s.State) + unlessZero(", %d failed", s.Failed))
	if p.bar.GetMax() != max(s.Total, 1) {
		p.bar.ChangeMax(max(s.Total, 1))
	}
	_ = p.bar.Set(ended) // a bar that cannot be drawn is no reason to stop waiting
}

func (p *jobProgress) close() {
	if p.bar != nil {
		_ = p.bar.Clear()
	}
}
