package operate

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sinkd/sinkd/internal/command/check"
	"github.com/sinkd/sinkd/internal/kafka/registry"
	"github.com/sinkd/sinkd/internal/kafka/registry/registrytest"
	"github.com/sinkd/sinkd/test/harness"
)

// inFolder runs a command to its end, and returns all that it printed.
func inFolder(t *testing.T, dir string, status int, args ...string) string {
	t.Helper()

	cmd := harness.SinkdCommand(t, args...)
	cmd.Dir, cmd.Env = dir, append(cmd.Env, "SINKD_HTTP_LISTEN="+harness.FreeAddr(t), "KAFKA_PASSWORD="+harness.KafkaPassword)
	p := harness.Start(t, cmd)

	return finish(t, p, status) + p.Logs()
}

func TestCheckChangesNothingAndPrintsWhatRunDoes(t *testing.T) {
	t.Parallel()
	broker, db, lake := harness.FakeKafka(t, kfake.AllowAutoTopicCreation()), harness.ClickHouse(t), t.TempDir()
	topic := broker.Topic(1)
	broker.Produce(topic, 0, `{"id":1}`, `{"id":2,"note":"a"}`)
	db.Exec("CREATE TABLE plain (id Int64) ENGINE = MergeTree ORDER BY id")
	s := configure(t, plainKafka(broker),
		entry("fresh", topic, "dead_letter: {topic: dead}", intoTable(db.DSN, "fresh")),
		entry("plain", topic, "schema: {new_fields: add}", intoTable(db.DSN, "plain")),
		entry("files", topic, "start_from: latest", intoFiles(filepath.Join(lake, "t"))))

	tables := func() string {
		return fmt.Sprint(db.Query("SELECT create_table_query, total_rows FROM system.tables WHERE database = currentDatabase() ORDER BY name"))
	}

	world := func() (state string) {
		harness.Must(t, broker.Server.Admin(func(ctx context.Context, admin *kadm.Client) error {
			groups, err := admin.ListGroups(ctx)
			harness.Must(t, err)
			topics, err := admin.ListTopics(ctx)
			files, _ := os.ReadDir(lake)
			state = fmt.Sprint(groups.Groups(), topics.Names(), files, tables())

			return err
		}))

		return state
	}

	before := world()
	expectAll(t, s.check(0), "CREATE TABLE", "ADD COLUMN IF NOT EXISTS `note`", "guarantee: exactly once", "guarantee: at least once",
		"MODIFY SETTING non_replicated_deduplication_window", "the dead-letter topic dead does not exist", "0 failures")
	var report check.Report
	harness.Must(t, json.Unmarshal([]byte(s.check(0, "--json")), &report))

	if after := world(); after != before {
		t.Errorf("check changed\n%s\ninto\n%s", before, after)
	}

	var exact []bool
	for _, pipeline := range report.Pipelines {
		exact = append(exact, pipeline.Tables[0].ExactlyOnce)
	}

	if !slices.Equal(exact, []bool{true, false, true}) {
		t.Errorf("exactly once: %v", exact)
	}

	const definitions = "SELECT create_table_query FROM system.tables WHERE database = currentDatabase() ORDER BY name"

	db.Exec(slices.Concat(report.Pipelines[0].Tables[0].Statements, report.Pipelines[1].Tables[0].Statements)...)
	printed := slices.Concat(db.Query(definitions)...)
	db.Exec("DROP TABLE fresh", "ALTER TABLE plain DROP COLUMN note")
	finish(t, s.command("run", "--until-caught-up", "-c", s.file), 0)
	expectRows(t, db, definitions, printed...)
	expectNone(t, s.check(0, "--pipeline", "fresh"), "It would run", "pipeline plain")

	s.write(plainKafka(broker), entry("plain", topic, "delivery: exactly_once", intoTable(db.DSN, "plain")))
	expectAll(t, s.check(1), "guarantee: none")
	s.write(plainKafka(broker), entry("typo", topic, "parquet: {url: typo, types: portable, partition_by: [note, contry]}"))
	expectAll(t, s.check(0), "the column contry is missing", "1 warning")
	s.write(plainKafka(broker), entry("files", topic, intoFiles(filepath.Join(s.file, "t"))))
	expectAll(t, s.check(1), "not a directory")
}

