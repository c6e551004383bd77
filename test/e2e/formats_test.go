package e2e

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"
	"github.com/twmb/avro"

	"github.com/sinkd/sinkd/internal/kafka/registry"
	"github.com/sinkd/sinkd/internal/kafka/registry/registrytest"
	"github.com/sinkd/sinkd/test/harness"
	"github.com/sinkd/sinkd/test/workload"
)

// formatRig is a rig with one partition and a schema registry.
type formatRig struct {
	*rig
	schemas *registrytest.Server
}

func newFormatRig(t *testing.T) formatRig {
	r := formatRig{newRig(t, harness.FakeKafka(t), 1), registrytest.Start(t)}
	r.top = fmt.Sprintf("schema_registry: {url: %q, max_lag: 1s}", r.schemas.URL)

	return r
}

// avroWriter registers a record of these fields, and returns what produces one from Avro's JSON encoding.
func (r formatRig) avroWriter(fields string) func(value string) {
	text := `{"type":"record","name":"R","fields":[` + fields + "]}"
	id, parsed := r.schemas.Register("value", registry.Avro, text), avro.MustParse(text)

	return func(value string) {
		r.t.Helper()

		var decoded any
		harness.Must(r.t, parsed.DecodeJSON([]byte(value), &decoded))
		message, err := parsed.AppendEncode(registrytest.AppendHeader(nil, id), decoded)
		harness.Must(r.t, err)
		r.produce(0, string(message))
	}
}

// connectWriter returns what produces a payload with an inline schema of these fields.
func (r formatRig) connectWriter(fields string) func(payload string) {
	fields = strings.NewReplacer(`"K.`, `"org.apache.kafka.connect.data.`, `"T.`, `"io.debezium.time.`, `"D.`, `"io.debezium.data.`).Replace(fields)
	return func(payload string) {
		r.produce(0, `{"schema":{"type":"struct","fields":[{"field":"id","type":"int32"},`+fields+`]},"payload":`+payload+"}")
	}
}

// expectDeclared compares the name, type and default of each column that is not sinkd's own.
func (r formatRig) expectDeclared(want ...string) {
	r.t.Helper()
	r.expect(`SELECT concat(name, ' ', replaceRegexpAll(replaceRegexpAll(type, '\\s+', ' '), '\\( ', '('), if(default_kind = '', '', ' = '), default_expression)
		FROM system.columns WHERE database = currentDatabase() AND table = 't' AND NOT startsWith(name, '_') ORDER BY position`, want...)
}

// expectReasons checks that each dead letter, in order, gives a reason with that text.
func (r formatRig) expectReasons(want ...string) {
	r.t.Helper()

	letters := r.kafka.ReadTopic(r.topic + ".dead")
	if len(letters) != len(want) {
		r.t.Fatalf("%d dead letters, want %d", len(letters), len(want))
	}

	for i, letter := range letters {
		var reason string
		for _, header := range letter.Headers {
			if header.Key == "sinkd.error" {
				reason = string(header.Value)
			}
		}

		expectContains(r.t, reason, want[i])
	}
}

func TestAvroAndProtobufOrdersEqualTheJSONOnes(t *testing.T) {
	const n = 3000
	for name, load := range map[string]func(*registrytest.Server) workload.Workload{
		"avro": func(s *registrytest.Server) workload.Workload {
			return workload.Avro(1, s.Register("orders", registry.Avro, workload.OrderAvroSchema))
		},
		"protobuf": func(s *registrytest.Server) workload.Workload {
			return workload.Protobuf(1, s.Register("orders", registry.Protobuf, workload.OrderProtoSchema))
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newFormatRig(t)
			w := load(r.schemas)
			r.db.Exec(w.DDL("t"))
			r.kafka.Load(r.topic, 1, w.Records(0, n))
			r.runOnce(0, "format: "+name, "batch: {max_rows: 700}")
			r.expectWorkload(workload.Orders(1), n)

			if fetched := r.schemas.Requests("/schemas/ids/1"); fetched != 1 {
				t.Errorf("the schema was fetched %d times", fetched)
			}
		})
	}
}

