package pipeline

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"go.uber.org/zap"

	"github.com/sinkd/sinkd/internal/kafka/deadletter"
	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/internal/pipeline/ledger"
	"github.com/sinkd/sinkd/pkg/sink"
)

// letteredRows are the rows of one unit that the destination refused, and that are dead letters already.
type letteredRows struct {
	unit string
	rows map[position]bool
}

func positionOf(row sink.Refusal) position {
	return position{records.Partition{Topic: row.Topic, Index: row.Partition}, row.Offset}
}

func byPartition(refusals []sink.Refusal) map[records.Partition]map[int64]sink.Refusal {
	grouped := map[records.Partition]map[int64]sink.Refusal{}

	for _, row := range refusals {
		p := positionOf(row).partition
		if grouped[p] == nil {
			grouped[p] = map[int64]sink.Refusal{}
		}

		grouped[p][row.Offset] = row
	}

	return grouped
}

// letterRefusals makes dead letters of rows that only the destination could see were bad.
func (pub *publisher) letterRefusals(ctx context.Context, u *kafkaUnit, refusals []sink.Refusal) error {
	if pub.lettered.unit != u.ID {
		pub.lettered = letteredRows{unit: u.ID, rows: map[position]bool{}}
	}

	unlettered := slices.DeleteFunc(slices.Clone(refusals), func(row sink.Refusal) bool { return pub.lettered.rows[positionOf(row)] })

	letters, err := pub.readLetters(ctx, unlettered)
	if err != nil {
		return err
	}

	if err := pub.checkIntact(ctx, u.ID, u.spans); err != nil {
		return err
	}

	if err := pub.sendLetters(ctx, letters); err != nil {
		return err
	}

	for _, letter := range letters {
		pub.lettered.rows[position{letter.Partition, letter.Record.Offset}] = true
	}

	counted := map[position]bool{}

	for _, row := range refusals {
		at := positionOf(row)
		if counted[at] {
			continue
		}

		counted[at] = true

		// The checksum stays that of what decoding refuses, which is what a rebuild compares.
		span := u.spans[at.partition]
		span.Rows--

		if pub.lettered.rows[at] {
			span.Dead++
			continue
		}

		span.Skipped++

		pub.Warn("a refused record is no longer in Kafka, as after compaction, so it is skipped with no dead letter",
			partitionField(at.partition), zap.Int64("offset", at.offset), zap.String("cause", row.Reason))
	}

	return nil
}

// readLetters reads the records of refused rows again from Kafka. One that has been compacted away gets no letter.
func (pub *publisher) readLetters(ctx context.Context, refusals []sink.Refusal) (letters []deadletter.Letter, err error) {
	for p, rows := range byPartition(refusals) {
		keep := func(r *records.Record) bool {
			if row, refused := rows[r.Offset]; refused {
				letters = append(letters, deadletter.Letter{Partition: p, Record: r.Clone(), Reason: errors.New(row.Reason), Version: row.Version})
			}

			return true
		}

		offsets := slices.Sorted(maps.Keys(rows))
		from, to := offsets[0], offsets[len(offsets)-1]+1

		if err := pub.member.Read(ctx, p, from, to, func(segment records.Segment) error { return segment.Each(keep) }); err != nil {
			return nil, err
		}
	}

	return letters, nil
}

// blockOnRefusal handles refused rows with nowhere to put them. A unit that
// surely stored nothing is withdrawn, so that only their partitions stop.
func (pub *publisher) blockOnRefusal(ctx context.Context, u *kafkaUnit, refused *sink.RefusedError) error {
	if u.MayBeStored() {
		at := positionOf(refused.Rows[0])
		cause := &records.Error{Partition: at.partition, Offset: at.offset, Err: refused}

		remedy := badRecordRemedy
		if pub.pipeline.DeadLetters != nil {
			remedy = "a refused record may have rows in another table already, so change the table to take it, or pass it with sinkd skip"
		}

		return &sink.BlockedError{Reason: "bad_record", Remedy: remedy, Err: cause}
	}

	withdrawn := ledger.Group{}
	for p := range u.spans {
		withdrawn[p] = pub.committed[p]
	}

	if err := pub.store(ctx, withdrawn); err != nil {
		return err
	}

	for p, rows := range byPartition(refused.Rows) {
		reasons := map[int64]error{}
		for offset, row := range rows {
			reasons[offset] = errors.New(row.Reason)
		}

		pub.rejections.refuse(p, reasons)
	}

	return fmt.Errorf("%w: %w", errRestart, refused)
}
