package expr_test

import (
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sinkd/sinkd/internal/format/json"
	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/internal/shape/expr"
	"github.com/sinkd/sinkd/internal/shape/value"
	"github.com/sinkd/sinkd/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// The fields of a generated record: their types in ClickHouse, and their values as JSON.
var (
	integers = []string{"0", "1", "-1", "2", "7", "-3", "100", "65535", "65536", "1700000000", "4294967296",
		"9007199254740993", "9223372036854775807", "-9223372036854775807", "null"}
	texts = []string{`""`, `"a"`, `"ab"`, `"Abc"`, `" a b "`, `"a,b,,c"`, `"ÄéÖ"`, `"日本語a"`, `"😀x"`, `"a\nb"`, `"100%"`, `"a_b"`, `"a\\b"`, `"it's"`,
		`"42"`, `"-7"`, `"+5"`, `"007"`, `"1.5"`, `"x1y22"`, `"9223372036854775807"`, "null"}
	decimals = []string{"0.00", "0.10", "-0.25", "12.34", "1.00", "99999999999999.99", "-7.50", "null"}
	times    = []string{`"1970-01-01 00:00:00"`, `"2024-02-29 23:59:59"`, `"2026-10-25 01:30:07"`, `"2105-12-31 12:00:00"`, "null"}

	fields = []struct {
		name, kind string
		values     []string
	}{
		{"i", "Nullable(Int64)", integers}, {"j", "Nullable(Int64)", integers},
		{"n", "Nullable(Int64)", []string{"0", "1", "2", "3", "-1", "-2", "-9", "9", "null"}},
		{"s", "Nullable(String)", texts}, {"t", "Nullable(String)", texts},
		{"d", "Nullable(Decimal(38, 2))", decimals}, {"e", "Nullable(Decimal(38, 2))", decimals},
		{"b", "Nullable(Bool)", []string{"true", "false", "null"}},
		{"at", "Nullable(String)", times},
		{"tags", "Array(Nullable(String))", []string{`[]`, `["a"]`, `["ab",null,"ÄéÖ"]`, `["","a","42"]`}},
	}
)

// grammar lists the ways to write each type. A word in capitals after a $ stands for an expression of that type.
var grammar = map[string][]string{
	"INT": {"i", "j", "n", "toInt64(5)", "($INT + $INT)", "($INT - $INT)", "($INT * $INT)", "($INT % $INT)", "(- $INT)",
		"intDiv($INT, ifNull(nullIf($INT, 0), 3))", // the server refuses even NULL divided by zero
		"(i + j * n -1)", "toInt64(abs($INT))", "toInt64(length($TEXT))", "toInt64(lengthUTF8(s))", "toInt64(length(tags))", "toInt64(position($TEXT, $TEXT))",
		"toInt64($TEXT)", "toInt64OrNull(s)", "toInt64($DECIMAL)", "toInt64($FLOAT)", "if($BOOL, $INT, $INT)", "coalesce($INT, $INT)", "nullIf($INT, $INT)",
		"CASE WHEN $BOOL THEN $INT WHEN $BOOL THEN -1 END", "toInt64(toYear($TIME))", "toInt64(toYYYYMM($TIME))", "toInt64(toUnixTimestamp($TIME))"},
	"DECIMAL": {"d", "e", "($DECIMAL + $DECIMAL)", "($DECIMAL - n)", "(d * e)", "($DECIMAL * n)", "abs($DECIMAL)", "(- $DECIMAL)",
		"(toDecimal64(s, 1) + d)", "(toDecimal64($DECIMAL, 1) + d)"},
	"FLOAT": {"toFloat64(i)", "toFloat64OrNull(s)", "($INT / $INT)", "($FLOAT + $FLOAT)", "($FLOAT * $INT)", "($FLOAT - $FLOAT)", "abs($FLOAT)"},
	"TEXT": {"s", "t", `'a''\\b\t\d'`, "concat($TEXT, '-', $INT)", "($TEXT || $TEXT)", "concat(s, '/', t)", "concat(s, i)",
		"lower($TEXT)", "upper($TEXT)", "trim($TEXT)", "substring($TEXT, n)",
		"substring($TEXT, n, 2)", "substring($TEXT, 2, n)", "substringUTF8(s, n, 2)", "substringUTF8(t, 2, n)", "replaceAll($TEXT, 'a', $TEXT)", "hex($TEXT)",
		"hex(SHA256($TEXT))", `extract(s, '(\d+)')`, "extract(t, '[a-z].')", `replaceRegexpAll(s, '([a-z])(\d*)', '<\\2$\\1>')`,
		"replaceRegexpAll(t, '^a.', '')", "splitByChar(',', ifNull($TEXT, ''))[n]", "tags[n]", "arrayStringConcat(tags, '/')", "toString($INT)",
		"toString($DECIMAL)", "toString($FLOAT)", "toString(b)", "toString(i < j)", "toString($TIME)", "toString(toDate($TIME))", "toString(toDate(i))",
		"toString(toStartOfMonth($TIME))", "toString(fromUnixTimestamp64Milli(i))", "toString(fromUnixTimestamp64Micro(i))", "ifNull($TEXT, $TEXT)",
		"multiIf($BOOL, $TEXT, $BOOL, $TEXT, 'z')", "CASE n WHEN 1 THEN $TEXT WHEN 2 THEN 'two' ELSE 'many' END", "($BOOL ? $TEXT : $TEXT)"},
	"TIME": {"toDateTime(at)", "toDateTime(i)", "toStartOfMinute($TIME)", "toStartOfHour($TIME)", "toStartOfDay($TIME)"},
	"BOOL": {"b", "(i = j)", "($INT < $INT)", "($INT >= $INT)", "($TEXT != $TEXT)", "($TEXT <= $TEXT)", "($DECIMAL > $DECIMAL)", "(d = n)", "($FLOAT < $INT)",
		"(toFloat64(i) = i)", "($TIME > '2025-01-01 00:00:00')", "($BOOL AND $BOOL)", "($BOOL OR $BOOL)", "(NOT $BOOL)", "(NOT i = 1 AND b OR s = 'a')",
		"($INT IN (1, 2, -3))", "($TEXT NOT IN ('a', 'ÄéÖ'))", "($INT BETWEEN -1 AND $INT)", "(n NOT BETWEEN 1 AND 2)", "(s LIKE 'a_b')", `(t LIKE '%\%')`,
		"(s NOT LIKE '_x%')", "(t ILIKE 'ä%')", "($TEXT IS NULL)", "($INT IS NOT NULL)", "isNull($FLOAT)", "isNotNull($TIME)", "match(s, '^a.b$')",
		"empty($TEXT)", "notEmpty(tags)", "startsWith($TEXT, $TEXT)", "endsWith($TEXT, 'b')", "has(tags, ifNull($TEXT, 'a'))", "has([1, 2], n)"},
}

// fill replaces each type in a form by an expression. The first two forms of a type name no other.
func fill(dice *rand.Rand, form string, depth int) string {
	for _, kind := range []string{"INT", "DECIMAL", "FLOAT", "TEXT", "TIME", "BOOL"} {
		for strings.Contains(form, "$"+kind) {
			forms := grammar[kind]
			if depth == 0 {
				forms = forms[:2]
			}

			form = strings.Replace(form, "$"+kind, fill(dice, forms[dice.IntN(len(forms))], depth-1), 1)
		}
	}

	return form
}

func generateRecords(dice *rand.Rand, count int) (lines []string) {
	for id := range count {
		line := fmt.Sprintf(`{"id":%d`, id)
		for _, field := range fields {
			line += fmt.Sprintf(`,%q:%s`, field.name, field.values[dice.IntN(len(field.values))])
		}

		lines = append(lines, line+"}")
	}

	return lines
}

func newScope(t testing.TB, record string) *expr.Scope {
	t.Helper()

	scope := &expr.Scope{Zone: time.UTC, Record: new(records.Record)}
	scope.MaxValues = 1000

	row, err := scope.NewRecorder((&json.Bare{MaxDepth: 8}).NewWalker()).Record([]byte(record))
	harness.Must(t, err)

	scope.Row = &row

	return scope
}

// compareWithServer gives the server the records that sinkd does not refuse, and returns how many those are.
func compareWithServer(t *testing.T, db *harness.Database, text string, lines []string) int {
	t.Helper()

	compiled, err := expr.Compile(text)
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}

	var ids, got []string

	for id, line := range lines {
		result, err := compiled.Eval(newScope(t, line))
		if err != nil {
			continue
		}

		spelled := "null"
		if result.Kind != value.Null {
			spelled = strings.ToUpper(hex.EncodeToString(result.Text()))
		}

		ids, got = append(ids, strconv.Itoa(id)), append(got, spelled)
	}

	if len(ids) == 0 {
		return 0
	}

	// The server must not meet the other records. Nor does it always leave out the branches that it does not need.
	want, err := db.Server.Query(db.Name, fmt.Sprintf("SELECT ifNull(hex(%s), 'null') FROM (SELECT * FROM records WHERE id IN (%s) ORDER BY id LIMIT 1000) "+
		"SETTINGS session_timezone = 'UTC', short_circuit_function_evaluation = 'force_enable'", text, strings.Join(ids, ",")))
	if err != nil {
		t.Logf("the server refuses %s: %.200v", text, err)
		return 0
	}

	for i, row := range want {
		if row[0] != got[i] {
			id, _ := strconv.Atoi(ids[i])
			ours, _ := hex.DecodeString(got[i])
			theirs, _ := hex.DecodeString(row[0])
			t.Errorf("%s\non %s\ngives %q (%.9s), and in ClickHouse %q (%.9s)", text, lines[id], ours, got[i], theirs, row[0])

			break
		}
	}

	return len(ids)
}

