package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/internal/kafka"
	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/internal/pipeline/skip"
)

func (a *app) skipCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "skip --topic TOPIC --partition N --offset N",
		Short: "Let a pipeline pass one record that blocks it",
		Long: "Let a pipeline pass one record that blocks it. The record is then neither delivered nor kept as a dead letter.\n" +
			"A running pipeline acts within seconds. A record that does not block is delivered as usual.",
		Example: `  sinkd skip --pipeline orders --topic orders --partition 3 --offset 1042 --reason "test data"`,
	}

	flags, asJSON := addConfigFlags(cmd), addJSONFlag(cmd)
	var p records.Partition
	var request skip.Request
	cmd.Flags().StringVar(&p.Topic, "topic", "", "the record's `TOPIC`")
	cmd.Flags().Int32Var(&p.Index, "partition", 0, "the record's partition")
	cmd.Flags().Int64Var(&request.Offset, "offset", 0, "the record's offset")
	cmd.Flags().StringVar(&request.Reason, "reason", "", "`TEXT` to keep with the request, and to log")
	requireFlags(cmd, "topic", "partition", "offset")

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		cfg, err := flags.load()
		if err != nil {
			return err
		}

		if len(request.Reason) > skip.MaxReasonBytes {
			return withStatus(exitUsage, fmt.Errorf("--reason may have at most %d bytes", skip.MaxReasonBytes))
		}

		pipeline, err := onlyReader(cfg.Pipelines, p.Topic)
		if err != nil {
			return withStatus(exitUsage, err)
		}

		cluster, err := openCluster(cfg.Kafka)
		if err != nil {
			return err
		}
		defer cluster.Close()

		note := operatorNote(request.Reason)
		request.At, request.By = note.At, note.By

		request, err = skip.Add(cmd.Context(), cluster, pipeline.Group, p, request)
		if errors.Is(err, skip.ErrNotWaiting) {
			return withStatus(exitUsage, err)
		}

		if err != nil {
			return kafka.Explain(err)
		}

		if *asJSON {
			return a.jsonLines().Encode(struct {
				Pipeline  string `json:"pipeline"`
				Topic     string `json:"topic"`
				Partition int32  `json:"partition"`
				skip.Request
			}{pipeline.Name, p.Topic, p.Index, request})
		}

		_, err = fmt.Fprintf(a.stdout, "pipeline %s will skip %s offset %d if that record blocks it\n", pipeline.Name, p, request.Offset)

		return err
	}

	return cmd
}

// onlyReader returns the one pipeline that reads a topic.
func onlyReader(pipelines []config.Pipeline, topic string) (reader config.Pipeline, err error) {
	var names []string
	for _, pipeline := range pipelines {
		router, err := pipeline.Router()
		if err != nil {
			return reader, err
		}

		if router.Matches(topic) {
			reader = pipeline
			names = append(names, pipeline.Name)
		}
	}

	switch len(names) {
	case 0:
		err = fmt.Errorf("no pipeline chosen reads the topic %q", topic)
	case 1:
	default:
		err = fmt.Errorf("the pipelines %s all read %s; choose one with --pipeline", strings.Join(names, ", "), topic)
	}

	return reader, err
}
