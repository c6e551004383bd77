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

// position is where a record is in Kafka. Its partition is an index in comparison.partitions.
type position struct {
	partition uint32
	offset    int64
}

func (p position) compare(other position) int {
	return cmp.Or(cmp.Compare(p.partition, other.partition), cmp.Compare(p.offset, other.offset))
}

// flags are what is known of an item besides its values.
type flags uint16

const (
	// outside is a record beyond the range, read only because it may account for a row.
	outside flags = 1 << iota
	// deadLettered is a record that has a dead letter, and replayed one whose dead letter was delivered.
	deadLettered
	replayed
	// skipRequested is a record that was named to sinkd skip.
	skipRequested
	// discarded is a dead letter that an operator has given up.
	discarded
	// givesNoRow is a record that is right to give no row.
	givesNoRow
	// refused is a record that the table cannot take, for the reason in its note.
	refused
	// superseded is a record that gave way to another of its key.
	superseded
	// displaced is a change whose row has given way to one of another record key.
	displaced
	// deletes is a change after which its key must have no row.
	deletes
	// truncated is a change whose row a truncate has removed.
	truncated
	// truncates is a truncate at the source.
	truncates
	// inFlight is a record past the committed offset, which may or may not have been published.
	inFlight
	// positioned is a row that has been given a position.
	positioned
)

// A record's cell can have these marks besides those of package batch.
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
	position
	flags
	timestamp int64
	cells     []readback.Cell
	note      string
	// plainKey is the digest of a change's record key, or 0 if that is not plain.
	plainKey uint64
	// routes are the other tables that a record has rows in. A queue does not keep them.
	routes []string
}

func (f flags) has(some flags) bool { return f&some != 0 }

// needsRow reports whether the table is wrong to lack the record.
func (f flags) needsRow() bool {
	return !f.has(outside|givesNoRow|superseded|deletes) && !f.excused()
}

// excused reports whether a dead letter or a skip explains why a record has had no effect on the table.
func (f flags) excused() bool { return f.has(deadLettered|skipRequested) && !f.has(replayed) }

func (it *item) copyFrom(other *item) {
	cells := append(it.cells[:0], other.cells...)
	*it = *other
	it.cells = cells
}

// sortedQueue takes items in any order, and then gives them back sorted: by position or, if it is keyed, by key, version and position.
type sortedQueue struct {
	sorter *spill.Sorter
	keyed  bool
	// neededFirst puts, within a key, the records that need a row before the others.
	neededFirst bool
	count       int64

	scratch []byte
	head    item
	hasHead bool
}

// add encodes an item so that its bytes sort in the queue's order. It returns the queue's first failure, as closing it does.
func (q *sortedQueue) add(it *item) error {
	data := q.scratch[:0]
	if q.keyed {
		data = append(data, it.key[:]...)
		if q.neededFirst && !it.needsRow() {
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

	data = binary.AppendUvarint(data, it.plainKey)
	q.scratch = append(data, it.note...)
	q.count++

	return q.sorter.Add(q.scratch)
}

// peek returns the first item that is left, or nil. It is valid until the next peek after a pop.
func (q *sortedQueue) peek() *item {
	it := &q.head
	if q.hasHead {
		return it
	}

	data := q.sorter.Next()
	if data == nil {
		return nil
	}

	take := func(n int) []byte {
		field := data[:n]
		data = data[n:]

		return field
	}

	if q.keyed {
		it.key = [16]byte(take(16))
		take(1) // only orders the entries
		it.version = binary.BigEndian.Uint64(take(8))
	}

	it.partition = binary.BigEndian.Uint32(take(4))
	it.offset = int64(binary.BigEndian.Uint64(take(8)))
	it.flags = flags(binary.BigEndian.Uint16(take(2)))
	it.timestamp = int64(binary.BigEndian.Uint64(take(8)))

	it.cells = it.cells[:0]
	for range binary.BigEndian.Uint32(take(4)) {
		mark := batch.Mark(take(1)[0])
		digest, size := binary.Uvarint(data)
		take(size)

		it.cells = append(it.cells, readback.Cell{Mark: mark, Digest: digest})
	}

	plainKey, size := binary.Uvarint(data)
	take(size)

	it.plainKey = plainKey
	it.note = string(data)
	q.hasHead = true

	return it
}

func (q *sortedQueue) pop() *item {
	it := q.peek()
	q.hasHead = false

	return it
}

// popKey pops the first item if it has the key.
func (q *sortedQueue) popKey(key [16]byte) *item {
	if it := q.peek(); it == nil || it.key != key {
		return nil
	}

	return q.pop()
}

// popAt pops the first item if it is at the position.
func (q *sortedQueue) popAt(at position) *item {
	if it := q.peek(); it == nil || it.position != at {
		return nil
	}

	return q.pop()
}

// sides are the two things that are compared.
type sides struct{ records, rows *sortedQueue }

func (s sides) close() error { return errors.Join(s.records.sorter.Close(), s.rows.sorter.Close()) }

// first returns the first item of either side, or nil if both are empty.
func (s sides) first() *item {
	record, row := s.records.peek(), s.rows.peek()
	switch {
	case record == nil:
		return row
	case row == nil:
		return record
	}

	order := record.compare(row.position)
	if s.records.keyed {
		order = bytes.Compare(record.key[:], row.key[:])
	}

	if order <= 0 {
		return record
	}

	return row
}
