// Package scaffold writes a first configuration for a topic, from a sample of its records.
package scaffold

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/internal/kafka"
	"github.com/sinkd/sinkd/internal/kafka/consumer"
	"github.com/sinkd/sinkd/internal/kafka/records"
)

// Options are values for the configuration, written as they are given: they may hold ${VARIABLES}.
type Options struct {
	Topic   string
	Brokers []string

	TLS                       bool
	CAFile, CertFile, KeyFile string

	Mechanism, Username, Password, PasswordFile string

	Registry string
	// DSN and URL are the sink. With neither, files go to a folder.
	DSN, URL string
}

const (
	sampleSize  = 1000
	sampleBytes = 64 << 20
	timeout     = 30 * time.Second
)

// Draft is a configuration.
type Draft struct {
	Text string
	// Summary says what was sampled.
	Summary string
	// Secret is set if Text holds a password.
	Secret bool
}

// Write samples the topic. A mistake in the options is a *config.Error.
func Write(ctx context.Context, options Options) (Draft, error) {
	if options.DSN == "" && options.URL == "" {
		options.URL = filepath.Join("lake", options.Topic)
	}

	// The file must mean the same wherever it is kept and run.
	for _, path := range []*string{&options.CAFile, &options.CertFile, &options.KeyFile, &options.PasswordFile, &options.URL} {
		if absolute, err := filepath.Abs(*path); err == nil && *path != "" && !strings.Contains(*path, ":/") && !strings.HasPrefix(*path, "$") {
			*path = absolute
		}
	}

	cfg, err := load(render(options, findings{format: config.FormatJSON}))
	if err != nil {
		return Draft{}, err
	}

	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	values, err := sample(ctx, cfg.Kafka, cfg.Pipelines[0].Topics[0])
	if errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("Kafka did not answer within %s; check --brokers, and the brokers' advertised.listeners", timeout)
	}

	if err != nil {
		return Draft{}, kafka.Explain(err)
	}

	found, err := examine(ctx, values, cfg.SchemaRegistry)
	if err != nil {
		return Draft{}, fmt.Errorf("topic %s: %w", options.Topic, err)
	}

	draft := Draft{Text: render(options, found), Summary: found.summary(), Secret: options.holdSecret()}
	_, err = load(draft.Text)

	return draft, err
}

func (o Options) holdSecret() bool {
	return o.Password != "" || config.Redact(o.DSN) != o.DSN || config.Redact(o.Registry) != o.Registry || config.Redact(o.URL) != o.URL
}

// load leaves out line numbers, as the user has no such file yet.
func load(text string) (*config.Config, error) {
	cfg, err := config.Parse([]byte(text), "the flags")
	if mistakes, ok := errors.AsType[*config.Error](err); ok {
		for i := range mistakes.Problems {
			mistakes.Problems[i].Line = 0
		}
	}

	return cfg, err
}

// sample returns the oldest and the newest values of each partition.
func sample(ctx context.Context, cfg config.Kafka, topic string) (values [][]byte, err error) {
	client, err := kafka.Options(cfg)
	if err != nil {
		return nil, err
	}

	cluster, err := consumer.NewCluster(client)
	if err != nil {
		return nil, err
	}
	defer cluster.Close()

	partitions, unreadable, err := cluster.Partitions(ctx, []string{topic}, nil)
	if err = errors.Join(err, unreadable[topic]); err != nil {
		return nil, err
	}

	starts, err := cluster.Edges(ctx, partitions, consumer.Start)
	if err != nil {
		return nil, err
	}

	ends, err := cluster.Edges(ctx, partitions, consumer.End)
	if err != nil {
		return nil, err
	}

	size := 0
	keep := func(segment records.Segment) error {
		return segment.Each(func(r *records.Record) bool {
			if r.Value != nil && size < sampleBytes {
				values, size = append(values, r.Clone().Value), size+len(r.Value)
			}

			return true
		})
	}

	for _, p := range partitions {
		if len(values) >= sampleSize || size >= sampleBytes {
			break
		}

		each := int64(max(sampleSize/len(partitions)/2, 25))
		head := min(starts[p]+each, ends[p])
		if err := cluster.Read(ctx, p, starts[p], head, keep); err != nil {
			return nil, err
		}

		if err := cluster.Read(ctx, p, max(ends[p]-each, head), ends[p], keep); err != nil {
			return nil, err
		}
	}

	return values, nil
}
