package e2e

import (
	"fmt"
	"slices"
	"testing"

	"github.com/sinkd/sinkd/internal/lake/laketest"
	"github.com/sinkd/sinkd/internal/storage"
	"github.com/sinkd/sinkd/test/harness"
)

// routedValues reads the folder of a routed table.
func (r *lakeRig) routedValues(table string, columns ...string) []string {
	r.t.Helper()

	folder, err := storage.Sub(r.store, table)
	harness.Must(r.t, err)

	files, err := laketest.Read(r.t.Context(), folder)
	harness.Must(r.t, err)

	return laketest.Values(files, columns...)
}

// routed returns what ClickHouse reads a routed table of a local catalog by.
func (r *icebergRig) routed(table string) string {
	return fmt.Sprintf("icebergLocal('%s/shop/%s')", r.catalog, table)
}

// routeEverywhere takes a pipeline through a crash, a dead letter's replay and verify. The tables then have:
// the sink's own 1, orders 2 and 3, ev_a 4 and 6, and ev_b 5 and 300.
func (r *rig) routeEverywhere(sink, orderOptions string) (keys []string) {
	routes := func(width string) string {
		return `routes: [{where: "type = 'order'", table: orders, transform: {explode: n}, ` + orderOptions + `}, ` +
			`{where: "type != ''", table_from: "concat('ev_', type)", transform: {set: {n: "toInt64` + width + `(n)"}}}]`
	}

	keys = []string{sink, "split: true", "max_tables: 2", r.deadLetterKey(), routes("")}
	r.instanceID = "only"

	r.produce(0, `[{"n":1},{"type":"order","n":[2,3]},{"type":"a","n":4},{"type":"b","n":5}]`)
	r.kafka.RunUntilCrash(harness.SinkdCommand(r.t, "run", "-c", r.config(keys...)), r.group, harness.AfterIntent)

	r.produce(0, `[{"type":"a","n":6},{"type":"b","n":300},{"type":"b","n":"x"}]`, `{"type":"c","n":7}`, `{"type":"/../x","n":8}`)
	r.runOnce(0, keys...)
	r.withKeys(0, "verify", keys...)
	expectContains(r.t, r.withKeys(0, "dead-letter list", keys...), "table ev_b: ", "max_tables (2)", "is not a table's name")

	keys[len(keys)-1] = routes("OrNull")
	r.withKeys(0, "dead-letter discard --reason table_from", keys...)
	r.withKeys(0, "dead-letter discard --reason max_tables", keys...)

	for range 2 {
		r.withKeys(0, "dead-letter replay", keys...)
	}

	return keys
}

func TestRoutesIntoParquet(t *testing.T) {
	t.Parallel()
	harness.WithoutRaceDetector(t)

	r := newLakeRig(t, t.TempDir(), 1)
	keys := r.routeEverywhere(r.sink("rotate: {max_age: 50ms}"), "parquet: {partition_by: [type]}")

	for table, want := range map[string][]string{"orders/type=order": {"2", "3"}, "ev_a": {"4", "6"}} {
		if got := r.routedValues(table, "n"); !slices.Equal(got, want) {
			t.Errorf("%s has %q, want %q", table, got, want)
		}
	}

	r.withKeys(0, "verify", keys...)
}

func TestRoutesIntoIceberg(t *testing.T) {
	t.Parallel()
	harness.WithoutRaceDetector(t)

	r := newIcebergRig(t, harness.ClickHouse(t).Server.ReadableDir(t), 1)
	keys := r.routeEverywhere(r.sink("rotate: {max_age: 50ms}"), `iceberg: {partition_by: ["bucket(4, n)"]}`)

	expectContains(t, r.withKeys(0, "maintain", keys...), "shop.ev_a: data files merged: 2 into 1", "shop.orders: ")
	r.withKeys(0, "verify", keys...)

	r.inFolder()
	r.expect("SELECT n FROM t", "1")
	r.expect("SELECT n FROM "+r.routed("orders")+" ORDER BY n", "2", "3")
	r.expect("SELECT n FROM "+r.routed("ev_a")+" ORDER BY n", "4", "6")
	r.expect("SELECT n FROM "+r.routed("ev_b")+" WHERE n IS NOT NULL ORDER BY n", "5", "300")
}
