package decode_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sinkd/sinkd/internal/format/formattest"
	"github.com/sinkd/sinkd/internal/kafka/records/recordstest"
)

func TestBadRecordCostsOnlyItself(t *testing.T) {
	newTable(t, "id UInt8, s String, a Array(Array(Int8))", "limits: {max_record_bytes: 100, max_depth: 3}").expect(
		`{"id":1,"s":"a"}`, "id=1 s='a'",
		`{"s":"half","id":`, "!invalid JSON",
		`{"s":"x","id":"many"}`, `!column id: "many" is not a number`,
		`{"s":"x","id":256}`, "!column id: \"256\" is out of range for UInt8",
		`{"s":"`+strings.Repeat("x", 100)+`"}`, "!limits.max_record_bytes",
		`{"other":[[[1]]]}`, "!limits.max_depth",
		`[{"id":1}]`, "!must be one object",
		``, "!not JSON",
		`[INFO] started`, "!not JSON",
		`2026-01-31 12:00:00 started`, "!not JSON",
		`"GET /" 200`, "!not JSON",
		`null pointer in main`, "!not JSON",
		`{"id":1,"id":2}`, "!two values",
		`null`, "skipped",
		"\xef\xbb\xbf{\n  \"S\" : \"b\",\r\n  \"ID\" : \"2\"\n}\n", "id=2 s='b'",
	)
}

func TestObjectsBindToTheirColumnElseToDottedNames(t *testing.T) {
	m := newTable(t, "t Tuple(a Int8), s String, `user.id` Int8, `user.home.city` String, `n.a` Array(Int8), `n.b` Array(Nullable(String))", "")
	m.expect(
		`{"t":{"a":1,"more":2},"s":{"k": [1]}}`, `t=(1) s='{"k": [1]}'`,
		`{"user":{"id":7,"home":{"city":"Oslo"},"age":3}}`, "user.id=7 user.home.city='Oslo'",
		`{"user.id":8,"user":null}`, "user.id=8",
		`{"n":[{"a":1,"b":"x"},{"a":2},null]}`, "n.a=[1,2,0] n.b=['x',NULL,NULL]",
		`{"n":{"a":[3],"b":["y"]}}`, "n.a=[3] n.b=['y']",
		`{"n":[{"a":1,"a":2}]}`, "!two values",
		`{"n":[5]}`, "!entries are objects",
	)

	if want := []string{"t.more", "user.age"}; !slices.Equal(m.ignored, want) {
		t.Errorf("ignored %v, want %v", m.ignored, want)
	}
}

func TestFieldsAndExclude(t *testing.T) {
	const keys = "schema: {fields: {user_id: user.id, label: name}, exclude: [card, user.card, items.secret]}"

	const record = `{"user":{"id":7,"card":"4111","age":3},"name":"n","card":"4111","items":[{"secret":1,"sku":"a"}]}`

	newTable(t, "user_id Int8, label String, card String", keys).expect(record, "user_id=7 label='n'", `{"label":"own","CARD":"4111"}`, "")
	newTable(t, "user_id Int8, user String, name String, items String", keys).expect(
		record, `user_id=7 user='{"id":7,"age":3}' name='n' items='[{"sku":"a"}]'`)
	created := newTable(t, "", keys)
	created.expect(record, "user_id=7 user=(3) label='n' items=[('a')]", `{"user":{"id":8}}`, "user_id=8 user=(NULL)")
	created.expectColumns("user_id ?(Int64), user ?(Tuple(age ?(Int64))), label ?(String), items ?(Array(?(Tuple(sku ?(String)))))")
}

func TestRejectNamesTheColumnAfterACleanRecord(t *testing.T) {
	newTable(t, "id Int8, t Tuple(a Int8)", "schema: {new_fields: reject}").expect(
		`{"id":1}`, "id=1",
		`{"id":2,"gone":null}`, "!column gone: the table has no such column",
		`{"id":3,"t":{"b":1}}`, "!column t.b:",
		`{"id":4}`, "id=4",
	)
}

func TestKafkaColumns(t *testing.T) {
	m := newTable(t, "_topic String, _partition Int32, _offset UInt64, k Nullable(String), h Map(String, String)", "schema: {key_column: k, headers_column: h}")
	got := m.deliver(recordstest.Segment(kgo.NoCompression(),
		kmsg.Record{Key: []byte("key"), Value: []byte("{}"), Headers: []kmsg.Header{{Key: "a", Value: []byte("1")}}},
		kmsg.Record{Key: []byte("key")},
		kmsg.Record{Value: []byte(`{"_offset":99}`)},
	))

	formattest.Equal(t, strings.Join(got, "\n"), "_topic='events' _partition=3 _offset=0 k='key' h={'a':'1'}\nskipped\n"+
		"_topic='events' _partition=3 _offset=99 k=NULL h={}")
}
