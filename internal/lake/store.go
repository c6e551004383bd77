package lake

import (
	"cmp"
	"errors"

	"github.com/sinkd/sinkd/internal/storage"
	"github.com/sinkd/sinkd/pkg/metrics"
	"github.com/sinkd/sinkd/pkg/sink"
)

// Metered returns a view of the store that counts its operations as the named table's. instruments may be nil.
func Metered(store storage.Store, instruments *metrics.Pipeline, table string) storage.Store {
	if instruments == nil {
		return store
	}

	series := instruments.Table(table)
	for op := range storage.NumOps {
		for kind := range storage.NumKinds {
			series.StartStorage(op.String(), kind.String())
		}
	}

	return storage.Meter(store, func(e storage.Event) {
		series.Storage(e.Op.String(), e.Kind.String(), e.Bytes, e.Elapsed)
	})
}

// Classify marks the failures of a store that waiting cannot mend. setting names what gives the table its path.
func Classify(err error, setting string) error {
	var blocked sink.BlockedError
	switch {
	case err == nil:
		return nil
	case storage.IsDenied(err):
		blocked = sink.BlockedError{Reason: "access_denied", Remedy: "let sinkd list, read, write and delete under the table's URL"}
	case errors.Is(err, storage.ErrBadName):
		blocked = sink.BlockedError{Reason: "bad_path", Remedy: "shorten or simplify " + setting}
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
