package decode_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/internal/decode"
	"github.com/sinkd/sinkd/internal/format/logical"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/ddl"
)

// shapeOne returns a record's rows joined by " | ", or "filtered", "skipped", or "!" and why it was refused.
func (m *table) shapeOne(record string) string {
	m.t.Helper()

	for range 20 {
		result := m.layout().Decode(m.t.Context(), segmentOf(record), decode.Options{})

		switch {
		case result.Changes != nil:
			m.columns = ddl.Apply(m.columns, result.Changes)
		case len(result.Bad) > 0 && result.Rows().Len() == 0:
			return "!" + result.Bad[0].Err.Error()
		case len(result.Filtered) > 0:
			return "filtered"
		case len(result.Skipped) > 0:
			return "skipped"
		default:
			return m.spellRows(result.Rows())
		}
	}

	return "the table never stops changing"
}

func (m *table) spellRows(rows *batch.Batch) string {
	var spelled []string

	for row := range rows.Len() {
		var values []string

		for i, column := range rows.Columns {
			field := m.columns[i]
			if column.Len > 0 && column.Mark(row) == batch.Present && (field.Role == "" || field.Role == "index") {
				values = append(values, field.Name+"="+logical.Spell(field.Type, &column, row))
			}
		}

		slices.Sort(values)
		spelled = append(spelled, strings.Join(values, " "))
	}

	return strings.Join(spelled, " | ")
}

// expectShaped takes pairs of a record and its outcome, and gives each record a new table.
func expectShaped(t *testing.T, keys string, pairs ...string) {
	t.Helper()

	for i := 0; i < len(pairs); i += 2 {
		got, want := newTable(t, "", keys).shapeOne(pairs[i]), pairs[i+1]

		reason, refusal := strings.CutPrefix(want, "!")
		if got != want && (!refusal || !strings.HasPrefix(got, "!") || !strings.Contains(got, reason)) || strings.Contains(got, "SECRET") {
			t.Errorf("%s\n%q\n got %s\nwant %s", keys, pairs[i], got, want)
		}
	}
}

func protoFile(t *testing.T, text string) string {
	t.Helper()

	path := filepath.Join(t.TempDir(), "e.proto")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}

	return path
}

func TestTransforms(t *testing.T) {
	expectShaped(t, `transform: {where: "env = 'prod'", set: {a: b, b: a}}`,
		`{"env":"prod","a":1,"b":2}`, "a=2 b=1 env='prod'",
		`{"env":"test","a":{"b":[1,"x"]}}`, "filtered",
		`{"a":1}`, "filtered",
		`{"env":1}`, "!where: an integer cannot be compared with text",
		`{"a":1,"b":2,"env":"test"} {"env":"prod"}`, "!invalid JSON",
		`{"env":"prod","env":"test","b":1,"c":{"d": 1}}`, "!two values",
		`null`, "skipped",
		`[{"env":"prod"}]`, "!set split: true")

	expectShaped(t, `transform: {set: {user.email: "length(user.email)", n: "toInt64(pin)"}}, schema: {exclude: [pin], fields: {e: user.email}}`,
		`{"user":{"email":"SECRET"},"pin":"7"}`, "e=6 n=7",
		`{"user":"SECRET"}`, "!user is text",
		`{"user":[{"email":"SECRET"}]}`, "!user is a list",
		`{"user":{"email":"SECRET","email":"SECRET"}}`, "!two values",
		`{"user":{"email":"SECRET"},"pin":"SECRET"}`, "!set n: toInt64 is given text",
		`{"user":{"email":"SECRET`, "!")

	expectShaped(t, `transform: {parse_json: [".", p], explode: p.xs, where: "ifNull(x, 0) != 2 AND ifNull(p.xs, 0) != 2", set: {x: p.xs}}, schema: {exclude: [p]}`,
		`{"id":1,"p":"{\"xs\":[1,2,3]}"}`, "_index=0 id=1 x=1 | _index=2 id=1 x=3",
		`"{\"id\":1,\"p\":{\"xs\":[5]}}"`, "_index=0 id=1 x=5",
		`{"id":1,"p":"{\"xs\":[]}"}`, "_index=0 id=1",
		`{"id":1,"p":""}`, "_index=0 id=1",
		`{"id":1,"p":"SECRET"}`, "!p holds text that is not JSON",
		`{"id":1,"p":{"xs":1}}`, "!p.xs is an integer, not a list",
		`{"id":1,"p":{"xs":[1,"SECRET"]}}`, "!cannot be compared")

	expectShaped(t, `transform: {set: {a.b.c: "length(a.b.c)"}}, schema: {columns: {a.b: String}}`,
		`{"a.b":{"c":"SECRET"}}`, `a.b='{"c":6}'`)

	expectShaped(t, `transform: {set: {pin: "0"}}`,
		`{"pin":"SECRET","id":1,"pin":"SECRET"}`, "id=1 pin=0")

	expectShaped(t, `transform: {explode: xs}, limits: {max_row_bytes: 10KiB}`,
		`{"text":"`+strings.Repeat("x", 1000)+`","xs":[`+strings.Repeat("1,", 20)+`1]}`, "!limits.max_row_bytes")

	expectShaped(t, `transform: {set: {day: toDate(at), from: "concat(_topic, _offset, ifNull(_key, '-'))"}}, schema: {exclude: [at]}`,
		`{"at":"2026-01-31T12:00:00Z"}`, "day='2026-01-31' from='"+segmentOf("").Partition.Topic+"0-'")
}