// compareWithValue checks that a condition, which has a quicker way of its own, holds just where its value is true.
func compareWithValue(t *testing.T, text string, lines []string) {
	t.Helper()

	compiled, err := expr.Compile(text)
	harness.Must(t, err)

	for _, line := range lines {
		result, refusal := compiled.Eval(newScope(t, line))

		holds, err := compiled.Holds(newScope(t, line))
		if refusal == nil && (err != nil || holds != (result.Int != 0)) {
			t.Fatalf("%s\non %s\nholds: %t, %v; but its value is %s %d", text, line, holds, err, result.Kind, result.Int)
		}
	}
}

func TestExpressionsAgreeWithClickHouse(t *testing.T) {
	db, dice := harness.ClickHouse(t), rand.New(rand.NewPCG(1, 2))
	lines := generateRecords(dice, 150)

	columns := "id UInt32"
	for _, field := range fields {
		columns += ", " + field.name + " " + field.kind
	}

	db.Exec("CREATE TABLE records ("+columns+") ENGINE Memory", "INSERT INTO records FORMAT JSONEachRow "+strings.Join(lines, "\n"))

	for _, operator := range []string{"=", "!=", "<", "<=", ">", ">="} {
		for _, field := range fields {
			for _, constant := range []string{"0", "1", "1.5", "''", "'a'", "'2026-01-31'"} {
				compareWithValue(t, field.name+operator+constant, lines[:20])
			}
		}
	}

	all := ""

	for _, kind := range []string{"INT", "DECIMAL", "FLOAT", "TEXT", "TIME", "BOOL"} {
		for _, form := range grammar[kind] {
			all += form
			compared := 0

			if kind == "BOOL" {
				compareWithValue(t, fill(dice, form, 0), lines)
				form = "toInt64(" + form + ")"
			}

			for depth := range 2 {
				if depth == 0 || strings.Contains(form, "$") {
					compared += compareWithServer(t, db, "toString("+fill(dice, form, depth)+")", lines)
				}
			}

			if compared < 10 {
				t.Errorf("%s was compared on only %d records", form, compared)
			}
		}
	}

	for _, name := range expr.Functions() {
		if !strings.Contains(all, name+"(") {
			t.Errorf("the function %s is not compared", name)
		}
	}
}

