package protobuf

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/sinkd/sinkd/internal/format"
	"github.com/sinkd/sinkd/internal/format/formattest"
	"github.com/sinkd/sinkd/internal/kafka/registry"
	"github.com/sinkd/sinkd/internal/kafka/registry/registrytest"
	"github.com/sinkd/sinkd/pkg/batch"
)

const imports = `import "google/protobuf/timestamp.proto"; import "google/protobuf/duration.proto"; import "google/protobuf/wrappers.proto";
import "google/protobuf/struct.proto"; import "google/protobuf/any.proto"; import "google/protobuf/empty.proto"; import "google/protobuf/field_mask.proto";
import "google/type/date.proto"; import "google/type/timeofday.proto"; import "google/type/decimal.proto"; import "google/type/money.proto";
import "confluent/meta.proto"; import "confluent/type/decimal.proto";`

// mustCompile compiles the first message of a file.
func mustCompile(t testing.TB, text string) (*shape, protoreflect.MessageDescriptor) {
	t.Helper()

	file, err := parseRegistered(t.Context(), &registry.Schema{Text: text})
	if err != nil {
		t.Fatal(text, err)
	}

	s, err := compile("test", file.Messages().Get(0), 64)
	if err != nil {
		t.Fatal(text, err)
	}

	return s, file.Messages().Get(0)
}

func messageOf(syntax, fields string) string {
	return fmt.Sprintf("syntax = %q; %s message M { %s } enum E { ZERO = 0; ONE = 1; FAR = -9; }", syntax, imports, fields)
}

func encode(t testing.TB, descriptor protoreflect.MessageDescriptor, text string) []byte {
	t.Helper()

	m := dynamicpb.NewMessage(descriptor)
	if err := prototext.Unmarshal([]byte(text), m); err != nil {
		t.Fatal(text, err)
	}

	body, err := proto.Marshal(m)
	if err != nil {
		t.Fatal(text, err)
	}

	return body
}

const instant = "Nullable(DateTime64(9, 'UTC'))"

var typeCases = []struct{ syntax, fields, value, columns, stored string }{
	{"proto3", "int32 a = 1; optional int32 b = 2; optional string c = 3;", `c: ""`, "a Int32, b Nullable(Int32), c Nullable(String)", "(0,NULL,'')"},
	{"proto3", "uint64 a = 1; fixed32 b = 2; sint64 c = 300;", "a: 18446744073709551615 b: 4294967295 c: -2", "a UInt64, b UInt32, c Int64", "(18446744073709551615,4294967295,-2)"},
	{"proto3", "E a = 1; repeated E b = 2;", "b: [FAR, 7, ONE]", "a LowCardinality(String) DEFAULT 'ZERO', b Array(LowCardinality(String))", "('ZERO',['FAR','7','ONE'])"},
	{"proto3", "oneof o { int32 a = 1; string b = 2; }", "a: 0", "a Nullable(Int32), b Nullable(String)", "(0,NULL)"},
	{"proto3", "map<sint32, E> a = 1; map<bool, string> b = 2;", `a {key: 2} a {key: -1 value: ONE} b {key: true value: "x"}`, "a Map(Int32, LowCardinality(String)), b Map(Bool, String)", "({-1:'ONE',2:'ZERO'},{true:'x'})"},
	{"proto3", "repeated AEntry a = 1; message AEntry { option map_entry = true; string key = 1; int32 value = 2; }", `a {key: "k" value: 1}`, "a Map(String, Int32)", "({'k':1})"},
	{"proto3", "M next = 1; map<string, M> by = 2;", `next {} by {key: "k" value {}}`, "next Nullable(String), by Map(String, String)", `('{"next":null,"by":{}}',{'k':'{"next":null,"by":{}}'})`},
	{"proto3", "google.protobuf.Timestamp a = 1; google.protobuf.Timestamp b = 2;", "a {seconds: -1 nanos: 1}", "a " + instant + ", b " + instant, "('1969-12-31 23:59:59.000000001',NULL)"},
	{"proto3", "repeated google.protobuf.Duration a = 1;", "a {seconds: -1 nanos: -5} a {}", "a Array(Int64)", "([-1000000005,0])"},
	{"proto3", "google.protobuf.Int32Value a = 1; google.protobuf.StringValue b = 2;", "a {}", "a Nullable(Int32), b Nullable(String)", "(0,NULL)"},
	{"proto3", "google.protobuf.Struct a = 1; google.protobuf.Value b = 2;", `a {fields {key: "k" value {list_value {values {number_value: 1.5} values {null_value: NULL_VALUE} values {struct_value {}}}}}} b {bool_value: true}`,
		"a Nullable(String), b Nullable(String)", `('{"k":[1.5,null,{}]}','true')`},
	{"proto3", "google.protobuf.Any a = 1; google.protobuf.Empty b = 2; google.protobuf.FieldMask c = 3;", `a {type_url: "t" value: "v"} b {} c {paths: "p"}`,
		"a Nullable(Tuple(type_url String, value String)), b Nullable(String), c Nullable(Array(String))", "(('t','v'),'{}',['p'])"},
	{"proto3", "google.type.Date a = 1; google.type.TimeOfDay b = 2; google.type.Decimal c = 3;", `a {year: 1955 month: 5 day: 5} b {hours: 1 nanos: 2} c {value: "1.50"}`,
		"a Nullable(Date32), b Nullable(String), c Nullable(String)", "('1955-05-05','01:00:00.000000002','1.50')"},
	{"proto3", `confluent.type.Decimal a = 1 [(confluent.field_meta) = {params: [{key: "scale", value: "3"}, {key: "precision", value: "9"}]}]; confluent.type.Decimal b = 2;`,
		`a {value: "\xfb\x2e" scale: 2} b {value: "\x01" scale: 1}`, "a Nullable(Decimal(9, 3)), b Nullable(String)", "(-12.340,'0.1')"},
	{"proto2", `optional int32 a = 1 [default = -5]; optional string b = 2 [default = "x"]; optional E c = 3 [default = ONE]; optional bool d = 4; required float e = 5;`, "e: 0.1",
		"a Int32 DEFAULT -5, b String DEFAULT 'x', c LowCardinality(String) DEFAULT 'ONE', d Nullable(Bool), e Float32", "(-5,'x','ONE',NULL,0.1)"},
	{"proto2", "optional uint64 a = 1 [default = 18446744073709551615]; repeated group G = 2 { optional int32 x = 1; }", "G {x: 1} G {}",
		"a UInt64 DEFAULT 18446744073709551615, g Array(Tuple(x Nullable(Int32)))", "(18446744073709551615,[(1),(NULL)])"},
}

