package scaffold

import (
	"encoding/json"
	"maps"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/sinkd/sinkd/internal/config"
)

type settings map[string]string

var (
	clickHouseSink = settings{"connector.class": "com.clickhouse.kafka.connect.ClickHouseSinkConnector", "hostname": "ch"}
	altinitySink   = settings{
		"connector.class": "com.altinity.clickhouse.sink.connector.ClickHouseSinkConnector", "clickhouse.server.url": "ch",
	}
	s3Sink = settings{
		"connector.class": "io.confluent.connect.s3.S3SinkConnector", "s3.bucket.name": "lake",
		"format.class": "io.confluent.connect.s3.format.parquet.ParquetFormat",
	}
)

const smt = "org.apache.kafka.connect.transforms."

func translated(t *testing.T, kind, more settings) (*config.Config, Draft) {
	t.Helper()

	all := settings{"name": "old", "topics": "orders", "value.converter": "org.apache.kafka.connect.json.JsonConverter"}
	maps.Copy(all, kind)
	maps.Copy(all, more)
	data, _ := json.Marshal(all) // text always can be

	draft, err := translate(t.Context(), data, Options{Brokers: []string{"kafka"}})
	if err != nil {
		t.Fatal(err)
	}

	cfg, err := load(draft.Text)
	if err != nil {
		t.Fatalf("%v\n%s", err, draft.Text)
	}

	return cfg, draft
}

