// Package projection maps Parquet files of any schema version onto one table, or onto JSON lines.
package projection

import (
	"slices"
	"strings"

	"github.com/sinkd/sinkd/internal/lake/hive"
	"github.com/sinkd/sinkd/internal/lake/pqread"
	"github.com/sinkd/sinkd/internal/storage"
	"github.com/sinkd/sinkd/internal/storage/listing"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/schema"
)

// A Source is an open file, and the values that its folders give it.
type Source struct {
	*pqread.File
	Partitions []Partition
}

// A Partition is one folder named key=value.
type Partition struct {
	Key   string
	Value []byte // nil for null
}

// PartitionsOf reads the folders of a file. Above the store's base, it takes only those that lead
// straight to it, so that lake and lake/dt=1 give a file the same values.
func PartitionsOf(store storage.Store, name string) (partitions []Partition) {
	folders := strings.Split(storage.FileURL(store, name), "/")
	folders = folders[:len(folders)-1]

	first := len(folders) - strings.Count(name, "/")
	for first > 0 && strings.Contains(folders[first-1], "=") {
		first--
	}

	for _, folder := range folders[first:] {
		key, value, ok := strings.Cut(folder, "=")
		if !ok || key == "" {
			continue
		}

		p := Partition{Key: listing.Unescape(key)}
		if value != hive.Default {
			p.Value = append([]byte{}, listing.Unescape(value)...)
		}

		partitions = append(slices.DeleteFunc(partitions, func(outer Partition) bool { return outer.Key == p.Key }), p)
	}

	return partitions
}

// identity is all that a projection takes from a file: its schema, and the partition schema.
func (s Source) identity() *schema.Schema {
	text := s.Signature()
	for _, p := range s.Partitions {
		text += schema.QuoteName(p.Key)
	}

	return schema.New(text, nil)
}

// A folderField gives a row the value of one of its file's partitions.
type folderField struct {
	partition int
	binder    batch.Binder
}

// folderFields leaves out the partitions that the file has as columns, where their values are exact.
func (s Source) folderFields(own []schema.Field) (fields []folderField) {
	for i, p := range s.Partitions {
		if schema.Find(own, p.Key) < 0 {
			fields = append(fields, folderField{i, batch.Binder{Name: []byte(p.Key)}})
		}
	}

	return fields
}

// walkRow gives the walker's next row to an appender as one object.
func (s Source) walkRow(w *pqread.Walker, folders []folderField, into batch.Appender) (size int, err error) {
	if err = into.BeginObject(); err != nil {
		return 0, err
	}

	if size, err = w.Next(into); err != nil {
		return size, err
	}

	for i := range folders {
		value := s.Partitions[folders[i].partition].Value
		member, err := folders[i].binder.Bind(into)
		size += len(value)

		switch {
		case err != nil:
		case value == nil:
			err = member.Null()
		default:
			err = member.Text(value)
		}

		if err != nil {
			return size, err
		}
	}

	return size, into.EndObject()
}