func TestEveryProtobufTypeIsExact(t *testing.T) {
	for _, c := range typeCases {
		shape, descriptor := mustCompile(t, messageOf(c.syntax, c.fields))
		body := encode(t, descriptor, c.value)
		formattest.WantStored(t, shape, body, c.columns, c.stored)

		if n := formattest.Allocations(t, unframed{shape}, body); n != 0 {
			t.Errorf("%s allocates %v times a record", c.fields, n)
		}
	}
}

func TestProtobufTimesBeyondNanosecondsStayExact(t *testing.T) {
	shape, descriptor := mustCompile(t, messageOf("proto3", "google.protobuf.Timestamp a = 1; google.protobuf.Duration b = 2;"))
	got, _ := formattest.Text(shape.NewWalker(), encode(t, descriptor, "a {seconds: 253402300799 nanos: 1} b {seconds: -315576000000 nanos: -1}"))
	formattest.Equal(t, got, `{"a":"9999-12-31T23:59:59.000000001Z","b":-315576000000000000001}`)
	_, err := formattest.Values(shape, encode(t, descriptor, "a {seconds: 9223372036854775807}"), batch.Rules{})
	formattest.WantError(t, err, "out of range")
}

func TestMessageIndexesAndImports(t *testing.T) {
	server := registrytest.Start(t)
	server.Register("common", registry.Protobuf, `syntax = "proto3"; package common; message Id { int32 n = 1; }`)
	id := server.Register("events", registry.Protobuf, `syntax = "proto3"; package shop; import "a/common.proto";
		message First { common.Id id = 1; }
		message Second { map<string, int32> m = 1; message Inner { bool ok = 1; } }`,
		registry.Reference{Name: "a/common.proto", Subject: "common", Version: 1})

	f := New(server.Client(t), "", 64)
	framed := func(rest string) []byte { return append(registrytest.AppendHeader(nil, id), rest...) }
	first, body := formattest.Open(t, f, framed("\x00\x0a\x02\x08\x05"))
	formattest.WantStored(t, first, body, "id Nullable(Tuple(n Int32))", "((5))")
	formattest.Equal(t, first.Schema().Identity(), "protobuf 2 shop.First")

	if spelledOut, _ := formattest.Open(t, f, framed("\x02\x00")); spelledOut != first {
		t.Error("the two spellings of the first message give two shapes")
	}

	for indexes, name := range map[string]string{"\x02\x02": "shop.Second", "\x04\x02\x00": "shop.Second.Inner", "\x04\x02\x02": "shop.Second.Inner"} {
		shape, _ := formattest.Open(t, f, framed(indexes))
		formattest.Equal(t, format.NameOf(shape), name)
	}

	for indexes, says := range map[string]string{"": "message indexes", "\x01": "message indexes", "\xfe\xff\xff\xff\x0f": "message indexes", "\x04\x02": "message indexes", "\x02\x04": "no message at the indexes [2]"} {
		_, _, err := f.NewReader().Open(t.Context(), framed(indexes), formattest.Nowhere)
		formattest.WantError(t, err, says)
	}

	_, _, err := New(server.Client(t), "Second", 64).NewReader().Open(t.Context(), framed("\x00"), formattest.Nowhere)
	formattest.WantError(t, err, "is a shop.First", "schema.message")
	id = server.Register("broken", registry.Protobuf, `syntax = "proto3"; import "gone.proto"; message M {}`)
	_, _, err = f.NewReader().Open(t.Context(), framed("\x00"), formattest.Nowhere)
	formattest.WantError(t, err, "gone.proto is not among")
}

