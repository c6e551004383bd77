package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
)

// Each text is one mistake. A secret in it is always hunter2.
func TestMistakes(t *testing.T) {
	swap := func(old, replacement string) string { return strings.Replace(minimal, old, replacement, 1) }
	kafka := func(line string) string { return swap("pipelines:", "  "+line+"\npipelines:") } // on line 3
	pipeline := func(line string) string { return minimal + "    " + line + "\n" }            // on line 8
	dsn := func(dsn string) string { return swap("clickhouse://localhost:9000/shop", dsn) }   // on line 7
	parquet := func(url string) string {
		return minimal[:strings.Index(minimal, "clickhouse")] + "parquet:\n      url: " + url
	}

	second := func(keys string) string { return minimal + "  - {topics: t, parquet: {url: p}, " + keys + "}\n" }

	for _, c := range []struct {
		text string
		line int
		want string
	}{
		{"# nothing\n", 1, "is empty"},
		{"just text", 1, "expected keys, found a single value"},
		{minimal + "---\nlog: {}\n", 9, "second YAML document"},
		{"```yaml\n" + minimal + "```\n", 1, "code fence"},
		{swap("  brokers", "\tbrokers"), 2, "indented with a tab"},
		{swap("    topics", "\ttopics"), 5, "indented with a tab"},
		{swap("    topics", "   topics"), 5, "check the indentation"},
		{swap("  brokers", "\u00a0\u00a0brokers"), 2, "no-break space"},
		{pipeline("group: caf\xe9"), 8, "not UTF-8"},
		{swap("localhost:9092", "${BROKER}"), 2, `write "${NAME}"`},
		{swap("topics: [orders]", `topic_pattern: "a\.b"`), 5, "single quotes"},
		{pipeline("  password: *hunter2"), 8, "quote a value that starts with *"},
		{pipeline("  password: !hunter2"), 8, "put it in quotes"},
		{pipeline("  password: &hunter2"), 8, "quote"},
		{pipeline("  password: [hunter2]"), 8, "expected one value, found a list"},
		{pipeline("  password: ${hunter2 }"), 8, "$$ for a dollar sign"},
		{pipeline("  password: ${CH_PASSWORD}"), 8, "CH_PASSWORD is not set"},
		{pipeline("group: “g”"), 8, "straight quotes"},
		{pipeline("topics: [b]"), 8, `duplicate key "topics", first set on line 5`},
		{pipeline("<<: text"), 8, "cannot merge"},

		{swap("brokers", "broker"), 2, `kafka: unknown key "broker"; did you mean "brokers"?`},
		{pipeline("deadLetter: {topic: d}"), 8, `did you mean "dead_letter"?`},
		{pipeline("table: t"), 8, "pipelines.clickhouse.table"},
		{pipeline("colour: red"), 8, `"colour"; the keys here are name, topics`},
		{pipeline("hostname: h"), 8, `"hostname"; the keys here are`},
		{pipeline("  db: shop"), 8, `"db"; the keys here are`},
		{pipeline("  tabel: t"), 8, `did you mean "table"?`},
		{kafka("timeout: 3s"), 3, `did you mean "session_timeout"?`},
		{kafka("sasl: {mechanism: plain, username: u, password:hunter2}"), 3, `no space follows the colon of "password"`},
		{kafka("sasl: {mechanism: plain, username: u, password: a,hunter2}"), 3, "quote one that holds a comma"},
		{pipeline("schema: {columns: {price: Decimal(18,4)}}"), 8, "quote one that holds a comma"},
		{pipeline("  order_by: [cityHash64(a, b)]"), 8, "quote one that holds a comma"},
		{swap("  - name", "    name"), 3, "expected a list"},
		{pipeline("dead_letter: orders.dead"), 8, "starting with topic"},
		{kafka("tls:"), 3, "write tls: {}"},
		{swap("[localhost:9092]", "[]"), 2, "kafka.brokers: is empty"},
		{swap("name: orders", "group: g"), 4, "pipelines[0].name: is missing"},
		{dsn(`""`), 7, "dsn: is empty"},

		{pipeline("batch: {max_wait: 5}"), 8, "write 5ms, 5s or 5m"},
		{pipeline("batch: {max_wait: 5 seconds}"), 8, "not a duration"},
		{pipeline("batch: {max_wait: -1s}"), 8, "at least 1ms"},
		{pipeline("batch: {max_bytes: 64M}"), 8, "such as 64MiB"},
		{pipeline("batch: {max_bytes: 99999999TiB}"), 8, "too large"},
		{pipeline("batch: {max_rows: 0}"), 8, "at least 1"},
		{pipeline("batch: {max_rows: 100.000}"), 8, "not a whole number"},
		{pipeline(`batch: {max_rows: "100,000"}`), 8, "not a whole number"},
		{minimal + "memory_limit: 512", 8, "at least 1MiB"},
		{minimal + "http: {pprof: maybe}", 8, "true or false"},
		{minimal + "http: {listen: 9480}", 8, "host:port"},
		{pipeline("format: xml"), 8, "one of json, avro, protobuf"},
		{pipeline("schema: {epoch_units: {at: days}}"), 8, "one of s, ms, us, ns"},
		{pipeline("start_from: 2026-01-31 12:00:00"), 8, "names no time zone"},
		{pipeline("start_from: 01/02/2026"), 8, "write earliest, latest"},
		{pipeline("schema: {timezone: Local}"), 8, "IANA"},
		{pipeline("schema: {columns: {a: Array(string)}}"), 8, `"string" is not a type`},
		{pipeline("schema: {columns: {a: 'Decimal(4,9)'}}"), 8, "the scale must be"},

		{swap("localhost:9092", "SSL://u:hunter2@host:9093"), 2, "write host:port"},
		{swap("9092", "99999"), 2, "not a broker's address"},
		{kafka("tls: {cert_file: c}"), 3, "add key_file"},
		{kafka("sasl: {mechanism: plain, username: u}"), 3, "add password or password_file"},
		{kafka("sasl: {mechanism: plain, username: u, password: hunter2, password_file: f}"), 3, "keep one"},
		{kafka("sasl: {mechanism: oauthbearer}"), 3, "one source of tokens"},
		{kafka("sasl: {mechanism: oauthbearer, token: hunter2, username: u}"), 3, "not used by the mechanism"},
		{kafka("sasl: {mechanism: oauthbearer, token_url: 'https://idp'}"), 3, "add client_id"},
		{kafka("sasl: {mechanism: AWS_MSK_IAM}"), 3, "only works over TLS"},
		{minimal + "schema_registry: {url: 'u:hunter2@host:8081'}", 8, "does not start with http://"},
		{minimal + "schema_registry: {url: 'http://r', password: hunter2}", 8, "add username"},
		{dsn("jdbc:clickhouse://h/db?password=hunter2"), 7, "does not start with clickhouse://"},
		{dsn("clickhouse://u:hunter2/x@h:9000"), 7, "percent-encoded"},
		{dsn("clickhouse://u:hunter2%@h:9000"), 7, "percent-encoded"},
		{parquet("ftp://host/a"), 7, "unknown scheme"},
		{parquet("s3://key:hunter2@bucket/a"), 7, "credentials in the environment"},
		{parquet("s3://bucket/a\n      rotate: {max_bytes: 5GiB}"), 8, "keep it to 4GiB"},

		{pipeline("parquet: {url: p}"), 8, "two sinks"},
		{minimal[:strings.Index(minimal, "    clickhouse")], 4, "has no sink"},
		{pipeline("topic_pattern: a"), 8, "together with topics"},
		{swap("topics: [orders]", "group: g"), 4, "reads no topic"},
		{swap("[orders]", "[orders.*]"), 5, "use topic_pattern"},
		{swap("[orders]", "[a, a]"), 5, "listed twice"},
		{swap("topics: [orders]", "topic_pattern: a)(b"), 5, "RE2"},
		{swap("topics: [orders]", "topic_pattern: (a)") + "      table: $2\n", 8, "capture $2, but topic_pattern has 1"},
		{pipeline("  table: ${1}"), 8, "no topic_pattern"},
		{pipeline("dead_letter: {topic: orders}"), 8, "its own dead letters"},
		{swap("topics: [orders]", "topic_pattern: o.*") + "    dead_letter: {topic: o.dead}\n", 8, "its own dead letters"},
		{second("name: orders"), 8, "on line 4 is called"},
		{second("name: b, group: sinkd-orders"), 8, "on line 4 uses the group"},
		{second("name: a b"), 8, "not a valid name"},
		{pipeline("start_from: {group: sinkd-orders}"), 8, "own group"},
		{pipeline("format: avro"), 8, "add schema_registry"},
		{pipeline("schema: {file: a.avsc}"), 8, "not used by format json"},
		{pipeline("mode: history"), 8, "add envelope: debezium"},
		{pipeline("debezium: {apply_drops: true}"), 8, "add envelope: debezium"},
		{pipeline("schema: {renames: {a: b, b: a}}"), 8, "back to itself"},
		{pipeline("schema: {fields: {a: b}, exclude: [b]}"), 8, "which exclude lists"},
		{pipeline("schema: {renames: {a: b}}\n    routes: [{table: t, schema: {renames: {b: a}}}]"), 9, "back to itself"},
		{pipeline("schema: {exclude: [a]}\n    routes: [{table: t, schema: {required: [a]}}]"), 9, "empty or excluded"},
		{pipeline("schema: {overflow: a}\n    routes: [{table: t, schema: {key_column: a}}]"), 9, "another key fills"},
	} {
		_, err := testHost(nil).Parse([]byte(c.text), "sinkd.yaml")
		got, where := fmt.Sprint(err), fmt.Sprintf("sinkd.yaml, line %d: ", c.line)
		if !strings.HasPrefix(got, where) || !strings.Contains(got, c.want) || strings.Contains(got, "\n") || strings.Contains(got, "hunter2") {
			t.Errorf("got  %s\nwant %s...%s, from\n%s", got, where, c.want, c.text)
		}
	}
}

