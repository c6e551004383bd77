package projection

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"
	"testing"

	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/internal/decode/bind"
	"github.com/sinkd/sinkd/internal/format/json"
	"github.com/sinkd/sinkd/internal/lake"
	"github.com/sinkd/sinkd/internal/lake/pqfile"
	"github.com/sinkd/sinkd/internal/lake/pqread"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/schema"
	"github.com/sinkd/sinkd/pkg/sink"
	"github.com/sinkd/sinkd/pkg/sink/clickhouse"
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
		t.Fatalf("got  %.2000s\nwant %.2000s", fmt.Sprint(got), fmt.Sprint(want))
	}
}

func columns(t testing.TB, declaration string) []schema.Field {
	t.Helper()

	tuple, err := schema.ParseType("Tuple(" + declaration + ")")
	must(t, err)

	return tuple.Fields
}

// encode returns the file that sinkd would write for JSON records. It leaves out fields that have no column.
func encode(t testing.TB, fields []schema.Field, records ...string) []byte {
	t.Helper()

	fields = lake.Storable(schema.Type{Kind: schema.Tuple, Fields: fields}).Fields
	row := targetOf(t, fields, config.Schema{}).NewRow(func(string, string) {})

	walker := (&json.Bare{MaxDepth: 64}).NewWalker()
	for _, record := range records {
		must(t, walker.Walk([]byte(record), row))
		must(t, row.Builder.EndRow(0, 0))
	}

	pool, err := pqfile.NewPool("snappy")
	must(t, err)

	file := pqfile.NewFile(pqfile.NewLayout(fields), pool)
	if len(records) > 0 {
		rows, _ := row.Builder.Seal()
		file.AddPage([]batch.Rows{{Batch: rows, To: rows.Len()}})
	}

	var out bytes.Buffer
	_, err = file.Finish(&out)
	must(t, err)

	return out.Bytes()
}

// open takes folders as key=value, or as a key alone for null.
func open(t testing.TB, data []byte, folders ...string) Source {
	t.Helper()

	file, err := pqread.Open(bytes.NewReader(data), int64(len(data)), 64<<20)
	must(t, err)

	source := Source{File: file}
	for _, folder := range folders {
		key, value, ok := strings.Cut(folder, "=")
		source.Partitions = append(source.Partitions, Partition{Key: key})
		if ok {
			source.Partitions[len(source.Partitions)-1].Value = []byte(value)
		}
	}

	return source
}

// targetOf is a ClickHouse table that somebody else made. No server is contacted.
func targetOf(t testing.TB, fields []schema.Field, settings config.Schema) *bind.Target {
	t.Helper()

	settings.MaxColumns = 1000
	mapping, err := bind.NewMapping(settings)
	must(t, err)
	server, err := clickhouse.Open(clickhouse.Options{DSN: "clickhouse://127.0.0.1:1/db"})
	must(t, err)
	t.Cleanup(func() { _ = server.Close() })

	return bind.NewTarget(sink.Description{Columns: schema.New("db.t", fields), Exists: true}, server.Table("db", "t"), mapping)
}

func newWorker() *Worker { return &Worker{OnIgnore: func(string, string) {}} }

// spell gives each row's flat values, joined by spaces: - where the column's default applies.
func spell(rows *batch.Batch, target *bind.Target) (lines []string) {
	defer rows.Release()

	for row := range rows.Len() {
		var values []string
		for i, field := range target.Columns.Fields() {
			switch c, width := &rows.Columns[i], field.Type.Width(); {
			case c.Len == 0 || c.Mark(row) == batch.Absent:
				values = append(values, "-")
			case c.Mark(row) != batch.Present:
				values = append(values, "null")
			case field.Type.Kind == schema.String:
				values = append(values, string(c.Bytes(row)))
			default:
				values = append(values, fmt.Sprint(lake.Signed(c.Data[row*width:][:width])))
			}
		}

		lines = append(lines, strings.Join(values, " "))
	}

	return lines
}

// drain reads two rows at a time. A failure is the last line.
func drain(reader *Reader) (lines []string) {
	for {
		rows, err := reader.Read(2, 1<<20)
		if errors.Is(err, io.EOF) {
			return lines
		} else if err != nil {
			return append(lines, err.Error())
		}

		lines = append(lines, spell(rows, reader.target)...)
	}
}

func (w *Worker) readAll(source Source, target *bind.Target) []string {
	return drain(w.NewReader(source, target, 0, source.Rows()))
}
