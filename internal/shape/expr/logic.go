package expr

import (
	"bytes"

	"github.com/sinkd/sinkd/internal/shape/value"
)

// asDigit is the Scale of a Bool that is a UInt8 in ClickHouse, and so is spelled 1 or 0.
const asDigit = 1

func verdict(holds bool) value.Value {
	v := value.OfBool(holds)
	v.Scale = asDigit

	return v
}

// logical returns a Bool that is spelled as a word if an operand is.
func logical(holds bool, operands ...value.Value) value.Value {
	for _, operand := range operands {
		if operand.Kind == value.Bool && operand.Scale != asDigit {
			return value.OfBool(holds)
		}
	}

	return verdict(holds)
}

func (s *Scope) isTrue(v value.Value) bool {
	if v.Kind != value.Null && v.Kind != value.Bool && v.Kind != value.Int {
		s.fail("a condition is %s; compare it with something", v.Kind)
	}

	return v.Int != 0
}

func not(operand node) node {
	return func(s *Scope) value.Value {
		v := operand(s)
		if v.Kind == value.Null {
			return null
		}

		return logical(!s.isTrue(v), v)
	}
}

// connective is OR if one true operand decides it, and AND if one false operand does.
func connective(decisive bool, left, right node) node {
	return func(s *Scope) value.Value {
		a := left(s)
		if a.Kind != value.Null && s.isTrue(a) == decisive {
			return logical(decisive, a)
		}

		b := right(s)
		if b.Kind != value.Null && s.isTrue(b) == decisive {
			return logical(decisive, a, b)
		}

		if a.Kind == value.Null || b.Kind == value.Null {
			return null
		}

		return logical(!decisive, a, b)
	}
}

// choose takes pairs of a condition and a result, and then the result for when none holds.
func choose(branches []node) node {
	return func(s *Scope) value.Value {
		for i := 0; i+1 < len(branches); i += 2 {
			if s.isTrue(branches[i](s)) {
				return branches[i+1](s)
			}
		}

		return branches[len(branches)-1](s)
	}
}

func coalesce(candidates []node) node {
	return func(s *Scope) value.Value {
		for _, candidate := range candidates {
			if v := candidate(s); v.Kind != value.Null {
				return v
			}
		}

		return null
	}
}

// order is a set of the ways in which two values can stand to each other.
type order uint8

const (
	less order = 1 << iota
	equal
	greater
	// unordered is how a NaN stands to anything.
	unordered
)

var comparisons = map[string]order{
	"=": equal, "==": equal, "!=": ^equal, "<>": ^equal, "<": less, "<=": less | equal, ">": greater, ">=": greater | equal,
}

// orderOf takes the -1, 0 or 1 of a three-way comparison.
func orderOf(sign int) order { return less << (sign + 1) }

func comparison(accepts order, left, right node) node {
	return func(s *Scope) value.Value {
		a, b := left(s), right(s)
		if a.Kind == value.Null || b.Kind == value.Null {
			return null
		}

		return verdict(s.compare(&a, &b)&accepts != 0)
	}
}

// compare takes values that are not null.
func (s *Scope) compare(a, b *value.Value) order {
	switch {
	case a.IsText() && b.IsText():
		return orderOf(bytes.Compare(a.Text(), b.Text()))
	case a.IsNumber() && b.IsNumber():
		return s.compareNumbers(a, b)
	case a.Kind == value.Time && (b.Kind == value.Time || b.IsText()), a.IsText() && b.Kind == value.Time:
		return orderOf(s.instant(a).Compare(s.instant(b)))
	default:
		s.fail("%s cannot be compared with %s; convert one with toString, toInt64, toFloat64 or toDateTime", a.Kind, b.Kind)
		return unordered
	}
}

func in(left node, members []node) node {
	return func(s *Scope) value.Value {
		v := left(s)
		if v.Kind == value.Null {
			return null
		}

		for _, member := range members {
			if m := member(s); m.Kind != value.Null && s.compare(&v, &m) == equal {
				return verdict(true)
			}
		}

		return verdict(false)
	}
}

func nullIf(s *Scope, args []value.Value) value.Value {
	if args[0].Kind != value.Null && args[1].Kind != value.Null && s.compare(&args[0], &args[1]) == equal {
		return null
	}

	return args[0]
}

func isNull(_ *Scope, args []value.Value) value.Value    { return verdict(args[0].Kind == value.Null) }
func isNotNull(_ *Scope, args []value.Value) value.Value { return verdict(args[0].Kind != value.Null) }
