package feature

import (
	"context"

	"github.com/sinkd/sinkd/pkg/sink"
)

// RowRemover is a table from which rows can be removed by their position in Kafka.
type RowRemover interface {
	// CountRemovable changes nothing. It fails, with the reason, unless removing the rows would leave all as if they had never come.
	CountRemovable(ctx context.Context, rows Selection) (int64, error)
	// RemoveRows returns once no reader sees the rows. It may be repeated.
	RemoveRows(ctx context.Context, rows Selection) error
}

// Selection is the rows of some spans.
type Selection []TimedSpan

// TimedSpan is a span of the records that Kafka holds now.
type TimedSpan struct {
	sink.Span
	// Oldest is their earliest timestamp, in Unix milliseconds. An older row is from an earlier topic of the same name.
	Oldest int64
}
