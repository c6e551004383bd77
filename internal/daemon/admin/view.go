package admin

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sinkd/sinkd/internal/display"
	"github.com/sinkd/sinkd/internal/pipeline"
)

// view is a report in words, which the terminal and the page both show. All of its text is printable.
type view struct {
	Instances []string
	Headings  []string
	Rows      []row
	// Attention is what an operator should act on, and Sections are the other notes.
	Attention section
	Sections  []section
}

type row struct {
	Pipeline, Table, State string
	Figures                []string
	Charts                 []chart
}

type section struct {
	Title string
	Notes []note
}

type note struct{ Kind, Subject, When, Text string }

// The states of a table, and the kinds of note that explain the first four.
const (
	stateBlocked     = "blocked"
	stateWaiting     = "waiting"
	stateRefusing    = "refusing"
	stateOverflowing = "overflowing"
	statePaused      = "paused"
	stateJoining     = "joining"
	stateStandby     = "standby"
	stateFlowing     = "flowing"
	stateIdle        = "idle"
	// stateRouted is that of a table whose state is its lane's.
	stateRouted = "routed"
)

// viewer builds a view. It gathers the notes of each section apart, as they come table by table.
type viewer struct {
	view
	now                                    time.Time
	attention, overflows, changes, letters []note
}

func newView(report Report, now time.Time) view {
	v := &viewer{now: now}
	v.Headings = []string{"partitions", "lag", "lag age", "rows/s", "rows", "dead letters", "last commit"}

	for _, instance := range report.Instances {
		v.addInstance(instance)
	}

	for _, status := range report.Pipelines {
		v.noteStalls(status.Name, status.Stalls)

		if len(status.Tables) == 0 {
			v.addTable(status, pipeline.TableStatus{Name: "-"})
		}

		for _, table := range status.Tables {
			v.addTable(status, table)
		}
	}

	v.Attention = section{"Needs attention", v.attention}
	v.Sections = slices.DeleteFunc([]section{
		{"Commonest fields in the overflow", v.overflows},
		{"Recent schema changes", v.changes}, {"Recent dead letters", v.letters},
	}, func(s section) bool { return len(s.Notes) == 0 })

	return v.view
}

func (v *viewer) addInstance(instance Instance) {
	name := display.Text(cmp.Or(instance.URL, instance.Host))
	if instance.Error != "" {
		v.Instances = append(v.Instances, name+": no answer, so its partitions are not counted")
		return
	}

	uptime := display.Duration(v.now.Sub(instance.Started))
	v.Instances = append(v.Instances, fmt.Sprintf("%s: sinkd %s, up %s", name, display.Text(instance.Version), uptime))

	for line := range strings.Lines(instance.ReloadError) {
		v.attention = append(v.attention, note{"reload", name, "was refused", display.Text(strings.TrimSpace(line))})
	}
}

func (v *viewer) addTable(status pipeline.Status, table pipeline.TableStatus) {
	lagAge := time.Duration(table.LagSeconds * float64(time.Second))
	v.Rows = append(v.Rows, row{
		Pipeline: display.Text(status.Name), Table: display.Text(table.Name), State: stateOf(status, table),
		Charts: chartsOf(table, v.now),
		Figures: []string{
			strconv.Itoa(table.Partitions), display.Count(table.LagRecords), display.Duration(lagAge),
			rate(table.Rate), display.Count(rowsOf(table)), display.Count(table.DeadLetters), v.ago(table.LastCommit),
		},
	})

	for _, routed := range table.Routed {
		v.Rows = append(v.Rows, row{
			Pipeline: display.Text(status.Name), Table: display.Text(routed.Name), State: stateRouted,
			Figures: []string{"-", "-", "-", "-", display.Count(routed.Rows), "-", v.ago(routed.LastWrite)},
		})
	}

	subject := display.Text(status.Name + "/" + table.Name)
	v.noteStalls(subject, table.Stalls)
	v.noteShares(subject, table)
	v.noteOverflow(subject, table)

	for _, event := range table.RecentChanges {
		v.changes = append(v.changes, note{"", subject, v.ago(event.At), display.Text(event.Text)})
	}

	for _, event := range table.RecentDeadLetters {
		v.letters = append(v.letters, note{"", subject, v.ago(event.At), display.Text(event.Text)})
	}
}

// rowsOf also serves for an instance of an earlier release, which counts only records, each of which is one row.
func rowsOf(table pipeline.TableStatus) int64 {
	if len(table.Routed) > 0 {
		return table.Rows
	}

	return max(table.Rows, table.Committed)
}

// noteShares calls attention to a table that flows, but stores many of its records badly or not at all.
func (v *viewer) noteShares(subject string, table pipeline.TableStatus) {
	lately := table.Lately
	share := func(part, all int64) string {
		return fmt.Sprintf("%s of %s records in the last %.0f minutes", display.Count(part), display.Count(all), pipeline.TrendSpan.Minutes())
	}

	if lately.IsRefusing() {
		text := "the commonest reason is: " + display.Text(table.CommonestRefusal)
		v.attention = append(v.attention, note{stateRefusing, subject, share(lately.Refused, lately.Stored+lately.Refused), text})
	}

	if lately.IsOverflowing() && len(table.OverflowedFields) > 0 {
		text := "the commonest field is " + display.Text(table.OverflowedFields[0].Field) + "; " +
			"give it a column that holds its values, or exclude it"
		v.attention = append(v.attention, note{stateOverflowing, subject, share(min(lately.Overflowed, lately.Stored), lately.Stored), text})
	}
}

func (v *viewer) noteOverflow(subject string, table pipeline.TableStatus) {
	var fields []string
	for _, count := range table.OverflowedFields {
		fields = append(fields, fmt.Sprintf("%s (%s)", display.Text(count.Field), display.Count(count.Values)))
	}

	if len(fields) > 0 {
		v.overflows = append(v.overflows, note{"", subject, "of " + display.Count(table.Overflowed) + " in all", strings.Join(fields, ", ")})
	}
}

func (v *viewer) noteStalls(subject string, stalls []pipeline.Stall) {
	for _, stall := range stalls {
		kind := stateWaiting
		if stall.Blocked {
			kind = stateBlocked
		}

		when := fmt.Sprintf("for %s (%s)", display.Duration(v.now.Sub(stall.Since)), display.Text(stall.Reason))
		v.attention = append(v.attention, note{kind, display.Text(subject), when, display.Text(stall.Cause)})
	}
}

func stateOf(status pipeline.Status, table pipeline.TableStatus) string {
	switch stalls := slices.Concat(status.Stalls, table.Stalls); {
	case slices.ContainsFunc(stalls, func(s pipeline.Stall) bool { return s.Blocked }):
		return stateBlocked
	case len(stalls) > 0:
		return stateWaiting
	case status.Paused && !status.Joined:
		return statePaused
	case table.Lately.IsRefusing():
		return stateRefusing
	case table.Lately.IsOverflowing():
		return stateOverflowing
	case !status.Joined:
		return stateJoining
	case table.Partitions == 0:
		return stateStandby
	case table.LagRecords > 0 || table.Rate > 0:
		return stateFlowing
	default:
		return stateIdle
	}
}

func rate(perSecond float64) string {
	if perSecond > 0 && perSecond < 10 {
		return strconv.FormatFloat(perSecond, 'f', 1, 64)
	}

	return display.Count(int64(perSecond))
}

func (v *viewer) ago(at time.Time) string {
	if at.IsZero() {
		return "-"
	}

	return display.Duration(v.now.Sub(at)) + " ago"
}
