package iceberg

import (
	"context"
	"errors"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/sinkd/sinkd/internal/lake"
	"github.com/sinkd/sinkd/pkg/sink"
)

// A catalog knows each table's current metadata, and replaces it atomically.
type catalog interface {
	// load returns errNoTable if there is none.
	load(ctx context.Context, t *Table) (table.Metadata, error)
	// create makes the namespace too. It returns errConflict if the table exists.
	create(ctx context.Context, t *Table, schema *ice.Schema, spec ice.PartitionSpec, properties ice.Properties) error
	// commit returns errConflict if the table has moved on, and the caller should load it again. No error proves that it had no effect.
	commit(ctx context.Context, t *Table, requirements []table.Requirement, updates []table.Update) error
	// list returns the names of a namespace's tables, and none if it does not exist.
	list(ctx context.Context, namespace []string) ([]string, error)
	close() error
}

var (
	errNoTable  = errors.New("the table does not exist")
	errConflict = errors.New("another writer changed the table first")
)

func blocked(reason string, cause error, remedy string) error {
	return &sink.BlockedError{Reason: reason, Err: cause, Remedy: remedy}
}

func classify(err error) error { return lake.Classify(err, "the table's location") }
