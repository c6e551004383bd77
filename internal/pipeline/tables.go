package pipeline

import (
	"context"

	"github.com/sinkd/sinkd/internal/decode"
	"github.com/sinkd/sinkd/internal/deliver"
	"github.com/sinkd/sinkd/internal/kafka/records"
)

// prepareTables describes every table that the lane may have written to. No unit may be open.
func (f *filler) prepareTables(ctx context.Context) error {
	f.tables.ReadFrom(f.member, append(records.Topics(f.partitions), f.topic))

	if _, err := f.tables.Open(ctx, decode.DefaultRoute); err != nil {
		return &stageError{"describe", err}
	}

	return f.tables.Prepare(ctx)
}

// defaultTable is the one that change data goes to, as that is never routed.
func (l *lane) defaultTable() *deliver.Session { return l.tables.Session(decode.DefaultRoute) }
