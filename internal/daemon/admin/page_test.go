package admin

import (
	"fmt"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/sinkd/sinkd/internal/pipeline"
)

func TestAChartPutsNowAtTheRightAndItsPeakAtTheTop(t *testing.T) {
	now := time.Now()
	table := pipeline.TableStatus{Rate: 50, LagRecords: 0, Trend: []pipeline.Point{
		{At: now.Add(-15 * time.Minute), Rate: 0, LagRecords: 4000},
		{At: now.Add(-5 * time.Minute), Rate: 200, LagRecords: 1000},
	}}

	got := fmt.Sprint(chartsOf(table, now))
	if want := "[{0,20 60,0 90,15 at most 200 rows/s} {0,0 60,15 90,20 at most 4,000 records behind}]"; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func manyTables(count int, now time.Time) Report {
	status := pipeline.Status{Name: "shop", Joined: true}

	for n := range count {
		table := pipeline.TableStatus{Name: fmt.Sprintf("events_%03d", n), Partitions: 4, Committed: 150, LastCommit: now}
		for step := range int(pipeline.TrendSpan / pipeline.TrendStep) {
			table.Rate, table.LagRecords = float64((step*(n+1))%23*40), int64(step*n%70)
			at := now.Add(time.Duration(step)*pipeline.TrendStep - pipeline.TrendSpan)
			table.Trend = append(table.Trend, pipeline.Point{At: at, Rate: table.Rate, LagRecords: table.LagRecords})
		}

		status.Tables = append(status.Tables, table)
	}

	return Report{Instances: []Instance{{Host: "sinkd-0", Version: "dev", Started: now}}, Pipelines: []pipeline.Status{status}}
}

func TestAPageOfManyTablesShowsWhatNeedsAttentionFirst(t *testing.T) {
	report := manyTables(400, time.Now())
	last := &report.Pipelines[0].Tables[399]
	last.Lately, last.CommonestRefusal = pipeline.Outcomes{Stored: 150, Refused: 400}, `column id: "<script>" is not a number`

	response := httptest.NewRecorder()
	servePage(response, report)
	page := response.Body.String()

	attention := strings.Index(page, "400 of 550 records")
	if attention < 0 || attention > strings.Index(page, "<table>") {
		t.Errorf("the refusing table is noted at byte %d, which is not above the list", attention)
	}

	if charts := strings.Count(page, "<polyline"); charts != 800 || len(page) > 600<<10 || strings.Contains(page, "<script") {
		t.Errorf("%d charts in %d bytes, or a script", charts, len(page))
	}
}
