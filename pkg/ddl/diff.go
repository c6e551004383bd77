package ddl

import (
	"slices"

	"github.com/sinkd/sinkd/pkg/schema"
)

// Diff returns the changes after which the columns hold the wanted fields, in
// the order in which to make them. growth says how far each column may widen.
// Nothing is ever dropped.
func Diff(columns, wanted []schema.Field, growth func(column schema.Field) Growth, dialect Dialect) []Change {
	var changes []Change
	for _, want := range wanted {
		i := match(columns, wanted, want)
		if i < 0 {
			i = formerColumn(columns, wanted, want)
			if i >= 0 {
				renamed := columns[i]
				renamed.Aliases = append(slices.Clone(renamed.Aliases), renamed.Name)
				renamed.Name = want.Name
				changes = append(changes, Change{Kind: Rename, From: columns[i], To: renamed})
				columns = Apply(columns, changes[len(changes)-1:])
			}
		}

		if i < 0 {
			if want.Type.Kind != schema.Nothing {
				want.Type = dialect.Storable(want.Type)
				changes = append(changes, Change{Kind: Add, To: want})
			}
		} else if change, ok := fit(columns[i], want.Type, growth(columns[i]), dialect); ok {
			changes = append(changes, change)
		}
	}

	return changes
}

// match finds the column for a field, passing over one that a sibling names exactly.
func match(columns, siblings []schema.Field, want schema.Field) int {
	i := schema.Find(columns, want.Name)
	if i >= 0 && columns[i].Name != want.Name && indexOf(siblings, columns[i].Name) >= 0 {
		return -1
	}

	return i
}

// formerColumn finds the column that has one of the field's former names, and no field of its own.
func formerColumn(columns, siblings []schema.Field, want schema.Field) int {
	for _, alias := range want.Aliases {
		if i := indexOf(columns, alias); i >= 0 && columns[i].Role == "" && indexOf(siblings, alias) < 0 {
			return i
		}
	}

	return -1
}

func fit(column schema.Field, want schema.Type, growth Growth, dialect Dialect) (Change, bool) {
	if column.Computed() || growth == 0 {
		return Change{}, false
	}

	wider, holds := Join(column.Type, want, growth)

	change := Change{Kind: Widen, From: column, To: column}
	if wider.String() != column.Type.String() {
		change.To.Type = dialect.Storable(wider)
	}

	if change.To.Type.String() == column.Type.String() && !holds {
		want.Nullable = want.Nullable || column.Type.Nullable
		change.Kind, change.To.Type = Retype, dialect.Storable(want)
	}

	return change, change.To.Type.String() != column.Type.String()
}
