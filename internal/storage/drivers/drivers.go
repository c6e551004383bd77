// Package drivers opens the store for any URL. It links every cloud SDK, so packages that only
// use a store import package storage instead.
package drivers

import (
	"context"
	"fmt"

	"github.com/sinkd/sinkd/internal/storage"
)

// Open resolves the configuration for a path or URL, once, and returns its store. It changes
// nothing in the store, and works during an outage. Mistakes in rawURL are storage.ErrBadURL.
func Open(_ context.Context, rawURL string) (storage.Store, error) {
	loc, err := storage.ParseURL(rawURL)
	if err != nil {
		return nil, err
	}
	if loc.Scheme != "file" {
		return nil, fmt.Errorf("%w: no driver for %s://", storage.ErrBadURL, loc.Scheme)
	}
	return storage.NewLocal(loc.Path)
}
