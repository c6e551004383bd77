package firstrun

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// confusable has pairs of fields, of which ClickHouse cannot take the later beside the earlier, and what then overflows.
var confusable = []struct{ earlier, later, overflow string }{
	{`"user":{"n":1}`, `"user":{"a.b":1,"a":{"b":2}}`, `{"user":{"a":{"b":2}}}`},
	{`"log":{"level":"info"}`, `"log.level":"warn"`, `{"log.level":"warn"}`},
	{`"host.name":"a"`, `"host":"text"`, `{"host":"text"}`},
	{`"labels":{}`, `"labels.keys":"a"`, `{"labels.keys":"a"}`},
	{`"nums":[1]`, `"nums.size0":7`, `{"nums.size0":7}`},
	{`"os":{"name":"a"},"os.name":"a"`, `"os.name":"b"`, ""},
}

func TestFieldsThatClickHouseWouldConfuseOverflow(t *testing.T) {
	t.Parallel()

	var earlier, later, want []string
	for i, c := range confusable {
		earlier = append(earlier, c.earlier)
		later = append(later, fmt.Sprintf(`{"id":%d,%s}`, i+1, c.later))
		want = append(want, c.overflow)
	}

	u := newUser(t)
	u.load("events", 1, slices.Repeat([]string{`{"id":0,` + strings.Join(earlier, ",") + "}"}, 30))
	u.init("events", "--dsn", u.db.DSN)
	u.run()

	u.broker.Produce("events", 0, later...)
	u.run()

	u.expectRows("SELECT _rest FROM events WHERE id > 0 ORDER BY id", want...)
	expectAll(t, u.sinkd(0, "verify"), "36 matched")
}

func TestWithNoOverflowTheyAreRefused(t *testing.T) {
	t.Parallel()

	u := newUser(t)
	u.configure(u.db.DSN, `dead_letter: {topic: dead}, schema: {columns: {labels: "Map(String, String)"}}`, "")
	u.load("t", 1, []string{
		`{"id":0,"a.b":1,"a":{"b":2}}`,
		`{"id":1,"log":{"level":"info"},"host.name":"a","labels":{"k":"v"},"os":{"kind":"a"},"os.name":"b","file":"f"}`,
	})

	u.run()

	u.broker.Produce("t", 0, `{"id":2,"log.level":"warn"}`, `{"id":3,"host":"text"}`, `{"id":4,"labels.keys":"a"}`,
		`{"id":5,"os":{"name":"c"}}`, `{"id":6,"host.name":"a","host":{"name":"b"}}`, `{"id":7,"file.size":1}`)
	u.run()

	u.expectRows("SELECT id FROM t ORDER BY id", "1", "7")

	letters := u.sinkd(0, "dead-letter", "list")
	expectAll(t, letters, "schema.fields", "schema.overflow", "two values")
}

func TestAVersionIsNotTakenForADate(t *testing.T) {
	t.Parallel()

	u := newUser(t)
	u.load("events", 1, []string{`{"version":"2024.1.3"}`, `{"version":"2024.10.1"}`})
	u.init("events", "--dsn", u.db.DSN)
	u.run()

	u.expectRows("SELECT version FROM events ORDER BY _offset", "2024.1.3", "2024.10.1")
}
