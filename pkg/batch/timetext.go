package batch

import (
	"encoding/binary"
	"strconv"
	"time"
)

const secondsPerDay = 86400

// scale returns the digits of a second that the unit counts.
func (u Unit) scale() int { return 3 * int(max(u, Seconds)-Seconds) }

func floorDivide(n, d int64) (quotient, remainder int64) {
	quotient, remainder = n/d, n%d
	if remainder < 0 {
		return quotient - 1, remainder + d
	}

	return quotient, remainder
}

// farthest bounds seconds well outside every column's range, so that arithmetic on them cannot overflow.
const farthest = 1 << 50

func splitTicks(ticks int64, unit Unit) (seconds, nanos int64) {
	if unit == Days {
		return max(min(ticks, farthest>>17), -farthest>>17) * secondsPerDay, 0
	}

	seconds, rest := floorDivide(ticks, powersOfTen[unit.scale()])
	return max(min(seconds, farthest), -farthest), rest * powersOfTen[9-unit.scale()]
}

var timeLayouts = [...]string{
	Days: time.DateOnly, Seconds: time.RFC3339, Millis: "2006-01-02T15:04:05.000Z07:00",
	Micros: "2006-01-02T15:04:05.000000Z07:00", Nanos: "2006-01-02T15:04:05.000000000Z07:00",
}

func appendTime(text []byte, ticks int64, unit Unit) []byte {
	return time.Unix(splitTicks(ticks, unit)).UTC().AppendFormat(text, timeLayouts[unit])
}

// appendClock spells hh:mm:ss with the unit's digits; hours may pass 24, and the whole may be negative.
func appendClock(text []byte, ticks int64, unit Unit) []byte {
	size := uint64(ticks)
	if ticks < 0 {
		text, size = append(text, '-'), -size
	}

	perSecond := uint64(powersOfTen[unit.scale()])
	seconds := size / perSecond
	if seconds < 10*3600 {
		text = append(text, '0')
	}

	text = strconv.AppendUint(text, seconds/3600, 10)
	text = append(text, ':', byte('0'+seconds/600%6), byte('0'+seconds/60%10), ':', byte('0'+seconds/10%6), byte('0'+seconds%10))
	if perSecond > 1 {
		point := len(text)
		text = strconv.AppendUint(text, perSecond+size%perSecond, 10)
		text[point] = '.'
	}

	return text
}

// civilTime is a parsed time. Its seconds count wall-clock time as if it were UTC; if it is zoned, that is ahead by offset.
type civilTime struct {
	seconds, nanos, offset int64
	zoned, dateOnly        bool
	// inexact is set for a fraction finer than nanoseconds, and for 23:59:60, which Unix time counts as the second after it.
	inexact bool
}

// calendar remembers the last date, since neighbouring records mostly share it.
type calendar struct {
	head uint64
	tail uint16
	days int64
}

func twoDigits(text []byte) int64 {
	tens, ones := text[0]-'0', text[1]-'0'
	if tens > 9 || ones > 9 {
		return -1 << 20
	}

	return int64(tens)*10 + int64(ones)
}

var (
	daysInMonth    = [13]int64{0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31}
	daysSinceMarch = [13]int64{0, 306, 337, 0, 31, 61, 92, 122, 153, 184, 214, 245, 275}
)

func isLeap(year int64) bool { return year%4 == 0 && (year%100 != 0 || year%400 == 0) }

// date reads the YYYY-MM-DD that text, of at least ten bytes, starts with.
func (c *calendar) date(text []byte) (days int64, ok bool) {
	head, tail := binary.LittleEndian.Uint64(text), binary.LittleEndian.Uint16(text[8:])
	if head == c.head && tail == c.tail && head != 0 {
		return c.days, true
	}

	year, month, day := twoDigits(text)*100+twoDigits(text[2:]), twoDigits(text[5:]), twoDigits(text[8:])
	if text[4] != '-' && text[4] != '/' || text[7] != text[4] || year < 0 || month < 1 || month > 12 || day < 1 {
		return 0, false
	}

	if day > daysInMonth[month] && (month != 2 || day != 29 || !isLeap(year)) {
		return 0, false
	}

	// A year that begins in March has its leap day last, and needs no branch. Counting from 400 years earlier keeps it positive.
	years := uint32(year + 400 + (month-3)>>63)
	days = int64(years*365+years/4-years/100+years/400) + daysSinceMarch[month] + day - 1 - 146097 - 719468

	c.head, c.tail, c.days = head, tail, days

	return days, true
}

