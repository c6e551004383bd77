package cdc

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sinkd/sinkd/test/harness"
)

const captured = "testdata/captured"

var capture = flag.Bool("capture", false, "rewrite testdata/captured from real Debezium")

// recording is all that a connector wrote, and what its database held in the end.
type recording struct {
	Prefix     string
	Partitions map[string]int
	Messages   []message
	Tables     []contents
}

type message struct {
	Topic      string
	Partition  int32
	Time       time.Time
	Key, Value json.RawMessage   `json:",omitempty"`
	Headers    map[string]string `json:",omitempty"`
}

func (s *source) save(t *testing.T, kafka *harness.Broker, dir, name string) (path string) {
	r := recording{Prefix: s.Name, Partitions: map[string]int{}, Tables: s.contents()}
	harness.Must(t, kafka.Server.Admin(func(ctx context.Context, admin *kadm.Client) error {
		topics, err := admin.ListTopics(ctx)
		for name, topic := range topics {
			if strings.HasPrefix(strings.TrimPrefix(name, "__debezium-heartbeat.")+".", s.Name+".") {
				r.Partitions[name] = len(topic.Partitions)
			}
		}

		return err
	}))

	for topic := range r.Partitions {
		for _, record := range kafka.ReadTopic(topic) {
			m := message{topic, record.Partition, record.Timestamp.UTC(), record.Key, record.Value, map[string]string{}}
			for _, header := range record.Headers {
				m.Headers[header.Key] = string(header.Value)
			}

			r.Messages = append(r.Messages, m)
		}
	}

	var file bytes.Buffer
	zipped, _ := gzip.NewWriterLevel(&file, gzip.BestCompression) // the level is valid
	encoder := json.NewEncoder(zipped)
	encoder.SetEscapeHTML(false)
	harness.Must(t, errors.Join(encoder.Encode(r), zipped.Close()))
	path = fmt.Sprintf("%s/%s_%s.json.gz", dir, s.dialect(), name)
	harness.Must(t, os.WriteFile(path, file.Bytes(), 0o600))

	return path
}

// replay gives a broker a recording's messages, as if the last had been written a minute ago.
func replay(t *testing.T, path string) (*rig, recording) {
	file, err := os.ReadFile(path)
	harness.Must(t, err)
	unzipped, err := gzip.NewReader(bytes.NewReader(file))
	harness.Must(t, err)
	var r recording
	harness.Must(t, json.NewDecoder(unzipped).Decode(&r))

	kafka := harness.FakeKafka(t)
	for topic, partitions := range r.Partitions {
		kafka.CreateTopic(topic, partitions)
	}

	var last int64
	for _, m := range r.Messages {
		last = max(last, m.Time.UnixMilli())
	}

	shift := time.Since(time.UnixMilli(last)) - time.Minute
	var records []*kgo.Record
	for _, m := range r.Messages {
		record := &kgo.Record{Topic: m.Topic, Partition: m.Partition, Timestamp: m.Time.Add(shift), Key: m.Key, Value: m.Value}
		for key, value := range m.Headers {
			record.Headers = append(record.Headers, kgo.RecordHeader{Key: key, Value: []byte(value)})
		}

		records = append(records, record)
	}

	kafka.ProduceRecords(records...)

	return mirrorRig(t, kafka, r.Prefix, strings.Contains(path, "mysql"), true), r
}

// defineBase64 makes up for the harness's builds of 24.8 and 25.8, which lack two functions that the recordings' queries use.
func (r *rig) defineBase64() {
	const (
		alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
		sixBits  = "digit -> substring(bin(toUInt8(position('" + alphabet + "', digit) - 1)), 3)"
		bits     = "arrayStringConcat(arrayMap(" + sixBits + ", extractAll(translate(ifNull(text, ''), '-_', '+/'), '[^=]')))"
		decoder  = "text -> if(isNull(text), NULL, unbin(extract(" + bits + ", '^(?:.{8})*')))"
	)

	if r.db.Server.Version == harness.ClickHouse26 {
		return
	}

	for _, name := range []string{"base64Decode", "base64URLDecode"} {
		r.db.Exec("CREATE FUNCTION IF NOT EXISTS " + name + " AS " + decoder)
	}
}

// Here the whole stream is a backlog, so partitions and statements meet in other orders than they did live.
func TestCapturedStreamsGiveTheirSourcesTables(t *testing.T) {
	t.Parallel()
	paths, _ := filepath.Glob(captured + "/*.json.gz")
	if len(paths) == 0 {
		t.Fatal("nothing is captured")
	}

	for _, path := range paths {
		t.Run(strings.TrimSuffix(filepath.Base(path), ".json.gz"), func(t *testing.T) {
			if !strings.Contains(path, "workload") && !strings.Contains(path, "default") {
				harness.SkipOnTopology(t)
			}

			t.Parallel()
			r, recorded := replay(t, path)
			r.defineBase64()
			r.run(0)
			harness.Eventually(t, r.db.Sync)
			harness.Must(t, r.mirrors(recorded.Tables))

			// Heartbeats, transactions, logical messages and statements make no table.
			r.expect("SELECT count() FROM "+ownTables, fmt.Sprint(len(recorded.Tables)))
		})
	}
}

// Between them these have each value of each mode, for each database that takes it.
var postgresModes, mysqlModes = []handling{
	{},
	{time: "adaptive_time_microseconds", decimal: "double", binary: "hex"},
	{time: "connect", decimal: "string", binary: "base64", interval: "string"},
	{time: "microseconds", binary: "base64-url-safe", hstore: "map"},
	{time: "nanoseconds"},
	{time: "isostring"},
	{time: "structured"},
}, []handling{
	{unsigned: "long", binary: "hex"},
	{time: "connect", decimal: "double", binary: "base64"},
	{time: "microseconds", decimal: "string", binary: "base64-url-safe"},
	{time: "nanoseconds"},
	{time: "isostring"},
	{time: "structured"},
}

func TestCaptureEveryHandlingMode(t *testing.T) {
	if !*capture {
		t.Skip("records what TestCapturedStreamsGiveTheirSourcesTables checks: pass -capture")
	}

	kafka := harness.Kafka(t)
	connect := harness.StartConnect(t, kafka.Addr)
	for mysql, modes := range map[bool][]handling{false: postgresModes, true: mysqlModes} {
		for _, h := range modes {
			t.Run(fmt.Sprint(mysql, h), func(t *testing.T) {
				s := newSource(t, mysql, 0)
				table := s.createAllTypes(h)
				sent := func() error {
					records, err := kafka.Server.ReadTopic(s.topic(table))
					if err == nil && len(records) < len(table.ids) {
						err = fmt.Errorf("%d of %d rows are sent", len(records), len(table.ids))
					}

					return err
				}

				kafka.CreateTopic(s.topic(table), 1)
				s.insertEveryValue(table)
				harness.Must(t, connect.Register(s.Name, s.connector(kafka, h)))
				harness.Eventually(t, sent)
				s.insertEveryValue(table)
				harness.Eventually(t, sent)
				harness.Must(t, connect.Delete(s.Name))
				s.save(t, kafka, captured, "types_"+cmp.Or(h.time, "default"))
			})
		}
	}
}