func TestTheFirstRouteThatHoldsTakesARow(t *testing.T) {
	m := newTable(t, "n Int64", `routes: [{where: "k = 'a'", table: a}, {where: "k = 'bb'", table: b}, {where: "k = 'a'", table: never}, `+
		`{where: "j = 'c'", table: j}, {where: "k = 'c'", table: c}, {where: "k IS NULL", table: none}]`)

	layouts := decode.Layouts{Codec: m.codec, Default: m.layout(), Routed: map[string]*decode.Layout{}}
	for _, table := range []string{"a", "b", "never", "j", "c", "none"} {
		layouts.Routed[table] = m.layout()
	}

	result := layouts.Decode(t.Context(), segmentOf(
		`{"k":"a"}`, `{"k":"bb"}`, `{"k":"c","j":"c"}`, `{"k":"c"}`, `{"k":null}`, `{}`, `{"k":"b"}`, `{"k":7}`, `{"k":"\u0061"}`,
	), decode.Options{})

	var got []string
	for _, part := range result.Parts {
		got = append(got, fmt.Sprint(part.Route, part.Rows.Offsets))
	}

	if want := "a[0 8] b[1] j[2] c[3] none[4 5] [6]"; strings.Join(got, " ") != want {
		t.Errorf("got %v, want %s", got, want)
	}

	if len(result.Bad) != 1 || !strings.Contains(result.Bad[0].Err.Error(), "routes[0].where: an integer cannot be compared with text") {
		t.Errorf("the number was refused as %v", result.Bad)
	}
}

func TestSplitting(t *testing.T) {
	expectShaped(t, "split: true",
		` [ {"a":1} , {"a":2} ] `, "_index=0 a=1 | _index=1 a=2",
		"{\"a\":1}\r\n\n{\"a\":2,\"b\":3}\n", "_index=0 a=1 | _index=1 a=2 b=3",
		`[null,{"a":1}]`, "_index=1 a=1",
		`{"_index":"logs"}`, "__index=0 _index='logs'",
		`[]`, "skipped",
		`[{"a":1},{"a":{"b":1}}]`, "!document 2 of the record",
		`{"a":1} {"a":`, "!ends where")

	expectShaped(t, "format: text", "a\nb", `message='a\x0Ab'`)
	expectShaped(t, "format: text, split: true", "a\r\n\nb", "_index=0 message='a' | _index=1 message='b'")

	file := protoFile(t, `syntax = "proto3"; message E { int64 id = 1; }`)
	expectShaped(t, fmt.Sprintf("format: protobuf, split: true, schema: {file: %q}", file),
		"\x02\x08\x07\x00\x02\x08\x09", "_index=0 id=7 | _index=1 id=0 | _index=2 id=9",
		"\x02\x08\x07\x05\x08", "!remove split")
}

