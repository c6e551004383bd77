package main

import (
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/sinkd/sinkd/internal/command/check"
	"github.com/sinkd/sinkd/internal/destination/feature"
)

func (a *app) checkCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Test connections and rights, and show what run would do",
		Long: `Test connections and rights, decode a sample of the records, and print the DDL that run would execute
and each table's guarantee. It exits 1 if something would stop records from being delivered.
It changes nothing, except that on an object store or HDFS it writes an empty hidden file and deletes it.`,
	}

	flags, asJSON := addConfigFlags(cmd), addJSONFlag(cmd)
	var options check.Options
	cmd.Flags().IntVar(&options.Sample, "sample", 1000, "decode about `N` records for each table")
	cmd.Flags().DurationVar(&options.Timeout, "timeout", 30*time.Second, "how long a server may take over one step")
	cmd.Flags().BoolVar(&options.Strict, "strict", false, "exit 1 on a warning too")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if options.Sample < 1 || options.Timeout <= 0 {
			return withStatus(exitUsage, errors.New("--sample and --timeout must be above zero"))
		}

		cfg, err := flags.load()
		if err != nil {
			return err
		}

		report, err := check.Run(cmd.Context(), cfg, options)
		switch {
		case err != nil:
			return withStatus(exitUsage, err)
		case cmd.Context().Err() != nil:
			return errors.New("the check was stopped by a signal")
		}

		err = a.print(report, *asJSON)
		switch {
		case err != nil || report.OK:
			return err
		case report.Count(feature.Failed) == 0:
			return errors.New("the check failed, as it gave warnings and --strict is set")
		default:
			return errors.New("the check failed")
		}
	}

	return cmd
}
