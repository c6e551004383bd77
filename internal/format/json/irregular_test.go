package json_test

import (
	"testing"

	"github.com/sinkd/sinkd/internal/format/formattest"
	"github.com/sinkd/sinkd/internal/format/json"
	"github.com/sinkd/sinkd/internal/format/logical"
	"github.com/sinkd/sinkd/pkg/batch"
)

// stored returns what a Tuple of some columns makes of a record. Other fields are left out.
func stored(t *testing.T, columns, record string, rules batch.Rules) (string, error) {
	rules.Unknown = func(string) batch.Appender { return batch.Discard }
	typ := formattest.Tuple(t, columns)

	column, err := formattest.Store((&json.Bare{MaxDepth: 8}).NewWalker(), []byte(record), typ, rules)
	if err != nil {
		return "", err
	}

	return logical.Spell(typ, column, 0), nil
}

func TestPythonsNaNAndInfinityAreFloats(t *testing.T) {
	for _, c := range [][3]string{
		{"a Float64, b Float32, c Float64", `{"a": NaN, "b":Infinity, "c":-Infinity, "other":[NaN]}`, `(nan,inf,-inf)`},
		{"a Array(Float64), b Map(String, Float64)", `{"a":[1.5,NaN,-Infinity],"b":{"x":NaN}}`, `([1.5,nan,-inf],{'x':nan})`},
		{"a String, b String", `{"a":{"x": [NaN, 1.50]},"b":{"x": 1}}`, `('{"x":["NaN",1.50]}','{"x": 1}')`},
	} {
		got, err := stored(t, c[0], c[1], batch.Rules{})
		if got != c[2] {
			t.Errorf("%s gave %s, %v; want %s", c[1], got, err, c[2])
		}
	}

	for _, record := range []string{`{"a":NaN}`, `{"b":-NaN}`, `{"b":Inf}`, `{"b":Infinityy}`, `{"b":nan}`} {
		if got, err := stored(t, "a Int64, b Float64", record, batch.Rules{}); err == nil {
			t.Errorf("%s gave %s", record, got)
		}
	}
}

func TestHalfASurrogatePairMattersOnlyToItsColumn(t *testing.T) {
	got, err := stored(t, "a String", `{"a":"\ud83d\ude00","b":"cut \ud83d","c":{"\ude00":["\ud83d\u0041"]}}`, batch.Rules{})
	if got != `('😀')` {
		t.Errorf("got %s, %v", got, err)
	}

	for _, c := range [][3]string{
		{"a String", `{"a":"cut \ud83d"}`, `('cut �')`},
		{"a String", `{"a":"\ude00\ud83d\ud83d\ude00\ud83d\u0041"}`, `('��😀�A')`},
		{"a Array(String)", `{"a":["\ud83d"]}`, `(['�'])`},
		{"a Map(String, String)", `{"a":{"\ud83d":"x"}}`, `({'�':'x'})`},
		{"a String", `{"a":{"b":"\ud83d"}}`, `('{"b":"�"}')`},
	} {
		_, err := stored(t, c[0], c[1], batch.Rules{})
		formattest.WantError(t, err, "surrogate", "schema.on_bad_text")

		replaced := 0
		rules := batch.Rules{ReplaceBadText: func(string) bool { return true }, OnAdjust: func(batch.Adjustment) { replaced++ }}

		got, err := stored(t, c[0], c[1], rules)
		if got != c[2] || replaced != 1 {
			t.Errorf("%s gave %s, %v, and %d replacements; want %s", c[1], got, err, replaced, c[2])
		}
	}
}
