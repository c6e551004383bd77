package clickhouse

import (
	"testing"

	"github.com/sinkd/sinkd/internal/destination/feature"
	"github.com/sinkd/sinkd/pkg/sink"
	"github.com/sinkd/sinkd/test/harness"
)

func TestRemovedRowsLeaveEveryServerAndCanComeAgain(t *testing.T) {
	onEachTopology(t, harness.Replicas, func(f *clusterFixture) {
		f.create()
		f.must(f.publish("a", ids(0, 100)))

		remover, ok := f.documentedUser(1, "ALTER DELETE ON "+f.db.Name+".*").table.(feature.RowRemover)
		if !ok {
			f.Fatal("the table removes no rows")
		}

		rows := feature.Selection{{Span: sink.Span{Topic: "events", From: 40, To: 100}}}

		count, err := remover.CountRemovable(f.Context(), rows)
		if err != nil || count != 60 {
			f.Fatalf("counted %d rows: %v", count, err)
		}

		for range 2 {
			f.must(remover.RemoveRows(f.Context(), rows))
			f.expectIDsEverywhere(40)
		}

		f.must(f.publish("b", ids(40, 100)))
		f.expectIDsEverywhere(100)
	})
}
