package decode_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/sinkd/sinkd/internal/decode"
	"github.com/sinkd/sinkd/internal/decode/bind"
	"github.com/sinkd/sinkd/internal/format"
	"github.com/sinkd/sinkd/internal/format/json"
	"github.com/sinkd/sinkd/internal/format/logical"
	"github.com/sinkd/sinkd/internal/shape/value"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/schema"
)

// Each test here gives the same seeded records to a quick way and to the plain one.

type trialField struct {
	name, declaration string
	values            []string
}

var (
	trialIntegers = strings.Fields(`0 -0 7 -7 07 -07 - 127 128 -128 -129 255 256 9999999 12345678 -12345678 123456789 2147483648 4294967295
		1234567890123456 12345678901234567 -9223372036854775808 18446744073709551615 1.0 1.5 1e2 "12" null
		0.0 0.25 00.5 1. 1.5e1 1234567.5 12345678.5 0.12345678 1.123456780 9999999.99999999`)
	trialTexts = []string{
		`""`, `"a"`, `"seven77"`, `"eight888"`, `"é😀"`, "\"\xff\"", "\"eight888é\xff\"", "\"é\xc3\"", `"é\n"`, `"a\"b"`, `"\ud83d"`, "\"a\tb\"", `{"k":1}`, `null`,
		`"` + strings.Repeat("x", 32) + `"`, `"` + strings.Repeat("y", 33) + `"`, `"` + strings.Repeat("z", 300) + `"`,
	}
	trialTimes = strings.Fields(`"2026-01-31T23:59:59Z" "2026-01-31T23:59:59.123Z" "2026-01-31T23:59:59.123456Z" "2026-02-30T00:00:00Z"
		"1899-12-31T23:59:59Z" "2300-01-01T00:00:00Z" "2026-01-31T23:59:59+01:00" "2026-01-31" "1969-12-31" "2149-06-07" "2026/01/31" "" 1767225600`)

	trialFields = []trialField{
		{"i8", "Int8", trialIntegers}, {"u8", "Nullable(UInt8)", trialIntegers}, {"s", "String", trialTexts},
		{"i64", "Int64", trialIntegers}, {"u32", "UInt32", trialIntegers}, {"big", "Int128", trialIntegers},
		{"money", "Decimal(9, 2)", trialIntegers}, {"a_name_of_more_than_16_bytes", "Nullable(String)", trialTexts},
		{"b", "Bool", strings.Fields(`true false true false tru fals truee falsee trse 1 "true"`)},
		{"at", "DateTime64(3)", trialTimes}, {"second", "DateTime", trialTimes}, {"day", "Date", trialTimes},
		{"id", "UUID", strings.Fields(`"61f0c404-5cb3-11e7-907b-a6006ad3dba0" "61F0C404-5CB3-11E7-907B-A6006AD3DBA0"
			"61f0c4045cb311e7907ba6006ad3dba0" "61f0c404-5cb3-11e7-907b-a6006ad3dbag" "61f0c404-5cb3-11e7-907b-a6006ad3d\"0"`)},
		{"t", "Tuple(n Int8, s String)", strings.Fields(`{"n":1,"s":"x"} {"n":300,"s":"y"} {"s":"x","n":1,"n":2} {"n":1,"new":2} {"new":"x","n":1} {}`)},
		{"homeless", "", slices.Concat(trialIntegers, trialTexts)},
		{"hidden", "", slices.Concat(trialIntegers, trialTexts)},
	}
)

func trialColumns() string {
	var columns []string

	for _, f := range trialFields {
		if f.declaration != "" {
			columns = append(columns, f.name+" "+f.declaration)
		}
	}

	return strings.Join(columns, ", ")
}

// trialRecord mostly has a few fields in their usual order, so that guesses come right and records are stored.
// What lies beyond its end could be taken for more of it.
func trialRecord(random *rand.Rand) []byte {
	return trialRecordFrom(random, random.IntN(len(trialFields)))
}

