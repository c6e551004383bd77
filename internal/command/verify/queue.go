package verify

import (
	"bytes"
	"encoding/binary"
	"errors"

	"github.com/sinkd/sinkd/internal/command/verify/spill"
	"github.com/sinkd/sinkd/internal/destination/readback"
	"github.com/sinkd/sinkd/pkg/batch"
)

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

// popAll returns copies of the items at a position.
func popAll(queue *sortedQueue, at position) (items []*item) {
	for next := queue.popAt(at); next != nil; next = queue.popAt(at) {
		kept := new(item)
		kept.copyFrom(next)
		items = append(items, kept)
	}

	return items
}
