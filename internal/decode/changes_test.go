package decode_test

import (
	"bytes"
	"flag"
	"os"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/internal/decode"
	"github.com/sinkd/sinkd/internal/format/formattest"
	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/internal/kafka/records/recordstest"
	"github.com/sinkd/sinkd/pkg/ddl"
	"github.com/sinkd/sinkd/pkg/schema"
	"github.com/sinkd/sinkd/pkg/sink"
	"github.com/sinkd/sinkd/pkg/sink/clickhouse"
	"github.com/sinkd/sinkd/test/workload"
)

var update = flag.Bool("update", false, "rewrite the golden files of today's statements")

// changeEvents are inserts of 17 columns, with their inline schemas and keys.
func changeEvents(from, to uint64) (segment records.Segment, size int) {
	var entries []kmsg.Record
	for key, value := range workload.CDC(1).Keyed(from, to) {
		entries, size = append(entries, kmsg.Record{Key: bytes.Clone(key), Value: bytes.Clone(value)}), size+len(key)+len(value)
	}

	return recordstest.Segment(kgo.NoCompression(), entries...), size
}

// createdTable returns the table that the first change event creates in ClickHouse, and the statement.
func createdTable(t testing.TB, mode string) (*table, sink.Description, string) {
	cfg, err := config.Parse([]byte("kafka: {brokers: [b]}\npipelines: [{name: p, topics: [t], envelope: debezium, mode: "+mode+
		", clickhouse: {dsn: 'clickhouse://127.0.0.1/shop'}}]"), "sinkd.yaml")
	if err != nil {
		t.Fatal(err)
	}

	m := &table{t: t}
	if m.codec, err = decode.NewCodec(cfg.Pipelines[0], nil); err != nil {
		t.Fatal(err)
	}

	offline, err := clickhouse.Open(clickhouse.Options{DSN: cfg.Pipelines[0].ClickHouse.DSN.Reveal()})
	if err != nil {
		t.Fatal(err)
	}

	target, missing := offline.Table("", "orders"), sink.Description{Columns: schema.New("shop.orders", nil), Managed: true}
	first, _ := changeEvents(0, 1)
	result := m.codec.Layout(missing, target, m).Decode(t.Context(), first, decode.Options{})

	created := sink.Description{Columns: schema.New("shop.orders", ddl.Apply(nil, result.Changes)), Exists: true, Managed: true}
	if mode == "mirror" {
		created.Replacing = &sink.Replacing{Version: "_version", Deleted: "is_deleted", Identity: []string{"id"}, Sorted: []string{"id"}}
	}

	return m, created, strings.Join(target.Statements(missing, result.Changes), ";\n") + "\n"
}

func TestCreatedChangeTablesMatchTheirGoldenFiles(t *testing.T) {
	for _, mode := range []string{"mirror", "history"} {
		_, _, got := createdTable(t, mode)

		path := "testdata/" + mode + ".sql"
		if *update {
			if err := os.WriteFile(path, []byte(got), 0o600); err != nil {
				t.Fatal(err)
			}
		}

		want, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}

		formattest.Equal(t, got, string(want))
	}
}

func decodeChanges(t testing.TB, layout *decode.Layout, segment records.Segment, rows int) {
	result := layout.Decode(t.Context(), segment, decode.Options{})
	if result.Rows().Len() != rows {
		t.Fatalf("%d of %d rows: %v %v %v", result.Rows().Len(), rows, result.Err, result.Changes, result.Bad)
	}

	result.Release()
}

// Parsing either schema takes dozens of allocations, so a segment that takes fewer than one for 20 rows has parsed none.
func TestChangeEventsParseNoSchemaTwice(t *testing.T) {
	m, created, _ := createdTable(t, "mirror")
	layout, before := m.codec.Layout(created, m, m), m.builds.Load()
	segment, _ := changeEvents(0, segmentRows)

	// The race detector makes pools lose what they are given, so the best run counts.
	least := float64(segmentRows)
	for range 10 {
		least = min(least, testing.AllocsPerRun(1, func() { decodeChanges(t, layout, segment, segmentRows) }))
	}

	if plans := m.builds.Load() - before; least >= segmentRows/20 || plans != 1 {
		t.Errorf("%d rows took %g allocations and %d plans", segmentRows, least, plans)
	}
}

// BenchmarkChanges decodes and binds 10,000 change events of 17 columns on one core: from Kafka's bytes to column buffers.
func BenchmarkChanges(b *testing.B) {
	const rows = 10_000

	m, created, _ := createdTable(b, "mirror")
	layout := m.codec.Layout(created, m, m)
	var segments []records.Segment

	total := 0
	for from := uint64(0); from < rows; from += segmentRows {
		segment, size := changeEvents(from, from+segmentRows)
		segments, total = append(segments, segment), total+size
	}

	b.SetBytes(int64(total))
	b.ReportAllocs()

	for b.Loop() {
		for _, segment := range segments {
			decodeChanges(b, layout, segment, segmentRows)
		}
	}
}
