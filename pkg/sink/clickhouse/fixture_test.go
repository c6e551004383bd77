package clickhouse

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/sinkd/sinkd/internal/format/json"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/ddl"
	"github.com/sinkd/sinkd/pkg/schema"
	"github.com/sinkd/sinkd/pkg/sink"
	"github.com/sinkd/sinkd/pkg/sink/sinktest"
	"github.com/sinkd/sinkd/test/harness"
)

const writerPassword = "s3cret p@ss"

// shared is in a zone that no value may depend on.
var shared *harness.ClickHouseServer

var errShared error

func TestMain(m *testing.M) {
	writerGrants := []string{"GRANT INSERT ON rights.*"}
	if cmp.Or(os.Getenv(harness.ClickHouseVariable), harness.ClickHouse26) != harness.ClickHouse26 {
		writerGrants = append(writerGrants, "GRANT CREATE TEMPORARY TABLE ON *.*")
	}

	shared, errShared = harness.NewClickHouse(harness.ClickHouseOptions{Timezone: "Asia/Tokyo", QueryLog: true, Users: []harness.ClickHouseUser{
		{Name: "reader", Grants: []string{"GRANT SELECT ON *.*"}},
		{Name: "writer", Password: writerPassword, Grants: writerGrants},
	}})
	if errShared == nil {
		defer shared.Close()
	}

	defer harness.CloseShared()

	m.Run()
}

// serverLacks reports whether a type, a value or a statement asks for more than the shared server's release has.
func serverLacks(text string) bool {
	lacksJSON := shared.Version == harness.ClickHouse24
	lacksFarTimes := shared.Version != harness.ClickHouse26

	return lacksJSON && strings.Contains(text, "JSON") || lacksFarTimes && strings.Contains(text, "9999-12-31")
}

const (
	positions = "_topic LowCardinality(String), _partition Int32, _offset Int64, _timestamp DateTime64(3)"
	windowed  = " SETTINGS non_replicated_deduplication_window = 100"
	plain     = " ENGINE = MergeTree ORDER BY ()" + windowed
)

// fixture is a database, and its table t as one sink sees it.
type fixture struct {
	*testing.T
	db    *harness.Database
	dsn   string
	table sink.Table
}

func newFixture(t *testing.T, server *harness.ClickHouseServer, protocol string) *fixture {
	harness.Must(t, errShared)
	f := &fixture{T: t, db: server.Database(t)}

	f.dsn = f.db.DSN
	if protocol == "http" {
		f.dsn = f.db.HTTPDSN
	}

	f.table = f.open(Options{}).Table("", "t")

	return f
}

func onBothProtocols(t *testing.T, test func(f *fixture)) {
	for _, protocol := range []string{"tcp", "http"} {
		t.Run(protocol, func(t *testing.T) { test(newFixture(t, shared, protocol)) })
	}
}

func (f *fixture) open(options Options) *Sink {
	f.Helper()

	options.DSN = cmp.Or(options.DSN, f.dsn)
	s, err := Open(options)
	f.must(err)
	f.Cleanup(func() { _ = s.Close() })

	return s
}

// with returns the fixture of a new process.
func (f *fixture) with(options Options) *fixture {
	other := *f
	other.table = f.open(options).Table("", "t")

	return &other
}

// address returns the server's, for the fixture's protocol.
func (f *fixture) address() string {
	if strings.HasPrefix(f.dsn, "http") {
		return f.db.Server.HTTPAddr
	}

	return f.db.Server.TCPAddr
}

func (f *fixture) dsnAt(address string) string {
	return strings.Replace(f.dsn, f.address(), address, 1)
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) describe() sink.Description {
	f.Helper()

	description, err := f.table.Describe(f.Context())
	f.must(err)

	return description
}

func (f *fixture) column(name string) schema.Field {
	fields := f.describe().Columns.Fields()
	return fields[schema.Find(fields, name)]
}

func (f *fixture) apply(changes ...ddl.Change) error {
	return f.table.Apply(f.Context(), f.describe(), changes)
}

func typeOf(name string) schema.Type {
	t, err := schema.ParseType(name)
	if err != nil {
		panic(err)
	}

	return t
}

func add(name, typeName string) ddl.Change {
	return ddl.Change{Kind: ddl.Add, To: schema.Field{Name: name, Type: typeOf(typeName)}}
}

func widen(from schema.Field, typeName string) ddl.Change {
	to := from
	to.Type = typeOf(typeName)

	return ddl.Change{Kind: ddl.Widen, From: from, To: to}
}

// records are JSON objects from one partition, at offsets that follow on.
type records struct {
	topic     string
	partition int32
	offset    int64
	// delay is added to each timestamp, in milliseconds.
	delay int64
	lines []string
}

func lines(lines ...string) records { return records{lines: lines} }

// numbered returns the records from one offset to another, each with its offset for %d.
func numbered(from, to int, format string) records {
	r := records{offset: int64(from)}
	for i := from; i < to; i++ {
		r.lines = append(r.lines, fmt.Sprintf(format, i))
	}

	return r
}

func ids(from, to int) records { return numbered(from, to, `{"id":%d}`) }

// rowAppender gives each member of an object to the column of its name.
type rowAppender struct {
	batch.Refuser
	builder *batch.Builder
	fields  []schema.Field
}

func (r *rowAppender) BeginObject() error { return nil }
func (r *rowAppender) EndObject() error   { return nil }

func (r *rowAppender) Member(name []byte) (batch.Appender, bool, error) {
	return r.builder.Column(schema.Find(r.fields, string(name))), true, nil
}

