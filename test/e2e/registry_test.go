package e2e

import (
	"encoding/binary"
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sinkd/sinkd/internal/kafka/registry"
	"github.com/sinkd/sinkd/internal/kafka/registry/registrytest"
)

func (r formatRig) produceWithHeader(name string, header []byte, value string) {
	r.kafka.ProduceRecords(&kgo.Record{Topic: r.topic, Value: []byte(value), Headers: []kgo.RecordHeader{{Key: name, Value: header}}})
}

func TestEveryFramingIsStoredThroughARegistryThatLags(t *testing.T) {
	r := newFormatRig(t)
	r.top = fmt.Sprintf("schema_registry: {url: %q, headers: {X-Tenant: shop}}", r.schemas.URL)

	id := r.schemas.Register("other-value", registry.Avro, `{"type":"record","name":"R","fields":[{"name":"id","type":"int"}]}`)
	inContext := r.schemas.Register(":.eu:"+r.topic+"-value", registry.Avro,
		`{"type":"record","name":"R","fields":[{"name":"region","type":"string"},{"name":"id","type":"int"}]}`)

	guid := registrytest.GUID(id)
	global := binary.BigEndian.AppendUint64(nil, registrytest.GlobalID(id))

	r.produce(0, string(registrytest.AppendHeader(nil, inContext))+"\x04eu\x02")
	r.produceWithHeader("__value_schema_id", append([]byte{1}, guid[:]...), "\x04")
	r.produceWithHeader("apicurio.value.globalId", global, "\x06")
	r.produce(0, "\x00"+string(global)+"\x08", "\x03\x00"+string(guid[:])+"\x0a")

	var requests atomic.Int32
	r.schemas.Intercept(func(w http.ResponseWriter, request *http.Request) bool {
		switch {
		case request.Header.Get("X-Tenant") != "shop":
			w.WriteHeader(http.StatusForbidden)
		case requests.Add(1) <= 7:
			registrytest.NoSuchSchema(w)
		default:
			return false
		}

		return true
	})

	r.runOnce(0, "format: avro", r.deadLetterKey())
	r.expect("SELECT id, region FROM t ORDER BY id", "1|eu", "2|", "3|", "4|")
	r.expectReasons("AWS Glue")
}

func TestProtobufFromConnectsConverterIsStored(t *testing.T) {
	r := newFormatRig(t)
	id := r.schemas.Register("value", registry.Protobuf, `syntax = "proto3"; import "google/type/postal_address.proto";
		message Value {
			int32 id = 1 [(confluent.field_meta) = { params: [{ key: "connect.type", value: "int16" }] }];
			google.type.PostalAddress address = 2;
		}`)

	r.produce(0, string(registrytest.AppendHeader(nil, id))+"\x00"+"\x08\x07\x12\x04\x12\x02NO")
	r.runOnce(0, "format: protobuf")
	r.expect("SELECT id, address.region_code FROM t", "7|NO")
}
