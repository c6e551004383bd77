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
	from, to := change.From, outcome(change)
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

// outcome returns the column that a change leads to.
func outcome(change ddl.Change) schema.Field {
	to := lake.StorableField(change.To)
	if change.Kind == ddl.Widen {
		keepNumeric(change.From.Type, &to.Type)
	}

	return to
}

// keepNumeric makes an integer that outgrows 64 bits a decimal, since older files cannot be read as
// the text that an Int128 is stored as. If a value needs the 39th digit, the decimal widens in turn.
func keepNumeric(from schema.Type, to *schema.Type) {
	if familyOf(from) == numbers && (to.Kind == schema.Int || to.Kind == schema.UInt) && to.Size == 16 {
		*to = schema.Type{Kind: schema.Decimal, Precision: 38, Nullable: to.Nullable}
	}

	for i := range min(len(from.Fields), len(to.Fields)) {
		keepNumeric(from.Fields[i].Type, &to.Fields[i].Type)
	}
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

// readableTogether reports whether readers take files of the storable type a, and later ones of b, as one column.
func readableTogether(a, b schema.Type) bool {
	if a.Kind == schema.Float || b.Kind == schema.Float {
		return fitsFloat64(a) && fitsFloat64(b)
	}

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

func fitsFloat64(t schema.Type) bool {
	return t.Kind == schema.Float || (t.Kind == schema.Int || t.Kind == schema.UInt) && t.Size <= 4
}

// Statements implements sink.Table. Files take no statements, so these only describe the changes.
func (dialect) Statements(_ sink.Description, changes []ddl.Change) []string {
	statements := make([]string, len(changes))
	for i, change := range changes {
		statements[i] = change.String()
	}

	return statements
}
