package batch

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/bits"
	"strconv"
	"unsafe"

	"github.com/sinkd/sinkd/pkg/schema"
)

// exactAppender fills integer and Decimal columns. No value passes through a float.
type exactAppender struct {
	cell
	scale int
	// The limits of the unscaled value; the first two only as far as an int64 goes.
	least, most              int64
	maxNegative, maxPositive magnitude
}

func newExactAppender(c cell) *exactAppender {
	a := &exactAppender{cell: c, scale: c.typ.Scale, least: -math.MaxInt64, most: math.MaxInt64}
	switch c.typ.Kind {
	case schema.UInt:
		a.maxPositive = lowBits(8 * c.width)
	case schema.Int:
		sign := 8*c.width - 1
		a.maxPositive = lowBits(sign)
		a.maxNegative[sign/64] = 1 << (sign % 64)
	default:
		for range c.typ.Precision {
			a.maxPositive.push(9)
		}

		a.maxNegative = a.maxPositive
	}

	if limit := lowBits(63); !a.maxPositive.exceeds(&limit) {
		a.most = int64(a.maxPositive[0])
	}

	if limit := lowBits(63); !a.maxNegative.exceeds(&limit) {
		a.least = -int64(a.maxNegative[0])
	}

	return a
}

func (a *exactAppender) Int(v int64) error {
	if a.scale != 0 || v < a.least || v > a.most {
		return a.Decimal(v, 0)
	}

	if a.putInt(v) {
		return nil
	}

	return a.addInt(v)
}

func (a *exactAppender) Decimal(unscaled int64, scale int) error {
	if shift := uint(a.scale - scale); shift < uint(len(powersOfTen)) {
		high, low := bits.Mul64(uint64(max(unscaled, -unscaled)), uint64(powersOfTen[shift]))
		if v := unscaled * powersOfTen[shift]; high == 0 && low <= math.MaxInt64 && v >= a.least && v <= a.most {
			if a.putInt(v) {
				return nil
			}

			return a.addInt(v)
		}
	}

	var text [48]byte
	return a.Number(appendDecimal(text[:0], unscaled, scale))
}

func (a *exactAppender) Number(text []byte) error {
	n, ok := parseNumeral(text)
	if !ok {
		return a.fail("%s is not a number, which %s needs", excerpt(text), a.Holds)
	}

	m, exact, fits := n.scaled(a.scale)
	if !exact {
		return a.fail("%s has more digits after the point than %s holds", excerpt(text), a.Holds)
	}

	limit := &a.maxPositive
	if n.negative {
		limit = &a.maxNegative
	}

	if !fits || m.exceeds(limit) {
		if !a.mayClamp() {
			return a.fail("%s is out of range for %s", excerpt(text), a.Holds)
		}

		m = *limit
	}

	if n.negative {
		m.negate()
	}

	end := len(a.Data) + a.width

	for _, word := range m {
		a.Data = binary.LittleEndian.AppendUint64(a.Data, word)
	}

	a.Data = a.Data[:end]
	a.Len++

	return nil
}

func (a *exactAppender) Text(v []byte) error { return a.Number(bytes.TrimSpace(v)) }

func (a *exactAppender) Float(v float64, size int) error {
	var text [48]byte
	if v == math.Trunc(v) {
		// The shortest spelling of a large float is not its exact value.
		return a.Number(strconv.AppendFloat(text[:0], v, 'f', 0, 64))
	}

	return a.Number(strconv.AppendFloat(text[:0], v, 'g', -1, size))
}

func (a *exactAppender) Bool(v bool) error {
	if v {
		return a.Int(1)
	}

	return a.Int(0)
}

func (a *exactAppender) Time(ticks int64, _ Unit) error  { return a.Int(ticks) }
func (a *exactAppender) Clock(ticks int64, _ Unit) error { return a.Int(ticks) }

// floatAppender stores the nearest value that its column holds.
type floatAppender struct{ cell }

func (a *floatAppender) Float(v float64, _ int) error {
	if a.width == 8 {
		a.Data = binary.LittleEndian.AppendUint64(a.Data, math.Float64bits(v))
	} else {
		narrow := float32(v)
		if math.IsInf(float64(narrow), 0) && !math.IsInf(v, 0) {
			return a.overflow(v, strconv.FormatFloat(v, 'g', -1, 64))
		}

		a.Data = binary.LittleEndian.AppendUint32(a.Data, math.Float32bits(narrow))
	}

	a.Len++
	return nil
}

func (a *floatAppender) overflow(sign float64, value string) error {
	if !a.mayClamp() {
		return a.fail("%s is out of range for %s", value, a.Holds)
	}

	if a.width == 8 {
		return a.Float(math.Copysign(math.MaxFloat64, sign), 64)
	}

	return a.Float(math.Copysign(math.MaxFloat32, sign), 32)
}

func (a *floatAppender) Int(v int64) error {
	if a.width == 4 {
		return a.Float(float64(float32(v)), 32)
	}

	return a.Float(float64(v), 64)
}

func (a *floatAppender) Decimal(unscaled int64, scale int) error {
	// With both operands exact, one division rounds correctly.
	if a.width == 8 && unscaled < 1<<53 && unscaled > -1<<53 {
		return a.Float(float64(unscaled)/float64(powersOfTen[scale]), 64)
	}

	if a.width == 4 && unscaled < 1<<24 && unscaled > -1<<24 && scale <= 10 {
		return a.Float(float64(float32(unscaled)/float32(powersOfTen[scale])), 32)
	}

	var text [48]byte

	return a.Number(appendDecimal(text[:0], unscaled, scale))
}

func (a *floatAppender) Number(text []byte) error {
	v, err := strconv.ParseFloat(unsafe.String(unsafe.SliceData(text), len(text)), 8*a.width)
	switch {
	case err == nil:
		return a.Float(v, 64)
	case math.IsInf(v, 0):
		return a.overflow(v, excerpt(text))
	default:
		return a.fail("%s is not a number, which %s needs", excerpt(text), a.Holds)
	}
}

func (a *floatAppender) Text(v []byte) error {
	// Go's own spellings, such as 0x1p4, are not numbers to any producer.
	if bytes.ContainsAny(v, "xX_") {
		return a.Refuser.Text(v)
	}

	return a.Number(bytes.TrimSpace(v))
}

func (a *floatAppender) Bool(v bool) error {
	if v {
		return a.Int(1)
	}

	return a.Int(0)
}

type boolAppender struct{ cell }

func (a *boolAppender) Bool(v bool) error {
	var b byte
	if v {
		b = 1
	}

	a.Data = append(a.Data, b)
	a.Len++

	return nil
}

func (a *boolAppender) Int(v int64) error {
	if v != 0 && v != 1 {
		return a.Refuser.Int(v)
	}

	return a.Bool(v == 1)
}

func (a *boolAppender) Decimal(unscaled int64, scale int) error {
	if unscaled != 0 && unscaled != powersOfTen[scale] {
		return a.Refuser.Decimal(unscaled, scale)
	}

	return a.Bool(unscaled != 0)
}

func (a *boolAppender) Text(v []byte) error {
	switch {
	case string(v) == "1" || bytes.EqualFold(v, []byte("true")):
		return a.Bool(true)
	case string(v) == "0" || bytes.EqualFold(v, []byte("false")):
		return a.Bool(false)
	default:
		return a.Refuser.Text(v)
	}
}
