package design

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/sinkd/sinkd/internal/decode/infer"
	"github.com/sinkd/sinkd/internal/display"
	"github.com/sinkd/sinkd/pkg/schema"
)

// The codecs. Each ends in ZSTD, which is smaller than the server's default and nearly as quick to read.
const (
	codecPlain  = "ZSTD"
	codecNarrow = "T64, ZSTD"
	codecDelta  = "Delta, ZSTD"
	// codecRecurring finds the repeats that T64 would hide. At lower levels, ZSTD misses most of those among wide numbers.
	codecRecurring = "ZSTD(6)"
	// codecPosition is for offsets and Kafka's timestamps, whose steps are uneven under a key that starts with dimensions.
	codecPosition = "Delta, ZSTD(3)"
)

// choice is a type for some values.
type choice struct {
	typ, codec, reason string
	// inferred is set if run would choose the same type from any of the values.
	inferred bool
}

func nullable(typ string) string { return "Nullable(" + typ + ")" }

// missingMarkers are how text commonly says that there is no value.
var missingMarkers = []string{"", "-", "NA", "N/A", "n/a", "null", "NULL", "None", `\N`}

func isMarker(text string) bool { return slices.Contains(missingMarkers, text) }

// mostly reports whether n values are so many of the field's that the others may overflow.
func (f *field) mostly(n int) bool {
	const minShare = 0.99
	return n > 0 && float64(n) >= minShare*float64(f.count()-countIf(f.texts, isMarker))
}

func countIf[T any](values []T, matches func(T) bool) (n int) {
	for _, value := range values {
		if matches(value) {
			n++
		}
	}

	return n
}

var uuidText = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)

// scalar chooses one type for all of a field's values, whatever they hold.
func (d *designer) scalar(f *field, mayUseDictionary bool) choice {
	found := readTimes(f)
	uuids := countIf(f.texts, uuidText.MatchString)
	fixedPoint, isFixedPoint := fixedPointChoice(f)

	var chosen choice
	var fitting int

	switch {
	case f.mostly(len(found.nanos)) && d.holds(found):
		chosen, fitting = timeChoice(found), len(found.nanos)
	case isFixedPoint:
		chosen, fitting = fixedPoint, len(f.numbers)
	case f.mostly(len(f.numbers)):
		chosen, fitting = numberChoice(f.numbers), len(f.numbers)
		if chosen.codec == codecNarrow && d.recursInKeyOrder(f) {
			chosen.codec, chosen.reason = codecRecurring, chosen.reason+", which recur under the table's key"
		}
	case f.mostly(f.bools):
		chosen, fitting = choice{nullable("Bool"), codecPlain, "true or false", true}, f.bools
	case f.mostly(uuids) && d.target == ClickHouse:
		chosen, fitting = choice{nullable("UUID"), codecPlain, "UUIDs", false}, uuids
	default:
		return d.text(f, mayUseDictionary)
	}

	chosen.inferred = chosen.inferred && !f.cameAsText

	if fitting < f.count() {
		chosen.inferred = false
		chosen.reason += fmt.Sprintf("; %s would overflow", display.Plural(f.count()-fitting, "sampled value"))
		d.noteMarkers(f)
	}

	return chosen
}

// holds reports whether the target has a type for the times. Readers of lakes stop at microseconds.
func (d *designer) holds(found times) bool { return d.target == ClickHouse || found.digits <= 6 }

func (d *designer) noteMarkers(f *field) {
	for _, marker := range missingMarkers {
		if slices.Contains(f.texts, marker) && !slices.Contains(d.plan.MissingMarkers, marker) {
			d.plan.MissingMarkers = append(d.plan.MissingMarkers, marker)
		}
	}
}

func timeChoice(found times) choice {
	chosen := choice{typ: nullable(found.columnType()), codec: codecPlain, reason: found.describe()}
	if followsOrder(found.nanos) {
		chosen.codec = codecDelta
	}

	return chosen
}

// numberChoice leaves integers wide, as ids and counts grow. The codec drops the bytes that they do not use.
func numberChoice(numbers []string) choice {
	var whole []int64
	for _, number := range numbers {
		if n, err := strconv.ParseInt(number, 10, 64); err == nil {
			whole = append(whole, n)
		}
	}

	switch {
	case len(whole) < len(numbers):
		return wideNumberChoice(numbers)
	case followsOrder(whole) && 2*distinct(numbers) > len(numbers):
		return choice{nullable("Int64"), codecDelta, "whole numbers that follow the records' order", true}
	default:
		return choice{nullable("Int64"), codecNarrow, "whole numbers", true}
	}
}

// wideNumberChoice is for numbers of which some have a fraction, or are beyond Int64.
func wideNumberChoice(numbers []string) choice {
	record := new(infer.Value)

	// Inference refuses nothing but a huge object.
	_ = record.BeginObject()

	values, _, _ := record.Member([]byte("number"))

	for _, number := range numbers {
		_ = values.Number([]byte(number))
	}

	typ := record.Fields()[0].Type
	if typ.Kind == schema.Float && !slices.ContainsFunc(numbers, exceedsFloat) {
		return choice{typ.String(), codecPlain, "numbers with a fraction", false}
	}

	return choice{record.ExactFields()[0].Type.String(), codecPlain, "numbers with more digits than Int64 or Float64 keeps", false}
}

func exceedsFloat(number string) bool {
	const maxDigits = 17

	mantissa, _, _ := strings.Cut(strings.ToLower(number), "e")
	return len(strings.Trim(strings.Replace(mantissa, ".", "", 1), "-0")) > maxDigits
}

func (d *designer) text(f *field, mayUseDictionary bool) choice {
	chosen := choice{nullable("String"), codecPlain, "text", true}
	if len(f.texts) < f.count() {
		chosen.reason, chosen.inferred = "values of several kinds, each kept as it is spelled", false
		return chosen
	}

	if mayUseDictionary && d.target == ClickHouse && repeats(f.texts) {
		chosen.typ, chosen.inferred = "LowCardinality("+chosen.typ+")", false
		chosen.reason = fmt.Sprintf("%s among %s", display.Plural(distinct(f.texts), "distinct value"), display.Count(int64(len(f.texts))))
	}

	return chosen
}

// repeats reports whether a dictionary pays. The share of values seen only once estimates how often a new one comes.
func repeats(texts []string) bool {
	const minValues, maxNewShare = 20, 0.15

	once := 0

	counts := tally(texts)

	for _, n := range counts {
		if n == 1 {
			once++
		}
	}

	return len(texts) >= minValues && 2*len(counts) < len(texts) && float64(once) <= maxNewShare*float64(len(texts))
}

func distinct(values []string) int { return len(tally(values)) }

func tally(values []string) map[string]int {
	counts := map[string]int{}
	for _, value := range values {
		counts[value]++
	}

	return counts
}
