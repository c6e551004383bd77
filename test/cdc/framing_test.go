package cdc

import (
	"encoding/binary"
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sinkd/sinkd/internal/kafka/registry"
	"github.com/sinkd/sinkd/internal/kafka/registry/registrytest"
)

func TestKeysAndValuesAreReadInEveryFraming(t *testing.T) {
	r := newRig(t, 0, "format: avro")
	schemas := registrytest.Start(t)
	r.top = fmt.Sprintf("schema_registry: {url: %q}", schemas.URL)

	ids := map[string]uint32{
		"key":   schemas.Register("key", registry.Avro, `{"type":"record","name":"Key","fields":[{"name":"id","type":"int"}]}`),
		"value": schemas.Register("value", registry.Avro, avroEnvelope),
	}

	globalID := func(part string) []byte { return binary.BigEndian.AppendUint64(nil, registrytest.GlobalID(ids[part])) }
	framings := map[string]func(record *kgo.Record, part, body string) []byte{
		"guid": func(record *kgo.Record, part, body string) []byte {
			guid := registrytest.GUID(ids[part])
			record.Headers = append(record.Headers, kgo.RecordHeader{Key: "__" + part + "_schema_id", Value: append([]byte{1}, guid[:]...)})

			return []byte(body)
		},
		"global_id": func(record *kgo.Record, part, body string) []byte {
			record.Headers = append(record.Headers, kgo.RecordHeader{Key: "apicurio." + part + ".globalId", Value: globalID(part)})
			return []byte(body)
		},
		"long_prefix": func(_ *kgo.Record, part, body string) []byte {
			return []byte("\x00" + string(globalID(part)) + body)
		},
	}

	for table, frame := range framings {
		r.kafka.CreateTopic("shop.db."+table, 1)

		// Two inserts, and a delete that has only its key.
		for _, e := range [][2]string{
			{"\x00", "\x00\x02\x00\x08zero\x00\x00\x02c"}, {"\x02", "\x00\x02\x02\x06one\x00\x00\x02c"}, {"\x00", "\x00\x00\x00\x02d"},
		} {
			record := &kgo.Record{Topic: "shop.db." + table}
			record.Key = frame(record, "key", e[0])
			record.Value = frame(record, "value", e[1])
			r.kafka.ProduceRecords(record)
		}
	}

	r.run(0)

	for table := range framings {
		r.expect("SELECT id, body FROM "+table+" FINAL", "1|one")
	}
}
