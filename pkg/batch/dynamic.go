package batch

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"
	"strconv"
)

// ClickHouse's binary encoding of the types that values take in a Dynamic column.
const (
	tagNothing    = "\x00"
	tagUInt64     = "\x04"
	tagInt64      = "\x0a"
	tagInt256     = "\x0c"
	tagFloat32    = "\x0d"
	tagFloat64    = "\x0e"
	tagDate32     = "\x10"
	tagDateTime64 = "\x14" // then the scale and the zone
	tagString     = "\x15"
	tagDecimal256 = "\x1c\x4c" // of 76 digits; then the scale
	tagBool       = "\x2d"
	tagDynamic    = "\x2b\x20" // of up to 32 types
	tagList       = "\x1e" + tagDynamic
	tagObject     = "\x27" + tagString + tagDynamic
)

// dynamicAppender gives each value a type that holds it exactly. Lists become Array(Dynamic), and objects Map(String, Dynamic).
type dynamicAppender struct {
	cell
	// inner takes the values within lists and objects, and keeps track of those that are open.
	inner *dynamicAppender
	open  []dynamicList
}

// dynamicList is an open list or object. Its count goes before its entries, once it is known.
type dynamicList struct{ start, count int }

func newDynamicAppender(c cell) *dynamicAppender {
	a := &dynamicAppender{cell: c, inner: &dynamicAppender{cell: c}}
	a.inner.inner = a.inner

	return a
}

func (a *dynamicAppender) tagged(tag string) []byte { return append(a.Data, tag...) }

func (a *dynamicAppender) put(data []byte) error {
	if a != a.inner {
		return a.end(data)
	}

	a.Data = data

	return nil
}

func (a *dynamicAppender) Null() error {
	if a != a.inner {
		return a.cell.Null()
	}

	return a.put(a.tagged(tagNothing))
}

func (a *dynamicAppender) Bool(v bool) error {
	if v {
		return a.put(append(a.tagged(tagBool), 1))
	}

	return a.put(append(a.tagged(tagBool), 0))
}

func (a *dynamicAppender) Int(v int64) error    { return a.put(appendInt(a.tagged(tagInt64), v, 8)) }
func (a *dynamicAppender) Text(v []byte) error  { return a.put(appendSized(a.tagged(tagString), v)) }
func (a *dynamicAppender) Bytes(v []byte) error { return a.Text(v) }

func appendSized(data, v []byte) []byte {
	return append(binary.AppendUvarint(data, uint64(len(v))), v...)
}

func (a *dynamicAppender) Float(v float64, bits int) error {
	if bits == 32 {
		return a.put(binary.LittleEndian.AppendUint32(a.tagged(tagFloat32), math.Float32bits(float32(v))))
	}

	return a.put(binary.LittleEndian.AppendUint64(a.tagged(tagFloat64), math.Float64bits(v)))
}

func (a *dynamicAppender) Decimal(unscaled int64, scale int) error {
	var text [48]byte
	return a.Number(appendDecimal(text[:0], unscaled, scale))
}

// Number takes the first of an integer, a float and a Decimal that gives the number back.
func (a *dynamicAppender) Number(text []byte) error {
	n, _ := parseNumeral(text)
	if !bytes.ContainsAny(text, ".eE") {
		return a.integer(n, text)
	}

	var shortest [32]byte
	v, err := strconv.ParseFloat(string(text), 64)
	if err == nil && sameDigits(text, strconv.AppendFloat(shortest[:0], v, 'e', -1, 64)) {
		return a.Float(v, 64)
	}

	const maxDigits = 76

	scale := max(len(n.fraction)-n.exponent, 0)
	if scale+max(len(n.whole)+n.exponent, 0) > maxDigits {
		return a.Refuser.Number(bytes.Clone(text))
	}

	m, _, _ := n.scaled(scale)

	return a.put(m.appendSigned(append(a.tagged(tagDecimal256), byte(scale)), n.negative, 32))
}

func (a *dynamicAppender) integer(n numeral, text []byte) error {
	m, _, fits := n.scaled(0)
	maxInt64, maxUInt64, maxInt256 := lowBits(63), lowBits(64), lowBits(255)

	switch {
	case !fits || m.exceeds(&maxInt256):
		return a.Refuser.Number(bytes.Clone(text))
	case !m.exceeds(&maxInt64):
		return a.put(m.appendSigned(a.tagged(tagInt64), n.negative, 8))
	case !m.exceeds(&maxUInt64) && !n.negative:
		return a.put(m.appendSigned(a.tagged(tagUInt64), false, 8))
	default:
		return a.put(m.appendSigned(a.tagged(tagInt256), n.negative, 32))
	}
}

// Time gives text for what is beyond the range of ClickHouse's times.
func (a *dynamicAppender) Time(ticks int64, unit Unit) error {
	seconds, _ := splitTicks(ticks, unit)
	switch {
	case seconds < startOf1900 || seconds > endOf2299:
		return a.Text(appendTime(nil, ticks, unit))
	case unit == Days:
		return a.put(appendInt(a.tagged(tagDate32), ticks, 4))
	default:
		typ := appendSized(append(a.tagged(tagDateTime64), byte(unit.scale())), []byte("UTC"))
		return a.put(appendInt(typ, ticks, 8))
	}
}

func (a *dynamicAppender) Clock(ticks int64, unit Unit) error {
	var text [48]byte
	return a.Text(appendClock(text[:0], ticks, unit))
}

func (a *dynamicAppender) BeginList() error   { return a.begin(tagList) }
func (a *dynamicAppender) BeginObject() error { return a.begin(tagObject) }
func (a *dynamicAppender) EndObject() error   { return a.EndList() }

func (a *dynamicAppender) begin(tag string) error {
	if a != a.inner {
		// A record that failed may have left some open.
		a.inner.open = a.inner.open[:0]
	}

	a.Data = a.tagged(tag)
	a.inner.open = append(a.inner.open, dynamicList{start: len(a.Data)})

	return nil
}

func (a *dynamicAppender) Element() (Appender, error) {
	const maxFixedBytes = 36

	a.inner.open[len(a.inner.open)-1].count++

	return a.inner, a.charge(maxFixedBytes)
}

func (a *dynamicAppender) Member(name []byte) (Appender, bool, error) {
	a.Data = appendSized(a.Data, name)
	member, err := a.Element()

	return member, false, err
}

func (a *dynamicAppender) EndList() error {
	last := len(a.inner.open) - 1
	list := a.inner.open[last]
	a.inner.open = a.inner.open[:last]

	var count [binary.MaxVarintLen64]byte

	return a.put(slices.Insert(a.Data, list.start, binary.AppendUvarint(count[:0], uint64(list.count))...))
}
