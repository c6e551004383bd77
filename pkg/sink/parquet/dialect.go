package parquet

import (
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/sinkd/sinkd/internal/lake"
	"github.com/sinkd/sinkd/pkg/ddl"
	"github.com/sinkd/sinkd/pkg/schema"
	"github.com/sinkd/sinkd/pkg/sink"
)

// dialect allows the changes after which old and new files can still be read as one table.
type dialect struct {
	// portable is the folder's form. It follows the options until the folder is found to exist.
	portable atomic.Bool
}

// Storable implements ddl.Dialect.
func (d *dialect) Storable(t schema.Type) schema.Type {
	if d.portable.Load() {
		return lake.Portable(t)
	}

	return lake.Storable(t)
}

// Allows implements ddl.Dialect.
func (d *dialect) Allows(change ddl.Change) error {
	from, to := change.From, d.outcome(change)
	switch {
	case change.Kind != ddl.Add && from.Role != "" && (change.Kind == ddl.Drop || to.Name != from.Name):
		return fmt.Errorf("column %s is sinkd's own, and the table's files already have it; "+
			"take the record's field under another name with schema.fields", from.Name)
	case change.Kind == ddl.Drop:
		return nil
	case change.Kind == ddl.Retype || change.Kind != ddl.Add && !d.readableTogether(d.Storable(from.Type), to.Type):
		return fmt.Errorf("files that have column %s as %s could not be read together with files that have it as %s; "+
			"write to a new parquet.url, or %s", from.Name, from.Type, to.Type, lake.NewColumnRemedy)
	}

	return lake.CheckColumn(to, d.portable.Load())
}

// outcome returns the column that a change leads to.
func (d *dialect) outcome(change ddl.Change) schema.Field {
	to := lake.StorableField(change.To)
	to.Type = d.Storable(to.Type)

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
func (d *dialect) readableTogether(a, b schema.Type) bool {
	if d.portable.Load() && len(a.Fields) == 0 {
		return a.String() == b.String() && a.Content == b.Content
	}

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

		if i < 0 || i >= len(b.Fields) || b.Fields[i].Name != part.Name || !d.readableTogether(part.Type, b.Fields[i].Type) {
			return false
		}
	}

	return true
}

func fitsFloat64(t schema.Type) bool {
	return t.Kind == schema.Float || (t.Kind == schema.Int || t.Kind == schema.UInt) && t.Size <= 4
}

// Statements implements sink.Table. Files take no statements, so these only describe the changes.
func (*dialect) Statements(_ sink.Description, changes []ddl.Change) []string {
	statements := make([]string, len(changes))
	for i, change := range changes {
		statements[i] = change.String()
	}

	return statements
}

// portabilityWarnings names the columns that some engine would refuse, each with its remedy.
func (d *dialect) portabilityWarnings(columns []schema.Field) []string {
	if d.portable.Load() {
		return nil
	}

	findings := lake.Unportable(columns)
	for i := range findings {
		findings[i] += "; if you use that engine, write to a new parquet.url with types: portable"
	}

	return findings
}
