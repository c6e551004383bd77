package wire

import (
	"encoding/binary"
	"math/bits"
)

// This file writes LZ4 blocks whose matches lie within single values. A general encoder learns where to look next
// only from the match before, and spends most of its time waiting for that. Here the next value's place is known.

const (
	// minMatch is the shortest match that LZ4 can express, and maxNibble the first length that takes a further byte.
	minMatch, maxNibble = 4, 15

	wordSize = 8
	// maxStringSize is the longest string that is matched, with the byte that gives its length.
	maxStringSize = 4 * wordSize
	// lz4Tail is left as literals, so that whole words can be read anywhere before it. LZ4 itself demands 12 bytes.
	lz4Tail = maxStringSize + 2*wordSize

	tableBits = 13
)

// valueMatcher has, for each hash, the low 16 bits of the last position that had it. LZ4 reaches no further back than those do.
type valueMatcher [1 << tableBits]uint16

// swap notes a key's position, and returns how far back it may have been seen last. Zero is no offset.
func (m *valueMatcher) swap(key uint64, at int) (offset int) {
	const prime = 0x9e3779b185ebca87

	slot := &m[key*prime>>(64-tableBits)]
	offset, *slot = int(uint16(at)-*slot), uint16(at)

	return offset
}

// matching is one of valueMatcher's ways. It writes sequences, and leaves the last literals to its caller.
type matching func(m *valueMatcher, dst, src []byte) (read, written int)

// matchings has the ways that may suit each content.
var matchings = map[Content][]matching{
	Words:   {(*valueMatcher).matchWords},
	Strings: {(*valueMatcher).matchStrings, (*valueMatcher).matchPrefixes},
}

// compress writes src to dst, which must have maxLZ4Size, and returns the size. The block is right whatever src holds.
func (m *valueMatcher) compress(dst, src []byte, match matching) int {
	clear(m[:])

	read, written := match(m, dst, src)

	return putLiterals(dst, written, src[read:], 0)
}

// maxLZ4Size leaves room for putShortSequence to write past the end of a block.
func maxLZ4Size(size int) int { return size + size/255 + 2*len(shortSequence{}) }

// matchWords matches the high bytes of each number with those of an earlier one.
func (m *valueMatcher) matchWords(dst, src []byte) (read, written int) {
	for at := 0; at < len(src)-lz4Tail; at += wordSize {
		word := binary.LittleEndian.Uint64(src[at : at+wordSize])
		offset := m.swap(word>>16, at)

		changed := word ^ binary.LittleEndian.Uint64(src[at-offset:at-offset+wordSize])
		if changed>>(64-8*minMatch) != 0 || offset == 0 {
			continue
		}

		length := bits.LeadingZeros64(changed) >> 3
		start := at + wordSize - length

		if start-read < maxNibble {
			written += putShortSequence((*shortSequence)(dst[written:]), (*[16]byte)(src[read:]), start-read, offset, length)
		} else {
			written = putSequence(dst, written, src[read:start], offset, length)
		}

		read = at + wordSize
	}

	return read, written
}

// stringMasks keep, for each size, as many leading bytes of four words.
var stringMasks = func() (masks [maxStringSize + 1][4]uint64) {
	for size := range masks {
		for i := range size {
			masks[size][i/wordSize] |= 0xff << (i % wordSize * 8)
		}
	}

	return masks
}()

// matchStrings matches each short string with an equal one. It gives up at a string whose length takes several bytes.
func (m *valueMatcher) matchStrings(dst, src []byte) (read, written int) {
	for at := 0; at < len(src)-lz4Tail && src[at] <= maxShortString; at += 1 + int(src[at]) {
		size := 1 + int(src[at])
		if size < minMatch || size > maxStringSize {
			continue
		}

		mask := &stringMasks[size]
		a, b, c, d := maskedWords((*[maxStringSize]byte)(src[at:]), mask)
		offset := m.swap(a+bits.RotateLeft64(b, 13)+bits.RotateLeft64(c, 29)+bits.RotateLeft64(d, 43), at)

		e, f, g, h := maskedWords((*[maxStringSize]byte)(src[at-offset:]), mask)
		if (a^e)|(b^f)|(c^g)|(d^h) != 0 || offset == 0 {
			continue
		}

		if at-read < maxNibble {
			written += putShortSequence((*shortSequence)(dst[written:]), (*[16]byte)(src[read:]), at-read, offset, size)
		} else {
			written = putSequence(dst, written, src[read:at], offset, size)
		}

		read = at + size
	}

	return read, written
}

// matchPrefixes matches the first word of each short string, as codes have the same start and differ at their end.
func (m *valueMatcher) matchPrefixes(dst, src []byte) (read, written int) {
	for at := 0; at < len(src)-lz4Tail && src[at] <= maxShortString; at += 1 + int(src[at]) {
		word := binary.LittleEndian.Uint64(src[at : at+wordSize])
		offset := m.swap(word, at)

		changed := word ^ binary.LittleEndian.Uint64(src[at-offset:at-offset+wordSize])

		length := min(bits.TrailingZeros64(changed)>>3, 1+int(src[at]))
		if length < minMatch || offset == 0 {
			continue
		}

		if at-read < maxNibble {
			written += putShortSequence((*shortSequence)(dst[written:]), (*[16]byte)(src[read:]), at-read, offset, length)
		} else {
			written = putSequence(dst, written, src[read:at], offset, length)
		}

		read = at + length
	}

	return read, written
}

func maskedWords(p *[maxStringSize]byte, mask *[4]uint64) (a, b, c, d uint64) {
	return binary.LittleEndian.Uint64(p[:]) & mask[0], binary.LittleEndian.Uint64(p[8:]) & mask[1],
		binary.LittleEndian.Uint64(p[16:]) & mask[2], binary.LittleEndian.Uint64(p[24:]) & mask[3]
}

// shortSequence has room for fewer than maxNibble literals, and the match of one value.
type shortSequence [20]byte

// putShortSequence is putSequence with no branch. It writes more than it may need, and returns how much counts.
func putShortSequence(out *shortSequence, literals *[16]byte, count, offset, length int) int {
	excess := length - minMatch - maxNibble

	out[0] = byte(count<<4 | min(length-minMatch, maxNibble))
	*(*[16]byte)(out[1:]) = *literals
	binary.LittleEndian.PutUint32(out[1+count&15:], uint32(offset|excess<<16))

	// The excess counts unless it is negative.
	return count + 4 + excess>>63
}

// putSequence writes literals and the match that follows them at a place in dst, and returns the next place.
func putSequence(dst []byte, at int, literals []byte, offset, length int) int {
	at = putLiterals(dst, at, literals, min(length-minMatch, maxNibble))
	binary.LittleEndian.PutUint16(dst[at:], uint16(offset))

	return putExcess(dst, at+2, length-minMatch)
}

// putLiterals begins a sequence, whose first byte also has a nibble for the match.
func putLiterals(dst []byte, at int, literals []byte, matchNibble int) int {
	dst[at] = byte(min(len(literals), maxNibble)<<4 | matchNibble)
	at = putExcess(dst, at+1, len(literals))

	return at + copy(dst[at:], literals)
}

// putExcess writes as much of a length as a nibble cannot hold.
func putExcess(dst []byte, at, length int) int {
	for length -= maxNibble; length >= 0; length -= 255 {
		dst[at] = byte(min(length, 255))
		at++
	}

	return at
}