func TestInitWritesAConfigurationThatRuns(t *testing.T) {
	t.Parallel()
	broker, schemas := harness.FakeKafka(t), registrytest.Start(t)
	const change = `{"before":null,"after":{"id":7,"name":%q},"source":{"connector":"postgresql","table":"t","lsn":%d,"ts_ms":1},"op":%q}`

	proto := schemas.Register("proto", registry.Protobuf, `syntax = "proto3"; message R { int64 id = 1; }`)
	for _, c := range []struct {
		name        string
		values      []string
		query, want string
	}{
		{
			"json",
			[]string{`{"id":7,"at":"2026-01-31T10:00:00.123456Z","user":{"uuid":"123e4567-e89b-12d3-a456-426614174000"},"null":"2026-02-01"}`, "no JSON"},
			"SELECT id, toUnixTimestamp64Micro(at), toTypeName(`user.uuid`), `null` + 1 FROM %s", "7|1769853600123456|Nullable(UUID)|2026-02-02",
		},
		{"avro", []string{avroSeven(schemas)}, "SELECT id FROM %s", "7"},
		{"protobuf", []string{string(registrytest.AppendHeader(nil, proto)) + "\x00\x08\x07"}, "SELECT id FROM %s", "7"},
		{"debezium", []string{fmt.Sprintf(change, "a", 1, "c"), fmt.Sprintf(change, "b", 2, "u")}, "SELECT id, name FROM %s FINAL", "7|b"},
	} {
		t.Run(c.name, func(t *testing.T) {
			broker, db, topic := broker.Server.Broker(t), harness.ClickHouse(t), c.name
			broker.CreateTopic(topic, 1)

			for _, value := range c.values {
				broker.ProduceRecords(&kgo.Record{Topic: topic, Key: []byte(`{"id":7}`), Value: []byte(value)})
			}

			args := []string{"init", topic, "--brokers", broker.Addr, "--schema-registry", schemas.URL}
			dir := t.TempDir()
			inFolder(t, dir, 0, append(args, "--dsn", db.DSN)...)
			inFolder(t, dir, 0, "check")
			inFolder(t, dir, 0, "run", "--until-caught-up")
			expectRows(t, db, fmt.Sprintf(c.query, topic), c.want)

			// With no sink named it writes files. The group has read the topic by now, so the topic gets more.
			dir = t.TempDir()
			broker.ProduceRecords(&kgo.Record{Topic: topic, Key: []byte(`{"id":7}`), Value: []byte(c.values[0])})
			inFolder(t, dir, 0, args...)
			inFolder(t, dir, 0, "check")
			inFolder(t, dir, 0, "run", "--until-caught-up")
			expectAll(t, inFolder(t, dir, 0, "files", "cat", "lake/"+topic), `"id":7`)
		})
	}
}

func TestInitKeepsSecretsAndFiles(t *testing.T) {
	t.Parallel()
	broker, dir := apache(t), t.TempDir()
	topic, _ := oneRecord(broker)
	args := func(topic, password string, more ...string) []string {
		return append([]string{
			"init", topic, "--brokers", broker.Server.SASLAddr, "--tls-ca-file", broker.Server.Certs.CAFile,
			"--sasl-mechanism", "scram-sha-256", "--sasl-username", harness.KafkaUser, "--sasl-password", password,
		}, more...)
	}

	expectAll(t, inFolder(t, dir, 1, args(topic, "wrong")...), "Kafka refused the credentials")
	expectAll(t, inFolder(t, dir, 1, args("absent", "${KAFKA_PASSWORD}")...), "the topic does not exist")
	expectAll(t, inFolder(t, dir, 2, args(topic, "${UNSET}")...), "UNSET")

	inFolder(t, dir, 0, args(topic, "${KAFKA_PASSWORD}")...)
	expectAll(t, inFolder(t, dir, 1, args(topic, harness.KafkaPassword)...), "sinkd.yaml exists")
	text, err := os.ReadFile(filepath.Join(dir, "sinkd.yaml"))
	harness.Must(t, err)
	expectNone(t, string(text), harness.KafkaPassword)
	inFolder(t, dir, 0, "run", "--until-caught-up")
	expectAll(t, inFolder(t, dir, 0, "files", "cat", "lake/"+topic), `"id":7`)

	inFolder(t, dir, 0, args(topic, harness.KafkaPassword, "-o", "literal.yaml")...)

	if info, err := os.Stat(filepath.Join(dir, "literal.yaml")); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("a file that holds a password: %v, %v", info, err)
	}
}