func trialRecordFrom(random *rand.Rand, first int) []byte {
	const mischief = "\"\\,:{}0-.e \x00"

	var members []string

	for n := range 1 + random.IntN(4) {
		f := trialFields[(first+n)%len(trialFields)]
		if random.IntN(12) == 0 {
			f = trialFields[first]
		}

		members = append(members, fmt.Sprintf("%q:%s", f.name, f.values[random.IntN(len(f.values))]))
	}

	record := "{" + strings.Join(members, ",") + "}"
	data := []byte(record + strings.Repeat(`1,"",`, 20))

	switch random.IntN(12) {
	case 0:
		return data[:random.IntN(len(record))]
	case 1:
		data[random.IntN(len(record))] = mischief[random.IntN(len(mischief))]
	}

	return data[:len(record)]
}

// A walker takes its quick ways only where a buffer goes on after the record.
func withNothingAfter(record []byte) []byte { return slices.Clip(record) }

func spellBatch(columns []schema.Field, rows *batch.Batch) (spelled []string) {
	for row, offset := range rows.Offsets {
		line := fmt.Sprint(offset)

		for i, column := range rows.Columns {
			if column.Len > 0 && column.Mark(row) != batch.Absent {
				line += " " + columns[i].Name + "=" + logical.Spell(columns[i].Type, &column, row)
			}
		}

		spelled = append(spelled, line)
	}

	return spelled
}

func expectSameLines(t *testing.T, quick, plain []string) {
	t.Helper()

	for i := range min(len(quick), len(plain)) {
		if quick[i] != plain[i] {
			t.Fatalf("the quick way gives\n%s\nand the plain one\n%s", quick[i], plain[i])
		}
	}

	if len(quick) != len(plain) {
		t.Fatalf("the quick way gives %d lines, and the plain one %d", len(quick), len(plain))
	}
}

// tryRow stores a record if it can, and spells the outcome.
func tryRow(row *bind.Row, walker format.Walker, record []byte, offset int64) string {
	err := row.Walk(walker, record)
	if err == nil {
		err = row.EndRow(offset, 0)
	}

	row.Builder.Rollback()

	return fmt.Sprintf("%s: %v %v", record, err, row.Seen)
}

func TestDirectWritesGiveWhatAppendersDo(t *testing.T) {
	const count = 6000

	for _, settings := range []string{
		"", "overflow: _rest", "overflow: _rest, timezone: Asia/Tokyo, on_out_of_range: clamp", `time_formats: ["%Y-%d-%m"]`,
		"on_bad_text: replace", "on_bad_text: replace, null_values: ['']", "overflow: _rest, required: [s]",
	} {
		m := newTable(t, trialColumns()+", _rest String", "schema: {exclude: [hidden], "+settings+"}")

		outcomes := func(prepare func([]byte) []byte) (lines []string) {
			random, row := rand.New(rand.NewPCG(1, 2)), m.layout().Target().NewRecordRow(func(string, string) {})

			walker := (&json.Bare{MaxDepth: 8}).NewWalker()

			for offset := range int64(count) {
				lines = append(lines, tryRow(row, walker, prepare(trialRecord(random)), offset))
			}

			rows, _ := row.Builder.Seal()
			if rows.Len() < count/10 {
				t.Errorf("with %q, only %d records were stored", settings, rows.Len())
			}

			return append(lines, spellBatch(m.columns, rows)...)
		}

		expectSameLines(t, outcomes(func(record []byte) []byte { return record }), outcomes(withNothingAfter))
	}
}

func TestPickedMembersAreThoseThatAWalkGives(t *testing.T) {
	for _, names := range [][]string{{"s"}, {"u8", "i8"}, {"hidden", "i8", "b"}, {"a_name_of_more_than_16_bytes", "money"}, {"t", "id"}} {
		outcomes := func(prepare func([]byte) []byte) (lines []string) {
			random, arena := rand.New(rand.NewPCG(3, 4)), &value.Arena{MaxValues: 100}

			text := batch.NewBuilder(schema.New("", []schema.Field{{Name: "r", Type: logical.Text}}), batch.Rules{})

			for range 1000 {
				// A recorder whose picker has given up would walk the next records.
				recorder := arena.NewRecorder((&json.Bare{MaxDepth: 8}).NewWalker())
				recorder.Select(selectionOf(names))

				for range 3 {
					arena.Reset()
					record := prepare(trialRecord(random))

					tree, err := recorder.Record(record)
					if err == nil {
						slices.SortStableFunc(tree.Items(), func(a, b value.Value) int { return strings.Compare(a.Name.String(), b.Name.String()) })
						err = new(value.Player).Play(&tree, text.Column(0))
					}

					if err == nil {
						err = text.EndRow(0, 0)
					}

					text.Rollback()
					lines = append(lines, fmt.Sprintf("%s: %v", record, err))
				}
			}

			rows, _ := text.Seal()

			return append(lines, spellBatch([]schema.Field{{Type: logical.Text}}, rows)...)
		}

		expectSameLines(t, outcomes(func(record []byte) []byte { return record }), outcomes(withNothingAfter))
	}
}

