package backfill

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"math/big"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sinkd/sinkd/test/harness"
)

//go:embed testdata/writers.py
var writers string

// values returns a line's tokens, with numbers and times in one spelling.
func values(t *testing.T, line string) (tokens []string) {
	decoder := json.NewDecoder(strings.NewReader(line))
	decoder.UseNumber()

	for decoder.InputOffset() < int64(len(strings.TrimSpace(line))) {
		token, err := decoder.Token()
		harness.Must(t, err)

		text := fmt.Sprint(token)
		if at, err := time.Parse(time.RFC3339Nano, text); err == nil {
			text = at.String()
		} else if number, ok := new(big.Rat).SetString(text); ok && (token != text || strings.Contains(text, ".")) {
			text = number.String()
		}

		tokens = append(tokens, text)
	}

	return tokens
}

func TestFilesOfPyarrowAndDuckDBKeepTheirValues(t *testing.T) {
	r := newRig(t)
	written := harness.RunPython(t, writers, r.from)

	var want [][]string
	for line := range strings.Lines(written) {
		want = append(want, values(t, line))
	}

	ways, err := os.ReadDir(r.from)
	harness.Must(t, err)

	if len(ways) != 19 || len(want) != 700 {
		t.Fatalf("%d rows were written in %d ways", len(want), len(ways))
	}

	var verdicts []string
	for _, way := range ways {
		name := strings.TrimPrefix(way.Name(), "way=")
		verdicts = append(verdicts, name+"|1")

		printed := slices.Collect(strings.Lines(r.ends(r.sinkd("files", "cat", r.from, "--partition", way.Name()), 0).Stdout()))
		if len(printed) != len(want) {
			t.Fatalf("%s: printed %d rows", name, len(printed))
		}

		for i, line := range printed {
			if got := values(t, strings.Replace(line, `,"way":"`+name+`"`, "", 1)); !slices.Equal(got, want[i]) {
				t.Fatalf("%s, row %d:\n got %q\nwant %q", name, i, got, want[i])
			}
		}
	}

	r.load(int64(len(ways)*len(want)), 0)
	r.expectColumns("at Nullable(DateTime64(9, 'UTC'))", "blob Nullable(String)",
		"d18 Nullable(Decimal(18, 6))", "d38 Nullable(Decimal(38, 10))", "d9 Nullable(Decimal(9, 2))", "day Nullable(Date32)",
		"f32 Nullable(Float32)", "f64 Nullable(Float64)", "flag Nullable(Bool)",
		"i32 Nullable(Int32)", "i64 Nullable(Int64)", "i8 Nullable(Int8)", "id Nullable(Int64)",
		"matrix Array(Array(Nullable(Int32)))", "nothing Nullable(Int32)", "points Array(Tuple(x Nullable(Int32), tags Array(Nullable(String))))",
		"sizes Map(String, Nullable(Int32))", "text Nullable(String)", "u32 Nullable(UInt32)", "u64 Nullable(UInt64)", "way Nullable(String)")

	r.db.Exec("CREATE TABLE reference AS t", "INSERT INTO reference SETTINGS date_time_input_format = 'best_effort', precise_float_parsing = 1 FORMAT JSONEachRow\n"+written)
	const rows = "arraySort(groupArray(toString(tuple(* EXCEPT (way, blob), %s))))"

	r.expect(fmt.Sprintf("SELECT way, "+rows+" = (SELECT "+rows+" FROM reference) FROM t GROUP BY way ORDER BY way", "base64Encode(blob)", "blob"), verdicts...)
}
