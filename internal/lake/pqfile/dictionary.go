package pqfile

import (
	"bytes"
	"encoding/binary"
	"hash/maphash"
	"math/bits"
	"math/rand/v2"
)

const (
	maxDictionaryEntries = 2048
	maxDictionaryBytes   = 64 << 10
	// trialBytes is the size from which a dictionary must have met repeats, however few its entries are.
	trialBytes = 4 << 10
	// minUsefulEntries is how many distinct values are worth a dictionary even if pages are small.
	minUsefulEntries = 512
)

// A dictionary numbers a chunk's values for as long as few differ. Later pages are plain.
type dictionary struct {
	// plain has the entries in their plain encoding.
	plain   []byte
	entries []entry
	// slots is an open-addressed table of entry numbers plus one.
	slots []uint16
	// indexed counts the values of earlier pages.
	indexed int
	closed  bool
}

type entry struct {
	key   key
	start uint32 // in plain
}

// A key is the first keyBytes of a plain value, padded with zeros. A longer value has a hash for its second half.
type key struct{ low, high uint64 }

const keyBytes = 16

var (
	// keyMasks has, for each size of value, the bits that it fills.
	keyMasks = func() (masks [keyBytes + 1]key) {
		for size := range masks {
			masks[size] = key{low: 1<<(8*size) - 1, high: 1<<(8*max(size-8, 0)) - 1}
		}

		return masks
	}()

	hashSeed = maphash.MakeSeed()
	hashKey  = key{rand.Uint64(), rand.Uint64()}
)

func (k key) hash() uint64 {
	high, low := bits.Mul64(k.low^hashKey.low, k.high^hashKey.high)
	return (high ^ low) * 0x9e3779b97f4a7c15 >> 32
}

func (d *dictionary) reset() {
	clear(d.slots)
	*d = dictionary{plain: d.plain[:0], entries: d.entries[:0], slots: d.slots}
}

func (d *dictionary) memory() int { return cap(d.plain) + footprint(d.entries) + footprint(d.slots) }

// index fills indexes with the number of each plain value. They are width bytes each, or byte arrays if that is 0, and plain has
// keyBytes of spare capacity. If index fails, the entries are as they were and the dictionary is closed.
func (d *dictionary) index(indexes []int32, plain []byte, width int) (ok bool) {
	entriesBefore, bytesBefore := len(d.entries), len(d.plain)

	if len(d.slots) == 0 {
		d.grow()
	}

	for i := range indexes {
		size := width
		if width == 0 {
			size = lengthBytes + int(binary.LittleEndian.Uint32(plain))
		}

		value, head, mask := plain[:size], plain[:keyBytes], &keyMasks[min(size, keyBytes)]
		plain = plain[size:]

		k := key{binary.LittleEndian.Uint64(head) & mask.low, binary.LittleEndian.Uint64(head[8:]) & mask.high}
		if size > keyBytes {
			k.high = maphash.Bytes(hashSeed, value)
		}

		slot := d.find(k, k.hash())
		for size > keyBytes && d.slots[slot] != 0 && !bytes.HasPrefix(d.plain[d.entries[d.slots[slot]-1].start:], value) {
			slot = d.find(k, slot+1)
		}

		indexes[i] = int32(d.slots[slot]) - 1
		if indexes[i] >= 0 {
			continue
		}

		if len(d.entries) == maxDictionaryEntries || len(d.plain)+size > maxDictionaryBytes || d.repeatsTooRarely(i, len(indexes)) {
			d.entries, d.plain, d.closed = d.entries[:entriesBefore], d.plain[:bytesBefore], true
			return false
		}

		indexes[i] = d.add(slot, k, value)
	}

	d.indexed += len(indexes)

	return true
}

// find returns the first slot, from the one at start on, that has the key or is empty.
func (d *dictionary) find(k key, start uint64) uint64 {
	for slot := start; ; slot++ {
		slot &= uint64(len(d.slots) - 1)

		number := d.slots[slot]
		if number == 0 || d.entries[number-1].key == k {
			return slot
		}
	}
}

// repeatsTooRarely judges by the first values of a page whether the column has more distinct ones than a dictionary is good for.
// Among n draws from d distinct values, about n²/2d are repeats.
func (d *dictionary) repeatsTooRarely(done, pageValues int) bool {
	n, useful := len(d.entries), min(max(d.indexed+pageValues, minUsefulEntries), maxDictionaryEntries)
	repeats := d.indexed + done - n

	// It asks for half the repeats that the useful number of distinct values would give, once those are at least four.
	return 4*useful*repeats < n*n && (n*n >= 8*useful || len(d.plain) >= trialBytes)
}

func (d *dictionary) add(slot uint64, k key, value []byte) (number int32) {
	d.entries = append(d.entries, entry{key: k, start: uint32(len(d.plain))})
	d.plain = append(d.plain, value...)

	d.slots[slot] = uint16(len(d.entries))

	if 4*len(d.entries) > len(d.slots) {
		d.grow()
	}

	return int32(len(d.entries) - 1)
}

func (d *dictionary) grow() {
	d.slots = make([]uint16, max(4*len(d.slots), 32))

	for i, e := range d.entries {
		slot := d.find(e.key, e.key.hash())
		for d.slots[slot] != 0 { // long values may share a key
			slot = d.find(e.key, slot+1)
		}

		d.slots[slot] = uint16(i + 1)
	}
}
