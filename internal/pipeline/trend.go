package pipeline

import (
	"slices"
	"time"
	"unicode/utf8"

	"github.com/sinkd/sinkd/internal/display"
	"github.com/sinkd/sinkd/internal/kafka/deadletter"
)

// TrendSpan is how far back a table's trend goes, with a point for each TrendStep.
const (
	TrendSpan = 15 * time.Minute
	TrendStep = 20 * time.Second
)

// Point is a table at one moment.
type Point struct {
	At         time.Time
	Rate       float64
	LagRecords int64

	totals Outcomes
}

// Outcomes counts records by what became of them.
type Outcomes struct {
	Stored  int64 `json:"stored"`
	Refused int64 `json:"refused"`
	// Overflowed are those of Stored that put a value in the overflow column.
	Overflowed int64 `json:"overflowed"`
}

// Add returns the sum.
func (o Outcomes) Add(other Outcomes) Outcomes {
	return Outcomes{o.Stored + other.Stored, o.Refused + other.Refused, o.Overflowed + other.Overflowed}
}

func (o Outcomes) minus(other Outcomes) Outcomes {
	return Outcomes{o.Stored - other.Stored, o.Refused - other.Refused, o.Overflowed - other.Overflowed}
}

// A share needs attention once it is of this many records. The alerts in deploy/prometheus have the same limits.
const minRecordsOfShare = 10

// IsRefusing reports whether a tenth or more of the records were refused.
func (o Outcomes) IsRefusing() bool {
	return o.Refused >= minRecordsOfShare && 10*o.Refused >= o.Stored+o.Refused
}

// IsOverflowing reports whether a quarter or more of the stored records overflowed.
func (o Outcomes) IsOverflowing() bool {
	return o.Overflowed >= minRecordsOfShare && 4*o.Overflowed >= o.Stored
}

// trend is a lane's last TrendSpan, under its lock.
type trend struct {
	// points is replaced, never changed, as readers of the status keep it.
	points []Point
	// before is the totals at the last point that has left the span.
	before Outcomes
}

func (p *progress) totals() Outcomes {
	return Outcomes{Stored: p.Committed, Refused: p.DeadLetters, Overflowed: p.overflowedRecords}
}

// extendTrend adds a point if one is due.
func (p *progress) extendTrend(now time.Time) {
	points := p.trend.points
	if len(points) > 0 && now.Sub(points[len(points)-1].At) < TrendStep {
		return
	}

	for len(points) > 0 && now.Sub(points[0].At) > TrendSpan {
		p.trend.before = points[0].totals
		points = points[1:]
	}

	p.trend.points = slices.Concat(points, []Point{{At: now, Rate: p.Rate, LagRecords: p.LagRecords, totals: p.totals()}})
}

// refusalReasons counts a lane's dead letters by their reason, under its lock.
type refusalReasons struct {
	counts map[string]int64
	// last is when a letter was last counted.
	last time.Time
	// columns are those that have a series of their own.
	columns map[string]bool
}

const (
	maxCountedReasons = 100
	// maxSampledLetters bounds the work for one unit, as telling a reason from its values is slow.
	maxSampledLetters  = 100
	maxLabelledColumns = 20
)

func (r *refusalReasons) add(letters []deadletter.Letter, now time.Time) {
	if r.counts == nil || now.Sub(r.last) > TrendSpan {
		r.counts = map[string]int64{}
	}

	r.last = now

	stride := 1 + len(letters)/maxSampledLetters
	for i := 0; i < len(letters); i += stride {
		reason := deadletter.Generalize(display.Shorten(letters[i].Reason.Error()))
		if len(r.counts) < maxCountedReasons || r.counts[reason] > 0 {
			r.counts[reason] += int64(stride)
		}
	}
}

func (r *refusalReasons) commonest() string {
	for _, count := range commonest(r.counts, 1) {
		return count.Field
	}

	return ""
}

// label returns a column's label in the metrics. Records can name any number of columns, and labels must be few.
func (r *refusalReasons) label(column string) string {
	if r.columns == nil {
		r.columns = map[string]bool{}
	}

	if column != "" && !r.columns[column] {
		if len(r.columns) == maxLabelledColumns || len(column) > maxFieldLength || !utf8.ValidString(column) {
			return "(other)"
		}

		r.columns[column] = true
	}

	return column
}
