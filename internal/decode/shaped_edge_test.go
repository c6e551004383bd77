package decode_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

func TestAFieldThatIsParsedOrExplodedMayComeOnlyOnce(t *testing.T) {
	for _, settings := range []string{"", "overflow: _rest", "exclude: [p, a.p]"} {
		expectShaped(t, `transform: {parse_json: [p, a.p], set: {n: p.n}}, schema: {`+settings+`}`,
			`{"p":"{\"n\":1}","id":1,"p":"{\"n\":\"SECRET\"}"}`, "!parse_json: p comes twice",
			`{"p":null,"p":"{\"n\":1}"}`, "!parse_json: p comes twice",
			`{"a.p":"1","a":{"p":"2"}}`, "!parse_json: a.p comes twice")

		expectShaped(t, `transform: {explode: p, set: {n: p}}, schema: {`+settings+`}`,
			`{"p":[1],"p":[2,3]}`, "!explode: p comes twice",
			`{"p":[],"p":[2,3]}`, "!explode: p comes twice")
	}
}

func TestAKeyThatComesTwiceWithinAParsedField(t *testing.T) {
	const record = `{"p":"{\"n\":1,\"n\":2}"}`

	expectShaped(t, `transform: {parse_json: [p]}`, record, "!two values")

	newTable(t, "p Tuple(n Int8), _rest String", `transform: {parse_json: [p]}, schema: {overflow: _rest}`).expect(
		record, `p=(1) _rest='{"p":{"n":2}}'`)

	newTable(t, "p Tuple(n Int8), _rest String", `transform: {parse_json: [p], set: {p.n: "0"}}, schema: {overflow: _rest}`).expect(
		`{"p":"{\"n\":\"SECRET\",\"n\":\"SECRET\"}"}`, `p=(0) _rest='{"p":{"n":0}}'`)
}

func TestAnObjectThatComesTwiceLosesNothingToSet(t *testing.T) {
	const keys, record = `transform: {where: "k = 1", set: {u.email: "'m'"}}`, `{"k":1,"u":{"email":"SECRET","x":1},"u":{"y":2}}`

	expectShaped(t, keys, record, "!two values")

	newTable(t, "k Int8, u Tuple(email String, x Int8), _rest String", keys+", schema: {overflow: _rest}").expect(
		record, `k=1 u=('m',1) _rest='{"u":{"y":2,"email":"m"}}'`)
}

func envelopeOf(name, fieldType, value string) string {
	return fmt.Sprintf(`{"schema":{"type":"struct","name":%q,"fields":[{"field":"v",%s}]},"payload":{"v":%s}}`, name, fieldType, value)
}

// A format reads a value before the transform can mask it.
func TestAValueThatContradictsItsSchemaIsNotQuoted(t *testing.T) {
	const (
		bytes     = `"type":"bytes"`
		timestamp = `"type":"int64","name":"org.apache.kafka.connect.data.Timestamp"`
		pairs     = `"type":"map","keys":{"type":"int16"},"values":{"type":"string"}`
		decimal   = `"type":"struct","name":"io.debezium.data.VariableScaleDecimal",` +
			`"fields":[{"field":"scale","type":"int32"},{"field":"value","type":"bytes"}]`
	)

	expectShaped(t, `transform: {set: {v: "0"}}`,
		envelopeOf("E", bytes, `"SECRET!"`), "!column v: its text is not base64",
		envelopeOf("E", timestamp, `41111111111111111111`), "!column v: its number is not a 64-bit integer",
		envelopeOf("E", pairs, `["SECRET"]`), "!column v: text does not fit a map's entry",
		envelopeOf("E", decimal, `{"scale":2,"value":4111.11}`), "!column v: a number does not fit its member value")
}

// The rows of a run are stored after the reader has gone on to other schemas.
func TestHeldRowsKeepTheirOwnSchemas(t *testing.T) {
	const text, bytes = `"type":"string"`, `"type":"bytes"`

	newTable(t, "v String, s String", `transform: {set: {s: "concat(ifNull(_schema, '-'), ' ', v)"}}`).expect(
		envelopeOf("A", text, `"YQ=="`), `v='YQ==' s='A YQ=='`,
		envelopeOf("B", bytes, `"YQ=="`), `v='a' s='B a'`,
		envelopeOf("B", bytes, `"Yg=="`), `v='b' s='B b'`,
		`{"v":"\u0063"}`, `v='c' s='- c'`,
		envelopeOf("A", text, `"\u0064"`), `v='d' s='A d'`)
}

func TestAvroIsShaped(t *testing.T) {
	const event = `{"type":"record","name":"E","fields":[{"name":"id","type":"int"},{"name":"pin","type":"string"}]}`

	file := filepath.Join(t.TempDir(), "e.avsc")
	if err := os.WriteFile(file, []byte(event), 0o600); err != nil {
		t.Fatal(err)
	}

	expectShaped(t, fmt.Sprintf(`format: avro, schema: {file: %q}, transform: {where: "id != 2", set: {pin: "length(pin)"}}`, file),
		"\x02\x0cSECRET", "id=1 pin=6",
		"\x04\x0cSECRET", "filtered",
		"\x04\x0eSECRET", "!")
}
