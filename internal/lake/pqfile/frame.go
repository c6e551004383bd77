package pqfile

import (
	"encoding/binary"
	"math/bits"
	"slices"

	"github.com/klauspost/compress/huff0"
)

// A frameWriter writes the two kinds of zstd frame (RFC 8878) that need no search for matches. Each is valid until the next.
type frameWriter struct {
	huffman       huff0.Scratch
	literals, out []byte
}

const (
	// maxStride and maxMatch are as far as sequence's codes go.
	maxStride          = 128
	minMatch, maxMatch = 3, 34
	// minBlockValues is enough for a block to save more than its headers take.
	minBlockValues = 64
	maxBlockBytes  = 64 << 10
	// minHuffmanBytes is the fewest literals that are worth a table of codes.
	minHuffmanBytes = 512

	// A frame starts with zstd's magic number, and says that it is one segment whose size follows in four bytes.
	frameStart = "\x28\xb5\x2f\xfd\xa0"

	lastBlock, rawBlock, compressedBlock = 1, 0 << 1, 2 << 1
	// These are a type of literals, with the format of the longest sizes.
	rawLiterals, huffmanLiterals = 0 | 3<<2, 2 | 3<<2
	// oneSymbolEach says that literal lengths, offsets and match lengths each have a single code in the block.
	oneSymbolEach = 1<<6 | 1<<4 | 1<<2
)

func (w *frameWriter) start(size int) {
	w.out = binary.LittleEndian.AppendUint32(append(w.out[:0], frameStart...), uint32(size))
}

// store returns a frame that has the page as it is.
func (w *frameWriter) store(page []byte) []byte {
	w.start(len(page))
	w.addRawBlocks(page, lastBlock)

	return w.out
}

// compress takes a page that ends with count values of stride bytes, and returns nil if they have too little in common.
//
// Such values often agree in some places: the high bytes of a number, or the length and the prefix of an id. zstd's encoder finds that
// match anew for each value, which is most of its work. Here all sequences are alike: a value's own bytes, then a copy from the last.
func (w *frameWriter) compress(page []byte, stride, count int) []byte {
	if stride > maxStride || count < 2 {
		return nil
	}

	first := len(page) - stride*count

	match, end := commonBytes(page[first:], stride)
	if match < minMatch {
		return nil
	}

	// From head on, each stride bytes end with the common ones.
	head := min(first+stride+end, len(page))
	w.start(len(page))
	w.addRawBlocks(page[:head], 0)

	// The first block spells out the offset. The later ones repeat it, which takes no bits.
	rest, blockValues := page[head:], minBlockValues

	s := sequence{literals: stride - match, match: match, offsetValue: stride + 3}

	for len(rest) >= minBlockValues*stride {
		size := min(blockValues, len(rest)/stride) * stride
		w.addCompressedBlock(rest[:size], s)
		rest, blockValues, s.offsetValue = rest[size:], maxBlockBytes/stride, 1
	}

	w.addRawBlocks(rest, lastBlock)

	return w.out
}

// commonBytes returns the length of the longest run of places in which all values agree, and the place after it.
// A run may go on from the end of one value into the next.
func commonBytes(values []byte, stride int) (length, end int) {
	var differences [maxStride / 8]uint64

	// Whole words are compared, so those of the last values, which would reach past the end, are left to the second loop.
	at, words := stride, (stride+7)/8
	for ; at+8*words <= len(values); at += stride {
		for w := range words {
			differences[w] |= binary.LittleEndian.Uint64(values[at+8*w:]) ^ binary.LittleEndian.Uint64(values[8*w:])
		}
	}

	for ; at < len(values); at++ {
		place := at % stride
		differences[place/8] |= uint64(values[at]^values[place]) << (place % 8 * 8)
	}

	run := 0
	for i := range 2 * stride {
		place := i % stride

		run++
		if byte(differences[place/8]>>(place%8*8)) != 0 {
			run = 0
		}

		if run > length {
			length, end = run, (place+1)%stride
		}
	}

	return min(length, maxMatch, stride-1), end
}

func (w *frameWriter) addRawBlocks(data []byte, flags int) {
	for len(data) > maxBlockBytes {
		w.addRawBlocks(data[:maxBlockBytes], 0)
		data = data[maxBlockBytes:]
	}

	w.out = append(appendLittleEndian(w.out, len(data)<<3|rawBlock|flags, 3), data...)
}

func (w *frameWriter) addCompressedBlock(values []byte, s sequence) {
	stride := s.literals + s.match

	w.literals = w.literals[:0]
	for value := range slices.Chunk(values, stride) {
		w.literals = append(w.literals, value[:s.literals]...)
	}

	header := len(w.out)
	w.out = append(w.out, 0, 0, 0)

	w.addLiterals()
	w.out = s.appendRepeated(w.out, len(values)/stride)

	appendLittleEndian(w.out[:header], (len(w.out)-header-3)<<3|compressedBlock, 3)
}

func (w *frameWriter) addLiterals() {
	if len(w.literals) >= minHuffmanBytes {
		w.huffman.Reuse = huff0.ReusePolicyNone

		// An error means that Huffman's code saves nothing.
		coded, _, err := huff0.Compress4X(w.literals, &w.huffman)
		if err == nil {
			w.out = append(appendLittleEndian(w.out, huffmanLiterals|len(w.literals)<<4|len(coded)<<22, 5), coded...)
			return
		}
	}

	w.out = append(appendLittleEndian(w.out, rawLiterals|len(w.literals)<<4, 3), w.literals...)
}

func appendLittleEndian(dst []byte, value, size int) []byte {
	for i := range size {
		dst = append(dst, byte(value>>(8*i)))
	}

	return dst
}

// A sequence takes so many literals, and then copies match bytes.
// An offsetValue of 1 repeats the last offset; any other is 3 above its offset.
type sequence struct{ literals, match, offsetValue int }

// literalBaselines has the least number of literals for each code, and then the limit of the last.
var literalBaselines = []int{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 18, 20, 22, 24, 28, 32, 40, 48, 64, maxStride}

// appendRepeated appends the section of a block that has the sequence count times.
func (s sequence) appendRepeated(dst []byte, count int) []byte {
	if count >= 128 {
		dst = append(dst, byte(128+count>>8))
	}

	next, _ := slices.BinarySearch(literalBaselines, s.literals+1)
	literalCode, offsetCode := next-1, bits.Len(uint(s.offsetValue))-1
	dst = append(dst, byte(count), oneSymbolEach, byte(literalCode), byte(offsetCode), byte(s.match-minMatch))

	// All that is left to say of each sequence is how far its numbers lie above those of their codes.
	baseline := literalBaselines[literalCode]
	literalBits := bits.Len(uint(literalBaselines[next] - baseline - 1))
	extra := (s.literals - baseline) | (s.offsetValue-1<<offsetCode)<<literalBits

	pending, pendingBits := 0, 0
	for range count {
		pending |= extra << pendingBits
		for pendingBits += literalBits + offsetCode; pendingBits >= 8; pendingBits -= 8 {
			dst, pending = append(dst, byte(pending)), pending>>8
		}
	}

	return append(dst, byte(pending|1<<pendingBits)) // a set bit marks the end
}
