//go:build linux

package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
)

// A contender is an engine, and its best run so far.
type contender struct {
	name    string
	command []string
	best    *report
}

// compareCommand runs the engines in turn, several times over, so that a noisy
// machine treats them alike, and prints each one's run with the least CPU.
func compareCommand(ctx context.Context, args []string) error {
	o := options{warmup: time.Second}
	flags := flag.NewFlagSet("sgload compare", flag.ExitOnError)
	qflow := flags.String("qflow", "qflow", "the qflow `command`; flags for run may follow it")
	bento := flags.String("bento", "", "a Bento `program`, to run at its default and at GOGC=400")
	dir := flags.String("configs", "bench/sgload", "the `folder` that holds qflow/ and bento/")
	names := flags.String("workloads", workloadNames(), "the workloads, with commas")
	rounds := flags.Int("rounds", 3, "runs of each engine")
	seed := flags.Int("seed", 0, "number of the first record")
	flags.DurationVar(&o.window, "window", 4*time.Second, "length of each measured window")
	flags.Float64Var(&o.rate, "rate", 0, "send this many requests a second, whatever is outstanding")
	_ = flags.Parse(args) // it exits on an error
	self, err := os.Executable()
	if err != nil || *rounds < 1 || strings.TrimSpace(*qflow) == "" {
		return errors.Join(err, errors.New("-rounds must be positive, and -qflow a command"))
	}

	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "workload\tengine\tCPU µs/request\t× floor\trequests/s\tp99 ms\tpeak MiB")
	for name := range strings.SplitSeq(*names, ",") {
		w, err := findWorkload(strings.TrimSpace(name))
		if err != nil {
			return err
		}
		if w.seed = *seed; o.rate == 0 {
			o.inflight = w.inflight
		}
		flow := filepath.Join(*dir, "qflow", strings.TrimSuffix(w.name, "-large")+".json")
		contenders := []*contender{
			{name: "floor", command: []string{self, "floor", "-workload", w.name}},
			{name: "qflow", command: slices.Insert(strings.Fields(*qflow), 1, "run", flow, "--log-level", "warn")},
		}
		if pipeline := filepath.Join(*dir, "bento", w.name+".yaml"); *bento != "" {
			contenders = append(contenders,
				&contender{name: "Bento", command: []string{*bento, "-c", pipeline}},
				&contender{name: "Bento, GOGC=400", command: []string{"env", "GOGC=400", *bento, "-c", pipeline}})
		}
		for _, c := range slices.Repeat(contenders, *rounds) {
			if err := c.run(ctx, w, o); err != nil {
				return fmt.Errorf("%s on %s: %w", c.name, w.name, err)
			}
		}
		for _, c := range contenders {
			r := c.best
			fmt.Fprintf(table, "%s\t%s\t%.1f\t%.2f\t%.0f\t%.2f\t%.0f\n",
				w.name, c.name, r.EngineCPU, r.EngineCPU/contenders[0].best.EngineCPU, r.PerSecond, r.P99, r.PeakRSS)
		}
	}
	return table.Flush()
}

func (c *contender) run(ctx context.Context, w workload, o options) error {
	o.command = c.command
	r, err := measure(ctx, w, o)
	if err != nil {
		return err
	} else if r.Errors > 0 {
		return fmt.Errorf("%d errors, the first: %s", r.Errors, r.FirstError)
	}
	// At a fixed rate it is latency that is compared.
	if c.best == nil || o.rate == 0 && r.EngineCPU < c.best.EngineCPU || o.rate > 0 && r.P99 < c.best.P99 {
		c.best = r
	}
	fmt.Fprintf(os.Stderr, "%-16s", c.name)
	return r.print(os.Stderr, false)
}
