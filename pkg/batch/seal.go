package batch

import (
	"encoding/binary"
	"slices"

	"github.com/sinkd/sinkd/pkg/schema"
)

// Seal moves the complete rows into a batch, which the caller must release,
// and says how many values in them were clamped.
func (b *Builder) Seal() (sealed *Batch, clamped int) {
	size := 2 * footprint(b.offsets)
	for _, column := range b.active {
		size += column.sealedSize(column.Len)
	}

	s := newSlab(size)
	s.columns = slices.Grow(s.columns, len(b.buffers)+len(b.all)-len(b.active))

	sealed = &Batch{
		Columns: s.newColumns(len(b.buffers)), slab: s, size: size,
		Offsets: place(s, b.offsets), Timestamps: place(s, b.timestamps),
	}

	for i, buf := range b.buffers {
		if buf != nil && !buf.allAbsent() {
			sealed.Columns[i] = buf.copyTo(s, spread{})
		}
	}

	clamped, b.clamps, b.entryBytes = b.clamped(), b.clamps[:0], 0
	b.offsets, b.timestamps = b.offsets[:0], b.timestamps[:0]
	b.Rollback()

	return sealed, clamped
}

func (b *buffer) allAbsent() bool {
	for _, mark := range b.Marks {
		if mark != Absent {
			return false
		}
	}

	return len(b.Marks) > 0 && len(b.Marks) == b.Len
}

func (b *buffer) hasEntries() bool { return b.kind == schema.Array || b.kind == schema.Map }

func (b *buffer) hasEnds() bool {
	return b.hasEntries() || b.kind == schema.String || b.kind == schema.JSON || b.kind == schema.Dynamic
}

// sealedSize returns the room that the buffer takes in a slab, when it is spread over n slots.
func (b *buffer) sealedSize(n int) int {
	size := aligned(n * b.width)
	if b.hasEnds() {
		size = footprint(b.Data) + aligned(4*n)
	}

	if len(b.Marks) > 0 {
		size += aligned(n)
	}

	if b.gaps > 0 {
		size += aligned(n)
	}

	for _, part := range b.parts {
		if b.hasEntries() {
			n = part.Len
		}

		size += part.sealedSize(n)
	}

	return size
}

// spread says where the values of a Tuple's members go among all of its slots. It is empty if the Tuple has no gaps.
// Filling the gaps a column at a time costs far less than doing so row by row.
type spread struct {
	// marks are Present at the slots, and Absent elsewhere. The members that have none of their own share them.
	marks []Mark
	slots []uint32
	// counts has, for each slot, how many values there are up to and including it.
	counts []uint32
}

func (b *buffer) copyTo(s *slab, over spread) Column {
	if len(b.Marks) > 0 {
		b.padMarks()
	}

	var c Column
	if over.marks == nil {
		c = Column{Len: b.Len, Marks: place(s, b.Marks), Data: place(s, b.Data), Ends: place(s, b.Ends)}
	} else {
		c = b.spreadOut(s, over)
	}

	if b.hasEntries() {
		over = spread{}
	} else if b.gaps > 0 {
		over = b.memberSpread(s, c.Marks)
	}

	if len(b.parts) > 0 {
		c.Children = s.newColumns(len(b.parts))
		for i, part := range b.parts {
			c.Children[i] = part.copyTo(s, over)
		}
	}

	return c
}

// memberSpread takes a Tuple's sealed marks. The result borrows Ends, for which a Tuple has no other use.
func (b *buffer) memberSpread(s *slab, marks []Mark) spread {
	n := len(marks)
	b.Ends = slices.Grow(b.Ends, 2*n)

	own, slots, counts := reserve[Mark](s, n), b.Ends[:n], b.Ends[n:2*n]

	count := uint32(0)

	// Gaps come at random, so this takes no branch.
	for slot, mark := range marks {
		isGap := (mark | mark>>1) & 1 // 0 for Present, and 1 for any other mark
		own[slot], slots[count] = isGap*Absent, uint32(slot)
		count += uint32(1 - isGap)
		counts[slot] = count
	}

	return spread{marks: own, slots: slots[:count], counts: counts}
}

func (b *buffer) spreadOut(s *slab, over spread) Column {
	c := Column{Len: len(over.marks), Marks: over.marks}
	if len(b.Marks) > 0 {
		c.Marks = place(s, over.marks)
		for i, slot := range over.slots {
			c.Marks[slot] = b.Marks[i]
		}
	}

	if b.hasEnds() {
		c.Data, c.Ends = place(s, b.Data), reserve[uint32](s, c.Len)
		spreadEnds(c.Ends, b.Ends, over.counts)
	} else if b.width > 0 {
		c.Data = reserve[byte](s, c.Len*b.width)
		b.spreadValues(c.Data, over.slots)
	}

	return c
}

// spreadEnds makes each gap end where the value before it does.
func spreadEnds(into, ends, counts []uint32) {
	slot := 0
	for ; slot < len(into) && counts[slot] == 0; slot++ {
		into[slot] = 0
	}

	for counts = counts[:len(into)]; slot < len(into); slot++ {
		into[slot] = ends[counts[slot]-1]
	}
}

func (b *buffer) spreadValues(into []byte, slots []uint32) {
	values, width := b.Data, b.width
	clear(into)

	if b.kind == schema.Enum {
		var label [2]byte
		binary.LittleEndian.PutUint16(label[:], uint16(b.typ.Labels[0].Value))

		for i := range into {
			into[i] = label[i%width]
		}
	}

	switch width {
	case 1:
		for i, slot := range slots {
			into[slot] = values[i]
		}
	case 8:
		for i, slot := range slots {
			binary.LittleEndian.PutUint64(into[8*int(slot):], binary.LittleEndian.Uint64(values[8*i:]))
		}
	default:
		for i, slot := range slots {
			copy(into[width*int(slot):], values[width*i:][:width])
		}
	}
}
