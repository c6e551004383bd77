package hive

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"unicode"
	"unicode/utf8"
)

// Default stands for a value that is null or empty, or is not a time where one is needed.
const Default = "__HIVE_DEFAULT_PARTITION__"

// Segment returns value as a part of a path of at most limit bytes, which must be over 20. One that
// is too long is cut, and ends in a tilde, which is otherwise escaped, and a hash of the whole.
func Segment(value []byte, limit int) string {
	if len(value) == 0 {
		return Default
	}

	escaped := appendEscaped(nil, value[:min(len(value), limit+1)])
	if len(escaped) <= limit {
		return string(escaped)
	}

	sum := sha256.Sum256(value)
	hash := hex.EncodeToString(sum[:8])

	escaped = escaped[:0]
	for {
		_, size := utf8.DecodeRune(value)
		longer := appendEscaped(escaped, value[:size])
		if len(longer)+1+len(hash) > limit {
			return string(escaped) + "~" + hash
		}

		escaped, value = longer, value[size:]
	}
}

// appendEscaped leaves letters of any script alone, because Hive and Spark decode each %XX as a character.
func appendEscaped(dst, value []byte) []byte {
	// Readers take these for null.
	reserved := string(value) == Default || bytes.EqualFold(value, []byte("null"))
	for first := true; len(value) > 0; first = false {
		r, size := utf8.DecodeRune(value)
		plain := r == '-' || r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r) ||
			r >= utf8.RuneSelf && r != utf8.RuneError && unicode.IsPrint(r) ||
			r == '.' && !first && len(value) > 1 && !bytes.EqualFold(value, []byte(".parquet"))
		if plain && (!first || !reserved) {
			dst = append(dst, value[:size]...)
		} else {
			const digits = "0123456789ABCDEF"
			for _, b := range value[:size] {
				dst = append(dst, '%', digits[b>>4], digits[b&15])
			}
		}

		value = value[size:]
	}

	return dst
}
