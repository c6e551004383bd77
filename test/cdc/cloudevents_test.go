package cdc

import (
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"testing"

	"github.com/sinkd/sinkd/internal/kafka/registry"
	"github.com/sinkd/sinkd/internal/kafka/registry/registrytest"
)

// cloudEvent wraps data as Debezium's converter does. With no op it has none of Debezium's attributes.
func cloudEvent(op string, at int, data string) string {
	attributes := ""
	if op != "" {
		attributes = fmt.Sprintf(`"iodebeziumop":%q,"iodebeziumconnector":"postgresql","iodebeziumtsms":"%d","iodebeziumlsn":"%d",`, op, sourceTime, at)
	}

	return fmt.Sprintf(`{"id":"name:shop;lsn:%d","source":"/debezium/postgresql/shop","specversion":"1.0",`+
		`"type":"io.debezium.connector.postgresql.DataChangeEvent",%s"data":%s}`, at, attributes, data)
}

func TestCloudEventsAreMirrored(t *testing.T) {
	r := newRig(t, 0)

	const row = `{"type":"struct","optional":true,"fields":[{"type":"int32","optional":false,"field":"id"},` +
		`{"type":"string","optional":true,"field":"body"},{"type":"int32","optional":true,"name":"io.debezium.time.Date","field":"day"}],"field":`

	for at, e := range []event{
		change("r", 0, `{"id":9,"body":"gone","day":0}`), {op: "t"}, change("c", 0, `{"id":1,"body":"one","day":1}`),
		change("c", 0, `{"id":2,"body":"two","day":2}`), change("u", 0, `{"id":1,"body":"`+placeholder+`","day":365}`), change("d", 0, `{"id":2}`),
	} {
		data := fmt.Sprintf(`{"before":%s,"after":%s}`, orNull(e.before), orNull(e.after))
		typed := `{"schema":{"type":"struct","optional":false,"fields":[` + row + `"before"},` + row + `"after"}]},"payload":` + data + `}`

		r.sendText("shop.db.bare", e.key, cloudEvent(e.op, at+1, data))
		r.sendText("shop.db.typed", e.key, cloudEvent(e.op, at+1, typed))
		r.sendText("shop.db.plain", e.key, cloudEvent("", at+1, data))
	}

	// A table of somebody else's CloudEvents, flattened, holds rows like any other.
	r.sendText("shop.db.inbox", `{"id":"e1"}`, `{"id":"e1","specversion":"1.0","type":"order.paid","data":"x"}`)
	r.run(0)

	r.expect("SELECT id, body, day, _source_position, toString(_source_time) FROM bare FINAL", "1|one|365|5|2026-01-01 00:00:00.000")
	r.expect("SELECT id, body, day FROM typed FINAL", "1|one|1971-01-01")
	r.expect("SELECT id, body, day FROM plain FINAL", "1|one|365")
	r.expect("SELECT id, data FROM inbox FINAL", "e1|x")
	r.expectVerdict(0)
}

func TestCloudEventsWithAvroDataAreMirrored(t *testing.T) {
	r := newRig(t, 0, "format: avro")
	schemas := registrytest.Start(t)
	r.top = fmt.Sprintf("schema_registry: {url: %q}", schemas.URL)

	dataID := schemas.Register("data", registry.Avro, `{"type":"record","name":"Data","fields":[
		{"name":"before","type":["null",{"type":"record","name":"Value","fields":[{"name":"id","type":"int"},{"name":"body","type":"string"}]}]},
		{"name":"after","type":["null","Value"]}]}`)

	eventID := schemas.Register("value", registry.Avro, `{"type":"record","name":"Envelope","fields":[{"name":"id","type":"string"},
		{"name":"specversion","type":"string"},{"name":"iodebeziumop","type":"string"},{"name":"data","type":"bytes"}]}`)

	for at, e := range [][3]string{{"c", "1", "\x00\x02\x02\x06one"}, {"c", "2", "\x00\x02\x04\x06two"}, {"d", "1", "\x00\x00"}} {
		data := append(registrytest.AppendHeader(nil, dataID), e[2]...)

		inAvro := registrytest.AppendHeader(nil, eventID)
		for _, field := range []string{fmt.Sprint(at), "1.0", e[0], string(data)} {
			inAvro = append(binary.AppendVarint(inAvro, int64(len(field))), field...)
		}

		key := `{"id":` + e[1] + `}`
		r.sendText("shop.db.in_avro", key, string(inAvro))
		r.sendText("shop.db.in_json", key, cloudEvent(e[0], at+1, `"`+base64.StdEncoding.EncodeToString(data)+`"`))
	}

	r.run(0)
	r.expect("SELECT id, body FROM in_avro FINAL", "2|two")
	r.expect("SELECT id, body FROM in_json FINAL", "2|two")
}
