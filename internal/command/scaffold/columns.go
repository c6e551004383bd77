package scaffold

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"
)

// column is a field that inference would keep as text, with a type that every sampled value fits.
type column struct{ path, typ string }

var (
	plainKey = regexp.MustCompile(`^[\pL\pN_@ -]+$`)
	uuidText = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)
	timeText = regexp.MustCompile(`^(\d{4}-\d\d-\d\d)(?:[T ]((?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d)(?:\.(\d{1,9}))?(?:Z|[+-](?:0\d|1[0-4]):?[0-5]\d)?)?$`)
)

// guess is what all values of a field have been so far.
type guess struct {
	// typ is empty once they disagree.
	typ    string
	digits int
}

const timeType = "DateTime64"

func suggestColumns(records []object) (columns []column) {
	const most = 200

	guesses := map[string]guess{}
	for _, record := range records {
		observe(guesses, "", record)
	}

	for _, path := range slices.Sorted(maps.Keys(guesses)) {
		g := guesses[path]
		if g.typ == timeType {
			// Producers trim zeros, so the digits are rounded up to those of a unit.
			g.typ = fmt.Sprintf("%s(%d, 'UTC')", timeType, max((g.digits+2)/3*3, 3))
		}

		if g.typ != "" && len(columns) < most {
			columns = append(columns, column{path, "Nullable(" + g.typ + ")"})
		}
	}

	return columns
}

func observe(guesses map[string]guess, under string, record object) {
	const deepest = 4
	for key, value := range record {
		if string(value) == "null" || !plainKey.MatchString(key) {
			continue
		}

		var text string
		var inner object
		if json.Unmarshal(value, &text) != nil && strings.Count(under, ".") < deepest && json.Unmarshal(value, &inner) == nil {
			observe(guesses, under+key+".", inner)
		}

		now := guessOf(text)
		if before, seen := guesses[under+key]; seen {
			now.digits = max(now.digits, before.digits)
			if before.typ != now.typ {
				now.typ = ""
			}
		}

		guesses[under+key] = now
	}
}

func guessOf(text string) guess {
	if uuidText.MatchString(text) {
		return guess{typ: "UUID"}
	}

	parts := timeText.FindStringSubmatch(text)
	if parts == nil {
		return guess{}
	}

	// These years are within both types at any precision and zone.
	day, err := time.Parse(time.DateOnly, parts[1])
	switch {
	case err != nil || day.Year() <= 1900 || day.Year() >= 2262:
		return guess{}
	case parts[2] == "":
		return guess{typ: "Date32"}
	default:
		return guess{typ: timeType, digits: len(parts[3])}
	}
}
