// Package cdc tests change data with the sinkd binary: events written out here, events captured from Debezium, and Debezium itself.
package cdc

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sinkd/sinkd/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

const (
	topic       = "shop.db.t"
	placeholder = "__debezium_unavailable_value"
	replacing   = "ReplacingMergeTree(_version, is_deleted) "
)

// rig is one pipeline from all topics of a broker into a database of its own.
type rig struct {
	t     *testing.T
	kafka *harness.Broker
	db    *harness.Database
	group string
	// These may be changed before a start: top holds top-level keys, and keys further ones of the pipeline.
	pattern, table, top, zone string
	keys                      []string
	// listen is the HTTP address of the last start.
	listen string
}

func newRig(t *testing.T, partitions int, keys ...string) *rig {
	t.Helper()

	t.Parallel()

	r := &rig{t: t, kafka: harness.FakeKafka(t), db: harness.ClickHouse(t), group: "cdc", pattern: "shop.*|__debezium.*", keys: keys}
	if partitions > 0 {
		r.kafka.CreateTopic(topic, partitions)
	}

	return r
}

// newRigOfItsOwn is for a test that is about one server, or that chooses its own.
func newRigOfItsOwn(t *testing.T, partitions int, keys ...string) *rig {
	t.Helper()
	harness.SkipOnTopology(t)

	return newRig(t, partitions, keys...)
}

// sink returns the pipeline's key for ClickHouse, with any further options.
func (r *rig) sink(dsn string, options ...string) string {
	options = append(options, fmt.Sprintf("dsn: %q, distributed: %t", dsn, r.db.Sharded()))
	return "clickhouse: {" + strings.Join(options, ", ") + "}"
}

func (r *rig) config() string {
	keys := slices.Clone(r.keys)

	sink := r.sink(r.db.DSN)
	if r.table != "" {
		sink = r.sink(r.db.DSN, fmt.Sprintf("table: %q", r.table))
	}

	for _, fallback := range []string{sink, "batch: {max_wait: 50ms}"} {
		if !slices.ContainsFunc(keys, func(key string) bool { return key[:5] == fallback[:5] || key[:5] == "parqu" && fallback[0] == 'c' }) {
			keys = append(keys, fallback)
		}
	}

	r.listen = harness.FreeAddr(r.t)

	return harness.WriteFile(r.t, "sinkd.yaml", fmt.Sprintf(
		"kafka: {brokers: [%q], session_timeout: 3s}\nhttp: {listen: %q}\n%s\npipelines:\n  - name: p\n    group: %s\n    topic_pattern: '%s'\n    envelope: debezium\n    %s\n",
		r.kafka.Addr, r.listen, r.top, r.group, r.pattern, strings.Join(keys, "\n    ")))
}

func (r *rig) start() *harness.Process { return harness.StartSinkd(r.t, "run", "-c", r.config()) }

// run runs until caught up, checks the exit status and what the log must say.
func (r *rig) run(status int, said ...string) {
	r.t.Helper()

	cmd := harness.SinkdCommand(r.t, "run", "--until-caught-up", "-c", r.config())
	cmd.Env = append(cmd.Env, "TZ="+r.zone)

	p := harness.Start(r.t, cmd)
	if got := p.Wait(); got != status {
		r.t.Fatalf("exit status %d, want %d", got, status)
	}

	for _, text := range said {
		if !strings.Contains(p.Logs(), text) {
			r.t.Errorf("the log lacks %q", text)
		}
	}
}

// compare takes each row with its values joined by "|".
func (r *rig) compare(query string, want ...string) error {
	if err := r.db.Sync(); err != nil {
		return err
	}

	rows, err := r.db.Server.Query(r.db.Name, query)
	var got []string
	for _, row := range rows {
		got = append(got, strings.Join(row, "|"))
	}

	if err == nil && !slices.Equal(got, want) {
		err = fmt.Errorf("%s\n got %.300q\nwant %.300q", query, got, want)
	}

	return err
}

// ownTables is for a FROM clause. It has the database's tables, of which a Distributed one and those behind it count as one.
const ownTables = "(SELECT * REPLACE (replaceRegexpOne(name, '_local$', '') AS name) FROM system.tables" +
	" WHERE database = currentDatabase() AND engine != 'Distributed')"

func (r *rig) expect(query string, want ...string) {
	r.t.Helper()
	if err := r.compare(query, want...); err != nil {
		r.t.Error(err)
	}
}

func (r *rig) await(query string, want ...string) {
	r.t.Helper()
	harness.Eventually(r.t, func() error { return r.compare(query, want...) })
}

