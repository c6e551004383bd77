// Package maintain does the upkeep of every table that needs any, once.
package maintain

import (
	"context"
	"errors"
	"fmt"
	"io"

	"go.uber.org/zap"

	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/internal/destination"
	"github.com/sinkd/sinkd/internal/destination/feature"
	"github.com/sinkd/sinkd/internal/kafka"
	"github.com/sinkd/sinkd/internal/kafka/consumer"
	"github.com/sinkd/sinkd/internal/kafka/records"
)

// Run prints a line for each table. A table that fails does not stop the others.
func Run(ctx context.Context, cfg *config.Config, log *zap.Logger, out io.Writer) error {
	var errs []error

	found := false
	for _, pipeline := range cfg.Pipelines {
		if !pipeline.NeedsMaintenance() {
			continue
		}

		found = true

		if err := maintainPipeline(ctx, cfg.Kafka, pipeline, log, out); err != nil {
			errs = append(errs, fmt.Errorf("pipeline %s: %w", pipeline.Name, err))
		}
	}

	if !found {
		return errors.New("no pipeline writes Iceberg tables, and only those need maintenance")
	}

	return errors.Join(errs...)
}

func maintainPipeline(ctx context.Context, brokers config.Kafka, pipeline config.Pipeline, log *zap.Logger, out io.Writer) error {
	topics, err := topicsOf(ctx, brokers, pipeline)
	if err != nil {
		return err
	}

	tables, err := destination.Open(pipeline, nil, log)
	if err != nil {
		return err
	}
	defer tables.Close()

	var errs []error
	for _, shared := range destination.Tables(tables, topics) {
		name := tables.Name(shared[0])

		done, err := maintainTable(ctx, tables, shared[0])
		if err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", name, err))
			continue
		}

		fmt.Fprintf(out, "%s: %s\n", name, done)
	}

	return errors.Join(errs...)
}

func maintainTable(ctx context.Context, tables destination.Destination, topic string) (feature.Maintained, error) {
	table, err := tables.Open(topic)
	if err != nil {
		return feature.Maintained{}, err
	}

	maintainer, ok := table.(feature.Maintainer)
	if !ok {
		return feature.Maintained{Skipped: "it needs no maintenance"}, nil
	}

	return maintainer.Maintain(ctx)
}

// topicsOf asks Kafka only for a pattern's topics.
func topicsOf(ctx context.Context, brokers config.Kafka, pipeline config.Pipeline) ([]string, error) {
	if pipeline.TopicPattern == "" {
		return pipeline.Topics, nil
	}

	router, err := pipeline.Router()
	if err != nil {
		return nil, err
	}

	options, err := kafka.Options(brokers)
	if err != nil {
		return nil, err
	}

	cluster, err := consumer.NewCluster(options)
	if err != nil {
		return nil, err
	}
	defer cluster.Close()

	partitions, _, err := cluster.Partitions(ctx, nil, router.Matches)
	if err != nil {
		return nil, kafka.Explain(err)
	}

	return records.Topics(partitions), nil
}
