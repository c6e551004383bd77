package decode_test

import (
	"encoding/base64"
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/sinkd/sinkd/internal/decode"
	"github.com/sinkd/sinkd/pkg/batch"
)

func TestOverflowTakesWhatHasNoPlace(t *testing.T) {
	const columns = "id Int8, t Tuple(a Int8, u Tuple(b Int8)), `d.x` Int8, l Array(Tuple(n Int8)), m Map(String, Int8), s String, _rest String"

	newTable(t, columns, "schema: {overflow: _rest}").expect(
		`{"id":1,"s":{"k": [1]}}`, `id=1 s='{"k": [1]}'`,
		`{"id":"OK","new":1.50,"n":null,"e":[]}`, `_rest='{"id":"OK","new":1.50,"e":[]}'`,
		`{"id":{"deep":[1e3]},"t":7}`, `_rest='{"id":{"deep":[1e3]},"t":7}'`,
		`{"t":{"a":1,"u":{"b":300,"c":true},"v":"x"},"id":2}`, `id=2 t=(1,(0)) _rest='{"t":{"u":{"b":300,"c":true},"v":"x"}}'`,
		`{"d":{"x":1,"y":2}}`, `d.x=1 _rest='{"d":{"y":2}}'`,
		`{"l":[{"n":1},{"n":"x"}],"m":{"a":1},"id":3}`, `id=3 m={'a':1} _rest='{"l":[{"n":1},{"n":"x"}]}'`,
		`{"l":[{"n":1,"more":2}],"m":{"a":1,"b":[]}}`, `_rest='{"l":[{"n":1,"more":2}],"m":{"a":1,"b":[]}}'`,
		`{"l":[{"n":4}]}`, `l=[(4)]`,
		`{"id":1,"id":2,"t":{"a":1},"t":{"a":2}}`, `id=1 t=(1,(0)) _rest='{"id":2,"t":{"a":2}}'`,
		`{"ID":1,"id":2}`, `id=2 _rest='{"ID":1}'`,
		`{"_rest":{"mine":1}}`, `_rest='{"_rest":{"mine":1}}'`,
		`{"new":1,"l":[{"n":`, "!invalid JSON",
		`{"id":5}`, "id=5",
	)
}

func TestOverflowKeepsTheExactFormOfWhatAColumnCuts(t *testing.T) {
	newTable(t, "day Date32, f Float32, v Array(Float32), _rest String", "schema: {overflow: _rest}").expect(
		`{"day":"2026-01-31","f":0.1,"v":[0.5]}`, `day='2026-01-31' f=0.1 v=[0.5]`,
		`{"day":"2026-01-31 12:00","v":[0.123456789]}`, `day='2026-01-31' v=[0.12345679] _rest='{"day":"2026-01-31 12:00","v":[0.123456789]}'`,
	)
}

func TestAGuessedTypeConvertsNothingButStillWidens(t *testing.T) {
	m := newTable(t, "", "schema: {overflow: _rest}")
	m.expect(`{"n":200,"s":"a","l":[1]}`, "n=200 s='a' l=[1]")
	m.expect(`{"n":"007","s":1,"l":[true]}`, `_rest='{"n":"007","s":1,"l":[true]}'`, `{"s":{"a":1}}`, `_rest='{"s":{"a":1}}'`)
	m.deliver(segmentOf(`{"n":0.5}`, `{"l":[1e30]}`, `{"later":[]}`, `{"later":[{"a":1}]}`))
	m.deliver(segmentOf(`{"later":[{"b":1}]}`))
	m.expectColumns("n ?(Decimal(38, 18)), s ?(String), l ?(Array(?(Int128))), later ?(Array(?(Tuple(a ?(Int64), b ?(Int64)))))")
	m.expect(`{"n":1e-99}`, `_rest='{"n":1e-99}'`)
}

func TestExcludedFieldsReachNeitherOverflowNorText(t *testing.T) {
	const keys = "schema: {overflow: _rest, exclude: [card, user.card, props.who.email]}"

	newTable(t, "user Int8, card String, props String, _rest String", keys).expect(
		`{"card":1,"CARD":2,"user":{"card":3,"age":4}}`, `_rest='{"user":{"age":4}}'`,
		`{"user":[{"card":3},{"age":4}]}`, `_rest='{"user":[{},{"age":4}]}'`,
		`{"user":"{\"card\":3, \"age\":4}"}`, `_rest='{"user":"{\\"age\\":4}"}'`,
		`{"props":"{\"who\":[{\"id\":1,\"email\":\"a@b\"}],\"email\":1}"}`, `props='{"who":[{"id":1}],"email":1}'`,
		`{"props":"{ \"who\": 1 }"}`, `props='{ "who": 1 }'`,
		`{"props":"{\"who\":{\"email\":\"a@b\""}`, "!schema.exclude",
		`{"props":"{\"n\":01,\"who\":{\"email\":\"a@b\"}}"}`, "!schema.exclude",
		`{"props":"{} {\"who\":{\"\\u0065mail\":\"a@b\"}}"}`, "!schema.exclude",
		`{"props":"got {'who':{'email':'a@b'}}"}`, "!schema.exclude",
		`{"props":"{\"who\":\"{\\\"email\\\":1}\"}"}`, "!schema.exclude",
		`{"props":"[info] email sent {1}"}`, `props='[info] email sent {1}'`,
	)

	newTable(t, "_rest String", keys).expect(`{"user":{"card":3,"age":4}}`, `_rest='{"user":{"age":4}}'`, `{"user":[{"card":3}]}`, `_rest='{"user":[{}]}'`)
}