func TestAllMistakesAreReportedInOrder(t *testing.T) {
	_, err := testHost(nil).Parse([]byte("log: {level: loud}\nmemory_limit: lots\n"), "f.yaml")
	equal(t, fmt.Sprint(err), `f.yaml, line 1: log.level: unknown value "loud"; write one of debug, info, warn, error
f.yaml, line 1: kafka: is missing; add the key kafka, with brokers under it
f.yaml, line 1: pipelines: is missing; add the key pipelines, with name under it
f.yaml, line 2: memory_limit: "lots" is not a size; write a number and one of B, KiB, MiB, GiB, KB, MB, GB, such as 64MiB`)
}

func TestRedact(t *testing.T) {
	for address, want := range map[string]string{
		"clickhouse://app@db:9000/shop":               "clickhouse://app@db:9000/shop",
		"clickhouse://app:p@s/s:?#@db:9000/shop":      "clickhouse://app:xxxxx@db:9000/shop",
		"app:secret@db":                               "app:xxxxx@db",
		"https://db:8443/?Password=a@b&secure=true":   "https://db:8443/?Password=xxxxx&secure=true",
		"azblob://c/a?sv=1&sig=abc":                   "azblob://c/a?sv=1&sig=xxxxx",
		"s3://b/a?region=eu&X-Amz-Security-Token=abc": "s3://b/a?region=eu&X-Amz-Security-Token=xxxxx",
		"/var/lib/lake":                               "/var/lib/lake",
	} {
		equal(t, Redact(address), want)
	}
}

func TestSecretsNeverPrint(t *testing.T) {
	sink := ClickHouse{DSN: "http://app:hunter2@db", Password: "hunter2"}
	asJSON, _ := json.Marshal(sink)

	shown := string(asJSON)
	for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q", "%d", "%x"} {
		shown += fmt.Sprintf(verb, sink)
	}

	if strings.Contains(shown, "hunter2") || strings.Count(shown, "http://app:xxxxx@db") != 8 {
		t.Error(shown)
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(minimal))
	f.Add([]byte("x-a: &a {<<: *a}\nkafka: *a\npipelines: &p [*p, {batch: {max_bytes: 1e9KiB}, start_from: {group: '${A:-b}'}}]"))
	f.Fuzz(func(t *testing.T, text []byte) {
		if _, err := testHost(nil).Parse(text, "f.yaml"); err != nil {
			failure, _ := errors.AsType[*Error](err)
			for _, p := range failure.Problems {
				if p.Line == 0 || p.Cause == "" || p.Remedy == "" {
					t.Errorf("incomplete: %+v", p)
				}
			}
		}
	})
}
