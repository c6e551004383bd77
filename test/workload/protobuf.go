package workload

import (
	"math"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/sinkd/sinkd/internal/command/demo/sample"
	"github.com/sinkd/sinkd/internal/kafka/registry/registrytest"
)

// OrderProtoSchema is the schema that Protobuf writes with.
const OrderProtoSchema = `syntax = "proto3";
package shop;
import "confluent/meta.proto";
import "confluent/type/decimal.proto";
import "google/protobuf/timestamp.proto";
import "google/type/date.proto";
message Order {
  uint64 id = 1;
  uint32 customer_id = 2;
  string sku = 3;
  string title = 4;
  string status = 5;
  string country = 6;
  int32 qty = 7;
  confluent.type.Decimal price = 8 [(confluent.field_meta) = {params: [{key: "precision", value: "18"}, {key: "scale", value: "2"}]}];
  double discount = 9;
  bool is_gift = 10;
  optional string note = 11;
  string order_uuid = 12;
  google.protobuf.Timestamp created_at = 13;
  google.protobuf.Timestamp updated_at = 14;
  google.type.Date ship_date = 15;
  repeated string tags = 16;
  int32 warehouse = 17;
}`

// Protobuf has the values of Orders, whose ReferenceInsert checks it too. schemaID is a registry's id for OrderProtoSchema.
func Protobuf(seed uint64, schemaID uint32) Workload {
	return Workload{Name: "protobuf", Columns: sample.OrderColumns, Append: func(dst []byte, id uint64) []byte {
		o := sample.NewOrder(seed, id)
		m := protoMessage(append(registrytest.AppendHeader(dst, schemaID), 0))
		m = m.number(1, int64(o.ID)).number(2, int64(o.CustomerID)).text(3, o.SKU).text(4, o.Title).text(5, o.Status).text(6, o.Country)

		m = m.number(7, int64(o.Qty)).text(8, string(protoMessage{}.text(1, unscaledBytes(o.PriceCents)).number(3, 2)))
		if o.Discount != 0 {
			m = protowire.AppendFixed64(protowire.AppendTag(m, 9, protowire.Fixed64Type), math.Float64bits(o.Discount))
		}

		m = m.number(10, int64(oneIf(o.IsGift)))
		if o.Note != nil {
			m = m.text(11, *o.Note)
		}

		year, month, day := o.ShipDate.Date()
		m = m.text(12, o.UUID.String()).timestamp(13, o.CreatedAt).timestamp(14, o.UpdatedAt)

		m = m.text(15, string(protoMessage{}.number(1, int64(year)).number(2, int64(month)).number(3, int64(day))))
		for _, tag := range o.Tags {
			m = m.text(16, tag)
		}

		return m.number(17, int64(o.Warehouse))
	}}
}

type protoMessage []byte

// number leaves a zero out, as proto3 does.
func (m protoMessage) number(field protowire.Number, v int64) protoMessage {
	if v == 0 {
		return m
	}

	return protowire.AppendVarint(protowire.AppendTag(m, field, protowire.VarintType), uint64(v))
}

func (m protoMessage) text(field protowire.Number, v string) protoMessage {
	return protowire.AppendString(protowire.AppendTag(m, field, protowire.BytesType), v)
}

func (m protoMessage) timestamp(field protowire.Number, t time.Time) protoMessage {
	return m.text(field, string(protoMessage{}.number(1, t.Unix()).number(2, int64(t.Nanosecond()))))
}
