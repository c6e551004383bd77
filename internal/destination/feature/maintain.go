package feature

import (
	"context"
	"fmt"
)

// Maintainer is a table whose files and metadata sinkd keeps compact.
type Maintainer interface {
	// Maintain does all that there is to do, and changes no row. It is safe beside any other writer.
	Maintain(ctx context.Context) (Maintained, error)
}

// Budget is the process's memory for buffers, of which maintenance takes a part.
type Budget interface {
	Limit() int64
	// Reserve notes that bytes more, or fewer, are held. It never waits.
	Reserve(bytes int64)
}

// Maintained is what maintenance did to one table.
type Maintained struct {
	// Skipped, unless it is empty, says why the table was left alone.
	Skipped string
	// MergedFiles were replaced by WrittenFiles.
	MergedFiles, WrittenFiles int
	MergedManifests           int
	ExpiredSnapshots          int
	RemovedFiles              int
}

func (m Maintained) String() string {
	if m.Skipped != "" {
		return "skipped, as " + m.Skipped
	}

	return fmt.Sprintf("data files merged: %d into %d, manifests merged: %d, snapshots expired: %d, files removed: %d",
		m.MergedFiles, m.WrittenFiles, m.MergedManifests, m.ExpiredSnapshots, m.RemovedFiles)
}
