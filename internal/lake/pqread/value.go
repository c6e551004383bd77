package pqread

import (
	"encoding/binary"
	"encoding/hex"
	"math"
	"strconv"
	"time"

	"github.com/parquet-go/parquet-go/format"

	"github.com/sinkd/sinkd/internal/format/logical"
	"github.com/sinkd/sinkd/internal/lake"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/schema"
)

// An emitter gives one plain value to an appender. It may have scratch space of its own.
type emitter func(raw []byte, into batch.Appender) error

const maxDecimalDigits = 76

// scalarOf returns a leaf's type and emitter, or a nil emitter if its annotation does not suit how it is stored.
func scalarOf(physical format.Type, width int, a annotation) (schema.Type, emitter) {
	isInteger := physical == format.Int32 || physical == format.Int64
	isBytes := physical == format.ByteArray || physical == format.FixedLenByteArray
	switch {
	case a.kind == asStored:
		return storedScalar(physical, width)
	case a.kind == asNull:
		return schema.Type{}, func(_ []byte, into batch.Appender) error { return into.Null() }
	case a.kind == asText && isBytes:
		return schema.Type{Kind: schema.String}, func(raw []byte, into batch.Appender) error { return into.Text(raw) }
	case (a.kind == asSigned || a.kind == asUnsigned) && isInteger && int(a.size) <= 8*width && a.size >= 8 && a.size&(a.size-1) == 0:
		if a.kind == asSigned {
			return schema.Type{Kind: schema.Int, Size: int(a.size / 8)}, emitSigned
		}

		return schema.Type{Kind: schema.UInt, Size: int(a.size / 8)}, unsignedEmitter(width)
	case a.kind == asDecimal && (isInteger || isBytes) && a.size > 0 && a.size <= maxDecimalDigits && a.scale >= 0 && a.scale <= a.size:
		return schema.Type{Kind: schema.Decimal, Precision: int(a.size), Scale: int(a.scale)}, decimalEmitter(isInteger, int(a.scale))
	case a.kind == asDate && physical == format.Int32:
		return schema.Type{Kind: schema.Date32}, timeEmitter(batch.Days)
	case a.kind == asClock && isInteger && a.unit != 0:
		return schema.Type{Kind: schema.String}, func(raw []byte, into batch.Appender) error { return into.Clock(lake.Signed(raw), a.unit) }
	case a.kind == asInstant && physical == format.Int64 && a.unit != 0:
		return logical.InstantType(a.unit), timeEmitter(a.unit)
	case a.kind == asWallClock && physical == format.Int64 && a.unit != 0:
		return logical.InstantType(a.unit), wallClockEmitter(a.unit)
	case a.kind == asUUID && isBytes && width == 16:
		return schema.Type{Kind: schema.UUID}, uuidEmitter()
	case a.kind == asHalfFloat && isBytes && width == 2:
		return schema.Type{Kind: schema.Float, Size: 4}, emitHalfFloat
	default:
		return schema.Type{}, nil
	}
}

func storedScalar(physical format.Type, width int) (schema.Type, emitter) {
	switch physical {
	case format.Boolean:
		return schema.Type{Kind: schema.Bool}, func(raw []byte, into batch.Appender) error { return into.Bool(raw[0] != 0) }
	case format.Int32, format.Int64:
		return schema.Type{Kind: schema.Int, Size: width}, emitSigned
	case format.Int96:
		return logical.InstantType(batch.Nanos), emitInt96
	case format.Float:
		return schema.Type{Kind: schema.Float, Size: 4}, func(raw []byte, into batch.Appender) error {
			return into.Float(float64(math.Float32frombits(binary.LittleEndian.Uint32(raw))), 32)
		}
	case format.Double:
		return schema.Type{Kind: schema.Float, Size: 8}, func(raw []byte, into batch.Appender) error {
			return into.Float(math.Float64frombits(binary.LittleEndian.Uint64(raw)), 64)
		}
	case format.FixedLenByteArray:
		// ClickHouse discourages longer ones.
		if width <= 256 {
			return schema.Type{Kind: schema.FixedString, Size: width}, emitBytes
		}
	default:
	}

	return schema.Type{Kind: schema.String, Content: schema.Binary}, emitBytes
}

func emitBytes(raw []byte, into batch.Appender) error  { return into.Bytes(raw) }
func emitSigned(raw []byte, into batch.Appender) error { return into.Int(lake.Signed(raw)) }

func unsignedEmitter(width int) emitter {
	if width == 4 {
		return func(raw []byte, into batch.Appender) error { return into.Int(int64(binary.LittleEndian.Uint32(raw))) }
	}

	var scratch logical.Scratch

	return func(raw []byte, into batch.Appender) error {
		return scratch.Unsigned(into, binary.LittleEndian.Uint64(raw))
	}
}

