package decode_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sinkd/sinkd/pkg/schema"
)

// These are the rows of the inference table in docs/types.md.
func TestInference(t *testing.T) {
	for values, want := range map[string]string{
		`true`: "?(Bool)", `1`: "?(Int64)", `18446744073709551615`: "?(Int128)", `1` + strings.Repeat("0", 50): "?(Int256)",
		`1.5`: "?(Float64)", `3.0`: "?(Float64)", `1e300`: "?(Float64)", `1 2.5`: "?(Float64)", `9007199254740993 2.5`: "?(Decimal(38, 18))",
		`"2026-01-01T00:00:00Z"`: "?(String)", `"a" 1`: "?(String)", `1 "a"`: "?(Int64)", `null [] [1]`: "?(Array(?(Int64)))",
		`[1,"a",{"b":1}]`: "?(Array(?(String)))", `[null]`: "?(Array(?(String)))", `{"a":1,"n":null} {"b":[true]}`: "?(Tuple(a ?(Int64), b ?(Array(?(Bool)))))",
		`null [] {} {"a":null}`: "",
	} {
		var records []string
		for value := range strings.FieldsSeq(values) {
			records = append(records, `{"v":`+value+`}`)
		}

		m := newTable(t, "", "")
		m.deliver(segmentOf(records...))

		if want != "" {
			want = "v " + want
		}

		m.expectColumns(want)
	}
}

func TestNewFieldsShareOneBarrier(t *testing.T) {
	m := newTable(t, "", "schema: {columns: {price: 'Decimal(9,2)'}}")
	m.expect(`{"id":1}`, "id=1")
	m.expect(
		`{"id":2}`, "id=2",
		`{"id":"bad","junk":1}`, "!column id",
		`{"id":3,"a":"x","price":5}`, "id=3 a='x' price=5.00",
		`{"id":4,"u":{"p":1}}`, "id=4 u=(1,NULL)",
		`{"id":5,"A":null,"u":{"q":2}}`, "id=5 a=NULL u=(NULL,2)",
	)

	m.expectColumns("id ?(Int64), a ?(String), price Decimal(9, 2), u ?(Tuple(p ?(Int64), q ?(Int64)))")

	if m.barriers != 2 {
		t.Errorf("%d barriers, want one to create and one to add", m.barriers)
	}
}

func TestInferredNumbersWidenWithoutLoss(t *testing.T) {
	m := newTable(t, "", "schema: {columns: {pinned: Int8}}")
	m.expect(`{"a":1,"b":9007199254740993,"l":[1],"pinned":1}`, "a=1 b=9007199254740993 l=[1] pinned=1")
	m.deliver(segmentOf(`{"a":18446744073709551616}`, `{"b":0.25}`, `{"l":[1.5]}`))
	m.expect(`{"a":"text"}`, "!not a number", `{"pinned":300}`, "!out of range", `{"b":1e-99}`, "!digits after")
	m.expectColumns("a ?(Int128), b ?(Decimal(38, 18)), l ?(Array(?(Decimal(38, 18)))), pinned Int8")

	newTable(t, "a Int8", "schema: {new_fields: add}").expect(`{"a":300}`, "!out of range", `{"a":1,"b":2}`, "a=1 b=2")
}

func TestAColumnWidensToItsNewSettingAndNoFurther(t *testing.T) {
	before := newTable(t, "", "schema: {columns: {n: Int32, d: 'Decimal(9,2)', small: Int64}}")
	before.expect(`{"n":1,"d":1,"small":1}`, "n=1 d=1.00 small=1")
	after := newTable(t, "", "schema: {columns: {n: Int64, d: 'Decimal(18,4)', small: Int8}}")
	after.columns = before.columns
	after.expect(`{"n":5000000000}`, "n=5000000000", `{"d":0.1234}`, "d=0.1234", `{"n":1e20}`, "!out of range", `{"N":1e20}`, "!out of range")
	after.expectColumns("n Int64, d Decimal(18, 4), small Int64")
}

func TestAListNeverFillsAnInferredObject(t *testing.T) {
	m := newTable(t, "", "schema: {columns: {pinned: 'Tuple(x Int8, y Tuple(z Int8))'}}")
	m.expect(`{"o":{"a":1},"l":[{"a":1}],"pinned":[1,[2]]}`, "o=(1) l=[(1)] pinned=(1,(2))")
	m.expect(`{"o":[2]}`, "!column o: a list does not fit", `{"l":[[2]]}`, "!column l: a list does not fit")
	newTable(t, "o Tuple(a Int8)", "").expect(`{"o":[2]}`, "o=(2)")
}

