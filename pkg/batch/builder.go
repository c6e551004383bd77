package batch

import (
	"cmp"
	"math"
	"math/bits"
	"slices"
	"sync"

	"github.com/sinkd/sinkd/pkg/schema"
)

// Builder collects rows for one table. Its appenders stay valid from batch to
// batch. It is not safe for concurrent use.
type Builder struct {
	table     *schema.Schema
	rules     Rules
	buffers   []*buffer // by column; nil until a field is bound to it
	appenders []Appender
	active    []*buffer
	// all has the active buffers, and those within them.
	all []*buffer

	offsets, timestamps []int64
	spare               *spareBuffers
	// clamps has the row of each value that was clamped, in order.
	clamps []int

	// rowBytes is the least that a row takes, and entryBytes what the entries in complete rows take besides.
	rowBytes, entryBytes int
	// room is what the row being built has left of Rules.MaxRowBytes.
	room int
}

// NewBuilder returns a builder for the table's columns.
func NewBuilder(table *schema.Schema, rules Rules) *Builder {
	n := len(table.Fields())
	rules.MaxRowBytes = cmp.Or(rules.MaxRowBytes, math.MaxInt32)

	return &Builder{table: table, rules: rules, room: rules.MaxRowBytes, buffers: make([]*buffer, n), appenders: make([]Appender, n)}
}

// Column returns the appender of column i. Columns that are never asked for cost nothing.
func (b *Builder) Column(i int) Appender {
	if b.appenders[i] == nil {
		field := &b.table.Fields()[i]
		buf := newBuffer(&field.Type)
		buf.each(b.borrow)
		buf.each(func(part *buffer) { b.all = append(b.all, part) })

		for range b.Len() {
			buf.appendEmpty(Absent)
		}

		b.buffers[i], b.appenders[i] = buf, b.newCell(field.Name, buf).appender()
		b.rowBytes += buf.slotBytes()
		b.active = append(b.active, buf)
	}

	return b.appenders[i]
}

// Filled reports whether column i has a value in the row being built.
func (b *Builder) Filled(i int) bool { return b.buffers[i] != nil && b.buffers[i].Len > b.Len() }

// Len returns the number of complete rows.
func (b *Builder) Len() int { return len(b.offsets) }

// Footprint estimates the bytes of the complete rows, leaving out their text, which is no larger than it was in the records.
func (b *Builder) Footprint() int { return b.Len()*b.rowBytes + b.entryBytes }

// charge takes the bytes of one more entry out of the row's room, before the entry is made.
func (c *cell) charge(bytes int) error {
	c.builder.room -= bytes
	if c.builder.room < 0 {
		return c.rowTooLarge()
	}

	return nil
}

func (c *cell) rowTooLarge() error {
	return c.fail("the record's lists would take more than %d bytes as columns; raise limits.max_row_bytes, or make this a String column",
		c.builder.rules.MaxRowBytes)
}

// EndRow completes a row; columns that got no value are Absent in it.
func (b *Builder) EndRow(offset, timestamp int64) error {
	rows := b.Len() + 1
	for start := 0; start < len(b.active); start += 64 {
		columns := b.active[start:min(start+64, len(b.active))]

		for others := ofOtherLength(columns, rows); others != 0; others &= others - 1 {
			if err := columns[bits.TrailingZeros64(others)].complete(rows); err != nil {
				return err
			}
		}
	}

	b.offsets, b.timestamps = append(b.offsets, offset), append(b.timestamps, timestamp)
	b.entryBytes += b.rules.MaxRowBytes - b.room
	b.room = b.rules.MaxRowBytes

	return nil
}

// ofOtherLength returns a bit for each of up to 64 buffers that does not have n slots. Fields are absent at random, so it takes no branch.
func ofOtherLength(buffers []*buffer, n int) (others uint64) {
	for i := len(buffers) - 1; i >= 0; i-- {
		differs := uint64(buffers[i].Len ^ n)
		others = others<<1 | -differs>>63
	}

	return others
}

// complete brings a column that should have been given one value to n slots.
func (b *buffer) complete(n int) error {
	if b.Len > n {
		return &ValueError{Column: b.path, Twice: true, Reason: "the record gives it two values; remove or exclude one of the fields"}
	}

	if b.Len < n {
		b.appendEmpty(Absent)
	}

	return nil
}

// Rollback removes the row being built from every column.
func (b *Builder) Rollback() {
	for _, column := range b.active {
		column.truncate(b.Len())
	}

	b.clamps, b.room = b.clamps[:b.clamped()], b.rules.MaxRowBytes
}

// clamped returns how many values of the complete rows were clamped.
func (b *Builder) clamped() int {
	n, _ := slices.BinarySearch(b.clamps, b.Len())
	return n
}

