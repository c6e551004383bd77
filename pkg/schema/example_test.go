package schema_test

import (
	"fmt"
	"log"

	"github.com/sinkd/sinkd/pkg/schema"
)

func ExampleParseType() {
	prices, err := schema.ParseType("Map(String, Nullable(Decimal(18, 4)))")
	if err != nil {
		log.Fatal(err)
	}

	price := prices.Fields[1].Type
	fmt.Println(price)
	fmt.Println("nullable:", price.Nullable)
	fmt.Println("digits after the point:", price.Scale)
	fmt.Println("bytes a value:", price.Width())

	// Output:
	// Nullable(Decimal(18, 4))
	// nullable: true
	// digits after the point: 4
	// bytes a value: 8
}

// A field is found by its name, by a former name, or by a name that differs only in case.
func ExampleFind() {
	columns := []schema.Field{{Name: "id"}, {Name: "email", Aliases: []string{"mail"}}}

	for _, name := range []string{"email", "mail", "ID", "phone"} {
		fmt.Println(name, schema.Find(columns, name))
	}

	// Output:
	// email 1
	// mail 1
	// ID 0
	// phone -1
}
