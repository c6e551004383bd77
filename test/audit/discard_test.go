package audit

import (
	"fmt"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sinkd/sinkd/test/harness"
)

var listedOffset = regexp.MustCompile(`(?m)^p  \S+ offset (\d+)`)

// listed returns the offsets of the dead letters that some filters choose.
func (r *rig) listed(filters ...string) (offsets []string) {
	r.t.Helper()

	for _, match := range listedOffset.FindAllStringSubmatch(r.sinkd(0, append([]string{"dead-letter", "list"}, filters...)...).Stdout(), -1) {
		offsets = append(offsets, match[1])
	}

	slices.Sort(offsets)

	return offsets
}

// produceOnDays sends one record on each day of January 2026, from the given one on.
func (r *rig) produceOnDays(first int, values ...string) {
	for i, value := range values {
		r.kafka.ProduceRecords(&kgo.Record{Topic: r.topic, Value: []byte(value), Timestamp: time.Date(2026, 1, first+i, 12, 0, 0, 0, time.UTC)})
	}
}

func TestFiltersChooseWhatIsListedReplayedAndDiscarded(t *testing.T) {
	t.Parallel()

	r := newRig(t, harness.FakeKafka(t), 1).withDeadLetters()
	r.keys["schema"] = "{columns: {id: UInt8, qty: UInt8}}"
	r.produceOnDays(1, `{"id":1,"qty":1}`, `{"id":2,"qty":300}`, `{"id":300,"qty":3}`, `{"id":4,"qty":400}`, `{"id":`)
	r.deliver()

	same(t, r.listed(), []string{"1", "2", "3", "4"})
	same(t, r.listed("--column", "qty"), []string{"1", "3"})
	same(t, r.listed("--reason", "COLUMN ID"), []string{"2"})
	same(t, r.listed("--since", "2026-01-03", "--until", "2026-01-05"), []string{"2", "3"})

	r.keys["schema"] = "{columns: {id: UInt8, qty: UInt16}}"
	r.mutate("MODIFY COLUMN qty UInt16")
	contains(t, r.sinkd(0, "dead-letter", "replay", "--column", "qty", "--since", "2026-01-03").Stdout(), "1 replayed")
	r.expect("SELECT id, qty FROM t ORDER BY id", "1|1", "4|400")

	contains(t, r.sinkd(1, "dead-letter", "replay").Logs(), "2 letters still fail", "dead-letter discard")
	contains(t, r.sinkd(0, "dead-letter", "discard", "--column", "id", "--why", "a test order").Stdout(), "1 discarded")
	contains(t, r.sinkd(0, "dead-letter", "list", "--column", "id").Stdout(), "discarded by ", ": a test order)")
	contains(t, r.sinkd(0, "dead-letter", "discard").Stdout(), "1 discarded, 3 already")

	// Even a table that would take it now is not given a discarded record.
	r.keys["schema"] = "{columns: {id: UInt16, qty: UInt16}}"
	r.mutate("MODIFY COLUMN id UInt16")
	contains(t, r.sinkd(0, "dead-letter", "replay").Stdout(), "0 replayed", "0 still failing", "2 were discarded")
	r.expect("SELECT id, qty FROM t ORDER BY id", "1|1", "2|300", "4|400")

	report := r.verify("")
	same(t, fmt.Sprint(report.Matched, report.DeadLetters, report.Discarded), "3 2 2")
}

func TestADiscardedRecordOfSeveralRowsCountsAsDiscarded(t *testing.T) {
	t.Parallel()

	r := newRig(t, harness.FakeKafka(t), 1).withDeadLetters()
	r.keys["split"], r.keys["schema"] = "true", "{columns: {id: UInt8}}"
	r.produceOnDays(1, `[{"id":1}]`, `[{"id":2},{"id":300}]`)
	r.deliver()

	contains(t, r.sinkd(0, "dead-letter", "discard").Stdout(), "1 discarded")

	r.keys["schema"] = "{columns: {id: UInt16}}"
	r.mutate("MODIFY COLUMN id UInt16")

	report := r.verify("")
	same(t, fmt.Sprint(report.Matched, report.DeadLetters, report.Discarded), "1 1 1")
}
