package check

import (
	"context"
	"slices"
	"strings"

	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/pkg/schema"
	"github.com/sinkd/sinkd/pkg/sink"
)

func (p *pipelineCheck) checkTable(ctx context.Context, report *Table) {
	key, found := "parquet.url", &report.Findings
	if p.cfg.ClickHouse != nil {
		key = "clickhouse.dsn"
	}

	var table sink.Table
	var now sink.Description
	if err := p.within(ctx, key, func(ctx context.Context) (err error) {
		if table, err = p.destination.Open(report.Topics[0]); err == nil {
			now, err = table.Describe(ctx)
		}

		return err
	}); err != nil {
		found.add(Failed, "%v", err)
		return
	}

	report.Exists = now.Exists
	if !now.Exists && p.cfg.ClickHouse != nil && !p.cfg.ClickHouse.CreateTables {
		found.add(Failed, "%s does not exist, or this user has no grant on it; create it, or set clickhouse.create_tables to true", now.Columns.Identity())
		return
	}

	trial := p.sample(ctx, report, table, now)
	if err := p.within(ctx, key, func(ctx context.Context) error {
		if p.cfg.ClickHouse != nil {
			return p.checkGrants(ctx, report, trial)
		}

		return p.checkWritable(ctx, report)
	}); err != nil {
		found.add(Failed, "%v", err)
	}

	p.stateGuarantee(report, now)
}

func (p *pipelineCheck) stateGuarantee(report *Table, table sink.Description) {
	ch, caveat := p.cfg.ClickHouse, table.Caveat
	if ch != nil && !table.Exists && ch.Engine != "" && !strings.Contains(ch.Engine, "MergeTree") {
		caveat = "the engine " + ch.Engine + " cannot deduplicate inserts; set clickhouse.engine to one of the MergeTree family"
	}

	has := func(role schema.Role) bool {
		return slices.ContainsFunc(table.Columns.Fields(), func(f schema.Field) bool { return f.Role == role })
	}

	level := OK
	report.ExactlyOnce = caveat == ""

	switch {
	case caveat != "" && p.cfg.Delivery == config.DeliveryExactlyOnce:
		level, report.Guarantee = Failed, "none, as delivery is exactly_once and "+caveat
	case caveat != "":
		level, report.Guarantee = Warning, "at least once, as "+caveat
	case ch != nil && !table.Exists && (ch.PartitionBy != "" || len(ch.Settings) > 0):
		report.Guarantee = "exactly once, unless clickhouse.partition_by or settings keep the table from deduplicating; check again once it exists"
	case ch != nil && table.Exists && !(has(schema.RolePartition) && has(schema.RoleOffset)):
		report.Guarantee = "exactly once, while the server remembers an insert's token; add the columns _topic, _partition and _offset to outlast that, and a server crash"
	default:
		report.Guarantee = "exactly once"
	}

	report.Findings.add(level, "guarantee: %s", report.Guarantee)
}
