package avro

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sinkd/sinkd/internal/format"
	"github.com/sinkd/sinkd/internal/format/formattest"
	"github.com/sinkd/sinkd/internal/kafka/registry"
	"github.com/sinkd/sinkd/internal/kafka/registry/registrytest"
	"github.com/sinkd/sinkd/pkg/batch"
)

func mustCompile(t testing.TB, text string) *shape {
	t.Helper()

	s, err := compile("test", &registry.Schema{Text: text}, 64)
	if err != nil {
		t.Fatal(text, err)
	}

	return s
}

// oneField returns a record whose only field is v. More members of the field may follow its type.
func oneField(typ string) string {
	return `{"type":"record","name":"R","namespace":"n","fields":[{"name":"v","type":` + typ + "}]}"
}

func longs(values ...int64) string {
	var b []byte
	for _, v := range values {
		b = binary.AppendVarint(b, v)
	}

	return string(b)
}

func str(v string) string { return string(appendSized(nil, v)) }

func logicalType(physical, name string) string {
	return fmt.Sprintf(`{"type":%q,"logicalType":%q}`, physical, name)
}

const (
	point    = `{"type":"record","name":"Point","fields":[{"name":"x","type":"int"},{"name":"y","type":"int","default":7}]}`
	money    = `{"type":"bytes","logicalType":"decimal","precision":10,"scale":2}`
	suit     = `{"type":"enum","name":"Suit","symbols":["CLUBS","HEARTS"]}`
	variable = `{"type":"record","name":"V","connect.name":"io.debezium.data.VariableScaleDecimal","fields":[{"name":"scale","type":"int"},{"name":"value","type":"bytes"}]}`
)

var typeCases = []struct{ typ, body, column, stored string }{
	{`"null"`, "", "Nullable(String)", "NULL"},
	{`"float"`, "\xcd\xcc\xcc\x3d", "Float32", "0.1"},
	{`"long"`, longs(-1 << 63), "Int64", "-9223372036854775808"},
	{`"bytes"`, str("\x00a"), "String", `'\x00a'`},
	{`{"type":"fixed","name":"F","size":2}`, "ab", "FixedString(2)", "'ab'"},
	{suit, longs(1), "LowCardinality(String)", "'HEARTS'"},
	{money, str("\xfb\x2e"), "Decimal(10, 2)", "-12.34"},
	{`{"type":"fixed","name":"F","size":16,"logicalType":"decimal","precision":38,"scale":20}`, "\x00\x00\x00\x00\x00\x00\x00\x01" + strings.Repeat("\x00", 8), "Decimal(38, 20)", "0.18446744073709551616"},
	{logicalType("bytes", "big-decimal"), str(str("\x04\xd2") + longs(3)), "String", "'1.234'"},
	{logicalType("string", "uuid"), str("b68a35a7-17ad-35b3-af2a-ae46edb4545a"), "UUID", "'b68a35a7-17ad-35b3-af2a-ae46edb4545a'"},
	{`{"type":"fixed","name":"F","size":16,"logicalType":"uuid"}`, "0123456789abcdef", "UUID", "'30313233-3435-3637-3839-616263646566'"},
	{logicalType("int", "date"), longs(-5355), "Date32", "'1955-05-05'"},
	{logicalType("int", "time-millis"), longs(3723004), "String", "'01:02:03.004'"},
	{logicalType("long", "time-micros"), longs(1), "String", "'00:00:00.000001'"},
	{logicalType("long", "timestamp-millis"), longs(-1), "DateTime64(3, 'UTC')", "'1969-12-31 23:59:59.999'"},
	{logicalType("long", "timestamp-micros"), longs(1), "DateTime64(6, 'UTC')", "'1970-01-01 00:00:00.000001'"},
	{logicalType("long", "timestamp-nanos"), longs(1), "DateTime64(9, 'UTC')", "'1970-01-01 00:00:00.000000001'"},
	{logicalType("long", "local-timestamp-millis"), longs(1), "DateTime64(3, 'UTC')", "'1970-01-01 00:00:00.001'"},
	{logicalType("long", "local-timestamp-micros"), longs(1), "DateTime64(6, 'UTC')", "'1970-01-01 00:00:00.000001'"},
	{logicalType("long", "local-timestamp-nanos"), longs(1), "DateTime64(9, 'UTC')", "'1970-01-01 00:00:00.000000001'"},
	{`{"type":"fixed","name":"F","size":12,"logicalType":"duration"}`, "\x01\x00\x00\x00\x02\x00\x00\x00\xff\xff\xff\xff", "Tuple(months UInt32, days UInt32, milliseconds UInt32)", "(1,2,4294967295)"},
	{logicalType("string", "date"), str("misplaced"), "String", "'misplaced'"},
	{`["int","null"]`, longs(1), "Nullable(Int32)", "NULL"},
	{`["null",` + money + "]", longs(1) + str("\x01"), "Nullable(Decimal(10, 2))", "0.01"},
	{`["int","long"]`, longs(0, 5), "Int64", "5"},
	{`["null","int","double"]`, longs(1, 5), "Nullable(Float64)", "5"},
	{`["long","double"]`, longs(0, 1<<62+1), "String", "'4611686018427387905'"},
	{`["string",` + point + "]", longs(1, 2, 3), "Tuple(string Nullable(String), Point Nullable(Tuple(x Int32, y Int32)))", "(NULL,(2,3))"},
	{`{"type":"map","values":"int"}`, longs(-1, 3) + str("a") + longs(1, 1) + str("b") + longs(2, 0), "Map(String, Int32)", "{'a':1,'b':2}"},
	{`{"type":"record","name":"E","fields":[]}`, "", "String", "'{}'"},
	{`{"type":"record","name":"L","fields":[{"name":"next","type":["null","L"]}]}`, longs(1, 1, 0), "Tuple(next Nullable(String))", `('{"next":{"next":null}}')`},
	{`{"type":"int","connect.type":"int16"}`, longs(300), "Int16", "300"},
	{`{"type":"int","connect.type":"int8"}`, longs(-3), "Int8", "-3"},
	{`{"type":"long","connect.name":"io.debezium.time.MicroTimestamp"}`, longs(1), "DateTime64(6, 'UTC')", "'1970-01-01 00:00:00.000001'"},
	{`{"type":"long","connect.parameters":{"__debezium.source.column.type":"BIGINT UNSIGNED"}}`, longs(-1), "UInt64", "18446744073709551615"},
	{`{"type":"bytes","connect.name":"org.apache.kafka.connect.data.Decimal","connect.parameters":{"scale":"1"}}`, str("\x0f"), "Decimal(38, 1)", "1.5"},
	{`["null",` + variable + "]", longs(1, 2) + str("\x04\xd2"), "Nullable(String)", "'12.34'"},
}

