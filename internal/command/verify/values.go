package verify

import (
	"encoding/binary"
	"math"

	"github.com/zeebo/xxh3"

	"github.com/sinkd/sinkd/internal/destination/readback"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/schema"
)

// expectedCell returns the cell that a row should have for a record's.
func expectedCell(column *readback.Column, cell readback.Cell) readback.Cell {
	if cell.Mark == batch.Absent {
		return column.Unset
	}

	return cell
}

// isUnpredictable reports whether a record leaves a column to a default such as now(), so that any value may be right.
func isUnpredictable(column *readback.Column, cell readback.Cell) bool {
	return cell.Mark == batch.Absent && column.Unpredictable
}

// agree reports whether a row's cell is right for its record's.
func agree(column *readback.Column, record, row readback.Cell) bool {
	return record.Mark == unknown || isUnpredictable(column, record) || expectedCell(column, record) == row
}

// allAgree reports whether each of a row's cells is right for its record's.
func (c *comparison) allAgree(record, row *item) bool {
	for i, want := range record.cells {
		if !agree(&c.table.Compared[i], want, row.cells[i]) {
			return false
		}
	}

	return true
}

func isEmpty(column *readback.Column, cell readback.Cell) bool {
	return cell.Mark == batch.Null || cell.Digest == column.Zero
}

// isUnset reports whether a row's cell is what a row from before the column would have.
func isUnset(column *readback.Column, cell readback.Cell) bool {
	return column.Unpredictable || cell == column.Unset || column.Default == "" && isEmpty(column, cell)
}

// coarserSteps returns the ticks in each of the coarser units that a time's column may have had, finest first.
func coarserSteps(t *schema.Type) (steps []int64) {
	if t.Kind != schema.DateTime && t.Kind != schema.DateTime64 {
		return nil
	}

	step := int64(1)
	for range t.Scale {
		step *= 10
		steps = append(steps, step)
	}

	return append(steps, step*86400)
}

func floorTo(ticks, step int64) int64 { return ticks - (ticks%step+step)%step }

func isFloat64(t *schema.Type) bool { return t.Kind == schema.Float && t.Size == 8 }

func asFloat32(digest uint64) uint64 {
	return math.Float64bits(float64(float32(math.Float64frombits(digest))))
}

// coarsest returns a value as a narrower column would have held it: as a Float32, or in whole seconds.
func coarsest(t *schema.Type, digest uint64) uint64 {
	switch {
	case isFloat64(t):
		return asFloat32(digest)
	case t.Kind == schema.DateTime64:
		return uint64(floorTo(int64(digest), int64(math.Pow10(t.Scale))))
	default:
		return digest
	}
}

// keyHasher makes an item's key by hashing some of its cells.
type keyHasher struct {
	columns []readback.Column
	// use has the indexes of those cells.
	use []int
	// loose gives one key to values that differ only as they would before and after their column was widened.
	loose   bool
	scratch []byte
}

func (k *keyHasher) key(cells []readback.Cell) [16]byte {
	k.scratch = k.scratch[:0]
	for _, i := range k.use {
		column := &k.columns[i]
		cell := expectedCell(column, cells[i])
		if k.loose && isEmpty(column, cell) {
			cell = readback.Cell{Digest: column.Zero}
		} else if k.loose {
			cell.Digest = coarsest(&column.Type, cell.Digest)
		}

		k.scratch = binary.LittleEndian.AppendUint64(append(k.scratch, byte(cell.Mark)), cell.Digest)
	}

	return xxh3.Hash128(k.scratch).Bytes()
}

func (c *comparison) newKeyHasher(loose bool, use func(i int, column *readback.Column) bool) *keyHasher {
	k := &keyHasher{columns: c.table.Compared, loose: loose}
	for i := range k.columns {
		if use(i, &k.columns[i]) {
			k.use = append(k.use, i)
		}
	}

	return k
}

// history is what a partition's rows have shown so far of one column. A row can be older
// than a change to the column only until an earlier row of its partition proves the change.
type history struct {
	// existed is set by a value that the column's absence would not give.
	existed bool
	// nullable is set by a null, and defaulted by the present default.
	nullable, defaulted bool
	// wide is set by a float that needs 64 bits, and step is the finest unit that a time has needed.
	wide bool
	step int64
}

// learn takes a row's cell that is right for the record's.
func (h *history) learn(column *readback.Column, record, row readback.Cell) {
	h.existed = h.existed || record.Mark == batch.Present && (column.Unpredictable || !isUnset(column, row))
	h.nullable = h.nullable || record.Mark == batch.Null
	h.defaulted = h.defaulted || record.Mark == batch.Absent

	if record.Mark != batch.Present {
		return
	}

	h.wide = h.wide || isFloat64(&column.Type) && asFloat32(row.Digest) != row.Digest

	if h.step == 1 || column.Type.Kind != schema.DateTime && column.Type.Kind != schema.DateTime64 {
		return
	}

	needed := int64(1)
	for _, step := range coarserSteps(&column.Type) {
		if int64(row.Digest)%step == 0 {
			needed = step
		}
	}

	if h.step == 0 || needed < h.step {
		h.step = needed
	}
}

// explains reports whether a row's cell is what the record's gave under an earlier definition of the column.
// byHand allows for changes that sinkd would have made before it stored such a record.
func (h *history) explains(column *readback.Column, record, row readback.Cell, byHand bool) bool {
	switch {
	case record.Mark == batch.Absent && column.Default == "":
		return isEmpty(column, row) && !h.defaulted
	case record.Mark == batch.Absent:
		return !h.defaulted
	case record.Mark == batch.Null:
		return !h.nullable && isUnset(column, row) && (byHand || column.Default != "")
	case byHand && !h.existed && !column.Key && isUnset(column, row):
		return true
	case row.Mark != batch.Present:
		return false
	case isFloat64(&column.Type):
		return !h.wide && asFloat32(record.Digest) == row.Digest
	}

	for _, step := range coarserSteps(&column.Type) {
		if (h.step == 0 || step <= h.step) && floorTo(int64(record.Digest), step) == int64(row.Digest) {
			return true
		}
	}

	return false
}
