package format_test

import (
	"encoding/binary"
	"testing"

	"github.com/sinkd/sinkd/internal/format"
	"github.com/sinkd/sinkd/internal/format/avro"
	"github.com/sinkd/sinkd/internal/format/connect"
	"github.com/sinkd/sinkd/internal/format/formattest"
	"github.com/sinkd/sinkd/internal/format/protobuf"
	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/internal/kafka/registry"
	"github.com/sinkd/sinkd/internal/kafka/registry/registrytest"
)

type framing struct {
	name    string
	message string
	headers []string // names and values in turn
	isKey   bool
	want    string
}

// checkFramings opens each framing after each other with one reader, which must not take one for the last.
func checkFramings(t *testing.T, f format.Format, framings []framing) {
	reader := f.NewReader()

	check := func(c framing) {
		var headers []records.Header
		for i := 0; i < len(c.headers); i += 2 {
			headers = append(headers, records.Header{Name: []byte(c.headers[i]), Value: []byte(c.headers[i+1])})
		}

		record := new(records.Record).WithHeaders(headers)
		message, from := []byte(c.message), &format.Origin{Topic: "t", Record: &record, IsKey: c.isKey}

		shape, body, err := reader.Open(t.Context(), message, from)
		if err != nil {
			t.Fatalf("%s: %v", c.name, err)
		}

		if got, err := formattest.Text(shape.NewWalker(), body); got != c.want {
			t.Errorf("%s: got %s, %v; want %s", c.name, got, err, c.want)
		}

		if n := testing.AllocsPerRun(2, func() { _, _, _ = reader.Open(t.Context(), message, from) }); n != 0 {
			t.Errorf("%s: %v allocations", c.name, n)
		}
	}

	for _, first := range framings {
		for _, second := range framings {
			check(first)
			check(second)
		}
	}
}

func short(id uint32) string { return string(registrytest.AppendHeader(nil, id)) }
func long(id uint64) string  { return string(binary.BigEndian.AppendUint64(nil, id)) }

func guid(id uint32) string {
	g := registrytest.GUID(id)
	return "\x01" + string(g[:])
}

func TestAvroIsReadInEveryFraming(t *testing.T) {
	server := registrytest.Start(t)
	one := server.Register("one", registry.Avro, `{"type":"record","name":"A","fields":[{"name":"a","type":"int"}]}`)
	six := server.Register("six", registry.Avro, `{"type":"record","name":"B","fields":[{"name":"b","type":{"type":"fixed","name":"F","size":5}},
		{"name":"c","type":"int"}]}`)

	// The bare body starts just as the other schema's framing does.
	const a, b = `{"a":7}`, `{"b":"AAAAAAE=","c":7}`

	bare := short(one) + "\x0e"

	checkFramings(t, avro.New(server.Client(t), 64), []framing{
		{name: "Confluent's prefix", message: bare, want: a},
		{name: "other headers", message: bare, headers: []string{"trace", "x", "__key_schema_id", guid(six)}, want: a},
		{name: "a false header", message: bare, headers: []string{"__value_schema_id", "x"}, want: a},
		{name: "GUID", message: bare, headers: []string{"__value_schema_id", guid(six)}, want: b},
		{name: "the last GUID", message: "\x0e", headers: []string{"__value_schema_id", guid(six), "__value_schema_id", guid(one)}, want: a},
		{name: "a key's GUID", message: "\x0e", headers: []string{"__key_schema_id", guid(one), "__value_schema_id", guid(six)}, isKey: true, want: a},
		{name: "id in a header", message: bare, headers: []string{"__value_schema_id", short(six)}, want: b},
		{name: "8 bytes", message: "\x00" + long(registrytest.GlobalID(one)) + "\x0e", want: a},
		{name: "global id", message: bare, headers: []string{"apicurio.value.globalId", long(registrytest.GlobalID(six))}, want: b},
		{name: "a key's content id", message: "\x0e", headers: []string{"apicurio.key.contentId", long(uint64(one))}, isKey: true, want: a},
	})
}

func TestProtobufIsReadInEveryFraming(t *testing.T) {
	server := registrytest.Start(t)
	id := server.Register("p", registry.Protobuf, `syntax = "proto3"; package p; message A { int32 a = 1; } message Bee { int32 b = 1; }`)
	global := long(registrytest.GlobalID(id))

	const body, name, a, b = "\x08\x07", "\x05\x0a\x03Bee", `{"a":7}`, `{"b":7}`

	checkFramings(t, protobuf.New(server.Client(t), "", 64), []framing{
		{name: "indexes", message: short(id) + "\x02\x02" + body, want: b},
		{name: "a name", message: short(id) + name + body, want: b},
		{name: "GUID", message: body, headers: []string{"__value_schema_id", guid(id)}, want: a},
		{name: "GUID and indexes", message: body, headers: []string{"__value_schema_id", guid(id) + "\x02\x02"}, want: b},
		{name: "a stale header", message: short(id) + "\x00" + body, headers: []string{"__value_schema_id", guid(99)}, want: a},
		{name: "8 bytes", message: "\x00" + global + body, want: a},
		{name: "8 bytes and a name", message: "\x00" + global + name + body, want: b},
		{name: "8 bytes and indexes", message: "\x00" + global + "\x02\x02" + body, want: b},
		{name: "global id", message: name + body, headers: []string{"apicurio.value.globalId", global}, want: b},
		{name: "name in a header", message: body, headers: []string{"apicurio.value.globalId", global, "apicurio.protobuf.type", "Bee"}, want: b},
	})
}

func TestJSONIsReadInEveryFraming(t *testing.T) {
	const body = `{"a":7}`

	checkFramings(t, connect.New(64), []framing{
		{name: "4 bytes", message: short(1) + body, want: body},
		{name: "8 bytes", message: "\x00" + long(1) + body, want: body},
		{name: "GUID", message: body, headers: []string{"__value_schema_id", guid(1)}, want: body},
	})
}

func TestFramingsThatAreNotReadAreNamed(t *testing.T) {
	client := registrytest.Start(t).Client(t)

	for _, f := range []format.Format{avro.New(client, 64), protobuf.New(client, "", 64), connect.New(64)} {
		for _, compression := range []string{"\x00", "\x05"} {
			_, _, err := f.NewReader().Open(t.Context(), []byte("\x03"+compression+guid(1)[1:]+"{}"), formattest.Nowhere)
			formattest.WantError(t, err, "AWS Glue")
		}
	}

	_, _, err := avro.New(client, 64).NewReader().Open(t.Context(), []byte("\xc3\x01"+long(1)), formattest.Nowhere)
	formattest.WantError(t, err, "single-object")
}

func TestOneIDInTwoContextsGivesTwoShapes(t *testing.T) {
	server := registrytest.Start(t)
	for subject, field := range map[string]string{"plain-value": "a", ":.eu:orders-value": "b"} {
		server.Register(subject, registry.Avro, `{"type":"record","name":"R","fields":[{"name":"`+field+`","type":"int"}]}`)
	}

	reader := avro.New(server.Client(t), 64).NewReader()
	open := func(topic string) format.Shape {
		shape, _, err := reader.Open(t.Context(), []byte(short(1)+"\x0e"), &format.Origin{Topic: topic})
		if err != nil {
			t.Fatal(err)
		}

		return shape
	}

	formattest.Equal(t, formattest.Columns(open("plain")), "a Int32")
	formattest.Equal(t, formattest.Columns(open("orders")), "b Int32")

	if open("plain") != open("other") {
		t.Error("a schema that two topics share was compiled twice")
	}
}
