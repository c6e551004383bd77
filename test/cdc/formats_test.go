package cdc

import (
	"encoding/binary"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/parquet-go/parquet-go"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sinkd/sinkd/internal/kafka/registry"
	"github.com/sinkd/sinkd/internal/kafka/registry/registrytest"
	"github.com/sinkd/sinkd/test/harness"
)

func readParquet(t *testing.T, dir string) (lines []string) {
	type row struct {
		ID        int64    `parquet:"id,optional"`
		Body      string   `parquet:"body,optional"`
		Op        string   `parquet:"_op,optional"`
		Unchanged []string `parquet:"_unchanged,optional,list"`
	}

	files, _ := filepath.Glob(filepath.Join(dir, "*.parquet"))
	for _, file := range files {
		rows, err := parquet.ReadFile[row](file)
		harness.Must(t, err)

		for _, r := range rows {
			lines = append(lines, fmt.Sprintf("%d|%s|%s|%d", r.ID, r.Body, r.Op, len(r.Unchanged)))
		}
	}

	return lines
}

const avroEnvelope = `{"type":"record","name":"Envelope","fields":[
{"name":"before","type":["null",{"type":"record","name":"Value","fields":[{"name":"id","type":"int"},{"name":"body","type":"string"},
  {"name":"day","type":{"type":"int","connect.name":"io.debezium.time.Date"}}]}]},
{"name":"after","type":["null","Value"]},
{"name":"source","type":{"type":"record","name":"Source","fields":[{"name":"lsn","type":["null","long"]}]}},
{"name":"op","type":"string"}]}`

func TestAvroEnvelopesAreMirrored(t *testing.T) {
	r := newRig(t, 1, "format: avro")
	schemas := registrytest.Start(t)
	r.top = fmt.Sprintf("schema_registry: {url: %q}", schemas.URL)
	keyID := schemas.Register("key", registry.Avro, `{"type":"record","name":"Key","fields":[{"name":"id","type":"int"}]}`)
	valueID := schemas.Register("value", registry.Avro, avroEnvelope)
	long := binary.AppendVarint
	text := func(b []byte, s string) []byte { return append(long(b, int64(len(s))), s...) }
	var records []*kgo.Record
	add := func(op string, id int64, body string) {
		value := long(registrytest.AppendHeader(nil, valueID), 0)

		record := &kgo.Record{Topic: topic}
		if op != "t" {
			record.Key = long(registrytest.AppendHeader(nil, keyID), id)
		}

		if op == "d" || op == "t" {
			value = long(value, 0)
		} else {
			value = long(text(long(long(value, 1), id), body), 365)
		}

		record.Value = text(long(long(value, 1), int64(1+len(records))), op)
		records = append(records, record)
	}

	add("r", 9, "gone")
	add("t", 0, "")
	add("c", 1, "one")
	add("c", 2, "two")
	add("u", 1, placeholder)
	add("d", 2, "")
	r.kafka.ProduceRecords(records...)
	r.run(0)
	r.expect("SELECT id, body, day FROM t FINAL", "1|one|1971-01-01")
}

// These are written from Debezium's documentation. Neither database has been run.
func TestSQLServerAndOracleEnvelopesPass(t *testing.T) {
	r := newRig(t, 0)
	for table, source := range map[string]string{
		"sqlserver": `{"connector":"sqlserver","ts_ms":%d,"change_lsn":"00000027:00000758:%04[2]x","commit_lsn":"00000027:00000758:%04[2]x","event_serial_no":1}`,
		"oracle":    `{"connector":"oracle","ts_ms":%d,"scn":"%[2]d","commit_scn":"%[2]d","txId":"0a00","rs_id":"001234.00012345.0124","ssn":0}`,
	} {
		r.kafka.CreateTopic("shop.db.dbo."+table, 1)
		for n, e := range [][4]string{
			{"r", "1", "null", `{"ID":1,"NAME":"a"}`}, {"c", "2", "null", `{"ID":2,"NAME":"b"}`},
			{"u", "1", `{"ID":1,"NAME":"a"}`, `{"ID":1,"NAME":"c"}`}, {"d", "2", `{"ID":2,"NAME":"b"}`, "null"},
		} {
			r.kafka.ProduceRecords(&kgo.Record{
				Topic: "shop.db.dbo." + table, Key: []byte(`{"ID":` + e[1] + `}`),
				Value: fmt.Appendf(nil, `{"before":%s,"after":%s,"source":%s,"op":%q}`, e[2], e[3], fmt.Sprintf(source, sourceTime+n, 2122185+n), e[0]),
			})
		}
	}

	r.run(0)
	r.expect("SELECT ID, NAME FROM sqlserver FINAL", "1|c")
	r.expect("SELECT ID FROM sqlserver FINAL WHERE _source_position > 0", "1")
	r.expect("SELECT ID, NAME, _source_position FROM oracle FINAL", "1|c|2122187")

	r.pattern, r.table, r.group, r.keys = ".*sqlserver", "log", "history", []string{"mode: history"}
	r.run(0)
	r.expect("SELECT _op FROM log ORDER BY _source_position DESC", "d", "u", "c", "r")
}

func TestMongoDBsEnvelopeIsRefused(t *testing.T) {
	r := newRig(t, 1)
	r.kafka.Produce(topic, 0, `{"after":"{\"_id\": 1}","source":{"connector":"mongodb","ord":1},"op":"c"}`)
	r.run(1, "ExtractNewDocumentState")
}

func TestTheDocumentedPatternKeepsSchemasApart(t *testing.T) {
	r := newRig(t, 0)
	other := harness.ClickHouse(t)
	r.pattern = `shop(?:\.([^.]+)\.(.+))?`
	r.keys = []string{r.sink(r.db.Server.DSN(""), "database: $1")}

	for _, database := range []string{r.db.Name, other.Name} {
		record := change("c", 10, fmt.Sprintf(`{"id":1,"city":%q}`, database)).fromMySQL().record()
		record.Topic = "shop." + database + ".t"
		r.kafka.CreateTopic(record.Topic, 1)
		r.kafka.ProduceRecords(record)
	}

	r.alter(20, "ALTER TABLE "+other.Name+".t RENAME COLUMN city TO town")
	r.run(0)
	r.expect("SELECT city FROM t FINAL", r.db.Name)
	harness.Eventually(t, other.Sync)
	r.expect("SELECT town FROM "+other.Name+".t FINAL", other.Name)

	r.group, r.keys = "merging", nil
	r.run(0, "two source tables go to one table")
}

func TestAnAvroDeleteWithABareKeyFindsItsRow(t *testing.T) {
	r := newRig(t, 1, "format: avro")
	schemas := registrytest.Start(t)
	r.top = fmt.Sprintf("schema_registry: {url: %q}", schemas.URL)
	id := schemas.Register("value", registry.Avro, `{"type":"record","name":"Envelope","fields":[
{"name":"before","type":["null",{"type":"record","name":"Value","fields":[{"name":"id","type":"bytes"}]}]},
{"name":"after","type":["null","Value"]},{"name":"op","type":"string"}]}`)

	header := string(registrytest.AppendHeader(nil, id))
	r.sendText(topic, `{"id":"YWJj"}`, header+"\x00\x02\x06abc\x02c")
	r.sendText(topic, `{"id":"eHl6"}`, header+"\x00\x02\x06xyz\x02c")
	r.sendText(topic, `{"id":"eHl6"}`, header+"\x02\x06xyz\x00\x02d")
	r.run(0)
	r.expect("SELECT id FROM t FINAL", "abc")
}
