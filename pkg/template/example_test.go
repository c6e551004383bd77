package template_test

import (
	"fmt"

	"github.com/sinkd/sinkd/pkg/schema"
	"github.com/sinkd/sinkd/pkg/template"
)

// A plan is built once for a table, and again when the table gains a column.
func ExampleMemo() {
	plans := template.NewMemo[string](16)

	planFor := func(columns ...schema.Field) string {
		table := schema.New("shop.orders", columns)

		return plans.Get(template.NewKey(nil, table, "UTC"), func() string {
			fmt.Println("building")
			return fmt.Sprint("a plan for ", len(columns), " columns")
		})
	}

	text := schema.Type{Kind: schema.String}
	id, status, note := schema.Field{Name: "id", Type: text}, schema.Field{Name: "status", Type: text}, schema.Field{Name: "note", Type: text}

	fmt.Println(planFor(id, status))
	fmt.Println(planFor(id, status))
	fmt.Println(planFor(id, status, note))

	// Output:
	// building
	// a plan for 2 columns
	// a plan for 2 columns
	// building
	// a plan for 3 columns
}
