package audit

import "testing"

func TestVerifyFindsRowsThatOutliveTheirDeleteUnderATransform(t *testing.T) {
	r := newChangeRig(t, 2)
	r.keys["transform"] = `{where: "n > 0", set: {body: upper(body)}}`

	r.send(0, change("c", 1, 1, row(1, "a")), change("t", 2, 0, ""))
	r.deliver()

	r.send(1, change("c", 3, 2, row(1, "b")), change("c", 4, 3, row(1, "c")), change("c", 5, 4, row(1, "d")), change("c", 6, 5, row(0, "e")),
		change("d", 7, 2, ""), change("u", 8, 3, row(0, "c")))
	r.deliver()
	r.expect(final, "4|1|D")
	r.verify("--strict")

	// Key 1 was truncated, key 2 deleted, and key 3 has stopped matching the filter.
	for id := 1; id <= 3; id++ {
		r.overwrite(id, "0 AS is_deleted")
	}

	r.verify("", "different: 0 offset 0: a truncate came after it, but its key still has a row",
		"different: 1 offsets 4-5: its key was deleted, but still has a row")
}
