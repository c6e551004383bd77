package feature

import (
	"context"
	"time"

	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/schema"
	"github.com/sinkd/sinkd/pkg/sink"
)

// A table that can be read back is a RowScanner or a DigestScanner.

// RowScanner is a table that gives its values.
type RowScanner interface {
	// ScanRows lends visit all rows, in batches that were built for the columns. Only the wanted columns are filled.
	ScanRows(ctx context.Context, columns *schema.Schema, wanted func(column int) bool, visit func(*batch.Batch) error) error
}

// DigestScanner is a table whose server makes the cells, so that no large value crosses the network.
type DigestScanner interface {
	// Inspect says how the table, as last described, keeps rows. It corrects what the columns say of empty values.
	Inspect(ctx context.Context, columns []Column) (Storage, error)
	// ScanDigests lends visit the cells of each row, in no order.
	ScanDigests(ctx context.Context, scan Scan, visit func([]Cell) error) error
	// StoredJSON returns the digests that values of a JSON column have once stored. It leaves out those that would be refused.
	StoredJSON(ctx context.Context, column schema.Type, texts []string) (map[string]uint64, error)
}

// Cell stands for one value of a column. Only a record's cell can be Absent.
type Cell struct {
	Mark batch.Mark
	// Digest is the xxHash64 of a text, the bytes of a value that IsOwnDigest, and the xxHash64 of any other value's RowBinary.
	Digest uint64
}

// IsOwnDigest reports whether a type's values fit in a digest.
func IsOwnDigest(t *schema.Type) bool { return t.Width() > 0 && t.Width() <= 8 }

// Column is one that can be compared.
type Column struct {
	schema.Field
	// Index is its place among all of the table's columns.
	Index int
	// Zero is the digest of the type's empty value.
	Zero uint64
	// Unset is what is stored for a record that gives no value, unless Unpredictable.
	Unset         Cell
	Unpredictable bool
	// IsOverflow is set on the column that schema.overflow names.
	IsOverflow bool
	// CellOfText, if not nil, makes the cells of a String column, in place of the server. Null is no text.
	CellOfText func(text []byte) Cell
}

// Storage is what a table does to the rows that it is given.
type Storage struct {
	// Merging names the table's engine, if that makes rows which are no record's.
	Merging string
	// Replaces is set if rows that agree in SortedBy replace each other, and Versioned if a column picks the one that stays.
	Replaces, Versioned bool
	SortedBy            []string
	HasTTL              bool
	// AlteredAt is no earlier than the last change to the columns.
	AlteredAt time.Time
}

// Scan says which rows and columns to read.
type Scan struct {
	Columns []Column
	// Final reads the table as it is once all rows that will be replaced have been.
	Final bool
	// Spans, if not nil, chooses rows by the position columns named here. Topic is empty if the table has none.
	Spans                    []sink.Span
	Topic, Partition, Offset string
}