func TestAWalkThatIsGivenAHeadGivesWhatAWholeOneDoes(t *testing.T) {
	for _, settings := range []string{"", "overflow: _rest", "on_bad_text: replace", "overflow: _rest, required: [s]"} {
		m := newTable(t, trialColumns()+", _rest String", "schema: {exclude: [hidden], "+settings+"}")

		outcomes := func(usesHeads bool) (lines []string) {
			random, row := rand.New(rand.NewPCG(7, 8)), m.layout().Target().NewRecordRow(func(string, string) {})
			walker := &headWalker{Walker: json.Walker{Scanner: json.Scanner{MaxDepth: 8}}}

			for range 600 {
				// Runs of one order of keys let the guesses come right.
				first, picker := random.IntN(len(trialFields)), json.NewPicker([]string{"s", "b", "hidden"}[:1+random.IntN(3)], 8)

				for range 10 {
					record := trialRecordFrom(random, first)

					if _, ok := picker.Pick(record, &walker.head); !ok || !usesHeads {
						walker.head = json.Head{}
					}

					lines = append(lines, tryRow(row, walker, record, int64(len(lines))))
				}
			}

			rows, _ := row.Builder.Seal()

			return append(lines, spellBatch(m.columns, rows)...)
		}

		expectSameLines(t, outcomes(true), outcomes(false))
	}
}

// The first pick reads each member the plain way. The second has the guesses that let amd64's assembly read them.
func TestAPickThatGuessesRightGivesWhatTheFirstDid(t *testing.T) {
	random := rand.New(rand.NewPCG(9, 10))

	pick := func(picker *json.Picker, record []byte) string {
		var head json.Head

		wanted, ok := picker.Pick(record, &head)
		if !ok {
			return fmt.Sprintf("%q is given up", record)
		}

		for i := range head.Members {
			if head.Members[i].Kind != json.ShortInteger {
				head.Members[i].Int = 0
			}
		}

		return fmt.Sprintf("%q has %v in %v", record, wanted, head.Members)
	}

	names := []string{"i64", "s"}
	practised := json.NewPicker(names, 8)

	for range 20_000 {
		record := trialRecordFrom(random, random.IntN(3))
		first := pick(json.NewPicker(names, 8), record)

		expectSameLines(t, []string{pick(practised, record), pick(practised, record)}, []string{first, first})
	}
}

type headWalker struct {
	json.Walker
	head json.Head
}

func (w *headWalker) Walk(body []byte, into batch.Appender) error {
	return w.WalkPicked(body, &w.head, into)
}

