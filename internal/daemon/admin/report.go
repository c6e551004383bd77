package admin

import (
	"slices"
	"strings"
	"time"

	"github.com/sinkd/sinkd/internal/pipeline"
)

// Report is the body of /status, and also several of those merged.
type Report struct {
	Instances []Instance        `json:"instances"`
	Pipelines []pipeline.Status `json:"pipelines"`
}

// Instance is one process.
type Instance struct {
	// ID is random, and tells whether two addresses lead to one process.
	ID          string    `json:"id,omitempty"`
	Host        string    `json:"host,omitempty"`
	Version     string    `json:"version,omitempty"`
	Started     time.Time `json:"started,omitzero"`
	ReloadError string    `json:"reload_error,omitempty"`

	// URL and Error are set by whoever asked: where, and why there was no answer.
	URL   string `json:"url,omitempty"`
	Error string `json:"error,omitempty"`
}

// merge adds up the reports of instances that share their pipelines' partitions. Their order does not change the figures.
func merge(reports []Report) Report {
	merged := Report{Pipelines: []pipeline.Status{}}
	for _, report := range reports {
		// Two addresses may lead to one process.
		id := report.Instances[0].ID
		if id != "" && slices.ContainsFunc(merged.Instances, func(i Instance) bool { return i.ID == id }) {
			continue
		}

		merged.Instances = append(merged.Instances, report.Instances...)

		for _, status := range report.Pipelines {
			i := slices.IndexFunc(merged.Pipelines, func(p pipeline.Status) bool { return p.Name == status.Name })
			if i < 0 {
				i = len(merged.Pipelines)
				merged.Pipelines = append(merged.Pipelines, pipeline.Status{Name: status.Name, Tables: []pipeline.TableStatus{}})
			}

			mergePipeline(&merged.Pipelines[i], status)
		}
	}

	return merged
}

func mergePipeline(into *pipeline.Status, status pipeline.Status) {
	// Every paused instance has measured the same partitions.
	if into.Paused && status.Paused {
		return
	}

	into.Joined = into.Joined || status.Joined
	into.Paused = into.Paused || status.Paused
	into.Stalls = mergeStalls(into.Stalls, status.Stalls)

	byName := func(t pipeline.TableStatus, name string) int { return strings.Compare(t.Name, name) }
	for _, table := range status.Tables {
		i, found := slices.BinarySearchFunc(into.Tables, table.Name, byName)
		if found {
			mergeTable(&into.Tables[i], table)
		} else {
			into.Tables = slices.Insert(into.Tables, i, table)
		}
	}
}

func mergeTable(into *pipeline.TableStatus, table pipeline.TableStatus) {
	into.Partitions += table.Partitions
	into.LagRecords += table.LagRecords
	into.LagSeconds = max(into.LagSeconds, table.LagSeconds)
	into.Rate += table.Rate
	into.Committed += table.Committed
	into.DeadLetters += table.DeadLetters
	into.Filtered += table.Filtered
	into.Rows += table.Rows

	for _, routed := range table.Routed {
		into.Routed = pipeline.AddRouted(into.Routed, routed)
	}

	if table.Lately.Refused > into.Lately.Refused {
		into.CommonestRefusal = table.CommonestRefusal
	}

	into.Lately = into.Lately.Add(table.Lately)
	into.Overflowed += table.Overflowed
	into.OverflowedFields = pipeline.CommonestFields(into.OverflowedFields, table.OverflowedFields)

	if table.LastCommit.After(into.LastCommit) {
		into.LastCommit = table.LastCommit
	}

	into.Stalls = mergeStalls(into.Stalls, table.Stalls)
	into.RecentChanges = mergeEvents(into.RecentChanges, table.RecentChanges)
	into.RecentDeadLetters = mergeEvents(into.RecentDeadLetters, table.RecentDeadLetters)
}

// mergeStalls keeps one stall for each cause: the one that began first.
func mergeStalls(a, b []pipeline.Stall) (merged []pipeline.Stall) {
	all := slices.Concat(a, b)
	slices.SortStableFunc(all, func(x, y pipeline.Stall) int { return x.Since.Compare(y.Since) })

	for _, stall := range all {
		if !slices.ContainsFunc(merged, func(s pipeline.Stall) bool { return s.Cause == stall.Cause }) {
			merged = append(merged, stall)
		}
	}

	return merged
}

func mergeEvents(a, b []pipeline.Event) []pipeline.Event {
	const maxEvents = 5

	all := slices.Concat(a, b)
	slices.SortStableFunc(all, func(x, y pipeline.Event) int { return x.At.Compare(y.At) })

	return all[max(len(all)-maxEvents, 0):]
}
