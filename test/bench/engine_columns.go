package main

import (
	"strings"
)

// engineProtoSchema has the wire format of the Protobuf workload, without the imports that the engine cannot resolve.
const engineProtoSchema = `syntax = "proto3";
message Price { bytes value = 1; }
message Instant { int64 seconds = 1; int32 nanos = 2; }
message Day { int32 year = 1; int32 month = 2; int32 day = 3; }
message Order {
  uint64 id = 1; uint32 customer_id = 2; string sku = 3; string title = 4; string status = 5; string country = 6;
  int32 qty = 7; Price price = 8; double discount = 9; bool is_gift = 10; optional string note = 11; string order_uuid = 12;
  Instant created_at = 13; Instant updated_at = 14; Day ship_date = 15; repeated string tags = 16; int32 warehouse = 17;
}`

// engineColumns returns the engine's columns and what its view selects. The
// engine knows no well-known Protobuf types, so the view converts their parts.
func (s *stream) engineColumns() (columns, selected string) {
	if s.Name == "avro" {
		// The engine reads a decimal only into a column of its own scale.
		return strings.Replace(s.Columns, "Decimal(18,4)", "Decimal(18,2)", 1), "*"
	}

	if s.Name != "protobuf" {
		return s.Columns, "*"
	}

	return strings.NewReplacer(
			"price Decimal(18,4)", "price_value String",
			"created_at DateTime64(6)", "created_at_seconds Int64, created_at_nanos Int32",
			"updated_at DateTime64(3)", "updated_at_seconds Int64, updated_at_nanos Int32",
			"ship_date Date", "ship_date_year Int32, ship_date_month Int32, ship_date_day Int32",
		).Replace(s.Columns),
		`id, customer_id, sku, title, status, country, qty, discount, is_gift, note, order_uuid, tags, warehouse,
		toDecimal64(reinterpretAsInt64(reverse(price_value)), 4) / 100 AS price,
		fromUnixTimestamp64Micro(created_at_seconds * 1000000 + intDiv(created_at_nanos, 1000)) AS created_at,
		fromUnixTimestamp64Milli(updated_at_seconds * 1000 + intDiv(updated_at_nanos, 1000000)) AS updated_at,
		makeDate(ship_date_year, ship_date_month, ship_date_day) AS ship_date`
}