func TestClockChangesAgreeWithClickHouse(t *testing.T) {
	db := harness.ClickHouse(t)

	for _, c := range []struct {
		zone, text string
		refused    bool
	}{
		{"Europe/Berlin", "toDateTime('2026-03-29 02:30:00')", true},
		{"Europe/Berlin", "toDateTime('2026-03-29 03:00:00')", false},
		{"Europe/Berlin", "toDateTime('2026-10-25 02:30:00')", false},
		{"Europe/Berlin", "toStartOfHour(toDateTime(1792891800))", false},
		{"America/New_York", "toDateTime('2026-03-08 02:30:00')", true},
		{"America/New_York", "toDateTime('2026-11-01 01:30:00')", false},
		{"America/Sao_Paulo", "toDate('2018-11-04')", false},
		{"America/Sao_Paulo", "toDate(toDate(17839))", false},
		{"America/Sao_Paulo", "toDateTime('2018-11-04')", true},
		{"America/Sao_Paulo", "toDateTime(toDate(17839))", false},
		{"America/Sao_Paulo", "toStartOfDay(toDateTime('2018-11-04 12:00:00'))", false},
		{"America/Havana", "toStartOfDay(toDateTime('2023-11-05 12:00:00'))", false},
		{"Asia/Amman", "toStartOfDay(toDateTime('2021-10-29 12:00:00'))", false},
		{"Australia/Lord_Howe", "toStartOfHour(toDateTime('2023-10-01 02:45:00'))", false},
		{"Australia/Lord_Howe", "toStartOfHour(toDateTime('2023-10-01 12:45:00'))", false},
		{"Pacific/Apia", "toDate('2011-12-30')", true},
	} {
		text := "toString(" + c.text + ")"
		if !strings.HasPrefix(c.text, "toDate(") {
			text = "toString(toUnixTimestamp(" + c.text + "))"
		}

		compiled, err := expr.Compile(text)
		harness.Must(t, err)

		scope := newScope(t, "{}")
		scope.Zone, err = time.LoadLocation(c.zone)
		harness.Must(t, err)

		want, err := db.Server.Query(db.Name, fmt.Sprintf("SELECT %s SETTINGS session_timezone = '%s'", text, c.zone))
		harness.Must(t, err)

		got, err := compiled.Eval(scope)
		if (err != nil) != c.refused || err == nil && string(got.Text()) != want[0][0] {
			t.Errorf("%s in %s gives %s, %v; and in ClickHouse %s", c.text, c.zone, got.Text(), err, want[0][0])
		}
	}
}
