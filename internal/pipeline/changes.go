package pipeline

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/sinkd/sinkd/internal/cdc"
	"github.com/sinkd/sinkd/internal/decode"
	"github.com/sinkd/sinkd/internal/kafka/consumer"
	"github.com/sinkd/sinkd/internal/kafka/deadletter"
	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/internal/pipeline/ledger"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/sink"
)

// This file has what change data adds to a lane: versions, and the source's schema changes.

const (
	// tendEvery is how often a run of change data looks at its holds.
	tendEvery = 500 * time.Millisecond
	// lineageLife is how long an idle table can be behind the source's ALTERs.
	lineageLife = 3 * time.Second
	// statementDelay is how long a row that looks renamed waits for the statement that says so.
	statementDelay = 10 * time.Second
)

func (l *lane) hasChangeData() bool { return l.pipeline.Codec.History != nil }

// lineage returns what the source has done to the table, as read after a moment.
func (l *lane) lineage(ctx context.Context, since time.Time) (cdc.Lineage, error) {
	if !l.hasChangeData() {
		return cdc.Lineage{}, nil
	}

	return l.pipeline.Codec.History.Lineage(ctx, l.kafka, l.dataTopic, since)
}

// serve tells the lane whose partitions it has. A topic of heartbeats or transactions can share a lane with a table's, and has the shorter name.
func (l *lane) serve(member Member, partitions []records.Partition) {
	l.kafka, l.dataTopic = member, l.topic
	for _, p := range partitions {
		if len(p.Topic) > len(l.dataTopic) {
			l.dataTopic = p.Topic
		}
	}

	if ch := l.pipeline.Config.ClickHouse; l.hasChangeData() && ch != nil && ch.Table == "" {
		l.warnOfNamesakes(partitions)
	}
}

// warnOfNamesakes tells of source tables that share a table only because their names end alike.
func (l *lane) warnOfNamesakes(partitions []records.Partition) {
	depth := strings.Count(l.dataTopic, ".")
	for _, p := range partitions {
		// Topics of heartbeats and the like have fewer segments than a table's.
		if p.Topic != l.dataTopic && depth >= 2 && strings.Count(p.Topic, ".") == depth {
			l.warnOnce("two source tables go to one table, where equal keys replace each other; put a capture in clickhouse.database or clickhouse.table",
				zap.String("topics", l.dataTopic+", "+p.Topic))
			return
		}
	}
}

// followSource brings the table up to the source's renames and drops. No unit may be open.
func (l *lane) followSource(ctx context.Context) error {
	for l.layout.Events != nil {
		changes := l.layout.Events.Pending()
		if changes == nil {
			for _, warning := range l.layout.Events.Warnings() {
				l.warnOnce("the table does not simply equal its source", zap.String("reason", warning))
			}

			break
		}

		if err := l.alter(ctx, changes); err != nil {
			return err
		}
	}

	return nil
}

// tend does what change data needs with no record to prompt it.
func (r *run) tend(ctx context.Context) error {
	if err := r.releaseHolds(ctx); err != nil {
		return err
	}

	lineage, err := r.lineage(ctx, time.Now().Add(-lineageLife))
	if err != nil || lineage.Equal(r.layout.Lineage) {
		return err
	}

	return r.barrier(ctx, nil)
}

