package storage

import (
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

// Workers is how many calls at once hide the latency of a store from work on many files.
const Workers = 8

// ForEach calls do for each item, on up to workers goroutines. It stops at the first error,
// once the calls under way have returned.
func ForEach[T any](items []T, workers int, do func(T) error) error {
	switch len(items) {
	case 0:
		return nil
	case 1:
		return do(items[0])
	}

	var group errgroup.Group
	var next atomic.Int64
	for range min(workers, len(items)) {
		group.Go(func() error {
			for i := int(next.Add(1)) - 1; i < len(items); i = int(next.Add(1)) - 1 {
				if err := do(items[i]); err != nil {
					next.Store(int64(len(items)))
					return err
				}
			}

			return nil
		})
	}

	return group.Wait()
}
