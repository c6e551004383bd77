// Package kafka turns the configuration into franz-go's options, and its errors into advice.
package kafka

import (
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/internal/kafka/consumer"
)

// Options returns what every client needs to connect: brokers, TLS, SASL and how to fetch. It contacts nothing.
// Secret files and the client's certificate are read again for each new connection.
func Options(cfg config.Kafka) ([]kgo.Opt, error) {
	opts := []kgo.Opt{kgo.SeedBrokers(cfg.Brokers...), kgo.DisableClientMetrics()}
	opts = append(opts, fetchOptions(cfg)...)

	if cfg.ClientID != "" {
		opts = append(opts, kgo.ClientID(cfg.ClientID))
	}

	tlsConfig, err := cfg.TLS.Build()
	if err != nil {
		return nil, fmt.Errorf("kafka.%w", err)
	}

	if tlsConfig != nil {
		opts = append(opts, kgo.DialTLSConfig(tlsConfig))
	}

	if cfg.SASL != nil {
		mechanism, err := newMechanism(*cfg.SASL)
		if err != nil {
			return nil, fmt.Errorf("kafka.sasl: %w", err)
		}

		opts = append(opts, kgo.SASL(mechanism))
	}

	return opts, nil
}

// NewCluster returns the configured cluster, for reading outside a group. It contacts nothing.
func NewCluster(cfg config.Kafka) (*consumer.Cluster, error) {
	options, err := Options(cfg)
	if err != nil {
		return nil, err
	}

	return consumer.NewCluster(options)
}

func fetchOptions(cfg config.Kafka) []kgo.Opt {
	// A broker goes over max_bytes by the batch that it must send whole.
	const maxBatchBytes, maxAnswerBytes = 100 * config.MiB, 1024 * config.MiB

	return []kgo.Opt{
		kgo.BrokerMaxReadBytes(int32(min(cfg.Fetch.MaxBytes+maxBatchBytes, maxAnswerBytes))),
		consumer.WithFetching(consumer.Fetching{
			Rack: cfg.Rack, ReadUncommitted: cfg.Isolation == config.ReadUncommitted,
			MaxWait: cfg.Fetch.MaxWait, MaxBytes: int(min(cfg.Fetch.MaxBytes, maxAnswerBytes-maxBatchBytes)),
		}),
	}
}

// GroupOptions returns what a member of a consumer group needs on top of Options.
func GroupOptions(cfg config.Kafka) []kgo.Opt {
	var opts []kgo.Opt
	if cfg.SessionTimeout > 0 {
		// Members hear of a rebalance through the heartbeat, so a long session keeps a short one.
		heartbeat := min(cfg.SessionTimeout/6, 3*time.Second)
		opts = append(opts, kgo.SessionTimeout(cfg.SessionTimeout), kgo.HeartbeatInterval(heartbeat))
	}

	if cfg.InstanceID != "" {
		opts = append(opts, kgo.InstanceID(cfg.InstanceID))
	}

	return opts
}
