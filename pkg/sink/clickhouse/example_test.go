package clickhouse_test

import (
	"fmt"
	"log"

	"github.com/sinkd/sinkd/pkg/ddl"
	"github.com/sinkd/sinkd/pkg/schema"
	"github.com/sinkd/sinkd/pkg/sink"
	"github.com/sinkd/sinkd/pkg/sink/clickhouse"
)

// Neither Open nor Statements contacts the server, so a table's DDL can be shown before it is run.
// The example of package sink shows how rows are delivered, which is the same for every sink.
func ExampleOpen() {
	server, err := clickhouse.Open(clickhouse.Options{DSN: "clickhouse://default@localhost:9000/shop", OrderBy: []string{"id"}})
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()

	missing := sink.Description{Columns: schema.New("shop.orders", nil)}

	changes := []ddl.Change{
		{Kind: ddl.Add, To: schema.Field{Name: "id", Type: schema.Type{Kind: schema.Int, Size: 8}}},
		{Kind: ddl.Add, To: schema.Field{Name: "note", Type: schema.Type{Kind: schema.String, Nullable: true}}},
	}

	for _, statement := range server.Table("", "orders").Statements(missing, changes) {
		fmt.Println(statement)
	}

	// Output:
	// CREATE TABLE IF NOT EXISTS `shop`.`orders` (
	//   `id` Int64,
	//   `note` Nullable(String)
	// )
	// ENGINE = MergeTree
	// ORDER BY (`id`)
	// SETTINGS allow_nullable_key = 1, non_replicated_deduplication_window = 1000
	// COMMENT 'Created by sinkd [sinkd:1]'
}
