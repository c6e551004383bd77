package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/sinkd/sinkd/internal/command/replay"
	"github.com/sinkd/sinkd/internal/kafka"
)

func (a *app) deadLetterDiscardCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "discard",
		Short: "Give up dead letters, so that no replay tries them again",
		Long: "Give up the dead letters that the filters choose, or all of them, so that no replay tries them again.\n" +
			"They stay in their topic, and sinkd dead-letter list shows who discarded them and why.",
		Example: `  sinkd dead-letter discard --column qty --until 2026-01-31 --why "test orders"`,
	}

	flags, filter, asJSON := addConfigFlags(cmd), addLetterFilterFlags(cmd), addJSONFlag(cmd)
	why := cmd.Flags().String("why", "", "`TEXT` to keep with the discarded letters")

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		cfg, err := flags.loadWithDeadLetters()
		if err != nil {
			return err
		}

		client, err := kafka.Options(cfg.Kafka)
		if err != nil {
			return withStatus(exitUsage, err)
		}

		for _, pipeline := range cfg.Pipelines {
			counts, err := replay.Discard(cmd.Context(), replay.Options{Config: pipeline, Client: client, Filter: *filter}, operatorNote(*why))
			if err != nil {
				return fmt.Errorf("pipeline %s: %w", pipeline.Name, kafka.Explain(err))
			}

			if err := a.printDiscarded(pipeline.Name, counts, *asJSON); err != nil {
				return err
			}
		}

		return nil
	}

	return cmd
}

func (a *app) printDiscarded(pipeline string, counts replay.Discards, asJSON bool) error {
	if asJSON {
		return a.jsonLines().Encode(struct {
			Pipeline string `json:"pipeline"`
			replay.Discards
		}{pipeline, counts})
	}

	_, err := fmt.Fprintf(a.stdout, "pipeline %s: %d discarded, %d already replayed or discarded\n",
		pipeline, counts.Discarded, counts.AlreadySettled)

	return err
}