func TestEveryAvroTypeIsExactAtAnyDepth(t *testing.T) {
	for _, c := range typeCases {
		formattest.WantStored(t, mustCompile(t, oneField(c.typ)), []byte(c.body), "v "+c.column, "("+c.stored+")")
		deep, body := mustCompile(t, oneField(`{"type":"array","items":`+c.typ+"}")), []byte(longs(2)+c.body+c.body+longs(0))
		formattest.WantStored(t, deep, body, "v Array("+c.column+")", "(["+c.stored+","+c.stored+"])")

		if n := formattest.Allocations(t, unframed{deep}, body); n != 0 {
			t.Errorf("%s allocates %v times a record", c.typ, n)
		}
	}
}

func TestAvroDefaultsBecomeLiterals(t *testing.T) {
	for field, want := range map[string]string{
		`["int","null"],"default":25`:                       "25",
		`["null","string"],"default":null`:                  "",
		`"string","default":null`:                           "",
		`"string","default":"it's"`:                         `'it\'s'`,
		`"boolean","default":true`:                          "true",
		`"double","default":1.5`:                            "1.5",
		suit + `,"default":"HEARTS"`:                        "'HEARTS'",
		money + `,"default":"\u0004\u00d2"`:                 "'12.34'",
		logicalType("int", "date") + `,"default":1`:         "'1970-01-02'",
		`{"type":"array","items":"int"},"default":[]`:       "[]",
		`{"type":"array","items":"string"},"default":["a"]`: "['a']",
		`{"type":"map","values":"long"},"default":{"a":1}`:  "map('a',1)",
		point + `,"default":{"x":1}`:                        "tuple(1,7)",
	} {
		formattest.Equal(t, mustCompile(t, oneField(field)).Schema().Fields()[0].Default, want)
	}

	formattest.Equal(t, fmt.Sprint(mustCompile(t, oneField(`"int","aliases":["old"]`)).Schema().Fields()[0].Aliases), "[old]")
}

