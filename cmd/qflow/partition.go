package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"

	"qflow/internal/database"
	"qflow/internal/partition"
	"qflow/internal/sqltext"
)

type partitionFlags struct {
	uri, table, key, where string
	parts, size            int
	json                   bool
}

func partitionCommand() *cobra.Command {
	var flags partitionFlags
	cmd := &cobra.Command{
		Use:   "partition --uri URI --table TABLE --key COLUMN[,COLUMN] (--parts N | --size N)",
		Short: "Cut a table into ranges of its key that hold even numbers of rows",
		Example: `  qflow partition --uri sqlite:configs/shards/east.db --table orders --key id --parts 2
  qflow partition --uri postgres://app@db/shop --table orders --key day,id --size 50000 --where "state = 'new'" --json`,
		Args: arguments(cobra.NoArgs),
		RunE: func(cmd *cobra.Command, _ []string) error { return flags.run(cmd) },
	}
	cmd.Flags().StringVar(&flags.uri, "uri", "", "the database: postgres://user@host/name, mysql://user@host/name or sqlite:path; a password may be in QFLOW_DB_PASSWORD")
	cmd.Flags().StringVar(&flags.table, "table", "", "the table to cut")
	cmd.Flags().StringVar(&flags.key, "key", "", "the `columns` to cut it by, with commas between them")
	cmd.Flags().StringVar(&flags.where, "where", "", "a `condition` in SQL on the rows to cut")
	cmd.Flags().IntVar(&flags.parts, "parts", 0, "the number of parts")
	cmd.Flags().IntVar(&flags.size, "size", 0, "the most rows in a part")
	cmd.Flags().BoolVar(&flags.json, "json", false, "print each part as a line of JSON, with its condition")
	return cmd
}

func (f *partitionFlags) run(cmd *cobra.Command) error {
	if f.uri == "" || f.table == "" || f.key == "" {
		return usageError(cmd, errors.New("give --uri, --table and --key"))
	}
	if max(f.parts, f.size) < 1 || cmd.Flags().Changed("parts") == cmd.Flags().Changed("size") {
		return usageError(cmd, errors.New("give either --parts or --size, above 0"))
	}
	source, err := database.ParseURI(f.uri)
	if err != nil {
		return fmt.Errorf("--uri: %w", err)
	}
	source.Password = os.Getenv("QFLOW_DB_PASSWORD")
	request, err := f.request(source.Dialect)
	if err != nil {
		return err
	}
	db, err := database.Open(source, database.Plan)
	if err != nil {
		return err
	}
	defer db.Close()

	clearProgress := showPlanProgress(&request)
	parts, err := partition.Plan(cmd.Context(), db, request)
	clearProgress()
	if err != nil {
		return fmt.Errorf("partitioning %s %w: %w", f.table, errFailed, err)
	}
	out := bufio.NewWriter(cmd.OutOrStdout())
	if f.json {
		err = printPartLines(out, request, source.Dialect, parts)
	} else {
		err = printPartTable(out, parts)
	}
	return errors.Join(err, out.Flush())
}

func (f *partitionFlags) request(dialect sqltext.Dialect) (r partition.Request, err error) {
	r = partition.Request{Table: f.table, Parts: f.parts, Size: f.size}
	if _, err = dialect.Table(f.table); err != nil {
		return r, fmt.Errorf("--table: %w", err)
	}
	if r.Key, err = dialect.Columns(f.key); err != nil {
		return r, fmt.Errorf("--key: %w", err)
	}
	if f.where != "" {
		if r.Where, err = dialect.Check(f.where, sqltext.Condition); err != nil {
			return r, fmt.Errorf("--where: %w", err)
		}
	}
	return r, nil
}

// showPlanProgress draws on standard error, if that is a terminal.
func showPlanProgress(request *partition.Request) (erase func()) {
	if !isTerminal(os.Stderr) {
		return func() {}
	}
	newBar := func(total int64, doing string, options ...progressbar.Option) *progressbar.ProgressBar {
		return progressbar.NewOptions64(total, append(options,
			progressbar.OptionSetWriter(os.Stderr), progressbar.OptionSetDescription(doing), progressbar.OptionSetWidth(20),
			progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionSetRenderBlankState(true), progressbar.OptionClearOnFinish())...)
	}
	bar := newBar(-1, "counting rows")
	// A terminal that cannot be drawn on is no reason to fail.
	request.Progress = func(seen, total int64) {
		if seen == 0 {
			_ = bar.Finish()
			bar = newBar(total, "reading keys", progressbar.OptionShowCount())
		}
		_ = bar.Set64(min(seen, total))
	}
	return func() { _ = bar.Finish() }
}

func printPartLines(out io.Writer, request partition.Request, dialect sqltext.Dialect, parts []partition.Part) error {
	for _, part := range parts {
		line, err := request.AppendJSON(nil, dialect, part)
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "%s\n", line)
	}
	return nil
}

func printPartTable(out io.Writer, parts []partition.Part) error {
	shown := func(bound partition.Bound) partition.Bound {
		if bound == partition.Unbounded {
			return "-"
		}
		return bound
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "PART\tROWS\tSTART\tEND")
	var total int64
	for i, part := range parts {
		total += part.Rows
		fmt.Fprintf(table, "%d\t%s\t%s\t%s\n", i+1, humanize.Comma(part.Rows), shown(part.Start), shown(part.End))
	}
	fmt.Fprintf(table, "all\t%s\n", humanize.Comma(total))
	return table.Flush()
}
