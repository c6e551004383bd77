package operate

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sinkd/sinkd/test/harness"
)

func TestCheckCountsWhatEachRouteAndTheFilterTake(t *testing.T) {
	t.Parallel()

	broker := harness.FakeKafka(t)
	topic := broker.Topic(1)
	broker.Produce(topic, 0, `{"type":"a","n":[1,2]}`, `{"type":"a","n":[3]}`, `{"type":"b","n":[4]}`, `{"type":"b","n":[0]}`)

	const shaping = `transform: {explode: n, where: n > 0, set: {n: n * 10}}, routes: [{table_from: "concat('ev_', type)"}]`

	s := configure(t, plainKafka(broker), entry("p", topic, intoFiles(t.TempDir()), shaping))
	expectAll(t, s.check(0), "1 sampled record would be filtered out",
		"ev_a would get 3 rows from 2 records", "ev_b would get 1 row from 1 record", "a row of ev_b: type='b' n=40 _index=0")
}

func TestInitChoosesPortableFilesAndCheckWarnsOfNativeOnes(t *testing.T) {
	t.Parallel()

	broker := harness.FakeKafka(t)
	topic, dir := broker.Topic(1), t.TempDir()
	broker.Produce(topic, 0, `{"key":"3210bc50-e007-42ce-a80f-ac08907677c6"}`)

	inFolder(t, dir, 0, "init", topic, "--brokers", broker.Addr, "--url", "files")

	written, err := os.ReadFile(filepath.Join(dir, "sinkd.yaml"))
	harness.Must(t, err)
	expectAll(t, string(written), "types: portable")

	if checked := inFolder(t, dir, 0, "check"); strings.Contains(checked, "types: portable") {
		t.Errorf("check warns of a portable folder:\n%s", checked)
	}

	native := fmt.Sprintf("parquet: {url: %q}, schema: {columns: {key: UUID}}", t.TempDir())
	s := configure(t, plainKafka(broker), entry("p", topic, native))
	expectAll(t, s.check(0), "column key: Spark", "column _partition: BigQuery", "types: portable")
}
