package pqfile

import (
	"bytes"
	"encoding/binary"
	"math"
)

// An order is how a leaf's values compare.
type order uint8

const (
	unordered order = iota
	bySigned
	byUnsigned
	byFloat
	byBytes
	bySignedBytes
)

// maxBoundBytes keeps footers small: a chunk whose least or greatest value is longer has no bounds.
const maxBoundBytes = 256

// bounds are the least and the greatest value of a column chunk, in their plain encoding.
type bounds struct {
	least, greatest []byte
	seen, givenUp   bool
}

func (b *bounds) reset() { *b = bounds{least: b.least[:0], greatest: b.greatest[:0]} }

func (b *bounds) known() bool { return b.seen && !b.givenUp }

// include widens the bounds to a run of plain values.
func (b *bounds) include(e *encoding, plain []byte) {
	if len(plain) == 0 || b.givenUp || e.order == unordered {
		return
	}

	if e.order == byBytes || e.order == bySignedBytes {
		b.includeBytes(e, plain)
		return
	}

	width := e.plainWidth

	low, high := keyRange(e, plain)
	if b.seen {
		low, high = min(low, sortKey(e, b.least)), max(high, sortKey(e, b.greatest))
	}

	low, high = fromSortKey(e, low), fromSortKey(e, high)
	if e.order == byFloat {
		// Readers disagree on where NaN sorts, and the format wants both zeros within the bounds.
		infinity := math.Float64bits(math.Inf(1))
		if width == 4 {
			infinity = uint64(math.Float32bits(float32(math.Inf(1)))) << 32
		}

		b.givenUp = low&^signBit > infinity || high&^signBit > infinity

		if low == 0 {
			low = signBit
		}

		if high == signBit {
			high = 0
		}
	}

	b.least = binary.LittleEndian.AppendUint64(b.least[:0], low>>(64-8*width))[:width]
	b.greatest = binary.LittleEndian.AppendUint64(b.greatest[:0], high>>(64-8*width))[:width]
	b.seen = true
}

const signBit = 1 << 63

// sortKey maps the number that plain starts with to one that sorts as unsigned.
func sortKey(e *encoding, plain []byte) uint64 {
	var v uint64
	if e.plainWidth == 4 {
		v = uint64(binary.LittleEndian.Uint32(plain)) << 32
	} else {
		v = binary.LittleEndian.Uint64(plain)
	}

	always, ifNegative := e.keyMasks()

	return v ^ always ^ uint64(int64(v)>>63)&ifNegative
}

func fromSortKey(e *encoding, key uint64) uint64 {
	always, ifNegative := e.keyMasks()
	key ^= always

	return key ^ uint64(int64(key)>>63)&ifNegative
}

// keyMasks returns the bits that sortKey flips.
func (e *encoding) keyMasks() (always, ifNegative uint64) {
	switch e.order {
	case bySigned:
		return signBit, 0
	case byFloat:
		return signBit, signBit - 1
	default:
		return 0, 0
	}
}

// keyRange is sortKey over a whole page, with its branches outside the loops.
func keyRange(e *encoding, plain []byte) (low, high uint64) {
	always, ifNegative := e.keyMasks()

	low = math.MaxUint64
	if e.plainWidth == 4 {
		for ; len(plain) >= 4; plain = plain[4:] {
			v := uint64(binary.LittleEndian.Uint32(plain)) << 32
			key := v ^ always ^ uint64(int64(v)>>63)&ifNegative
			low, high = min(low, key), max(high, key)
		}

		return low, high
	}

	for ; len(plain) >= 8; plain = plain[8:] {
		v := binary.LittleEndian.Uint64(plain)
		key := v ^ always ^ uint64(int64(v)>>63)&ifNegative
		low, high = min(low, key), max(high, key)
	}

	return low, high
}

func (b *bounds) includeBytes(e *encoding, plain []byte) {
	var flip uint64
	if e.order == bySignedBytes {
		flip = signBit
	}

	least, greatest := b.least, b.greatest
	low, high := prefix(least, flip), prefix(greatest, flip)

	for len(plain) > 0 {
		var value []byte
		if e.plainWidth > 0 {
			value, plain = plain[:e.plainWidth], plain[e.plainWidth:]
		} else {
			value, plain = nextByteArray(plain)
		}

		// The prefix decides most comparisons.
		p := prefix(value, flip)
		if !b.seen || p < low || p == low && bytes.Compare(value, least) < 0 {
			least, low = value, p
		}

		if !b.seen || p > high || p == high && bytes.Compare(value, greatest) > 0 {
			greatest, high = value, p
		}

		b.seen = true
	}

	b.givenUp = max(len(least), len(greatest)) > maxBoundBytes
	if !b.givenUp {
		b.least, b.greatest = append(b.least[:0], least...), append(b.greatest[:0], greatest...)
	}
}

// prefix returns a value's first eight bytes, padded with zeros, as a number that sorts as they do.
func prefix(value []byte, flip uint64) (first uint64) {
	if len(value) >= 8 {
		return binary.BigEndian.Uint64(value) ^ flip
	}

	for i, b := range value {
		first |= uint64(b) << (56 - 8*i)
	}

	return first ^ flip
}
