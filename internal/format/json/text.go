package json

import (
	"encoding/binary"
	"math/bits"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/sinkd/sinkd/pkg/batch"
)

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

// stringFor reads the string whose opening quote is data[i], for an appender. The text is valid until the next call.
func (s *Scanner) stringFor(into batch.Appender, data []byte, i int) (text []byte, next int, err error) {
	end := plainEnd(data, i+1)
	if At(data, end) == '"' {
		return data[i+1 : end], end + 1, nil
	}

	irregular := s.irregular

	text, next, err = s.unescape(data, i+1, end)
	if err == nil && s.irregular != irregular {
		text, err = batch.MendSurrogates(into, text)
	}

	return text, next, err
}

var simpleEscapes = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

// unescape reads the rest of a string, whose bytes from i to end need no unescaping.
func (s *Scanner) unescape(data []byte, i, end int) (text []byte, next int, err error) {
	text = s.unescaped[:0]
	for ; ; end = plainEnd(data, i) {
		text = append(text, data[i:end]...)
		switch {
		case At(data, end) == '"':
			s.unescaped = text
			return text, end + 1, nil
		case At(data, end) != '\\':
			return nil, 0, unexpected(data, end, "a closing quote")
		case simpleEscapes[At(data, end+1)] != 0:
			text = append(text, simpleEscapes[data[end+1]])
			i = end + 2
		default:
			var r rune
			if r, i, err = escapedRune(data, end); err != nil {
				return nil, 0, err
			}

			text = s.appendRune(text, r)
		}
	}
}

// appendRune gives half a surrogate pair the three bytes that its number would have in UTF-8, which forbids them.
func (s *Scanner) appendRune(text []byte, r rune) []byte {
	if !utf16.IsSurrogate(r) {
		return utf8.AppendRune(text, r)
	}

	s.irregular++

	return append(text, 0xe0|byte(r>>12), 0x80|byte(r>>6)&0x3f, 0x80|byte(r)&0x3f)
}

// escapedRune reads \uXXXX, or two of them if they are a surrogate pair.
func escapedRune(data []byte, i int) (r rune, next int, err error) {
	r = codeUnit(data, i)
	if r < 0 {
		return 0, 0, unexpected(data, i+1, "an escape")
	}

	if utf16.IsSurrogate(r) {
		if whole := utf16.DecodeRune(r, codeUnit(data, i+6)); whole != utf8.RuneError {
			return whole, i + 12, nil
		}
	}

	return r, i + 6, nil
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