func TestRowsStoredByTableAreThoseStoredInOrder(t *testing.T) {
	const keys = `schema: {exclude: [hidden], on_out_of_range: clamp}, transform: {where: "u32 IS NULL OR u32 != 7", set: {s: "concat(s, '!')"}}, ` +
		`routes: [{where: "i8 >= 7 AND u8 != 0", table: one}, {where: "b", table: two, transform: {where: "at IS NULL", set: {big: "i64 * 2"}}}, ` +
		`{where: "i64 < 0", table: one}, {where: "money > 0", table_from: "if(money > 200, 'own', 'two')"}]`

	m := newTable(t, trialColumns(), keys)
	layouts := decode.Layouts{
		Codec: m.codec, Default: m.layout(), OwnName: "own", Routed: map[string]*decode.Layout{"one": m.layout(), "two": m.layout()},
	}

	random, values := rand.New(rand.NewPCG(5, 6)), []string{"null"}
	for range 3000 {
		values = append(values, string(trialRecord(random)))
	}

	// The two may fill up at different records, so nothing here says where a result ends.
	outcomes := func(options decode.Options) (lines []string) {
		var skipped, filtered []int64
		var ignored, clamped int

		for segment := segmentOf(values...); segment.From < segment.To; {
			result := layouts.Decode(t.Context(), segment, options)
			skipped, filtered = append(skipped, result.Skipped...), append(filtered, result.Filtered...)
			ignored, clamped = ignored+result.Ignored, clamped+result.Clamped

			if !slices.IsSortedFunc(result.Bad, func(a, b decode.Bad) int { return int(a.Record.Offset - b.Record.Offset) }) {
				t.Error("the bad records are out of order")
			}

			for _, bad := range result.Bad {
				lines = append(lines, fmt.Sprint(bad.Record.Offset, bad.Err))
			}

			for _, part := range result.Parts {
				if !slices.IsSorted(part.Rows.Offsets) {
					t.Errorf("the rows of %q are out of order", part.Route)
				}

				for _, row := range spellBatch(m.columns, part.Rows) {
					lines = append(lines, row+" in "+part.Route)
				}
			}

			segment.From = result.To
			if result.Blocker != nil {
				lines, segment.From = append(lines, fmt.Sprint(result.To, result.Blocker.Err)), result.To+100
			}
		}

		slices.Sort(lines)

		return append(lines, fmt.Sprint(skipped, filtered, ignored, clamped))
	}

	for _, options := range []decode.Options{{}, {StopAtBad: true}, {MaxBytes: 300_000}, {Rejected: map[int64]error{5: nil, 9: value.ErrTooLarge}}} {
		inOrder := options
		inOrder.NoteOtherTables = true

		expectSameLines(t, outcomes(options), outcomes(inOrder))
	}
}

func selectionOf(names []string) *value.Selection {
	var paths []*value.Path
	for _, name := range names {
		paths = append(paths, value.NewPath(name))
	}

	return value.Select(paths)
}

// The plain rules say the same in spellings that have no quick way.
func TestRoutesByTextAndShortJoinsGiveWhatPlainOnesDo(t *testing.T) {
	random := rand.New(rand.NewPCG(11, 12))

	for size := range 40 {
		// Each text but the first two differs from the first in one byte.
		texts := []string{strings.Repeat("a", size), strings.Repeat("a", size+1)}
		for i := range size {
			texts = append(texts, texts[0][:i]+"b"+texts[0][i+1:])
		}

		values := []string{"null", `"é"`, `"\ud800"`, `"a\n"`}
		for _, text := range texts {
			values = append(values, `"`+text+`"`)
		}

		var documents []string

		for range 300 {
			members := []string{`"k":` + values[random.IntN(len(values))], `"s":` + values[random.IntN(len(values))], `"n":1`}
			if random.IntN(20) == 0 {
				members = members[1:]
			} else if random.IntN(20) == 0 {
				slices.Reverse(members)
			}

			documents = append(documents, "{"+strings.Join(members, ",")+"}")
		}

		routed := []string{texts[0], texts[random.IntN(len(texts))], texts[len(texts)-1]}
		otherwise := []string{"", "{table: three}", `{where: "s = 'é'", table: three}`}[size%3]

		outcomes := func(isText, joined string) (lines []string) {
			routes := fmt.Sprintf(`[{where: "`+isText+`", table: one}, {where: "`+isText+`", table: two}, {where: "`+isText+`", table_from: "'one'"}, %s]`,
				routed[0], routed[1], routed[2], otherwise)

			m := newTable(t, "k Nullable(String), s Nullable(String), n Int8", `transform: {set: {s: "`+joined+`"}}, routes: `+routes)
			layouts := decode.Layouts{
				Codec: m.codec, Default: m.layout(), Routed: map[string]*decode.Layout{"one": m.layout(), "two": m.layout(), "three": m.layout()},
			}

			result := layouts.Decode(t.Context(), segmentOf(documents...), decode.Options{})
			if result.To != int64(len(documents)) || len(result.Parts) < 2 {
				t.Fatalf("%d records gave %d parts: %v", result.To, len(result.Parts), result.Err)
			}

			for _, bad := range result.Bad {
				lines = append(lines, fmt.Sprint(bad.Record.Offset, bad.Err))
			}

			for _, part := range result.Parts {
				lines = append(append(lines, part.Route), spellBatch(m.columns, part.Rows)...)
			}

			return lines
		}

		expectSameLines(t, outcomes("k = '%s'", "concat(s, '-', k)"), outcomes("NOT (k != '%s')", "concat(s, lower('-'), k)"))
	}
}