func TestKeysThatDifferInCaseGetAColumnEach(t *testing.T) {
	m := newTable(t, "", "")
	m.expect(`{"id":1}`, "id=1", `{"ID":2}`, "id=2")
	m.expect(`{"id":3,"ID":4}`, "id=3 ID=4")
}

func TestRecordsFieldTakesTheNameOfSinkdsColumn(t *testing.T) {
	m := newTable(t, "", "")
	m.expect(`{"_topic":"mine"}`, "_topic='mine'")
	m.expect(`{"_offset":"mine too"}`, "_offset='mine too'")

	for name, want := range map[string]schema.Role{"__topic": schema.RoleTopic, "__offset": schema.RoleOffset, "_partition": schema.RolePartition} {
		if i := schema.Find(m.columns, name); i < 0 || m.columns[i].Role != want {
			t.Errorf("no column %s with the role %s in %v", name, want, m.columns)
		}
	}
}

func TestConfiguredRenameWorksInEitherOrder(t *testing.T) {
	records := [][]string{{`{"city":"Oslo"}`, "town='Oslo'"}, {`{"town":"Lima"}`, "town='Lima'"}}
	for first := range 2 {
		m := newTable(t, "", "schema: {renames: {city: town}}")
		m.expect(records[first]...)
		m.expect(records[1-first]...)
		m.expectColumns("town ?(String)")
	}

	m := newTable(t, "city String", "schema: {renames: {city: town}, new_fields: add}")
	m.expect(`{"city":"Bern"}`, "city='Bern'", `{"town":"Lima"}`, "town='Lima'", `{"city":"Oslo"}`, "town='Oslo'")
}

func TestEverNewKeysStopAtTheColumnCap(t *testing.T) {
	m := newTable(t, "", "schema: {max_columns: 10}")
	var pairs []string
	for i := range 50 {
		want := fmt.Sprintf("k%d=%d", i, i)
		if i >= 6 {
			want = "!more than schema.max_columns (10)"
		}

		pairs = append(pairs, fmt.Sprintf(`{"k%d":%d}`, i, i), want)
	}

	m.expect(append(pairs, `{"k0":1}`, "k0=1")...)

	if len(m.columns) != 10 {
		t.Errorf("%d columns", len(m.columns))
	}
}

// connect wraps a payload in Kafka Connect's envelope; fields are name:type, with ? for optional.
func connect(fields, payload string) string {
	var declared []string
	for field := range strings.FieldsSeq(fields) {
		name, typ, _ := strings.Cut(strings.TrimSuffix(field, "?"), ":")
		declared = append(declared, fmt.Sprintf(`{"field":%q,"type":%q,"optional":%t}`, name, typ, strings.HasSuffix(field, "?")))
	}

	return `{"schema":{"type":"struct","fields":[` + strings.Join(declared, ",") + `]},"payload":` + payload + `}`
}

func TestDeclaredTypesWidenAsTheTableAllows(t *testing.T) {
	managed := newTable(t, "", "")
	managed.expect(
		connect("n:int32 note:string", `{"n":1,"note":"a"}`), "n=1 note='a'",
		connect("n:int64 note:string?", `{"n":2,"note":null}`), "n=2 note=NULL",
		connect("n:int32 note:string", `{"n":3,"note":"b"}`), "n=3 note='b'",
	)

	managed.expectColumns("n Int64, note ?(String)")

	// In somebody else's table, a type is kept for as long as the values fit it.
	theirs := newTable(t, "n UInt8, u UUID", "schema: {new_fields: add}")
	theirs.expect(connect("n:int32 u:string", `{"n":1,"u":"3210bc50-e007-42ce-a80f-ac08907677c6"}`), "n=1 u='3210bc50-e007-42ce-a80f-ac08907677c6'")
	theirs.expectColumns("n UInt8, u UUID")
	theirs.expect(connect("n:int32", `{"n":-1}`), "n=-1")
	theirs.expectColumns("n Int32, u UUID")
}

func TestACodecForSinkdsColumnDoesNotTypeARecordsField(t *testing.T) {
	m := newTable(t, "", `schema: {columns: {_offset: "UInt64 CODEC(Delta)", _partition: "UInt32 CODEC(T64)"}}`)
	m.expect(`{"_partition":"mine"}`, "_partition='mine'")
	m.expect(`{"_offset":-1}`, "_offset=-1")
	m.expectColumns("_partition ?(String), _offset ?(Int64)")

	if i := schema.Find(m.columns, "__partition"); i < 0 || m.columns[i].Codec != "T64" {
		t.Errorf("sinkd's column lacks its codec in %v", m.columns)
	}
}
