// Package batch turns values into column buffers. Every conversion lives
// here, so that it is the same for every format and every sink.
package batch

import (
	"cmp"
	"slices"
	"sync/atomic"

	"github.com/sinkd/sinkd/pkg/schema"
)

// Mark says whether a slot of a column holds a value.
type Mark uint8

const (
	// Present is a value.
	Present Mark = iota
	// Null is an explicit null. Only nullable types, Variant and Dynamic have it.
	Null
	// Absent stands for the column's default: the field was missing, or was null where null cannot be held.
	Absent
)

// Column holds Len slots of one type. Slots that are not Present hold the
// type's empty value: zero, no bytes, no elements, or an Enum's first label.
type Column struct {
	Len int
	// Marks is empty when every slot is Present, and otherwise has Len entries.
	Marks []Mark
	// Data holds the bytes of String and JSON values end to end, or Len values
	// of the type's width. Numbers are little-endian, a Decimal is unscaled, a
	// date counts days and a time ticks of its scale since 1970, and an IPv4 is
	// a number. A UUID and an IPv6 are in the order in which they are written.
	// Dynamic values lie end to end too, each as in ClickHouse's RowBinary.
	Data []byte
	// Ends has, for each slot, where it ends in Data (String, JSON, Dynamic) or in the children (Array, Map).
	Ends []uint32
	// Children match the type's Fields. Of a Variant's, at most one is Present in each slot.
	Children []Column
}

// Mark returns the mark of slot i.
func (c *Column) Mark(i int) Mark {
	if len(c.Marks) == 0 {
		return Present
	}

	return c.Marks[i]
}

// Start returns where slot i starts in Data or in the children; i may be Len.
func (c *Column) Start(i int) int {
	if i == 0 {
		return 0
	}

	return int(c.Ends[i-1])
}

// Bytes returns slot i of a String or JSON column.
func (c *Column) Bytes(i int) []byte { return c.Data[c.Start(i):c.Ends[i]] }

// Batch is a run of rows from one Kafka partition, or one file, in order.
type Batch struct {
	// Columns match the fields of the table that the batch was built for. A
	// column whose Len is 0 is Absent in every row.
	Columns   []Column
	Topic     string
	Partition int32
	// Offsets has each row's Kafka offset.
	Offsets []int64
	// Timestamps has each row's Kafka timestamp, in milliseconds.
	Timestamps []int64
	// Shadowed is set when a record's own field filled a column with a position
	// role, which then says nothing of where rows came from.
	Shadowed bool
	// Changes is nil unless the rows are change data.
	Changes *Changes

	slab     *slab
	size     int
	released atomic.Int32
}

// Len returns the number of rows.
func (b *Batch) Len() int { return len(b.Offsets) }

// Size returns the bytes that the batch's buffers hold.
func (b *Batch) Size() int { return b.size }

// Retain keeps the buffers valid until one more call of Release.
func (b *Batch) Retain() { b.released.Add(-1) }

// Release gives up one hold on the batch; the last one recycles its buffers.
func (b *Batch) Release() {
	if b.released.Add(1) == 1 && b.slab != nil {
		b.slab.recycle()
		b.slab, b.Columns, b.Offsets, b.Timestamps = nil, nil, nil, nil
	}
}

// Rows are the rows [From, To) of a batch.
type Rows struct {
	Batch    *Batch
	From, To int
}

// Len returns the number of rows.
func (r Rows) Len() int { return r.To - r.From }

// Size returns the rows' share of their batch's bytes.
func (r Rows) Size() int { return r.Batch.size * r.Len() / max(r.Batch.Len(), 1) }

// buffer is a Column that is being filled. Marks lags behind Len until a slot needs one.
// A Tuple's members have slots only where it has a value, until they are sealed.
type buffer struct {
	// kind and width are the type's. With width first, adding a number touches one cache line.
	width int
	Column
	typ   *schema.Type
	kind  schema.Kind
	parts []*buffer
	// gaps counts the slots of a Tuple that hold no value.
	gaps int
	// path names the column in errors.
	path string
	_    [16]byte // a size of 192 keeps buffers aligned with cache lines
}

func newBuffer(t *schema.Type) *buffer {
	b := &buffer{typ: t, kind: t.Kind, width: t.Width()}
	for i := range t.Fields {
		b.parts = append(b.parts, newBuffer(&t.Fields[i].Type))
	}

	return b
}

// slotBytes returns what a slot takes even when it is empty: its mark, and its value or its end.
func (b *buffer) slotBytes() int {
	if b.typ.Kind == schema.Tuple || b.typ.Kind == schema.Variant {
		return 1 + b.partBytes()
	}

	return 1 + cmp.Or(b.width, 4)
}

func (b *buffer) partBytes() (sum int) {
	for _, part := range b.parts {
		sum += part.slotBytes()
	}

	return sum
}

func (b *buffer) endBytes() {
	b.Ends = append(b.Ends, uint32(len(b.Data)))
	b.Len++
}

// appendZeros is append of make, which would allocate at each call under the race detector.
func appendZeros[T any](values []T, n int) []T {
	start := len(values)
	values = slices.Grow(values, n)[:start+n]
	clear(values[start:])

	return values
}

func (b *buffer) padMarks() { b.Marks = appendZeros(b.Marks, b.Len-len(b.Marks)) }

// appendEmpty adds a slot that holds no value.
func (b *buffer) appendEmpty(mark Mark) {
	// The marks lag by a random count, so a short lag is made up in one step.
	if lag := b.Len - len(b.Marks); lag < 16 && cap(b.Marks)-len(b.Marks) >= 16 {
		*(*[16]Mark)(b.Marks[len(b.Marks):cap(b.Marks)]) = [16]Mark{}
		b.Marks = b.Marks[:b.Len]
	} else {
		b.padMarks()
	}

	b.Marks = append(b.Marks, mark)

	switch b.kind {
	case schema.String, schema.JSON, schema.Dynamic, schema.Array, schema.Map:
		b.Ends = append(b.Ends, uint32(b.Start(b.Len)))
	case schema.Tuple:
		b.gaps++
	case schema.Variant:
		for _, part := range b.parts {
			part.appendEmpty(Absent)
		}
	case schema.Enum:
		b.Data = appendInt(b.Data, int64(b.typ.Labels[0].Value), b.width)
	default:
		if b.putInt(0) {
			return
		}

		b.Data = appendZeros(b.Data, b.width)
	}

	b.Len++
}

// truncate keeps the first n slots, and drops any half-written one.
func (b *buffer) truncate(n int) {
	if n == 0 {
		b.Marks, b.gaps = b.Marks[:0], 0
	}

	kept := min(n, len(b.Marks))
	dropped := b.Marks[kept:]
	b.Len, b.Marks = n, b.Marks[:kept]

	switch b.kind {
	case schema.Tuple:
		for _, mark := range dropped {
			if mark != Present {
				b.gaps--
			}
		}

		n -= b.gaps
	case schema.String, schema.JSON, schema.Dynamic:
		b.Data, b.Ends = b.Data[:b.Start(n)], b.Ends[:n]
	case schema.Array, schema.Map:
		b.Ends = b.Ends[:n]
		n = b.Start(n)
	default:
		b.Data = b.Data[:n*b.width]
	}

	for _, part := range b.parts {
		part.truncate(min(n, part.Len))
	}
}

func (b *buffer) each(visit func(*buffer)) {
	visit(b)
	for _, part := range b.parts {
		part.each(visit)
	}
}
