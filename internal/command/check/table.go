package check

import (
	"context"

	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/internal/destination/feature"
	"github.com/sinkd/sinkd/pkg/sink"
)

func (p *pipelineCheck) checkTable(ctx context.Context, report *TableReport) {
	key, found := p.cfg.AddressKey(), &report.Findings

	var table sink.Table
	var now sink.Description

	err := p.within(ctx, key, func(ctx context.Context) (err error) {
		if table, err = p.destination.Open(report.Topics[0]); err == nil {
			now, err = table.Describe(ctx)
		}

		return err
	})
	if err != nil {
		found.add(feature.Failed, "%v", err)
		return
	}

	report.Exists = now.Exists

	// Routes may take every row.
	if len(p.cfg.Routes) > 0 || p.isAvailable(report, now) {
		p.checkPlan(ctx, report, table, p.sample(ctx, report, table, now))
	}
}

func (p *pipelineCheck) isAvailable(report *TableReport, now sink.Description) bool {
	if !now.Exists && !p.cfg.CreatesTables() {
		report.Findings.add(feature.Failed, "%s does not exist, or this user has no grant on it; create it, or set clickhouse.create_tables to true",
			now.Columns.Identity())

		return false
	}

	return true
}

// checkPlan has the table say what would stop the pipeline.
func (p *pipelineCheck) checkPlan(ctx context.Context, report *TableReport, table sink.Table, plan feature.Plan) {
	key, found := p.cfg.AddressKey(), &report.Findings

	checker, ok := table.(feature.Checker)
	if !ok {
		return
	}

	err := p.within(ctx, key, func(ctx context.Context) error {
		findings, err := checker.Check(ctx, plan)
		if rehearser, ok := table.(feature.Rehearser); ok && err == nil {
			var verdict []feature.Finding
			verdict, err = rehearser.Rehearse(ctx, plan)
			findings = append(findings, verdict...)
		}

		for _, finding := range findings {
			found.add(finding.Level, "%s", finding.Text)
		}

		return err
	})
	if err != nil {
		found.add(feature.Failed, "%v", err)
	}

	p.stateGuarantee(report, checker.Guarantee(plan.Before))
}

func (p *pipelineCheck) stateGuarantee(report *TableReport, guarantee feature.Guarantee) {
	level := feature.OK

	switch {
	case guarantee.Caveat != "" && p.cfg.Delivery == config.DeliveryExactlyOnce:
		level, report.Guarantee = feature.Failed, "none, as delivery is exactly_once and "+guarantee.Caveat
	case guarantee.Caveat != "":
		level, report.Guarantee = feature.Warning, "at least once, as "+guarantee.Caveat
	case guarantee.Condition != "":
		report.Guarantee = "exactly once, " + guarantee.Condition
	default:
		report.Guarantee = "exactly once"
	}

	report.ExactlyOnce = guarantee.Caveat == ""
	report.Findings.add(level, "guarantee: %s", report.Guarantee)
}
