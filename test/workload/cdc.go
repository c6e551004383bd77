package workload

import (
	"encoding/base64"
	"fmt"
	"iter"
	"slices"
	"strconv"

	"github.com/sinkd/sinkd/internal/command/demo/sample"
)

const cdcRowFields = `{"type":"int64","optional":false,"field":"id"},{"type":"int32","optional":false,"field":"customer_id"},` +
	`{"type":"string","optional":false,"field":"sku"},{"type":"string","optional":false,"field":"title"},` +
	`{"type":"string","optional":false,"field":"status"},{"type":"string","optional":false,"field":"country"},` +
	`{"type":"int32","optional":false,"field":"qty"},` +
	`{"type":"bytes","optional":false,"name":"org.apache.kafka.connect.data.Decimal","version":1,` +
	`"parameters":{"scale":"2","connect.decimal.precision":"16"},"field":"price"},` +
	`{"type":"double","optional":false,"field":"discount"},{"type":"boolean","optional":false,"field":"is_gift"},` +
	`{"type":"string","optional":true,"field":"note"},` +
	`{"type":"string","optional":false,"name":"io.debezium.data.Uuid","version":1,"field":"order_uuid"},` +
	`{"type":"int64","optional":false,"name":"io.debezium.time.MicroTimestamp","version":1,"field":"created_at"},` +
	`{"type":"int64","optional":false,"name":"io.debezium.time.Timestamp","version":1,"field":"updated_at"},` +
	`{"type":"int32","optional":false,"name":"io.debezium.time.Date","version":1,"field":"ship_date"},` +
	`{"type":"array","items":{"type":"string","optional":true},"optional":false,"field":"tags"},` +
	`{"type":"int32","optional":false,"field":"warehouse"}`

const cdcRow = `{"type":"struct","fields":[` + cdcRowFields + `],"optional":true,"name":"shop.public.orders.Value","field":`

const cdcSchema = `{"type":"struct","fields":[` + cdcRow + `"before"},` + cdcRow + `"after"},{"type":"struct","fields":[` +
	`{"type":"string","optional":false,"field":"version"},{"type":"string","optional":false,"field":"connector"},` +
	`{"type":"string","optional":false,"field":"name"},{"type":"int64","optional":false,"field":"ts_ms"},` +
	`{"type":"string","optional":true,"name":"io.debezium.data.Enum","version":1,` +
	`"parameters":{"allowed":"true,first,first_in_data_collection,last_in_data_collection,last,false,incremental"},"default":"false","field":"snapshot"},` +
	`{"type":"string","optional":false,"field":"db"},{"type":"string","optional":true,"field":"sequence"},` +
	`{"type":"int64","optional":true,"field":"ts_us"},{"type":"int64","optional":true,"field":"ts_ns"},` +
	`{"type":"string","optional":false,"field":"schema"},{"type":"string","optional":false,"field":"table"},` +
	`{"type":"int64","optional":true,"field":"txId"},{"type":"int64","optional":true,"field":"lsn"},{"type":"int64","optional":true,"field":"xmin"}` +
	`],"optional":false,"name":"io.debezium.connector.postgresql.Source","version":1,"field":"source"},` +
	`{"type":"struct","fields":[{"type":"string","optional":false,"field":"id"},{"type":"int64","optional":false,"field":"total_order"},` +
	`{"type":"int64","optional":false,"field":"data_collection_order"}],"optional":true,"name":"event.block","version":1,"field":"transaction"},` +
	`{"type":"string","optional":false,"field":"op"},{"type":"int64","optional":true,"field":"ts_ms"},` +
	`{"type":"int64","optional":true,"field":"ts_us"},{"type":"int64","optional":true,"field":"ts_ns"}` +
	`],"optional":false,"name":"shop.public.orders.Envelope","version":2}`

const cdcKeySchema = `{"type":"struct","fields":[{"type":"int64","optional":false,"field":"id"}],"optional":false,"name":"shop.public.orders.Key"}`

// cdcFields spell an order as Kafka Connect's JSON converter does.
var cdcFields = func() []sample.OrderField {
	spellings := map[string]func([]byte, *sample.Order) []byte{
		"price": func(b []byte, o *sample.Order) []byte {
			return append(base64.StdEncoding.AppendEncode(append(b, '"'), []byte(unscaledBytes(o.PriceCents))), '"')
		},
		"created_at": func(b []byte, o *sample.Order) []byte { return strconv.AppendInt(b, o.CreatedAt.UnixMicro(), 10) },
		"updated_at": func(b []byte, o *sample.Order) []byte { return strconv.AppendInt(b, o.UpdatedAt.UnixMilli(), 10) },
		"ship_date":  func(b []byte, o *sample.Order) []byte { return strconv.AppendInt(b, o.ShipDate.Unix()/86400, 10) },
	}

	fields := slices.Clone(sample.OrderFields[:])
	for i, field := range fields {
		if spell := spellings[field.Name]; spell != nil {
			fields[i].AppendValue = spell
		}
	}

	return fields
}()

// CDC has the values of Orders, whose ReferenceInsert checks it too, as inserts from Debezium's PostgreSQL
// connector with inline schemas. Load it with Keyed, into the table of MirrorDDL.
func CDC(seed uint64) Workload {
	return Workload{
		Name: "cdc", Columns: sample.OrderColumns,
		AppendKey: func(dst []byte, id uint64) []byte {
			return append(strconv.AppendUint(append(dst, `{"schema":`+cdcKeySchema+`,"payload":{"id":`...), id, 10), "}}"...)
		},
		Append: func(dst []byte, id uint64) []byte {
			o := sample.NewOrder(seed, id)
			dst = o.AppendFields(append(dst, `{"schema":`+cdcSchema+`,"payload":{"before":null,"after":`...), cdcFields)
			at, lsn := o.CreatedAt.UnixMicro(), 24_000_000+400*id

			return fmt.Appendf(dst, `,"source":{"version":"3.7.1.Final","connector":"postgresql","name":"shop","ts_ms":%d,"snapshot":"false",`+
				`"db":"shop","sequence":"[\"%d\",\"%d\"]","ts_us":%d,"ts_ns":%d000,"schema":"public","table":"orders","txId":%d,"lsn":%d,"xmin":null},`+
				`"transaction":null,"op":"c","ts_ms":%d,"ts_us":%d,"ts_ns":%d417}}`,
				at/1000, lsn-56, lsn, at, at, 750+id, lsn, at/1000+40, at+40_113, at+40_113)
		},
	}
}

// MirrorDDL creates the workload's table as a mirror. sinkd adds columns to it, so compare only the workload's.
func (w Workload) MirrorDDL(table string) string {
	return "CREATE TABLE " + table + " (" + w.Columns + ", _version UInt64, is_deleted UInt8) ENGINE = ReplacingMergeTree(_version, is_deleted) ORDER BY id"
}

// Keyed yields the keys and values of the records with ids in [from, to). Each is valid until the next.
func (w Workload) Keyed(from, to uint64) iter.Seq2[[]byte, []byte] {
	return func(yield func(key, value []byte) bool) {
		var key, value []byte
		for id := from; id < to; id++ {
			if w.AppendKey != nil {
				key = w.AppendKey(key[:0], id)
			}

			value = w.Append(value[:0], id)
			if !yield(key, value) {
				return
			}
		}
	}
}
