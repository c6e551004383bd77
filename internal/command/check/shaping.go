package check

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/sinkd/sinkd/internal/decode"
	"github.com/sinkd/sinkd/internal/decode/bind"
	"github.com/sinkd/sinkd/internal/deliver"
	"github.com/sinkd/sinkd/internal/destination/feature"
	"github.com/sinkd/sinkd/internal/display"
	"github.com/sinkd/sinkd/internal/format/logical"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/schema"
	"github.com/sinkd/sinkd/pkg/sink"
)

// maxExamples is how many rows of each table are shown.
const maxExamples = 2

// Share is what a sample gives one of the tables of a pipeline that shapes its records.
type Share struct {
	Table   string `json:"table"`
	Records int    `json:"records"`
	Rows    int    `json:"rows"`
	// Examples are the first rows, as they would be stored.
	Examples []string `json:"examples"`
}

// dryRun stands in for a table. The pipeline's own has been described already.
func (t *trial) dryRun(ctx context.Context, route string, table sink.Table) (sink.Table, error) {
	if t.dryRuns[route] != nil {
		return t.dryRuns[route], nil
	}

	now, err := table.Describe(ctx)
	if err != nil {
		return nil, err
	}

	t.dryRuns[route], t.before[route] = &deliver.DryRun{Table: table, Now: now}, now

	return t.dryRuns[route], nil
}

func (t *trial) countShares(result *decode.Result) {
	for _, part := range result.Parts {
		if t.shares[part.Route] == nil {
			t.shares[part.Route] = &Share{Table: part.Route, Examples: []string{}}
		}

		share := t.shares[part.Route]
		share.Rows += part.Rows.Len()
		share.Records += len(slices.Compact(slices.Clone(part.Rows.Offsets)))

		for row := range min(part.Rows.Len(), maxExamples-len(share.Examples)) {
			share.Examples = append(share.Examples, spellRow(part.Layout.Columns.Fields(), part.Rows, row))
		}
	}
}

func spellRow(columns []schema.Field, rows *batch.Batch, row int) string {
	var values []string

	for i, column := range columns {
		stored := &rows.Columns[i]
		if stored.Len == 0 || stored.Mark(row) == batch.Absent {
			continue
		}

		hasOverflowed := column.Role == bind.RoleOverflow && stored.Mark(row) == batch.Present
		if column.Role == "" || column.Role == schema.RoleIndex || hasOverflowed {
			values = append(values, column.Name+"="+logical.Spell(column.Type, stored, row))
		}
	}

	return strings.Join(values, " ")
}

func (t *trial) reportShares() {
	r := t.report
	if r.Filtered > 0 && r.Rows == 0 {
		r.Findings.add(feature.Warning, "no sampled record passes the filter; check the names of the fields in where, as a missing one is NULL")
	} else if r.Filtered > 0 {
		r.Findings.add(feature.OK, "%s would be filtered out", display.Plural(r.Filtered, "sampled record"))
	}

	for _, route := range slices.Sorted(maps.Keys(t.shares)) {
		share := t.shares[route]
		if share.Rows == 0 {
			continue
		}

		if route == decode.DefaultRoute {
			share.Table = r.Name
		}

		r.Shares = append(r.Shares, share)
		r.Findings.add(feature.OK, "%s would get %s from %s", share.Table, display.Plural(share.Rows, "row"), display.Plural(share.Records, "record"))

		for _, example := range share.Examples {
			r.Findings.add(feature.OK, "a row of %s: %.400s", share.Table, example)
		}
	}
}

// checkRouted checks the tables that routes list, and those that the sample has named.
func (t *trial) checkRouted(ctx context.Context) {
	r, own := t.report, t.tables.Layouts().OwnName

	for _, route := range t.cfg.Routes {
		if route.Table == "" || route.Table == own {
			continue
		}

		err := t.within(ctx, t.cfg.AddressKey(), func(ctx context.Context) error {
			session, err := t.tables.Open(ctx, route.Table)
			if err != nil {
				return err
			}

			return session.Refresh(ctx)
		})
		if err != nil {
			r.Findings.add(feature.Failed, "%s: %v", route.Table, err)
		}
	}

	for _, route := range t.tables.Routes() {
		if route == decode.DefaultRoute || t.tables.Session(route).Layout() == nil {
			continue
		}

		routed := new(TableReport)
		if t.isAvailable(routed, t.before[route]) {
			t.checkPlan(ctx, routed, t.dryRuns[route].Table, t.plan(route))
		}

		for _, finding := range routed.Findings {
			r.Findings.add(finding.Level, "%s: %s", route, finding.Text)
		}

		r.Statements = append(r.Statements, t.dryRuns[route].Planned...)
	}
}