func TestProtoFile(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "shop")
	path := filepath.Join(dir, "order.proto")
	if os.Mkdir(dir, 0o700) != nil ||
		os.WriteFile(filepath.Join(dir, "id.proto"), []byte(`edition = "2023"; package shop; message Id { int32 n = 1; }`), 0o600) != nil ||
		os.WriteFile(path, []byte(`syntax = "proto3"; package shop; import "shop/id.proto"; message A {} message Order { Id id = 1; }`), 0o600) != nil {
		t.Fatal("cannot write the files")
	}

	for _, name := range []string{"Order", "shop.Order"} {
		f, err := FromFile(path, name, 64)
		if err != nil {
			t.Fatal(err)
		}

		shape, body := formattest.Open(t, f, []byte("\x0a\x00"))
		formattest.WantStored(t, shape, body, "id Nullable(Tuple(n Nullable(Int32)))", "((NULL))")
		formattest.WantError(t, shape.NewWalker().Walk(registrytest.AppendHeader(nil, 1), batch.Discard), "schema_registry")
	}

	for _, name := range []string{"", "Other"} {
		_, err := FromFile(path, name, 64)
		formattest.WantError(t, err, "schema.message", "shop.A, shop.Order")
	}
}

func TestFalseProtobufIsRefusedCheaply(t *testing.T) {
	nested := func(levels int) (body []byte) {
		for range levels - 1 {
			body = protowire.AppendBytes([]byte{0x0a}, body)
		}

		return body
	}

	wide := "repeated W w = 1; message W {"
	for i := range 1000 {
		wide += fmt.Sprintf("optional int32 f%d = %d;", i, i+1)
	}

	for _, c := range [][3]string{
		{"optional string a = 1;", "\x0a\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01", "ends early"},
		{"optional string a = 1;", "\x0a\x05ab", "ends early"},
		{"optional string a = 1;", "\x08\x01", "wire type 0 is not that of a string in field a"},
		{"repeated fixed32 a = 1;", "\x0a\x03abc", "in field a"},
		{"required int32 a = 1;", "", "required value is missing in field a"},
		{"", "\x0c", "invalid tag"},
		{"", "\x0b\x14", "invalid tag"},
		{"", strings.Repeat("\x0b", 1<<20), "limits.max_depth"},
		{"optional M a = 1;", string(nested(65)), "limits.max_depth"},
		{"optional google.protobuf.Timestamp a = 1;", "\x0a\x06\x10\xff\xff\xff\xff\x07", "nanoseconds"},
		{wide + "}", strings.Repeat("\x0a\x00", 10000), "far more values"},
	} {
		shape, _ := mustCompile(t, messageOf("proto2", c[0]))
		formattest.WantError(t, shape.NewWalker().Walk([]byte(c[1]), batch.Discard), c[2])
	}

	shape, _ := mustCompile(t, messageOf("proto2", "optional M a = 1;"))
	if err := shape.NewWalker().Walk(nested(64), batch.Discard); err != nil {
		t.Errorf("64 levels: %v", err)
	}
}

func FuzzWellKnownTypes(f *testing.F) {
	var shapes []*shape
	for i, c := range typeCases {
		s, descriptor := mustCompile(f, messageOf(c.syntax, c.fields))
		shapes = append(shapes, s)
		f.Add(uint8(i), encode(f, descriptor, c.value))
	}

	f.Fuzz(func(t *testing.T, which uint8, body []byte) {
		s := shapes[int(which)%len(shapes)]
		_, _ = formattest.Values(s, body, batch.Rules{Clamp: true})

		if text, _ := formattest.Text(s.NewWalker(), body); len(text) > 500*(1+len(body)) {
			t.Errorf("%d bytes gave %d", len(body), len(text))
		}
	})
}
