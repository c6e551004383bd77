package verify

import (
	"slices"

	"github.com/sinkd/sinkd/internal/decode/bind"
	"github.com/sinkd/sinkd/internal/destination/readback"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/schema"
)

func (c *comparison) lacksOverflowColumn() bool {
	target := c.layout.Target()
	return target.Exists && target.Overflows() && target.WithRole(bind.RoleOverflow) < 0
}

// movedColumns returns the columns in which a row differs from its record, if that is just what a change to the table
// would explain: values lie in the row's overflow that now have a place, or the row is from before there was an overflow.
// The overflow is among them. A row that differs in its overflow alone is never explained.
func (j *judge) movedColumns(record, row *item) (moved []int) {
	overflow := slices.IndexFunc(j.table.Compared, func(c readback.Column) bool { return c.IsOverflow })
	if overflow < 0 || record.cells == nil || !j.mayBeOlder(record) {
		return nil
	}

	rowHasOverflow := row.cells[overflow] != j.table.Compared[overflow].Unset
	if !rowHasOverflow && j.history[overflow].existed {
		return nil
	}

	for i, want := range record.cells {
		column, got := &j.table.Compared[i], row.cells[i]
		if agree(column, want, got) {
			continue
		}

		// The digest of a Tuple does not show which of its members differs.
		isPlaceOfValue := isUnset(column, got) || j.history[i].explains(column, want, got, false)
		if !rowHasOverflow {
			isPlaceOfValue = want.Mark == batch.Absent
		}

		if i != overflow && column.Type.Kind != schema.Tuple && !isPlaceOfValue {
			return nil
		}

		moved = append(moved, i)
	}

	if len(moved) < 2 || !slices.Contains(moved, overflow) {
		return nil
	}

	return moved
}
