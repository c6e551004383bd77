package batch

import (
	"bytes"
	"cmp"
	"math"
	"strconv"
	"time"

	"github.com/sinkd/sinkd/pkg/schema"
)

// The first and last seconds of the ranges that columns have.
const (
	startOf1900  = -2208988800
	endOf2299    = 10413791999
	startOfYear1 = -62135596800
	endOf9999    = 253402300799
)

// Outside these years, a number is as likely anything else as a time.
const (
	startOf1990 = 631152000
	startOf2100 = 4102444800
)

// timeAppender fills Date, Date32, DateTime and DateTime64 columns.
type timeAppender struct {
	cell
	calendar    calendar
	zone        *time.Location // nil for UTC
	zoneErr     error
	epochUnit   Unit
	isDate      bool
	scale       int
	first, last int64
}

func newTimeAppender(c cell) Appender {
	t, rules := c.typ, &c.builder.rules
	a := &timeAppender{
		cell: c, zone: rules.Zone, epochUnit: rules.EpochUnits[c.Refuser.Column], scale: t.Scale,
		isDate: t.Kind == schema.Date || t.Kind == schema.Date32, first: startOf1900, last: endOf2299,
	}
	if a.zone == nil && t.Zone != "" {
		a.zone, a.zoneErr = time.LoadLocation(t.Zone)
	}

	if a.zone == time.UTC {
		a.zone = nil
	}

	switch {
	case t.Kind == schema.Date:
		a.first, a.last = 0, (math.MaxUint16+1)*secondsPerDay-1
	case t.Kind == schema.DateTime:
		a.first, a.last = 0, math.MaxUint32
	case t.FullRange:
		a.first, a.last = startOfYear1, endOf9999
	}

	if t.Kind == schema.DateTime64 {
		reach := math.MaxInt64/powersOfTen[t.Scale] - 1
		a.first, a.last = max(a.first, -reach), min(a.last, reach)
	}

	if len(rules.TimeFormats) > 0 {
		return &formattedTimeAppender{a, rules.TimeFormats}
	}

	return a
}

// store takes an instant or, for a date column, a wall-clock time.
func (a *timeAppender) store(seconds, nanos int64) error {
	if seconds < a.first || seconds > a.last {
		if !a.mayClamp() {
			return a.tooNarrow("%s is out of range for %s, which holds %s to %s; "+
				"give the column another type, or set schema.on_out_of_range to clamp it",
				spellOutlier(seconds), a.Holds, dayOf(a.first), dayOf(a.last))
		}

		if seconds < a.first {
			seconds, nanos = a.first, 0
		} else {
			seconds, nanos = a.last, 999_999_999
		}
	} else if a.reportsInexact && a.cuts(seconds, nanos) {
		a.inexact()
	}

	var ticks int64
	if a.isDate {
		ticks, _ = floorDivide(seconds, secondsPerDay)
	} else {
		ticks = a.ticks(seconds, nanos)
	}

	if a.putInt(ticks) {
		return nil
	}

	return a.addInt(ticks)
}

func (a *timeAppender) ticks(seconds, nanos int64) int64 {
	return seconds*powersOfTen[a.scale] + int64(uint32(nanos)/uint32(powersOfTen[9-a.scale]))
}

// cuts reports whether a time is finer than the column.
func (a *timeAppender) cuts(seconds, nanos int64) bool {
	return nanos%powersOfTen[9-a.scale] != 0 || a.isDate && seconds%secondsPerDay != 0
}

func spellOutlier(seconds int64) []byte {
	if seconds <= -farthest || seconds >= farthest {
		return []byte("an infinite or zero date")
	}

	return appendTime(nil, seconds, Seconds)
}

func dayOf(seconds int64) string { return time.Unix(seconds, 0).UTC().Format(time.DateOnly) }

func (a *timeAppender) instant(seconds, nanos int64) error {
	if a.isDate && a.zone != nil {
		seconds += zoneOffset(seconds, a.zone)
	}

	return a.store(seconds, nanos)
}

func (a *timeAppender) Time(ticks int64, unit Unit) error {
	if unit == Days {
		return a.store(splitTicks(ticks, unit))
	}

	if scale := unit.scale(); a.width == 8 && scale <= a.scale {
		if perSecond := powersOfTen[scale]; ticks >= a.first*perSecond && ticks <= a.last*perSecond {
			ticks *= powersOfTen[a.scale-scale]

			if a.putInt(ticks) {
				return nil
			}

			return a.addInt(ticks)
		}
	}

	// Dividing by a constant is several times faster.
	if unit == Nanos && ticks >= 0 {
		return a.instant(ticks/1e9, ticks%1e9)
	}

	return a.instant(splitTicks(ticks, unit))
}

func (a *timeAppender) Text(v []byte) error {
	if seconds, nanos, ok := a.calendar.parseUTC(v); ok {
		return a.instant(seconds, nanos)
	}

	if t, ok := a.calendar.parse(v); ok {
		return a.civil(t, v)
	}

	return a.otherText(v)
}