func expect[T any](t *testing.T, got, want T) {
	t.Helper()

	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

// expectNotes compares the settings that the draft lists.
func expectNotes(t *testing.T, draft Draft, want ...string) {
	t.Helper()

	var got []string
	for _, note := range draft.Notes {
		key, _, _ := strings.Cut(note, ":")
		got = append(got, key)
	}

	expect(t, got, want)
}

func TestClickHousesSink(t *testing.T) {
	cfg, draft := translated(t, clickHouseSink, settings{
		"topics": "a, b, c, d", "topic2TableMap": "a=x, c=x", "username": "me@shop", "password": "p$1#", "database": "shop",
		"clickhouseSettings": "insert_quorum=2", "bufferFlushTime": "250", "errors.tolerance": "all", "tasks.max": "4",
		"value.converter": "io.confluent.connect.avro.AvroConverter", "value.converter.schema.registry.url": "registry:8081",
		"consumer.override.group.id": "g", "mystery": "hunter2",
	})

	mapped, others := cfg.Pipelines[0], cfg.Pipelines[1]
	expect(t, [][]string{mapped.Topics, others.Topics}, [][]string{{"a", "c"}, {"b", "d"}})
	expect(t, []string{mapped.ClickHouse.Table, others.ClickHouse.Table}, []string{"x", ""})
	expect(t, mapped.ClickHouse.DSN.Reveal(), "https://me%40shop@ch:8443/shop?insert_quorum=2")
	expect(t, mapped.ClickHouse.Password.Reveal(), "p$1#")
	expect(t, cfg.SchemaRegistry.URL.Reveal(), "http://registry:8081")
	expect(t, []string{string(others.Format), others.StartFrom.Group, others.DeadLetter.Topic}, []string{"avro", "g", "old.dead"})
	expect(t, others.Batch.MaxWait, 250*time.Millisecond)

	expectNotes(t, draft, "errors.tolerance", "mystery")
	expect(t, draft.Secret, true)
	expect(t, []bool{strings.Contains(draft.Text, "tasks.max"), strings.Contains(draft.Text, "hunter2")}, []bool{true, false})
}

func TestSecretsOfConfigProvidersBecomeVariables(t *testing.T) {
	data := `{"name":"old","config":{"connector.class":"ClickHouseSinkConnector","hostname":"ch","port":8123,"ssl":false,"topics":"t",
		"password":"${file:/secrets.properties:ch.password}","consumer.override.bootstrap.servers":"k:9093",
		"consumer.override.security.protocol":"SASL_SSL","consumer.override.sasl.mechanism":"SCRAM-SHA-512",
		"consumer.override.sasl.jaas.config":"ScramLoginModule required username=\"u\" password=\"${env:Kafka_Key}\";"}}`

	draft, err := translate(t.Context(), []byte("\ufeff"+data), Options{})
	if err != nil {
		t.Fatal(err)
	}

	expectNotes(t, draft, "value.converter", "${Kafka_Key}", "${CH_PASSWORD}")
	t.Setenv("CH_PASSWORD", "one")
	t.Setenv("Kafka_Key", "two")

	cfg, err := load(draft.Text)
	if err != nil {
		t.Fatal(err)
	}

	sink, sasl := cfg.Pipelines[0].ClickHouse, cfg.Kafka.SASL
	expect(t, []string{sink.DSN.Reveal(), sink.Password.Reveal()}, []string{"http://default@ch:8123/default", "one"})
	expect(t, []string{cfg.Kafka.Brokers[0], string(sasl.Mechanism), sasl.Password.Reveal()}, []string{"k:9093", "scram-sha-512", "two"})
	expect(t, cfg.Kafka.TLS != nil, true)
}

func TestTransformsAreFollowedInOrder(t *testing.T) {
	cfg, draft := translated(t, clickHouseSink, settings{
		"topics": "prod.orders", "transforms": "cast, rename, drop, time, route, hoist",
		"transforms.cast.type": smt + "Cast$Value", "transforms.cast.spec": "qty:int32",
		"transforms.rename.type": smt + "ReplaceField$Value", "transforms.rename.renames": "qty:quantity,pan:card",
		"transforms.drop.type": smt + "ReplaceField$Value", "transforms.drop.blacklist": "card",
		"transforms.time.type": smt + "TimestampConverter$Value", "transforms.time.field": "at",
		"transforms.time.target.type": "Timestamp", "transforms.time.unix.precision": "seconds",
		"transforms.route.type": smt + "RegexRouter", "transforms.route.regex": `prod\.(.*)`, "transforms.route.replacement": "$1_raw",
		"transforms.hoist.type": smt + "HoistField$Value", "transforms.hoist.field": "line",
	})

	p := cfg.Pipelines[0]
	expect(t, p.ClickHouse.Table, "orders_raw")
	expect(t, p.Schema.Exclude, []string{"pan"})
	expect(t, p.Schema.Fields, map[string]string{"quantity": "qty"})
	expect(t, p.Schema.Columns, map[string]string{"quantity": "Nullable(Int32)", "at": "Nullable(DateTime64(3, 'UTC'))"})
	expect(t, p.Schema.EpochUnits, map[string]string{"at": "s"})
	expectNotes(t, draft, "transforms.hoist")
}

func TestAltinitysSink(t *testing.T) {
	cfg, _ := translated(t, altinitySink, settings{
		"topics": "", "topics.regex": "db1.shop.(.*)", "clickhouse.database.override.map": "shop:mirror", "buffer.max.records": "5000",
	})

	p := cfg.Pipelines[0]
	expect(t, []string{p.TopicPattern, p.ClickHouse.Database, string(p.Envelope)}, []string{"db1.shop.(.*)", "mirror", "debezium"})
	expect(t, []string{p.ClickHouse.DSN.Reveal(), p.StartFrom.Group}, []string{"http://default@ch:8123/", "connect-old"})
	expect(t, p.Batch.MaxRows, 5000)
}

func TestTheS3Sink(t *testing.T) {
	const partitioners = "io.confluent.connect.storage.partitioner."

	cfg, draft := translated(t, s3Sink, settings{
		"topics": "", "topics.regex": "a|b$", "topics.dir": "raw", "s3.region": "eu-west-1", "flush.size": "1000", "parquet.codec": "snappy",
		"rotate.schedule.interval.ms": "-1", "rotate.interval.ms": "60000", "partitioner.class": partitioners + "TimeBasedPartitioner",
		"path.format": "'dt'=YYYY-MM-dd", "timestamp.extractor": "RecordField", "timestamp.field": "at", "timezone": "UTC",
	})

	files := cfg.Pipelines[0].Parquet
	router, _ := cfg.Pipelines[0].Router() // it has loaded
	expect(t, router.Expand(files.URL, "b"), "s3://lake/raw/b?region=eu-west-1")
	expect(t, files.PartitionBy, []string{"dt=day(at)"})
	expect(t, []any{files.Compression, files.Rotate.MaxRows, files.Rotate.MaxAge}, []any{"snappy", 1000, time.Minute})
	expectNotes(t, draft)

	cfg, draft = translated(t, s3Sink, settings{"partitioner.class": partitioners + "DailyPartitioner", "timezone": "Asia/Seoul"})
	expect(t, cfg.Pipelines[0].Parquet.PartitionBy, []string{"year=year(_timestamp)", "month=month(_timestamp)", "day=day(_timestamp)"})
	expectNotes(t, draft, "partitioner.class", "timestamp.extractor", "timezone")
}

func TestAFileThatCannotBeTranslatedSaysWhy(t *testing.T) {
	for data, want := range map[string]string{
		`name=old`:                              "not a JSON object",
		`{"name":"old"}`:                        "no connector.class",
		`{"connector.class":"S3SinkConnector"}`: "no name",
		`{"name":"old","connector.class":"io.confluent.connect.jdbc.JdbcSinkConnector"}`:                            "is not supported",
		`{"name":"old","connector.class":"S3SinkConnector","s3.bucket.name":"b"}`:                                   "neither topics nor",
		`{"name":"old","connector.class":"S3SinkConnector","s3.bucket.name":"b","topics.regex":"(?!a)"}`:            "not an RE2",
		`{"name":"old","connector.class":"S3SinkConnector","s3.bucket.name":"b","value.converter":"AvroConverter"}`: "--schema-registry",
	} {
		if _, err := translate(t.Context(), []byte(data), Options{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v, want %q", data, err, want)
		}
	}
}
