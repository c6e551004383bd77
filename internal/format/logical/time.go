package logical

import (
	"bytes"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/sinkd/sinkd/pkg/batch"
)

// reading is what an integer stands for.
type reading uint8

const (
	instant reading = iota
	clock
	// sourceDate and sourceNanos are instants among which Debezium hides PostgreSQL's infinities.
	sourceDate
	sourceNanos
	// unsigned is a 64-bit number that was sent as signed.
	unsigned
)

const (
	// PostgreSQL's infinite dates are the ends of an int32 that counts from 2000, and the later one wraps around.
	dateInfinity      = -2147472692
	dateMinusInfinity = -2147472691
	// The JDBC driver's infinite timestamps, which Debezium sends unscaled whatever the unit.
	timestampInfinity      = 9223372036825200000
	timestampMinusInfinity = -9223372036832400000
)

// ticks converts integers.
type ticks struct {
	batch.Appender
	field   string
	reading reading
	unit    batch.Unit
	scratch Scratch
}

func ticksOf(field string, r reading, unit batch.Unit) Wrapper {
	return WrapperFunc(func(into batch.Appender) batch.Appender {
		return &ticks{Appender: into, field: field, reading: r, unit: unit}
	})
}

func (t *ticks) Int(v int64) error {
	switch t.reading {
	case clock:
		return t.Clock(v, t.unit)
	case unsigned:
		return t.scratch.Unsigned(t.Appender, uint64(v))
	case sourceDate:
		if v == dateInfinity || v == dateMinusInfinity {
			return Infinity(t.Appender, v == dateInfinity)
		}
	case sourceNanos:
		// As nanoseconds these would be ordinary days of 1677 and 2262.
		if v == math.MaxInt64 || v == timestampInfinity || v == math.MinInt64 || v == timestampMinusInfinity {
			return Infinity(t.Appender, v > 0)
		}
	case instant:
	}

	return t.Time(v, t.unit)
}

// Number takes the integers that JSON spells with too many digits for Int, or with a point.
func (t *ticks) Number(text []byte) error {
	whole, fraction, _ := bytes.Cut(text, []byte{'.'})
	if v, err := strconv.ParseInt(string(whole), 10, 64); err == nil && len(bytes.Trim(fraction, "0")) == 0 {
		return t.Int(v)
	}

	if t.reading == unsigned {
		return t.Appender.Number(text)
	}

	return refuse(t.field, "its number is not a 64-bit integer, as its schema says it is")
}

func (t *ticks) Decimal(unscaled int64, scale int) error {
	return t.Number(t.scratch.spellSmall(unscaled, scale))
}

func refuse(field, reason string, args ...any) error {
	return &batch.ValueError{Column: field, Reason: fmt.Sprintf(reason, args...)}
}

// Infinity gives a time that is beyond the range of every column, so that the range policy decides.
func Infinity(into batch.Appender, future bool) error {
	if future {
		return into.Time(math.MaxInt64, batch.Seconds)
	}

	return into.Time(math.MinInt64, batch.Seconds)
}

// WithInfinities stands in front of a date or time column that takes Debezium's numbers with no schema to name them.
func WithInfinities(column batch.Appender) batch.Appender { return &bareTicks{column} }

// bareTicks keeps a column from guessing a unit in which an infinity is an ordinary day.
type bareTicks struct{ batch.Appender }

func (a *bareTicks) Int(v int64) error {
	switch v {
	case dateInfinity, timestampInfinity, math.MaxInt64:
		return Infinity(a.Appender, true)
	case dateMinusInfinity, timestampMinusInfinity, math.MinInt64:
		return Infinity(a.Appender, false)
	}

	return a.Appender.Int(v)
}

func (a *bareTicks) Number(text []byte) error {
	if v, err := strconv.ParseInt(string(text), 10, 64); err == nil {
		return a.Int(v)
	}

	return a.Appender.Number(text)
}

// Instant gives a time of any year to the nanosecond; nanos is from 0 to 999,999,999.
func (s *Scratch) Instant(into batch.Appender, seconds, nanos int64) error {
	const maxSeconds = math.MaxInt64/1_000_000_000 - 1 // that an int64 of nanoseconds holds

	const startOfYear0, endOf9999 = -62167219200, 253402300799

	switch {
	case seconds >= -maxSeconds && seconds <= maxSeconds:
		return into.Time(seconds*1e9+nanos, batch.Nanos)
	case seconds < startOfYear0 || seconds > endOf9999:
		return Infinity(into, seconds > 0)
	}

	// Ticks of another unit would mislead an integer column.
	s.text = time.Unix(seconds, nanos).UTC().AppendFormat(s.text[:0], "2006-01-02T15:04:05.000000000Z")

	return into.Text(s.text)
}

// EpochDay counts the days from 1970 to a date, and reports whether the calendar has it.
func EpochDay(year, month, day int64) (days int64, ok bool) {
	if month < 1 || month > 12 || day < 1 || day > 31 || year != int64(int32(year)) {
		return 0, false
	}

	if day > 28 || year < 1 {
		t := time.Date(int(year), time.Month(month), int(day), 0, 0, 0, 0, time.UTC)
		return t.Unix() / 86400, t.Day() == int(day)
	}

	// In years that start in March, the leap day comes last and the months' lengths follow a formula.
	y, m := uint64(year), uint64(month)
	if m < 3 {
		y, m = y-1, m+12
	}

	return int64(365*y+y/4-y/100+y/400+(153*(m-3)+2)/5) + day - 719469, true
}

// isoInstant leaves ISO text to the column, but for the times that no column can parse.
type isoInstant struct{ batch.Appender }

func newISOInstant(into batch.Appender) batch.Appender { return &isoInstant{into} }

func (a *isoInstant) Text(v []byte) error {
	if len(v) < len("infinity") || v[0] >= '0' && v[0] <= '9' {
		return a.Appender.Text(v)
	}

	// A signed year is before 0 or after 9999.
	signed := v[0] == '+' || v[0] == '-'
	if signed && v[1] >= '0' && v[1] <= '9' || bytes.EqualFold(bytes.TrimLeft(v, "+-"), []byte("infinity")) {
		return Infinity(a.Appender, v[0] != '-')
	}

	return a.Appender.Text(v)
}

// isoTime drops the Z that Debezium puts on times that have no zone.
type isoTime struct{ batch.Appender }

func newISOTime(into batch.Appender) batch.Appender { return &isoTime{into} }

func (a *isoTime) Text(v []byte) error { return a.Appender.Text(bytes.TrimSuffix(v, []byte{'Z'})) }
