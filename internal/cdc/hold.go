package cdc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/sinkd/sinkd/internal/cdc/mirror"
	"github.com/sinkd/sinkd/internal/kafka/consumer"
	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/pkg/sink"
)

// A change that leaves a value unchanged takes it from the change before. After a change of key, or
// of the number of partitions, that one is in another partition. If it may not have been delivered,
// the unit is given up before its intent, and the partition is held at that row while the others go on.

const (
	// moveDelay is how much later than a key change's insert its delete may reach Kafka.
	moveDelay = 10 * time.Second
	// maxHold is how long a hold lasts, with the other partitions standing still, before it needs an operator.
	maxHold = time.Minute
	// NotHeld is the Limit of a partition that may be read to its end.
	NotHeld = math.MaxInt64
	// caughtUp is the horizon of a partition with nothing left to deliver.
	caughtUp = math.MaxInt64
)

// Horizons has, for each partition, the timestamp of its first record that is still to be delivered.
type Horizons map[records.Partition]int64

// ReadHorizons looks at all partitions of some topics, whoever owns them. Of what each holds, pending picks the part to be delivered.
func ReadHorizons(ctx context.Context, kafka Kafka, topics []string, pending func(held Extent) Extent) (Horizons, error) {
	horizons := Horizons{}

	for _, topic := range topics {
		extents, err := ReadExtents(ctx, kafka, topic)
		if err != nil {
			return nil, err
		}

		for _, held := range extents {
			if horizons[held.Partition], err = firstTimestamp(ctx, kafka, pending(held)); err != nil {
				return nil, err
			}
		}
	}

	return horizons, nil
}

// Extent is the offsets [From, To) of a partition.
type Extent struct {
	Partition records.Partition
	From, To  int64
}

// ReadExtents returns what each partition of a topic holds. The topic must exist.
func ReadExtents(ctx context.Context, kafka Kafka, topic string) ([]Extent, error) {
	partitions, unreadable, err := kafka.Partitions(ctx, []string{topic}, nil)
	if err != nil || unreadable[topic] != nil {
		return nil, cmp.Or(err, unreadable[topic])
	}

	starts, ends, err := consumer.Bounds(ctx, kafka, partitions)
	if err != nil {
		return nil, err
	}

	var extents []Extent
	for _, p := range partitions {
		extents = append(extents, Extent{Partition: p, From: starts[p], To: ends[p]})
	}

	return extents, nil
}

var errFound = errors.New("found")

func firstTimestamp(ctx context.Context, kafka Kafka, within Extent) (int64, error) {
	first := int64(caughtUp)
	err := kafka.Read(ctx, within.Partition, within.From, within.To, func(segment records.Segment) error {
		err := segment.Each(func(r *records.Record) bool {
			first = r.Timestamp
			return false
		})
		if err == nil && first != caughtUp {
			return errFound
		}

		return err
	})

	if errors.Is(err, errFound) {
		return first, nil
	}

	return first, err
}

// earliestBesides returns the earliest horizon of the other partitions of p's topic.
func (hs Horizons) earliestBesides(p records.Partition) int64 {
	earliest := int64(caughtUp)
	for other, horizon := range hs {
		if other != p && other.Topic == p.Topic {
			earliest = min(earliest, horizon)
		}
	}

	return earliest
}

// mayPrecede reports whether another partition has a record to deliver that is older than a row.
func (hs Horizons) mayPrecede(p records.Partition, timestamp int64) bool {
	return hs.earliestBesides(p) < timestamp
}

// mayBringDelete reports whether another partition may yet bring the delete of a key change, which can be a little younger than its insert.
func (hs Horizons) mayBringDelete(p records.Partition, timestamp int64) bool {
	isRecent := time.Since(time.UnixMilli(timestamp)).Abs() < moveDelay

	for other, horizon := range hs {
		if other != p && other.Topic == p.Topic && (horizon < timestamp+moveDelay.Milliseconds() || horizon == caughtUp && isRecent) {
			return true
		}
	}

	return false
}

// Holds are those of one table's partitions. They are safe for concurrent use.
type Holds struct {
	mu   sync.Mutex
	last map[records.Partition]hold
}

// hold is where a partition last had to wait.
type hold struct {
	offset int64
	since  time.Time
	active bool
	// horizon is the earliest of the other partitions', and advanced when that last changed.
	horizon  int64
	advanced time.Time
}

// Place holds each partition at its first row that must wait, and reports whether there is one.
// It fails for a hold that has lasted too long.
func (h *Holds) Place(waits []mirror.Wait, horizons Horizons) (placed bool, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()

	if h.last == nil {
		h.last = map[records.Partition]hold{}
	}

	for p, offset := range h.firstToWait(waits, horizons) {
		current := h.last[p]
		if current.offset != offset || current.since.IsZero() {
			current = hold{offset: offset, since: time.Now()}
		}

		if horizon := horizons.earliestBesides(p); horizon != current.horizon || current.advanced.IsZero() {
			current.horizon, current.advanced = horizon, time.Now()
		}

		current.active = true
		h.last[p], placed = current, true

		if time.Since(current.advanced) > maxHold {
			err = &sink.BlockedError{
				Reason: "partition_order", Remedy: "see why the topic's other partitions lag",
				Err: fmt.Errorf("%s offset %d takes an unchanged value from a change that another partition has yet to deliver", p, offset),
			}
		}
	}

	return placed, err
}

func (h *Holds) firstToWait(waits []mirror.Wait, horizons Horizons) map[records.Partition]int64 {
	first := map[records.Partition]int64{}

	for _, w := range waits {
		p := records.Partition{Topic: w.Topic, Index: w.Partition}

		// Waiting only for older records cannot deadlock, so a key change falls back on that after a while.
		last := h.last[p]
		hasWaited := last.offset == w.Offset && !last.since.IsZero() && time.Since(last.since) >= moveDelay

		mustWait := horizons.mayPrecede(p, w.Timestamp) || w.Moved && !hasWaited && horizons.mayBringDelete(p, w.Timestamp)

		if offset, found := first[p]; mustWait && (!found || w.Offset < offset) {
			first[p] = w.Offset
		}
	}

	return first
}

// Limit returns the offset that a partition must not pass for now.
func (h *Holds) Limit(p records.Partition) int64 {
	h.mu.Lock()
	defer h.mu.Unlock()

	if current := h.last[p]; current.active {
		return current.offset
	}

	return NotHeld
}

// Release lets a partition try its row again.
func (h *Holds) Release(p records.Partition) {
	h.mu.Lock()
	defer h.mu.Unlock()

	if current, ok := h.last[p]; ok {
		current.active = false
		h.last[p] = current
	}
}
