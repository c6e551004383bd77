package batch

import (
	"bytes"
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// timeParts is a time as it was written, before any of it is checked.
type timeParts struct {
	year, month, day     int
	hour, minute, second int
	nanos                int64
	hasClock             bool
	// isCut is set if the fraction was finer than nanoseconds.
	isCut bool

	// At most one of offset, zone and abbreviation is given.
	hasOffset    bool
	offset       int64
	zone         *time.Location
	abbreviation string
}

var zeroDate = regexp.MustCompile(`^\d{4}-(?:00-\d\d|\d\d-00)(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?)?(?:Z|[+-]\d\d(?::?\d\d)?)?$`)

// beyondCalendar places PostgreSQL's infinities, and MySQL's dates with a zero month or day, outside every column's range.
func beyondCalendar(text []byte) (seconds int64, ok bool) {
	switch {
	case bytes.EqualFold(bytes.TrimPrefix(text, []byte("+")), []byte("infinity")):
		return farthest, true
	case bytes.EqualFold(text, []byte("-infinity")), len(text) >= len(time.DateOnly) && text[4] == '-' && zeroDate.Match(text):
		return -farthest, true
	}

	return 0, false
}

var (
	// Notes that follow a zone: JavaScript's long name, and the monotonic clock of Go.
	trailingNote = regexp.MustCompile(` \(([^()]*)\)$| m=[+-][\d.]+$`)
	basicClock   = regexp.MustCompile(`^(\d{8}[T _-]|\d{4}-\d\d-\d\d[T _])(\d\d)(\d\d)(\d\d)?`)
	// The groups are what precedes the clock, its four numbers, AM or PM, and what follows.
	dateAndClock = regexp.MustCompile(`(?i)^(.*?)(?:,? at |[T ,:_]) *(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d+))?)?(?: ?([ap])\.?m\b\.?)?(.*)$`)
	// The groups are an offset, the name of a zone, and a year, which Unix's date command writes last.
	afterClock = regexp.MustCompile(`^ ?(?:(?:GMT|UTC)?([+-]\d\d?(?::?\d\d){0,2}|Z\b))? ?\[?([A-Za-z][\w/+-]*|[+-]\d+)?\]?(?: (\d{4}))?$`)
	dateToken  = regexp.MustCompile(`\d+|[A-Za-z]+`)
	dateMarks  = regexp.MustCompile(`^[\w ,./年月日-]+$`)
	weekDate   = regexp.MustCompile(`^(\d{4})-?W(\d\d)-?([1-7])$`)
	dotNetDate = regexp.MustCompile(`^/Date\((-?\d+)(?:[+-]\d{4})?\)/$`)
)

// readRareTime reads the spellings that calendar.parse does not, where they have only one meaning.
func readRareTime(spelled []byte) (p timeParts, ok bool) {
	const maxLength = 128
	if len(spelled) > maxLength {
		return p, false
	}

	text := strings.Join(strings.Fields(string(spelled)), " ")
	if m := dotNetDate.FindStringSubmatch(text); m != nil {
		millis, err := strconv.ParseInt(m[1], 10, 64)
		return partsOf(time.UnixMilli(millis).UTC()), err == nil
	}

	var note string
	if m := trailingNote.FindStringSubmatch(text); m != nil {
		text, note = strings.TrimSuffix(text, m[0]), m[1]
	}

	if m := basicClock.FindStringSubmatch(text); m != nil {
		text = strings.TrimSuffix(m[1][:len(m[1])-1]+"T"+m[2]+":"+m[3]+":"+m[4], ":") + text[len(m[0]):]
	}

	m := dateAndClock.FindStringSubmatch(text)
	if m == nil {
		ok = p.readDate(text)
		return p, ok
	}

	after := afterClock.FindStringSubmatch(m[7])
	if after == nil {
		return p, false
	}

	p.hasClock, p.hour, p.minute, p.second = true, number(m[2]), number(m[3]), number(m[4])
	p.nanos, p.isCut, _ = parseNanos([]byte(m[5]))

	// With no zone before it, the note is all that says where the clock was.
	zone := cmp.Or(after[2], note)
	ok = p.readMeridiem(m[6]) && p.readZone(after[1], zone) && p.readDate(strings.TrimSpace(m[1]+" "+after[3]))

	return p, ok
}

func partsOf(t time.Time) timeParts {
	return timeParts{
		year: t.Year(), month: int(t.Month()), day: t.Day(),
		hour: t.Hour(), minute: t.Minute(), second: t.Second(), nanos: int64(t.Nanosecond()), hasClock: true, hasOffset: true,
	}
}

// number is zero for no digits.
func number(digits string) int {
	n, _ := strconv.Atoi(digits)
	return n
}

// readMeridiem takes the first letter of AM or PM, or nothing.
func (p *timeParts) readMeridiem(letter string) bool {
	if letter == "" {
		return true
	}

	ok := p.hour >= 1 && p.hour <= 12

	p.hour %= 12
	if strings.EqualFold(letter, "p") {
		p.hour += 12
	}

	return ok
}

// readZone prefers the offset, which alone fixes the instant.
func (p *timeParts) readZone(offset, name string) bool {
	switch {
	case offset == "Z":
		p.hasOffset = true
	case offset != "":
		if len(offset) == len("+1") || offset[2] == ':' {
			offset = offset[:1] + "0" + offset[1:]
		}

		p.offset, p.hasOffset = parseZone([]byte(offset))

		return p.hasOffset
	case slices.Contains([]string{"Z", "UT", "UTC", "GMT"}, strings.ToUpper(name)):
		p.hasOffset = true
	case strings.Contains(name, "/"):
		p.zone = zoneNamed(name)
		return p.zone != nil
	default:
		p.abbreviation = name
	}

	return true
}

// readDate takes a year of four digits, a month and a day in any order that leaves no doubt which is which.
func (p *timeParts) readDate(text string) bool {
	if m := weekDate.FindStringSubmatch(text); m != nil {
		return p.readWeekDate(number(m[1]), number(m[2]), number(m[3]))
	}

	var numbers []string
	for _, token := range dateToken.FindAllString(text, -1) {
		switch {
		case token[0] <= '9':
			numbers = append(numbers, token)
		case p.month == 0 && monthNamed(token) > 0:
			p.month = monthNamed(token)
		case !isWeekday(token) && !slices.Contains([]string{"st", "nd", "rd", "th", "of"}, strings.ToLower(token)):
			return false
		}
	}

	return dateMarks.MatchString(text) && p.placeNumbers(numbers)
}

func (p *timeParts) placeNumbers(numbers []string) bool {
	var lengths string
	for _, digits := range numbers {
		lengths += strconv.Itoa(max(len(digits), 2))
	}

	switch {
	case p.month > 0 && lengths == "42":
		p.year, p.day = number(numbers[0]), number(numbers[1])
	case p.month > 0 && lengths == "24":
		p.day, p.year = number(numbers[0]), number(numbers[1])
	case p.month > 0:
		return false
	case lengths == "8" && p.hasClock:
		p.year, p.month, p.day = number(numbers[0][:4]), number(numbers[0][4:6]), number(numbers[0][6:])
	case lengths == "422":
		p.year, p.month, p.day = number(numbers[0]), number(numbers[1]), number(numbers[2])
	case lengths == "224":
		// Either may be the month, unless one is too large for that.
		first, second := number(numbers[0]), number(numbers[1])
		p.year, p.month, p.day = number(numbers[2]), min(first, second), max(first, second)

		return first == second || p.day > 12
	default:
		return false
	}

	return true
}

func (p *timeParts) readWeekDate(year, week, weekday int) bool {
	// The first week of a year is the one with its 4 January.
	fourth := time.Date(year, time.January, 4, 0, 0, 0, 0, time.UTC)
	day := fourth.AddDate(0, 0, 7*(week-1)+weekday-1-(int(fourth.Weekday())+6)%7)
	p.year, p.month, p.day = day.Year(), int(day.Month()), day.Day()
	_, actual := day.ISOWeek()

	return actual == week
}

// abbreviates reports whether a word is three or more of a name's first letters.
func abbreviates(word, name string) bool {
	return len(word) >= 3 && len(word) <= len(name) && strings.EqualFold(word, name[:len(word)])
}

// monthNamed returns 0 if the word is no English month.
func monthNamed(word string) int {
	for month := time.January; month <= time.December; month++ {
		if abbreviates(word, month.String()) {
			return int(month)
		}
	}

	return 0
}

func isWeekday(word string) bool {
	for day := time.Sunday; day <= time.Saturday; day++ {
		if abbreviates(word, day.String()) {
			return true
		}
	}

	return false
}

// hoursByAbbreviation leaves out those that zones with different offsets share, such as AST, BST, CST, IST and PST.
var hoursByAbbreviation = map[string]float64{
	"HST": -10, "AKST": -9, "AKDT": -8, "PDT": -7, "MST": -7, "MDT": -6, "EST": -5, "EDT": -4, "NST": -3.5, "NDT": -2.5, "BRT": -3, "ART": -3,
	"WEST": 1, "CEST": 2, "EEST": 3, "IDT": 3, "WAT": 1, "CAT": 2, "SAST": 2, "EAT": 3,
	"PKT": 5, "NPT": 5.75, "ICT": 7, "WIB": 7, "WITA": 8, "WIT": 9, "HKT": 8, "MYT": 8, "PHT": 8, "SGT": 8, "JST": 9, "KST": 9,
	"AWST": 8, "ACST": 9.5, "ACDT": 10.5, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13,
}

// zonesByAbbreviation has those whose offset depends on the date. In summer, CET may name the zone or its winter time.
var zonesByAbbreviation = map[string]string{"WET": "Europe/Lisbon", "CET": "Europe/Berlin", "EET": "Europe/Helsinki", "MSK": "Europe/Moscow"}

// loadedZones keeps only zones that exist, so records cannot make it grow without end.
var loadedZones sync.Map

func zoneNamed(name string) *time.Location {
	cached, _ := loadedZones.Load(name)
	if zone, ok := cached.(*time.Location); ok {
		return zone
	}

	zone, err := time.LoadLocation(name)
	if err != nil || name == "" || strings.Contains(name, "//") {
		return nil
	}

	loadedZones.Store(name, zone)

	return zone
}

// resolve checks the parts. An abbreviation is looked for in the usual zone first, which may be nil.
func (p *timeParts) resolve(usual *time.Location) (t civilTime, ok bool) {
	day := time.Date(p.year, time.Month(p.month), p.day, 0, 0, 0, 0, time.UTC)

	endOfDay := p.hour == 24 && p.minute == 0 && p.second == 0 && p.nanos == 0
	if int(day.Month()) != p.month || day.Day() != p.day || p.hour > 23 && !endOfDay || p.minute > 59 || p.second > 60 {
		return t, false
	}

	wall := day.Unix() + int64(p.hour*3600+p.minute*60+p.second)
	t = civilTime{seconds: wall, nanos: p.nanos, offset: p.offset, zoned: p.hasOffset, dateOnly: !p.hasClock}
	t.inexact = p.isCut || p.second == 60

	ok = true

	switch {
	case p.zone != nil:
		var instant int64
		instant, ok = fromWallClock(wall, p.zone)
		t.offset, t.zoned = wall-instant, true
	case p.abbreviation != "":
		t.offset, ok = offsetCalled(p.abbreviation, wall, usual)
		t.zoned = true
	}

	// A leap second ends a day of UTC.
	return t, ok && (p.second != 60 || (wall-t.offset)%secondsPerDay == 0)
}

// offsetCalled returns the offset that an abbreviation stood for when clocks showed wall.
func offsetCalled(abbreviation string, wall int64, usual *time.Location) (int64, bool) {
	for _, zone := range [...]*time.Location{usual, zoneNamed(zonesByAbbreviation[abbreviation])} {
		if zone == nil {
			continue
		}

		for _, near := range [...]int64{wall - secondsPerDay, wall + secondsPerDay} {
			offset := zoneOffset(near, zone)

			name, actual := time.Unix(wall-offset, 0).In(zone).Zone()
			if name == abbreviation && int64(actual) == offset {
				return offset, true
			}
		}
	}

	hours, ok := hoursByAbbreviation[abbreviation]

	return int64(hours * 3600), ok
}

// shortDates are the layouts in which a date, or a part of one, also reads as a moment in the first days of 1970.
var shortDates = []string{"2006", "200601", "2006.01", "060102", "020106", "010206", "02.01", "01.02"}

// mayBeShortDate reports whether text such as 2026, 260131 or 31.01 is more likely a date than an epoch number.
func mayBeShortDate(text []byte) bool {
	return slices.ContainsFunc(shortDates, func(layout string) bool {
		if len(layout) != len(text) {
			return false
		}

		day, err := time.Parse(layout, string(text))

		return err == nil && (!strings.HasPrefix(layout, "2006") || day.Year() >= 1900 && day.Year() < 2200)
	})
}

// mayBeDigitsOfDate reports whether a number also reads as YYYYMMDD, alone or followed by hhmm, hhmmss or hhmmssSSS.
// YYYYMMDDhh is left out, because the epoch seconds of the 2030s look like it. YYYYMMDDhhmm looks like the epoch milliseconds
// of 1976, so it counts only from 1970 to 2049, and not where those are a whole quarter of an hour, as a date of birth is.
func mayBeDigitsOfDate(v int64) bool {
	var layout string
	switch {
	case v >= 19e6 && v < 22e6:
		layout = "20060102"
	case v >= 1970e8 && v < 2050e8 && v%(15*60*1000) != 0:
		layout = "200601021504"
	case v >= 19e12 && v < 22e12:
		layout = "20060102150405"
	case v >= 19e15 && v < 22e15:
		layout, v = "20060102150405", v/1000
	default:
		return false
	}

	_, err := time.Parse(layout, strconv.FormatInt(v, 10))

	return err == nil
}
