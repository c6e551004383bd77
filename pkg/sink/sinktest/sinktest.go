// Package sinktest checks a sink against the contract of package sink.
package sinktest

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/sinkd/sinkd/internal/lake"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/ddl"
	"github.com/sinkd/sinkd/pkg/schema"
	"github.com/sinkd/sinkd/pkg/sink"
)

// Destination is a place for one table, which does not exist yet.
type Destination struct {
	// Open returns the table as a new process of the same consumer group would, with a limit of maxRows rows to a unit.
	Open func(maxRows int) sink.Table
	// Read returns the rows that a reader sees, in any order, as one JSON object
	// after another. A null may be left out, and a number may be quoted.
	Read func() []byte
}

// Factory returns a fresh destination, which ends with the test.
type Factory func(t *testing.T) Destination

// Run runs the suite as subtests.
func Run(t *testing.T, factory Factory) {
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) { c.run(&fixture{T: t, Destination: factory(t)}) })
	}
}

const topic = "events"

var (
	integer      = schema.Type{Kind: schema.Int, Size: 8}
	smallInteger = schema.Type{Kind: schema.Int, Size: 4}
	optionalText = schema.Type{Kind: schema.String, Nullable: true}
)

func startingColumns() []schema.Field {
	return []schema.Field{
		{Name: "id", Type: smallInteger},
		{Name: "name", Type: optionalText},
		{Name: "_topic", Type: schema.Type{Kind: schema.String, LowCardinality: true}, Role: schema.RoleTopic},
		{Name: "_partition", Type: smallInteger, Role: schema.RolePartition},
		{Name: "_offset", Type: integer, Role: schema.RoleOffset},
		{Name: "_timestamp", Type: schema.Type{Kind: schema.DateTime64, Scale: 3, Zone: "UTC"}, Role: schema.RoleTimestamp},
	}
}

type fixture struct {
	*testing.T
	Destination
	portable bool
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) open() sink.Table { return f.Open(1000) }

func (f *fixture) describe(table sink.Table) sink.Description {
	f.Helper()

	description, err := table.Describe(f.Context())
	f.must(err)

	return description
}

// additions names the position columns as the table would have a pipeline name them.
func (f *fixture) additions(table sink.Table, columns ...schema.Field) (changes []ddl.Change) {
	f.portable = f.describe(table).Portable

	for _, column := range columns {
		if f.portable && column.Role != "" {
			column = lake.PortableOwn(column)
		}

		column.Type = table.Storable(column.Type)
		changes = append(changes, ddl.Change{Kind: ddl.Add, To: column})
	}

	return changes
}

func (f *fixture) add(table sink.Table, columns ...schema.Field) sink.Table {
	f.Helper()
	f.must(table.Apply(f.Context(), f.describe(table), f.additions(table, columns...)))

	return table
}

func (f *fixture) create() sink.Table { return f.add(f.open(), startingColumns()...) }

func (f *fixture) column(table sink.Table, name string) schema.Field {
	f.Helper()

	columns := f.describe(table).Columns.Fields()
	i := slices.IndexFunc(columns, func(c schema.Field) bool { return c.Name == name })
	if i < 0 {
		f.Fatalf("no column %s among %v", name, columns)
	}

	return columns[i]
}

// span is a run of records. Each has its offset for its id, and in text columns its own name or, if the offset ends in 3, null.
func span(partition int32, from, to int64) sink.Span {
	return sink.Span{Topic: topic, Partition: partition, From: from, To: to}
}

func textAt(column string, offset int64) (text string, present bool) {
	return fmt.Sprintf("%s '%d' é", column, offset), offset%10 != 3
}

