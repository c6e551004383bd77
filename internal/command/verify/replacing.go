package verify

import (
	"cmp"
	"context"
	"slices"

	"github.com/sinkd/sinkd/internal/destination/readback"
	"github.com/sinkd/sinkd/pkg/batch"
)

// findSuperseded flags the records of a ReplacingMergeTree whose rows a merge may have removed.
// Parts of the sorting key that are expressions are left out, which can only excuse more.
func (c *check) findSuperseded(ctx context.Context, both sides) (sides, error) {
	out := c.newSides(false)
	key := c.newKeyer(false, func(_ int, column *readback.Column) bool {
		return slices.Contains(c.table.SortedBy, column.Name) && !column.Unpredictable
	})

	keyed, err := c.sortByKey(ctx, both, out.records, false, key.key)
	if err != nil {
		return out, err
	}

	var last item

	return out, c.eachGroup(ctx, "matching keys", keyed, func(first *item) error {
		key := first.key
		rows, err := c.takeSurvivors(keyed.rows, key, out.rows)

		held, explained := false, c.report.Method == ByPosition || rows.many
		for record := keyed.records.popKey(key); record != nil && err == nil; record = keyed.records.popKey(key) {
			explained = explained || slices.ContainsFunc(rows.cells, func(row []readback.Cell) bool { return c.resembles(record.cells, row) })
			owed := record.owesRow()

			if rows.maySupersede(record, c.table.Versioned) {
				record.flags |= superseded
			}

			if !owed {
				err = out.records.add(record)
				continue
			}

			if held {
				err = out.records.add(&last)
			}

			last.copyFrom(record)
			held = true
		}

		if !held {
			return err
		}

		// With no position to go by, a row supersedes nothing unless it is some record's.
		if !explained {
			last.flags &^= superseded
		}

		return cmp.Or(err, out.records.add(&last))
	})
}

// survivors sums up the rows of one key.
type survivors struct {
	found bool
	// scattered is set unless all rows are placed in the partition of latest.
	scattered bool
	latest    place
	// cells has the rows that have no place, unless there are too many.
	cells [][]readback.Cell
	many  bool
}

func (c *check) takeSurvivors(rows *pile, key [16]byte, into *pile) (s survivors, err error) {
	const maxKept = 64
	for row := rows.popKey(key); row != nil && err == nil; row = rows.popKey(key) {
		s.scattered = s.scattered || !row.has(placed) || s.found && row.partition != s.latest.partition
		s.found, s.latest = true, row.place

		if c.report.Method == ByValue {
			s.many = len(s.cells) == maxKept
			if !s.many {
				s.cells = append(s.cells, slices.Clone(row.cells))
			}
		}

		if c.report.Method == ByValue || row.has(placed) && c.inRange(row.place) {
			err = into.add(row)
		}
	}

	return s, err
}

// maySupersede knows that with no version column the last row of a partition wins.
func (s *survivors) maySupersede(record *item, versioned bool) bool {
	return s.found && (versioned || s.scattered || s.latest.partition != record.partition || s.latest.offset > record.offset)
}

// resembles reports whether a row can be a record's, under some definition that the table has had.
func (c *check) resembles(record, row []readback.Cell) bool {
	for i, want := range record {
		column := &c.table.Compared[i]
		free := want.Mark == batch.Absent && column.Unpredictable
		if !free && stored(column, want) != row[i] && !new(history).explains(column, want, row[i], true) {
			return false
		}
	}

	return true
}
