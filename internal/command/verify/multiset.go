package verify

import (
	"cmp"
	"context"
	"slices"

	"github.com/sinkd/sinkd/internal/destination/readback"
)

// pairByValue gives rows that name no record the place of one with the same values.
//
// What finds no exact partner is tried again with a looser key, which leaves out what a change to
// the table could have altered. That hides nothing, as every pair is then compared in full.
func (c *check) pairByValue(ctx context.Context, left sides) (sides, error) {
	paired := c.newSides(false)

	key := c.newKeyer(false, func(int, *readback.Column) bool { return true })
	for left.records.count > 0 && left.rows.count > 0 {
		keyed, err := c.sortByKey(ctx, left, paired.records, true, key.key)
		if err != nil {
			return paired, err
		}

		round := pairing{check: c, paired: paired, left: c.newSides(false), filled: make([]bool, len(c.table.Compared))}
		if err := c.eachGroup(ctx, "matching values", keyed, func(first *item) error { return round.pair(first.key, keyed) }); err != nil {
			return paired, err
		}

		// A column that no row left has a value in may be newer than all of them.
		looser := c.newKeyer(true, func(i int, column *readback.Column) bool {
			return round.filled[i] && column.Default == "" && !column.Unpredictable && slices.Contains(key.use, i)
		})

		left = round.left

		if key.loose && len(looser.use) == len(key.use) {
			break
		}

		key = looser
	}

	var err error
	for record := left.records.pop(); record != nil && err == nil; record = left.records.pop() {
		if !record.has(outside) {
			err = paired.records.add(record)
		}
	}

	for row := left.rows.pop(); row != nil && err == nil; row = left.rows.pop() {
		if !row.has(placed) {
			c.report.RowsWithoutRecord++
		} else if !row.has(outside) {
			err = paired.rows.add(row)
		}
	}

	return paired, cmp.Or(err, left.close())
}

// pairing is one round.
type pairing struct {
	*check
	paired, left sides
	// filled says which columns have a value in some row that is left.
	filled []bool
}

// pair takes the records and the rows of one key.
func (p *pairing) pair(key [16]byte, keyed sides) (err error) {
	var twin item
	for record := keyed.records.popKey(key); record != nil && err == nil; record = keyed.records.popKey(key) {
		row := keyed.rows.popKey(key)
		if row == nil {
			err = p.left.records.add(record)
			continue
		}

		if !twin.has(placed) || !record.has(outside) {
			twin.place, twin.flags = record.place, placed|record.flags&outside
		}

		row.place = record.place

		if !record.has(outside) {
			err = cmp.Or(p.paired.records.add(record), p.paired.rows.add(row))
		}
	}

	for row := keyed.rows.popKey(key); row != nil && err == nil; row = keyed.rows.popKey(key) {
		// Unless a later round finds it a record of its own, the row repeats this one.
		if !row.has(placed) {
			row.place, row.flags = twin.place, twin.flags
		}

		for i, cell := range row.cells {
			p.filled[i] = p.filled[i] || !isUnset(&p.table.Compared[i], cell)
		}

		err = p.left.rows.add(row)
	}

	return err
}
