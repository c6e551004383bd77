package batch

import (
	"bytes"
	"regexp"
)

// clockAppender fills Time and Time64 columns, which hold a time of day or a duration.
type clockAppender struct{ cell }

const maxClockSeconds = 1000*3600 - 1

var clockText = regexp.MustCompile(`^(-?)(\d{1,6}):([0-5]\d)(?::([0-5]\d)(?:[.,](\d+))?)?$`)

// store takes seconds and nanoseconds of one sign.
func (a *clockAppender) store(seconds, nanos int64) error {
	if seconds > maxClockSeconds || seconds < -maxClockSeconds {
		if !a.mayClamp() {
			return a.outOfRange(string(appendClock(nil, seconds, Seconds)))
		}

		seconds, nanos = max(min(seconds, maxClockSeconds), -maxClockSeconds), 0
	}

	tick := powersOfTen[9-a.typ.Scale]
	if a.reportsInexact && nanos%tick != 0 {
		a.inexact()
	}

	return a.addInt(seconds*powersOfTen[a.typ.Scale] + nanos/tick)
}

func (a *clockAppender) Clock(ticks int64, unit Unit) error { return a.Decimal(ticks, unit.scale()) }
func (a *clockAppender) Int(seconds int64) error            { return a.store(seconds, 0) }

func (a *clockAppender) Decimal(unscaled int64, scale int) error {
	seconds, fraction := unscaled/powersOfTen[scale], unscaled%powersOfTen[scale]
	if scale > 9 {
		if fraction%powersOfTen[scale-9] != 0 {
			a.inexact()
		}

		return a.store(seconds, fraction/powersOfTen[scale-9])
	}

	return a.store(seconds, fraction*powersOfTen[9-scale])
}

func (a *clockAppender) Text(v []byte) error {
	m := clockText.FindSubmatch(bytes.TrimSpace(v))
	if m == nil {
		return a.cell.Text(v)
	}

	seconds := int64(number(string(m[2]))*3600 + number(string(m[3]))*60 + number(string(m[4])))

	nanos, cut, _ := parseNanos(m[5])
	if cut {
		a.inexact()
	}

	if len(m[1]) > 0 {
		return a.store(-seconds, -nanos)
	}

	return a.store(seconds, nanos)
}
