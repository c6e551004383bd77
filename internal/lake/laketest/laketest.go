// Package laketest reads a table's files back for tests, with parquet-go's reader.
package laketest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/parquet-go/parquet-go"

	"github.com/sinkd/sinkd/internal/lake"
	"github.com/sinkd/sinkd/internal/storage"
)

// Null stands for a null, and for a column that a file lacks.
const Null = "NULL"

// A File is a Parquet file that was read to its end.
type File struct {
	*parquet.File
	Path string
	// Rows has each row's values by the dotted path of their leaf. A list's are joined by commas.
	Rows []map[string]string
}

// Read returns every file that a reader of **/*.parquet would see, in order of path. It fails if one is not whole.
func Read(ctx context.Context, store storage.Store) ([]File, error) {
	var files []File
	for entry, err := range store.List(ctx, "", storage.Deep) {
		if err != nil {
			return nil, err
		}

		if !strings.HasSuffix(entry.Path, ".parquet") {
			continue
		}

		file, err := readFile(ctx, store, entry.Path)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", entry.Path, err)
		}

		files = append(files, file)
	}

	slices.SortFunc(files, func(a, b File) int { return strings.Compare(a.Path, b.Path) })

	return files, nil
}

func readFile(ctx context.Context, store storage.Store, path string) (File, error) {
	data, err := storage.ReadFile(ctx, store, path)
	if err != nil {
		return File{}, err
	}

	f := File{Path: path}
	if f.File, err = parquet.OpenFile(bytes.NewReader(data), int64(len(data))); err != nil {
		return File{}, err
	}

	for _, group := range f.RowGroups() {
		if err := f.readRows(group.Rows()); err != nil {
			return File{}, err
		}
	}

	return f, nil
}

func (f *File) readRows(reader parquet.Rows) error {
	defer reader.Close()

	stored, _ := f.Lookup(lake.ColumnsKey)
	model, _ := lake.DecodeColumns([]byte(stored)) // another writer's file has none

	var names []string
	for _, path := range f.Schema().Columns() {
		names = append(names, strings.Join(append([]string{model.ColumnOf(path[0])}, path[1:]...), "."))
	}

	rows := make([]parquet.Row, 64)
	for {
		n, err := reader.ReadRows(rows)
		for _, row := range rows[:n] {
			values := map[string]string{}
			for _, value := range row {
				text := Null
				if !value.IsNull() {
					text = strings.Clone(value.String())
				}

				name := names[value.Column()]
				if value.RepetitionLevel() > 0 {
					text = values[name] + "," + text
				}

				values[name] = text
			}

			f.Rows = append(f.Rows, values)
		}

		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// Values returns every row's values of the named leaves, joined by spaces, and sorted.
func Values(files []File, leaves ...string) []string {
	var lines []string
	for _, file := range files {
		for _, row := range file.Rows {
			values := make([]string, len(leaves))
			for i, leaf := range leaves {
				var ok bool
				values[i], ok = row[leaf]
				if !ok {
					values[i] = Null
				}
			}

			lines = append(lines, strings.Join(values, " "))
		}
	}

	slices.Sort(lines)

	return lines
}
