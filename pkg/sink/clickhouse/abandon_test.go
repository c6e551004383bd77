package clickhouse

import (
	"errors"
	"testing"

	"github.com/sinkd/sinkd/pkg/sink"
	"github.com/sinkd/sinkd/test/harness"
)

// ClickHouse has a reader for each type, and not all of them notice that their last byte is missing.
func TestACutBlockIsNeverStoredWhateverItsLastColumn(t *testing.T) {
	lastColumns := []struct{ declared, value, stored string }{
		{"Array(Int64)", `[7]`, "[7]"},
		{"Tuple(a Int64, b Int64)", `{"a":1,"b":7}`, "(1,7)"},
		{"String", `"x"`, "x"},
	}

	onBothProtocols(t, func(f *fixture) {
		for _, last := range lastColumns {
			f.db.Exec("CREATE OR REPLACE TABLE t (id UInt64, n UInt8 DEFAULT id % 2, v " + last.declared + ")" + plain)
			eager := f.with(Options{DSN: f.dsn + "?min_insert_block_size_rows=1&min_insert_block_size_bytes=1&compress=none"})

			// A default that only some rows need takes the insert through input().
			direct := lines(`{"id":1,"n":0}`, `{"id":2,"n":0,"v":`+last.value+`}`)
			throughInput := lines(`{"id":1,"n":0}`, `{"id":2,"v":`+last.value+`}`)

			eager.abandon(direct)
			eager.abandon(throughInput)

			f.must(eager.publish("direct", direct))
			f.must(eager.publish("input", throughInput))
			f.expect("SELECT toString(v) FROM t WHERE id = 2", last.stored, last.stored)
		}
	})
}

// abandon fails an insert at its fence, and returns once the server has given it up.
func (f *fixture) abandon(rows records) {
	f.Helper()

	revoked := errors.New("revoked")

	err := f.unit("abandoned", rows).Publish(f.Context(), sink.Attempt{Fence: func() error { return revoked }})
	if !errors.Is(err, revoked) {
		f.Fatalf("got %v", err)
	}

	harness.Eventually(f, func() error {
		if f.runningInserts() != "0" {
			return errors.New("the server is still inserting")
		}

		return nil
	})
}
