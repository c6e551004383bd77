package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/sinkd/sinkd/internal/command/replay"
	"github.com/sinkd/sinkd/internal/display"
	"github.com/sinkd/sinkd/internal/kafka"
	"github.com/sinkd/sinkd/internal/kafka/deadletter"
)

// replayReport is the outcome for one pipeline.
type replayReport struct {
	Pipeline string `json:"pipeline"`
	replay.Summary
	// Failures has the first of those that Failed counts.
	Failures []replayFailure `json:"failures"`
}

type replayFailure struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
	Error     string `json:"error"`
}

func (a *app) deadLetterReplayCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "replay",
		Short: "Deliver the dead letters to their pipeline's sink, each once",
		Long: "Deliver the dead letters to their pipeline's sink, each once. It is safe to repeat, and while the pipeline runs.\n" +
			"Letters that still fail are listed, make it exit with 1, and are tried again by the next replay.",
	}

	flags, filter, asJSON := addConfigFlags(cmd), addLetterFilterFlags(cmd), addJSONFlag(cmd)
	limit := cmd.Flags().Uint("limit", 100, "list at most `N` of a pipeline's letters that still fail")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		cfg, err := flags.loadWithDeadLetters()
		if err != nil {
			return err
		}

		if err := checkPipelines(cfg); err != nil {
			return err
		}

		client, err := kafka.Options(cfg.Kafka)
		if err != nil {
			return withStatus(exitUsage, err)
		}

		log := a.logger(cfg.Log)
		var failures []error
		for _, pipeline := range cfg.Pipelines {
			report := replayReport{Pipeline: pipeline.Name, Failures: []replayFailure{}}
			report.Summary, err = replay.Run(cmd.Context(), replay.Options{
				Config: pipeline, Registry: cfg.SchemaRegistry, Client: client, Filter: *filter,
				Log: log.With(zap.String("pipeline", pipeline.Name)),
				Failed: func(id deadletter.ID, reason error) {
					if uint(len(report.Failures)) < *limit {
						report.Failures = append(report.Failures, replayFailure{id.Partition.Topic, id.Partition.Index, id.Offset, reason.Error()})
					}
				},
			})
			if err != nil {
				failures = append(failures, fmt.Errorf("pipeline %s: %w", pipeline.Name, kafka.ExplainIfOwn(err)))
			} else if report.Failed > 0 {
				const remedy = "mend the table or the configuration, and replay again, or give them up with sinkd dead-letter discard"

				failures = append(failures, fmt.Errorf("pipeline %s: %d letters still fail; %s", pipeline.Name, report.Failed, remedy))
			}

			if err == nil || report.Summary != (replay.Summary{}) {
				failures = append(failures, a.printReplay(report, *asJSON))
			}
		}

		return errors.Join(failures...)
	}

	return cmd
}

func (a *app) printReplay(r replayReport, asJSON bool) error {
	if asJSON {
		return a.jsonLines().Encode(r)
	}

	text := fmt.Sprintf("pipeline %s: %d replayed, %d already delivered, %d still failing\n",
		r.Pipeline, r.Replayed, r.AlreadyDelivered, r.Failed)
	if r.Waiting > 0 {
		text += fmt.Sprintf("  %d wait until the pipeline has committed their offsets\n", r.Waiting)
	}

	if r.Discarded > 0 {
		text += fmt.Sprintf("  %d were discarded, and are not tried\n", r.Discarded)
	}

	for _, f := range r.Failures {
		text += display.Text(fmt.Sprintf("  %s/%d offset %d: %s", f.Topic, f.Partition, f.Offset, f.Error)) + "\n"
	}

	_, err := fmt.Fprint(a.stdout, text)

	return err
}
