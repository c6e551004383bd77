package operate

import (
	"fmt"
	"testing"

	"github.com/sinkd/sinkd/test/harness"
)

// mistake runs a command that must exit with 2, and returns what it says.
func (s *instance) mistake(command string) string {
	s.t.Helper()

	p := s.command(command, "-c", s.file)
	finish(s.t, p, 2)

	return p.Logs()
}

func TestAMistakeInAnExpressionGivesItsLinePlaceAndRemedy(t *testing.T) {
	t.Parallel()

	// The keys of each case begin on line 6.
	for name, c := range map[string]struct{ keys, where, remedy string }{
		"where": {
			"transform:\n      where: \"'é' = lowr(a)\"",
			"line 7: pipelines[0].transform.where: at character 7, there is no function lowr", "did you mean lower?",
		},
		"set": {
			"transform:\n      set:\n        a: a + 1\n        b: at > now()",
			"line 9: pipelines[0].transform.set.b: at character 6, now depends on the clock", "use _timestamp or _offset",
		},
		"a route's where": {
			"routes:\n      - {where: a = 1, table: a}\n      - table: b\n        where: b = NULL",
			"line 9: pipelines[0].routes[1].where: at character 5, a comparison with NULL never holds", "write IS NULL",
		},
		"table_from": {
			"routes:\n      - table_from: concat(\"ev_\", type)",
			"line 7: pipelines[0].routes[0].table_from: at character 8, double quotes are ambiguous", "put text in 'single quotes'",
		},
		"a route's transform": {
			"routes:\n      - table: a\n        transform:\n          where: a AND lower(a, b)",
			"line 9: pipelines[0].routes[0].transform.where: at character 7, lower is given 2 arguments", "give it 1",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()

			pipeline := fmt.Sprintf("  - name: p\n    topics: [t]\n    %s\n    %s\n", intoFiles(t.TempDir()), c.keys)
			s := configure(t, plainKafka(harness.FakeKafka(t)), pipeline)

			for _, command := range []string{"run", "check"} {
				expectAll(t, s.mistake(command), "sinkd.yaml, "+c.where, c.remedy)
			}
		})
	}
}

func TestAMirrorInIcebergIsRefusedWithTheRemedy(t *testing.T) {
	t.Parallel()

	sink := fmt.Sprintf("iceberg: {catalog: %q, table: shop.t}", t.TempDir())
	s := configure(t, plainKafka(harness.FakeKafka(t)), entry("p", "t", sink, "envelope: debezium", "mode: mirror"))

	expectAll(t, s.mistake("run"), "line 3: pipelines[0].mode", "set mode: history")
}