// civil stores the time that a text was read as.
func (a *timeAppender) civil(t civilTime, text []byte) error {
	if t.inexact {
		a.inexact()
	}

	switch {
	case a.isDate && t.dateOnly:
		// A zone says where the day is meant, and does not make it another day.
		return a.store(t.seconds, 0)
	case t.zoned:
		return a.instant(t.seconds-t.offset, t.nanos)
	case a.zoneErr != nil:
		return a.fail("its time zone is unknown (%v); set schema.timezone", a.zoneErr)
	case a.zone == nil || a.isDate:
		return a.store(t.seconds, t.nanos)
	}

	seconds, ok := fromWallClock(t.seconds, a.zone)
	if !ok {
		return a.fail("clocks in %s skipped %s; send the time with its offset", a.zone, excerpt(text))
	}

	return a.store(seconds, t.nanos)
}

func (a *timeAppender) otherText(v []byte) error {
	if trimmed := bytes.TrimSpace(v); len(trimmed) < len(v) {
		return a.Text(trimmed)
	}

	if seconds, ok := beyondCalendar(v); ok {
		return a.store(seconds, 0)
	}

	whole, rest := leadingDigits(v)
	mayBeDayNumber := a.builder.rules.DoubtDayNumbers && len(whole) == 5 && (len(rest) == 0 || rest[0] == '.')

	if a.epochUnit == 0 && (mayBeShortDate(v) || mayBeDayNumber) {
		return a.ambiguous(string(v))
	}

	return a.Number(v)
}

func (a *timeAppender) ambiguous(number string) error {
	return a.fail("%s may be a date or an epoch number; give its format in schema.time_formats, or its unit in schema.epoch_units", number)
}

func (a *timeAppender) rareSpelling(text []byte) error {
	parts, ok := readRareTime(text)
	if ok {
		if t, exists := parts.resolve(a.zone); exists {
			return a.civil(t, text)
		}
	}

	remedy := cmp.Or(nullValueRemedy(text), "; give its format in schema.time_formats")
	if parts.abbreviation != "" {
		remedy = "; set schema.timezone to the zone that is called " + parts.abbreviation
	}

	return a.fail("%s is not a time, or could mean more than one%s", excerpt(text), remedy)
}

// unitOf picks the unit that puts a number before the year 5138.
func (a *timeAppender) unitOf(size uint64) Unit {
	switch {
	case a.epochUnit != 0:
		return a.epochUnit
	case a.isDate && size <= endOf9999/secondsPerDay:
		return Days
	case size < 1e11:
		return Seconds
	case size < 1e14:
		return Millis
	case size < 1e17:
		return Micros
	default:
		return Nanos
	}
}

func (a *timeAppender) Int(v int64) error {
	if a.epochUnit == 0 && (a.isDate && v >= 1e7 && v < 1e8 || mayBeDigitsOfDate(v)) {
		return a.ambiguous(strconv.FormatInt(v, 10))
	}

	unit := a.unitOf(uint64(max(v, -v)))
	if a.reportsInexact {
		a.checkEpoch(v, unit)
	}

	return a.Time(v, unit)
}

// checkEpoch reports a number that nothing but its column's type says is a time.
func (a *timeAppender) checkEpoch(ticks int64, unit Unit) {
	seconds, _ := splitTicks(ticks, unit)
	if a.epochUnit == 0 && (unit == Days || seconds < startOf1990 || seconds >= startOf2100) {
		a.respelled()
	}
}

func (a *timeAppender) Number(text []byte) error {
	n, ok := parseNumeral(text)
	if !ok {
		return a.rareSpelling(bytes.Clone(text))
	}

	sign := int64(1)
	if n.negative {
		sign = -1
	}

	whole, exact, fits := n.scaled(0)
	if limit := lowBits(63); !fits || whole.exceeds(&limit) {
		return a.store(sign*farthest, 0)
	}

	unit := a.unitOf(whole[0])
	if exact {
		return a.Int(sign * int64(whole[0]))
	}

	if unit == Days {
		a.inexact()

		// Before 1970 too, a time belongs to the day that began before it.
		return a.Int(sign*int64(whole[0]) + min(sign, 0))
	}

	if a.epochUnit == 0 && mayBeDigitsOfDate(int64(whole[0])) {
		return a.ambiguous(string(text))
	}

	a.checkEpoch(sign*int64(whole[0]), unit)

	// Only the fraction is left to scale, and it is less than one tick.
	digits := 9 - unit.scale()
	all, exact, _ := n.scaled(digits)

	fraction := int64(all[0] - whole[0]*uint64(powersOfTen[digits]))
	if n.negative && !exact {
		fraction++
	}

	if !exact {
		a.inexact()
	}

	seconds, nanos := splitTicks(sign*int64(whole[0]), unit)
	carry, nanos := floorDivide(nanos+sign*fraction, 1e9)

	return a.instant(seconds+carry, nanos)
}

func (a *timeAppender) Decimal(unscaled int64, scale int) error {
	var text [48]byte
	return a.Number(appendDecimal(text[:0], unscaled, scale))
}

func (a *timeAppender) Float(v float64, bits int) error {
	if math.IsInf(v, 0) {
		return a.store(int64(math.Copysign(farthest, v)), 0)
	}

	var text [48]byte
	return a.Number(strconv.AppendFloat(text[:0], v, 'g', -1, bits))
}
