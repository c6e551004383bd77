package main

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/sinkd/sinkd/test/harness"
)

func TestVerifyShowsProgressWithAndWithoutATerminal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		core, logs := observer.New(zap.InfoLevel)
		var screen strings.Builder

		piped, watched := newVerifyProgress(io.Discard, zap.New(core)), &verifyProgress{terminal: &screen}
		for done := range int64(15) {
			piped.show("t", "reading records", done, 20)
			watched.show("t", "reading records", done, 20)
			time.Sleep(time.Second)
		}

		if lines := logs.All(); len(lines) != 1 || lines[0].ContextMap()["progress"] != "reading records: 10 of 20 (50%)" {
			t.Errorf("logged %v", lines)
		}

		watched.clear()

		if !strings.HasSuffix(screen.String(), "t: reading records: 14 of 20 (70%)\r\x1b[K") {
			t.Errorf("showed %q", screen.String())
		}
	})
}

func TestVerifyComparesATableThatHasNoOverflowColumnYet(t *testing.T) {
	const text = `
kafka: {brokers: [%q]}
http: {listen: ""}
pipelines:
  - {name: p, topics: [%s], parquet: {url: %q}, routes: [{where: "id = 2", table: other}], schema: {%s}}
`

	kafka := harness.FakeKafka(t)
	topic, dir := kafka.Topic(1), t.TempDir()

	sinkd := func(wantStatus int, schema string, args ...string) string {
		t.Helper()

		var stdout, stderr strings.Builder
		a := &app{stdout: &stdout, stderr: &stderr, abort: t.Context()}
		config := harness.WriteFile(t, "sinkd.yaml", fmt.Sprintf(text, kafka.Addr, topic, dir, schema))

		if status := a.execute(t.Context(), append(args, "-c", config)); status != wantStatus {
			t.Fatalf("sinkd %v: status %d, want %d\n%s%s", args, status, wantStatus, &stdout, &stderr)
		}

		return stdout.String()
	}

	expectNotes := func(report string, want int) {
		t.Helper()

		if got := strings.Count(report, "no overflow column yet"); got != want {
			t.Errorf("%d tables lack the column, want %d:\n%s", got, want, report)
		}
	}

	kafka.Produce(topic, 0, `{"id":1}`, `{"id":2}`)
	sinkd(exitDone, "", "run", "--until-caught-up")
	expectNotes(sinkd(exitDone, "overflow: _rest", "verify"), 2)

	// Only the table that gets a record gets the column.
	kafka.Produce(topic, 0, `{"id":3}`)
	sinkd(exitDone, "overflow: _rest", "run", "--until-caught-up")
	expectNotes(sinkd(exitDone, "overflow: _rest", "verify"), 1)

	files, err := filepath.Glob(filepath.Join(dir, "other", "*.parquet"))
	harness.Must(t, err)
	harness.Must(t, os.Remove(files[0]))
	sinkd(exitDifference, "overflow: _rest", "verify")
}

func TestVerifyFollowsASettingThatAddsAColumn(t *testing.T) {
	const routes = `routes: [{where: "id = 2", table: other}], `

	for keys, column := range map[string]string{"schema: {key_column: k}": "k", "schema: {headers_column: h}": "h", "split: true": "_index"} {
		t.Run(column, func(t *testing.T) {
			p := newLocalPipeline(t, portableSink)

			p.deliver(routes, `{"id":1}`, `{"id":2}`)
			p.expect(exitDone, "verify --strict", routes+keys, "1 matched", "were not compared: "+column)

			p.deliver(routes+keys, `{"id":3}`)
			p.expect(exitDone, "verify", routes+keys, "2 matched")
		})
	}
}
