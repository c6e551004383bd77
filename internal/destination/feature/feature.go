// Package feature declares what a sink's tables and units may offer besides sink.Table and sink.Unit.
// What they offer change data is declared in package mirror.
//
// These interfaces are internal so that they can change from one release to the next.
package feature

import (
	"context"

	"github.com/sinkd/sinkd/pkg/sink"
)

// Previewer is a table that is more than its columns once it has been created.
type Previewer interface {
	// Preview completes the description of a table that Apply would create with these columns. It contacts nothing.
	Preview(created sink.Description) sink.Description
}

// ShardFinder is a table that could be spread over shards.
type ShardFinder interface {
	// HasShards reports whether the servers that would hold the table, were it created now, form several shards.
	HasShards(ctx context.Context) (bool, error)
}
