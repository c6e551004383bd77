package lake

import (
	"cmp"
	"encoding/binary"
	"encoding/hex"
	"math"
	"math/bits"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"github.com/google/uuid"

	"github.com/sinkd/sinkd/pkg/schema"
)

const secondsPerDay = 86400

// AppendText spells one value of a type that is not nested, given as a batch holds it.
// Bytes that need not be text are spelled in hexadecimal.
func AppendText(dst []byte, t *schema.Type, raw []byte) []byte {
	switch t.Kind {
	case schema.Bool:
		return strconv.AppendBool(dst, raw[0] != 0)
	case schema.Int, schema.UInt, schema.Decimal:
		return appendExact(dst, raw, t.Kind != schema.UInt, t.Scale)
	case schema.Float:
		if t.Size == 4 {
			return strconv.AppendFloat(dst, float64(math.Float32frombits(binary.LittleEndian.Uint32(raw))), 'g', -1, 32)
		}

		return strconv.AppendFloat(dst, math.Float64frombits(binary.LittleEndian.Uint64(raw)), 'g', -1, 64)
	case schema.UUID:
		return append(dst, uuid.UUID(raw).String()...)
	case schema.Date, schema.Date32:
		return Time(t, raw).AppendFormat(dst, time.DateOnly)
	case schema.DateTime, schema.DateTime64:
		return Time(t, raw).AppendFormat(dst, "2006-01-02 15:04:05.999999999")
	case schema.Enum:
		i, _ := slices.BinarySearchFunc(t.Labels, Signed(raw), func(l schema.Label, v int64) int { return cmp.Compare(int64(l.Value), v) })
		return append(dst, t.Labels[i].Name...)
	case schema.IPv4:
		return netip.AddrFrom4([4]byte{raw[3], raw[2], raw[1], raw[0]}).AppendTo(dst)
	case schema.IPv6:
		return netip.AddrFrom16([16]byte(raw)).AppendTo(dst)
	default:
		if t.Kind == schema.FixedString || t.Content == schema.Binary {
			return hex.AppendEncode(dst, raw)
		}

		return append(dst, raw...)
	}
}

// Time returns a value of a date or time type, in UTC.
func Time(t *schema.Type, raw []byte) time.Time {
	switch t.Kind {
	case schema.Date:
		return time.Unix(int64(binary.LittleEndian.Uint16(raw))*secondsPerDay, 0).UTC()
	case schema.Date32:
		return time.Unix(Signed(raw)*secondsPerDay, 0).UTC()
	case schema.DateTime:
		return time.Unix(int64(binary.LittleEndian.Uint32(raw)), 0).UTC()
	default:
		ticks, perSecond := Signed(raw), int64(math.Pow10(t.Scale))
		return time.Unix(ticks/perSecond, ticks%perSecond*(1e9/perSecond)).UTC()
	}
}

// Signed reads a little-endian integer of 1, 2, 4 or 8 bytes.
func Signed(raw []byte) int64 {
	switch len(raw) {
	case 1:
		return int64(int8(raw[0]))
	case 2:
		return int64(int16(binary.LittleEndian.Uint16(raw)))
	case 4:
		return int64(int32(binary.LittleEndian.Uint32(raw)))
	default:
		return int64(binary.LittleEndian.Uint64(raw))
	}
}

// appendExact spells a little-endian integer of up to 32 bytes, divided by 10^scale. Unlike math/big, it does not allocate.
func appendExact(dst, raw []byte, signed bool, scale int) []byte {
	var flip byte
	var carry uint64
	if signed && raw[len(raw)-1] >= 0x80 {
		dst, flip, carry = append(dst, '-'), 0xFF, 1
	}

	var size [4]uint64
	for i, b := range raw {
		size[i/8] |= uint64(b^flip) << (i % 8 * 8)
	}

	for i := range size {
		size[i], carry = bits.Add64(size[i], 0, carry)
	}

	const digitsPerWord = 19

	var digits [5 * digitsPerWord]byte
	first := len(digits)
	for size != [4]uint64{} || len(digits)-first <= scale {
		var rest uint64
		for i := len(size) - 1; i >= 0; i-- {
			size[i], rest = bits.Div64(rest, size[i], 1e19)
		}

		for range digitsPerWord {
			first--
			digits[first], rest = byte('0'+rest%10), rest/10
		}
	}

	point := len(digits) - scale
	for first < point-1 && digits[first] == '0' {
		first++
	}

	dst = append(dst, digits[first:point]...)
	if scale > 0 {
		dst = append(append(dst, '.'), digits[point:]...)
	}

	return dst
}
