package json

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/bits"

	"github.com/sinkd/sinkd/pkg/batch"
)

var powersOfTen = [9]uint64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8}

// eightDigits returns the number whose digits are a word's bytes, the lowest byte first.
func eightDigits(word uint64) uint64 {
	word = (word * (10<<8 + 1) >> 8) & 0x00ff00ff00ff00ff
	word = (word * (100<<16 + 1) >> 16) & 0x0000ffff0000ffff

	return word * (10000<<32 + 1) >> 32
}

// nonDigits sets the high bit of the first byte above 9, in a word from whose bytes '0' has been taken.
func nonDigits(word uint64) uint64 { return ((word + lowBits*0x76) | word) & highBits }

// digits adds the digits from i on to value, which wraps around after 19 of them.
func digits(data []byte, i int, value uint64) (uint64, int) {
	// A word at a time, since a loop over digits mispredicts its end for every number.
	for i+8 <= len(data) {
		word := binary.LittleEndian.Uint64(data[i:i+8]) ^ lowBits*'0'
		count := bits.TrailingZeros64(nonDigits(word)) >> 3

		value = value*powersOfTen[count] + eightDigits(word<<(64-8*count))

		i += count

		if count < 8 {
			return value, i
		}
	}

	for ; uint(i) < uint(len(data)) && data[i]-'0' <= 9; i++ {
		value = value*10 + uint64(data[i]-'0')
	}

	return value, i
}

// Number gives the number at data[start] to an appender, in the cheapest form that keeps its spelling.
func Number(data []byte, start int, into batch.Appender) (next int, err error) {
	first, sign := start, int64(1)
	if At(data, start) == '-' {
		first, sign = start+1, -1
	}

	value, i := digits(data, first, 0)
	count, scale := i-first, 0
	if count == 0 {
		return 0, unexpected(data, i, "a value")
	}

	if count > 1 && data[first] == '0' {
		return 0, unexpected(data, first, "a number with no leading zero")
	}

	if At(data, i) == '.' {
		point := i
		value, i = digits(data, i+1, value)

		scale = i - point - 1
		if scale == 0 {
			return 0, unexpected(data, i, "a digit")
		}
	}

	switch {
	case At(data, i)|0x20 == 'e':
		i++
		if At(data, i) == '-' || At(data, i) == '+' {
			i++
		}

		_, next = digits(data, i, 0)
		if next == i {
			return 0, unexpected(data, i, "a digit")
		}

		return next, into.Number(data[start:next])
	case count+scale > 19 || int64(value) < 0 || value == 0 && sign < 0:
		return i, into.Number(data[start:i])
	case scale == 0:
		return i, into.Int(sign * int64(value))
	default:
		return i, into.Decimal(sign*int64(value), scale)
	}
}

// nonFinite gives the NaN or infinity at data[i], which Python writes bare, to an appender.
func (s *Scanner) nonFinite(data []byte, i int, into batch.Appender) (next int, err error) {
	for _, word := range nonFiniteWords {
		if bytes.HasPrefix(data[i:], []byte(word.spelling)) {
			s.irregular++
			return i + len(word.spelling), into.Float(word.value, 64)
		}
	}

	return 0, unexpected(data, i, "a value")
}

var nonFiniteWords = [...]struct {
	spelling string
	value    float64
}{{"NaN", math.NaN()}, {"Infinity", math.Inf(1)}, {"-Infinity", math.Inf(-1)}}
