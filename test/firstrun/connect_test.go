package firstrun

import (
	"context"
	"fmt"
	"net"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sinkd/sinkd/test/harness"
)

// leaveOff gives a topic two records, of which the connector named old has delivered the first.
func (u *user) leaveOff(topic, first, second string) {
	u.t.Helper()

	u.broker.CreateTopic(topic, 1)
	u.broker.ProduceRecords(
		&kgo.Record{Topic: topic, Key: []byte(`{"id":1}`), Value: []byte(first)},
		&kgo.Record{Topic: topic, Key: []byte(`{"id":2}`), Value: []byte(second)})

	harness.Must(u.t, u.broker.Server.Admin(func(ctx context.Context, admin *kadm.Client) error {
		var offsets kadm.Offsets
		offsets.AddOffset(topic, 0, 1, -1)

		return admin.CommitAllOffsets(ctx, "connect-old", offsets)
	}))
}

// takeOver translates a connector's settings, checks the result and runs it.
func (u *user) takeOver(settings string, flags ...string) {
	u.t.Helper()

	u.write("old.json", `{"name": "old", "config": {"tasks.max": "1", `+settings+`,
		"value.converter": "org.apache.kafka.connect.json.JsonConverter", "value.converter.schemas.enable": "false"}}`)

	u.init(append(flags, "--from-connect", "old.json")...)
	u.sinkd(0, "check")
	u.run()
}

func (u *user) httpAddress() (host, port string) {
	host, port, err := net.SplitHostPort(u.db.Server.HTTPAddr)
	harness.Must(u.t, err)

	return host, port
}

func TestTakingOverFromClickHousesSink(t *testing.T) {
	t.Parallel()

	u := newUser(t)
	u.leaveOff("shop.orders", `{"id":1}`, `{"id":2,"qty":5,"card":"4111"}`)
	u.leaveOff("shop.clicks", `{"id":1}`, `{"id":2}`)
	u.db.Exec("CREATE TABLE orders (id Int64, quantity Int32, card String, place Int64, origin String) ENGINE = MergeTree ORDER BY id")

	host, port := u.httpAddress()
	u.takeOver(fmt.Sprintf(`"connector.class": "com.clickhouse.kafka.connect.ClickHouseSinkConnector",
		"hostname": %q, "port": %q, "ssl": "false", "database": %q, "username": "default", "password": "", "exactlyOnce": "false",
		"topics.regex": "shop\\.(orders|clicks)", "topic2TableMap": "shop.orders=orders", "clickhouseSettings": "",
		"errors.tolerance": "all", "errors.deadletterqueue.topic.name": "dlq", "errors.retry.timeout": "60000",
		"transforms": "add,tidy", "transforms.add.type": "org.apache.kafka.connect.transforms.InsertField$Value",
		"transforms.add.offset.field": "at!", "transforms.add.static.field": "origin", "transforms.add.static.value": "Jo's",
		"transforms.tidy.type": "org.apache.kafka.connect.transforms.ReplaceField$Value",
		"transforms.tidy.renames": "qty:quantity,at:place", "transforms.tidy.exclude": "card"`, host, port, u.db.Name))

	u.expectRows("SELECT * FROM orders", "2|5||1|Jo's")
	u.expectRows("SELECT id FROM `shop.clicks`", "2")
}

func TestTakingOverFromAltinitysSink(t *testing.T) {
	t.Parallel()

	const change = `{"before":null,"after":{"id":%d,"name":"n%[1]d"},` +
		`"source":{"connector":"postgresql","table":"users","lsn":%[1]d,"ts_ms":1},"op":"c"}`

	u := newUser(t)
	u.leaveOff("server.shop.users", fmt.Sprintf(change, 1), fmt.Sprintf(change, 2))

	host, port := u.httpAddress()
	u.takeOver(fmt.Sprintf(`"connector.class": "com.altinity.clickhouse.sink.connector.ClickHouseSinkConnector",
		"topics": "server.shop.users", "clickhouse.topic2table.map": "server.shop.users:people", "clickhouse.database.override.map": "shop:%s",
		"clickhouse.server.url": %q, "clickhouse.server.port": %s, "clickhouse.server.user": "default", "auto.create.tables": true,
		"store.kafka.metadata": true, "store.raw.data": false, "metrics.enable": true, "buffer.flush.time.ms": 500`, u.db.Name, host, port))

	u.expectRows("SELECT id, name FROM people FINAL", "2|n2")
}

func TestTakingOverFromTheS3Sink(t *testing.T) {
	t.Parallel()

	u := &user{t: t, broker: harness.FakeKafka(t), dir: t.TempDir()}
	u.leaveOff("orders", `{"id":1,"at":"2026-01-30T00:00:00Z"}`, `{"id":2,"at":"2026-01-31T12:00:00Z"}`)

	u.takeOver(`"connector.class": "io.confluent.connect.s3.S3SinkConnector", "topics": "orders", "s3.bucket.name": "lake",
		"s3.region": "us-west-2", "s3.part.size": "5242880", "flush.size": "3", "storage.class": "io.confluent.connect.s3.storage.S3Storage",
		"format.class": "io.confluent.connect.s3.format.parquet.ParquetFormat", "schema.compatibility": "NONE",
		"partitioner.class": "io.confluent.connect.storage.partitioner.TimeBasedPartitioner", "path.format": "'dt'=YYYY-MM-dd",
		"partition.duration.ms": "86400000", "locale": "en-US", "timezone": "UTC", "timestamp.extractor": "RecordField", "timestamp.field": "at"`,
		"--url", "topics")

	expectAll(t, u.sinkd(0, "files", "cat", "topics/orders/dt=2026-01-31"), `"id":2`)
	u.sinkd(1, "files", "cat", "topics/orders/dt=2026-01-30")
}

func TestTakingOverFromIcebergsSink(t *testing.T) {
	catalog := harness.Iceberg(t)
	harness.Setenv(t, catalog.S3.Env())

	u := &user{t: t, broker: harness.FakeKafka(t), dir: t.TempDir()}
	u.leaveOff("events", `{"id":1,"kind":"a"}`, `{"id":2,"kind":"b"}`)

	u.takeOver(fmt.Sprintf(`"connector.class": "org.apache.iceberg.connect.IcebergSinkConnector", "topics": "events",
		"iceberg.tables": "shop.events", "iceberg.tables.default-partition-by": "kind", "iceberg.tables.auto-create-enabled": "true",
		"iceberg.catalog.type": "rest", "iceberg.catalog.uri": %q`, catalog.URL))

	const script = `
import sys
from pyiceberg.catalog.rest import RestCatalog
table = RestCatalog("test", uri=sys.argv[1], **{"s3.endpoint": sys.argv[2]}).load_table("shop.events")
print(table.scan(selected_fields=("id", "kind")).to_arrow().to_pylist())
`

	expectAll(t, harness.RunPyIceberg(t, catalog.S3.Env(), script, catalog.URL, catalog.S3.Endpoint), "[{'id': 2, 'kind': 'b'}]")
}
