package firstrun

import (
	"fmt"
	"testing"
)

func TestFieldsThatClickHouseWouldConfuseOverflow(t *testing.T) {
	t.Parallel()

	for _, c := range []struct{ name, sampled, later, overflow string }{
		{"two members", `"user":{"n":1}`, `"user":{"a.b":1,"a":{"b":2}}`, `{"user":{"a":{"b":2}}}`},
		{"the size of a list", `"nums":[1]`, `"nums.size0":7`, `{"nums.size0":7}`},
		{"the keys of a map", `"labels":{}`, `"labels.keys":"a"`, `{"labels.keys":"a"}`},
		{"a configured member", `"log":{"level":"info"}`, `"log.level":"warn"`, `{"log.level":"warn"}`},
		{"the start of a dotted name", `"log.level":"info"`, `"log":"text"`, `{"log":"text"}`},
		{"both in the sample", `"log":{"level":"info"},"log.level":"info"`, `"log.level":"warn"`, ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			u := newUser(t)

			var sample []string
			for id := range 30 {
				sample = append(sample, fmt.Sprintf(`{"id":%d,%s}`, id, c.sampled))
			}

			u.load("events", 1, sample)
			u.init("events", "--dsn", u.db.DSN)
			u.run()

			u.broker.Produce("events", 0, `{"id":30,`+c.later+`}`)
			u.run()

			u.expectRows("SELECT id, _rest FROM events WHERE id = 30", "30|"+c.overflow)
			expectAll(t, u.sinkd(0, "verify"), "31 matched")
		})
	}
}

func TestAVersionIsNotTakenForADate(t *testing.T) {
	t.Parallel()

	u := newUser(t)
	u.load("events", 1, []string{`{"version":"2024.1.3"}`, `{"version":"2024.10.1"}`})
	u.init("events", "--dsn", u.db.DSN)
	u.run()

	u.expectRows("SELECT version FROM events ORDER BY _offset", "2024.1.3", "2024.10.1")
}
