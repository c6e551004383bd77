package parquet_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/ddl"
	"github.com/sinkd/sinkd/pkg/schema"
	"github.com/sinkd/sinkd/pkg/sink"
	"github.com/sinkd/sinkd/pkg/sink/parquet"
)

// A unit writes one file into each partition folder that its rows belong to.
func ExampleOpen() {
	ctx := context.Background()

	dir, err := os.MkdirTemp("", "events")
	check(err)
	defer os.RemoveAll(dir)

	lake, err := parquet.Open(parquet.Options{Group: "example", PartitionBy: []string{"day=day(at)"}})
	check(err)
	defer lake.Close()

	table, err := lake.Table(dir, "events")
	check(err)

	description, err := table.Describe(ctx)
	check(err)

	at := schema.Field{Name: "at", Type: table.Storable(schema.Type{Kind: schema.DateTime64, Scale: 3})}
	check(table.Apply(ctx, description, []ddl.Change{{Kind: ddl.Add, To: at}}))

	description, err = table.Describe(ctx)
	check(err)

	builder := batch.NewBuilder(description.Columns, batch.Rules{})
	for offset, text := range []string{"2026-01-31T09:00:00Z", "2026-01-31T23:59:59Z", "2026-02-01T00:00:00Z"} {
		check(builder.Column(0).Text([]byte(text)))
		check(builder.EndRow(int64(offset), 0))
	}

	rows, _ := builder.Seal()
	rows.Topic = "events"
	defer rows.Release()

	unit := table.Begin(sink.UnitID{ID: "3fa9c1", Topic: "events"}, description)
	defer unit.Close()

	check(unit.Append(ctx, batch.Rows{Batch: rows, To: rows.Len()}))
	check(unit.Stage(ctx, []sink.Span{{Topic: "events", From: 0, To: 3}}))
	check(unit.Publish(ctx, sink.Attempt{}))

	files, err := filepath.Glob(filepath.Join(dir, "day=*", "*.parquet"))
	check(err)

	for _, file := range files {
		fmt.Println(filepath.Base(filepath.Dir(file)))
	}

	// Output:
	// day=2026-01-31
	// day=2026-02-01
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
