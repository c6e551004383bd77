package firstrun

import (
	"fmt"
	"strings"
	"testing"
)

// configure writes a pipeline from the topic t, with more of the pipeline's keys and of its sink's.
func (u *user) configure(dsn, keys, sinkKeys string) {
	u.t.Helper()
	u.write("sinkd.yaml", fmt.Sprintf("kafka: {brokers: [%q]}\npipelines: [{name: p, topics: [t], clickhouse: {dsn: %q, %s}, %s}]",
		u.broker.Addr, dsn, sinkKeys, keys))
}

func TestARefusedSampleWarnsAndStrictFailsOnIt(t *testing.T) {
	t.Parallel()

	u := newUser(t)
	u.load("t", 1, []string{`{"id":1}`})
	u.broker.CreateTopic("dead", 1, "retention.ms=-1")
	u.configure(u.db.DSN, "dead_letter: {topic: dead}", "")
	u.sinkd(0, "check", "--strict")

	u.broker.Produce("t", 0, "[INFO] started")
	expectAll(t, u.sinkd(0, "check"), "warning  of 2 sampled records, 1 would be stored, 1 refused", "not JSON")
	expectAll(t, u.sinkd(1, "check", "--strict", "--json"), `"ok":false`, "--strict is set")
}

func TestTheServerJudgesTheDDLAndNothingIsCreated(t *testing.T) {
	t.Parallel()

	u := newUser(t)
	u.load("t", 1, []string{`{"id":1,"at":"2026-01-31T12:00:00Z"}`})

	const ttl = `ttl: "at + INTERVAL 100 YEAR"`

	missing := "database: " + u.db.Name + "_new, "
	for _, c := range []struct{ keys, sinkKeys, refusal string }{
		{`schema: {columns: {at: "Nullable(DateTime)"}}`, ttl, "list it in schema.required"},
		{`schema: {columns: {at: DateTime}, required: [at]}`, ttl, ""},
		{"", "order_by: [idd]", "idd"},
		{"", `partition_by: "toYYYYMM(at)"`, "toYYYYMM"},
		{"", "settings: {no_such: 1}", "no_such"},
		{"", "engine: ReplacingMergeTre", "ReplacingMergeTre"},
		{`schema: {columns: {at: "String CODEC(T64)"}}`, "", "T64"},
	} {
		for _, dsn := range []string{u.db.DSN, u.db.HTTPDSN} {
			u.configure(dsn, c.keys, missing+c.sinkKeys)

			if c.refusal == "" {
				expectAll(t, u.sinkd(0, "check"), "ClickHouse accepts the DDL")
				continue
			}

			_, reason, _ := strings.Cut(u.sinkd(1, "check"), "ClickHouse would refuse the DDL")
			reason, _, _ = strings.Cut(reason, "\n")
			expectAll(t, reason, c.refusal)
		}
	}

	u.expectRows("SELECT name FROM system.databases WHERE name = '" + u.db.Name + "_new'")

	u.db.Exec("CREATE TABLE t (id Int64) ENGINE = MergeTree ORDER BY id")
	u.configure(u.db.DSN, `schema: {new_fields: add, columns: {at: "String DEFAULT toString(id)"}}`, "")
	expectAll(t, u.sinkd(0, "check"), "ClickHouse accepts the DDL")

	u.configure(u.db.DSN, `schema: {new_fields: add, columns: {at: "String DEFAULT toString(idd)"}}`, "")
	expectAll(t, u.sinkd(1, "check"), "ClickHouse would refuse the DDL")
	u.expectRows("SELECT table, name FROM system.columns WHERE database = currentDatabase()", "t|id")
}
