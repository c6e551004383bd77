// Package mirror keeps a table equal to a table at the source: it fills in unchanged values, and applies truncates.
//
// It is the part of change data that a sink uses. A sink whose tables can be mirrors implements the
// interfaces of this file, and passes its units through NewUnit.
package mirror

import (
	"context"

	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/schema"
	"github.com/sinkd/sinkd/pkg/sink"
)

// Table is what a unit of change data needs of its sink. A method that takes a layout returns sink.ErrStale if the table no longer fits it.
type Table interface {
	Truncator
	// FindRows reads the latest rows by key. It sees all rows that have been published, deleted ones too.
	FindRows(ctx context.Context, layout Layout, search Search) (Found, error)
}

// Truncator remembers truncates, and deletes the rows that came before them.
type Truncator interface {
	// KnownMarks returns the marks that the table had when it was last read. It contacts nothing.
	KnownMarks() []Mark
	// ReadMarks returns the marks that the table has now.
	ReadMarks(ctx context.Context, layout Layout) ([]Mark, error)
	// ChangeMarks adds some marks and drops others in one step. Two instances' changes commute.
	ChangeMarks(ctx context.Context, layout Layout, add, drop []Mark) error
	// DeleteBefore gives each live row that a mark removes a delete of its own version, which wins over no later change.
	DeleteBefore(ctx context.Context, layout Layout, marks []Mark) error
}

// VersionReader says how far a table's versions have come.
type VersionReader interface {
	// LastVersions returns the highest value of a column by partition, and under -1 that of the rows that name none.
	LastVersions(ctx context.Context, column, topic string) (map[int32]uint64, error)
}

// Layout is a table as it was described, and what its columns mean to change data.
type Layout struct {
	sink.Description
	*batch.Changes
}

// Field returns column i.
func (l Layout) Field(i int) *schema.Field { return &l.Columns.Fields()[i] }

// DeletedMark is what the delete column holds for a deleted row: 1 or, where it is a sign, -1.
func (l Layout) DeletedMark() int8 {
	if l.Field(l.Deleted).Type.Kind == schema.Int {
		return -1
	}

	return 1
}

// Search says which rows to find.
type Search struct {
	// Keys asks for the last row of each of these rows' keys.
	Keys []batch.Rows
	// DeletedAt asks for each key's last delete at each of these source positions.
	DeletedAt []uint64
	// Columns are those whose values are wanted.
	Columns []int
}

// Found answers the two parts of a search.
type Found struct{ Latest, Deletes []Row }

// Row is one that a table holds.
type Row struct {
	// Key is the key's columns in RowBinary, end to end.
	Key               string
	Version, Position uint64
	Deleted           bool
	// Partition is -1 if it is not known.
	Partition int32
	// Values has the wanted columns in RowBinary.
	Values map[int][]byte
}
