// Package maintain does the upkeep of every table that needs any, once.
package maintain

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"go.uber.org/zap"

	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/internal/destination"
	"github.com/sinkd/sinkd/internal/destination/feature"
	"github.com/sinkd/sinkd/internal/kafka"
	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/internal/shape"
	"github.com/sinkd/sinkd/pkg/sink"
)

// Run prints a line for each table. A table that fails does not stop the others.
func Run(ctx context.Context, cfg *config.Config, budget feature.Budget, log *zap.Logger, out io.Writer) error {
	var errs []error

	found := false
	for _, pipeline := range cfg.Pipelines {
		if !pipeline.NeedsMaintenance() {
			continue
		}

		found = true

		if err := maintainPipeline(ctx, cfg.Kafka, pipeline, budget, log, out); err != nil {
			errs = append(errs, fmt.Errorf("pipeline %s: %w", pipeline.Name, err))
		}
	}

	if !found {
		return errors.New("no pipeline writes Iceberg tables, and only those need maintenance")
	}

	return errors.Join(errs...)
}

func maintainPipeline(
	ctx context.Context, brokers config.Kafka, pipeline config.Pipeline, budget feature.Budget, log *zap.Logger, out io.Writer,
) error {
	topics, err := topicsOf(ctx, brokers, pipeline)
	if err != nil {
		return err
	}

	tables, err := destination.OpenMaintained(pipeline, budget, nil, log)
	if err != nil {
		return err
	}
	defer tables.Close()

	found, err := findTables(ctx, tables, pipeline, topics)
	errs := []error{err}

	for _, name := range slices.Sorted(maps.Keys(found)) {
		done, err := maintainTable(ctx, found[name])
		if err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", name, err))
			continue
		}

		fmt.Fprintf(out, "%s: %s\n", name, done)
	}

	return errors.Join(errs...)
}

// findTables returns, by name, all that it can open.
func findTables(ctx context.Context, d destination.Destination, pipeline config.Pipeline, topics []string) (map[string]sink.Table, error) {
	found := map[string]sink.Table{}

	var errs []error

	for _, shared := range destination.Tables(d, topics) {
		topic := shared[0]

		table, err := d.Open(topic)
		if err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", d.Name(topic), err))
			continue
		}

		found[d.Name(topic)] = table

		if router, ok := d.(feature.Router); ok {
			errs = append(errs, findRouted(ctx, router, pipeline, topic, found))
		}
	}

	return found, errors.Join(errs...)
}

func findRouted(ctx context.Context, router feature.Router, pipeline config.Pipeline, topic string, found map[string]sink.Table) error {
	program, err := shape.Compile(pipeline, nil)
	if err != nil {
		return err
	}

	names, err := router.Routes(ctx, topic)
	if err != nil {
		return err
	}

	for _, name := range names {
		if !program.Lists(name) && !program.MayDerive(name) {
			continue
		}

		table, err := router.OpenRoute(topic, name)
		if err != nil {
			return err
		}

		// A name that table_from could give may well be that of somebody else's table.
		described, err := table.Describe(ctx)
		if program.Lists(name) || err == nil && described.Managed {
			found[router.RoutedName(topic, name)] = table
		}
	}

	return nil
}

func maintainTable(ctx context.Context, table sink.Table) (feature.Maintained, error) {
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

	cluster, err := kafka.NewCluster(brokers)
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
