package batch

import (
	"encoding/binary"
	"math"
	"net/netip"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/sinkd/sinkd/pkg/schema"
)

// stringAppender takes any value: scalars as their text, lists and objects as JSON.
type stringAppender struct{ document }

func (a *stringAppender) Text(v []byte) error {
	if a.checksText && !isShortASCII(v) && !utf8.Valid(v) {
		return a.endMended(v)
	}

	// Copies of 16 bytes need no call, and no branch on the length. One of 32 would be a call.
	const short, half = 32, 16

	if end := len(a.Data); len(v) <= short && cap(v) >= short && cap(a.Data)-end >= short {
		to, from := (*[short]byte)(a.Data[end:end+short]), (*[short]byte)(v[:short])
		*(*[half]byte)(to[:half]) = [half]byte(from[:half])
		*(*[half]byte)(to[half:]) = [half]byte(from[half:])
		a.Data = a.Data[:end+len(v)]
	} else {
		a.Data = append(a.Data, v...)
	}

	a.endBytes()

	return nil
}

// isShortASCII takes no branch on the length. It may be false for a text that is, since it also sees the bytes that follow.
func isShortASCII(v []byte) bool {
	const short = 16

	return len(v) <= short && cap(v) >= short && (binary.LittleEndian.Uint64(v[:short])|binary.LittleEndian.Uint64(v[8:short]))&(eachByte*0x80) == 0
}

func (c *cell) end(data []byte) error {
	c.Data = data
	c.endBytes()

	return nil
}

// Bytes never replaces any, as they were not meant to be text.
func (a *stringAppender) Bytes(v []byte) error {
	if !a.checksText || a.typ.Content == schema.UTF8 {
		return a.Text(v)
	}

	return a.end(append(a.Data, v...))
}

func (a *stringAppender) Number(text []byte) error { return a.Text(text) }
func (a *stringAppender) JSON(text []byte) error   { return a.Text(text) }
func (a *stringAppender) Bool(v bool) error        { return a.end(strconv.AppendBool(a.Data, v)) }
func (a *stringAppender) Int(v int64) error        { return a.end(strconv.AppendInt(a.Data, v, 10)) }
func (a *stringAppender) BeginList() error         { return a.open('[') }

func (a *stringAppender) Float(v float64, bits int) error {
	return a.end(appendFloat(a.Data, v, bits))
}

func (a *stringAppender) Decimal(unscaled int64, scale int) error {
	return a.end(appendDecimal(a.Data, unscaled, scale))
}

func (a *stringAppender) Time(ticks int64, unit Unit) error {
	return a.end(appendTime(a.Data, ticks, unit))
}

func (a *stringAppender) Clock(ticks int64, unit Unit) error {
	return a.end(appendClock(a.Data, ticks, unit))
}

func appendFloat(text []byte, v float64, bits int) []byte {
	if size := math.Abs(v); size != 0 && size < 1e-6 || size >= 1e21 {
		return strconv.AppendFloat(text, v, 'e', -1, bits)
	}

	return strconv.AppendFloat(text, v, 'f', -1, bits)
}

// fixedStringAppender pads with zero bytes, as ClickHouse does.
type fixedStringAppender struct{ cell }

func (a *fixedStringAppender) Text(v []byte) error {
	if len(v) > a.width {
		return a.tooNarrow("%s has %d bytes, more than %s holds", excerpt(v), len(v), a.Holds)
	}

	a.Data = appendZeros(append(a.Data, v...), a.width-len(v))
	a.Len++

	return nil
}

func (a *fixedStringAppender) Bytes(v []byte) error     { return a.Text(v) }
func (a *fixedStringAppender) Number(text []byte) error { return a.Text(text) }
func (a *fixedStringAppender) Int(v int64) error        { return a.Decimal(v, 0) }

func (a *fixedStringAppender) Decimal(unscaled int64, scale int) error {
	var text [48]byte
	return a.Text(appendDecimal(text[:0], unscaled, scale))
}

type uuidAppender struct{ cell }

// notHex is zero if a word's bytes are all hex digits.
func notHex(word uint64) uint64 {
	lower := word | eachByte*0x20
	digit := (word + eachByte*(0x80-'0')) &^ (word + eachByte*(0x7f-'9'))
	letter := (lower + eachByte*(0x80-'a')) &^ (lower + eachByte*(0x7f-'f'))

	return (word | ^(digit | letter)) & (eachByte * 0x80)
}

