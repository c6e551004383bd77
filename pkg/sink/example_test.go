package sink_test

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

// A unit is filled, staged and published. Publishing it again, as a process does after a crash, stores nothing more.
func Example() {
	ctx := context.Background()

	dir, err := os.MkdirTemp("", "events")
	check(err)
	defer os.RemoveAll(dir)

	lake, err := parquet.Open(parquet.Options{Group: "example"})
	check(err)
	defer lake.Close()

	table, err := lake.Table(dir, "events")
	check(err)

	// Create the table, and read back what it has become.
	description, err := table.Describe(ctx)
	check(err)

	id := schema.Field{Name: "id", Type: table.Storable(schema.Type{Kind: schema.Int, Size: 8})}
	check(table.Apply(ctx, description, []ddl.Change{{Kind: ddl.Add, To: id}}))

	description, err = table.Describe(ctx)
	check(err)

	// Build a row for the record at offset 0 of events/0.
	builder := batch.NewBuilder(description.Columns, batch.Rules{})
	check(builder.Column(0).Int(42))
	check(builder.EndRow(0, 0))

	rows, _ := builder.Seal()
	rows.Topic = "events"
	defer rows.Release()

	unit := table.Begin(sink.UnitID{ID: "3fa9c1", Topic: "events"}, description)
	defer unit.Close()

	check(unit.Append(ctx, batch.Rows{Batch: rows, To: rows.Len()}))
	check(unit.Stage(ctx, []sink.Span{{Topic: "events", From: 0, To: 1}}))
	fmt.Println("files after Stage:", countFiles(dir))

	// Here sinkd commits its intent, which holds the unit's id, to Kafka.
	check(unit.Publish(ctx, sink.Attempt{}))
	fmt.Println("files after Publish:", countFiles(dir))

	check(table.Resume(ctx, "3fa9c1"))
	fmt.Println("files after Resume:", countFiles(dir))

	// Output:
	// files after Stage: 0
	// files after Publish: 1
	// files after Resume: 1
}

func countFiles(dir string) int {
	files, err := filepath.Glob(filepath.Join(dir, "*.parquet"))
	check(err)

	return len(files)
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
