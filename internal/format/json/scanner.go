package json

import (
	"encoding/binary"
	"fmt"
	"math/bits"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/sinkd/sinkd/pkg/batch"
)

// Scanner reads the tokens of strict JSON. Its methods take the index of a
// token's first byte and return the index after the token.
type Scanner struct {
	MaxDepth  int
	unescaped []byte
}

// syntaxError says where text stops being JSON.
type syntaxError string

func (e syntaxError) Error() string { return "invalid JSON: " + string(e) }

// Unexpected returns the error for finding something other than wanted at data[i].
func Unexpected(data []byte, i int, wanted string) error {
	if i >= len(data) {
		return syntaxError("it ends where " + wanted + " should be")
	}

	return syntaxError(fmt.Sprintf("byte %d is %q where %s should be", i, data[i:i+1], wanted))
}

func (s *Scanner) tooDeep() error {
	return fmt.Errorf("the record is nested deeper than %d levels; raise limits.max_depth to accept it", s.MaxDepth)
}

// Start returns the index of a document's first token.
func Start(data []byte) int {
	if len(data) >= 3 && string(data[:3]) == "\xef\xbb\xbf" {
		return Space(data, 3)
	}

	return Space(data, 0)
}

// End checks that only white space follows a document's last token.
func End(data []byte, i int) error {
	i = Space(data, i)
	if i < len(data) {
		return Unexpected(data, i, "the end of the record")
	}

	return nil
}

// Space returns the index of the first byte from i on that is not white space.
func Space(data []byte, i int) int {
	for uint(i) < uint(len(data)) && data[i] <= ' ' && uint64(1<<' '|1<<'\n'|1<<'\r'|1<<'\t')>>data[i]&1 != 0 {
		i++
	}

	return i
}

// At returns data[i], or 0 past the end.
func At(data []byte, i int) byte {
	if uint(i) < uint(len(data)) {
		return data[i]
	}

	return 0
}

const lowBits, highBits = 0x0101010101010101, 0x8080808080808080

// specials sets the high bit of the first quote, backslash or control byte in a word. Higher bits mean nothing.
func specials(word uint64) uint64 {
	// Flipping one bit makes the quote the only printable byte below '!'.
	return (((word ^ lowBits*2) - lowBits*'!') | ((word ^ lowBits*'\\') - lowBits)) &^ word & highBits
}

// plainEnd returns the index of the first quote, backslash or control byte from i on.
func plainEnd(data []byte, i int) int {
	for ; i+8 <= len(data); i += 8 {
		if found := specials(binary.LittleEndian.Uint64(data[i : i+8])); found != 0 {
			return i + bits.TrailingZeros64(found)>>3
		}
	}

	for i < len(data) && data[i] != '"' && data[i] != '\\' && data[i] >= ' ' {
		i++
	}

	return i
}

// String reads the string whose opening quote is data[i]. The text is valid until the next call.
func (s *Scanner) String(data []byte, i int) (text []byte, next int, err error) {
	end := plainEnd(data, i+1)
	if At(data, end) == '"' {
		return data[i+1 : end], end + 1, nil
	}

	return s.unescape(data, i+1, end)
}

var simpleEscapes = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

func (s *Scanner) unescape(data []byte, i, end int) (text []byte, next int, err error) {
	text = s.unescaped[:0]
	for ; ; end = plainEnd(data, i) {
		text = append(text, data[i:end]...)
		switch {
		case At(data, end) == '"':
			s.unescaped = text
			return text, end + 1, nil
		case At(data, end) != '\\':
			return nil, 0, Unexpected(data, end, "a closing quote")
		case simpleEscapes[At(data, end+1)] != 0:
			text, i = append(text, simpleEscapes[data[end+1]]), end+2
		default:
			var r rune
			if r, i, err = escapedRune(data, end); err != nil {
				return nil, 0, err
			}

			text = utf8.AppendRune(text, r)
		}
	}
}

func escapedRune(data []byte, i int) (r rune, next int, err error) {
	r = codeUnit(data, i)
	if r < 0 {
		return 0, 0, Unexpected(data, i+1, "an escape")
	}

	if !utf16.IsSurrogate(r) {
		return r, i + 6, nil
	}

	r = utf16.DecodeRune(r, codeUnit(data, i+6))
	if r == utf8.RuneError {
		return 0, 0, fmt.Errorf("invalid JSON: the escape at byte %d is half of a surrogate pair, which no UTF-8 text can hold", i)
	}

	return r, i + 12, nil
}

// codeUnit reads \uXXXX, or returns -1.
func codeUnit(data []byte, i int) rune {
	if i+6 > len(data) || data[i] != '\\' || data[i+1] != 'u' {
		return -1
	}

	unit, err := strconv.ParseUint(string(data[i+2:i+6]), 16, 16)
	if err != nil {
		return -1
	}

	return rune(unit)
}

var powersOfTen = [9]uint64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8}

// eightDigits returns the number whose digits are a word's bytes, the lowest byte first.
func eightDigits(word uint64) uint64 {
	word = (word * (10<<8 + 1) >> 8) & 0x00ff00ff00ff00ff
	word = (word * (100<<16 + 1) >> 16) & 0x0000ffff0000ffff

	return word * (10000<<32 + 1) >> 32
}

