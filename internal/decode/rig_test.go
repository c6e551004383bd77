package decode_test

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/internal/decode"
	"github.com/sinkd/sinkd/internal/format/formattest"
	"github.com/sinkd/sinkd/internal/format/logical"
	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/internal/kafka/records/recordstest"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/ddl"
	"github.com/sinkd/sinkd/pkg/schema"
	"github.com/sinkd/sinkd/pkg/sink"
)

// table is a destination in memory that takes every change, as a lane would apply it.
type table struct {
	t       testing.TB
	codec   *decode.Codec
	columns []schema.Field
	managed bool

	builds   atomic.Int64
	ignored  []string
	barriers int
}

func (*table) Storable(t schema.Type) schema.Type { return t }
func (*table) Allows(ddl.Change) error            { return nil }
func (m *table) PlanBuilt()                       { m.builds.Add(1) }
func (m *table) FieldIgnored(path, _ string)      { m.ignored = append(m.ignored, path) }

// newTable has the given columns, or does not exist. keys are a pipeline's keys in flow style.
func newTable(t testing.TB, columns, keys string) *table {
	t.Helper()

	cfg, err := config.Parse([]byte("kafka: {brokers: [b]}\npipelines: [{name: p, topics: [t], parquet: {url: /lake}, "+keys+"}]"), "sinkd.yaml")
	if err != nil {
		t.Fatal(err)
	}

	m := &table{t: t, managed: columns == ""}
	if m.codec, err = decode.NewCodec(cfg.Pipelines[0], nil); err != nil {
		t.Fatal(err)
	}

	if columns != "" {
		m.columns = formattest.Tuple(t, columns).Fields
		schema.AssignRoles(m.columns)
	}

	return m
}

func (m *table) layout() *decode.Layout {
	return m.codec.Layout(sink.Description{Columns: schema.New("db.t", slices.Clone(m.columns)), Exists: m.columns != nil, Managed: m.managed}, m, m)
}

func segmentOf(values ...string) records.Segment {
	var entries []kmsg.Record
	for _, value := range values {
		entries = append(entries, kmsg.Record{Value: []byte(value)})
	}

	return recordstest.Segment(kgo.NoCompression(), entries...)
}

// deliver returns, for each record, its values as name=value, "skipped", or "!" and why it was refused.
func (m *table) deliver(segment records.Segment) []string {
	m.t.Helper()

	outcomes := make([]string, segment.To)
	for segment.From < segment.To {
		result := m.layout().Decode(m.t.Context(), segment, decode.Options{})
		for row, offset := range result.Rows().Offsets {
			var values []string
			for i, column := range result.Rows().Columns {
				if field := m.columns[i]; column.Len > 0 && column.Mark(row) != batch.Absent && (field.Role == "" || field.Role == "overflow" || !m.managed) {
					values = append(values, field.Name+"="+logical.Spell(field.Type, &column, row))
				}
			}

			outcomes[offset] = strings.Join(values, " ")
		}

		for _, bad := range result.Bad {
			outcomes[bad.Record.Offset] = "!" + bad.Err.Error()
		}

		for _, offset := range result.Skipped {
			outcomes[offset] = "skipped"
		}

		segment.From = result.To

		if result.To < segment.To && !result.Full {
			m.barriers++
			if result.Changes == nil || m.barriers > 100 {
				m.t.Fatalf("stopped at %d: %v, %v, %v", result.To, result.Err, result.Blocker, result.Changes)
			}

			m.columns = ddl.Apply(m.columns, result.Changes)
		}
	}

	return outcomes
}

// expect takes pairs of a record and its outcome; of a refusal, only part need be given.
func (m *table) expect(pairs ...string) {
	m.t.Helper()

	var values []string
	for i := 0; i < len(pairs); i += 2 {
		values = append(values, pairs[i])
	}

	for i, got := range m.deliver(segmentOf(values...)) {
		want := pairs[2*i+1]
		if reason, refusal := strings.CutPrefix(want, "!"); got != want && (!refusal || !strings.HasPrefix(got, "!") || !strings.Contains(got, reason)) {
			m.t.Errorf("%.200s\n got %s\nwant %s", values[i], got, want)
		}
	}
}

func (m *table) expectColumns(want string) {
	m.t.Helper()

	var columns []string
	for _, column := range m.columns {
		if column.Role == "" {
			columns = append(columns, fmt.Sprint(column.Name, " ", column.Type))
		}
	}

	formattest.Equal(m.t, strings.NewReplacer("`", "", "Nullable(", "?(").Replace(strings.Join(columns, ", ")), want)
}
