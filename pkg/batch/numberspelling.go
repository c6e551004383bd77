package batch

import (
	"bytes"
	"math/big"
	"regexp"
	"slices"
	"strings"
)

// groupedNumbers are the ways of grouping digits, each with its decimal mark.
var groupedNumbers = []struct {
	pattern *regexp.Regexp
	mark    string
}{
	{regexp.MustCompile(`^[-+]?[1-9]\d{0,2}(?:(?:,\d{3})+|(?:,\d\d)*,\d{3})(?:\.\d+)?$`), "."},
	{regexp.MustCompile(`^[-+]?[1-9]\d{0,2}(?:[ _'’\x{a0}\x{202f}\x{2009}]\d{3})+(?:\.\d+)?$`), "."},
	{regexp.MustCompile(`^[-+]?[1-9]\d{0,2}(?:[ .'’\x{a0}\x{202f}\x{2009}]\d{3})+,\d+$`), ","},
	{regexp.MustCompile(`^[-+]?\d+(?:,\d+)?$`), ","},
	// With three dots and no decimal mark it might be an IP address.
	{regexp.MustCompile(`^[-+]?[1-9]\d{0,2}\.\d{3}\.\d{3}$`), ","},
}

// maxSpellingLength bounds the text that patterns are tried on.
const maxSpellingLength = 128

var hexNumber = regexp.MustCompile(`^0[xX][[:xdigit:]]+$`)

// respellNumber returns, as JSON would spell it, a number that has grouped digits, a decimal comma, a typographic
// minus or the prefix 0x. It returns nil for other text, and for a number with two readings, such as 1,000.
func respellNumber(text []byte) []byte {
	if len(text) > maxSpellingLength || !slices.ContainsFunc(text, isDigit) {
		return nil
	}

	spelled := strings.Replace(string(text), "−", "-", 1)
	if _, ok := parseNumeral([]byte(spelled)); ok {
		return []byte(spelled)
	}

	if hexNumber.MatchString(spelled) {
		n, _ := new(big.Int).SetString(spelled, 0)
		return n.Append(nil, 10)
	}

	var reading []byte
	for _, way := range groupedNumbers {
		if !way.pattern.MatchString(spelled) {
			continue
		}

		plain := ungroup(spelled, way.mark)
		if reading != nil && !bytes.Equal(reading, plain) {
			return nil
		}

		reading = plain
	}

	return reading
}

func isDigit(c byte) bool { return c-'0' <= 9 }

func ungroup(spelled, mark string) (plain []byte) {
	for _, r := range spelled {
		switch {
		case string(r) == mark:
			plain = append(plain, '.')
		case r == '-' || r >= '0' && r <= '9':
			plain = append(plain, byte(r))
		}
	}

	return plain
}

// mayBeCode reports whether text such as 9E2 is as likely an identifier as a number. Programs write 9.0E2, 9E+2 or 9e2.
func mayBeCode(text []byte) bool {
	digits, rest := leadingDigits(text)
	if len(digits) == 0 || len(rest) < 2 || rest[0] != 'E' {
		return false
	}

	_, rest = leadingDigits(rest[1:])

	return len(rest) == 0
}

// isOrnate reports whether a quoted number has a plus sign, leading zeros or an exponent, which its column forgets.
func isOrnate(text []byte) bool {
	return len(text) > 1 && (text[0] == '+' || text[0] == '0' && text[1]-'0' <= 9 || bytes.ContainsAny(text, "eE"))
}

// isPlain reports whether a number that is not ornate is spelled as a column with that many digits after the point would spell it.
func isPlain(text []byte, scale int) bool {
	n, ok := parseNumeral(text)
	if !ok || len(n.whole) == 0 || text[len(text)-1] == '.' {
		return false
	}

	isPadded := bytes.HasSuffix(n.fraction, []byte("0")) && len(n.fraction) != scale
	isNegativeZero := n.negative && len(bytes.Trim(text, "-0.")) == 0
	hasLeadingZero := len(n.whole) > 1 && n.whole[0] == '0'

	return !isPadded && !isNegativeZero && !hasLeadingZero
}

// sameDigits reports whether two spellings of nearly equal numbers have the same significant digits.
func sameDigits(a, b []byte) bool {
	var first, second [48]byte
	return bytes.Equal(significantDigits(first[:0], a), significantDigits(second[:0], b))
}

func significantDigits(digits, text []byte) []byte {
	n, _ := parseNumeral(text)
	digits = append(append(digits, n.whole...), n.fraction...)

	return bytes.Trim(digits, "0")
}
