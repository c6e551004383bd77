package expr

import (
	"math"
	"strings"
	"time"

	"github.com/sinkd/sinkd/internal/shape/value"
	"github.com/sinkd/sinkd/pkg/batch"
)

const secondsPerDay = 24 * 60 * 60

// layouts spell a time of each unit.
var layouts = [...]string{
	batch.Days: time.DateOnly, batch.Seconds: time.DateTime,
	batch.Millis: time.DateTime + ".000", batch.Micros: time.DateTime + ".000000", batch.Nanos: time.DateTime + ".000000000",
}

// instant returns a time, or text that spells one, in the scope's zone.
func (s *Scope) instant(v *value.Value) time.Time {
	if v.IsText() {
		return s.parseTime(string(v.Text())).In(s.Zone)
	}

	if v.Kind != value.Time {
		s.fail("%s stands where a time must; convert it with toDateTime or fromUnixTimestamp64Milli", v.Kind)
		return time.Time{}
	}

	switch batch.Unit(v.Scale) {
	case batch.Days:
		return s.startOfDay(time.Unix(v.Int*secondsPerDay, 0).UTC())
	case batch.Seconds:
		return time.Unix(v.Int, 0).In(s.Zone)
	case batch.Millis:
		return time.UnixMilli(v.Int).In(s.Zone)
	case batch.Micros:
		return time.UnixMicro(v.Int).In(s.Zone)
	default:
		return time.Unix(0, v.Int).In(s.Zone)
	}
}

const (
	wallClockLayout = "2006-01-02T15:04:05"
	skippedTime     = "a text spells a time that clocks in %s skipped; send the time with its offset"
)

var isoLayouts = []string{time.RFC3339, wallClockLayout, time.DateOnly, wallClockLayout + "Z0700", wallClockLayout + "Z07"}

func (s *Scope) parseTime(text string) time.Time {
	text = strings.Replace(text, " ", "T", 1)
	for _, layout := range isoLayouts {
		t, err := time.ParseInLocation(layout, text, time.UTC)
		if err != nil {
			continue
		}

		switch layout {
		case time.DateOnly:
			return s.startOfDay(t)
		case wallClockLayout:
			instant, shown := s.fromWallClock(t)
			if !shown {
				s.fail(skippedTime, s.Zone)
			}

			return instant
		default:
			return t
		}
	}

	s.fail("a text stands where a time must, and is not spelled as in 2026-01-31T12:00:00Z")

	return time.Time{}
}

// fromWallClock returns the first instant at which the zone's clocks showed what wall does in UTC.
// If they skipped that, it returns the instant at which they jumped. time.Date promises neither.
func (s *Scope) fromWallClock(wall time.Time) (t time.Time, shown bool) {
	if s.Zone == time.UTC {
		return wall, true
	}

	for _, near := range [...]time.Duration{-24 * time.Hour, 24 * time.Hour} {
		_, offset := wall.Add(near).In(s.Zone).Zone()

		t = wall.Add(-time.Duration(offset) * time.Second).In(s.Zone)
		if _, actual := t.Zone(); actual == offset {
			return t, true
		}
	}

	_, jump := t.ZoneBounds()

	return jump, false
}

// startOfDay returns the first instant in the zone of the day that begins at midnight in UTC.
func (s *Scope) startOfDay(midnight time.Time) time.Time {
	t, shown := s.fromWallClock(midnight)
	if !shown && t.Day() != midnight.Day() {
		s.fail("a date is one that %s skipped; set schema.timezone to the zone that is meant", s.Zone)
	}

	return t
}

// dateTime returns a DateTime, which ClickHouse would wrap around outside its range.
func (s *Scope) dateTime(seconds int64) value.Value {
	if seconds < 0 || seconds > math.MaxUint32 {
		return s.fail("a time is not within the years 1970 to 2105; for milliseconds, use fromUnixTimestamp64Milli")
	}

	return value.OfTime(seconds, batch.Seconds)
}

func (s *Scope) date(year int, month time.Month, day int) value.Value {
	days := time.Date(year, month, day, 0, 0, 0, 0, time.UTC).Unix() / secondsPerDay
	if days < 0 || days > math.MaxUint16 {
		return s.fail("a date is not within the years 1970 to 2148")
	}

	return value.OfTime(days, batch.Days)
}

func toDateTime(s *Scope, args []value.Value) value.Value {
	if args[0].Kind == value.Int {
		return s.dateTime(args[0].Int)
	}

	t := s.instant(&args[0])
	if args[0].IsText() && len(args[0].Text()) == len(time.DateOnly) && t.Hour()+t.Minute() != 0 {
		return s.fail(skippedTime, s.Zone)
	}

	return s.dateTime(t.Unix())
}

// toDate takes a small integer for days, and any other for seconds.
func toDate(s *Scope, args []value.Value) value.Value {
	v := args[0]

	switch {
	case v.Kind == value.Int && v.Int >= 0 && v.Int <= math.MaxUint16:
		return value.OfTime(v.Int, batch.Days)
	case v.Kind == value.Int:
		v = s.dateTime(v.Int)
	}

	return s.date(s.instant(&v).Date())
}

func toStartOfMinute(s *Scope, args []value.Value) value.Value {
	t := s.instant(&args[0])
	return s.dateTime(t.Unix() - int64(t.Second()))
}

func toStartOfHour(s *Scope, args []value.Value) value.Value {
	t := s.instant(&args[0])

	// ClickHouse counts hours from the start of the day, which shows once clocks have moved by a part of one.
	if changed, _ := t.ZoneBounds(); t.Unix()-changed.Unix() < secondsPerDay {
		return s.dateTime(t.Unix() - (t.Unix()-s.startOfDayAt(t))%3600)
	}

	_, minute, second := t.Clock()

	return s.dateTime(t.Unix() - int64(60*minute+second))
}

func toStartOfDay(s *Scope, args []value.Value) value.Value {
	return s.dateTime(s.startOfDayAt(s.instant(&args[0])))
}

func (s *Scope) startOfDayAt(t time.Time) (seconds int64) {
	year, month, day := t.Date()
	return s.startOfDay(time.Date(year, month, day, 0, 0, 0, 0, time.UTC)).Unix()
}

func toStartOfMonth(s *Scope, args []value.Value) value.Value {
	year, month, _ := s.instant(&args[0]).Date()
	return s.date(year, month, 1)
}

func toYear(s *Scope, args []value.Value) value.Value {
	return value.OfInt(int64(s.instant(&args[0]).Year()))
}

func toYYYYMM(s *Scope, args []value.Value) value.Value {
	year, month, _ := s.instant(&args[0]).Date()
	return value.OfInt(int64(100*year + int(month)))
}

func toUnixTimestamp(s *Scope, args []value.Value) value.Value {
	return value.OfInt(toDateTime(s, args).Int)
}

func fromTicks(unit batch.Unit) operation {
	return func(s *Scope, args []value.Value) value.Value {
		result := value.OfTime(s.integer(&args[0]), unit)
		if year := s.instant(&result).Year(); year < 1900 || year > 2299 {
			return s.fail("a time is not within the years 1900 to 2299; check its unit")
		}

		return result
	}
}
