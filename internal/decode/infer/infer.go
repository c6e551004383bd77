// Package infer works out a schema from values, for records that carry none.
package infer

import (
	"math"
	"math/big"
	"strconv"
	"strings"

	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/schema"
)

// Value is an appender that remembers what kinds of value it was given. The
// first kind wins, so that one stray record cannot turn a column into text;
// only values that share a list are reconciled, as text.
type Value struct {
	batch.Refuser
	kind schema.Kind // Nothing, Bool, Int for any number, String, Date32, DateTime64, Array or Tuple

	// What numbers needed.
	spelledAsFloat bool
	bits           int // with the sign
	wholeDigits    int
	scale          int

	// timeScale is the digits that times needed after the second.
	timeScale int

	name    string
	members []*Value
	byName  map[string]*Value
	element *Value
	// objects counts those begun here; seenIn is the parent's count when this member was last seen.
	objects, seenIn int
	// distinct is set if the member shared an object with one whose name differs in case alone.
	distinct bool
	inList   bool
}

func (v *Value) saw(kind schema.Kind) error {
	if v.kind == schema.Nothing {
		v.kind = kind
	} else if v.kind != kind && v.inList {
		v.kind = schema.String
	}

	return nil
}

// The methods below implement batch.Appender.

func (v *Value) Null() error                   { return nil }
func (v *Value) Bool(bool) error               { return v.saw(schema.Bool) }
func (v *Value) Text([]byte) error             { return v.saw(schema.String) }
func (v *Value) Bytes([]byte) error            { return v.saw(schema.String) }
func (v *Value) Clock(int64, batch.Unit) error { return v.saw(schema.String) }
func (v *Value) BeginList() error              { return v.saw(schema.Array) }
func (v *Value) EndList() error                { return nil }
func (v *Value) EndObject() error              { return nil }
func (v *Value) Int(n int64) error             { return v.Number(strconv.AppendInt(nil, n, 10)) }

func (v *Value) Time(_ int64, unit batch.Unit) error {
	if unit == batch.Days {
		return v.saw(schema.Date32)
	}

	v.timeScale = max(v.timeScale, 3*(int(unit)-int(batch.Seconds)))

	return v.saw(schema.DateTime64)
}

func (v *Value) Float(f float64, bits int) error {
	if math.IsNaN(f) || math.IsInf(f, 0) {
		v.spelledAsFloat = true
		return v.saw(schema.Int)
	}

	return v.Number(strconv.AppendFloat(nil, f, 'e', -1, bits))
}

func (v *Value) Decimal(unscaled int64, scale int) error {
	return v.Number([]byte(strconv.FormatInt(unscaled, 10) + "e-" + strconv.Itoa(scale)))
}

func (v *Value) Number(text []byte) error {
	mantissa, exponent, hasExponent := strings.Cut(strings.ToLower(strings.TrimPrefix(string(text), "-")), "e")
	whole, fraction, hasPoint := strings.Cut(mantissa, ".")
	v.spelledAsFloat = v.spelledAsFloat || hasExponent || hasPoint
	shift, _ := strconv.ParseInt(exponent, 10, 24)
	significant := strings.TrimLeft(whole+fraction, "0")

	digits := strings.TrimRight(significant, "0")
	if digits == "" {
		return v.saw(schema.Int)
	}

	wholeDigits := len(significant) - len(fraction) + int(shift)
	v.wholeDigits, v.scale = max(v.wholeDigits, wholeDigits), max(v.scale, len(digits)-wholeDigits)
	if wholeDigits > 78 {
		v.bits = math.MaxInt
	} else if n, ok := new(big.Int).SetString(digits+strings.Repeat("0", max(wholeDigits-len(digits), 0)), 10); ok && len(digits) <= wholeDigits {
		if text[0] == '-' {
			n.Sub(n, big.NewInt(1))
		}

		v.bits = max(v.bits, n.BitLen()+1)
	}

	return v.saw(schema.Int)
}

