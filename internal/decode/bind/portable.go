package bind

import (
	"slices"

	"github.com/sinkd/sinkd/internal/lake"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/ddl"
	"github.com/sinkd/sinkd/pkg/schema"
)

// keepRanges returns growth, but without ddl.Range for the columns that a portable table cannot widen that far.
// Such a column goes on taking the values that fit it, where the change would refuse every record of the schema.
func (t *Target) keepRanges(columns, wanted []schema.Field, growth func(schema.Field) ddl.Growth) func(schema.Field) ddl.Growth {
	if !t.Portable {
		return growth
	}

	var fixed []string
	for _, change := range ddl.Diff(columns, wanted, growth, t.dialect) {
		if change.Kind == ddl.Widen && t.dialect.Allows(change) != nil {
			fixed = append(fixed, change.From.Name)
		}
	}

	return func(column schema.Field) ddl.Growth {
		if slices.Contains(fixed, column.Name) {
			return growth(column) &^ ddl.Range
		}

		return growth(column)
	}
}

// checkPortableNames refuses changes that would give a portable table's columns two names that its readers take for one.
func (t *Target) checkPortableNames(columns []schema.Field, changes ...ddl.Change) error {
	if !t.Portable {
		return nil
	}

	clash := lake.NameClash(ddl.Apply(columns, changes))
	if clash == nil || lake.NameClash(columns) != nil {
		return nil
	}

	return &batch.ValueError{Column: clash.Second, Reason: clash.Error()}
}
