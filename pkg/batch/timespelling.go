package batch

import (
	"regexp"
	"time"
)

var (
	// Java's ZonedDateTime and Go's Time name the zone after the offset, which alone fixes the instant.
	namedZone = regexp.MustCompile(`^(.*\d(?:Z|[+-]\d\d:\d\d(?::\d\d)?))\[[^\[\]]+\]$|^(.*\d [+-]\d{4}) (?:[A-Z][A-Za-z]{2,4}|[+-]\d+)(?: m=[+-][\d.]+)?$`)
	basicISO  = regexp.MustCompile(`^(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)`)
	// Zone names other than GMT are left out, as several are ambiguous.
	mailLayouts = [...]string{"Mon, 2 Jan 2006 15:04:05 -0700", "Mon, 2 Jan 2006 15:04:05 GMT"}
)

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
