package main

import (
	"fmt"
	"io"
	"time"

	"github.com/schollz/progressbar/v3"

	"qflow/internal/job"
)

// A jobProgress is a bar on a terminal, and elsewhere a line every few seconds.
type jobProgress struct {
	out      io.Writer
	bar      *progressbar.ProgressBar // nil without a terminal
	lastLine time.Time

	// The rate counts from when this state of this run was first seen: tasks may have ended long before.
	first job.Status
	since time.Time
}

// barSteps is never reached, since the tree may still grow, and a full bar is drawn no more.
const barSteps = 1000

func newJobProgress(out io.Writer) *jobProgress {
	p := &jobProgress{out: out, lastLine: time.Now()}
	if isTerminal(out) {
		p.bar = progressbar.NewOptions(barSteps, progressbar.OptionSetWriter(out), progressbar.OptionSetWidth(15),
			progressbar.OptionSetPredictTime(false), progressbar.OptionSetElapsedTime(false), progressbar.OptionShowDescriptionAtLineEnd())
	}
	return p
}

func (p *jobProgress) show(s job.Status) {
	changed := s.Run != p.first.Run || s.State != p.first.State
	if changed {
		p.first, p.since = s, time.Now()
	}
	switch quiet := time.Since(p.lastLine); {
	case p.bar == nil && quiet >= 2*time.Second:
		fmt.Fprintln(p.out, p.describe(s))
	case p.bar != nil && (changed || quiet >= 100*time.Millisecond):
		_ = p.bar.Set(min(barSteps-1, barSteps*endedTasks(s)/max(s.Total, 1))) // a bar that cannot be drawn is no reason to stop waiting
		p.bar.Describe(p.describe(s))
	default:
		return
	}
	p.lastLine = time.Now()
}

func endedTasks(s job.Status) int { return s.Succeeded + s.Failed }

func (p *jobProgress) describe(s job.Status) string {
	text := string(s.State)
	if s.Total > 0 {
		text += fmt.Sprintf(" %d/%d", endedTasks(s), s.Total) + unlessZero(", %d failed", s.Failed)
	}
	if watched, ended := time.Since(p.since), endedTasks(s)-endedTasks(p.first); ended > 0 && watched > time.Second/2 {
		left := time.Duration(float64(watched) * float64(s.Total-endedTasks(s)) / float64(ended))
		text += fmt.Sprintf(", %s, %v left", describeRate(float64(ended)/watched.Seconds()), left.Round(time.Second))
	}
	return text
}

func describeRate(perSecond float64) string {
	switch {
	case perSecond >= 10:
		return fmt.Sprintf("%.0f/s", perSecond)
	case perSecond >= 0.5:
		return fmt.Sprintf("%.1f/s", perSecond)
	}
	return fmt.Sprintf("%.0f/h", perSecond*3600)
}

func (p *jobProgress) close() {
	if p.bar != nil {
		_ = p.bar.Clear()
	}
}
