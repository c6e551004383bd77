package check

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sinkd/sinkd/internal/decode"
	"github.com/sinkd/sinkd/internal/display"
	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/internal/lake/hive"
	"github.com/sinkd/sinkd/pkg/ddl"
	"github.com/sinkd/sinkd/pkg/schema"
	"github.com/sinkd/sinkd/pkg/sink"
)

// maxListed bounds the refused records and the ignored fields that get a line each.
const maxListed = 5

// trial decodes as a lane does, but changes only its own description of the table.
type trial struct {
	*pipelineCheck
	report *Table
	table  sink.Table
	layout *decode.Layout
	// alterations are the changes to the table once it exists.
	alterations []ddl.Change
	ignored     map[string]string
	refusals    Findings
}

// window is the offsets [from, to) of a partition; pending if the pipeline would read them.
type window struct {
	partition records.Partition
	from, to  int64
	pending   bool
}

// windows picks the records that would be read next, and the newest. With none to read, the newest stand in.
func windows(extents []extent, size int) []window {
	const least = 5

	each := int64(max(size/max(2*len(extents), 1), least))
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

func (p *pipelineCheck) sample(ctx context.Context, report *Table, table sink.Table, now sink.Description) *trial {
	t := &trial{pipelineCheck: p, report: report, table: table, ignored: map[string]string{}}
	t.layout = p.codec.Layout(now, table, t)

	extents := slices.DeleteFunc(slices.Clone(p.extents), func(e extent) bool { return !slices.Contains(report.Topics, e.partition.Topic) })
	if len(extents) == 0 || p.registryDown && p.cfg.UsesRegistry() {
		return t
	}

	complete := true
	for _, w := range windows(extents, p.Sample) {
		complete = complete && p.askKafka(ctx, &report.Findings, func(ctx context.Context) error {
			return p.cluster.Read(ctx, w.partition, w.from, w.to, func(segment records.Segment) error { return t.decode(ctx, segment, w.pending) })
		})
	}

	report.Sampled = report.Rows + report.Refused + report.Skipped
	if complete || report.Sampled > 0 {
		t.summarize()
	}

	return t
}

func (t *trial) decode(ctx context.Context, segment records.Segment, pending bool) error {
	for segment.From < segment.To {
		result := t.layout.Decode(ctx, segment, decode.Options{})
		t.report.Rows, t.report.Skipped = t.report.Rows+result.Rows().Len(), t.report.Skipped+len(result.Skipped)
		result.Release()

		for _, bad := range result.Bad {
			t.refuse(segment.Partition, bad, pending, t.cfg.DeadLetter.Topic == "")
		}

		segment.From = result.To
		switch {
		case result.Err != nil:
			return result.Err
		case result.Blocker != nil:
			t.refuse(segment.Partition, *result.Blocker, pending, true)
			segment.From++
		case result.Changes != nil:
			if err := t.change(result.Changes); err != nil {
				return err
			}
		}
	}

	return nil
}

func (t *trial) refuse(p records.Partition, bad decode.Bad, pending, blocks bool) {
	t.report.Refused++
	level, outcome := Failed, "it would block its partition, so set dead_letter.topic, change the table to take the record, or pass it with sinkd skip"
	switch {
	case !pending:
		level, outcome = Warning, "the pipeline is past it, but would refuse its like"
	case !blocks:
		level, outcome = Warning, "it would become a dead letter"
	case t.cfg.DeadLetter.Topic != "":
		outcome = "it would block its partition until then"
	}

	if len(t.refusals) < maxListed || level == Failed && t.refusals[len(t.refusals)-1].Level != Failed {
		t.refusals.add(level, "%s offset %d: %v; %s", p, bad.Record.Offset, bad.Err, outcome)
	}
}

func (t *trial) change(changes []ddl.Change) error {
	table := t.layout.Description
	t.report.Statements = append(t.report.Statements, t.table.Statements(table, changes)...)

	if table.Exists {
		t.alterations = append(t.alterations, changes...)
	}

	table.Columns = schema.New(table.Columns.Identity(), ddl.Apply(table.Columns.Fields(), changes))
	if ch := t.cfg.ClickHouse; !table.Exists && ch != nil && (ch.Engine == "" || strings.Contains(ch.Engine, "ReplacingMergeTree")) {
		table.Replacing = createdMirror(table.Columns.Fields())
	}

	table.Managed, table.Exists = table.Managed || !table.Exists, true

	if t.layout.Matches(table) {
		return fmt.Errorf("the records need %v, which leaves the table as it is; change it by hand", changes)
	}

	t.layout = t.codec.Layout(table, t.table, t)

	return nil
}

// createdMirror returns how a table that is created with these columns replaces rows, or nil if it keeps them all.
func createdMirror(columns []schema.Field) *sink.Replacing {
	mirror := new(sink.Replacing)
	for _, column := range columns {
		switch {
		case column.Role == schema.RoleOperation:
			return nil
		case column.Role == schema.RoleVersion:
			mirror.Version = column.Name
		case column.Role == schema.RoleDeleted:
			mirror.Deleted = column.Name
		case column.Key:
			mirror.Identity = append(mirror.Identity, column.Name)
		}
	}

	mirror.Sorted = mirror.Identity

	if mirror.Version == "" || len(mirror.Identity) == 0 {
		return nil
	}

	return mirror
}

func (t *trial) summarize() {
	r := t.report
	switch {
	case r.Sampled == 0 && !r.Exists:
		r.Findings.add(OK, "there are no records yet; the first will create the table")
	case r.Sampled == 0:
		r.Findings.add(OK, "there are no records to sample")
	case r.Rows == 0 && r.Refused > 0:
		r.Findings.add(Warning, "none of %s would be stored; check format, envelope and schema", display.Plural(r.Sampled, "sampled record"))
	default:
		r.Findings.add(OK, "of %s, %s would be stored, %s refused and %s skipped", display.Plural(r.Sampled, "sampled record"),
			display.Count(int64(r.Rows)), display.Count(int64(r.Refused)), display.Count(int64(r.Skipped)))
	}

	r.Findings = append(r.Findings, t.refusals...)
	if files := t.cfg.Parquet; files != nil && r.Rows > 0 {
		keys, _ := hive.ParseKeys(files.PartitionBy) // the sink has accepted them
		for _, key := range hive.NewRouter(keys, t.layout.Columns.Fields(), time.UTC).Unmatched() {
			r.Findings.add(Warning, "the column %s is missing or nested, so every row would go to %s; correct parquet.partition_by", key.Column, hive.Default)
		}
	}

	for i, field := range slices.Sorted(maps.Keys(t.ignored)) {
		if i == maxListed {
			r.Findings.add(Warning, "%d more would be ignored", len(t.ignored)-i)
			break
		}

		r.Findings.add(Warning, "the field %.256s would be ignored: %s", field, t.ignored[field])
	}
}

// PlanBuilt implements decode.Observer.
func (t *trial) PlanBuilt() {}

// FieldIgnored implements decode.Observer.
func (t *trial) FieldIgnored(path, why string) { t.ignored[path] = why }
