package parquet

import (
	"context"

	"github.com/sinkd/sinkd/internal/storage"
)

// Neighbours implements feature.Neighbourhood.
func (t *folder) Neighbours(ctx context.Context) (names []string, _ error) {
	for entry, err := range t.store.List(ctx, "", storage.Shallow) {
		if err != nil {
			return nil, classify(err)
		}

		if entry.IsDir {
			names = append(names, entry.Path)
		}
	}

	return names, nil
}
