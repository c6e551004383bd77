// Package check finds out what would stop a configuration from running, and changes nothing.
package check

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/internal/decode"
	"github.com/sinkd/sinkd/internal/destination"
	"github.com/sinkd/sinkd/internal/destination/feature"
	"github.com/sinkd/sinkd/internal/kafka"
	"github.com/sinkd/sinkd/internal/kafka/consumer"
	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/internal/kafka/registry"
	"github.com/sinkd/sinkd/internal/shape"
)

// Options bound the work of a check.
type Options struct {
	// Sample is about how many records are decoded for each table.
	Sample int
	// Timeout is how long a server may take over one step.
	Timeout time.Duration
	// Strict makes a warning fail the check.
	Strict bool
}

// tablesAtOnce is within the connections that a ClickHouse sink has.
const tablesAtOnce = 6

type checker struct {
	Options
	config *config.Config
	// cluster is nil if Kafka did not answer. That is said once, and what depends on it is left out.
	cluster      *consumer.Cluster
	registryDown bool
}

// Run checks every pipeline. Its errors are those of the configuration.
func Run(ctx context.Context, cfg *config.Config, options Options) (*Report, error) {
	cluster, err := kafka.NewCluster(cfg.Kafka)
	if err != nil {
		return nil, err
	}
	defer cluster.Close()

	c, report := &checker{Options: options, config: cfg}, new(Report)

	brokers := strings.Join(cfg.Kafka.Brokers, ", ")
	if err := c.within(ctx, "kafka.brokers", cluster.Ping); err != nil {
		report.Findings.add(feature.Failed, "Kafka at %s: %v", brokers, kafka.Explain(err))
	} else {
		c.cluster = cluster
		report.Findings.add(feature.OK, "Kafka answers at %s", brokers)
	}

	if err := c.checkRegistry(ctx, &report.Findings); err != nil {
		return nil, err
	}

	for _, entry := range cfg.Pipelines {
		p, err := c.checkPipeline(ctx, entry)
		if err != nil {
			return nil, fmt.Errorf("pipeline %s: %w", entry.Name, err)
		}

		report.Pipelines = append(report.Pipelines, p)
	}

	report.OK = report.Count(feature.Failed) == 0 && (!options.Strict || report.Count(feature.Warning) == 0)

	return report, nil
}

// within runs one step against the server that a key names.
func (c *checker) within(ctx context.Context, key string, step func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()

	err := step(ctx)
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return fmt.Errorf("no answer within %s; check %s and any firewall on the way, or raise --timeout", c.Timeout, key)
	}

	return err
}

// askKafka runs one step against Kafka, and notes its failure.
func (c *checker) askKafka(ctx context.Context, found *Findings, step func(context.Context) error) (ok bool) {
	err := c.within(ctx, "the brokers' advertised.listeners", step)
	if err != nil {
		found.add(feature.Failed, "%v", kafka.Explain(err))
	}

	return err == nil
}

func (c *checker) checkRegistry(ctx context.Context, found *Findings) error {
	if c.config.SchemaRegistry == nil {
		return nil
	}

	client, err := registry.New(*c.config.SchemaRegistry)
	if err != nil {
		return err
	}
	defer client.Close()

	switch err := c.within(ctx, "schema_registry.url", client.Ping); {
	case err == nil:
		found.add(feature.OK, "the schema registry answers")
	case slices.ContainsFunc(c.config.Pipelines, config.Pipeline.UsesRegistry):
		c.registryDown = true
		found.add(feature.Failed, "%v", err)
	default:
		found.add(feature.Warning, "no pipeline needs it, but %v", err)
	}

	return nil
}

// pipelineCheck is what the checks of one pipeline's tables share.
type pipelineCheck struct {
	*checker
	cfg         config.Pipeline
	router      *config.Router
	codec       *decode.Codec
	destination destination.Destination
	extents     []extent
}

func (c *checker) checkPipeline(ctx context.Context, cfg config.Pipeline) (_ *Pipeline, err error) {
	p, report := &pipelineCheck{checker: c, cfg: cfg}, &Pipeline{Name: cfg.Name, Findings: Findings{}, Tables: []*TableReport{}}
	if p.router, err = cfg.Router(); err != nil {
		return nil, err
	}

	if p.codec, err = decode.NewCodec(cfg, c.config.SchemaRegistry); err != nil {
		return nil, err
	}

	var survey *shape.Survey
	if p.codec.Shaping != nil {
		survey = p.codec.Shaping.StartSurvey()
	}

	if p.destination, err = destination.Open(cfg, zap.NewNop()); err != nil {
		return nil, err
	}

	defer p.destination.Close()

	for _, warning := range cfg.Warnings() {
		report.Findings.add(feature.Warning, "%s", warning)
	}

	topics := cfg.Topics
	if c.cluster != nil {
		partitions := p.checkTopics(ctx, &report.Findings)
		p.checkGroup(ctx, &report.Findings, partitions)
		p.checkDeadLetters(ctx, &report.Findings, records.Topics(partitions))

		if cfg.TopicPattern != "" {
			topics = records.Topics(partitions)
		}
	}

	var group errgroup.Group
	group.SetLimit(tablesAtOnce)

	for _, topics := range destination.Tables(p.destination, topics) {
		table := &TableReport{Name: p.destination.Name(topics[0]), Topics: topics, Statements: []string{}}
		report.Tables = append(report.Tables, table)
		group.Go(func() error {
			p.checkTable(ctx, table)
			return nil
		})
	}

	err = group.Wait()
	noteIdleSettings(report)

	if survey != nil {
		for _, text := range survey.Unmatched(cfg.Schema.Exclude) {
			report.Findings.add(feature.Warning, "%s", text)
		}
	}

	return report, err
}
