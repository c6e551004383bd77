package verify

import (
	"cmp"
	"context"
	"slices"

	"github.com/sinkd/sinkd/internal/destination/readback"
)

// pairByValue is for tables without position columns. It gives each row the position of a record with the same values.
//
// What finds no exact partner is tried again with a looser key, which leaves out what a change to
// the table could have altered. That hides nothing, as every pair is then compared in full.
func (c *comparison) pairByValue(ctx context.Context, left sides) (sides, error) {
	paired := c.newSides(false)

	hasher := c.newKeyHasher(false, func(int, *readback.Column) bool { return true })
	for left.records.count > 0 && left.rows.count > 0 {
		keyed, err := c.sortByKey(ctx, left, paired.records, true, hasher)
		if err != nil {
			return paired, err
		}

		round := pairing{comparison: c, paired: paired, left: c.newSides(false), filled: make([]bool, len(c.table.Compared))}

		err = c.eachGroup(ctx, "matching values", keyed, func(first *item) error { return round.pair(first.key, keyed) })
		if err != nil {
			return paired, err
		}

		// If no unpaired row has a value in a column, they may all be older than that column.
		looser := c.newKeyHasher(true, func(i int, column *readback.Column) bool {
			return round.filled[i] && column.Default == "" && !column.Unpredictable && slices.Contains(hasher.use, i)
		})

		left = round.left

		if hasher.loose && len(looser.use) == len(hasher.use) {
			break
		}

		hasher = looser
	}

	var err error
	for record := left.records.pop(); record != nil && err == nil; record = left.records.pop() {
		if !record.has(outside) {
			err = paired.records.add(record)
		}
	}

	for row := left.rows.pop(); row != nil && err == nil; row = left.rows.pop() {
		if !row.has(positioned) {
			c.report.RowsWithoutRecord++
		} else if !row.has(outside) {
			err = paired.rows.add(row)
		}
	}

	return paired, cmp.Or(err, left.close())
}

// pairing is one round of pairByValue. What finds no partner is left for the next.
type pairing struct {
	*comparison
	paired, left sides
	// filled says which columns have a value in some row that is left.
	filled []bool
}

// pair takes the records and the rows of one key.
func (p *pairing) pair(key [16]byte, keyed sides) (err error) {
	// original is the record that a surplus row would repeat: one in the range, if there is any.
	var original item
	for record := keyed.records.popKey(key); record != nil && err == nil; record = keyed.records.popKey(key) {
		row := keyed.rows.popKey(key)
		if row == nil {
			err = p.left.records.add(record)
			continue
		}

		if !original.has(positioned) || !record.has(outside) {
			original.position = record.position
			original.flags = positioned | record.flags&outside
		}

		row.position = record.position

		if !record.has(outside) {
			err = cmp.Or(p.paired.records.add(record), p.paired.rows.add(row))
		}
	}

	for row := keyed.rows.popKey(key); row != nil && err == nil; row = keyed.rows.popKey(key) {
		// Unless a later round finds it a record of its own, the row is a repeat.
		if !row.has(positioned) {
			row.position, row.flags = original.position, original.flags
		}

		for i, cell := range row.cells {
			p.filled[i] = p.filled[i] || !isUnset(&p.table.Compared[i], cell)
		}

		err = p.left.rows.add(row)
	}

	return err
}