// unhex turns eight hex digits into four bytes.
func unhex(word uint64) uint64 {
	word = word&(eachByte*0x0f) + 9*(word>>6&eachByte)
	word = (word<<4 | word>>8) & 0x00ff00ff00ff00ff
	word = (word | word>>8) & 0x0000ffff0000ffff

	return uint64(uint32(word | word>>16))
}

func (a *uuidAppender) Text(v []byte) error {
	if a.UsualText(v) {
		return nil
	}

	digits := v
	if len(digits) == 38 && digits[0] == '{' && digits[37] == '}' {
		digits = digits[1:37]
	}

	if len(digits) == 36 && digits[8] == '-' && digits[13] == '-' && digits[18] == '-' && digits[23] == '-' {
		var joined [32]byte

		copy(joined[:], digits[:8])
		copy(joined[8:], digits[9:13])
		copy(joined[12:], digits[14:18])
		copy(joined[16:], digits[19:23])
		copy(joined[20:], digits[24:])
		digits = joined[:]
	}

	le := binary.LittleEndian
	if len(digits) != 32 || !a.putDigits(le.Uint64(digits), le.Uint64(digits[8:]), le.Uint64(digits[16:]), le.Uint64(digits[24:])) {
		return a.cell.Text(v)
	}

	a.respelled()

	return nil
}

// putDigits stores 32 hex digits, unless one is none.
func (a *uuidAppender) putDigits(first, second, third, last uint64) (stored bool) {
	if notHex(first)|notHex(second)|notHex(third)|notHex(last) != 0 {
		return false
	}

	a.Data = binary.LittleEndian.AppendUint64(a.Data, unhex(first)|unhex(second)<<32)
	a.Data = binary.LittleEndian.AppendUint64(a.Data, unhex(third)|unhex(last)<<32)
	a.Len++

	return true
}

func (a *uuidAppender) Bytes(v []byte) error {
	if len(v) != 16 {
		return a.Text(v)
	}

	a.Data = append(a.Data, v...)
	a.Len++

	return nil
}

// addressAppender fills IPv4 and IPv6 columns; the second holds the first as mapped addresses.
type addressAppender struct{ cell }

func (a *addressAppender) Text(v []byte) error {
	if address, err := netip.ParseAddr(string(v)); err == nil && a.store(address) {
		return nil
	}

	return a.cell.Text(v)
}

func (a *addressAppender) Bytes(v []byte) error {
	if address, ok := netip.AddrFromSlice(v); ok && a.store(address) {
		return nil
	}

	return a.Refuser.Bytes(v)
}

func (a *addressAppender) Int(v int64) error {
	if a.width != 4 || v < 0 || v > math.MaxUint32 {
		return a.Refuser.Int(v)
	}

	return a.addInt(v)
}

func (a *addressAppender) store(address netip.Addr) bool {
	if address.Zone() != "" || a.width == 4 && !address.Unmap().Is4() {
		return false
	}

	full := address.As16()
	if a.width == 4 {
		a.Data = binary.LittleEndian.AppendUint32(a.Data, binary.BigEndian.Uint32(full[12:]))
	} else {
		a.Data = append(a.Data, full[:]...)
	}

	a.Len++

	return true
}

// enumAppender takes a label, or the number of one.
type enumAppender struct {
	cell
	values map[string]int16
}

func newEnumAppender(c cell) *enumAppender {
	a := &enumAppender{cell: c, values: make(map[string]int16, len(c.typ.Labels))}
	for _, label := range c.typ.Labels {
		a.values[label.Name] = label.Value
	}

	return a
}

func (a *enumAppender) Text(v []byte) error {
	value, ok := a.values[string(v)]
	if !ok {
		return a.tooNarrow("%s is not a label of %s%s", excerpt(v), a.Holds, nullValueRemedy(v))
	}

	return a.addInt(int64(value))
}

func (a *enumAppender) Int(v int64) error {
	if _, ok := slices.BinarySearchFunc(a.typ.Labels, v, func(l schema.Label, v int64) int {
		return int(l.Value) - int(max(min(v, math.MaxInt32/2), math.MinInt32/2))
	}); !ok {
		return a.Refuser.Int(v)
	}

	return a.addInt(v)
}