func TestExcludedFieldsAreRemovedFromBytes(t *testing.T) {
	const envelope = `{"schema":{"type":"struct","fields":[{"field":"user","type":"bytes"}]},"payload":{"user":%q}}`

	record := fmt.Sprintf(envelope, base64.StdEncoding.EncodeToString([]byte(`{"card":3,"age":4}`)))
	newTable(t, "user String", "schema: {exclude: [user.card]}").expect(record, `user='{"age":4}'`)
}

func TestRequiredFieldsRefuseAndNeverOverflow(t *testing.T) {
	const keys = `schema: {overflow: _rest, required: [n, uid], fields: {uid: user.id}, null_values: ["-"]}`

	newTable(t, "n Int8, uid Int8, _rest String", keys).expect(
		`{"N":1,"user":{"id":2,"x":3}}`, `n=1 uid=2 _rest='{"user":{"x":3}}'`,
		`{"user":{"id":2}}`, "!column n: the field is null or absent, and schema.required",
		`{"n":null,"user":{"id":2}}`, "!schema.required",
		`{"n":"-","user":{"id":2}}`, "!schema.required",
		`{"n":1,"user":{}}`, "!column user.id",
		`{"n":"x","user":{"id":2}}`, "!not a number",
		`{"n":1,"user":{"id":[]}}`, "!a list does not fit",
	)

	newTable(t, "_rest String", "schema: {overflow: _rest, required: [n]}").expect(`{"n":1}`, "!it needs a column")
	newTable(t, "n Int8, _rest String", "schema: {overflow: _rest, new_fields: reject}").expect(
		`{"x":[1]}`, "!schema.new_fields is reject", `{"n":300}`, `_rest='{"n":300}'`)
}

func TestRefusalsSuggestTheOverflow(t *testing.T) {
	newTable(t, "n Int8", "").expect(`{"n":[]}`, "!schema.overflow")
}

func TestAThousandNewKeysTakeAFewChanges(t *testing.T) {
	for keys, last := range map[string]string{"": "!schema.max_columns", "schema: {overflow: _rest}": `_rest='{"by_user":{"u1499":1}}'`} {
		var values []string
		for i := range 1500 {
			values = append(values, fmt.Sprintf(`{"by_user":{"u%d":1}}`, i))
		}

		m := newTable(t, "", keys)
		outcomes := m.deliver(segmentOf(values...))

		leaves := len(m.columns) - 1 + len(m.columns[0].Type.Fields)
		if m.barriers > 5 || leaves != 1000 || !strings.Contains(outcomes[1499], strings.TrimPrefix(last, "!")) {
			t.Errorf("%q: %d changes gave %d columns, and the last record %.100s", keys, m.barriers, leaves, outcomes[1499])
		}
	}
}

func TestOnlyStoredValuesAreCounted(t *testing.T) {
	m := newTable(t, "n Int8, l Array(Int8), _rest String", `schema: {overflow: _rest, on_excess_digits: round, null_values: [""]}`)
	result := m.layout().Decode(t.Context(), segmentOf(`{"n":1.5,"l":["x"],"a":1}`, `{"n":"","a":2}`, `{"n":1.5,"a":`), decode.Options{})
	defer result.Release()

	counts := result.Parts[0].Counts
	if counts.Adjusted[batch.Rounded] != 1 || counts.Adjusted[batch.Nulled] != 1 || counts.Overflowed != 3 ||
		!maps.Equal(counts.OverflowedFields, map[string]int{"l": 1, "a": 2}) {
		t.Errorf("%+v", counts)
	}
}

func TestAListedTypeConvertsAndKeepsWhatItWouldRespell(t *testing.T) {
	newTable(t, "", `schema: {overflow: _rest, columns: {x: Float64, at: DateTime, ok: Bool}}`).expect(
		`{"x":"1.1","ok":"true"}`, "x=1.1 ok=true",
		`{"x":"1.10","ok":1}`, `x=1.1 ok=true _rest='{"x":"1.10","ok":1}'`,
	)

	// Whoever made a table knew what its columns would get.
	newTable(t, "x Float64, ok Bool, _rest String", "schema: {overflow: _rest}").expect(`{"x":"1.10","ok":1}`, "x=1.1 ok=true")
}

func TestHalfASurrogatePairOverflowsAsItsEscape(t *testing.T) {
	const columns = "s String, l Array(String), m Map(String, Int8), d Dynamic, t Tuple(s String), _rest String"

	for _, record := range []string{
		`{"s":"a\ud83d"}`, `{"s":["\ud83d"]}`, `{"l":["a","\ude00b"]}`, `{"m":{"\ud83d":1}}`, `{"d":"\ud83d"}`, `{"\ud83d":{"\ud83e":"\ud83f"}}`,
	} {
		newTable(t, columns, "schema: {overflow: _rest, new_fields: add}").expect(record, "_rest='"+strings.ReplaceAll(record, `\`, `\\`)+"'")
	}

	newTable(t, columns, "schema: {overflow: _rest, on_bad_text: replace}").expect(
		`{"s":"\ud83d","n":"\ud83d"}`, "s='\ufffd' _rest='{\"n\":\"\ufffd\"}'")
	newTable(t, columns, "schema: {overflow: _rest, required: [s]}").expect(`{"s":"\ud83d"}`, "!schema.on_bad_text")
	newTable(t, columns, "schema: {new_fields: add}").expect(
		`{"\ud83d":1}`, "!surrogate pair", `{"t":{"\ud83d":1}}`, "!schema.overflow", `{"d":["\ud83d"]}`, "!schema.on_bad_text")
}
