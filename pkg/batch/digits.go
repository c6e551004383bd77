package batch

import (
	"encoding/binary"
	"math/bits"
	"strconv"
)

var powersOfTen = func() (powers [19]int64) {
	powers[0] = 1
	for i := 1; i < len(powers); i++ {
		powers[i] = 10 * powers[i-1]
	}

	return powers
}()

// appendInt writes v little-endian, extended with its sign to width bytes.
func appendInt(data []byte, v int64, width int) []byte {
	if width <= 8 {
		// One wide store is cheaper than choosing among narrow ones.
		return binary.LittleEndian.AppendUint64(data, uint64(v))[:len(data)+width]
	}

	data = binary.LittleEndian.AppendUint64(data, uint64(v))
	for range width/8 - 1 {
		data = binary.LittleEndian.AppendUint64(data, uint64(v>>63))
	}

	return data
}

// eachByte times a byte repeats it through a word.
const eachByte = 0x0101010101010101

// putInt adds a slot with no call and no write barrier. It reports false if the column is wide or must grow.
func (b *buffer) putInt(v int64) bool {
	end := len(b.Data)
	if cap(b.Data)-end < 8 || b.width > 8 {
		return false
	}

	binary.LittleEndian.PutUint64(b.Data[end:end+8], uint64(v))
	b.Data = b.Data[:end+b.width]
	b.Len++

	return true
}

func (b *buffer) addInt(v int64) error {
	b.Data = appendInt(b.Data, v, b.width)
	b.Len++

	return nil
}

// appendDecimal spells unscaled / 10^scale with all its digits.
func appendDecimal(text []byte, unscaled int64, scale int) []byte {
	size := uint64(unscaled)
	if unscaled < 0 {
		text, size = append(text, '-'), -size
	}

	unit := uint64(powersOfTen[scale])
	text = strconv.AppendUint(text, size/unit, 10)
	if scale == 0 {
		return text
	}

	point := len(text)
	text = strconv.AppendUint(text, unit+size%unit, 10)
	text[point] = '.'

	return text
}

// magnitude is an unsigned 256-bit number, least significant word first.
type magnitude [4]uint64

// push appends a decimal digit, and reports whether the result still fits.
func (m *magnitude) push(digit uint64) bool {
	carry := digit
	for i := range m {
		high, low := bits.Mul64(m[i], 10)
		var overflow uint64
		m[i], overflow = bits.Add64(low, carry, 0)
		carry = high + overflow
	}

	return carry == 0
}

// increment adds one, and reports whether the result still fits.
func (m *magnitude) increment() bool {
	carry := uint64(1)
	for i := range m {
		m[i], carry = bits.Add64(m[i], 0, carry)
	}

	return carry == 0
}

func (m *magnitude) exceeds(limit *magnitude) bool {
	for i := len(m) - 1; i >= 0; i-- {
		if m[i] != limit[i] {
			return m[i] > limit[i]
		}
	}

	return false
}

func (m *magnitude) negate() {
	var borrow uint64
	for i := range m {
		m[i], borrow = bits.Sub64(0, m[i], borrow)
	}
}

// appendSigned writes the number little-endian in width bytes, which must hold it.
func (m magnitude) appendSigned(data []byte, negative bool, width int) []byte {
	if negative {
		m.negate()
	}

	end := len(data) + width

	for _, word := range m {
		data = binary.LittleEndian.AppendUint64(data, word)
	}

	return data[:end]
}

// lowBits returns 2^n - 1.
func lowBits(n int) (m magnitude) {
	for i := range n {
		m[i/64] |= 1 << (i % 64)
	}

	return m
}

// numeral is a decimal number split into its parts.
type numeral struct {
	negative        bool
	whole, fraction []byte
	exponent        int
}

func leadingDigits(text []byte) (digits, rest []byte) {
	i := 0
	for i < len(text) && text[i]-'0' <= 9 {
		i++
	}

	return text[:i], text[i:]
}

func cutSign(text []byte) (negative bool, rest []byte) {
	if len(text) > 0 && (text[0] == '-' || text[0] == '+') {
		return text[0] == '-', text[1:]
	}

	return false, text
}

// parseNumeral takes JSON's numbers, and also a plus sign, leading zeros and a bare point.
func parseNumeral(text []byte) (n numeral, ok bool) {
	n.negative, text = cutSign(text)
	n.whole, text = leadingDigits(text)
	if len(text) > 0 && text[0] == '.' {
		n.fraction, text = leadingDigits(text[1:])
	}

	if len(text) > 0 && text[0]|0x20 == 'e' {
		negative, rest := cutSign(text[1:])
		var digits []byte

		digits, text = leadingDigits(rest)
		if len(digits) == 0 {
			return n, false
		}

		for _, digit := range digits {
			n.exponent = min(n.exponent*10+int(digit-'0'), 1<<27)
		}

		if negative {
			n.exponent = -n.exponent
		}
	}

	return n, len(text) == 0 && len(n.whole)+len(n.fraction) > 0
}

// scaled returns the whole part of |n| * 10^scale, whether that is all of it, and whether it fits.
func (n *numeral) scaled(scale int) (m magnitude, exact, fits bool) {
	exact, fits = true, true

	wanted := len(n.whole) + n.exponent + scale
	for _, digits := range [2][]byte{n.whole, n.fraction} {
		for _, digit := range digits {
			wanted--
			if wanted >= 0 {
				fits = fits && m.push(uint64(digit-'0'))
			} else if digit != '0' {
				exact = false
			}
		}
	}

	for ; wanted > 0 && fits && m != (magnitude{}); wanted-- {
		fits = m.push(0)
	}

	return m, exact, fits
}

// digitAfter returns the first digit that scaled leaves out.
func (n *numeral) digitAfter(scale int) byte {
	i := len(n.whole) + n.exponent + scale
	switch {
	case i < 0 || i >= len(n.whole)+len(n.fraction):
		return 0
	case i < len(n.whole):
		return n.whole[i] - '0'
	default:
		return n.fraction[i-len(n.whole)] - '0'
	}
}
