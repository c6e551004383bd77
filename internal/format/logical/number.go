package logical

import (
	"math"
	"math/bits"
	"slices"
	"strconv"

	"github.com/sinkd/sinkd/pkg/batch"
)

// Placeholder is what Debezium sends, by default, for a large value that did not change.
const Placeholder = "__debezium_unavailable_value"

// maxDecimalBytes holds PostgreSQL's longest numeric. Spelling takes quadratic time, so there must be a bound.
const maxDecimalBytes = 64 << 10

// Scratch is the room in which one goroutine spells the values that fit no machine word.
type Scratch struct {
	text  []byte
	words []uint64
}

// Unsigned gives an unsigned integer.
func (s *Scratch) Unsigned(into batch.Appender, v uint64) error {
	if v <= math.MaxInt64 {
		return into.Int(int64(v))
	}

	s.text = strconv.AppendUint(s.text[:0], v, 10)
	return into.Number(s.text)
}

// Decimal gives unscaled / 10^scale, where unscaled is big-endian two's complement.
func (s *Scratch) Decimal(into batch.Appender, field string, unscaled []byte, scale int) error {
	// Drop the leading bytes that only repeat the sign.
	for len(unscaled) > 8 && unscaled[0] == byte(int8(unscaled[1])>>7) {
		unscaled = unscaled[1:]
	}

	switch {
	case len(unscaled) == 0:
		return refuse(field, "a decimal has no bytes")
	case len(unscaled) <= 8:
		v := int64(int8(unscaled[0]))
		for _, b := range unscaled[1:] {
			v = v<<8 | int64(b)
		}

		if scale >= 0 && scale <= 18 {
			return into.Decimal(v, scale)
		}

		return into.Number(s.spellSmall(v, scale))
	case len(unscaled) > maxDecimalBytes:
		return refuse(field, "a decimal has %d bytes, and the most is %d", len(unscaled), maxDecimalBytes)
	case string(unscaled) == Placeholder:
		return into.Bytes(unscaled)
	}

	s.spellLarge(unscaled)

	return into.Number(s.placePoint(scale))
}

func (s *Scratch) spellSmall(unscaled int64, scale int) []byte {
	s.text = strconv.AppendInt(s.text[:0], unscaled, 10)
	return s.placePoint(scale)
}

// spellLarge writes a number in decimal digits, of which zero has none. Unlike math/big it does not allocate.
func (s *Scratch) spellLarge(number []byte) {
	negative := number[0] >= 0x80
	var flip byte
	if negative {
		flip = 0xff
	}

	n := len(number)/8 + 1
	s.words = slices.Grow(s.words[:0], n)[:n]
	words := s.words // least significant first
	clear(words)

	for i := range number {
		words[i/8] |= uint64(number[len(number)-1-i]^flip) << (i % 8 * 8)
	}

	// The magnitude of a negative number is its complement plus one.
	for i, carry := 0, uint64(flip&1); carry != 0; i++ {
		words[i], carry = bits.Add64(words[i], 0, carry)
	}

	// Each division gives 19 digits, the last first.
	s.text = s.text[:0]
	for len(words) > 0 {
		var rest uint64
		for i := len(words) - 1; i >= 0; i-- {
			words[i], rest = bits.Div64(rest, words[i], 1e19)
		}

		for len(words) > 0 && words[len(words)-1] == 0 {
			words = words[:len(words)-1]
		}

		for i := 0; i < 19 && (rest > 0 || len(words) > 0); i++ {
			s.text = append(s.text, byte('0'+rest%10))
			rest /= 10
		}
	}

	if negative {
		s.text = append(s.text, '-')
	}

	slices.Reverse(s.text)
}

// placePoint divides the integer in s.text by 10^scale.
func (s *Scratch) placePoint(scale int) []byte {
	// Beyond this an exponent is used, so that a wrong scale cannot make a long text.
	const maxZeros = 400

	sign := 0
	if s.text[0] == '-' {
		sign = 1
	}

	digits := len(s.text) - sign
	switch {
	case scale <= 0 && s.text[0] == '0' || scale == 0:
	case scale < -maxZeros || scale > digits+maxZeros:
		s.text = strconv.AppendInt(append(s.text, 'e'), -int64(scale), 10)
	case scale < 0:
		for range -scale {
			s.text = append(s.text, '0')
		}
	default:
		for ; digits <= scale; digits++ {
			s.text = slices.Insert(s.text, sign, '0')
		}

		s.text = slices.Insert(s.text, len(s.text)-scale, '.')
	}

	return s.text
}

type decimal struct {
	batch.Appender
	field   string
	scale   int
	scratch Scratch
}

func (d *decimal) Bytes(v []byte) error { return d.scratch.Decimal(d.Appender, d.field, v, d.scale) }

// bitString reads little-endian bytes as a number.
type bitString struct {
	batch.Appender
	scratch Scratch
}

func newBits(into batch.Appender) batch.Appender { return &bitString{Appender: into} }

func (b *bitString) Bytes(v []byte) error {
	var n uint64
	for i, c := range v {
		if i >= 8 && c != 0 {
			return b.Appender.Bytes(v)
		}

		n |= uint64(c) << (8 * i)
	}

	return b.scratch.Unsigned(b.Appender, n)
}
