package parquet

import (
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/sinkd/sinkd/internal/lake"
	"github.com/sinkd/sinkd/internal/lake/pqfile"
	"github.com/sinkd/sinkd/pkg/ddl"
	"github.com/sinkd/sinkd/pkg/schema"
	"github.com/sinkd/sinkd/pkg/sink"
)

// dialect allows the changes after which old and new files can still be read as one table.
type dialect struct{}

// Storable implements ddl.Dialect.
func (dialect) Storable(t schema.Type) schema.Type { return lake.Storable(t) }

// Allows implements ddl.Dialect.
func (dialect) Allows(change ddl.Change) error {
	from, to := change.From, lake.StorableField(change.To)
	switch {
	case change.Kind != ddl.Add && from.Role != "" && (change.Kind == ddl.Drop || to.Name != from.Name):
		return fmt.Errorf("column %s is sinkd's own, and the table's files already have it; take the record's field under another name with schema.fields", from.Name)
	case change.Kind == ddl.Drop:
		return nil
	case change.Kind == ddl.Retype || change.Kind != ddl.Add && !readableTogether(lake.Storable(from.Type), to.Type):
		return fmt.Errorf("files that have column %s as %s could not be read together with files that have it as %s; "+
			"take the field under a new name with schema.fields, or write to a new parquet.url", from.Name, from.Type, to.Type)
	}
	if err := checkField(to, pqfile.MaxDepth); err != nil {
		return fmt.Errorf("column %q: %w; leave it out with schema.exclude", to.Name, err)
	}
	return nil
}

func checkField(f schema.Field, depth int) error {
	switch {
	case depth == 0:
		return fmt.Errorf("it nests more than %d levels deep", pqfile.MaxDepth)
	case !utf8.ValidString(f.Name) || slices.ContainsFunc(f.Type.Labels, func(l schema.Label) bool { return !utf8.ValidString(l.Name) }):
		return errors.New("names in Parquet must be valid UTF-8")
	}
	for _, part := range f.Type.Fields {
		if err := checkField(part, depth-1); err != nil {
			return err
		}
	}
	return nil
}

// A family is the types that readers reconcile with one another.
type family uint8

const (
	ownFamily family = iota
	numbers
	texts
	dates
	instants
)

func familyOf(t schema.Type) family {
	switch {
	case lake.StoredAsText(t) || t.Kind == schema.String && t.Content != schema.Binary:
		return texts
	case t.Kind == schema.Int || t.Kind == schema.UInt || t.Kind == schema.Decimal || t.Kind == schema.Float:
		return numbers
	case t.Kind == schema.Date || t.Kind == schema.Date32:
		return dates
	case t.Kind == schema.DateTime || t.Kind == schema.DateTime64:
		return instants
	default:
		return ownFamily
	}
}

// readableTogether reports whether DuckDB, pyarrow and ClickHouse read files of both storable types as one column.
func readableTogether(a, b schema.Type) bool {
	if family := familyOf(a); family != ownFamily || familyOf(b) != ownFamily {
		return family == familyOf(b)
	}
	if a.Kind != b.Kind || a.Size != b.Size {
		return false
	}
	for i, part := range a.Fields {
		if part.Name != "" {
			i = slices.IndexFunc(b.Fields, func(f schema.Field) bool { return f.Name == part.Name })
		}
		if i < 0 || i >= len(b.Fields) || b.Fields[i].Name != part.Name || !readableTogether(part.Type, b.Fields[i].Type) {
			return false
		}
	}
	return true
}

// Statements implements sink.Table. Files take no statements, so these only describe the changes.
func (dialect) Statements(_ sink.Description, changes []ddl.Change) []string {
	statements := make([]string, len(changes))
	for i, change := range changes {
		statements[i] = change.String()
	}
	return statements
}
