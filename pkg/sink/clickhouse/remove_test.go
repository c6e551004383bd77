package clickhouse

import (
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/sinkd/sinkd/internal/destination/feature"
	"github.com/sinkd/sinkd/pkg/sink"
	"github.com/sinkd/sinkd/test/harness"
)

func TestRemovedRowsLeaveEveryServerAndCanComeAgain(t *testing.T) {
	onEachTopology(t, harness.Replicas, func(f *clusterFixture) {
		f.create()
		f.must(f.publish("a", ids(0, 100)))

		remover, ok := f.documentedUser(1).table.(feature.RowRemover)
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

			for server := range f.on {
				f.via(server, "").expect("SELECT countIf(id >= 40) FROM "+f.storage(), "0")
			}

			f.expectIDsEverywhere(40)
		}

		f.must(f.publish("b", ids(40, 100)))
		f.expectIDsEverywhere(100)
	})
}

func TestARemovalWaitsForItsMutation(t *testing.T) {
	f := newFixture(t, shared, "http")
	f.db.Exec("CREATE TABLE t (id UInt32, " + positions + ")" + plain)
	f.must(f.publish("a", ids(0, 10)))

	var waits atomic.Bool

	watched := f.behind(func(_ http.ResponseWriter, request *http.Request, body string) string {
		if request.URL.Query().Get("mutations_sync") == "2" {
			waits.Store(true)
		}

		return body
	})

	rows := feature.Selection{{Span: sink.Span{Topic: "events", From: 4, To: 10}}}
	f.must(watched.table.(feature.RowRemover).RemoveRows(t.Context(), rows))
	f.expectIDs(4)

	if !waits.Load() {
		t.Error("the DELETE was sent without mutations_sync")
	}
}
