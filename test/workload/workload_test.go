package workload_test

import (
	"encoding/json"
	"reflect"
	"strconv"
	"testing"

	"github.com/sinkd/sinkd/internal/command/demo/sample"
	"github.com/sinkd/sinkd/test/harness"
	"github.com/sinkd/sinkd/test/workload"
)

func TestMain(m *testing.M) { harness.Main(m) }

func TestRecordsHaveTheirIDAndTheirShareOfKeys(t *testing.T) {
	for _, c := range []struct {
		workload.Workload
		minKeys, maxKeys float64
	}{{workload.Orders(1), 17, 17}, {workload.Shuffled(1), 13.3, 14.3}, {workload.Wide(1), 100, 100}} {
		id, keys := 10, 0
		for record := range c.Records(10, 510) {
			var object map[string]json.RawMessage
			if err := json.Unmarshal(record, &object); err != nil || string(object["id"]) != strconv.Itoa(id) {
				t.Fatalf("%s, record %d: %s: %v", c.Name, id, record, err)
			}

			id, keys = id+1, keys+len(object)
		}

		if mean := float64(keys) / 500; mean < c.minKeys || mean > c.maxKeys {
			t.Errorf("%s has %v keys a record", c.Name, mean)
		}
	}
}

func TestChecksumSeesValuesAndIgnoresOrder(t *testing.T) {
	for _, generate := range []func(uint64) workload.Workload{workload.Orders, workload.Shuffled, workload.Wide} {
		w, db := generate(1), harness.ClickHouse(t)
		db.Exec(w.DDL("a"), w.ReferenceInsert("a", 0, 100),
			w.DDL("b"), w.ReferenceInsert("b", 50, 100), w.ReferenceInsert("b", 0, 50),
			w.DDL("c"), w.ReferenceInsert("c", 0, 99), generate(2).ReferenceInsert("c", 99, 100))

		a, b, c := db.Query(workload.ChecksumQuery("a")), db.Query(workload.ChecksumQuery("b")), db.Query(workload.ChecksumQuery("c"))
		if a[0][0] != "100" || !reflect.DeepEqual(a, b) || reflect.DeepEqual(a, c) {
			t.Errorf("%s: checksum %v, reordered %v, with one other record %v", w.Name, a, b, c)
		}
	}
}

func TestReferenceInsertKeepsExactFloats(t *testing.T) {
	w, db := workload.Orders(1), harness.ClickHouse(t)
	db.Exec(w.DDL("t"), w.ReferenceInsert("t", 0, 3000))

	rows := db.Query("SELECT discount FROM t ORDER BY id")
	if len(rows) != 3000 {
		t.Fatalf("got %d rows", len(rows))
	}

	for id, row := range rows {
		if want := strconv.FormatFloat(sample.NewOrder(1, uint64(id)).Discount, 'f', -1, 64); row[0] != want {
			t.Fatalf("order %d has the discount %s, want %s", id, row[0], want)
		}
	}
}
