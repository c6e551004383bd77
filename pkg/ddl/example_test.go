package ddl_test

import (
	"fmt"

	"github.com/sinkd/sinkd/pkg/ddl"
	"github.com/sinkd/sinkd/pkg/schema"
)

// permissive is the dialect of a destination that stores every type and allows every change.
type permissive struct{}

func (permissive) Storable(t schema.Type) schema.Type { return t }
func (permissive) Allows(ddl.Change) error            { return nil }

// A record has a wider id than the table, and a field that the table lacks.
func ExampleDiff() {
	columns := []schema.Field{{Name: "id", Type: schema.Type{Kind: schema.Int, Size: 4}}}
	record := []schema.Field{
		{Name: "id", Type: schema.Type{Kind: schema.Int, Size: 8}},
		{Name: "note", Type: schema.Type{Kind: schema.String, Nullable: true}},
	}

	growth := func(schema.Field) ddl.Growth { return ddl.AnyGrowth }
	changes := ddl.Diff(columns, record, growth, permissive{})

	for _, change := range changes {
		fmt.Println(change)
	}

	columns = ddl.Apply(columns, changes)
	fmt.Println("changes left:", len(ddl.Diff(columns, record, growth, permissive{})))

	// Output:
	// widen id from Int32 to Int64
	// add note Nullable(String)
	// changes left: 0
}