// digits adds the digits from i on to value, which wraps around after 19 of them.
func digits(data []byte, i int, value uint64) (uint64, int) {
	// A word at a time, since a loop over digits mispredicts its end for every number.
	for i+8 <= len(data) {
		word := binary.LittleEndian.Uint64(data[i:i+8]) ^ lowBits*'0'
		count := bits.TrailingZeros64(((word+lowBits*0x76)|word)&highBits) >> 3

		value, i = value*powersOfTen[count]+eightDigits(word<<(64-8*count)), i+count
		if count < 8 {
			return value, i
		}
	}

	for ; uint(i) < uint(len(data)) && data[i]-'0' <= 9; i++ {
		value = value*10 + uint64(data[i]-'0')
	}

	return value, i
}

// shortInteger reads up to seven digits that a comma follows. For any other number, end is i.
func shortInteger(data []byte, i int) (value int64, end int) {
	if i+8 > len(data) {
		return 0, i
	}

	word := binary.LittleEndian.Uint64(data[i:i+8]) ^ lowBits*'0'
	size := uint(bits.TrailingZeros64(((word+lowBits*0x76)|word)&highBits|1<<63)) & 56
	if byte(word>>size) != ','^'0' || byte(word) == 0 && size > 8 {
		return 0, i
	}

	return int64(eightDigits(word << ((64 - size) & 63))), i + int(size>>3)
}

// Number gives the number at data[start] to an appender, in the cheapest form that keeps its spelling.
func Number(data []byte, start int, into batch.Appender) (next int, err error) {
	first, sign := start, int64(1)
	if At(data, start) == '-' {
		first, sign = start+1, -1
	}

	value, i := digits(data, first, 0)
	count, scale := i-first, 0
	if count == 0 {
		return 0, Unexpected(data, i, "a value")
	}

	if count > 1 && data[first] == '0' {
		return 0, Unexpected(data, first, "a number with no leading zero")
	}

	if At(data, i) == '.' {
		point := i
		value, i = digits(data, i+1, value)

		scale = i - point - 1
		if scale == 0 {
			return 0, Unexpected(data, i, "a digit")
		}
	}

	switch {
	case At(data, i)|0x20 == 'e':
		i++
		if At(data, i) == '-' || At(data, i) == '+' {
			i++
		}

		_, next = digits(data, i, 0)
		if next == i {
			return 0, Unexpected(data, i, "a digit")
		}

		return next, into.Number(data[start:next])
	case count+scale > 19 || int64(value) < 0 || value == 0 && sign < 0:
		return i, into.Number(data[start:i])
	case scale == 0:
		return i, into.Int(sign * int64(value))
	default:
		return i, into.Decimal(sign*int64(value), scale)
	}
}

// Scalar gives the string, number, boolean or null at data[i] to an appender.
func (s *Scanner) Scalar(data []byte, i int, into batch.Appender) (next int, err error) {
	switch rest := data[min(i, len(data)):]; {
	case At(data, i) == '"':
		text, next, err := s.String(data, i)
		if err != nil {
			return 0, err
		}

		return next, into.Text(text)
	case len(rest) >= 4 && string(rest[:4]) == "null":
		return i + 4, into.Null()
	case len(rest) >= 4 && string(rest[:4]) == "true":
		return i + 4, into.Bool(true)
	case len(rest) >= 5 && string(rest[:5]) == "false":
		return i + 5, into.Bool(false)
	default:
		return Number(data, i, into)
	}
}

// Key reads a member's name and its colon, and returns the index of the value.
func (s *Scanner) Key(data []byte, i int) (name []byte, next int, err error) {
	if At(data, i) != '"' {
		return nil, 0, Unexpected(data, i, "a quoted name")
	}

	if name, i, err = s.String(data, i); err != nil {
		return nil, 0, err
	}

	i = Space(data, i)
	if At(data, i) != ':' {
		return nil, 0, Unexpected(data, i, "a colon")
	}

	return name, Space(data, i+1), nil
}

// Enter steps into the object or list that opens at data[i], inside depth others. It reports whether anything is in it.
func (s *Scanner) Enter(data []byte, i, depth int) (more bool, next int, err error) {
	if depth >= s.MaxDepth {
		return false, 0, s.tooDeep()
	}

	// In ASCII, each closing bracket is two after its opening one.
	next = Space(data, i+1)
	if At(data, next) == data[i]+2 {
		return false, next + 1, nil
	}

	return true, next, nil
}

// Next steps over the comma after a value, or over the closing bracket if there are no more.
func Next(data []byte, i int, closing byte) (more bool, next int, err error) {
	i = Space(data, i)
	switch At(data, i) {
	case ',':
		return true, Space(data, i+1), nil
	case closing:
		return false, i + 1, nil
	default:
		return false, 0, Unexpected(data, i, "a comma or "+string(closing))
	}
}

// Skip checks the value at data[i], which is inside depth objects and lists.
func (s *Scanner) Skip(data []byte, i, depth int) (next int, err error) {
	opening := At(data, i)
	if opening != '{' && opening != '[' {
		return s.Scalar(data, i, batch.Discard)
	}

	more, i, err := s.Enter(data, i, depth)
	for more {
		if opening == '{' {
			if _, i, err = s.Key(data, i); err != nil {
				return 0, err
			}
		}

		if i, err = s.Skip(data, i, depth+1); err != nil {
			return 0, err
		}

		more, i, err = Next(data, i, opening+2)
	}

	return i, err
}
