package expr

import (
	"cmp"
	"math"
	"math/big"
	"math/bits"
	"regexp"
	"strconv"

	"github.com/shopspring/decimal"

	"github.com/sinkd/sinkd/internal/shape/value"
)

const (
	// maxDigits is what the widest column holds.
	maxDigits = 76
	// maxScale is that of a value.Decimal.
	maxScale = 18
	// maxSpelling bounds a number's length and its exponent, and so the work on it.
	maxSpelling = 400
)

var numberSpelling = regexp.MustCompile(`^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})?$`)

func parseExact(text string) (decimal.Decimal, bool) {
	if len(text) > maxSpelling || !numberSpelling.MatchString(text) {
		return decimal.Zero, false
	}

	exact, err := decimal.NewFromString(text)

	return exact, err == nil
}

// fromExact returns the smallest kind of value that holds a number.
func fromExact(exact decimal.Decimal) value.Value {
	if exact.Exponent() > 0 {
		exact = decimal.NewFromBigInt(exact.BigInt(), 0)
	}

	unscaled, scale := exact.Coefficient(), -exact.Exponent()

	switch {
	case !unscaled.IsInt64() || scale > maxScale:
		return value.Spelled(value.Number, []byte(exact.String()))
	case scale == 0:
		return value.OfInt(unscaled.Int64())
	default:
		return value.Value{Kind: value.Decimal, Int: unscaled.Int64(), Scale: uint8(scale)}
	}
}

func isWhole(v *value.Value) bool { return v.Kind == value.Int || v.Kind == value.Bool }

// isSmall reports whether a number is v.Int / 10^scaleOf(v).
func isSmall(v *value.Value) bool { return isWhole(v) || v.Kind == value.Decimal }

func scaleOf(v *value.Value) uint8 {
	if v.Kind == value.Decimal {
		return v.Scale
	}

	return 0
}

func (s *Scope) notANumber(v *value.Value) {
	s.fail("%s stands where a number must; convert it with toInt64, toDecimal64 or toFloat64", v.Kind)
}

// exact takes any number but a float.
func (s *Scope) exact(v *value.Value) decimal.Decimal {
	if isSmall(v) {
		return decimal.New(v.Int, -int32(scaleOf(v)))
	}

	if v.Kind != value.Number {
		s.notANumber(v)
		return decimal.Zero
	}

	exact, ok := parseExact(string(v.Text()))
	if !ok {
		s.fail("a number is too large or too small to compute with")
	}

	return exact
}

func (s *Scope) float(v *value.Value) float64 {
	switch {
	case v.Kind == value.Float:
		return v.Float64()
	case isWhole(v):
		return float64(v.Int)
	default:
		return s.exact(v).InexactFloat64()
	}
}

func (s *Scope) integer(v *value.Value) int64 {
	if !isWhole(v) {
		s.fail("%s stands where an integer of 64 bits must; convert it with toInt64", v.Kind)
	}

	return v.Int
}

func (s *Scope) compareNumbers(a, b *value.Value) order {
	if x, y, _, ok := aligned(a, b); ok {
		return orderOf(cmp.Compare(x, y))
	}

	if a.Kind != value.Float && b.Kind != value.Float {
		return orderOf(s.exact(a).Cmp(s.exact(b)))
	}

	x, y := s.float(a), s.float(b)

	switch {
	case math.IsNaN(x) || math.IsNaN(y):
		return unordered
	case x == y && isWhole(a):
		// The integer may have been rounded to the float.
		return orderOf(new(big.Float).SetInt64(a.Int).Cmp(big.NewFloat(y)))
	case x == y && isWhole(b):
		return orderOf(big.NewFloat(x).Cmp(new(big.Float).SetInt64(b.Int)))
	default:
		return orderOf(cmp.Compare(x, y))
	}
}

// aligned returns two small numbers at one scale, if they fit.
func aligned(a, b *value.Value) (x, y int64, scale uint8, ok bool) {
	if !isSmall(a) || !isSmall(b) {
		return 0, 0, 0, false
	}

	scale = max(scaleOf(a), scaleOf(b))
	x, xFits := multiply64(a.Int, int64(math.Pow10(int(scale-scaleOf(a)))))
	y, yFits := multiply64(b.Int, int64(math.Pow10(int(scale-scaleOf(b)))))

	return x, y, scale, xFits && yFits
}

func magnitude(n int64) uint64 {
	if n < 0 {
		return -uint64(n)
	}

	return uint64(n)
}

func multiply64(x, y int64) (product int64, fits bool) {
	high, low := bits.Mul64(magnitude(x), magnitude(y))
	return x * y, high == 0 && low <= math.MaxInt64
}

func small(unscaled int64, scale uint8) value.Value {
	if scale == 0 {
		return value.OfInt(unscaled)
	}

	return value.Value{Kind: value.Decimal, Int: unscaled, Scale: scale}
}

var arithmetic = map[string]operation{"+": add, "-": subtract, "*": multiply, "/": divide, "%": modulo}

func add(s *Scope, args []value.Value) value.Value {
	if x, y, scale, ok := aligned(&args[0], &args[1]); ok && (x+y > x) == (y > 0) {
		return small(x+y, scale)
	}

	return s.compute(args, decimal.Decimal.Add, func(x, y float64) float64 { return x + y })
}

