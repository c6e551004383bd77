package pipeline

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/sinkd/sinkd/internal/cdc"
	"github.com/sinkd/sinkd/internal/cdc/mirror"
	"github.com/sinkd/sinkd/internal/decode"
	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/internal/pipeline/ledger"
)

// This file calls on package cdc at the points of a run where change data needs something.

// sourcePollInterval is how often a run of change data looks at its holds, and at the source's ALTERs.
const sourcePollInterval = 500 * time.Millisecond

// warnOfNamesakes tells of source tables that share a table only because their names end alike.
func (l *lane) warnOfNamesakes(partitions []records.Partition) {
	if !l.pipeline.Codec.HasChangeData() || !l.pipeline.Config.NamesTablesAfterTopics() {
		return
	}

	if topics := cdc.Namesakes(append(records.Topics(partitions), l.topic)); topics != nil {
		l.WarnOnce("two source tables go to one table, where equal keys replace each other; put a capture in clickhouse.database or clickhouse.table",
			zap.String("topics", strings.Join(topics, ", ")))
	}
}

// startClocks finds each partition's last version: in the commit metadata or, where that is lost, in the table.
func (f *filler) startClocks(ctx context.Context) error {
	session, committed := f.defaultTable(), f.publisher.committed
	if session.Layout().Events == nil {
		return nil
	}

	f.clocks = cdc.Clocks{}
	for p, entry := range committed {
		f.clocks[p] = entry.Clock
	}

	if err := f.clocks.Recover(ctx, session.Table, session.Layout().Events); err != nil {
		return &stageError{"describe", err}
	}

	for p, entry := range committed {
		entry.Clock = f.clocks[p]
		committed[p] = entry
	}

	return nil
}

// rewindClocks makes a rebuilt unit give the versions that it gave when it was intended.
func (u *kafkaUnit) rewindClocks(intents map[records.Partition]*ledger.Intent) {
	u.clocks = cdc.Clocks{}

	for p, intent := range intents {
		u.clocks[p] = intent.Clock.From

		// The intent of a recreated topic has no clock.
		if intent.Clock.Now != 0 {
			u.opened = time.UnixMilli(intent.Clock.Now)
		}
	}
}

// pollSource does what change data needs with no record to prompt it.
func (f *filler) pollSource(ctx context.Context) error {
	if err := f.releaseHolds(ctx); err != nil {
		return err
	}

	session := f.defaultTable()

	altered, err := session.Source().AlteredLately(ctx, session.Layout().Lineage)
	if !altered {
		return err
	}

	return f.describeAgain(ctx)
}

func (f *filler) awaitStatement(ctx context.Context) error {
	session := f.defaultTable()

	arrived, err := session.Source().AwaitStatement(ctx, session.Layout().Lineage)
	if err == nil && !arrived {
		f.Warn("a field is new and another is gone, and the schema-change topic does not say why; it is taken for a new column")
	}

	return err
}

// checkSource fails if the source has altered a table since the unit's rows were decoded.
func (pub *publisher) checkSource(ctx context.Context, u *kafkaUnit) error {
	for _, part := range u.FilledParts() {
		altered, err := part.Session.Source().Altered(ctx, part.Layout.Lineage)
		if err != nil {
			return err
		}

		if altered {
			return pub.restartAtOnce()
		}
	}

	return nil
}

// mirrorPart returns nil unless the unit's table takes unchanged values from earlier rows.
func (u *kafkaUnit) mirrorPart() *mirror.Unit {
	if len(u.Parts) == 0 {
		return nil
	}

	part, _ := u.Parts[0].Unit.(*mirror.Unit)

	return part
}

// filledIn returns the bytes of the unchanged values that staging has added.
func (u *kafkaUnit) filledIn() int {
	if part := u.mirrorPart(); part != nil {
		return part.FilledSize()
	}

	return 0
}

// holdEarlyRows gives up a staged unit if any of its rows needs a change that another partition has yet to deliver.
func (pub *publisher) holdEarlyRows(ctx context.Context, u *kafkaUnit) error {
	part := u.mirrorPart()
	if u.rebuilt || part == nil || len(part.Waits()) == 0 {
		return nil
	}

	horizons, err := pub.horizons(ctx, u)
	if err != nil {
		return err
	}

	// The table must be read after the horizons, or it might lack what they count as delivered.
	if err := pub.stageRows(ctx, u); err != nil {
		return err
	}

	placed, err := pub.holds.Place(part.Waits(), horizons)
	if !placed {
		return nil
	}

	return cmp.Or(err, pub.restartAtOnce())
}

// horizons counts as delivered what is committed, published or in the unit.
func (pub *publisher) horizons(ctx context.Context, u *kafkaUnit) (cdc.Horizons, error) {
	group, err := pub.member.Ledger(ctx)
	if err != nil {
		return nil, err
	}

	return cdc.ReadHorizons(ctx, pub.member, records.Topics(records.SortedPartitions(u.spans)), func(pending cdc.Extent) cdc.Extent {
		p := pending.Partition
		pending.From, pending.To = max(pending.From, group[p].Offset), min(pending.To, pub.pipeline.until(p))

		for _, holder := range []*kafkaUnit{pub.uncommitted, u} {
			if holder != nil && holder.spans[p] != nil {
				pending.From = max(pending.From, holder.spans[p].To)
			}
		}

		return pending
	})
}

// releaseHolds tries the held partitions again, once all that comes before their holds is delivered.
func (f *filler) releaseHolds(ctx context.Context) error {
	var held []records.Partition
	for p, next := range f.next {
		if limit := f.holds.Limit(p); next.Offset >= limit {
			held = append(held, p)
		} else if limit != cdc.NotHeld {
			return nil
		}
	}

	if len(held) == 0 {
		return nil
	}

	if err := f.flush(ctx); err != nil {
		return err
	}

	for _, p := range held {
		f.holds.Release(p)
		f.refetch(p)
	}

	return nil
}

var errFoundRow = errors.New("found a row")

// createForTruncate creates the table from any row in the topic, since a truncate must be
// remembered for rows that lag. If the topic has none, there is nothing to remove.
func (f *filler) createForTruncate(ctx context.Context, truncate position) error {
	if err := f.describeAgain(ctx); err != nil || f.defaultTable().Layout().Exists {
		return err
	}

	extents, err := cdc.ReadExtents(ctx, f.member, truncate.partition.Topic)
	if err != nil {
		return err
	}

	var found *decode.Result

	findRow := func(segment records.Segment) error {
		found = f.pipeline.decode(ctx, f.tables.Layouts(), segment, decode.Options{}, always)
		found.Release()

		if found.Changes != nil {
			return errFoundRow
		}

		return found.Err
	}

	for _, held := range extents {
		err := f.member.Read(ctx, held.Partition, held.From, held.To, findRow)
		if errors.Is(err, errFoundRow) {
			return f.barrier(ctx, func() error { return f.tables.Adapt(ctx, found) })
		}

		if err != nil {
			return err
		}
	}

	f.rejections.skip(truncate)

	return nil
}
