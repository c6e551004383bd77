package check

import (
	"context"
	"maps"
	"slices"

	"go.uber.org/zap"

	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/internal/decode"
	"github.com/sinkd/sinkd/internal/deliver"
	"github.com/sinkd/sinkd/internal/destination/feature"
	"github.com/sinkd/sinkd/internal/display"
	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/pkg/sink"
)

// maxListed bounds the refused records and the ignored fields that get a line each.
const maxListed = 5

// trial decodes a sample with the session that a lane has, on a table of which only the description changes.
type trial struct {
	*pipelineCheck
	*deliver.Log
	report   *TableReport
	tables   *deliver.Tables
	ignored  map[string]string
	refusals Findings

	// These are by route.

	dryRuns map[string]*deliver.DryRun
	before  map[string]sink.Description
	shares  map[string]*Share
}

// window is the offsets [from, to) of a partition; pending if the pipeline would read them.
type window struct {
	partition records.Partition
	from, to  int64
	pending   bool
}

// windows picks the records that would be read next, and the newest. With none to read, the newest stand in.
func windows(extents []extent, size int) []window {
	const minRecords = 5

	each := int64(max(size/max(2*len(extents), 1), minRecords))
	var pending, delivered []window
	for _, e := range extents {
		head := min(e.next+each, e.end)
		pending = append(pending, window{e.partition, e.next, head, true}, window{e.partition, max(e.end-each, head), e.end, true})
		delivered = append(delivered, window{e.partition, max(e.end-2*each, e.start), e.end, false})
	}

	if slices.ContainsFunc(pending, func(w window) bool { return w.from < w.to }) {
		return pending
	}

	return delivered
}

// sample fills in the report's figures and statements, and returns what the pipeline would do to the table.
func (p *pipelineCheck) sample(ctx context.Context, report *TableReport, table sink.Table, now sink.Description) feature.Plan {
	dryRun := &deliver.DryRun{Table: table, Now: now}
	t := &trial{
		pipelineCheck: p, Log: deliver.NewLog(zap.NewNop()), report: report, ignored: map[string]string{}, shares: map[string]*Share{},
		dryRuns: map[string]*deliver.DryRun{decode.DefaultRoute: dryRun}, before: map[string]sink.Description{decode.DefaultRoute: now},
	}

	t.tables = deliver.NewTables(p.destination, report.Topics[0], p.codec, deliver.Policy{}, t)
	t.tables.Wrap = t.dryRun

	// The table has been opened before, and nothing is contacted until the session has topics, so these cannot fail.
	own, _ := t.tables.Open(ctx, decode.DefaultRoute)
	_ = own.Refresh(ctx)

	extents := slices.DeleteFunc(slices.Clone(p.extents), func(e extent) bool { return !slices.Contains(report.Topics, e.partition.Topic) })
	if len(extents) > 0 && !(p.registryDown && p.cfg.UsesRegistry()) {
		t.run(ctx, extents)
	}

	report.Statements = append(report.Statements, dryRun.Planned...)
	report.layout = own.Layout()
	t.checkRouted(ctx)

	return t.plan(decode.DefaultRoute)
}

func (t *trial) plan(route string) feature.Plan {
	dryRun, share := t.dryRuns[route], t.shares[route]

	return feature.Plan{
		Before: t.before[route], After: dryRun.Now, Alterations: dryRun.Alterations,
		Evolves: t.tables.Session(route).Layout().Evolves(), HasRows: share != nil && share.Rows > 0,
		Mirrors: t.cfg.Envelope != config.EnvelopeNone && t.cfg.Mode == config.ModeMirror,
	}
}

func (t *trial) run(ctx context.Context, extents []extent) {
	r := t.report

	t.tables.ReadFrom(t.cluster, r.Topics)

	complete := t.askKafka(ctx, &r.Findings, t.tables.Prepare)

	for _, w := range windows(extents, t.Sample) {
		complete = complete && t.askKafka(ctx, &r.Findings, func(ctx context.Context) error { return t.read(ctx, w) })
	}

	r.Sampled = r.Rows + r.Refused + r.Skipped + r.Filtered
	if complete || r.Sampled > 0 {
		t.summarize()
	}
}

func (t *trial) read(ctx context.Context, w window) error {
	count := func(result *decode.Result) error {
		t.report.Rows += result.Stored()
		t.report.Filtered += len(result.Filtered)
		t.countShares(result)
		t.report.Skipped += len(result.Skipped)

		for _, bad := range result.Bad {
			t.refuse(w.partition, bad, w.pending, t.cfg.DeadLetter.Topic == "")
		}

		if result.Blocker != nil {
			t.refuse(w.partition, *result.Blocker, w.pending, true)
		}

		return nil
	}

	return t.cluster.Read(ctx, w.partition, w.from, w.to, func(segment records.Segment) error {
		return t.tables.Decode(ctx, segment, count)
	})
}

func (t *trial) refuse(p records.Partition, bad decode.Bad, pending, blocks bool) {
	t.report.Refused++
	level, outcome := feature.Failed, "it would block its partition, so set dead_letter.topic, change the table to take the record, "+
		"or pass it with sinkd skip"
	switch {
	case !pending:
		level, outcome = feature.Warning, "the pipeline is past it, but would refuse its like"
	case !blocks:
		level, outcome = feature.Warning, "it would become a dead letter"
	case t.cfg.DeadLetter.Topic != "":
		outcome = "it would block its partition until then"
	}

	if len(t.refusals) < maxListed || level == feature.Failed && t.refusals[len(t.refusals)-1].Level != feature.Failed {
		t.refusals.add(level, "%s offset %d: %v; %s", p, bad.Record.Offset, bad.Err, outcome)
	}
}

func (t *trial) summarize() {
	r := t.report
	switch {
	case r.Sampled == 0 && !r.Exists:
		r.Findings.add(feature.OK, "there are no records yet; the first will create the table")
	case r.Sampled == 0:
		r.Findings.add(feature.OK, "there are no records to sample")
	case r.Rows == 0 && r.Refused > 0:
		r.Findings.add(feature.Warning, "none of %s would be stored; check format, envelope and schema", display.Plural(r.Sampled, "sampled record"))
	default:
		level := feature.OK
		if r.Refused > 0 {
			level = feature.Warning
		}

		r.Findings.add(level, "of %s, %s would be stored, %s refused and %s skipped", display.Plural(r.Sampled, "sampled record"),
			display.Count(int64(r.Rows)), display.Count(int64(r.Refused)), display.Count(int64(r.Skipped)))
	}

	if t.cfg.Shapes() {
		t.reportShares()
	}

	r.Findings = append(r.Findings, t.refusals...)
	for i, field := range slices.Sorted(maps.Keys(t.ignored)) {
		if i == maxListed {
			r.Findings.add(feature.Warning, "%d more would be ignored", len(t.ignored)-i)
			break
		}

		r.Findings.add(feature.Warning, "the field %.256s would be ignored: %s", field, t.ignored[field])
	}
}

// FieldIgnored implements decode.Observer.
func (t *trial) FieldIgnored(path, why string) { t.ignored[path] = why }