func (v *Value) Element() (batch.Appender, error) {
	if v.element == nil {
		v.element = &Value{inList: true}
	}

	return v.element, nil
}

func (v *Value) BeginObject() error {
	v.objects++
	return v.saw(schema.Tuple)
}

// maxMembers is far more than any table has columns, and keeps work on a huge object bounded.
const maxMembers = 1 << 14

func (v *Value) Member(name []byte) (batch.Appender, bool, error) {
	member := v.byName[string(name)]
	if member == nil {
		if len(v.members) == maxMembers {
			return nil, false, &batch.ValueError{Reason: "an object has too many keys to make columns of; give it a Map, JSON or String column"}
		}

		if v.byName == nil {
			v.byName = map[string]*Value{}
		}

		member = &Value{name: string(name), inList: v.inList}
		v.members, v.byName[member.name] = append(v.members, member), member

		// A lower-cased name behind a byte that no UTF-8 key has leads to its first spelling.
		if first := v.byName[foldedKey(member.name)]; first == nil {
			v.byName[foldedKey(member.name)] = member
		} else {
			member.distinct = first.seenIn == v.objects
		}
	}

	member.seenIn = v.objects

	return member, false, nil
}

func foldedKey(name string) string { return "\xff" + strings.ToLower(name) }

// Fields returns the members of the objects seen, typed as new columns should be.
func (v *Value) Fields() []schema.Field { return v.typeWith((*Value).naturalNumber).Fields }

// ExactFields is Fields with each number in the least type that holds it exactly.
func (v *Value) ExactFields() []schema.Field { return v.typeWith((*Value).exactNumber).Fields }

func (v *Value) typeWith(number func(*Value) schema.Type) schema.Type {
	t := schema.Type{Kind: v.kind}
	switch v.kind {
	case schema.Int:
		t = number(v)
	case schema.DateTime64:
		t.Scale, t.Zone = v.timeScale, "UTC"
	case schema.Array:
		t.Kind = schema.Nothing
		if v.element != nil {
			element := v.element.typeWith(number)
			if element.Kind == schema.Nothing {
				element.Kind = schema.String
			}

			t = schema.ArrayOf(element)
		}
	case schema.Tuple:
		t.Kind = schema.Nothing
		for _, member := range v.members {
			if member.distinct || v.byName[foldedKey(member.name)] == member {
				field := schema.Field{Name: member.name, Type: member.typeWith(number)}
				t.Fields = append(t.Fields, field)

				if field.Type.Kind != schema.Nothing {
					t.Kind = schema.Tuple
				}
			}
		}
	default:
	}

	t.Nullable = true

	return t
}

var float64Type = schema.Type{Kind: schema.Float, Size: 8}

func (v *Value) naturalNumber() schema.Type {
	// Past 2^53 a float would change whole numbers.
	if v.spelledAsFloat && (v.bits <= 54 || v.wholeDigits > 20) {
		return float64Type
	}

	t := v.exactNumber()
	if t.Kind == schema.Int {
		t.Size = max(t.Size, 8)
	}

	return t
}

// exactNumber moves in big steps, since each one rewrites a column.
func (v *Value) exactNumber() schema.Type {
	switch {
	case v.scale == 0 && v.bits <= 256:
		size := 1
		for 8*size < v.bits {
			size *= 2
		}

		return schema.Type{Kind: schema.Int, Size: size}
	case v.scale <= 18 && v.wholeDigits <= 20:
		return schema.Type{Kind: schema.Decimal, Precision: 38, Scale: 18}
	case v.scale <= 37 && v.wholeDigits <= 39:
		return schema.Type{Kind: schema.Decimal, Precision: 76, Scale: 37}
	case v.spelledAsFloat:
		return float64Type
	default:
		return schema.Type{Kind: schema.String}
	}
}
