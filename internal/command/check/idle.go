package check

import (
	"slices"

	"github.com/sinkd/sinkd/internal/destination/feature"
)

// noteIdleSettings warns of the schema settings that do nothing for any of a pipeline's sampled tables.
func noteIdleSettings(report *Pipeline) {
	var idle []string

	isFirst := true
	for _, table := range report.Tables {
		if table.Rows == 0 || !table.layout.Exists {
			continue
		}

		here := table.layout.Target().IdleSettings()
		if isFirst {
			idle, isFirst = here, false
		}

		idle = slices.DeleteFunc(idle, func(text string) bool { return !slices.Contains(here, text) })
	}

	for _, text := range idle {
		report.Findings.add(feature.Warning, "%s", text)
	}
}
