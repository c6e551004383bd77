package batch

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/bits"
	"slices"
	"strconv"
	"unsafe"

	"github.com/sinkd/sinkd/pkg/schema"
)

// exactAppender fills integer and Decimal columns. No value passes through a float.
type exactAppender struct {
	cell
	scale  int
	rounds bool
	// The limits of the unscaled value; the first two only as far as an int64 goes.
	minValue, maxValue       int64
	maxNegative, maxPositive magnitude
}

func newExactAppender(c cell) *exactAppender {
	a := &exactAppender{cell: c, scale: c.typ.Scale, minValue: -math.MaxInt64, maxValue: math.MaxInt64}
	a.rounds = c.builder.rules.Round && a.canRound()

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
		a.maxValue = int64(a.maxPositive[0])
	}

	if limit := lowBits(63); !a.maxNegative.exceeds(&limit) {
		a.minValue = -int64(a.maxNegative[0])
	}

	return a
}

// canRound is false for an integer column that nobody has asked to be one.
func (a *exactAppender) canRound() bool {
	rules, path := &a.builder.rules, a.Refuser.Column
	return a.typ.Kind == schema.Decimal || !picks(rules.ByNameOnly, path) && !picks(rules.WantsFractions, path)
}

// excessDigits refuses a number, with only those remedies that would change the outcome.
func (a *exactAppender) excessDigits(text []byte) error {
	toKeep := "give the column a Decimal type that has them"
	if a.builder.rules.FixedTypes {
		toKeep = newColumnRemedy
	}

	var toRound string

	switch {
	case a.canRound():
		toRound = "set schema.on_excess_digits to round"
	case a.builder.rules.Round:
		toRound = "list the column in schema.columns with its present type"
	default:
		toRound = "list the column in schema.columns with its present type, and set schema.on_excess_digits to round"
	}

	return a.tooNarrow("%s has more digits after the point than %s holds; to round it, %s; to keep them, %s", excerpt(text), a.Holds, toRound, toKeep)
}

