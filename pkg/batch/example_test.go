package batch_test

import (
	"errors"
	"fmt"

	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/schema"
)

// A builder stores each value exactly, or refuses it. A refused value takes its whole row with it.
func ExampleBuilder() {
	table := schema.New("people", []schema.Field{
		{Name: "name", Type: schema.Type{Kind: schema.String}},
		{Name: "age", Type: schema.Type{Kind: schema.UInt, Size: 1}},
	})

	builder := batch.NewBuilder(table, batch.Rules{})
	name, age := builder.Column(0), builder.Column(1)

	addRow := func(offset int64, who string, years int64) {
		err := errors.Join(name.Text([]byte(who)), age.Int(years))
		if err == nil {
			err = builder.EndRow(offset, 0)
		}

		if err != nil {
			builder.Rollback()
			fmt.Println("refused:", err)
		}
	}

	addRow(10, "Ada", 36)
	addRow(11, "Methuselah", 969)
	addRow(12, "Grace", 85)

	rows, _ := builder.Seal()
	defer rows.Release()

	for i, offset := range rows.Offsets {
		fmt.Printf("offset %d: %s, %d\n", offset, rows.Columns[0].Bytes(i), rows.Columns[1].Data[i])
	}

	// Output:
	// refused: column age: "969" is out of range for UInt8; give the column a wider type, or set schema.on_out_of_range to clamp
	// offset 10: Ada, 36
	// offset 12: Grace, 85
}
