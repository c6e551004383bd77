package lake

import (
	"fmt"

	"github.com/sinkd/sinkd/pkg/ddl"
	"github.com/sinkd/sinkd/pkg/schema"
	"github.com/sinkd/sinkd/pkg/sink"
)

// IndexOf returns the index of the column that has exactly this name, or -1.
func IndexOf(columns []schema.Field, name string) int {
	for i := range columns {
		if columns[i].Name == name {
			return i
		}
	}

	return -1
}

// Needed reports whether a change between storable types is still to be made.
// It returns sink.ErrStale if another writer has done something else to the column.
func Needed(columns []schema.Field, change ddl.Change) (bool, error) {
	hasName := func(f schema.Field) bool { return IndexOf(columns, f.Name) >= 0 }

	has := func(f schema.Field) bool {
		i := IndexOf(columns, f.Name)
		return i >= 0 && columns[i].Type.String() == f.Type.String()
	}

	var applies, made bool
	switch change.Kind {
	case ddl.Add:
		applies, made = !hasName(change.To), has(change.To)
	case ddl.Drop:
		applies, made = has(change.From), !hasName(change.From)
	case ddl.Rename:
		applies, made = has(change.From) && !hasName(change.To), has(change.To) && !hasName(change.From)
	default:
		applies, made = has(change.From), has(change.To)
	}

	if !applies && !made {
		return false, fmt.Errorf("%s: %w", change, sink.ErrStale)
	}

	return applies, nil
}

// NewColumnRemedy ends the refusal of a change of type. The old name must be excluded, or its column would still get each value.
const NewColumnRemedy = "copy the field to a new name with transform.set, give that the new type in schema.columns, " +
	"and list the old name in schema.exclude"
