package pqfile

import (
	"encoding/binary"
	"math"
	"math/bits"
	"slices"

	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/sinkd/sinkd/internal/lake"
	"github.com/sinkd/sinkd/pkg/schema"
)

// An encoding says how a batch's values of one type become Parquet's plain values.
type encoding struct {
	physical format.Type
	order    order
	// batchWidth and plainWidth are the bytes of a value before and after, or 0 if they vary.
	batchWidth, plainWidth int
	// convert appends a run of values of batchWidth. It is nil where they need no change.
	convert func(dst, src []byte) []byte
}

// encodingOf also fills in the element's types.
func encodingOf(t schema.Type, field Field, element *format.SchemaElement) encoding {
	var e encoding
	switch {
	case lake.StoredAsText(t):
		annotate(element, &format.StringType{}, deprecated.UTF8)
		e = encoding{physical: format.ByteArray, order: byBytes, convert: spell(t)}
	case t.Kind == schema.Bool:
		e = encoding{physical: format.Boolean, order: unordered, plainWidth: 1}
	case t.Kind == schema.Int || t.Kind == schema.UInt:
		e = integerEncoding(t, element)
	case t.Kind == schema.Float && t.Size == 4:
		e = encoding{physical: format.Float, order: byFloat, plainWidth: 4}
	case t.Kind == schema.Float:
		e = encoding{physical: format.Double, order: byFloat, plainWidth: 8}
	case t.Kind == schema.Decimal:
		e = decimalEncoding(t, field, element)
	case t.Kind == schema.Date || t.Kind == schema.Date32:
		annotate(element, &format.DateType{}, deprecated.Date)
		e = signedEncoding(4)
		if t.Kind == schema.Date {
			e.convert = widen(2, false)
		}
	case t.Kind == schema.DateTime || t.Kind == schema.DateTime64:
		e = timestampEncoding(t, field, element)
	case t.Kind == schema.UUID || t.Kind == schema.FixedString:
		if t.Kind == schema.UUID {
			element.LogicalType.Value = &format.UUIDType{}
		}

		e = encoding{physical: format.FixedLenByteArray, order: byBytes, plainWidth: t.Width()}
	case t.Kind == schema.JSON:
		annotate(element, &format.JsonType{}, deprecated.Json)
		e = encoding{physical: format.ByteArray, order: unordered}
	default:
		if t.Content != schema.Binary {
			annotate(element, &format.StringType{}, deprecated.UTF8)
		}

		e = encoding{physical: format.ByteArray, order: byBytes}
	}

	e.batchWidth = t.Width()
	element.Type = thrift.New(e.physical)

	if e.physical == format.FixedLenByteArray {
		element.TypeLength = thrift.New(int32(e.plainWidth))
	}

	return e
}

func signedEncoding(width int) encoding {
	if width == 8 {
		return encoding{physical: format.Int64, order: bySigned, plainWidth: 8}
	}

	return encoding{physical: format.Int32, order: bySigned, plainWidth: 4}
}

func integerEncoding(t schema.Type, element *format.SchemaElement) encoding {
	e, signed, narrowest := signedEncoding(t.Size), t.Kind == schema.Int, deprecated.Int8
	if !signed {
		e.order, narrowest = byUnsigned, deprecated.Uint8
	}

	annotate(element, &format.IntType{BitWidth: int8(t.Size * 8), IsSigned: signed},
		narrowest+deprecated.ConvertedType(bits.TrailingZeros(uint(t.Size))))

	if t.Size < 4 {
		e.convert = widen(t.Size, signed)
	}

	return e
}

func decimalEncoding(t schema.Type, field Field, element *format.SchemaElement) encoding {
	precision, scale, width := int32(t.Precision), int32(t.Scale), t.Width()
	annotate(element, &format.DecimalType{Precision: precision, Scale: scale}, deprecated.Decimal)
	element.Precision, element.Scale = thrift.New(precision), thrift.New(scale)

	if width <= 8 {
		return signedEncoding(width)
	}

	stored := width
	if field.ID != 0 { // Iceberg asks for the fewest bytes that hold the digits and a sign
		stored = int(math.Ceil((float64(t.Precision)*math.Log2(10) + 1) / 8))
	}

	return encoding{physical: format.FixedLenByteArray, order: bySignedBytes, plainWidth: stored, convert: func(dst, src []byte) []byte {
		for value := range slices.Chunk(src, width) {
			start := len(dst)

			for end := width; end > 0; end -= 8 {
				dst = binary.BigEndian.AppendUint64(dst, binary.LittleEndian.Uint64(value[end-8:]))
			}

			if stored < width {
				dst = append(dst[:start], dst[start+width-stored:]...)
			}
		}

		return dst
	}}
}

func timestampEncoding(t schema.Type, field Field, element *format.SchemaElement) encoding {
	logical := &format.TimestampType{IsAdjustedToUTC: !field.WallClock}

	stored := lake.StoredScale(t)
	switch stored {
	case 3:
		logical.Unit.Value = &format.MilliSeconds{}
		annotate(element, logical, deprecated.TimestampMillis)
	case 6:
		logical.Unit.Value = &format.MicroSeconds{}
		annotate(element, logical, deprecated.TimestampMicros)
	default:
		logical.Unit.Value = &format.NanoSeconds{}
		element.LogicalType.Value = logical
	}

	e := signedEncoding(8)

	factor, width := uint64(math.Pow10(stored-t.Scale)), t.Width()
	if factor > 1 {
		e.convert = func(dst, src []byte) []byte {
			for ; len(src) > 0; src = src[width:] {
				ticks := uint64(binary.LittleEndian.Uint32(src))
				if width == 8 {
					ticks = binary.LittleEndian.Uint64(src)
				}

				dst = binary.LittleEndian.AppendUint64(dst, ticks*factor)
			}

			return dst
		}
	}

	return e
}

// widen makes integers of one or two bytes into four.
func widen(width int, signed bool) func(dst, src []byte) []byte {
	mask := uint32(math.MaxUint32)
	if !signed {
		mask = 1<<(8*width) - 1
	}

	return func(dst, src []byte) []byte {
		for ; len(src) > 0; src = src[width:] {
			dst = binary.LittleEndian.AppendUint32(dst, uint32(lake.Signed(src[:width]))&mask)
		}

		return dst
	}
}

func spell(t schema.Type) func(dst, src []byte) []byte {
	width := t.Width()
	return func(dst, src []byte) []byte {
		for ; len(src) > 0; src = src[width:] {
			start := len(dst) + lengthBytes
			dst = lake.AppendText(append(dst, 0, 0, 0, 0), &t, src[:width])
			binary.LittleEndian.PutUint32(dst[start-lengthBytes:], uint32(len(dst)-start))
		}

		return dst
	}
}

// lengthBytes is the size of the length that comes before a plain byte array.
const lengthBytes = 4

func appendByteArray[T string | []byte](dst []byte, value T) []byte {
	return append(binary.LittleEndian.AppendUint32(dst, uint32(len(value))), value...)
}

func nextByteArray(plain []byte) (value, rest []byte) {
	end := lengthBytes + int(binary.LittleEndian.Uint32(plain))
	return plain[lengthBytes:end], plain[end:]
}

// packBooleans turns a byte a value into a bit a value, in place.
func packBooleans(values []byte) []byte {
	n := (len(values) + 7) / 8
	for i := range n {
		var packed byte
		for bit, v := range values[i*8 : min(i*8+8, len(values))] {
			packed |= v << bit
		}

		values[i] = packed
	}

	return values[:n]
}
