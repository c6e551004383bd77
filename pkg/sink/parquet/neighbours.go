package parquet

import (
	"context"
	"strings"

	"github.com/sinkd/sinkd/internal/lake"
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

// isInOtherTable reports whether a file lies in a folder that has columns of its own, as that of a route has.
// It keeps its answers in known.
func (t *folder) isInOtherTable(ctx context.Context, path string, known map[string]bool) (bool, error) {
	dir, _, isBelow := strings.Cut(path, "/")
	if !isBelow || strings.Contains(dir, "=") {
		return false, nil
	}

	if _, asked := known[dir]; !asked {
		schemas, err := t.list(ctx, storage.Join(dir, lake.SchemaDir), storage.Shallow)
		if err != nil {
			return false, err
		}

		known[dir] = len(schemas) > 0
	}

	return known[dir], nil
}
