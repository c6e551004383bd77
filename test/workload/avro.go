package workload

import (
	"encoding/binary"
	"math"
	"math/bits"

	"github.com/sinkd/sinkd/internal/command/demo/sample"
	"github.com/sinkd/sinkd/internal/kafka/registry/registrytest"
)

// OrderAvroSchema is the schema that Avro writes with.
const OrderAvroSchema = `{"type":"record","name":"Order","namespace":"shop","fields":[
{"name":"id","type":"long"},
{"name":"customer_id","type":"int"},
{"name":"sku","type":"string"},
{"name":"title","type":"string"},
{"name":"status","type":"string"},
{"name":"country","type":"string"},
{"name":"qty","type":"int"},
{"name":"price","type":{"type":"bytes","logicalType":"decimal","precision":18,"scale":2}},
{"name":"discount","type":"double"},
{"name":"is_gift","type":"boolean"},
{"name":"note","type":["null","string"],"default":null},
{"name":"order_uuid","type":{"type":"string","logicalType":"uuid"}},
{"name":"created_at","type":{"type":"long","logicalType":"timestamp-micros"}},
{"name":"updated_at","type":{"type":"long","logicalType":"timestamp-millis"}},
{"name":"ship_date","type":{"type":"int","logicalType":"date"}},
{"name":"tags","type":{"type":"array","items":"string"}},
{"name":"warehouse","type":"int"}]}`

// Avro has the values of Orders, whose ReferenceInsert checks it too. schemaID is a registry's id for OrderAvroSchema.
func Avro(seed uint64, schemaID uint32) Workload {
	return Workload{Name: "avro", Columns: sample.OrderColumns, Append: func(dst []byte, id uint64) []byte {
		o := sample.NewOrder(seed, id)
		dst = appendLongs(registrytest.AppendHeader(dst, schemaID), int64(o.ID), int64(o.CustomerID))
		dst = appendLongs(appendStrings(dst, o.SKU, o.Title, o.Status, o.Country), int64(o.Qty))
		dst = appendStrings(dst, unscaledBytes(o.PriceCents))
		dst = append(binary.LittleEndian.AppendUint64(dst, math.Float64bits(o.Discount)), oneIf(o.IsGift))

		dst = appendLongs(dst, int64(oneIf(o.Note != nil)))
		if o.Note != nil {
			dst = appendStrings(dst, *o.Note)
		}

		dst = appendStrings(dst, o.UUID.String())
		dst = appendLongs(dst, o.CreatedAt.UnixMicro(), o.UpdatedAt.UnixMilli(), o.ShipDate.Unix()/86400)
		if len(o.Tags) > 0 {
			dst = appendStrings(appendLongs(dst, int64(len(o.Tags))), o.Tags...)
		}

		return appendLongs(dst, 0, int64(o.Warehouse))
	}}
}

func appendLongs(dst []byte, values ...int64) []byte {
	for _, v := range values {
		dst = binary.AppendVarint(dst, v)
	}

	return dst
}

func appendStrings(dst []byte, values ...string) []byte {
	for _, v := range values {
		dst = append(appendLongs(dst, int64(len(v))), v...)
	}

	return dst
}

// unscaledBytes returns the shortest big-endian two's complement of a number that is not negative.
func unscaledBytes(v int64) string {
	return string(binary.BigEndian.AppendUint64(nil, uint64(v))[7-bits.Len64(uint64(v))/8:])
}

func oneIf(condition bool) byte {
	if condition {
		return 1
	}

	return 0
}
