package cdc

import (
	"fmt"
	"strings"
	"testing"
)

func TestAnALTERThatHidesAFieldFromTheTransformBlocks(t *testing.T) {
	const rename = "ALTER TABLE t RENAME COLUMN %s TO other"

	for name, c := range map[string]struct {
		statements []string
		// rowAt is before or after the statements, which begin at 20.
		rowAt int
		want  string
	}{
		"a mask's rename":         {[]string{fmt.Sprintf(rename, "email")}, 10, "names email, which is called other"},
		"a row after that rename": {[]string{fmt.Sprintf(rename, "email")}, 40, "names email, which is called other"},
		"a filter's rename":       {[]string{fmt.Sprintf(rename, "plan")}, 10, "names plan, which is called other"},
		"a drop and a namesake": {
			[]string{"ALTER TABLE t DROP COLUMN email", "ALTER TABLE t ADD COLUMN email text"}, 10, "which is called email_dropped",
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 1, maskUsers)
			for i, statement := range c.statements {
				r.alter(20+i, statement)
			}

			r.send(user("c", c.rowAt, 1, "pro", "SECRET-A").fromMySQL().typed("plan string", "email string?"))
			r.start().WaitLog(t, c.want)
		})
	}
}

func TestATransformThatFollowsARenameGoesOn(t *testing.T) {
	r := newRig(t, 1, `transform: {set: {mail: "substring(mail, 8)"}}`)
	r.alter(20, "ALTER TABLE t RENAME COLUMN email TO mail")
	r.send(user("c", 10, 1, "pro", "SECRET-A").fromMySQL().typed("plan string", "email string?"))

	r.run(0)
	r.expect("SELECT id, mail FROM t FINAL", "1|A")
}

func TestFiltersAndComputedFieldsBesideUnchangedValues(t *testing.T) {
	r := newRig(t, 1, "dead_letter: {topic: dead}",
		`transform: {where: "plan != 'test'", set: {spam: "position(email, 'pills') > 0", label: "concat(plan, email)"}}`)
	r.kafka.CreateTopic("dead", 1)

	// The first row stops matching, although its label cannot be computed.
	r.send(user("c", 1, 1, "pro", "a"), user("u", 2, 1, "test", placeholder), user("c", 3, 2, "pro", "b"))
	r.run(0)
	r.expect("SELECT id, label FROM t FINAL", "2|prob")

	// The second changes its key with a computed value of zero. The third comes back at the position at which it was left out.
	r.keys[1] = `transform: {where: "plan != 'test'", set: {spam: "position(email, 'pills') > 0"}}`
	r.send(user("d", 4, 2, "", "").with("__debezium.newkey"), user("c", 4, 20, "pro", placeholder),
		user("r", 5, 3, "test", "c"), user("u", 5, 3, "pro", placeholder))
	r.run(0)
	r.expect("SELECT id, email, toUInt8(spam) FROM t FINAL", "20|b|0")

	letters := r.deadLetters()
	if len(letters) != 1 || !strings.Contains(fmt.Sprint(letters), "its earlier value is not in the table") {
		t.Errorf("the dead letters are %v", letters)
	}
}

func TestAnUnchangedParsedFieldKeepsTheColumnsOfItsMembers(t *testing.T) {
	r := newRig(t, 1, `transform: {parse_json: [doc]}`)
	r.db.CreateTable("t", "id Int64, plan String, `doc.n` Nullable(Int64), _version UInt64, is_deleted UInt8", replacing+"ORDER BY id")

	r.send(change("c", 1, `{"id":1,"plan":"a","doc":"{\"n\":7}"}`), change("u", 2, `{"id":1,"plan":"b","doc":"`+placeholder+`"}`))
	r.run(0)
	r.expect("SELECT plan, `doc.n` FROM t FINAL", "b|7")
}

func TestAHistorysDeleteKeepsAKeyThatIsMaskedUnderAnotherName(t *testing.T) {
	r := newRig(t, 1, "mode: history", `transform: {where: "plan != 'test'", set: {uid: "hex(toString(id))"}}`, "schema: {exclude: [id]}")
	r.send(user("c", 1, 1, "pro", "a"), change("d", 2, `{"id":1,"plan":null,"email":null}`))

	r.run(0)
	r.expect("SELECT _op, uid FROM t ORDER BY _version", "c|31", "d|31")
}
