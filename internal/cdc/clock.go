package cdc

import (
	"encoding/binary"
	"math"
	"time"

	"github.com/sinkd/sinkd/pkg/batch"
)

// The terms of a version. They are stored data, and can never change.
const (
	epochMillis  = 1288834974657
	counterBits  = 22
	futureMillis = int64(time.Hour / time.Millisecond)
)

// HighestVersion is the highest version that leaves room for all later changes.
const HighestVersion uint64 = math.MaxUint64 - 1<<48

// NextVersion returns the version of the record that follows previous in its partition.
// Both times are in Unix milliseconds.
func NextVersion(previous uint64, timestamp, now int64) uint64 {
	if timestamp < epochMillis || timestamp > now+futureMillis {
		return previous + 1
	}

	return max(previous+1, uint64(timestamp-epochMillis)<<counterBits)
}

// SetVersion gives a decoded row its version, which decoding cannot know.
func SetVersion(b *batch.Batch, row int, version uint64) {
	binary.LittleEndian.PutUint64(b.Columns[b.Changes.Version].Data[8*row:], version)
}
