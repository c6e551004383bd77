package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/sinkd/sinkd/internal/command/replay"
	"github.com/sinkd/sinkd/internal/command/rewind"
	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/internal/daemon"
	"github.com/sinkd/sinkd/internal/destination"
	"github.com/sinkd/sinkd/internal/kafka"
	"github.com/sinkd/sinkd/internal/kafka/consumer"
	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/internal/storage/listing"
)

func (a *app) rewindCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rewind --to TIME|earliest|latest",
		Short: "Move a stopped or paused pipeline to another place in its topics",
		Long: "Move a stopped or paused pipeline to another place in its topics. It prints its plan, and acts only with --yes.\n" +
			"Records that come again are stored again, unless --replace first removes their rows. It is safe to repeat.",
		Example: "  sinkd rewind -c sinkd.yaml --pipeline orders --to 2026-01-31T12:00:00Z --replace --yes",
	}

	var options rewind.Options

	flags, asJSON := addConfigFlags(cmd), addJSONFlag(cmd)
	cmd.Flags().Func("to", "earliest, latest, or the first record from `TIME` on: a date, an RFC 3339 time, or an age such as 24h", edgeInto(&options.To))
	cmd.Flags().BoolVar(&options.Replace, "replace", false, "first remove the rows of the records that will come again")
	confirmed := cmd.Flags().Bool("yes", false, "carry out the plan")
	requireFlags(cmd, "to")

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		cfg, err := flags.load()
		if err != nil {
			return err
		}

		if len(cfg.Pipelines) > 1 {
			return withStatus(exitUsage, errors.New("the configuration has several pipelines; choose one with --pipeline"))
		}

		if err := checkPipelines(cfg); err != nil {
			return err
		}

		if err := a.rewind(cmd.Context(), cfg, options, *confirmed, *asJSON); err != nil {
			return fmt.Errorf("pipeline %s: %w", cfg.Pipelines[0].Name, kafka.ExplainIfOwn(err))
		}

		return nil
	}

	return cmd
}

func edgeInto(edge *consumer.Edge) func(string) error {
	return func(text string) error {
		switch text {
		case "earliest":
			*edge = consumer.Start
		case "latest":
			*edge = consumer.End
		default:
			at, err := listing.ParseTime(text, time.Now())
			if err != nil {
				return fmt.Errorf("%w; or write earliest or latest", err)
			}

			*edge = consumer.EdgeAt(at)
		}

		return nil
	}
}

func (a *app) rewind(ctx context.Context, cfg *config.Config, o rewind.Options, confirmed, asJSON bool) (err error) {
	log := a.logger(cfg.Log)
	o.Config = cfg.Pipelines[0]

	if o.Kafka, err = openCluster(cfg.Kafka); err != nil {
		return err
	}

	defer o.Kafka.Close()

	if o.Destination, err = destination.Open(o.Config, log); err != nil {
		return err
	}

	defer o.Destination.Close()

	o.Settle = func(ctx context.Context, goal map[records.Partition]int64) error {
		return daemon.RunUntil(ctx, a.abort, *cfg, goal, log)
	}

	if o.Config.DeadLetter.Topic != "" {
		client, err := kafka.Options(cfg.Kafka)
		if err != nil {
			return err
		}

		o.Replays = replay.Reopener{Options: replay.Options{Config: o.Config, Client: client}, Note: operatorNote("sinkd rewind --replace")}
	}

	plan, err := rewind.NewPlan(ctx, o)
	if err != nil {
		return err
	}

	if err := a.print(plan, asJSON); err != nil {
		return err
	}

	outcome := "Nothing was changed. Add --yes to do this."
	if confirmed {
		outcome = "Done. Start or resume the pipeline."
		err = plan.Run(ctx, o)
	}

	if err == nil && !asJSON {
		_, err = fmt.Fprintln(a.stdout, outcome)
	}

	return err
}
