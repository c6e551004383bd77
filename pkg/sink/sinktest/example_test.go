package sinktest_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"testing"

	parquetgo "github.com/parquet-go/parquet-go"

	"github.com/sinkd/sinkd/pkg/ddl"
	"github.com/sinkd/sinkd/pkg/schema"
	"github.com/sinkd/sinkd/pkg/sink"
	"github.com/sinkd/sinkd/pkg/sink/parquet"
	"github.com/sinkd/sinkd/pkg/sink/sinktest"
)

// A destination is all that the suite needs to know of a sink. With the one below, a sink's test is:
//
//	sinktest.Run(t, func(t *testing.T) sinktest.Destination { return folder(t.TempDir()) })
func ExampleDestination() {
	ctx := context.Background()

	dir, err := os.MkdirTemp("", "events")
	check(err)
	defer os.RemoveAll(dir)

	// Each call of Open stands for another process, which must see what the others did.
	destination := folder(dir)
	first, second := destination.Open(100), destination.Open(100)

	before, err := first.Describe(ctx)
	check(err)

	id := schema.Field{Name: "id", Type: first.Storable(schema.Type{Kind: schema.Int, Size: 8})}
	check(first.Apply(ctx, before, []ddl.Change{{Kind: ddl.Add, To: id}}))

	after, err := second.Describe(ctx)
	check(err)

	fmt.Printf("existed: %t, exists: %t, rows: %q\n", before.Exists, after.Exists, destination.Read())

	// Output:
	// existed: false, exists: true, rows: ""
}

func folder(dir string) sinktest.Destination {
	open := func(maxRows int) sink.Table {
		lake, err := parquet.Open(parquet.Options{Group: "example", MaxRows: maxRows})
		check(err)

		table, err := lake.Table(dir, "events")
		check(err)

		return table
	}

	read := func() []byte {
		files, err := filepath.Glob(filepath.Join(dir, "*.parquet"))
		check(err)

		var rows bytes.Buffer
		for _, file := range files {
			printAsJSON(&rows, file)
		}

		return rows.Bytes()
	}

	return sinktest.Destination{Open: open, Read: read}
}

// printAsJSON reads a file with a library that shares no code with the sink's writer.
func printAsJSON(w io.Writer, file string) {
	data, err := os.ReadFile(file)
	check(err)

	reader := parquetgo.NewReader(bytes.NewReader(data))
	for {
		row := map[string]any{}

		err := reader.Read(&row)
		if errors.Is(err, io.EOF) {
			return
		}

		check(err)
		check(json.NewEncoder(w).Encode(row))
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func TestTheExamplesDestinationPassesTheSuite(t *testing.T) {
	sinktest.Run(t, func(t *testing.T) sinktest.Destination { return folder(t.TempDir()) })
}