func TestAvroReferencesAndFraming(t *testing.T) {
	server := registrytest.Start(t)
	server.Register("suit", registry.Avro, strings.Replace(suit, "Suit", "cards.Suit", 1))
	server.Register("card", registry.Avro, `{"type":"record","name":"Card","namespace":"cards","fields":[{"name":"suit","type":"Suit"}]}`,
		registry.Reference{Name: "cards.Suit", Subject: "suit", Version: 1})
	id := server.Register("hand", registry.Avro,
		`{"type":"record","name":"game.Hand","fields":[{"name":"a","type":"cards.Card"},{"name":"b","type":"cards.Card"},{"name":"trump","type":"cards.Suit"}]}`,
		registry.Reference{Name: "cards.Card", Subject: "card", Version: 1}, registry.Reference{Name: "cards.Suit", Subject: "suit", Version: 1})

	f := New(server.Client(t), 64)
	message := append(registrytest.AppendHeader(nil, id), longs(0, 1, 1)...)
	shape, body := formattest.Open(t, f, message)
	const card = "Tuple(suit LowCardinality(String))"

	formattest.WantStored(t, shape, body, "a "+card+", b "+card+", trump LowCardinality(String)", "(('CLUBS'),('HEARTS'),'HEARTS')")
	formattest.Equal(t, shape.Schema().Identity()+"|"+format.NameOf(shape), "avro 3 game.Hand|game.Hand")

	if again, _ := formattest.Open(t, f, message); again != shape {
		t.Error("a second reader compiled the schema again")
	}

	for typ, key := range map[string]string{`"string"`: str("k"), `"bytes"`: "k"} {
		shape, body = formattest.Open(t, f, append(registrytest.AppendHeader(nil, server.Register("key", registry.Avro, typ)), key...))
		if got, _ := formattest.Text(shape.NewWalker(), body); got != "k" || shape.Schema() != nil {
			t.Errorf("a %s key gave %q and the schema %v", typ, got, shape.Schema())
		}
	}

	broken := registrytest.AppendHeader(nil, server.Register("broken", registry.Avro, oneField(`"Missing"`)))
	for message, says := range map[string]string{"": "schema.file", `{"a":1}`: "format: json", "\x00\x00\x00\x01\x00": "has no schema 256", string(broken): "Missing"} {
		_, _, err := f.NewReader().Open(t.Context(), []byte(message), formattest.Nowhere)
		formattest.WantError(t, err, says)
	}
}

func TestAvroSchemaFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "point.avsc")
	_, err := FromFile(path, 64)
	formattest.WantError(t, err, "schema.file")

	if err := os.WriteFile(path, []byte(point), 0o600); err != nil {
		t.Fatal(err)
	}

	f, err := FromFile(path, 64)
	if err != nil {
		t.Fatal(err)
	}

	shape, body := formattest.Open(t, f, []byte(longs(0, 2)))
	formattest.WantStored(t, shape, body, "x Int32, y Int32 DEFAULT 7", "(0,2)")
	formattest.WantError(t, shape.NewWalker().Walk(append(registrytest.AppendHeader(nil, 1), body...), batch.Discard), "5 bytes follow", "schema_registry")
}

func TestFalseAvroIsRefusedCheaply(t *testing.T) {
	const nulls, list = `{"type":"array","items":"null"}`, `{"type":"record","name":"L","fields":[{"name":"next","type":["null","L"]}]}`

	for _, c := range [][3]string{
		{`"string"`, longs(1 << 40), "ends early"},
		{`"bytes"`, longs(-1), "ends early"},
		{`"int"`, longs(1 << 31), "invalid number"},
		{`"long"`, strings.Repeat("\xff", 9) + "\x02", "invalid number"},
		{`"boolean"`, "\x02", "boolean cannot be 2"},
		{suit, longs(2), "no symbol 2 in field v"},
		{`["null","int"]`, longs(-1), "no branch -1"},
		{nulls, longs(1<<62, 0), "far more values"},
		{nulls, longs(-1<<63, 0, 0), "far more values"},
		{`{"type":"array","items":` + nulls + "}", longs(2, 60000, 0, 60000, 0, 0), "far more values"},
		{`{"type":"array","items":"long"}`, longs(60000, 1), "ends early"},
		{list, strings.Repeat(longs(1), 63) + longs(0), "limits.max_depth"},
		{`{"type":"record","name":"L","fields":[{"name":"self","type":"L"}]}`, "", "limits.max_depth"},
	} {
		formattest.WantError(t, mustCompile(t, oneField(c[0])).NewWalker().Walk([]byte(c[1]), batch.Discard), c[2])
	}

	if err := mustCompile(t, oneField(list)).NewWalker().Walk([]byte(strings.Repeat(longs(1), 62)+longs(0)), batch.Discard); err != nil {
		t.Errorf("64 levels: %v", err)
	}

	doubling, name := `"int"`, `"int"`
	for i := range 40 {
		doubling = fmt.Sprintf(`{"type":"record","name":"T%d","fields":[{"name":"a","type":%s},{"name":"b","type":%s}]}`, i, doubling, name)
		name = fmt.Sprintf(`"T%d"`, i)
	}

	_, err := compile("test", &registry.Schema{Text: doubling}, 64)
	formattest.WantError(t, err, "more than 100000 fields")
}

// FuzzAvroWalker holds that what is stored is in proportion to the message, whatever its lengths claim.
func FuzzAvroWalker(f *testing.F) {
	var shapes []*shape
	for i, c := range typeCases {
		shapes = append(shapes, mustCompile(f, oneField(`{"type":"array","items":`+c.typ+"}")))
		f.Add(uint8(i), []byte(longs(1)+c.body+longs(0)))
	}

	f.Fuzz(func(t *testing.T, which uint8, body []byte) {
		s := shapes[int(which)%len(shapes)]
		_, _ = formattest.Values(s, body, batch.Rules{Clamp: true})

		if text, _ := formattest.Text(s.NewWalker(), body); len(text) > 6*freeValues+500*len(body) {
			t.Errorf("%d bytes gave %d", len(body), len(text))
		}
	})
}
