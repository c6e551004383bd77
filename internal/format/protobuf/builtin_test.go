package protobuf

import (
	"testing"

	"github.com/sinkd/sinkd/internal/format/formattest"
)

func TestEveryBuiltInImportCompiles(t *testing.T) {
	for _, name := range []string{
		"type/calendar_period", "type/color", "type/date", "type/datetime", "type/dayofweek", "type/decimal", "type/expr", "type/fraction",
		"type/interval", "type/latlng", "type/localized_text", "type/money", "type/month", "type/phone_number", "type/postal_address",
		"type/quaternion", "type/timeofday", "api/annotations", "api/field_behavior", "rpc/code", "rpc/status",
	} {
		mustCompile(t, `syntax = "proto3"; import "google/`+name+`.proto"; message M {}`)
	}
}

func TestWhatARegistryAcceptsWithNoImportCompiles(t *testing.T) {
	const text = `message M {
		option (confluent.message_meta) = { doc: "an order" };
		int32 small = 1 [(confluent.field_meta) = { params: [{ key: "connect.type", value: "int16" }] }, deprecated = true];
		confluent.type.Decimal price = 2 [(confluent.field_meta) = { params: [{ key: "precision", value: "9" }, { key: "scale", value: "2" }] }];
		string email = 3 [(validate.rules).string.email = true, (.confluent.field_meta).tags = "PII"];
		google.protobuf.Timestamp at = 4;
		.google.type.Date day = 5;
		enum E { option (confluent.enum_meta).doc = "e"; A = 0 [(confluent.enum_value_meta).doc = "a"]; }
	}`

	for _, head := range []string{"", `import "confluent/type/decimal.proto";`, "package io.confluent.demo; option (gogoproto.all) = true;"} {
		shape, _ := mustCompile(t, `syntax = "proto3"; `+head+text)
		formattest.Equal(t, formattest.Columns(shape),
			"small Int32, price Nullable(Decimal(9, 2)), email String, at Nullable(DateTime64(9, 'UTC')), day Nullable(Date32)")
	}
}