// awaitStatement gives the schema-change topic, which has no order against the others, time to explain a new field.
func (r *run) awaitStatement(ctx context.Context) error {
	for deadline := time.Now().Add(statementDelay); time.Now().Before(deadline); {
		if lineage, err := r.lineage(ctx, time.Now()); err != nil || !lineage.Equal(r.layout.Lineage) {
			return err
		}

		select {
		case <-time.After(100 * time.Millisecond):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}

	r.log.Warn("a field is new and another is gone, and the schema-change topic does not say why; it is taken for a new column")
	return nil
}

// checkLineage fails if the source has altered the table since the unit's rows were decoded. Names can change hands with no trace in the rows.
func (c *courier) checkLineage(ctx context.Context, u *unit) error {
	since := time.Now()
	if !u.layout.Lineage.Known {
		since = since.Add(-lineageLife)
	}

	lineage, err := c.lineage(ctx, since)
	if err == nil && !lineage.Equal(u.layout.Lineage) {
		c.advanced.Store(true)
		return sink.ErrStale
	}

	return err
}

var errFound = errors.New("found")

// createForTruncate creates the table from any row in the topic, since a truncate must be
// remembered for rows that lag. If the topic has none, there is nothing to remove.
func (r *run) createForTruncate(ctx context.Context, at position) error {
	if err := r.barrier(ctx, nil); err != nil || r.layout.Exists {
		return err
	}

	partitions, starts, ends, err := r.extent(ctx, r.member, at.partition.Topic)
	if err != nil {
		return err
	}

	for _, p := range partitions {
		var found *decode.Result
		err := r.member.Read(ctx, p, starts[p], ends[p], func(segment records.Segment) error {
			found = r.pipeline.decode(ctx, r.layout, segment, decode.Options{}, func() bool { return true })
			found.Release()

			if found.Changes != nil {
				return errFound
			}

			return found.Err
		})
		if errors.Is(err, errFound) {
			return r.barrier(ctx, found.Changes)
		} else if err != nil {
			return err
		}
	}

	r.mu.Lock()
	defer r.mu.Unlock()

	if r.skipped == nil {
		r.skipped = map[position]bool{}
	}

	r.skipped[at] = true

	return nil
}

// extent returns all of a topic's partitions, whoever owns them, and the offsets that they hold.
func (l *lane) extent(ctx context.Context, member Member, topic string) (partitions []records.Partition, starts, ends map[records.Partition]int64, err error) {
	if partitions, _, err = member.Partitions(ctx, []string{topic}, nil); err != nil {
		return nil, nil, nil, err
	}

	if starts, err = member.Edges(ctx, partitions, consumer.Start); err == nil {
		ends, err = member.Edges(ctx, partitions, consumer.End)
	}

	return partitions, starts, ends, err
}

// versioned is a table that can say how far its versions have come.
type versioned interface {
	// LastVersions returns the highest value of a column by partition, and under -1 that of the rows that name none.
	LastVersions(ctx context.Context, column, topic string) (map[int32]uint64, error)
}

// startClocks finds each partition's last version: in the commit metadata or, where that is lost, in the table.
func (r *run) startClocks(ctx context.Context) error {
	if r.layout.Events == nil {
		return nil
	}

	r.clocks = map[records.Partition]uint64{}
	table, canTell := r.table.(versioned)

	column, stored := r.layout.Events.VersionColumn(), map[string]map[int32]uint64{}
	for _, p := range r.partitions {
		entry := r.courier.resting[p]
		if entry.Clock == 0 && canTell && column != "" {
			if stored[p.Topic] == nil {
				var err error
				if stored[p.Topic], err = table.LastVersions(ctx, column, p.Topic); err != nil {
					return &stageError{"describe", err}
				}
			}

			entry.Clock = max(stored[p.Topic][p.Index], stored[p.Topic][-1])
			if entry.Clock > cdc.HighestVersion {
				return &sink.BlockedError{
					Reason: "version", Err: fmt.Errorf("its max(%s) is %d, and no later change could get above that", column, entry.Clock),
					Remedy: "copy its FINAL rows into a new table with a low version, or drop it and take a new snapshot",
				}
			}

			r.courier.resting[p] = entry
		}

		r.clocks[p] = entry.Clock
	}

	return nil
}

// rewindClocks makes a rebuilt unit give the versions that it gave when it was intended.
func (u *unit) rewindClocks(intents map[records.Partition]*ledger.Intent) {
	u.rebuilt = true

	if u.layout.Events == nil {
		return
	}

	u.clocks = map[records.Partition]uint64{}
	for p, intent := range intents {
		u.clocks[p], u.opened = intent.Clock.From, time.UnixMilli(intent.Clock.Now)
	}
}

// stamp gives versions to the rows and the dead letters that a span has just gained, in the order of their offsets.
func (u *unit) stamp(p records.Partition, rows batch.Rows, letters []deadletter.Letter) {
	clock, version := &u.spans[p].Clock, u.clocks[p]
	if clock.Now == 0 {
		clock.From, clock.Now = version, u.opened.UnixMilli()
	}

	for i := rows.From; i < rows.To || len(letters) > 0; {
		if len(letters) > 0 && (i == rows.To || letters[0].Record.Offset < rows.Batch.Offsets[i]) {
			version = cdc.NextVersion(version, letters[0].Record.Timestamp, clock.Now)
			letters[0].Version, letters = version, letters[1:]
		} else {
			version = cdc.NextVersion(version, rows.Batch.Timestamps[i], clock.Now)
			cdc.SetVersion(rows.Batch, i, version)
			i++
		}
	}

	clock.To, u.clocks[p] = version, version
}
