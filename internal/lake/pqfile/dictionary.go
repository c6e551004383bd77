package pqfile

import (
	"bytes"
	"hash/maphash"
)

const (
	maxDictionaryEntries = 2048
	maxDictionaryBytes   = 64 << 10
	// A dictionary that has reached either of these must be saving something to grow further.
	trialEntries, trialBytes = 96, 2 << 10
)

// A dictionary numbers a chunk's byte arrays for as long as few differ. Later pages are plain.
type dictionary struct {
	plain []byte
	// starts has where each entry is in plain.
	starts []uint32
	// slots is an open-addressed table of entry numbers plus one.
	slots   []uint16
	lookups int
	closed  bool
}

func (d *dictionary) reset() {
	*d = dictionary{plain: d.plain[:0], starts: d.starts[:0], slots: d.slots[:0]}
}

func (d *dictionary) memory() int { return cap(d.plain) + 4*cap(d.starts) + 2*cap(d.slots) }

// index appends the number of each plain value. If it fails, the entries are as they were.
func (d *dictionary) index(indexes []int32, plain []byte, seed maphash.Seed) (_ []int32, ok bool) {
	entries, size := len(d.starts), len(d.plain)
	for len(plain) > 0 && !d.closed {
		if 4*len(d.starts) >= len(d.slots) {
			d.grow(seed)
		}

		var value []byte
		value, plain = nextByteArray(plain)
		d.lookups++

		slot := d.find(value, seed)
		if *slot == 0 {
			n := len(d.starts)
			useless := (n >= trialEntries || len(d.plain) >= trialBytes) && 8*n > 7*(d.lookups-1)
			if useless || n == maxDictionaryEntries || len(d.plain)+len(value) > maxDictionaryBytes {
				d.starts, d.plain, d.closed = d.starts[:entries], d.plain[:size], true
				break
			}

			d.starts = append(d.starts, uint32(len(d.plain)))
			d.plain = appendByteArray(d.plain, value)
			*slot = uint16(n + 1)
		}

		indexes = append(indexes, int32(*slot)-1)
	}

	return indexes, !d.closed
}

// find returns the slot that has value, or the empty one that would.
func (d *dictionary) find(value []byte, seed maphash.Seed) *uint16 {
	mask := uint64(len(d.slots) - 1)
	for i := maphash.Bytes(seed, value); ; i++ {
		slot := &d.slots[i&mask]
		if *slot == 0 {
			return slot
		}

		if entry, _ := nextByteArray(d.plain[d.starts[*slot-1]:]); bytes.Equal(entry, value) {
			return slot
		}
	}
}

func (d *dictionary) grow(seed maphash.Seed) {
	if size := max(4*len(d.slots), 32); size <= cap(d.slots) {
		d.slots = d.slots[:size]
		clear(d.slots)
	} else {
		d.slots = make([]uint16, size)
	}

	for i, start := range d.starts {
		entry, _ := nextByteArray(d.plain[start:])
		*d.find(entry, seed) = uint16(i + 1)
	}
}
