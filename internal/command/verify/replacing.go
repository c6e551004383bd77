package verify

import (
	"cmp"
	"context"
	"slices"

	"github.com/sinkd/sinkd/internal/destination/readback"
)

// findSuperseded flags the records of a ReplacingMergeTree whose rows a merge may have removed.
// Parts of the sorting key that are expressions are left out, which can only excuse more.
func (c *comparison) findSuperseded(ctx context.Context, both sides) (sides, error) {
	out := c.newSides(false)
	hasher := c.newKeyHasher(false, func(_ int, column *readback.Column) bool {
		return slices.Contains(c.table.SortedBy, column.Name) && !column.Unpredictable
	})

	keyed, err := c.sortByKey(ctx, both, out.records, false, hasher)
	if err != nil {
		return out, err
	}

	var last item

	return out, c.eachGroup(ctx, "matching keys", keyed, func(first *item) error {
		key := first.key
		rows, err := c.takeSurvivors(keyed.rows, key, out.rows)

		// The last record that needs a row is held back, as it alone may lose its flag below.
		hasLast := false

		explained := c.report.Method == ByPosition || rows.many

		for record := keyed.records.popKey(key); record != nil && err == nil; record = keyed.records.popKey(key) {
			resembles := func(row []readback.Cell) bool { return c.resembles(record.cells, row) }
			explained = explained || slices.ContainsFunc(rows.cells, resembles)
			needed := record.needsRow()

			if rows.maySupersede(record, c.table.Versioned) {
				record.flags |= superseded
			}

			if !needed {
				err = out.records.add(record)
				continue
			}

			if hasLast {
				err = out.records.add(&last)
			}

			last.copyFrom(record)
			hasLast = true
		}

		if !hasLast {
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
	// scattered is set unless all the rows have positions, in one partition. latest is the last of those.
	scattered bool
	latest    position
	// cells has the rows that have no position, unless there are too many.
	cells [][]readback.Cell
	many  bool
}

func (c *comparison) takeSurvivors(rows *sortedQueue, key [16]byte, into *sortedQueue) (s survivors, err error) {
	const maxKept = 64
	for row := rows.popKey(key); row != nil && err == nil; row = rows.popKey(key) {
		s.scattered = s.scattered || !row.has(positioned) || s.found && row.partition != s.latest.partition
		s.found = true
		s.latest = row.position

		if c.report.Method == ByValue {
			s.many = len(s.cells) == maxKept
			if !s.many {
				s.cells = append(s.cells, slices.Clone(row.cells))
			}
		}

		if c.report.Method == ByValue || row.has(positioned) && c.inRange(row.position) {
			err = into.add(row)
		}
	}

	return s, err
}

// maySupersede reports whether one of the rows can have replaced the record's. With no version column, a partition's last row wins.
func (s *survivors) maySupersede(record *item, versioned bool) bool {
	return s.found && (versioned || s.scattered || s.latest.partition != record.partition || s.latest.offset > record.offset)
}

// resembles reports whether a row can be a record's, under some definition that the table has had.
func (c *comparison) resembles(record, row []readback.Cell) bool {
	for i, want := range record {
		column := &c.table.Compared[i]
		if !agree(column, want, row[i]) && !new(history).explains(column, want, row[i], true) {
			return false
		}
	}

	return true
}