// event is a change to write out. The zero value of each part is the usual one.
type event struct {
	op, key, before, after string
	partition              int32
	// at is the LSN or, with mysql, the offset in the binlog.
	at    int
	mysql bool
	// fields are the row's in an inline schema, as fieldsOf gives them. Without them the JSON is bare.
	fields string
	header string
	// time is Kafka's, and late how long after the usual time the source made the change.
	time time.Time
	late time.Duration
}

func orNull(text string) string {
	if text == "" {
		return "null"
	}

	return text
}

const sourceTime = 1767225600000

func (e event) source() string {
	if e.mysql {
		return fmt.Sprintf(`{"connector":"mysql","ts_ms":%d,"file":"binlog.000002","pos":%d}`, sourceTime+e.late.Milliseconds(), e.at)
	}

	return fmt.Sprintf(`{"connector":"postgresql","ts_ms":%d,"lsn":%d}`, sourceTime+e.late.Milliseconds(), e.at)
}

func (e event) record() *kgo.Record {
	value := fmt.Sprintf(`{"before":%s,"after":%s,"source":%s,"op":%q,"ts_ms":1}`, orNull(e.before), orNull(e.after), e.source(), e.op)
	if e.fields != "" {
		row := `{"type":"struct","optional":true,"fields":[` + e.fields + `],"field":`
		value = `{"schema":{"type":"struct","optional":false,"fields":[` + row + `"before"},` + row + `"after"},` +
			`{"type":"string","optional":false,"field":"op"}]},"payload":` + value + `}`
	}

	r := &kgo.Record{Topic: topic, Partition: e.partition, Value: []byte(value), Timestamp: e.time}
	if e.op == "" {
		r.Value = nil
	}

	if e.key != "" {
		r.Key = []byte(e.key)
	}

	if e.header != "" {
		r.Headers = []kgo.RecordHeader{{Key: e.header, Value: []byte("{}")}}
	}

	return r
}

func (r *rig) send(events ...event) {
	r.t.Helper()

	var records []*kgo.Record
	for _, e := range events {
		records = append(records, e.record())
	}

	r.kafka.ProduceRecords(records...)
}

// change is an event whose key is its row's id.
func change(op string, at int, row string) event {
	var parsed struct{ ID json.RawMessage }
	if err := json.Unmarshal([]byte(row), &parsed); err != nil {
		panic(err)
	}

	e := event{op: op, at: at, key: `{"id":` + string(parsed.ID) + `}`, after: row}
	if op == "d" {
		e.before, e.after = row, ""
	}

	return e
}

func (e event) in(partition int32) event {
	e.partition = partition
	return e
}

func (e event) with(header string) event {
	e.header = header
	return e
}

func (e event) when(t time.Time) event {
	e.time = t
	return e
}

func (e event) madeAfter(late time.Duration) event {
	e.late = late
	return e
}

func (e event) fromMySQL() event {
	e.mysql = true
	return e
}

// typed gives the row an inline schema: id, and then fields as "name type", where ? ends an optional type and more JSON may follow.
func (e event) typed(fields ...string) event {
	e.fields = `{"type":"int32","optional":false,"field":"id"}`
	for _, field := range fields {
		parts := append(strings.SplitN(field, " ", 3), "")
		kind, optional := strings.CutSuffix(parts[1], "?")
		e.fields += strings.TrimSuffix(fmt.Sprintf(`,{"type":%q,"optional":%t,"field":%q,%s`, kind, optional, parts[0], parts[2]), ",") + "}"
	}

	return e
}

// alter announces a statement on the schema-change topic, which it creates if need be.
func (r *rig) alter(at int, statement string) { r.alterFor(0, at, statement) }

// alterFor is alter for a statement that took a while.
func (r *rig) alterFor(took time.Duration, at int, statement string) {
	r.t.Helper()
	_ = r.kafka.Server.CreateTopic("shop", 1) // it may exist
	r.kafka.Produce("shop", 0, fmt.Sprintf(`{"source":%s,"ts_ms":%d,"databaseName":"db","ddl":%q,"tableChanges":[]}`,
		event{at: at, mysql: true}.source(), sourceTime+took.Milliseconds(), statement))
}

func (r *rig) deadLetters() (letters []map[string]string) {
	for _, record := range r.kafka.ReadTopic("dead") {
		headers := map[string]string{}
		for _, header := range record.Headers {
			headers[header.Key] = string(header.Value)
		}

		letters = append(letters, headers)
	}

	return letters
}