func build(t testing.TB, columns *schema.Schema, r records) batch.Rows {
	t.Helper()

	topic := cmp.Or(r.topic, "events")
	row := &rowAppender{builder: batch.NewBuilder(columns, batch.Rules{}), fields: columns.Fields()}

	walker := (&json.Bare{MaxDepth: 64}).NewWalker()
	for n, line := range r.lines {
		offset := r.offset + int64(n)
		timestamp := 1_700_000_000_123 + offset + r.delay

		err := walker.Walk([]byte(line), row)
		for i, field := range row.fields {
			switch field.Role {
			case schema.RoleTopic:
				err = errors.Join(err, row.builder.Column(i).Text([]byte(topic)))
			case schema.RolePartition:
				err = errors.Join(err, row.builder.Column(i).Int(int64(r.partition)))
			case schema.RoleOffset:
				err = errors.Join(err, row.builder.Column(i).Int(offset))
			case schema.RoleTimestamp:
				err = errors.Join(err, row.builder.Column(i).Time(timestamp, batch.Millis))
			}
		}

		if err = errors.Join(err, row.builder.EndRow(offset, timestamp)); err != nil {
			t.Fatalf("%s: %v", line, err)
		}
	}

	built, _ := row.builder.Seal()
	built.Topic, built.Partition = topic, r.partition

	return batch.Rows{Batch: built, To: built.Len()}
}

// unit returns a unit with a batch for each run of records.
func (f *fixture) unit(id string, runs ...records) sink.Unit {
	f.Helper()

	layout := f.describe()
	unit := f.table.Begin(sink.UnitID{ID: id}, layout)
	f.Cleanup(unit.Close)

	for _, run := range runs {
		rows := build(f, layout.Columns, run)
		f.must(unit.Append(f.Context(), rows))
		rows.Batch.Release()
	}

	return unit
}

func (f *fixture) publish(id string, runs ...records) error {
	return f.unit(id, runs...).Publish(f.Context(), sink.Attempt{})
}

func (f *fixture) publishInDoubt(id string, runs ...records) error {
	return f.unit(id, runs...).Publish(f.Context(), sink.Attempt{InDoubt: true})
}

// expect compares a query's rows, whose values are joined by bars.
func (f *fixture) expect(query string, want ...string) {
	f.Helper()

	var got []string
	for _, row := range f.db.Query(query) {
		got = append(got, strings.Join(row, "|"))
	}

	if !slices.Equal(got, want) {
		f.Errorf("%s\n got %q\nwant %q", query, got, want)
	}
}

// expectIDs checks that t has each id below n once, and no other.
func (f *fixture) expectIDs(n int) {
	f.Helper()
	f.expect(fmt.Sprintf("SELECT count(), arraySort(groupArray(toUInt64(id))) = range(toUInt64(%d)) FROM t", n), fmt.Sprint(n, "|1"))
}

func (f *fixture) expectBlocked(err error, reason string, phrases ...string) {
	f.Helper()

	blocked, ok := errors.AsType[*sink.BlockedError](err)
	if !ok || blocked.Reason != reason || strings.Contains(err.Error(), "\n") {
		f.Fatalf("got %v, want one line that blocks for %s", err, reason)
	}

	f.expectPhrases(err.Error(), phrases...)
}

func (f *fixture) expectPhrases(text string, phrases ...string) {
	f.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			f.Errorf("%q lacks %q", text, phrase)
		}
	}
}

func (f *fixture) expectStale(err error) {
	f.Helper()
	if !errors.Is(err, sink.ErrStale) {
		f.Errorf("got %v, want a stale table", err)
	}
}

func (f *fixture) expectOutage(err error) {
	f.Helper()

	_, blocked := errors.AsType[*sink.BlockedError](err)
	_, refused := errors.AsType[*sink.RefusedError](err)
	if err == nil || blocked || refused || errors.Is(err, sink.ErrStale) || errors.Is(err, sink.ErrTooLarge) {
		f.Fatalf("got %v, want an outage", err)
	}
}

// TestConformance runs on a single server, or on the topology that the harness's variable names.
func TestConformance(t *testing.T) {
	// The suite does not try again as a pipeline does, so a slow machine must not make DDL give up.
	usual := ddlSettings["distributed_ddl_task_timeout"]
	ddlSettings["distributed_ddl_task_timeout"] = "120"

	defer func() { ddlSettings["distributed_ddl_task_timeout"] = usual }()

	for _, protocol := range []string{"tcp", "http"} {
		t.Run(protocol, func(t *testing.T) {
			conform(t, func(t *testing.T) *fixture {
				topology := harness.Topology(os.Getenv(harness.TopologyVariable))
				if topology == "" {
					return newFixture(t, shared, protocol)
				}

				f := newClusterFixture(t, topology).fixture
				if protocol == "http" {
					f.dsn = f.db.HTTPDSN
				}

				return f
			})
		})
	}
}

func conform(t *testing.T, open func(*testing.T) *fixture) {
	sinktest.Run(t, func(t *testing.T) sinktest.Destination {
		f := open(t)

		return sinktest.Destination{
			Open: func(maxRows int) sink.Table {
				return f.with(Options{MaxRows: maxRows, Distributed: f.db.Sharded()}).table
			},
			Read: func() []byte {
				harness.Eventually(f, f.db.Sync)

				text, err := f.db.Server.Text(f.db.Name, "SELECT * FROM t FORMAT JSONEachRow")
				f.must(err)

				return []byte(text)
			},
		}
	})
}