func TestDemoFromAnEmptyFolder(t *testing.T) {
	t.Parallel()
	db := harness.ClickHouse(t)
	dir := db.Server.ReadableDir(t)

	expectAll(t, inFolder(t, dir, 0, "demo"), "dead letter: ", "coupon", "That is exactly what the 200,000 good orders add up to")
	expectAll(t, inFolder(t, dir, 0, "demo", "--dsn", db.DSN), "ClickHouse gives the same totals", "icebergLocal(")
	expectRows(t, db, "SELECT count(), uniqExact(id) FROM icebergLocal('"+dir+"/sinkd-demo/iceberg/orders_2')", "200000|200000")

	// The second run took new names and new ids, and left the first one's files.
	expectRows(t, db, "SELECT count(), uniqExact(id), min(id), max(id) FROM sinkd_demo_orders_2", "200000|200000|200000|399999")

	for _, folder := range []string{"orders", "orders_2"} {
		expectAll(t, inFolder(t, dir, 0, "files", "ls", "sinkd-demo/"+folder), ".parquet")
	}

	expectAll(t, inFolder(t, dir, 1, "demo", "--dsn", "clickhouse://"+harness.FreeAddr(t)), "check that ClickHouse is up")
	expectAll(t, inFolder(t, dir, 1, "demo", "--dir", harness.WriteFile(t, "file", "")), "name a writable folder with --dir")
}

func TestCompletion(t *testing.T) {
	t.Parallel()

	s := configure(t, "kafka: {brokers: [localhost]}\n", entry("orders", "t", intoFiles("a")), entry("clicks", "t", intoFiles("b")))
	for _, shell := range []string{"bash", "zsh", "fish", "powershell"} {
		script := finish(t, s.command("completion", shell), 0)
		expectAll(t, script, "__complete")

		if shell == "bash" {
			parse := exec.CommandContext(t.Context(), "bash", "-n")
			parse.Stdin = strings.NewReader(script)
			harness.Must(t, parse.Run())
		}
	}

	expectAll(t, finish(t, s.command("__complete", "ch"), 0), "check\t")
	expectAll(t, finish(t, s.command("__complete", "run", "--un"), 0), "--until-caught-up\t")
	expectAll(t, finish(t, s.command("__complete", "check", "-c", s.file, "--pipeline", ""), 0), "orders\nclicks\n")
}

func TestCheckWarnsOfADeadLetterTopicThatWouldDropOldRecords(t *testing.T) {
	t.Parallel()
	broker := harness.FakeKafka(t)
	source := broker.Topic(1, "retention.ms=2000000")

	var pipelines []string
	for name, settings := range map[string][]string{
		"short": {"retention.ms=1000000"}, "equal": {"retention.ms=2000000"}, "endless": {"retention.ms=-1"},
		"stamped": {"retention.ms=1000000", "message.timestamp.type=LogAppendTime"},
	} {
		broker.CreateTopic(name, 1, settings...)
		pipelines = append(pipelines, entry(name, source, "dead_letter: {topic: "+name+"}", intoFiles(t.TempDir())))
	}

	warnings := linesWith(configure(t, plainKafka(broker), pipelines...).check(0), "shorter retention")
	if len(warnings) != 1 || !holdsAll(warnings[0], "topic short ", source, "retention.ms") {
		t.Errorf("the warnings are %q", warnings)
	}
}
