package decode

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/sinkd/sinkd/internal/cdc"
)

// Lineage reads what the source has done by now to the table that some topics go to, if they hold change data.
func (c *Codec) Lineage(ctx context.Context, kafka cdc.Kafka, topics []string) (cdc.Lineage, error) {
	if c.History == nil {
		return cdc.Lineage{}, nil
	}

	// A topic of heartbeats or transactions can share a table with that of its rows, and has the shorter name.
	longest := slices.MaxFunc(topics, func(a, b string) int { return cmp.Compare(len(a), len(b)) })
	return c.History.Lineage(ctx, kafka, longest, time.Now())
}
