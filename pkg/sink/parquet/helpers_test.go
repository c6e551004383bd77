package parquet

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/sinkd/sinkd/internal/format/json"
	"github.com/sinkd/sinkd/internal/lake"
	"github.com/sinkd/sinkd/internal/lake/laketest"
	"github.com/sinkd/sinkd/internal/storage"
	"github.com/sinkd/sinkd/internal/storage/storagetest"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/ddl"
	"github.com/sinkd/sinkd/pkg/schema"
	"github.com/sinkd/sinkd/pkg/sink"
	"github.com/sinkd/sinkd/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

const (
	positionColumns = "_topic String, _partition Int32, _offset Int64, _timestamp DateTime64(3)"
	// firstMillis, 2026-01-31 23:59:58 UTC, is the Kafka time of offset 0. Each offset adds a second.
	firstMillis = 1769903998000
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t testing.TB, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got  %.3000s\nwant %.3000s", fmt.Sprint(got), fmt.Sprint(want))
	}
}

// parseColumns makes a column whose name starts with "binary" hold bytes.
func parseColumns(t testing.TB, declaration string) []schema.Field {
	t.Helper()

	tuple, err := schema.ParseType("Tuple(" + declaration + ")")
	must(t, err)

	for i, f := range tuple.Fields {
		if strings.HasPrefix(f.Name, "binary") {
			tuple.Fields[i].Type.Content = schema.Binary
		}
	}

	schema.AssignRoles(tuple.Fields)

	return lake.Storable(tuple).Fields
}

// A fixture is one instance's view of a table.
type fixture struct {
	sink.Table
	t           testing.TB
	url         string
	store       storage.Store // neither metered nor faulty
	description sink.Description
	offset      int64
}

// openSink gives wrap each store that the sink opens.
func openSink(t testing.TB, options Options, wrap func(storage.Store) storage.Store) *Sink {
	t.Helper()

	if options.Group == "" {
		options.Group = "sinkd-test"
	}

	s, err := Open(options)
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })

	open := s.openStore
	if wrap != nil {
		s.openStore = func(ctx context.Context, url string) (storage.Store, error) {
			store, err := open(ctx, url)
			return wrap(store), err
		}
	}

	return s
}

func tableOf(t testing.TB, s *Sink, url, name, columns string) *fixture {
	t.Helper()

	table, err := s.Table(url, name)
	must(t, err)
	location, err := storage.ParseURL(url)
	must(t, err)
	store, err := openSink(t, Options{}, nil).storeAt(location)
	must(t, err)
	f := &fixture{Table: table, t: t, url: url, store: store}
	f.add(columns)

	return f
}

func newFixture(t testing.TB, url string, options Options, columns string) *fixture {
	t.Helper()
	return tableOf(t, openSink(t, options, nil), url, "events", columns)
}

func faultyFixture(t testing.TB, url string, options Options, columns string) (f *fixture, faults *storagetest.Faulty) {
	t.Helper()

	s := openSink(t, options, func(store storage.Store) storage.Store {
		faults = storagetest.NewFaulty(store)
		return faults
	})

	f = tableOf(t, s, url, "events", columns)

	return f, faults
}

func (f *fixture) add(columns string) {
	f.t.Helper()

	var changes []ddl.Change
	if columns != "" {
		for _, column := range parseColumns(f.t, columns) {
			changes = append(changes, ddl.Change{Kind: ddl.Add, To: column})
		}
	}

	f.apply(changes...)
}

func (f *fixture) apply(changes ...ddl.Change) {
	f.t.Helper()
	must(f.t, f.Apply(f.t.Context(), f.description, changes))
	f.describe()
}

// describe returns the columns as text, without the Nullable that all of them are.
func (f *fixture) describe() string {
	f.t.Helper()

	var err error
	f.description, err = f.Describe(f.t.Context())
	must(f.t, err)

	var columns []string
	for _, c := range f.description.Columns.Fields() {
		c.Type.Nullable = false
		columns = append(columns, c.Name+" "+c.Type.String())
	}

	return strings.Join(columns, ", ")
}