func decimalEmitter(littleEndian bool, scale int) emitter {
	wide := &schema.Type{Kind: schema.Decimal, Scale: scale}
	var number [32]byte
	var text []byte

	return func(raw []byte, into batch.Appender) error {
		if littleEndian {
			var swapped [8]byte
			binary.BigEndian.PutUint64(swapped[:], uint64(lake.Signed(raw)))
			raw = append(text[:0], swapped[:]...)
			text = raw
		}

		// Leading bytes that only repeat the sign.
		for len(raw) > 1 && raw[0] == byte(int8(raw[1])>>7) {
			raw = raw[1:]
		}

		if len(raw) == 0 || len(raw) > len(number) {
			return damaged("a decimal has %d bytes", len(raw))
		}

		if len(raw) <= 8 && scale <= 18 {
			v := int64(int8(raw[0]))
			for _, b := range raw[1:] {
				v = v<<8 | int64(b)
			}

			return into.Decimal(v, scale)
		}

		for i := range number {
			number[i] = byte(int8(raw[0]) >> 7)
			if i < len(raw) {
				number[i] = raw[len(raw)-1-i]
			}
		}

		text = lake.AppendText(text[:0], wide, number[:])

		return into.Number(text)
	}
}

func timeEmitter(unit batch.Unit) emitter {
	return func(raw []byte, into batch.Appender) error { return into.Time(lake.Signed(raw), unit) }
}

func timeOf(ticks int64, unit batch.Unit) time.Time {
	perSecond := int64(math.Pow10(3 * int(unit-batch.Seconds)))
	return time.Unix(ticks/perSecond, ticks%perSecond*(1e9/perSecond)).UTC()
}

// wallClockEmitter gives a time that names no zone as text, so that it is placed as such text is.
func wallClockEmitter(unit batch.Unit) emitter {
	var text []byte
	return func(raw []byte, into batch.Appender) error {
		text = timeOf(lake.Signed(raw), unit).AppendFormat(text[:0], time.RFC3339Nano)
		return into.Text(text[:len(text)-len("Z")])
	}
}

// emitInt96 reads nanoseconds within a Julian day. Beyond the years 1678 to 2261 it gives microseconds.
func emitInt96(raw []byte, into batch.Appender) error {
	const julian1970, daysOfNanos, microsPerDay = 2440588, 106_750, 86400e6

	nanos, days := lake.Signed(raw[:8]), lake.Signed(raw[8:])-julian1970
	switch {
	case nanos <= -1000*microsPerDay || nanos > 1000*microsPerDay:
		return damaged("an INT96 time has %d nanoseconds in its day", nanos)
	case days > -daysOfNanos && days < daysOfNanos:
		return into.Time(days*1000*microsPerDay+nanos, batch.Nanos)
	}

	// Spark counts microseconds from the Julian epoch in 64 bits, so its latest times come back only by wrapping around too.
	if julian := days + julian1970; max(julian, -julian) > math.MaxInt64/int64(microsPerDay) {
		return damaged("an INT96 time is %d days from 1970", days)
	}

	return into.Time(days*microsPerDay+nanos/1000, batch.Micros)
}

func uuidEmitter() emitter {
	var text []byte
	return func(raw []byte, into batch.Appender) error {
		text = text[:0]
		for _, size := range [...]int{4, 2, 2, 2, 6} {
			text = append(hex.AppendEncode(text, raw[:size]), '-')
			raw = raw[size:]
		}

		return into.Text(text[:len(text)-1])
	}
}

func emitHalfFloat(raw []byte, into batch.Appender) error {
	half := binary.LittleEndian.Uint16(raw)
	exponent, fraction := int(half>>10&31), float64(half&1023)

	v := math.Ldexp(1024+fraction, exponent-25)
	switch {
	case exponent == 0:
		v = math.Ldexp(fraction, -24)
	case exponent == 31 && fraction == 0:
		v = math.Inf(1)
	case exponent == 31:
		v = math.NaN()
	}

	if half>>15 != 0 {
		v = -v
	}

	return into.Float(v, 32)
}

// A keySpeller turns a map's key into text, which is how appenders take it.
type keySpeller struct {
	batch.Refuser
	text []byte
}

func (k *keySpeller) set(text []byte) error {
	k.text = text
	return nil
}

func (k *keySpeller) Text(v []byte) error   { return k.set(append(k.text[:0], v...)) }
func (k *keySpeller) Bytes(v []byte) error  { return k.Text(v) }
func (k *keySpeller) Number(v []byte) error { return k.Text(v) }
func (k *keySpeller) Bool(v bool) error     { return k.set(strconv.AppendBool(k.text[:0], v)) }
func (k *keySpeller) Int(v int64) error     { return k.set(strconv.AppendInt(k.text[:0], v, 10)) }

func (k *keySpeller) Float(v float64, bits int) error {
	return k.set(strconv.AppendFloat(k.text[:0], v, 'g', -1, bits))
}

func (k *keySpeller) Decimal(unscaled int64, scale int) error {
	var raw [8]byte
	binary.LittleEndian.PutUint64(raw[:], uint64(unscaled))

	return k.set(lake.AppendText(k.text[:0], &schema.Type{Kind: schema.Decimal, Scale: scale}, raw[:]))
}

func (k *keySpeller) Time(ticks int64, unit batch.Unit) error {
	if unit == batch.Days {
		return k.set(time.Unix(ticks*86400, 0).UTC().AppendFormat(k.text[:0], time.DateOnly))
	}

	return k.set(timeOf(ticks, unit).AppendFormat(k.text[:0], time.RFC3339Nano))
}

func (k *keySpeller) Clock(ticks int64, unit batch.Unit) error {
	return k.set(timeOf(ticks, unit).AppendFormat(k.text[:0], "15:04:05.999999999"))
}
