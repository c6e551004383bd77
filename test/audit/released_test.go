package audit

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sinkd/sinkd/test/harness"
)

// What is under testdata/v1 was stored by a release, and is never rewritten: a new format gets a new folder.
var writeGolden = flag.Bool("write-golden", false, "write the golden tables that are missing")

// newReleasedRig has the records that the golden tables were made from, and a column for each type.
func newReleasedRig(t *testing.T) (r *rig, produce func()) {
	t.Parallel()
	r = newRig(t, harness.FakeKafka(t), 1)
	r.topic, r.group = "events", "sinkd-p"
	r.kafka.CreateTopic(r.topic, 1)
	r.keys["topics"], r.keys["group"], r.keys["schema"] = "[events]", r.group, r.golden("columns.yaml")
	produce = func() {
		for value := range strings.Lines(r.golden("records.jsonl")) {
			r.kafka.ProduceRecords(&kgo.Record{Topic: r.topic, Timestamp: time.UnixMilli(1767225600123), Value: []byte(value)})
		}
	}

	produce()

	return r, produce
}

func (r *rig) golden(name string) string {
	text, err := os.ReadFile("testdata/v1/" + name)
	harness.Must(r.t, err)

	return strings.TrimSpace(string(text))
}

func isDue(golden string) bool {
	_, err := os.Stat(golden)
	return *writeGolden && err != nil
}

func TestReleasedParquetFilesAreReadAndContinued(t *testing.T) {
	const golden = "testdata/v1/lake"

	r, produce := newReleasedRig(t)
	r.toParquet("partition_by: [dt=day(_timestamp)]")

	if isDue(golden) {
		r.deliver()
		harness.Must(t, os.CopyFS(golden, os.DirFS(r.dir)))

		return
	}

	harness.Must(t, os.CopyFS(r.dir, os.DirFS(golden)))
	var delivered kadm.Offsets
	delivered.AddOffset(r.topic, 0, 2, -1)
	harness.Must(t, kadm.NewClient(r.kafka.Client()).CommitAllOffsets(t.Context(), r.group, delivered))
	report := r.verify("--strict")
	same(t, report.Matched, 2)
	same(t, report.Notes, []string{})
	same(t, strings.TrimSpace(r.cat()), r.golden("rows.jsonl"))

	produce()

	if log := r.sinkd(0, "run", "--until-caught-up").Logs(); strings.Contains(log, "table c") {
		t.Errorf("the table was changed or created:\n%s", log)
	}

	same(t, r.verify("--strict").Matched, 4)

	// Another reader finds the same types and values in the old file as in the new.
	r.expect("SELECT count(), uniqExact(formatRow('TSV', * EXCEPT _offset)) FROM file('"+r.dir+"/dt=*/*.parquet', Parquet)", "4|2")
}

func TestReleasedTableIsContinued(t *testing.T) {
	const golden = "testdata/v1/table.sql"

	r, _ := newReleasedRig(t)
	definition := func() string {
		return strings.Replace(r.db.Value("SHOW CREATE TABLE t"), r.db.Name+".", "", 1)
	}

	if isDue(golden) {
		r.deliver()
		harness.Must(t, os.WriteFile(golden, fmt.Appendln(nil, definition()), 0o600))

		return
	}

	r.db.Exec(r.golden("table.sql"))
	before := definition()
	r.keys["delivery"] = "exactly_once"
	r.deliver()
	same(t, definition(), before)

	// Only a table that is known for sinkd's own gains a column unasked.
	r.produce(0, `{"added":"x"}`)
	r.deliver()
	r.expect("SELECT _topic, _partition, _offset, c00, added FROM t ORDER BY _offset", `events|0|0|-10|\N`, `events|0|1|1|\N`, "events|0|2|0|x")
	same(t, r.verify("--strict").Matched, 3)
}

func (r *rig) cat() string {
	p := harness.StartSinkd(r.t, "files", "cat", r.dir)
	same(r.t, p.Wait(), 0)

	return p.Stdout()
}