func (f *fixture) build(layout sink.Description, s sink.Span) batch.Rows {
	f.Helper()

	builder := batch.NewBuilder(layout.Columns, batch.Rules{})
	for offset := s.From; offset < s.To; offset++ {
		timestamp := 1_700_000_000_000 + offset
		for i, column := range layout.Columns.Fields() {
			switch text, present := textAt(column.Name, offset); {
			case column.Role == schema.RoleTopic:
				f.must(builder.Column(i).Text([]byte(s.Topic)))
			case column.Role == schema.RolePartition:
				f.must(builder.Column(i).Int(int64(s.Partition)))
			case column.Role == schema.RoleTimestamp:
				f.must(builder.Column(i).Time(timestamp, batch.Millis))
			case column.Type.Kind == schema.Int:
				f.must(builder.Column(i).Int(offset))
			case present:
				f.must(builder.Column(i).Text([]byte(text)))
			default:
				f.must(builder.Column(i).Null())
			}
		}

		f.must(builder.EndRow(offset, timestamp))
	}

	built, _ := builder.Seal()
	built.Topic, built.Partition = s.Topic, s.Partition

	return batch.Rows{Batch: built, To: built.Len()}
}

func newID() sink.UnitID { return sink.UnitID{ID: rand.Text(), Topic: topic} }

// stage releases its batches at once, so a unit that fails to retain them has its rows overwritten.
func (f *fixture) stage(table sink.Table, id sink.UnitID, spans ...sink.Span) sink.Unit {
	f.Helper()

	layout := f.describe(table)
	unit := table.Begin(id, layout)
	for _, s := range spans {
		rows := f.build(layout, s)
		f.must(unit.Append(f.Context(), rows))
		rows.Batch.Release()
	}

	f.must(unit.Stage(f.Context(), spans))

	return unit
}

func (f *fixture) deliver(table sink.Table, id sink.UnitID, spans ...sink.Span) {
	f.Helper()

	unit := f.stage(table, id, spans...)
	defer unit.Close()

	f.must(unit.Publish(f.Context(), sink.Attempt{}))
}

// takeOver returns what a new owner of the unit's partitions does to finish it.
func (f *fixture) takeOver(id sink.UnitID, spans ...sink.Span) func() error {
	f.Helper()

	table := f.open()
	layout := f.describe(table)

	var batches []batch.Rows
	for _, s := range spans {
		batches = append(batches, f.build(layout, s))
	}

	return func() error {
		ctx := f.Context()
		if err := table.Resume(ctx, id.ID); !errors.Is(err, sink.ErrRebuild) {
			return err
		}

		unit := table.Begin(id, layout)
		defer unit.Close()

		for _, rows := range batches {
			if err := unit.Append(ctx, rows); err != nil {
				return err
			}
		}

		if err := unit.Stage(ctx, spans); err != nil {
			return err
		}

		return unit.Publish(ctx, sink.Attempt{InDoubt: true})
	}
}

// rows returns what a reader sees of the columns, sorted.
func (f *fixture) rows(columns ...string) (rows []string) {
	f.Helper()

	decoder := json.NewDecoder(bytes.NewReader(f.Read()))
	decoder.UseNumber()

	for {
		var row map[string]any
		err := decoder.Decode(&row)
		if errors.Is(err, io.EOF) {
			slices.Sort(rows)
			return rows
		}

		f.must(err)

		values := make([]string, len(columns))
		for i, column := range columns {
			values[i] = fmt.Sprint(row[column])
		}

		rows = append(rows, strings.Join(values, "|"))
	}
}

// expect checks that a reader sees the records of the spans, once each, and no others.
func (f *fixture) expect(spans ...sink.Span) {
	f.Helper()

	var want []string
	for _, s := range spans {
		for offset := s.From; offset < s.To; offset++ {
			name, present := textAt("name", offset)
			if !present {
				name = "<nil>"
			}

			want = append(want, fmt.Sprintf("%s|%d|%d|%[3]d|%s", s.Topic, s.Partition, offset, name))
		}
	}

	prefix := "_"
	if f.portable {
		prefix = "_kafka_"
	}

	f.equal(f.rows(prefix+"topic", prefix+"partition", prefix+"offset", "id", "name"), want)
}

func (f *fixture) equal(got, want []string) {
	f.Helper()
	slices.Sort(want)

	if !slices.Equal(got, want) {
		f.Fatalf("got %d rows, want %d:\n got %q\nwant %q", len(got), len(want), got, want)
	}
}
