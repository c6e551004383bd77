package verify

import (
	"fmt"
	"slices"

	"github.com/sinkd/sinkd/internal/decode"
	"github.com/sinkd/sinkd/internal/destination/readback"
	"github.com/sinkd/sinkd/internal/kafka/records"
)

// timestampAt returns that of one of a segment's records.
func timestampAt(segment records.Segment, offset int64) (timestamp int64) {
	segment.From = offset

	// The segment has been read once already.
	_ = segment.Each(func(r *records.Record) bool {
		timestamp = r.Timestamp
		return false
	})

	return timestamp
}

// appendRowless adds the records that are right to have no row. Those that go to other tables need their times, to meet their dead letters.
func (c *comparison) appendRowless(items []item, segment records.Segment, offsets []int64) []item {
	timestamps := map[int64]int64{}

	if len(offsets) > 0 && c.Config.Shapes() {
		_ = segment.Each(func(r *records.Record) bool {
			timestamps[r.Offset] = r.Timestamp
			return true
		})
	}

	for _, offset := range offsets {
		items = append(items, item{position: position{offset: offset}, timestamp: timestamps[offset], flags: givesNoRow})
	}

	return items
}

// noteRoutes gives items, which are in order, the other tables that their records have rows in.
func noteRoutes(items []item, elsewhere []decode.Placement) {
	for i := range items {
		for len(elsewhere) > 0 && elsewhere[0].Offset <= items[i].offset {
			items[i].routes = append(items[i].routes, elsewhere[0].Route)
			elsewhere = elsewhere[1:]
		}
	}
}

// judgeRows is judgePosition for a record that may have several rows. Those are paired by their values.
func (j *judge) judgeRows(at position, both sides) {
	wanted, stored := popAll(both.records, at), popAll(both.rows, at)

	total := len(stored)
	stored = slices.DeleteFunc(stored, func(row *item) bool {
		return len(wanted) == 0 || !readback.SameTime(row.timestamp, wanted[0].timestamp)
	})

	j.report.RowsWithoutRecord += int64(total - len(stored))
	j.hadRow = j.hadRow || len(stored) > 0 || len(wanted) == 0

	if len(wanted) == 0 {
		return
	}

	j.report.Records++

	switch {
	case len(stored) == 0:
		j.judgeAbsence(wanted[0])
	case wanted[0].has(refused | givesNoRow):
		j.report.Different++
		j.addDifference(Different, at, nil, "it has a row, but should give none in this table")
	default:
		j.judgeValues(at, wanted, stored)
	}
}

func (j *judge) judgeValues(at position, wanted, stored []*item) {
	count := fmt.Sprintf("%d rows, where it gives %d", len(stored), len(wanted))

	// Both sides are sorted by their values, so the partner is nearly always the first that is left.
	var unpaired []*item

	for _, record := range wanted {
		if i := slices.IndexFunc(stored, func(row *item) bool { return j.allAgree(record, row) }); i >= 0 {
			j.compare(record, stored[i], nil)
			copy(stored[1:i+1], stored[:i])
			stored = stored[1:]
		} else if !record.has(superseded) {
			unpaired = append(unpaired, record)
		}
	}

	var columns []string
	for i := range min(len(unpaired), len(stored)) {
		columns = j.compare(unpaired[i], stored[i], columns)
	}

	switch {
	case len(unpaired) > len(stored):
		j.report.Missing++
		j.addDifference(Missing, at, nil, count)
	case len(unpaired) < len(stored) && !j.table.Replaces:
		j.report.Repeated += int64(len(stored) - len(unpaired))
		j.addDifference(Repeated, at, nil, count)
	case columns != nil:
		j.report.Different++
		j.addDifference(Different, at, columns, "")
	default:
		j.report.Matched++
	}
}
