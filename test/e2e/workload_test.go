package e2e

import (
	"testing"

	"github.com/sinkd/sinkd/test/harness"
	"github.com/sinkd/sinkd/test/workload"
)

func TestWorkloadsArriveAsClickHouseReadsThem(t *testing.T) {
	brokers := map[string]func(testing.TB) *harness.Broker{
		"apache": harness.Kafka, "fake": func(t testing.TB) *harness.Broker { return harness.FakeKafka(t) },
	}

	for name, broker := range brokers {
		for _, w := range []workload.Workload{workload.Orders(1), workload.Shuffled(2), workload.Wide(3)} {
			t.Run(name+"/"+w.Name, func(t *testing.T) {
				const n = 3000

				r := newRig(t, broker(t), 4)
				r.db.Exec(w.DDL("t"))
				r.kafka.Load(r.topic, 4, w.Records(0, n))
				r.runOnce(0, "batch: {max_rows: 700}")
				r.expectWorkload(w, n)

				// Nothing is left, and nothing is repeated.
				r.runOnce(0)
				r.expectWorkload(w, n)
			})
		}
	}
}
