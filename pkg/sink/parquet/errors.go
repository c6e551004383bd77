package parquet

import (
	"errors"
	"fmt"

	"github.com/sinkd/sinkd/internal/lake"
	"github.com/sinkd/sinkd/internal/storage"
	"github.com/sinkd/sinkd/pkg/sink"
)

func classify(err error) error { return lake.Classify(err, "parquet.url") }

// unreadable reports a file of sinkd's own that cannot be decoded.
func (t *folder) unreadable(name string, err error, remedy string) error {
	if errors.Is(err, lake.ErrNewerFormat) {
		remedy = "upgrade sinkd"
	}

	return &sink.BlockedError{Reason: "bad_metadata", Remedy: remedy, Err: fmt.Errorf("read %s: %w", storage.FileURL(t.store, name), err)}
}