func subtract(s *Scope, args []value.Value) value.Value {
	if x, y, scale, ok := aligned(&args[0], &args[1]); ok && (x-y < x) == (y > 0) {
		return small(x-y, scale)
	}

	return s.compute(args, decimal.Decimal.Sub, func(x, y float64) float64 { return x - y })
}

func multiply(s *Scope, args []value.Value) value.Value {
	a, b := &args[0], &args[1]
	product, fits := multiply64(a.Int, b.Int)

	if scale := scaleOf(a) + scaleOf(b); isSmall(a) && isSmall(b) && fits && scale <= maxScale {
		return small(product, scale)
	}

	return s.compute(args, decimal.Decimal.Mul, func(x, y float64) float64 { return x * y })
}

// compute is the slow way, for floats and for numbers that need more than 64 bits.
func (s *Scope) compute(args []value.Value, exactly func(x, y decimal.Decimal) decimal.Decimal, roughly func(x, y float64) float64) value.Value {
	a, b := &args[0], &args[1]
	if a.Kind == value.Float || b.Kind == value.Float {
		return value.OfFloat(roughly(s.float(a), s.float(b)))
	}

	exact := exactly(s.exact(a), s.exact(b))
	result := fromExact(exact)

	if isWhole(a) && isWhole(b) && result.Kind != value.Int || exact.NumDigits()+max(int(exact.Exponent()), 0) > maxDigits {
		return s.fail("the result overflows")
	}

	return result
}

const divisionByZero = "a division is by zero; write nullIf(divisor, 0) to get null"

func divide(s *Scope, args []value.Value) value.Value {
	x, y := s.float(&args[0]), s.float(&args[1])
	if y == 0 {
		return s.fail(divisionByZero)
	}

	return value.OfFloat(x / y)
}

func (s *Scope) divideWhole(args []value.Value) (quotient, remainder value.Value) {
	switch x, y := s.integer(&args[0]), s.integer(&args[1]); {
	case y == 0:
		return s.fail(divisionByZero), null
	case x == math.MinInt64 && y == -1:
		return s.fail("the result overflows"), null
	default:
		return value.OfInt(x / y), value.OfInt(x % y)
	}
}

func intDiv(s *Scope, args []value.Value) value.Value {
	quotient, _ := s.divideWhole(args)
	return quotient
}

func modulo(s *Scope, args []value.Value) value.Value {
	_, remainder := s.divideWhole(args)
	return remainder
}

func negate(s *Scope, args []value.Value) value.Value {
	return multiply(s, []value.Value{args[0], value.OfInt(-1)})
}

func abs(s *Scope, args []value.Value) value.Value {
	switch {
	case args[0].Kind == value.Float:
		return value.OfFloat(math.Abs(args[0].Float64()))
	case s.float(&args[0]) < 0:
		return negate(s, args)
	default:
		return args[0]
	}
}

// toInt64 cuts off a number's fraction, and takes only text that has none.
func toInt64(s *Scope, args []value.Value) value.Value {
	switch v := &args[0]; {
	case isWhole(v):
		return value.OfInt(v.Int)
	case v.IsText():
		if n, err := strconv.ParseInt(string(v.Text()), 10, 64); err == nil {
			return value.OfInt(n)
		}

		return s.fail("toInt64 is given text that is no integer of 64 bits; toInt64OrNull gives null for that")
	case v.Kind == value.Float:
		if math.Abs(v.Float64()) < math.MaxInt64 {
			return value.OfInt(int64(v.Float64()))
		}
	default:
		if n := s.exact(v).BigInt(); n.IsInt64() {
			return value.OfInt(n.Int64())
		}
	}

	return s.fail("toInt64 is given a number that overflows it")
}

func toFloat64(s *Scope, args []value.Value) value.Value {
	if !args[0].IsText() {
		return value.OfFloat(s.float(&args[0]))
	}

	f, err := strconv.ParseFloat(string(args[0].Text()), 64)
	if err != nil || !numberSpelling.Match(args[0].Text()) {
		return s.fail("toFloat64 is given text that is no number; toFloat64OrNull gives null for that")
	}

	return value.OfFloat(f)
}

// toDecimal64 cuts off the digits past its scale.
func toDecimal64(s *Scope, args []value.Value) value.Value {
	v, scale := args[0], s.integer(&args[1])
	if scale < 0 || scale > maxScale {
		return s.fail("the scale of toDecimal64 must be from 0 to %d", maxScale)
	}

	switch {
	case v.Kind == value.Float:
		return s.fail("toDecimal64 is given a float, whose digits are not exact; give it toString of the float")
	case v.IsText() && !numberSpelling.Match(v.Text()):
		return s.fail("toDecimal64 is given text that is no number")
	case v.IsText():
		v.Kind = value.Number
	}

	unscaled := s.exact(&v).Shift(int32(scale)).BigInt()
	if !unscaled.IsInt64() || magnitude(unscaled.Int64()) >= 1e18 {
		return s.fail("toDecimal64 is given a number that overflows it")
	}

	return small(unscaled.Int64(), uint8(scale))
}
