package batch

import (
	"encoding/binary"
	"time"

	"github.com/sinkd/sinkd/pkg/schema"
)

// These methods let the JSON walker store the usual values of the usual columns with less work than an Appender's
// methods take. Each gives exactly what the Appender would, and leaves every other value to it.

// TextColumn returns a column that stores text as it is, or only valid UTF-8 if needsUTF8 is set.
func (a *stringAppender) TextColumn() (column *Column, needsUTF8 bool) {
	return &a.buffer.Column, a.checksText
}

// IntegerColumn returns a column that stores the integers within some limits as they are, or nil.
func (a *exactAppender) IntegerColumn() (column *Column, width int, minValue, maxValue int64) {
	if a.kind == schema.Decimal || a.width > 8 {
		return nil, 0, 0, 0
	}

	return &a.buffer.Column, a.width, a.minValue, a.maxValue
}

// BoolColumn returns a column that stores a boolean as one byte.
func (a *boolAppender) BoolColumn() *Column { return &a.buffer.Column }

// UsualText stores a time if it has the usual spelling, in which JSON escapes nothing, and if the column holds it exactly.
func (a *timeAppender) UsualText(text []byte) (stored bool) {
	if a.isDate {
		return a.usualDate(text)
	}

	seconds, nanos, ok := a.calendar.parseUTC(text)
	if !ok || seconds < a.first || seconds > a.last || a.reportsInexact && a.cuts(seconds, nanos) {
		return false
	}

	return a.putInt(a.ticks(seconds, nanos))
}

func (a *timeAppender) usualDate(text []byte) (stored bool) {
	if len(text) != len(time.DateOnly) {
		return false
	}

	days, ok := a.calendar.date(text)
	seconds := days * secondsPerDay

	return ok && seconds >= a.first && seconds <= a.last && a.putInt(days)
}

// UsualText stores nothing, as the formats come before the usual spelling.
func (a *formattedTimeAppender) UsualText([]byte) (stored bool) { return false }

// UsualText stores a UUID that has dashes and, if anybody would hear of another spelling, no capitals.
func (a *uuidAppender) UsualText(text []byte) (stored bool) {
	if len(text) != 36 || text[8] != '-' || text[13] != '-' || text[18] != '-' || text[23] != '-' {
		return false
	}

	le := binary.LittleEndian
	first, last := le.Uint64(text), le.Uint64(text[28:])
	second := uint64(le.Uint32(text[9:])) | uint64(le.Uint32(text[14:]))<<32
	third := uint64(le.Uint32(text[19:])) | uint64(le.Uint32(text[24:]))<<32

	// Of the digits, only a capital letter lacks this bit.
	const lowerCase = eachByte * 0x20

	if a.reportsInexact && first&second&third&last&lowerCase != lowerCase {
		return false
	}

	return a.putDigits(first, second, third, last)
}
