package parquet

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/sinkd/sinkd/internal/lake"
	"github.com/sinkd/sinkd/internal/storage"
	"github.com/sinkd/sinkd/pkg/sink"
)

// classify marks the failures of a store that waiting cannot mend.
func classify(err error) error {
	var blocked sink.BlockedError
	switch {
	case err == nil:
		return nil
	case storage.IsDenied(err):
		blocked = sink.BlockedError{Reason: "access_denied", Remedy: "let sinkd list, read, write and delete under the table's URL"}
	case errors.Is(err, storage.ErrBadName):
		blocked = sink.BlockedError{Reason: "bad_path", Remedy: "shorten or simplify parquet.url"}
	default:
		return err
	}

	if _, already := errors.AsType[*sink.BlockedError](err); already {
		return err
	}

	blocked.Err = err
	if cause, ok := errors.AsType[*storage.Error](err); ok {
		// The remedy is said once, and the store's is the more exact.
		bare := *cause
		bare.Remedy, blocked.Remedy, blocked.Err = "", cmp.Or(cause.Remedy, blocked.Remedy), &bare
	}

	return &blocked
}

// unreadable reports a file of sinkd's own that cannot be decoded.
func (t *folder) unreadable(name string, err error, remedy string) error {
	if errors.Is(err, lake.ErrNewerFormat) {
		remedy = "upgrade sinkd"
	}

	return &sink.BlockedError{Reason: "bad_metadata", Remedy: remedy, Err: fmt.Errorf("read %s: %w", storage.FileURL(t.store, name), err)}
}