// rows makes a batch of the next offsets from JSON records, by way of one Tuple of all the columns.
func (f *fixture) rows(records ...string) batch.Rows {
	f.t.Helper()

	record := schema.Type{Kind: schema.Tuple, Fields: f.description.Columns.Fields()}
	builder := batch.NewBuilder(schema.New("", []schema.Field{{Name: "record", Type: record}}), batch.Rules{})

	walker := (&json.Bare{MaxDepth: 64}).NewWalker()
	for _, text := range records {
		must(f.t, walker.Walk([]byte(text), builder.Column(0)))
		must(f.t, builder.EndRow(f.offset, firstMillis+1000*f.offset))
		f.offset++
	}

	b, _ := builder.Seal()
	b.Topic, b.Partition, b.Columns = "events", 3, b.Columns[0].Children
	for i, c := range b.Columns {
		if len(c.Marks) > 0 && !slices.ContainsFunc(c.Marks, func(m batch.Mark) bool { return m != batch.Absent }) {
			b.Columns[i] = batch.Column{}
		}
	}

	return batch.Rows{Batch: b, To: b.Len()}
}

func unitID(id string) sink.UnitID { return sink.UnitID{ID: id, Topic: "events", Partition: 3} }

// fill begins a unit that ends with the test.
func (f *fixture) fill(id string, records ...string) sink.Unit {
	f.t.Helper()

	u := f.Begin(unitID(id), f.description)
	f.t.Cleanup(u.Close)

	if len(records) > 0 {
		rows := f.rows(records...)
		must(f.t, u.Append(f.t.Context(), rows))
		rows.Batch.Release()
	}

	return u
}

func (f *fixture) stage(id string, records ...string) sink.Unit {
	f.t.Helper()

	from := f.offset
	u := f.fill(id, records...)
	must(f.t, u.Stage(f.t.Context(), []sink.Span{{Topic: "events", Partition: 3, From: from, To: f.offset}}))

	return u
}

func (f *fixture) publish(u sink.Unit) {
	f.t.Helper()

	must(f.t, u.Stage(f.t.Context(), nil))
	must(f.t, u.Publish(f.t.Context(), sink.Attempt{}))
	u.Close()
}

func (f *fixture) deliver(id string, records ...string) {
	f.t.Helper()

	u := f.stage(id, records...)
	must(f.t, u.Publish(f.t.Context(), sink.Attempt{}))
	u.Close()
}

// pump delivers batches in as many units as the limits ask for.
func (f *fixture) pump(batches ...batch.Rows) {
	f.t.Helper()

	u := f.fill(harness.UniqueName("u"))
	for _, rows := range batches {
		for rows.Len() > 0 {
			if u.Full() {
				f.publish(u)
				u = f.fill(harness.UniqueName("u"))
			}

			part := rows
			part.To = part.From + u.Room(rows)

			if part.Len() == 0 {
				f.t.Fatal("a unit that is not full has no room")
			}

			must(f.t, u.Append(f.t.Context(), part))
			rows.From = part.To
		}
	}

	f.publish(u)
}

func (f *fixture) manifest(id string) *lake.Manifest {
	f.t.Helper()

	data, err := storage.ReadFile(f.t.Context(), f.store, manifestPath(id))
	must(f.t, err)
	m, err := lake.DecodeManifest(data)
	must(f.t, err)

	return m
}

func (f *fixture) files() []laketest.File {
	f.t.Helper()

	files, err := laketest.Read(f.t.Context(), f.store)
	must(f.t, err)

	return files
}

// values returns every row's values of the named flat columns, joined by spaces, and sorted.
func (f *fixture) values(columns ...string) []string {
	f.t.Helper()
	return laketest.Values(f.files(), columns...)
}

func (f *fixture) staged() []sink.UnitID {
	f.t.Helper()

	units, err := f.Staged(f.t.Context())
	must(f.t, err)

	return units
}

// numbered returns format filled in with each number of [from, to), sorted as text.
func numbered(format string, from, to int) []string {
	var lines []string
	for n := from; n < to; n++ {
		lines = append(lines, fmt.Sprintf(format, n))
	}

	slices.Sort(lines)

	return lines
}
