package batch

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"time"
)

// TimeFormat is a spelling of times, in the notation of strptime.
type TimeFormat struct{ pattern string }

const timeDirectives = "YymdejbhBaAHkIlMSfLpzZ%"

var timeShorthands = strings.NewReplacer(
	"%%", "%%", "%F", "%Y-%m-%d", "%T", "%H:%M:%S", "%R", "%H:%M", "%D", "%m/%d/%y", "%:z", "%z", "%-", "%",
)

// ParseTimeFormat checks a format such as "%d/%b/%Y:%H:%M:%S %z".
func ParseTimeFormat(format string) (TimeFormat, error) {
	pattern := timeShorthands.Replace(format)
	var used []byte
	for i := 0; i < len(pattern); i++ {
		if pattern[i] != '%' {
			continue
		}

		i++
		if i == len(pattern) || strings.IndexByte(timeDirectives, pattern[i]) < 0 {
			return TimeFormat{}, fmt.Errorf("%q is not a known directive", pattern[i-1:min(i+1, len(pattern))])
		}

		used = append(used, pattern[i])
	}

	has := func(letters string) bool { return bytes.ContainsAny(used, letters) }

	switch {
	case !has("Yy") || !has("mbhBj"):
		return TimeFormat{}, errors.New("a time needs a year and a month")
	case has("Il") != has("p"):
		return TimeFormat{}, errors.New("%I and %p only make sense together")
	default:
		return TimeFormat{pattern}, nil
	}
}

// formatReader is one reading of a text. After a mismatch its parts mean nothing.
type formatReader struct {
	timeParts
	rest      []byte
	mismatch  bool
	dayOfYear int
	meridiem  string
}

func (f TimeFormat) read(text []byte) (timeParts, bool) {
	r := formatReader{rest: text, timeParts: timeParts{day: 1}}
	for i := 0; i < len(f.pattern) && !r.mismatch; i++ {
		if f.pattern[i] == '%' {
			i++
			r.directive(f.pattern[i])
		} else {
			r.literal(f.pattern[i])
		}
	}

	if r.dayOfYear > 0 {
		day := time.Date(r.year, time.January, r.dayOfYear, 0, 0, 0, 0, time.UTC)
		r.month, r.day = int(day.Month()), day.Day()
		r.require(day.Year() == r.year)
	}

	r.require(len(r.rest) == 0 && r.readMeridiem(r.meridiem))

	return r.timeParts, !r.mismatch
}

func (r *formatReader) require(ok bool) { r.mismatch = r.mismatch || !ok }

// literal lets a space stand for several, as days and hours are often padded with one.
func (r *formatReader) literal(c byte) {
	rest, found := bytes.CutPrefix(r.rest, []byte{c})
	if c == ' ' {
		rest = bytes.TrimLeft(rest, " ")
	}

	r.rest = rest
	r.require(found)
}

func (r *formatReader) directive(letter byte) {
	switch letter {
	case 'Y':
		r.year = r.digits(4, 4)
	case 'y':
		// As in POSIX, 69 is 1969 and 68 is 2068.
		r.year = 1969 + (r.digits(2, 2)+31)%100
	case 'm':
		r.month = r.digits(1, 2)
	case 'b', 'h', 'B':
		r.month = monthNamed(string(r.span(isLetter)))
	case 'd', 'e':
		r.day = r.digits(1, 2)
	case 'j':
		r.dayOfYear = r.digits(1, 3)
	case 'a', 'A':
		r.require(isWeekday(string(r.span(isLetter))))
	case 'H', 'k', 'I', 'l':
		r.hour, r.hasClock = r.digits(1, 2), true
	case 'M':
		r.minute = r.digits(2, 2)
	case 'S':
		r.second = r.digits(2, 2)
	case 'f', 'L':
		fraction := r.span(isDigit)
		r.nanos, r.isCut, _ = parseNanos(fraction)
	case 'p':
		word := strings.ToLower(string(r.span(isLetter)))
		r.meridiem = strings.TrimSuffix(word, "m")
		r.require(word == "am" || word == "pm")
	case 'z':
		r.readOffset()
	case 'Z':
		name := r.span(func(c byte) bool { return isLetter(c) || c == '/' || c == '_' })
		r.require(r.hasOffset || r.readZone("", string(name)))
	default:
		r.literal(letter)
	}
}

func (r *formatReader) readOffset() {
	spelled := r.span(func(c byte) bool { return c-'0' <= 9 || strings.IndexByte("+-:Z", c) >= 0 })
	if len(spelled) > 0 {
		r.offset, r.hasOffset = parseZone(spelled)
	}

	r.zone, r.abbreviation = nil, ""
	r.require(r.hasOffset)
}

func (r *formatReader) digits(minCount, maxCount int) (n int) {
	digits, _ := leadingDigits(r.rest[:min(len(r.rest), maxCount)])
	for _, digit := range digits {
		n = 10*n + int(digit-'0')
	}

	r.rest = r.rest[len(digits):]
	r.require(len(digits) >= minCount)

	return n
}

// span takes one or more leading bytes of a kind.
func (r *formatReader) span(belongs func(byte) bool) []byte {
	end := 0
	for end < len(r.rest) && belongs(r.rest[end]) {
		end++
	}

	taken := r.rest[:end]
	r.rest = r.rest[end:]
	r.require(end > 0)

	return taken
}

func isLetter(c byte) bool { return (c|0x20)-'a' < 26 }

// formattedTimeAppender tries Rules.TimeFormats first, also on numbers such as 20260131.
type formattedTimeAppender struct {
	*timeAppender
	formats []TimeFormat
}

func (a *formattedTimeAppender) match(text []byte) (civilTime, bool) {
	for _, format := range a.formats {
		parts, ok := format.read(text)
		if !ok {
			continue
		}

		if t, ok := parts.resolve(a.zone); ok {
			return t, true
		}
	}

	return civilTime{}, false
}

func (a *formattedTimeAppender) Text(v []byte) error {
	if t, ok := a.match(bytes.TrimSpace(v)); ok {
		return a.civil(t, v)
	}

	return a.timeAppender.Text(v)
}

func (a *formattedTimeAppender) Int(v int64) error {
	if a.epochUnit != 0 {
		return a.timeAppender.Int(v)
	}

	var room [24]byte
	text := appendDecimal(room[:0], v, 0)
	if t, ok := a.match(text); ok {
		return a.civil(t, text)
	}

	return a.timeAppender.Int(v)
}