// RollbackTo is Rollback that also removes the complete rows after the first n.
func (b *Builder) RollbackTo(n int) {
	b.offsets, b.timestamps = b.offsets[:n], b.timestamps[:n]
	b.Rollback()
}

// spareBuffers pass from builder to builder, so that memory grows with the
// number of builders at work and not with the number of tables.
type spareBuffers struct {
	columns             []Column
	offsets, timestamps []int64
}

var sparePool = sync.Pool{New: func() any { return new(spareBuffers) }}

// Wake takes buffers from a shared pool. It is optional, and goes before the first row after Rest.
func (b *Builder) Wake() {
	b.spare, _ = sparePool.Get().(*spareBuffers)
	b.offsets, b.timestamps = b.spare.offsets, b.spare.timestamps

	for _, buf := range b.all {
		b.borrow(buf)
	}
}

func (b *Builder) borrow(buf *buffer) {
	if b.spare != nil && len(b.spare.columns) > 0 {
		last := len(b.spare.columns) - 1
		buf.Column, b.spare.columns = b.spare.columns[last], b.spare.columns[:last]
	}
}

// Rest drops any rows that were not sealed, and hands the builder's buffers to the shared pool.
func (b *Builder) Rest() {
	spare := b.spare
	if spare == nil {
		spare = new(spareBuffers)
	}

	// In reverse, so that the next builder of this shape gets each buffer back for the same column.
	for _, buf := range slices.Backward(b.all) {
		spare.columns = append(spare.columns, Column{Data: buf.Data[:0], Ends: buf.Ends[:0], Marks: buf.Marks[:0]})
		buf.Column, buf.gaps = Column{}, 0
	}

	spare.offsets, spare.timestamps = b.offsets[:0], b.timestamps[:0]
	b.offsets, b.timestamps, b.spare, b.clamps = nil, nil, nil, nil
	b.entryBytes, b.room = 0, b.rules.MaxRowBytes
	sparePool.Put(spare)
}

func (b *Builder) newCell(path string, buf *buffer) cell {
	buf.path = path

	c := cell{Refuser: Refuser{Column: path, Holds: buf.typ.String()}, buffer: buf, builder: b, reportsInexact: b.rules.OnInexact != nil}
	if keepsText(buf.typ.Kind) {
		c.textCell = &c
	}

	return c
}

func (c cell) appender() Appender { return c.withRules(c.plainAppender()) }

func (c cell) plainAppender() Appender {
	if slices.ContainsFunc(c.typ.Fields, hasUnsupportedPart) {
		return newUnsupportedAppender(c)
	}

	switch c.typ.Kind {
	case schema.Bool:
		return &boolAppender{c}
	case schema.Int, schema.UInt, schema.Decimal:
		return newExactAppender(c)
	case schema.Float:
		return &floatAppender{c}
	case schema.String:
		return &stringAppender{newDocument(c)}
	case schema.JSON:
		return &jsonAppender{newDocument(c)}
	case schema.FixedString:
		return &fixedStringAppender{c}
	case schema.UUID:
		return &uuidAppender{c}
	case schema.IPv4, schema.IPv6:
		return &addressAppender{c}
	case schema.Enum:
		return newEnumAppender(c)
	case schema.Date, schema.Date32, schema.DateTime, schema.DateTime64:
		return newTimeAppender(c)
	case schema.Array:
		return &arrayAppender{cell: c, element: c.entry(0).appender(), entryBytes: c.partBytes()}
	case schema.Map:
		return &mapAppender{cell: c, key: c.entry(0).plainAppender(), value: c.entry(1).appender(), entryBytes: c.partBytes()}
	case schema.Tuple:
		return newTupleAppender(c)
	case schema.Variant:
		return newVariantAppender(c)
	case schema.Dynamic:
		return newDynamicAppender(c)
	case schema.Clock:
		return &clockAppender{c}
	default:
		return newUnsupportedAppender(c)
	}
}

func hasUnsupportedPart(field schema.Field) bool {
	return field.Type.Kind == schema.Unsupported || slices.ContainsFunc(field.Type.Fields, hasUnsupportedPart)
}

func newUnsupportedAppender(c cell) Appender {
	c.Holds += ", which sinkd cannot write; change the column's type or exclude the field"
	c.unsupported = true

	return &unsupportedAppender{c}
}

// unsupportedAppender leaves its column to the default, which is all that null asks for.
type unsupportedAppender struct{ cell }

func (a *unsupportedAppender) Text(v []byte) error { return a.Refuser.Text(v) }

func (a *unsupportedAppender) Null() error {
	a.appendEmpty(Absent)
	return nil
}
