package verify

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"

	"github.com/sinkd/sinkd/internal/command/verify/spill"
	"github.com/sinkd/sinkd/internal/destination/readback"
	"github.com/sinkd/sinkd/pkg/batch"
)

// place is a record's position. Its partition is an index in the check's sorted list.
type place struct {
	partition uint32
	offset    int64
}

func (p place) compare(other place) int {
	return cmp.Or(cmp.Compare(p.partition, other.partition), cmp.Compare(p.offset, other.offset))
}

type flags uint16

const (
	// outside is a record beyond the range, read only because it may account for a row.
	outside flags = 1 << iota
	lettered
	replayed
	skipAsked
	// rowless is a record that is right to give no row.
	rowless
	// refused is a record that the table cannot take, for the reason in its note.
	refused
	superseded
	// deletes is a change after which its key must have no row.
	deletes
	// truncated is a change whose row a truncate has removed.
	truncated
	// truncates is a truncate at the source.
	truncates
	// inFlight is a record past the committed offset, which may or may not have been published.
	inFlight
	// placed is a row whose place is set.
	placed
)

// Marks of a record's cell that are none of package batch's.
const (
	// unknown is matched by any value.
	unknown batch.Mark = 0xFF - iota
	// unchanged has the value of the key's change before.
	unchanged
)

// item is a record or a row.
type item struct {
	key [16]byte
	// version orders the changes of a key. It is zero for anything else.
	version uint64
	place
	flags
	timestamp int64
	cells     []readback.Cell
	note      string
}

func (f flags) has(some flags) bool { return f&some != 0 }

// owesRow reports whether the table is wrong to lack the record.
func (f flags) owesRow() bool {
	return !f.has(outside|rowless|superseded|deletes) && !f.excused()
}

// excused reports whether a record is right to have left no trace.
func (f flags) excused() bool { return f.has(lettered|skipAsked) && !f.has(replayed) }

func (it *item) copyFrom(other *item) {
	cells := append(it.cells[:0], other.cells...)
	*it = *other
	it.cells = cells
}

// pile holds items, and gives them back by place or, if it is keyed, by key, version and place.
type pile struct {
	sorter *spill.Sorter
	keyed  bool
	// owedFirst puts, within a key, the records that owe a row before the others.
	owedFirst bool
	count     int64

	scratch []byte
	head    item
	hasHead bool
}

// add returns the pile's first failure, as close does too.
func (p *pile) add(it *item) error {
	data := p.scratch[:0]
	if p.keyed {
		data = append(data, it.key[:]...)
		if p.owedFirst && !it.owesRow() {
			data = append(data, 1)
		} else {
			data = append(data, 0)
		}

		data = binary.BigEndian.AppendUint64(data, it.version)
	}

	data = binary.BigEndian.AppendUint32(data, it.partition)
	data = binary.BigEndian.AppendUint64(data, uint64(it.offset))
	data = binary.BigEndian.AppendUint16(data, uint16(it.flags))
	data = binary.BigEndian.AppendUint64(data, uint64(it.timestamp))

	data = binary.BigEndian.AppendUint32(data, uint32(len(it.cells)))
	for _, cell := range it.cells {
		data = binary.AppendUvarint(append(data, byte(cell.Mark)), cell.Digest)
	}

	p.scratch, p.count = append(data, it.note...), p.count+1

	return p.sorter.Add(p.scratch)
}

// peek returns the first item that is left, or nil. It is valid until the next peek after a pop.
func (p *pile) peek() *item {
	it := &p.head
	if p.hasHead {
		return it
	}

	data := p.sorter.Next()
	if data == nil {
		return nil
	}

	if p.keyed {
		data = data[copy(it.key[:], data)+1:]
		it.version, data = binary.BigEndian.Uint64(data), data[8:]
	}

	it.partition, it.offset = binary.BigEndian.Uint32(data), int64(binary.BigEndian.Uint64(data[4:]))
	it.flags, it.timestamp = flags(binary.BigEndian.Uint16(data[12:])), int64(binary.BigEndian.Uint64(data[14:]))
	count := binary.BigEndian.Uint32(data[22:])

	it.cells, data = it.cells[:0], data[26:]
	for range count {
		digest, size := binary.Uvarint(data[1:])
		it.cells, data = append(it.cells, readback.Cell{Mark: batch.Mark(data[0]), Digest: digest}), data[1+size:]
	}

	it.note, p.hasHead = string(data), true

	return it
}

func (p *pile) pop() *item {
	it := p.peek()
	p.hasHead = false

	return it
}

// popKey pops the first item if it has the key.
func (p *pile) popKey(key [16]byte) *item {
	if it := p.peek(); it == nil || it.key != key {
		return nil
	}

	return p.pop()
}

// popAt pops the first item if it is at the place.
func (p *pile) popAt(at place) *item {
	if it := p.peek(); it == nil || it.place != at {
		return nil
	}

	return p.pop()
}

// sides are the two things that are compared.
type sides struct{ records, rows *pile }

func (s sides) close() error { return errors.Join(s.records.sorter.Close(), s.rows.sorter.Close()) }

// least returns the first item of either side, or nil if both are empty.
func (s sides) least() *item {
	record, row := s.records.peek(), s.rows.peek()
	switch {
	case record == nil:
		return row
	case row == nil, s.records.keyed && bytes.Compare(record.key[:], row.key[:]) <= 0, !s.records.keyed && record.compare(row.place) <= 0:
		return record
	default:
		return row
	}
}
