package main

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/spf13/cobra"

	"github.com/sinkd/sinkd/internal/command/verify"
	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/internal/destination"
	"github.com/sinkd/sinkd/internal/kafka"
)

func (a *app) verifyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify",
		Short: "Compare the topics with their destinations, by value",
		Long: "Compare the topics with their destinations, by value, from the oldest record up to the group's committed offsets.\n" +
			"It changes nothing, and can run beside the pipeline. It exits with 3 if a row is missing, repeated or different.",
		Example: `  sinkd verify -c sinkd.yaml --since 24h
  sinkd verify --pipeline orders --partition 3 --from-offset 1000 --to-offset 2000 --json`,
	}

	flags, asJSON := addConfigFlags(cmd), addJSONFlag(cmd)
	options := addVerifyFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		cfg, err := flags.load()
		if err != nil {
			return err
		}

		if err := checkVerifyFlags(cmd, options); err != nil {
			return withStatus(exitUsage, err)
		}

		if err := checkPipelines(cfg); err != nil {
			return err
		}

		if options.Kafka, err = openCluster(cfg.Kafka); err != nil {
			return err
		}

		defer options.Kafka.Close()

		return a.verifyPipelines(cmd.Context(), cfg, *options, *asJSON)
	}

	return cmd
}

// verifyPipelines prints a report for each table. A pipeline that fails does not stop the others.
func (a *app) verifyPipelines(ctx context.Context, cfg *config.Config, options verify.Options, asJSON bool) error {
	log := a.logger(cfg.Log)
	progress := newVerifyProgress(a.stderr, log)
	defer progress.clear()

	options.Registry = cfg.SchemaRegistry
	options.Memory = int(cfg.MemoryLimit)
	options.Progress = progress.show

	compared, different := 0, 0
	printReport := func(report *verify.Report) error {
		compared++

		if !report.Equal {
			different++
		}

		progress.clear()

		return a.print(report, asJSON)
	}

	var failures []error
	for _, pipeline := range cfg.Pipelines {
		tables, err := destination.Open(pipeline, log)
		if err != nil {
			return withStatus(exitUsage, fmt.Errorf("pipeline %s: %w", pipeline.Name, err))
		}

		options.Config = pipeline
		options.Destination = tables

		err = errors.Join(verify.Pipeline(ctx, options, printReport), tables.Close())
		if err != nil {
			failures = append(failures, fmt.Errorf("pipeline %s: %w", pipeline.Name, kafka.ExplainIfOwn(err)))
		}
	}

	switch {
	case different > 0:
		failures = append(failures, fmt.Errorf("found a difference in %d of %d tables", different, compared))
		return withStatus(exitDifference, errors.Join(failures...))
	case compared == 0 && len(failures) == 0:
		return withStatus(exitUsage, errors.New("nothing was compared: no topic and partition that the pipelines read was chosen"))
	default:
		return errors.Join(failures...)
	}
}

func addVerifyFlags(cmd *cobra.Command) *verify.Options {
	o := new(verify.Options)
	flags := cmd.Flags()
	flags.StringSliceVar(&o.Topics, "topic", nil, "only this `TOPIC`; may be repeated")
	flags.Int32SliceVar(&o.Partitions, "partition", nil, "only partition `N`; may be repeated")
	flags.Int64Var(&o.FromOffset, "from-offset", 0, "start each partition at offset `N`")
	flags.Int64Var(&o.ToOffset, "to-offset", 0, "end each partition before offset `N`")
	flags.Func("since", "start at the first record from `TIME` on: a date, an RFC 3339 time, or an age such as 24h",
		timeInto(&o.Since))
	flags.Func("until", "end before the first record from `TIME` on", timeInto(&o.Until))
	flags.BoolVar(&o.Strict, "strict", false,
		"make no allowance for a partition's oldest rows having expired, or being older than a column")
	flags.BoolVar(&o.IgnorePositions, "ignore-positions", false,
		"match rows by value, for a table whose position columns are newer than its rows")
	flags.IntVar(&o.Limit, "limit", 100, "list at most `N` differences a table; all are counted")

	return o
}

func checkVerifyFlags(cmd *cobra.Command, o *verify.Options) error {
	if !cmd.Flags().Changed("to-offset") {
		o.ToOffset = math.MaxInt64
	}

	switch {
	case o.FromOffset < 0 || o.Limit < 0:
		return errors.New("--from-offset and --limit cannot be negative")
	case o.ToOffset <= o.FromOffset:
		return errors.New("--to-offset must be above --from-offset; it is the first offset that is left out")
	case !o.Until.IsZero() && !o.Since.Before(o.Until):
		return errors.New("--until must be later than --since")
	default:
		return nil
	}
}
