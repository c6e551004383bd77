package firstrun

import (
	"fmt"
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
