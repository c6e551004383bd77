package decode_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/sinkd/sinkd/internal/decode"
	"github.com/sinkd/sinkd/internal/format/formattest"
)

// named is connect for a schema that has a name.
func named(name, fields, payload string) string {
	return strings.Replace(connect(fields, payload), `"struct"`, `"struct","name":"`+name+`"`, 1)
}

func TestATableOfSeveralTypesHoldsNullForWhatATypeLacks(t *testing.T) {
	m := newTable(t, "", "schema: {fields: {type: _schema}}")
	m.expect(
		named("shop.Placed", "id:int32 total:int32", `{"id":1,"total":5}`), "id=1 total=5 type='shop.Placed'",
		named("shop.Seen", "id:int32", `{"id":1}`), "id=1 type='shop.Seen'",
		named("shop.Sent", "id:int32 days:int32", `{"id":1,"days":2}`), "id=1 type='shop.Sent' days=2",
	)

	m.expectColumns("id Int32, total ?(Int32), type LowCardinality(String), days ?(Int32)")

	restarted := newTable(t, "", "")
	restarted.columns = formattest.Tuple(t, "id Int32, total Int32").Fields
	restarted.expect(named("shop.Sent", "id:int32 days:int32", `{"id":1,"days":2}`), "id=1 days=2")
	restarted.expectColumns("id Int32, total ?(Int32), days ?(Int32)")
}

func TestVersionsOfOneTypeKeepTheirRequiredColumns(t *testing.T) {
	m := newTable(t, "", "")
	m.expect(
		named("shop.Placed", "id:int32 total:int32", `{"id":1,"total":5}`), "id=1 total=5",
		named("shop.Placed", "id:int32 total:int32 tax:int32", `{"id":2,"total":5,"tax":1}`), "id=2 total=5 tax=1",
		named("shop.Placed", "id:int32 note:string?", `{"id":3,"note":"a"}`), "id=3 note='a'",
	)

	m.expectColumns("id Int32, total Int32, tax Int32, note ?(String)")
}

func TestSettingsThatDoNothingAreNamed(t *testing.T) {
	m := newTable(t, "id Int64, s String, t Tuple(a Int8), uid Int8",
		"schema: {exclude: [card, s.email, t.secret, email], fields: {uid: user.id, town: user.twon}, columns: {id: Int32, t.a: Int8, gone: Int8}}")
	m.deliver(segmentOf(`{"id":1,"card":1,"s":"{\"email\":1}","t":{"secret":1},"user":{"id":1}}`))

	formattest.Equal(t, strings.Join(m.layout().Target().IdleSettings(), "\n"), strings.Join([]string{
		"schema.exclude: email matches no field of the sampled records; a path is whole, such as user.card, and its case counts",
		"schema.fields.town: user.twon matches no field of the sampled records",
		"schema.columns.gone matches no column, and no sampled field that would get one",
		"schema.columns.id has no effect, as the table has it as Int64",
	}, "\n"))
}

// sparseList is a record whose elements each take a slot in every member's column.
func sparseList(elements int) string { return `{"l":[{}` + strings.Repeat(",{}", elements-1) + `]}` }

func TestWhatRecordsExpandToIsBounded(t *testing.T) {
	var members []string
	for i := range 200 {
		members = append(members, fmt.Sprintf("m%d Nullable(Int64)", i))
	}

	columns := "l Array(Tuple(" + strings.Join(members, ", ") + "))"
	newTable(t, columns, "").expect(sparseList(30_000), "!limits.max_row_bytes")

	// Each of these is within the limit, and together they would take 36 MB.
	layout, segment := newTable(t, columns, "").layout(), segmentOf(slices.Repeat([]string{sparseList(1000)}, 20)...)

	rows := 0
	for segment.From < segment.To {
		result := layout.Decode(t.Context(), segment, decode.Options{})
		if result.Size() > 12<<20 || result.Full != (result.To < segment.To) {
			t.Fatalf("offsets %d to %d take %d bytes", result.From, result.To, result.Size())
		}

		rows, segment.From = rows+result.Rows().Len(), result.To
		result.Release()
	}

	if rows != 20 {
		t.Errorf("%d rows", rows)
	}
}
