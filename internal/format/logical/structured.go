package logical

import (
	"bytes"
	"slices"
	"strconv"

	"github.com/sinkd/sinkd/pkg/batch"
)

// The members of the structs that stand for one value.
const (
	partYear = iota
	partMonth
	partDay
	partHour
	partMinute
	partSecond
	partYears
	partMonths
	partDays
	partHours
	partMinutes
	partSeconds
	partNanos
	partOffset
	partZone
	partSpecial
	partPrecision
	partScale
	partValue
	partCount
)

var partNames = [partCount]string{
	"year", "month", "day", "hour", "minute", "second", "years", "months", "days", "hours", "minutes", "seconds",
	"nanos", "offsetSeconds", "zoneId", "specialValue", "precision", "scale", "value",
}

func partNamed(name string) int { return slices.Index(partNames[:], name) }

// part holds a member until the struct ends.
type part struct {
	Refuser
	number int64
	text   []byte
}

func (p *part) Null() error { return nil }

func (p *part) Int(v int64) error {
	if v != int64(int32(v)) {
		return p.Refuser.Int(v)
	}

	p.number = v
	return nil
}

func (p *part) Text(v []byte) error {
	p.text = append(p.text[:0], v...)
	return nil
}

func (p *part) Bytes(v []byte) error { return p.Text(v) }

// structured collects a struct's members, in any order, and gives the one value that they make.
type structured struct {
	batch.Appender
	field   string
	finish  func(*structured) error
	parts   [partCount]part
	scratch Scratch
}

func structOf(field string, finish func(*structured) error) Wrapper {
	return WrapperFunc(func(into batch.Appender) batch.Appender {
		s := &structured{Appender: into, field: field, finish: finish}
		for i := range s.parts {
			s.parts[i].Refuser = NewRefuser(field, "its member "+partNames[i])
		}

		return s
	})
}

func (s *structured) BeginObject() error {
	for i := range s.parts {
		s.parts[i].number, s.parts[i].text = 0, s.parts[i].text[:0]
	}

	return nil
}

func (s *structured) Member(name []byte) (batch.Appender, bool, error) {
	i := partNamed(string(name))
	if i < 0 {
		return nil, false, refuse(s.field, "its schema has no member %.48q", name)
	}

	return &s.parts[i], true, nil
}

func (s *structured) EndObject() error { return s.finish(s) }

func (s *structured) at(part int) int64 { return s.parts[part].number }

func (s *structured) decimal() error {
	return s.scratch.Decimal(s.Appender, s.field, s.parts[partValue].text, int(s.at(partScale)))
}

// epochDay is not ok for an infinity, or for a date outside the calendar, such as MySQL's zero date.
func (s *structured) epochDay() (days int64, ok bool) {
	days, ok = EpochDay(s.at(partYear), s.at(partMonth), s.at(partDay))
	return days, ok && len(s.parts[partSpecial].text) == 0
}

func (s *structured) beyondRange() error {
	return Infinity(s.Appender, string(s.parts[partSpecial].text) == "POSITIVE_INFINITY")
}

func (s *structured) date() error {
	days, ok := s.epochDay()
	if !ok {
		return s.beyondRange()
	}

	return s.Time(days, batch.Days)
}

func (s *structured) secondOfDay() (int64, error) {
	if uint64(s.at(partHour)) > 24 || uint64(s.at(partMinute)) > 59 || uint64(s.at(partSecond)) > 59 || uint64(s.at(partNanos)) >= 1e9 {
		return 0, refuse(s.field, "its hour, minute, second and nanos are not a time of day")
	}

	return s.at(partHour)*3600 + s.at(partMinute)*60 + s.at(partSecond), nil
}

func (s *structured) timestamp() error {
	days, ok := s.epochDay()
	if !ok {
		return s.beyondRange()
	}

	seconds, err := s.secondOfDay()
	if err != nil {
		return err
	}

	return s.scratch.Instant(s.Appender, days*86400+seconds-s.at(partOffset), s.at(partNanos))
}

func (s *structured) time() error {
	seconds, err := s.secondOfDay()
	if err != nil {
		return err
	}

	return s.Clock(seconds*1e9+s.at(partNanos), batch.Nanos)
}

// zonedTime spells the value as Debezium's ZonedTime does, but keeps its offset.
func (s *structured) zonedTime() error {
	seconds, err := s.secondOfDay()
	if err != nil {
		return err
	}

	text := appendFraction(appendClock(s.scratch.text[:0], seconds), s.at(partNanos))
	switch offset := s.at(partOffset); {
	case offset == 0:
		text = append(text, 'Z')
	case offset > 0:
		text = bytes.TrimSuffix(appendClock(append(text, '+'), offset), []byte(":00"))
	default:
		text = bytes.TrimSuffix(appendClock(append(text, '-'), -offset), []byte(":00"))
	}

	s.scratch.text = text

	return s.Text(text)
}

// duration spells the value as Debezium's Interval does: P1Y2M3DT4H5M6.78S.
func (s *structured) duration() error {
	text := append(s.scratch.text[:0], 'P')
	for i, suffix := range [...]string{"Y", "M", "DT", "H", "M"} {
		text = append(strconv.AppendInt(text, s.at(partYears+i), 10), suffix...)
	}

	nanos := s.at(partSeconds)*1e9 + s.at(partNanos)
	if nanos < 0 {
		text, nanos = append(text, '-'), -nanos
	}

	text = strconv.AppendInt(text, nanos/1e9, 10)
	text = appendFraction(text, nanos%1e9)
	s.scratch.text = append(text, 'S')

	return s.Text(s.scratch.text)
}

func appendClock(text []byte, seconds int64) []byte {
	for i, n := range [...]int64{seconds / 3600, seconds / 60 % 60, seconds % 60} {
		if i > 0 {
			text = append(text, ':')
		}

		if n < 10 {
			text = append(text, '0')
		}

		text = strconv.AppendInt(text, n, 10)
	}

	return text
}

func appendFraction(text []byte, nanos int64) []byte {
	if nanos == 0 {
		return text
	}

	point := len(text)
	text = strconv.AppendInt(text, 1e9+nanos, 10)
	text[point] = '.'

	return bytes.TrimRight(text, "0")
}