func TestAvroCreatesATableOfExactTypes(t *testing.T) {
	r := newFormatRig(t)
	write := r.avroWriter(`{"name":"id","type":"long"},
		{"name":"tags","type":["null",{"type":"array","items":"string"}]},
		{"name":"attrs","type":["null",{"type":"map","values":"string"}]},
		{"name":"seen","type":{"type":"array","items":{"type":"long","logicalType":"timestamp-millis"}}},
		{"name":"price","type":{"type":"bytes","logicalType":"decimal","precision":30,"scale":2}},
		{"name":"stock","type":["int","null"],"default":25},
		{"name":"suit","type":["null",{"type":"enum","name":"Suit","symbols":["CLUBS","HEARTS"]}]},
		{"name":"hash","type":{"type":"fixed","name":"Hash","size":2}},
		{"name":"opens","type":{"type":"int","logicalType":"time-millis"}},
		{"name":"pay","type":["null","string",{"type":"record","name":"Card","fields":[{"name":"last4","type":"int"}]}]},
		{"name":"parent","type":["null",{"type":"record","name":"Node","fields":[{"name":"up","type":["null","Node"]}]}]}`)

	write(`{"id":1,"tags":null,"attrs":null,"seen":[0,1704164645678],"price":"\u00fb.","stock":null,"suit":null,"hash":"ab","opens":1,"pay":{"string":"cash"},"parent":null}`)
	write(`{"id":2,"tags":{"array":["a"]},"attrs":{"map":{"k":"v"}},"seen":[],"price":"\u0001\u0000\u0000\u0000\u0000\u0000\u0000\u0000\u0000","stock":{"int":0},
		"suit":{"Suit":"HEARTS"},"hash":"cd","opens":86399999,"pay":{"Card":{"last4":1234}},"parent":{"Node":{"up":{"Node":{"up":null}}}}}`)
	r.runOnce(0, "format: avro")
	r.expectDeclared("id Int64", "tags Array(String)", "attrs Map(String, String)", "seen Array(DateTime64(3, 'UTC'))", "price Decimal(30, 2)",
		"stock Nullable(Int32) = 25", "suit LowCardinality(Nullable(String))", "hash FixedString(2)", "opens String",
		"pay Tuple(string Nullable(String), Card Tuple(last4 Nullable(Int32)))", "parent Tuple(up Nullable(String))")

	r.expect("SELECT toString(tuple(id, tags, attrs, seen, price, stock, suit, hash, opens, pay, parent)) FROM t ORDER BY id",
		`(1,[],{},['1970-01-01 00:00:00.000','2024-01-02 03:04:05.678'],-12.34,NULL,NULL,'ab','00:00:00.001',('cash',(NULL)),(NULL))`,
		`(2,['a'],{'k':'v'},[],184467440737095516.16,0,'HEARTS','cd','23:59:59.999',(NULL,(1234)),('{"up":null}'))`)
}

func TestAvroNullsStayNullInParquet(t *testing.T) {
	r := newFormatRig(t)
	write := r.avroWriter(`{"name":"id","type":"long"},{"name":"stock","type":["int","null"],"default":25},
		{"name":"tags","type":["null",{"type":"array","items":"string"}]},{"name":"raw","type":"bytes"},
		{"name":"price","type":{"type":"bytes","logicalType":"decimal","precision":10,"scale":2}},
		{"name":"seen","type":{"type":"array","items":{"type":"long","logicalType":"timestamp-millis"}}}`)

	write(`{"id":1,"stock":null,"tags":null,"raw":"\u00ff","price":"\u00fb.","seen":[0,1704164645678]}`)
	write(`{"id":2,"stock":{"int":0},"tags":{"array":[]},"raw":"","price":"\u0001","seen":[]}`)
	dir := t.TempDir()
	r.runOnce(0, "format: avro", fmt.Sprintf("parquet: {url: %q}", dir))
	r.expect(fmt.Sprintf("SELECT toString(tuple(id, stock, hex(raw), price, seen)) FROM file('%s/**/*.parquet') ORDER BY id", dir),
		"(1,NULL,'FF',-12.34,['1970-01-01 00:00:00.000','2024-01-02 03:04:05.678'])", "(2,0,'',0.01,[])")

	// ClickHouse reads a null list as an empty one, so the levels have to tell.
	var levels []int
	harness.Must(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		if err == nil && strings.HasSuffix(path, ".parquet") {
			levels = append(levels, definitionLevels(t, path, "tags", "list", "element")...)
		}

		return err
	}))

	if !slices.Equal(levels, []int{0, 1}) {
		t.Errorf("a null list and an empty one have the definition levels %v", levels)
	}
}

func definitionLevels(t *testing.T, path string, column ...string) (levels []int) {
	data, err := os.ReadFile(path)
	harness.Must(t, err)

	reader := parquet.NewReader(bytes.NewReader(data))
	defer reader.Close()

	leaf, _ := reader.Schema().Lookup(column...)
	rows := make([]parquet.Row, reader.NumRows())

	n, _ := reader.ReadRows(rows) // a short read shows in the levels
	for _, value := range slices.Concat(rows[:n]...) {
		if value.Column() == leaf.ColumnIndex {
			levels = append(levels, value.DefinitionLevel())
		}
	}

	return levels
}

