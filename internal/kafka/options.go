// Package kafka turns the configuration into franz-go's options, and its errors into advice.
package kafka

import (
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sinkd/sinkd/internal/config"
)

// Options returns what every client needs to connect: brokers, TLS and SASL. It contacts nothing.
// Secret files and the client's certificate are read again for each new connection.
func Options(cfg config.Kafka) ([]kgo.Opt, error) {
	opts := []kgo.Opt{kgo.SeedBrokers(cfg.Brokers...), kgo.DisableClientMetrics()}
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
