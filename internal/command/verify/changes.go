package verify

import (
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/sinkd/sinkd/internal/cdc"
	"github.com/sinkd/sinkd/internal/cdc/mirror"
	"github.com/sinkd/sinkd/internal/destination/readback"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/schema"
)

// changeColumns says which cells of change data mean what.
type changeColumns struct {
	columns []readback.Column
	mirror  bool
	// These are indexes of cells, or -1.
	deleted, operation, position, time, topic int
}

func findChangeColumns(table *readback.Reader, events *cdc.Target) *changeColumns {
	// Only the events' description has roles on the columns of a table that sinkd did not make.
	fields := events.Columns.Fields()
	find := func(role schema.Role) int {
		return slices.IndexFunc(table.Compared, func(c readback.Column) bool { return fields[c.Index].Role == role })
	}

	return &changeColumns{
		columns: table.Compared, mirror: events.IsMirror(), deleted: find(schema.RoleDeleted), operation: find(schema.RoleOperation),
		position: find(schema.RoleSourcePosition), time: find(schema.RoleSourceTime), topic: find(schema.RoleTopic),
	}
}

// isDeleted reads the delete mark, which is -1 in a signed column and 1 in any other.
func (cc *changeColumns) isDeleted(cells []readback.Cell) bool {
	if cc.deleted < 0 {
		return false
	}

	if cc.columns[cc.deleted].Type.Kind == schema.Int {
		return int8(cells[cc.deleted].Digest) == -1
	}

	return cells[cc.deleted].Digest == 1
}

// point returns false for a table that stores no source positions, which no truncate reaches.
func (cc *changeColumns) point(cells []readback.Cell) (mirror.Point, bool) {
	if cc.position < 0 || cc.time < 0 {
		return mirror.Point{}, false
	}

	return mirror.Point{Position: cells[cc.position].Digest, Time: int64(cells[cc.time].Digest)}, true
}

var truncateOperation = xxhash.Sum64String("t")

// mark flags a batch's deletes and truncates, and marks the cells that its changes left unchanged.
func (cc *changeColumns) mark(records []item, changes *batch.Changes) {
	for i := range records {
		if record := &records[i]; cc.mirror && cc.isDeleted(record.cells) {
			record.flags |= deletes
		} else if !cc.mirror && cc.operation >= 0 && record.cells[cc.operation].Digest == truncateOperation {
			record.flags |= truncates
		}
	}

	for _, row := range changes.Truncates {
		records[row].flags |= truncates | deletes
	}

	for _, change := range changes.Unchanged {
		for i := range cc.columns {
			if !slices.Contains(change.Columns, cc.columns[i].Index) {
				continue
			}

			records[change.Row].cells[i].Mark = unchanged
			if change.Moved {
				records[change.Row].cells[i].Mark = unknown
			}
		}
	}
}
