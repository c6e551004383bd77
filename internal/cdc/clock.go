package cdc

import (
	"context"
	"encoding/binary"
	"fmt"
	"math"
	"time"

	"github.com/sinkd/sinkd/internal/cdc/mirror"
	"github.com/sinkd/sinkd/internal/kafka/deadletter"
	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/internal/pipeline/ledger"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/sink"
)

// The terms of a version. They are stored data, and can never change.
const (
	epochMillis  = 1288834974657
	counterBits  = 22
	futureMillis = int64(time.Hour / time.Millisecond)
)

// maxVersion is the highest version that leaves room for all later changes.
const maxVersion uint64 = math.MaxUint64 - 1<<48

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

// Clocks has each partition's last version.
type Clocks map[records.Partition]uint64

// Recover finds in the table the last version of each partition whose clock is 0, because its commit metadata is lost.
func (c Clocks) Recover(ctx context.Context, table sink.Table, target *Target) error {
	reader, canRead := table.(mirror.VersionReader)

	column := target.VersionColumn()

	if !canRead || column == "" {
		return nil
	}

	byTopic := map[string]map[int32]uint64{}
	for p, version := range c {
		if version != 0 {
			continue
		}

		if byTopic[p.Topic] == nil {
			stored, err := reader.LastVersions(ctx, column, p.Topic)
			if err != nil {
				return err
			}

			byTopic[p.Topic] = stored
		}

		c[p] = max(byTopic[p.Topic][p.Index], byTopic[p.Topic][-1])
		if c[p] > maxVersion {
			return &sink.BlockedError{
				Reason: "version", Err: fmt.Errorf("its max(%s) is %d, and no later change could get above that", column, c[p]),
				Remedy: "copy its FINAL rows into a new table with a low version, or drop it and take a new snapshot",
			}
		}
	}

	return nil
}

// Stamp gives versions to rows and dead letters of one partition, in the order of their offsets.
// It notes in the span's clock what a rebuild needs to give the same.
func (c Clocks) Stamp(p records.Partition, span *ledger.Clock, now time.Time, rows batch.Rows, letters []deadletter.Letter) {
	version := c[p]
	if span.Now == 0 {
		span.From, span.Now = version, now.UnixMilli()
	}

	for i := rows.From; i < rows.To || len(letters) > 0; {
		if len(letters) > 0 && (i == rows.To || letters[0].Record.Offset < rows.Batch.Offsets[i]) {
			version = NextVersion(version, letters[0].Record.Timestamp, span.Now)
			letters[0].Version = version
			letters = letters[1:]
		} else {
			version = NextVersion(version, rows.Batch.Timestamps[i], span.Now)
			SetVersion(rows.Batch, i, version)
			i++
		}
	}

	span.To, c[p] = version, version
}
