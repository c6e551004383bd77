// Package scaffold writes a first configuration: for a topic from a sample of its records, or from a Kafka Connect sink's.
package scaffold

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/sinkd/sinkd/internal/command/scaffold/design"
	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/internal/decode"
	"github.com/sinkd/sinkd/internal/destination"
	"github.com/sinkd/sinkd/internal/destination/feature"
	"github.com/sinkd/sinkd/internal/format"
	"github.com/sinkd/sinkd/internal/kafka"
)

// Options are values for the configuration, written as they are given: they may hold ${VARIABLES}.
type Options struct {
	Topic   string
	Brokers []string

	TLS                       bool
	CAFile, CertFile, KeyFile string

	Mechanism, Username, Password, PasswordFile string

	Registry string
	// One of DSN, URL and Catalog is the sink. With none, files go to a folder.
	DSN, URL, Catalog string
}

// timeout bounds all that is asked of one server.
const timeout = 60 * time.Second

// Draft is a configuration.
type Draft struct {
	Text string
	// Summary says what it was made from.
	Summary string
	// Notes are what the user must look at before running it.
	Notes []string
	// Secret is set if Text holds a password.
	Secret bool
}

// Write samples the topic, and designs its table. A mistake in the options is a *config.Error.
func Write(ctx context.Context, options Options) (Draft, error) {
	if options.DSN == "" && options.URL == "" && options.Catalog == "" {
		options.URL = filepath.Join("lake", options.Topic)
	}

	options.anchorPaths()

	cfg, err := load(render(options, &findings{format: config.FormatJSON}))
	if err != nil {
		return Draft{}, err
	}

	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	sampled, err := sample(ctx, cfg.Kafka, cfg.Pipelines[0].Topics[0])
	if err != nil {
		return Draft{}, explainKafka(err)
	}

	found, err := study(ctx, sampled, cfg)
	if err != nil {
		return Draft{}, fmt.Errorf("topic %s: %w", options.Topic, err)
	}

	found.sharded = hasShards(ctx, cfg.Pipelines[0], options.Topic)

	draft := Draft{Text: render(options, found), Summary: found.summary(), Secret: options.holdSecret()}
	_, err = load(draft.Text)

	return draft, err
}

func study(ctx context.Context, sampled []format.Origin, cfg *config.Config) (*findings, error) {
	found, err := examine(ctx, sampled, cfg.SchemaRegistry)
	if err != nil || found.debezium {
		return found, err
	}

	pipeline := cfg.Pipelines[0]
	pipeline.Format, pipeline.Split, pipeline.CSV = found.format, found.split, found.csv

	codec, err := decode.NewCodec(pipeline, cfg.SchemaRegistry)
	if err != nil {
		return nil, err
	}

	values, err := profile(ctx, sampled, codec, pipeline.Shapes())
	if err != nil {
		return nil, err
	}

	if found.format == config.FormatCSV {
		hasPoints := values.ReadCells(found.csv.Delimiter)
		if hasPoints && found.csv.Delimiter != "," {
			found.csv.DecimalMark = "."
		}
	}

	target := design.Lake
	if pipeline.ClickHouse != nil {
		target = design.ClickHouse
	}

	found.plan = values.Design(target)

	return found, nil
}

// hasShards is false for a server that cannot be asked, which need not be up yet. The check command says what it finds later.
func hasShards(ctx context.Context, pipeline config.Pipeline, topic string) bool {
	const maxWait = 5 * time.Second

	tables, err := destination.Open(pipeline, zap.NewNop())
	if err != nil {
		return false
	}
	defer tables.Close()

	table, err := tables.Open(topic)
	if err != nil {
		return false
	}

	finder, ok := table.(feature.ShardFinder)
	if !ok {
		return false
	}

	ctx, cancel := context.WithTimeout(ctx, maxWait)
	defer cancel()

	sharded, err := finder.HasShards(ctx)

	return sharded && err == nil
}

func explainKafka(err error) error {
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("Kafka did not answer within %s; check --brokers, and the brokers' advertised.listeners", timeout)
	}

	return kafka.Explain(err)
}

// anchorPaths makes the file mean the same wherever it is kept and run.
func (o *Options) anchorPaths() {
	for _, path := range []*string{&o.CAFile, &o.CertFile, &o.KeyFile, &o.PasswordFile, &o.URL, &o.Catalog} {
		if *path == "" || strings.Contains(*path, ":/") || strings.HasPrefix(*path, "$") {
			continue
		}

		if absolute, err := filepath.Abs(*path); err == nil {
			*path = absolute
		}
	}
}

func (o *Options) holdSecret() bool {
	hasSecret := func(address string) bool { return config.Redact(address) != address }
	return o.Password != "" || slices.ContainsFunc([]string{o.DSN, o.Registry, o.URL, o.Catalog}, hasSecret)
}

func load(text string) (*config.Config, error) {
	cfg, err := config.Parse([]byte(text), "the flags")
	return cfg, withoutLines(err)
}

// withoutLines leaves out line numbers, as the user has no such file yet.
func withoutLines(err error) error {
	if mistakes, ok := errors.AsType[*config.Error](err); ok {
		for i := range mistakes.Problems {
			mistakes.Problems[i].Line = 0
		}
	}

	return err
}
