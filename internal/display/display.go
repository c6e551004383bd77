// Package display makes values fit for people to read.
package display

import (
	"io"
	"os"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/term"
)

// Text spells out whatever a terminal would obey or hide, line breaks included, so that text from a record stays text.
func Text(s string) string {
	var out strings.Builder
	for s != "" {
		r, size := utf8.DecodeRuneInString(s)
		if strconv.IsGraphic(r) && (r != utf8.RuneError || size > 1) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteToASCII(s[:size]), `"`))
		}

		s = s[size:]
	}

	return out.String()
}

// Shorten keeps a message within what leaves room for the rest of a line of 2 KB.
func Shorten(text string) string { return ShortenTo(text, 1200) }

// ShortenTo cuts out the middle, as a message starts with its subject and ends with its remedy.
func ShortenTo(text string, maxBytes int) string {
	const gap = " ... "

	if len(text) <= maxBytes {
		return text
	}

	half := (maxBytes - len(gap)) / 2

	return strings.ToValidUTF8(text[:half], "") + gap + strings.ToValidUTF8(text[len(text)-half:], "")
}

// ClearLine moves a terminal's cursor to the start of its line, and erases that.
const ClearLine = "\r\x1b[K"

// IsTerminal reports whether a person is reading out, and not a file or a pipe.
func IsTerminal(out io.Writer) bool {
	file, ok := out.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// Count groups a number's digits in threes.
func Count(n int64) string {
	digits := strconv.FormatInt(n, 10)
	for i := len(digits) - 3; i > 0 && digits[i-1] != '-'; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}

	return digits
}

// Plural returns a count and its noun, as in "1 record" and "2 records".
func Plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}

	return Count(int64(n)) + " " + noun
}

// Duration keeps no more detail than its size calls for.
func Duration(d time.Duration) string {
	d = max(d, 0).Round(time.Second)
	if d < time.Hour {
		return d.String()
	}

	return strings.TrimSuffix(d.Round(time.Minute).String(), "0s")
}
