package batch

import (
	"bytes"
	"regexp"
	"time"
)

var (
	// Java's ZonedDateTime and Go's Time name the zone after the offset, which alone fixes the instant.
	namedZone = regexp.MustCompile(`^(.*\d(?:Z|[+-]\d\d:\d\d(?::\d\d)?))\[[^\[\]]+\]$|^(.*\d [+-]\d{4}) (?:[A-Z][A-Za-z]{2,4}|[+-]\d+)(?: m=[+-][\d.]+)?$`)
	basicISO  = regexp.MustCompile(`^(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)`)
	zeroDate  = regexp.MustCompile(`^\d{4}-(?:00-\d\d|\d\d-00)(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?)?(?:Z|[+-]\d\d(?::?\d\d)?)?$`)
	// Zone names other than GMT are left out, as several are ambiguous.
	mailLayouts = [...]string{"Mon, 2 Jan 2006 15:04:05 -0700", "Mon, 2 Jan 2006 15:04:05 GMT"}
)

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

// respellTime returns a time in one of the rarer spellings as calendar.parse reads it, or nil.
func respellTime(text []byte) []byte {
	const longest = 128
	if len(text) > longest {
		return nil
	}

	switch {
	case namedZone.Match(text):
		return namedZone.ReplaceAll(text, []byte("$1$2"))
	case basicISO.Match(text):
		return basicISO.ReplaceAll(text, []byte("$1-$2-${3}T$4:$5:$6"))
	}

	for _, layout := range mailLayouts {
		if t, err := time.Parse(layout, string(text)); err == nil {
			return t.AppendFormat(nil, time.RFC3339Nano)
		}
	}

	return nil
}