func TestAvroVersionsAlternateInOneTopic(t *testing.T) {
	r := newFormatRig(t)
	old := r.avroWriter(`{"name":"id","type":"int"},{"name":"city","type":"string"},{"name":"state","type":{"type":"enum","name":"S","symbols":["A","B"]}}`)
	next := r.avroWriter(`{"name":"id","type":"int"},{"name":"town","aliases":["city"],"type":["null","string"]},
		{"name":"state","type":{"type":"enum","name":"S","symbols":["C","B"]}},
		{"name":"rank","type":"int","default":3},
		{"name":"fee","type":{"type":"bytes","logicalType":"decimal","precision":20,"scale":2},"default":"\u0004\u00d2"},
		{"name":"since","type":{"type":"long","logicalType":"timestamp-millis"},"default":1500},
		{"name":"limits","type":{"type":"map","values":{"type":"array","items":"string"}},"default":{"it's":["a\\b"]}},
		{"name":"home","type":{"type":"record","name":"Home","fields":[{"name":"floors","type":{"type":"array","items":"long"}},
			{"name":"rent","type":{"type":"array","items":{"type":"bytes","logicalType":"decimal","precision":9,"scale":1}}},
			{"name":"note","type":["null","string"]}]},"default":{"floors":[-1,5000000000],"rent":["\u0003"],"note":null}}`)

	old(`{"id":1,"city":"Oslo","state":"A"}`)
	r.runOnce(0, "format: avro")
	next(`{"id":2,"town":null,"state":"C","rank":8,"fee":"\u0001","since":0,"limits":{},"home":{"floors":[],"rent":[],"note":null}}`)
	old(`{"id":3,"city":"Lima","state":"B"}`)
	r.runOnce(0, "format: avro")
	const defaults = `3,12.34,'1970-01-01 00:00:01.500',{'it\'s':['a\\b']},([-1,5000000000],[0.3],NULL))`

	r.expect("SELECT toString(tuple(id, town, state, rank, fee, since, limits, home)) FROM t ORDER BY id",
		"(1,'Oslo','A',"+defaults, "(2,NULL,'C',8,0.01,'1970-01-01 00:00:00.000',{},([],[],NULL))", "(3,'Lima','B',"+defaults)
}

const eventProto = `syntax = "proto3";
import "google/protobuf/timestamp.proto";
message Event {
  uint64 id = 1;
  string tier = 2;
  optional int32 stock = 3;
  State state = 4;
  map<int32, string> names = 5;
  oneof by { string mail = 6; Phone phone = 7; }
  google.protobuf.Timestamp at = 8;
  map<bool, float> odds = 9;
  message Phone { string number = 1; }
  enum State { UNKNOWN = 0; PAID = 1; }
}`

func TestProtobufCreatesATableOfExactTypes(t *testing.T) {
	r := newFormatRig(t)
	header := string(registrytest.AppendHeader(nil, r.schemas.Register("value", registry.Protobuf, eventProto))) + "\x00"
	r.produce(0, header, header+string(binary.AppendUvarint([]byte{0x08}, 1<<64-1))+
		"\x12\x03pro\x18\x00\x20\x07\x2a\x05\x08\x02\x12\x01b\x32\x01m\x3a\x03\x0a\x015\x42\x04\x08\x01\x10\x02\x4a\x02\x08\x01")
	r.runOnce(0, "format: protobuf")
	r.expectDeclared("id UInt64", "tier String", "stock Nullable(Int32)", "state LowCardinality(String) = 'UNKNOWN'", "names Map(Int32, String)",
		"mail Nullable(String)", "phone Tuple(number Nullable(String))", "at Nullable(DateTime64(9, 'UTC'))", "odds Map(Bool, Float32)")
	r.expect("SELECT toString(tuple(id, tier, stock, state, names, mail, phone, at, odds)) FROM t ORDER BY id",
		"(0,'',NULL,'UNKNOWN',{},NULL,(NULL),NULL,{})",
		"(18446744073709551615,'pro',0,'7',{2:'b'},NULL,('5'),'1970-01-01 00:00:01.000000002',{true:0})")
}