func TestCSVSpellings(t *testing.T) {
	const two = "_index=0 a='1' b='x' | _index=1 a='007' b='y'"

	expectShaped(t, "format: csv, split: true",
		"a,b\n1,x\n007,y", two,
		"\ufeff\"a\",\"b\"\r\n\"1\",\"x\"\r\n\r\n007,y\r\n", two,
		"sep=,\na, b\r1,x\ra,b\r007,y\r", two,
		"a,b\n\"1,\"\"2\"\"\",5\" disk", `_index=0 a='1,"2"' b='5" disk'`,
		"a,b\n\"x\ny\",\"\"", `_index=0 a='x\x0Ay' b=''`,
		"a,b,c\n,\\N,z", "_index=0 c='z'",
		"a, b\n1, x\n007, \"y\"", two,
		"a,b,\n1,x,\n,,\n  \n007,y,\n", two,
		"a,b\n1, x", "_index=0 a='1' b=' x'",
		"a,b,\n1,x,y", "!3 values for 2 columns",
		"a;b\n1;x", "!csv.delimiter",
		"sep=;\na;b\n1;x", "!csv.delimiter",
		"a,b\n1,x,", "!3 values for 2 columns",
		"a,b\n1,\"SECRET", "!no closing quote",
		"a,b\n1,\"SECRET\\\"s\"", "!after its closing quote",
		"a,b\n1, \"x\"", "!spaces before",
		"1,x\n2,y", "!no header",
		"SECRET,x", "!one line",
		"\xff\xfea\x00,\x00", "!UTF-16")

	expectShaped(t, "format: csv, csv: {columns: [a, b, c], delimiter: tab}, schema: {columns: {a: Int32}}",
		"1\tx,y\tz\n", "a=1 b='x,y' c='z'",
		"C\tb\ta\nz\ty\t1", "a=1 b='y' c='z'",
		"a\tb\tc", "skipped",
		"a\tb\td\n1\tx\ty", "!other names than csv.columns",
		"1\tx\ty\n2\tx\ty", "!set split: true",
		"1,x,y", "!csv.delimiter")

	expectShaped(t, `format: csv, split: true, schema: {columns: {n: Nullable(Int32), paid: Nullable(Bool), day: Nullable(Date32)}}`,
		"N,Paid,DAY\n7,TRUE,2026-01-31", "_index=0 day='2026-01-31' n=7 paid=true",
		`"n","paid"`+"\n"+`"","false"`, "_index=0 paid=false",
		"n,day\n1,46053", "!may be a date or an epoch number")
}

func TestShapedSchemasKeepTheirTypes(t *testing.T) {
	file := protoFile(t, `syntax = "proto3"; message E { int32 id = 1; repeated int32 xs = 2; int32 pin = 3; }`)
	m := newTable(t, "", fmt.Sprintf(`format: protobuf, schema: {file: %q}, transform: {explode: xs, set: {pin: "concat(_schema, pin)"}}`, file))

	if got, want := m.shapeOne("\x08\x01\x12\x02\x05\x06\x18\x03"), "_index=0 id=1 pin='E3' xs=5 | _index=1 id=1 pin='E3' xs=6"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}

	m.expectColumns("id Int32, xs ?(Int32), pin ?(String)")
}

func TestShapingMistakes(t *testing.T) {
	for keys, want := range map[string]string{
		`transform: {where: "a = lowr(b)"}`:                                "line 3: pipelines[0].transform.where: at character 5, there is no function lowr; did you mean lower?",
		`transform: {set: {a..b: "1"}}`:                                    "is not a field's path",
		`routes: [{table: ../x}]`:                                          "is not a table's name",
		`routes: [{where: a}]`:                                             "needs one table",
		`routes: [{table: a}, {table: b}]`:                                 "is never reached",
		`routes: [{table: a, parquet: {partition_by: [b]}}]`:               "is not the pipeline's sink",
		`routes: [{table: t, schema: {exclude: [a]}}]`:                     "the sink's own table",
		`routes: [{where: a, table: a}, {table: a, clickhouse: {ttl: b}}]`: "has other settings",
		`envelope: debezium, routes: [{table: a}]`:                         "does not work with change events",
		`envelope: debezium, transform: {explode: a}`:                      "does not work in a mirror",
		`format: csv`:         "add csv.columns",
		`csv: {columns: [a]}`: "only used by format csv",
	} {
		text := "kafka: {brokers: [b]}\npipelines:\n- {name: p, topics: [t], clickhouse: {dsn: 'clickhouse://localhost'}, " + keys + "}"
		if _, err := config.Parse([]byte(text), "sinkd.yaml"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", keys, err, want)
		}
	}
}
