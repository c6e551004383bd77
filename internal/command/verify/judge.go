package verify

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/internal/destination/readback"
	"github.com/sinkd/sinkd/pkg/schema"
)

// judge gives each record its verdict, partition by partition and in order.
type judge struct {
	*comparison
	partition uint32
	// hadRow is set once the partition has had a row.
	hadRow bool
	// history has, for each column, what the partition's rows have shown of it.
	history []history
	// older counts, for each column, the rows that only an earlier definition explains.
	older []int64
}

func (c *comparison) judge(ctx context.Context, both sides) error {
	j := judge{comparison: c, history: make([]history, len(c.table.Compared)), older: make([]int64, len(c.table.Compared))}
	err := c.eachGroup(ctx, "comparing", both, func(first *item) error {
		if first.partition != j.partition {
			j.partition = first.partition
			j.hadRow = false
			clear(j.history)
		}

		// A change gives a mirror at most one row, whatever its transform.
		if c.Config.Shapes() && c.report.Method != ByKey {
			j.judgeRows(first.position, both)
		} else {
			j.judgePosition(first.position, both)
		}

		return nil
	})

	for i, rows := range j.older {
		if rows > 0 {
			c.report.note("in column %s, the oldest %d rows are as they would be from before it was added or changed; "+
				"--strict counts them as different", c.table.Compared[i].Name, rows)
		}
	}

	return err
}

func (j *judge) addDifference(kind Kind, at position, columns []string, detail string) {
	p := j.partitions[at.partition]
	j.report.add(Difference{Kind: kind, Topic: p.Topic, Partition: p.Index, Offset: at.offset, Columns: columns, Detail: detail}, j.Limit)
}

// judgePosition takes the record at a position, if Kafka still has one, and all the rows that stand for it.
func (j *judge) judgePosition(at position, both sides) {
	record := both.records.popAt(at)

	var copies, lastTimestamp int64
	var columns []string

	for row := both.rows.popAt(at); row != nil; row = both.rows.popAt(at) {
		switch {
		case record == nil && (copies == 0 || row.timestamp != lastTimestamp):
			// Kafka no longer has the record, but its row can still be there twice.
			j.report.RowsWithoutRecord++
			j.hadRow = true
			copies = max(copies, 1)
			lastTimestamp = row.timestamp
		case record == nil:
			copies++
		case !readback.SameTime(row.timestamp, record.timestamp):
			// The row is from an earlier topic of the same name.
			j.report.RowsWithoutRecord++
		default:
			copies++
			j.hadRow = true
			columns = j.compare(record, row, columns)
		}
	}

	// Copies in a ReplacingMergeTree are harmless, as its next merge removes them. A mirror was read with FINAL, so must have none.
	if copies > 1 && (!j.table.Replaces || j.report.Method == ByKey) {
		j.report.Repeated += copies - 1
		j.addDifference(Repeated, at, nil, fmt.Sprint(copies, " rows"))
	}

	if record == nil {
		return
	}

	j.report.Records++

	if copies == 0 {
		j.judgeAbsence(record)
		return
	}

	var detail string
	switch {
	case record.has(refused):
		detail = "it has a row, but the table now refuses it: " + record.note
	case record.has(givesNoRow):
		detail = "it has a row, but should give none"
	case record.has(deletes):
		detail = "its key was deleted, but still has a row"
	case record.has(truncated):
		detail = "a truncate came after it, but its key still has a row"
	case columns == nil:
		j.report.Matched++
		return
	}

	j.report.Different++
	j.addDifference(Different, at, columns, detail)
}

func (j *judge) judgeAbsence(record *item) {
	r := &j.report
	startsLate := j.Config.StartFrom.Kind == config.StartLatest || j.Config.StartFrom.Kind == config.StartGroup

	switch {
	case record.has(deadLettered) && !record.has(replayed):
		r.DeadLetters++

		if record.has(discarded) {
			r.Discarded++
		}
	case record.has(givesNoRow) || record.has(skipRequested) && !record.has(replayed):
		r.Skipped++
	case record.has(displaced):
		r.Missing++
		j.addDifference(Missing, record.position, nil, "a change with another record key has replaced its row, "+
			"so the table's key is not the source's")
	case record.has(superseded | truncated):
		r.Superseded++
	case record.has(deletes):
		r.Matched++
	case record.has(truncates) && !j.hadRow:
		r.Skipped++ // it came before there was a table to log it in
	case !j.hadRow && !j.Strict && (startsLate || j.table.HasTTL):
		r.BeforeFirstRow++
	case record.has(refused) && !record.has(replayed):
		r.Missing++
		j.addDifference(Missing, record.position, nil, "the table refuses it, and there is no dead letter: "+record.note)
	default:
		r.Missing++
		j.addDifference(Missing, record.position, nil, "")
	}
}

// compare adds the columns in which a row is wrong.
func (j *judge) compare(record, row *item, wrong []string) []string {
	if record.has(deletes | truncated) {
		return wrong
	}

	moved := j.movedColumns(record, row)
	for i, want := range record.cells {
		column, got := &j.table.Compared[i], row.cells[i]
		switch {
		case want.Mark == unknown || isUnpredictable(column, want):
		case expectedCell(column, want) == got:
			// A replayed row is newer than those around it.
			if !record.has(deadLettered | replayed) {
				j.history[i].learn(column, want, got)
			}
		case slices.Contains(moved, i), j.mayBeOlder(record) && j.history[i].explains(column, want, got, j.mayHaveLacked(column)):
			j.older[i]++
		case !slices.Contains(wrong, column.Name):
			wrong = append(wrong, column.Name)
		}
	}

	return wrong
}

// mayBeOlder reports whether a record can have been stored before the table's columns last changed.
func (j *judge) mayBeOlder(record *item) bool {
	const clockSkew = time.Minute
	return !j.Strict && record.timestamp <= j.table.AlteredAt.Add(clockSkew).UnixMilli()
}

// mayHaveLacked reports whether records that have a value for a column can have been stored while the table lacked it.
func (j *judge) mayHaveLacked(column *readback.Column) bool {
	settings := &j.Config.Schema
	comesWithSetting := column.Name == settings.KeyColumn || column.Name == settings.HeadersColumn || column.Role == schema.RoleIndex

	return comesWithSetting || !j.table.Managed || settings.NewFields == config.NewFieldsIgnore
}
