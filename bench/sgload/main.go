//go:build linux

// Command sgload measures a NATS scatter-gather engine from the outside.
// docs/performance.md states the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// options are the settings of one measurement.
type options struct {
	window, warmup time.Duration
	inflight       int     // closed loop: requests kept outstanding
	rate           float64 // open loop when positive: requests per second
	command        []string
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	var err error
	if args := os.Args[1:]; len(args) > 0 && args[0] == "floor" {
		err = floorCommand(ctx, args[1:])
	} else if len(args) > 0 && args[0] == "compare" {
		err = compareCommand(ctx, args[1:])
	} else {
		err = measureCommand(ctx, args)
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "sgload:", err)
		os.Exit(1)
	}
}

func measureCommand(ctx context.Context, args []string) error {
	var o options
	flags := flag.NewFlagSet("sgload", flag.ExitOnError)
	flags.Usage = func() {
		fmt.Fprintln(os.Stderr, "usage: sgload -workload W [flags] -- ENGINE COMMAND...\n       sgload floor -workload W\n       sgload compare [flags]")
		flags.PrintDefaults()
	}
	name := flags.String("workload", "", "one of "+workloadNames())
	seconds := flags.Float64("seconds", 5, "length of the measured window")
	flags.DurationVar(&o.warmup, "warmup", time.Second, "load before the measured window")
	flags.IntVar(&o.inflight, "inflight", 0, "requests kept outstanding (default 64; 8 for split and the large workloads)")
	flags.Float64Var(&o.rate, "rate", 0, "send this many requests a second, whatever is outstanding")
	seed := flags.Int("seed", 0, "number of the first record, 0 to 1000000000")
	asJSON := flags.Bool("json", false, "print the report as one line of JSON")
	_ = flags.Parse(args) // it exits on an error
	o.window = time.Duration(*seconds * float64(time.Second))
	o.command = flags.Args()

	w, err := findWorkload(*name)
	switch {
	case err != nil:
		return err
	case len(o.command) == 0:
		return errors.New("no engine command after --")
	case o.window <= 0 || o.warmup < 0 || o.inflight < 0 || o.rate < 0:
		return errors.New("-seconds must be positive; -warmup, -inflight and -rate must not be negative")
	case *seed < 0 || *seed > 1e9:
		return errors.New("-seed is out of range")
	}
	w.seed = *seed
	if o.rate > 0 {
		o.inflight = 0
	} else if o.inflight == 0 {
		o.inflight = w.inflight
	}

	r, err := measure(ctx, w, o)
	if err != nil {
		return err
	}
	if err := r.print(os.Stdout, *asJSON); err != nil {
		return err
	}
	if r.Errors > 0 {
		return fmt.Errorf("%d errors, the first: %s", r.Errors, r.FirstError)
	}
	return nil
}

func floorCommand(ctx context.Context, args []string) error {
	flags := flag.NewFlagSet("sgload floor", flag.ExitOnError)
	name := flags.String("workload", "", "one of "+workloadNames())
	_ = flags.Parse(args) // it exits on an error
	w, err := findWorkload(*name)
	if err != nil {
		return err
	}
	url := os.Getenv("NATS_URL")
	if url == "" {
		return errors.New("NATS_URL is not set")
	}
	return runFloor(ctx, url, w)
}
