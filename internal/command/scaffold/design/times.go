package design

import (
	"encoding/binary"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/schema"
)

const secondsPerDay = 86400

// times are those of a field's values that a time column takes.
type times struct {
	// nanos count from 1970, in the sample's order.
	nanos []int64
	// digits is the most that any has after the second.
	digits   int
	hasClock bool
	epoch    bool
}

// timeName matches the names under which a number may be a time. Ids and counters can be of the same size.
var timeName = regexp.MustCompile(`(?i:time|date|epoch|created|updated|modified|(^|[_.@-])(ts|at|when)($|[_.-]))|[a-z](At|Ts)$`)

// readTimes converts with the appender that run uses, so that the two agree on what a time is.
func readTimes(f *field) times {
	column := schema.Field{Name: "time", Type: schema.Type{Kind: schema.DateTime64, Scale: 9}}
	builder := batch.NewBuilder(schema.New("", []schema.Field{column}), batch.Rules{})

	var found times
	read := func(value string) bool {
		if builder.Column(0).Text([]byte(value)) != nil || builder.EndRow(0, 0) != nil {
			builder.Rollback()
			return false
		}

		return true
	}

	for _, text := range f.texts {
		if mayBeTime(text) && read(text) {
			found.hasClock = found.hasClock || strings.Contains(text, ":")
		}
	}

	if timeName.MatchString(f.name) {
		for _, number := range f.numbers {
			if isRecentEpoch(number) && read(number) {
				found.hasClock, found.epoch = true, true
			}
		}
	}

	rows, _ := builder.Seal()
	defer rows.Release()

	for value := range slices.Chunk(rows.Columns[0].Data, 8) {
		found.add(int64(binary.LittleEndian.Uint64(value)))
	}

	return found
}

func (t *times) add(nanos int64) {
	t.nanos = append(t.nanos, nanos)
	t.hasClock = t.hasClock || nanos%(secondsPerDay*1e9) != 0

	// Producers trim zeros, so the digits are rounded up to those of a unit.
	for tick := int64(math.Pow10(9 - t.digits)); nanos%tick != 0; tick /= 1000 {
		t.digits += 3
	}
}

var (
	fourDigits = regexp.MustCompile(`\d{4}`)
	version    = regexp.MustCompile(`^\d{4}\.\d+\.\d+$`)
)

// mayBeTime leaves out text that has no year, and what a time column would take though it is as likely
// something else: a number in quotes, and a version such as 2024.1.3.
func mayBeTime(text string) bool {
	const maxLength = 64

	if len(text) > maxLength || !fourDigits.MatchString(text) || version.MatchString(text) {
		return false
	}

	_, err := strconv.ParseFloat(strings.TrimSpace(text), 64)

	return err != nil
}

// isRecentEpoch reports whether a number is a time from 1990 to 2100, in seconds or any finer unit.
func isRecentEpoch(number string) bool {
	const first, last = 631152000, 4102444800

	value, _ := strconv.ParseFloat(number, 64)
	return slices.ContainsFunc([]float64{1, 1e3, 1e6, 1e9}, func(perSecond float64) bool {
		return value >= first*perSecond && value < last*perSecond
	})
}

// columnType has at least milliseconds, which cost little once compressed, so that a later record seldom overflows.
func (t *times) columnType() string {
	if !t.hasClock {
		return "Date32"
	}

	return fmt.Sprintf("DateTime64(%d, 'UTC')", max(t.digits, 3))
}

func (t *times) describe() string {
	switch {
	case t.epoch:
		return "times since 1970"
	case t.hasClock:
		return "times"
	default:
		return "dates"
	}
}

// years returns the years between the earliest and the latest.
func (t *times) years() float64 {
	const year = 365 * 24 * time.Hour
	return (float64(slices.Max(t.nanos)) - float64(slices.Min(t.nanos))) / float64(year)
}

// followsOrder reports whether neighbours are near each other. At random, a step is a third of the whole range.
func followsOrder(values []int64) bool {
	const maxStep = 1.0 / 6

	if len(values) < 2 {
		return false
	}

	var travel float64
	for i := 1; i < len(values); i++ {
		travel += math.Abs(float64(values[i]) - float64(values[i-1]))
	}

	extent := float64(slices.Max(values)) - float64(slices.Min(values))

	return extent > 0 && travel/float64(len(values)-1) <= maxStep*extent
}