func (a *exactAppender) Int(v int64) error {
	if a.scale != 0 || v < a.minValue || v > a.maxValue {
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
		if v := unscaled * powersOfTen[shift]; high == 0 && low <= math.MaxInt64 && v >= a.minValue && v <= a.maxValue {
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
		return a.otherSpelling(bytes.Clone(text), a)
	}

	m, exact, fits := n.scaled(a.scale)
	if !exact && !a.rounds {
		return a.excessDigits(text)
	}

	if !exact && n.digitAfter(a.scale) >= 5 {
		fits = fits && m.increment()
	}

	limit := &a.maxPositive
	if n.negative {
		limit = &a.maxNegative
	}

	if !fits || m.exceeds(limit) {
		if !a.mayClamp() {
			return a.outOfRange(excerpt(text))
		}

		m = *limit
	}

	if !exact {
		a.adjusted(Rounded)
	}

	a.Data = m.appendSigned(a.Data, n.negative, a.width)
	a.Len++

	return nil
}

func (a *exactAppender) Text(v []byte) error { return a.quotedNumber(v, a) }

// refusedText is a word that a column of numbers has refused. Such a word, as "N/A", tends to come again and again.
type refusedText struct {
	text string
	err  error
}

// quotedNumber gives text to the appender of a column of numbers.
func (c *cell) quotedNumber(text []byte, numbers Appender) error {
	if c.refused != nil && c.refused.text == string(text) {
		return c.refused.err
	}

	v := bytes.TrimSpace(text)
	if (c.kind == schema.Int || c.kind == schema.UInt) && mayBeCode(v) {
		return c.fail("%s may be a code or a number with an exponent; "+
			"send a number without quotes, or make the column a String in schema.columns", excerpt(v))
	}

	if c.builder.rules.DecimalMark != anyMark {
		if isRead, err := c.markedNumber(v, numbers); isRead {
			return err
		}
	}

	err := numbers.Number(v)

	switch {
	case err != nil && len(text) <= maxMarkerLength && !slices.ContainsFunc(text, isDigit):
		c.refused = &refusedText{string(text), err}
	case err != nil || !c.reportsInexact:
	case isOrnate(v):
		c.inexact()
	case !c.builder.rules.AllText && !isPlain(text, c.typ.Scale):
		c.respelled()
	}

	return err
}

// otherSpelling takes what is no number to JSON. Callers copy the text, so that theirs can stay on the stack.
func (c *cell) otherSpelling(text []byte, numbers Appender) error {
	usual := respellNumber(text)
	if usual == nil {
		return c.failWith(excerpt(text) + " is not a number, which " + c.Holds + " needs" + nullValueRemedy(text))
	}

	err := numbers.Number(usual)
	if c.reportsInexact && err == nil {
		c.inexact()
	}

	return err
}

func (a *exactAppender) Float(v float64, size int) error {
	var text [48]byte
	if v == math.Trunc(v) {
		// The shortest spelling of a large float is not its exact value.
		return a.Number(strconv.AppendFloat(text[:0], v, 'f', 0, 64))
	}

	return a.Number(strconv.AppendFloat(text[:0], v, 'g', -1, size))
}

func (a *exactAppender) Bool(v bool) error { return a.flag(v, a) }

// flag stores a boolean as 1 or 0. A column of eight bytes was not made for flags, so there it reads as a number.
func (c *cell) flag(v bool, numbers Appender) error {
	if c.reportsInexact && c.width >= 8 {
		c.inexact()
	}

	c.respelled()

	if v {
		return numbers.Int(1)
	}

	return numbers.Int(0)
}

func (a *exactAppender) Time(ticks int64, _ Unit) error  { return a.Int(ticks) }
func (a *exactAppender) Clock(ticks int64, _ Unit) error { return a.Int(ticks) }

// floatAppender stores the nearest value that its column holds.
type floatAppender struct{ cell }

func (a *floatAppender) Float(v float64, _ int) error {
	if a.width == 8 {
		a.Data = binary.LittleEndian.AppendUint64(a.Data, math.Float64bits(v))
	} else {
		narrow := a.narrow(v)
		if math.IsInf(float64(narrow), 0) && !math.IsInf(v, 0) {
			return a.tooLarge(v, strconv.FormatFloat(v, 'g', -1, 64))
		}

		if a.reportsInexact && float64(narrow) != v && !math.IsNaN(v) {
			a.inexact()
		}

		a.Data = appendInt(a.Data, int64(math.Float32bits(narrow)>>(32-8*a.width)), a.width)
	}

	a.Len++
	return nil
}

// narrow rounds to a Float32, or to a BFloat16, which is the upper half of one.
func (a *floatAppender) narrow(v float64) float32 {
	if a.width == 4 || math.IsNaN(v) {
		return float32(v)
	}

	word := math.Float32bits(float32(v))
	halfToEven := 0x7fff + word>>16&1

	return math.Float32frombits((word + halfToEven) &^ 0xffff)
}

func (a *floatAppender) tooLarge(sign float64, value string) error {
	if !a.mayClamp() {
		return a.outOfRange(value)
	}

	if a.width == 8 {
		return a.Float(math.Copysign(math.MaxFloat64, sign), 64)
	}

	largest := math.Float32frombits(math.Float32bits(math.MaxFloat32) >> (32 - 8*a.width) << (32 - 8*a.width))

	return a.Float(math.Copysign(float64(largest), sign), 32)
}

// mayRound reports whether somebody would hear of it if a number with these digits did not survive, and it might not.
func (a *floatAppender) mayRound(digits int64) bool {
	if !a.reportsInexact {
		return false
	}

	safe := int64(1e15)
	if a.width < 8 {
		safe = 1e6
	}

	return digits >= safe || digits <= -safe
}

func (a *floatAppender) Int(v int64) error {
	if a.mayRound(v) {
		return a.spellOut(v, 0)
	}

	if a.width == 4 {
		return a.Float(float64(float32(v)), 32)
	}

	return a.Float(float64(v), 64)
}

func (a *floatAppender) Decimal(unscaled int64, scale int) error {
	if a.mayRound(unscaled) {
		return a.spellOut(unscaled, scale)
	}

	// With both operands exact, one division rounds correctly.
	if a.width == 8 && unscaled < 1<<53 && unscaled > -1<<53 {
		return a.Float(float64(unscaled)/float64(powersOfTen[scale]), 64)
	}

	if a.width == 4 && unscaled < 1<<24 && unscaled > -1<<24 && scale <= 10 {
		return a.Float(float64(float32(unscaled)/float32(powersOfTen[scale])), 32)
	}

	return a.spellOut(unscaled, scale)
}

func (a *floatAppender) spellOut(unscaled int64, scale int) error {
	var text [48]byte
	return a.Number(appendDecimal(text[:0], unscaled, scale))
}

func (a *floatAppender) Number(text []byte) error {
	v, err := strconv.ParseFloat(unsafe.String(unsafe.SliceData(text), len(text)), max(8*a.width, 32))
	if err != nil && math.IsInf(v, 0) {
		return a.tooLarge(v, excerpt(text))
	}

	if err != nil {
		return a.otherSpelling(bytes.Clone(text), a)
	}

	var shortest [32]byte
	if a.reportsInexact && !sameDigits(text, strconv.AppendFloat(shortest[:0], v, 'e', -1, max(8*a.width, 32))) {
		a.inexact()
	}

	return a.Float(v, 64)
}

func (a *floatAppender) Text(v []byte) error {
	// Go's own spellings, such as 0x1p4, are not numbers to any producer.
	if bytes.ContainsAny(v, "xX_") {
		return a.otherSpelling(v, a)
	}

	return a.quotedNumber(v, a)
}

func (a *floatAppender) Bool(v bool) error { return a.flag(v, a) }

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

	a.respelled()

	return a.Bool(v == 1)
}

func (a *boolAppender) Decimal(unscaled int64, scale int) error {
	if unscaled != 0 && unscaled != powersOfTen[scale] {
		return a.Refuser.Decimal(unscaled, scale)
	}

	a.respelled()

	return a.Bool(unscaled != 0)
}

// boolWords are in pairs, false first.
var boolWords = [...]string{"false", "true", "0", "1", "f", "t", "no", "yes", "n", "y", "off", "on"}

func (a *boolAppender) Text(v []byte) error {
	word := bytes.TrimSpace(v)
	for i, known := range boolWords {
		if bytes.EqualFold(word, []byte(known)) {
			if i >= 2 || string(v) != known && !a.builder.rules.AllText {
				a.respelled()
			}

			return a.Bool(i%2 == 1)
		}
	}

	return a.cell.Text(v)
}
