package cdc

import (
	"encoding/binary"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/parquet-go/parquet-go"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sinkd/sinkd/internal/registry"
	"github.com/sinkd/sinkd/internal/registry/registrytest"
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
		value := long(registry.AppendHeader(nil, valueID), 0)
		record := &kgo.Record{Topic: topic}
		if op != "t" {
			record.Key = long(registry.AppendHeader(nil, keyID), id)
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

func TestSQLServerAndOracleEnvelopesPass(t *testing.T) {
	r := newRig(t, 1)
	for id, source := range []string{
		`{"connector":"sqlserver","change_lsn":"00000027:00000758:0003","commit_lsn":"00000027:00000758:0005","event_serial_no":1}`,
		`{"connector":"oracle","scn":"2122185","commit_scn":"2122186","txId":"0a00"}`,
	} {
		r.kafka.ProduceRecords(&kgo.Record{
			Topic: topic, Key: fmt.Appendf(nil, `{"ID":%d}`, id), Value: fmt.Appendf(nil, `{"before":null,"after":{"ID":%d},"source":%s,"op":"c"}`, id, source),
		})
	}
	r.run(0)
	r.expect("SELECT ID, _source_position FROM t FINAL ORDER BY ID", "0|0", "1|2122185")
}
