package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"qflow/flow"
)

func checkCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "check FLOW...",
		Short:   "Report every error in flow files, touching no service",
		Example: "  qflow check configs/*.json",
		Args:    arguments(cobra.MinimumNArgs(1)),
		RunE: func(cmd *cobra.Command, paths []string) error {
			var errs []error
			for _, path := range paths {
				f, err := flow.Load(path, offlineOptions())
				if err != nil {
					errs = append(errs, err)
					continue
				}
				for _, note := range f.Notes() {
					fmt.Fprintln(cmd.OutOrStdout(), note)
				}
				fmt.Fprintf(cmd.OutOrStdout(), "%s: ok\n", path)
			}
			return errors.Join(errs...)
		},
	}
}

func schemaCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "schema",
		Short:   "Print the JSON Schema of a flow file, for an editor",
		Example: `  qflow schema > flow.schema.json   # then, in the flow: "$schema": "flow.schema.json"`,
		Args:    arguments(cobra.NoArgs),
		RunE: func(cmd *cobra.Command, _ []string) error {
			schema, err := flow.Schema(offlineOptions())
			if err == nil {
				_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s\n", schema)
			}
			return err
		},
	}
}
