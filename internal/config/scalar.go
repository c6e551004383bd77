package config

import (
	"fmt"
	"math/big"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Size is a number of bytes.
type Size int64

// Binary units of Size.
const (
	KiB Size = 1 << (10 * (iota + 1))
	MiB
	GiB
	TiB
)

// String writes the size in the largest unit that divides it.
func (s Size) String() string {
	units := []string{"B", "KiB", "MiB", "GiB", "TiB"}
	for s != 0 && s%KiB == 0 && len(units) > 1 {
		s /= KiB
		units = units[1:]
	}

	return strconv.FormatInt(int64(s), 10) + units[0]
}

// ParseSize reads a size as the configuration spells it, for flags.
func ParseSize(text string) (Size, error) {
	n, bad := parseSize(text)
	if bad != nil {
		return 0, fmt.Errorf("%s; %s", bad.cause, bad.remedy)
	}

	return Size(n), nil
}

// mistake is a Problem without its line and key, which the caller adds.
type mistake struct{ cause, remedy string }

// setScalar parses text by the type of v, never by YAML's guess: a password 007 stays 007, and a
// number may come from a variable.
func setScalar(v reflect.Value, text string, k key) *mistake {
	switch {
	case v.Type() == startFromType:
		start, bad := parseStartFrom(strings.TrimSpace(text))
		v.Set(reflect.ValueOf(start))

		return bad
	case v.Kind() == reflect.Bool:
		on, ok := parseBool(text)
		if !ok {
			return &mistake{fmt.Sprintf("%q is not a boolean", text), "write true or false"}
		}

		v.SetBool(on)
	case v.CanInt():
		return setNumber(v, strings.TrimSpace(text), k)
	case k.enum != nil:
		for _, allowed := range k.enum {
			if normalize(strings.TrimSpace(text)) == normalize(allowed) {
				v.SetString(allowed)
				return nil
			}
		}

		return &mistake{fmt.Sprintf("unknown value %q", text), "write one of " + strings.Join(k.enum, ", ")}
	default:
		v.SetString(text)
	}

	return nil
}

func parseBool(text string) (on, ok bool) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "true", "yes", "on":
		return true, true
	case "false", "no", "off":
		return false, true
	}

	return false, false
}

func setNumber(v reflect.Value, text string, k key) *mistake {
	parse := parseCount
	switch v.Type() {
	case durationType:
		parse = parseDuration
	case sizeType:
		parse = parseSize
	}

	n, bad := parse(text)
	if bad != nil {
		return bad
	}

	minimum, _ := parse(k.min) // 0 for a key that has none
	if n < minimum {
		return &mistake{text + " is too small", "write at least " + k.min}
	}

	v.SetInt(n)

	return nil
}

var quantity = regexp.MustCompile(`^([-+]?\d+(?:_\d+)*(?:\.\d+)?(?:[eE]\+?\d{1,2})?)\s*([A-Za-z]*)$`)

// splitQuantity reads "1.5 GiB" as an exact number and a unit in lower case.
func splitQuantity(text string) (n *big.Rat, unit string, ok bool) {
	m := quantity.FindStringSubmatch(text)
	if m == nil {
		return nil, "", false
	}

	n, ok = new(big.Rat).SetString(strings.ReplaceAll(m[1], "_", ""))

	return n, strings.ToLower(m[2]), ok
}

// scale returns n units as a whole number of the smallest unit.
func scale(text string, n *big.Rat, unit int64) (int64, *mistake) {
	n.Mul(n, big.NewRat(unit, 1))
	whole := new(big.Int).Quo(n.Num(), n.Denom())
	if !whole.IsInt64() {
		return 0, &mistake{text + " is too large", "write a smaller value"}
	}

	return whole.Int64(), nil
}

// dottedThousands matches 100.000, which is a hundred to some readers and a hundred thousand to others.
var dottedThousands = regexp.MustCompile(`^\d{1,3}\.\d{3}$`)

func parseCount(text string) (int64, *mistake) {
	n, unit, ok := splitQuantity(text)
	if !ok || unit != "" || !n.IsInt() || dottedThousands.MatchString(text) {
		return 0, &mistake{fmt.Sprintf("%q is not a whole number", text), "write digits only, such as 100000"}
	}

	return scale(text, n, 1)
}

var sizeUnits = map[string]Size{
	"": 1, "b": 1,
	"kib": KiB, "mib": MiB, "gib": GiB, "tib": TiB,
	"ki": KiB, "mi": MiB, "gi": GiB, "ti": TiB,
	"kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12,
}

func parseSize(text string) (int64, *mistake) {
	n, unit, ok := splitQuantity(text)
	bytes, known := sizeUnits[unit]

	partOfAByte := ok && bytes == 1 && !n.IsInt()

	if ok && known && !partOfAByte && !dottedThousands.MatchString(text) {
		return scale(text, n, int64(bytes))
	}

	return 0, &mistake{fmt.Sprintf("%q is not a size", text), "write a number and one of B, KiB, MiB, GiB, KB, MB, GB, such as 64MiB"}
}

func parseDuration(text string) (int64, *mistake) {
	n, unit, ok := splitQuantity(text)
	switch {
	case ok && unit == "d":
		return scale(text, n, int64(24*time.Hour))
	case ok && unit == "" && n.Sign() != 0:
		return 0, &mistake{text + " has no unit", fmt.Sprintf("write %sms, %[1]ss or %[1]sm", text)}
	}

	d, err := time.ParseDuration(strings.ReplaceAll(text, " ", ""))
	if err != nil {
		return 0, &mistake{fmt.Sprintf("%q is not a duration", text), "write a number and one of ms, s, m, h, d, such as 30s or 1m30s"}
	}

	return int64(d), nil
}

const startFromForms = "write earliest, latest, a time such as 2026-01-31T12:00:00Z, or {group: NAME}"

func parseStartFrom(text string) (StartFrom, *mistake) {
	if kind := StartKind(strings.ToLower(text)); kind == StartEarliest || kind == StartLatest {
		return StartFrom{Kind: kind}, nil
	}

	// A space may stand for the T, and before the zone.
	stamp := strings.Replace(strings.ToUpper(text), " ", "T", 1)
	stamp = strings.ReplaceAll(stamp, " ", "")

	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05Z0700", time.DateOnly} {
		if t, err := time.Parse(layout, stamp); err == nil {
			return StartFrom{Kind: StartTime, Time: t.UTC()}, nil
		}
	}

	if _, err := time.Parse("2006-01-02T15:04:05", stamp); err == nil {
		return StartFrom{}, &mistake{fmt.Sprintf("%q names no time zone", text), "add Z for UTC, or an offset such as +02:00"}
	}

	return StartFrom{}, &mistake{fmt.Sprintf("unknown value %q", text), startFromForms}
}

// splitList cuts text at the commas outside brackets and quotes.
func splitList(text string) (items []string) {
	var quote byte
	depth, start := 0, 0
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case quote != 0:
			if c == '\\' {
				i++
			} else if c == quote {
				quote = 0
			}
		case c == '\'' || c == '"' || c == '`':
			quote = c
		case c == '(' || c == '[':
			depth++
		case c == ')' || c == ']':
			depth--
		case c == ',' && depth == 0:
			items = append(items, strings.TrimSpace(text[start:i]))
			start = i + 1
		}
	}

	return append(items, strings.TrimSpace(text[start:]))
}