func TestSchemaFilesNeedNoRegistry(t *testing.T) {
	const table = "CREATE TABLE t (id UInt32, tier String DEFAULT 'free') ENGINE = MergeTree ORDER BY id"

	r := newRig(t, harness.FakeKafka(t), 1)
	r.db.Exec(table)
	r.produce(0, "\x08\x01\x12\x03pro", "\x08\x02")
	r.runOnce(0, "format: protobuf", fmt.Sprintf("schema: {file: %q, message: Event}", harness.WriteFile(t, "event.proto", eventProto)))

	// The empty string is a value, which proto3 does not write.
	r.expect("SELECT id, tier FROM t ORDER BY id", "1|pro", "2|")

	r = newRig(t, harness.FakeKafka(t), 1)
	r.db.Exec(table)
	r.produce(0, "\x06")
	r.runOnce(0, "format: avro", fmt.Sprintf("schema: {file: %q}", harness.WriteFile(t, "r.avsc", `{"type":"record","name":"R","fields":[{"name":"id","type":"int"}]}`)))
	r.expect("SELECT id, tier FROM t", "3|free")
}

func TestConnectJSONCreatesATableOfExactTypes(t *testing.T) {
	t.Setenv("TZ", "Europe/Berlin")
	r := newFormatRig(t)
	write := r.connectWriter(`{"field":"wall","type":"int64","name":"T.MicroTimestamp"},
		{"field":"at","type":"string","name":"T.ZonedTimestamp"},
		{"field":"price","type":"bytes","name":"K.Decimal","parameters":{"scale":"2","connect.decimal.precision":"10"}},
		{"field":"hits","type":"int64","parameters":{"__debezium.source.column.type":"BIGINT UNSIGNED"}},
		{"field":"stock","type":"int16","optional":true,"default":25},
		{"field":"doc","type":"string","name":"D.Json","optional":true}`)

	write(`{"id":1,"wall":1743298200000000,"at":"2024-07-01T12:00:00Z","price":"BNI=","hits":-1,"stock":null,"doc":null}`)
	write(`{"id":2,"wall":1743301800000000,"at":"2024-07-01T14:00:00+02:00","price":"+y4=","hits":0,"stock":1,"doc":"{}"}`)
	write(`{"id":3,"wall":1743305400000000,"at":"2024-07-01T12:00:00Z","price":0.5,"hits":1,"doc":"{\"a\":{\"b\":1}}"}`)
	r.runOnce(0)
	r.expectDeclared("id Int32", "wall DateTime64(6, 'UTC')", "at DateTime64(6, 'UTC')", "price Decimal(10, 2)", "hits UInt64",
		"stock Nullable(Int16) = 25", "doc Nullable(String)")
	r.expect("SELECT toString(tuple(wall, toUnixTimestamp(at), price, hits, stock, doc)) FROM t ORDER BY id SETTINGS session_timezone = 'Asia/Tokyo'",
		"('2025-03-30 01:30:00.000000',1719835200,12.34,18446744073709551615,NULL,NULL)",
		"('2025-03-30 02:30:00.000000',1719835200,-12.34,0,1,'{}')",
		`('2025-03-30 03:30:00.000000',1719835200,0.5,1,25,'{"a":{"b":1}}')`)
}

func TestConnectJSONFillsAnExistingTable(t *testing.T) {
	r := newFormatRig(t)
	r.db.Exec("CREATE TABLE t (id Int32, day Date32, price Decimal(10, 2), doc JSON) ENGINE = MergeTree ORDER BY id")
	write := r.connectWriter(`{"field":"day","type":"int32","name":"T.Date"},{"field":"doc","type":"string","name":"D.Json"}`)
	write(`{"id":1,"day":-5355,"doc":"{\"a\":{\"b\":1}}"}`)
	write(`{"id":2,"day":-2147472692,"doc":"{}"}`)
	write("null")
	r.produce(0, `{"id":3,"price":"BNI="}`, "\x00\x00\x00\x00\x01"+`{"id":4,"day":"2024-07-01","price":1.5}`)
	r.runOnce(0, r.deadLetterKey())
	r.expect("SELECT toString(tuple(id, day, price, doc.a.b::Nullable(Int64))) FROM t ORDER BY id", "(1,'1955-05-05',0,1)", "(4,'2024-07-01',1.5,NULL)")
	r.expectReasons("out of range", "column price")
}

func TestARegistryOutageIsWaitedOutAndAnUnknownIDSetAside(t *testing.T) {
	r := newFormatRig(t)
	write := r.avroWriter(`{"name":"id","type":"int"}`)
	write(`{"id":1}`)
	r.produce(0, string(registrytest.AppendHeader(nil, 77))+"\x04")
	write(`{"id":3}`)
	r.schemas.FailWith(http.StatusNotFound)
	sinkd := r.start("format: avro", r.deadLetterKey())
	sinkd.WaitLog(t, "404")
	r.schemas.FailWith(0)
	r.waitCaughtUp()
	r.expect("SELECT id FROM t ORDER BY id", "1", "3")
	r.expectReasons("has no schema 77")
}
