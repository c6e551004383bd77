package json

import (
	"encoding/binary"
	"math/bits"
	"unicode/utf8"
	"unsafe"
)

// This file reads the usual values a word at a time, from data that has slack. An end of 0 means that a value is not of that kind.

// slack is how far past a document's end wordAt may be asked to read. Nearly every record lies within a larger buffer.
const slack = 48

func hasSlack(data []byte) bool { return cap(data)-len(data) >= slack }

// wordAt reads eight bytes with no check of bounds. The data must have slack.
func wordAt(data []byte, i int) uint64 {
	return binary.LittleEndian.Uint64((*[8]byte)(unsafe.Add(unsafe.Pointer(unsafe.SliceData(data)), i))[:])
}

// byteAt is wordAt for one byte.
func byteAt(data []byte, i int) byte {
	return *(*byte)(unsafe.Add(unsafe.Pointer(unsafe.SliceData(data)), i))
}

// closingQuote returns the index of the quote that ends a string with no escapes. Any other index that it returns has no quote, or is past the data.
func closingQuote(data []byte, i int) int { return firstSpecial(data, i, 0) }

// firstSpecial is plainEnd for data that has slack. Given highBits, it also stops at a byte that is not ASCII.
func firstSpecial(data []byte, i int, doubtfulBits uint64) int {
	for ; i < len(data); i += 8 {
		word := wordAt(data, i)
		if found := specials(word) | word&doubtfulBits; found != 0 {
			return i + bits.TrailingZeros64(found)>>3
		}
	}

	return i
}

// closingQuoteOfUTF8 is closingQuote for the rest of a string that must be valid.
func closingQuoteOfUTF8(data []byte, i int) int {
	end := closingQuote(data, i)
	if end < len(data) && utf8.Valid(data[i:end]) {
		return end
	}

	return len(data)
}

// usualInteger reads an integer of up to 16 digits that ends a member.
func usualInteger(data []byte, i int) (value int64, end int) {
	sign := signSize(data, i)
	start := i + sign

	word := wordAt(data, start) ^ lowBits*'0'
	count := bits.TrailingZeros64(nonDigits(word)) >> 3

	if count == 0 || byte(word) == 0 && count+sign > 1 {
		return 0, 0
	}

	size := eightDigits(word << (-8 * count & 63))

	end = start + count

	if count == 8 {
		word = wordAt(data, end) ^ lowBits*'0'
		count = bits.TrailingZeros64(nonDigits(word)) >> 3
		size = size*powersOfTen[count] + eightDigits(word<<(64-8*count))
		end += count
	}

	if !endsMember(data, end) {
		return 0, 0
	}

	// This negates the size if there is a sign, with no branch.
	return (int64(size) ^ -int64(sign)) + int64(sign), end
}

// usualDecimal reads a number that ends a member, given the point after its first 1 to 7 digits. Up to 8 more may follow that.
func usualDecimal(data []byte, i, point int) (unscaled int64, end int) {
	whole, fraction := wordAt(data, i)^lowBits*'0', wordAt(data, point+1)^lowBits*'0'
	count, scale := point-i, bits.TrailingZeros64(nonDigits(fraction))>>3

	end = point + 1 + scale
	if scale == 0 || byte(whole) == 0 && count > 1 || !endsMember(data, end) {
		return 0, 0
	}

	return int64(eightDigits(whole<<(-8*count&63))*powersOfTen[scale] + eightDigits(fraction<<(-8*scale&63))), end
}

// skipUsual passes over a string with no escapes, or an integer of up to 16 digits that is not 0.
func skipUsual(data []byte, i int) (end int) {
	if byteAt(data, i) == '"' {
		end = closingQuote(data, i+1)
		if end >= len(data) || byteAt(data, end) != '"' {
			return 0
		}

		return end + 1
	}

	i += signSize(data, i)

	end = i + digitsAt(data, i)
	if end == i+8 {
		end += digitsAt(data, end)
	}

	if byteAt(data, i)-'1' > 8 || !endsMember(data, end) {
		return 0
	}

	return end
}

// signSize takes no branch, as signs come at random.
func signSize(data []byte, i int) (size int) {
	if byteAt(data, i) == '-' {
		size = 1
	}

	return size
}

// digitsAt counts up to eight.
func digitsAt(data []byte, i int) int {
	return bits.TrailingZeros64(nonDigits(wordAt(data, i)^lowBits*'0')) >> 3
}

func endsMember(data []byte, i int) bool {
	return i < len(data) && (byteAt(data, i) == ',' || byteAt(data, i) == '}')
}
