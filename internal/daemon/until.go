package daemon

import (
	"context"

	"go.uber.org/zap"

	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/internal/kafka/records"
)

// RunUntil runs a configuration's one pipeline, even if it is paused, until its group has reached some offsets.
// It has then left the group.
func RunUntil(drain, abort context.Context, cfg config.Config, goal map[records.Partition]int64, log *zap.Logger) error {
	pipeline := cfg.Pipelines[0]
	pipeline.Paused = false
	cfg.Pipelines = []config.Pipeline{pipeline}

	// A static member would stay in the group.
	cfg.Kafka.InstanceID = ""

	d, err := New(&cfg, Options{UntilCaughtUp: true, goal: goal, Log: log})
	if err != nil {
		return err
	}
	defer d.Close()

	return d.Run(drain, abort)
}