// parseUTC reads, a word at a time, the usual spelling: YYYY-MM-DDThh:mm:ss, up to eight digits of a fraction, and Z.
func (c *calendar) parseUTC(text []byte) (seconds, nanos int64, ok bool) {
	last := len(text) - 1
	if last < 19 || last > 28 || last == 20 || text[last] != 'Z' || text[10] != 'T' {
		return 0, 0, false
	}

	// The bytes of "00:00:00" become 0, and adding the second constant carries any that is too large into its high bit.
	clock := binary.LittleEndian.Uint64(text[11:]) ^ 0x30303a30303a3030
	bad := (clock + 0x767a7f767a7f767d) | clock
	if last > 19 {
		// The word that ends the fraction, less the bytes before that, is the same number with leading zeros.
		before := uint(8 * (28 - last) & 63)
		word := (binary.LittleEndian.Uint64(text[last-8:]) ^ eachByte*'0') >> before << before
		bad |= (word + eachByte*0x76) | word

		if text[19] != '.' {
			return 0, 0, false
		}

		word = (word * (10<<8 + 1) >> 8) & 0x00ff00ff00ff00ff
		word = (word * (100<<16 + 1) >> 16) & 0x0000ffff0000ffff
		nanos = int64(word*(10000<<32+1)>>32) * powersOfTen[29-last]
	}

	clock = clock*10 + clock>>8
	hour, minute, second := int64(uint8(clock)), int64(uint8(clock>>24)), int64(uint8(clock>>48))
	if bad&(eachByte*0x80) != 0 || hour > 23 {
		return 0, 0, false
	}

	days, ok := c.date(text)

	return days*secondsPerDay + hour*3600 + minute*60 + second, nanos, ok
}

// parse reads a date, then optionally a time after T or a space, then optionally a zone.
func (c *calendar) parse(text []byte) (t civilTime, ok bool) {
	if len(text) < 10 {
		return t, false
	}

	days, ok := c.date(text)
	if !ok {
		return t, false
	}

	t.seconds, t.dateOnly, text = days*secondsPerDay, true, text[10:]
	if len(text) >= 6 && (text[0]|0x20 == 't' || text[0] == ' ') && text[3] == ':' {
		hour, minute, second := twoDigits(text[1:]), twoDigits(text[4:]), int64(0)

		t.dateOnly, text = false, text[6:]
		if len(text) >= 3 && text[0] == ':' {
			second, text = twoDigits(text[1:]), text[3:]
			if len(text) > 1 && (text[0] == '.' || text[0] == ',') && text[1]-'0' <= 9 {
				t.nanos, t.inexact, text = parseNanos(text[1:])
			}
		}

		if uint64(hour) > 23 || uint64(minute) > 59 || uint64(second) > 59 {
			return t, false
		}

		t.seconds += hour*3600 + minute*60 + second
	}

	if len(text) == 0 {
		return t, true
	}

	t.offset, t.zoned = parseZone(text)

	// After a date alone, -1200 is as likely a time of day as an offset.
	mayBeClock := t.dateOnly && text[0] == '-' && len(text) >= len("-1200") && text[3] != ':'

	return t, t.zoned && !mayBeClock
}

// parseNanos reads the digits of a fraction, and reports whether any after the ninth is not zero.
func parseNanos(text []byte) (nanos int64, cut bool, rest []byte) {
	i := 0
	for ; i < len(text) && text[i]-'0' <= 9; i++ {
		if i < 9 {
			nanos = nanos*10 + int64(text[i]-'0')
		} else if text[i] != '0' {
			cut = true
		}
	}

	return nanos * powersOfTen[9-min(i, 9)], cut, text[i:]
}

// parseZone reads Z, UTC, or an offset of hours and optionally minutes and seconds.
func parseZone(text []byte) (offset int64, ok bool) {
	if text[0] == ' ' {
		text = text[1:]
	}

	switch string(text) {
	case "Z", "z", "UTC", "GMT":
		return 0, true
	}

	if len(text) < 3 || text[0] != '+' && text[0] != '-' {
		return 0, false
	}

	rest := text[1:]
	for _, unit := range [...]int64{3600, 60, 1} {
		if unit != 3600 && len(rest) > 2 && rest[0] == ':' {
			rest = rest[1:]
		}

		if len(rest) < 2 {
			break
		}

		n := twoDigits(rest)
		if n < 0 || n > 59 || unit == 3600 && n > 23 {
			return 0, false
		}

		offset, rest = offset+n*unit, rest[2:]
	}

	if text[0] == '-' {
		offset = -offset
	}

	return offset, len(rest) == 0
}

// fromWallClock returns the instant at which zone's clocks showed wall: the
// earlier if they showed it twice, and false if they skipped it.
func fromWallClock(wall int64, zone *time.Location) (int64, bool) {
	for _, near := range [...]int64{wall - secondsPerDay, wall + secondsPerDay} {
		offset := zoneOffset(near, zone)
		if zoneOffset(wall-offset, zone) == offset {
			return wall - offset, true
		}
	}

	return 0, false
}

func zoneOffset(seconds int64, zone *time.Location) int64 {
	_, offset := time.Unix(seconds, 0).In(zone).Zone()
	return int64(offset)
}
