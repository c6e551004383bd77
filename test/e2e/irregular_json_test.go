package e2e

import "testing"

func TestPythonsJSONIsStored(t *testing.T) {
	r := newFormatRig(t)
	r.db.Exec("CREATE TABLE t (id Int32, x Float64, note String) ENGINE = MergeTree ORDER BY id")
	r.produce(0, `{"id": 1, "x": NaN, "cut": "\ud83d"}`, `{"id": 2, "x": -Infinity, "\ude00": [Infinity]}`, `{"id": 3, "note": "a\ud83d"}`)
	r.runOnce(0, r.deadLetterKey(), "schema: {new_fields: ignore}")
	r.expect("SELECT id, toString(x) FROM t ORDER BY id", "1|nan", "2|-inf")
	r.expectReasons("schema.on_bad_text")
}

func TestPythonsJSONMakesItsOwnColumns(t *testing.T) {
	r := newFormatRig(t)
	keys := "schema: {new_fields: add, on_bad_text: replace}"

	r.produce(0, `{"id": 1, "x": 1.5, "y": NaN, "note": "a\ud83d"}`)
	r.runOnce(0, keys)
	r.produce(0, `{"id": 2, "x": Infinity, "y": 2}`)
	r.runOnce(0, keys)
	r.expect("SELECT id, toString(x), toString(y), ifNull(note, '') FROM t ORDER BY id", "1|1.5|nan|a\ufffd", "2|inf|2|")
}

func TestHalfASurrogatePairIsKeptInTheOverflow(t *testing.T) {
	r := newFormatRig(t)
	r.db.Exec("CREATE TABLE t (id Int32, note String, _rest String) ENGINE = MergeTree ORDER BY id")
	r.produce(0, `{"id": 1, "note": "\ud83d"}`, `{"id": 2, "\ud83d": 1}`, `{"id": 3, "other": ["\ud83d"]}`, `{"id": 4, "other": NaN}`)

	const keys = "schema: {new_fields: ignore, overflow: _rest}"

	r.runOnce(0, keys)
	r.expect("SELECT id, _rest FROM t ORDER BY id", `1|{"note":"\ud83d"}`, `2|{"\ud83d":1}`, `3|{"other":["\ud83d"]}`, `4|{"other":"NaN"}`)
}
