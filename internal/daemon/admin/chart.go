package admin

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sinkd/sinkd/internal/pipeline"
)

// chart is a line for the page to draw, in a box of chartWidth by chartHeight.
type chart struct {
	// Points are those of an SVG polyline.
	Points string
	// Peak says what the top of the box stands for.
	Peak string
}

const chartWidth, chartHeight = 90, 20

// newChart puts now at the right edge, and zero at the bottom.
func newChart(points []pipeline.Point, now time.Time, unit string, valueOf func(pipeline.Point) float64) chart {
	var peak float64
	for _, point := range points {
		peak = max(peak, valueOf(point))
	}

	var line []string
	for _, point := range points {
		x := chartWidth * max(1-now.Sub(point.At).Seconds()/pipeline.TrendSpan.Seconds(), 0)
		y := chartHeight * (1 - valueOf(point)/cmp.Or(peak, 1))
		line = append(line, fmt.Sprintf("%.0f,%.0f", x, y))
	}

	return chart{Points: strings.Join(line, " "), Peak: "at most " + rate(peak) + " " + unit}
}

// chartsOf returns a table's rate and lag, up to their present values.
func chartsOf(table pipeline.TableStatus, now time.Time) []chart {
	points := slices.Concat(table.Trend, []pipeline.Point{{At: now, Rate: table.Rate, LagRecords: table.LagRecords}})

	return []chart{
		newChart(points, now, "rows/s", func(p pipeline.Point) float64 { return p.Rate }),
		newChart(points, now, "records behind", func(p pipeline.Point) float64 { return float64(p.LagRecords) }),
	}
}
