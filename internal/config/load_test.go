package config

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"
)

// testHost has these variables, every path, and no cgroup.
func testHost(env map[string]string) Host {
	return Host{
		LookupEnv:   func(name string) (string, bool) { v, ok := env[name]; return v, ok },
		CheckPath:   func(string, bool) error { return nil },
		CgroupLimit: func() (uint64, error) { return 0, errors.New("no cgroup") },
	}
}

func mustParse(t *testing.T, text string, env map[string]string) *Config {
	t.Helper()

	cfg, err := testHost(env).Parse([]byte(text), "/etc/sinkd/sinkd.yaml")
	if err != nil {
		t.Fatal(err)
	}

	return cfg
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

const minimal = `kafka:
  brokers: [localhost:9092]
pipelines:
  - name: orders
    topics: [orders]
    clickhouse:
      dsn: clickhouse://localhost:9000/shop
`

func TestDefaults(t *testing.T) {
	equal(t, mustParse(t, minimal, nil), &Config{
		Kafka:           Kafka{Brokers: []string{"localhost:9092"}, ClientID: "sinkd", SessionTimeout: 30 * time.Second, Isolation: ReadCommitted, Fetch: Fetch{MaxBytes: 4 * MiB}},
		HTTP:            HTTP{Listen: "127.0.0.1:9480"},
		Log:             Log{Level: "info", Format: "auto"},
		MemoryLimit:     512 * MiB,
		ShutdownTimeout: 30 * time.Second,
		Pipelines: []Pipeline{{
			Name: "orders", Topics: []string{"orders"}, Group: "sinkd-orders",
			StartFrom:        StartFrom{Kind: StartEarliest},
			OnMissingOffsets: MissingOffsetsResume, Delivery: DeliveryAuto,
			Format: FormatJSON, Envelope: EnvelopeNone, Mode: ModeMirror, CSV: CSV{Delimiter: ","}, MaxTables: 100,
			Batch:      Batch{MaxRows: 100000, MaxBytes: 64 * MiB, MaxWait: time.Second},
			Limits:     Limits{MaxRecordBytes: 16 * MiB, MaxRowBytes: 16 * MiB, MaxDepth: 64},
			Debezium:   Debezium{UnavailableValue: "__debezium_unavailable_value"},
			Schema:     Schema{OnOutOfRange: OutOfRangeReject, OnExcessDigits: ExcessDigitsReject, OnBadText: BadTextReject, MaxColumns: 1000},
			ClickHouse: &ClickHouse{DSN: "clickhouse://localhost:9000/shop", CreateTables: true},
		}},
	})

	equal(t, defaults[Parquet](), Parquet{
		Rotate: Rotate{MaxRows: 5_000_000, MaxBytes: 128 * MiB, MaxAge: 5 * time.Minute}, Types: "native", Compression: "zstd", MaxOpenFiles: 128,
	})
}

func TestFullExample(t *testing.T) {
	cfg := mustParse(t, `
kafka:
  brokers: [localhost:9092]
  session_timeout: 10s
  tls: {ca_file: ca.pem}
  sasl: {mechanism: SCRAM-SHA-512, username: app, password_file: /run/secrets/kafka}
schema_registry: {url: "http://localhost:8081"}
http: {listen: ""}
memory_limit: 1.5GiB
pipelines:
  - name: orders
    topics: [orders]
    start_from: {group: old}
    batch: {max_rows: 50_000, max_wait: 250ms}
    dead_letter: {topic: orders.dead}
    schema:
      new_fields: add
      fields: {user_id: user.id}
      epoch_units: {at: ms}
    clickhouse:
      dsn: clickhouse://default@a:9000,b:9000/shop
      password: ${CH_PASSWORD}
      order_by: tenant, cityHash64(a, b)
      settings: {index_granularity: 1024}
  - name: archive
    topics: orders
    start_from: 2026-01-31 14:00:00+02:00
    schema:
      columns: {price: "Decimal(18,4)"}
    parquet:
      url: lake/orders
      partition_by: [country, dt=day(created_at)]
      rotate: {max_age: 1d}
`, map[string]string{"CH_PASSWORD": "a: #b${C}"})

	equal(t, cfg.Kafka.TLS, &TLS{CAFile: "/etc/sinkd/ca.pem"})
	equal(t, cfg.Kafka.SASL, &SASL{Mechanism: MechanismScramSHA512, Username: "app", PasswordFile: "/run/secrets/kafka"})
	equal(t, cfg.HTTP.Listen, "")
	equal(t, cfg.MemoryLimit, 1536*MiB)
	orders, archive := cfg.Pipelines[0], cfg.Pipelines[1]
	equal(t, orders.StartFrom, StartFrom{Kind: StartGroup, Group: "old"})
	equal(t, orders.Batch, Batch{MaxRows: 50000, MaxBytes: 64 * MiB, MaxWait: 250 * time.Millisecond})
	equal(t, orders.Schema.Fields, map[string]string{"user_id": "user.id"})
	equal(t, orders.ClickHouse.Password.Reveal(), "a: #b${C}")
	equal(t, orders.ClickHouse.OrderBy, []string{"tenant", "cityHash64(a, b)"})
	equal(t, orders.ClickHouse.Settings, map[string]string{"index_granularity": "1024"})
	equal(t, archive.Topics, []string{"orders"})
	equal(t, archive.StartFrom, StartFrom{Kind: StartTime, Time: time.Date(2026, 1, 31, 12, 0, 0, 0, time.UTC)})
	equal(t, archive.Parquet.URL, "/etc/sinkd/lake/orders")
	equal(t, archive.Parquet.PartitionBy, []string{"country", "dt=day(created_at)"})
	equal(t, archive.Parquet.Rotate, Rotate{MaxRows: 5_000_000, MaxBytes: 128 * MiB, MaxAge: 24 * time.Hour})
}

func TestSpellingsOfOneFile(t *testing.T) {
	utf16 := "\xff\xfe" + strings.Join(strings.Split(minimal, ""), "\x00") + "\x00"
	for name, text := range map[string]string{
		"BOM":              "\ufeff" + minimal,
		"CRLF":             strings.ReplaceAll(minimal, "\n", "\r\n"),
		"UTF-16":           utf16,
		"document markers": "---\n" + minimal + "---\n",
		"scalar for list":  strings.NewReplacer("[", "", "]", "").Replace(minimal),
		"default port":     strings.Replace(minimal, "localhost:9092", "localhost", 1),
		"empty sections":   minimal + "    schema:\n    batch: {}\nlog:\n",
		"tls off":          strings.Replace(minimal, "kafka:", "kafka:\n  tls: false", 1),
		"JSON":             `{"kafka":{"brokers":["localhost:9092"]},"pipelines":[{"name":"orders","topics":["orders"],"clickhouse":{"dsn":"clickhouse://localhost:9000/shop"}}]}`,
		"merge": `x-a: &a {name: other, clickhouse: {dsn: "clickhouse://localhost:9000/shop"}}
x-b: &b {name: third, topics: [orders], <<: *b}
kafka: {brokers: [localhost:9092]}
pipelines: [{<<: [*a, *b], name: orders}]`,
	} {
		t.Run(name, func(t *testing.T) { equal(t, mustParse(t, text, nil), mustParse(t, minimal, nil)) })
	}
}

func TestVariables(t *testing.T) {
	env := map[string]string{"BROKERS": "a:1, b:2", "ROWS": "7", "EMPTY": "", "ODD": "x$1"}
	cfg := mustParse(t, `# ${NOT_SET} in a comment is no variable
kafka:
  brokers: ${BROKERS}
  instance_id: ${EMPTY:-one}-${NOT_SET:-two}${EMPTY}
pipelines:
  - name: a
    topic_pattern: '(\w+)\.(\w+)$'
    batch: {max_rows: "${ROWS}"}
    clickhouse:
      dsn: http://localhost
      password: 007$$${ROWS}$x$${ROWS}
      database: ${1}_${ODD}
      table: $2_raw$$1
  - name: b
    topics: [t]
    clickhouse: {dsn: "http://localhost", table: "$$1${ODD}"}
`, env)

	equal(t, cfg.Kafka.Brokers, []string{"a:1", "b:2"})
	equal(t, cfg.Kafka.InstanceID, "one-two")
	a := cfg.Pipelines[0]
	equal(t, a.Batch.MaxRows, 7)
	equal(t, a.ClickHouse.Password.Reveal(), "007$7$x${ROWS}")
	router, _ := a.Router()
	equal(t, router.Expand(a.ClickHouse.Database, "shop.orders"), "shop_x$1")
	equal(t, router.Table("shop.orders"), "orders_raw$1")
	equal(t, router.Matches("eu.shop.orders"), false)
	router, _ = cfg.Pipelines[1].Router()
	equal(t, router.Table("t"), "$1x$1")
}

func TestDefaultTable(t *testing.T) {
	for envelope, want := range map[Envelope]string{EnvelopeNone: "pg.public.users", EnvelopeDebezium: "users"} {
		router, _ := Pipeline{Envelope: envelope, ClickHouse: &ClickHouse{}}.Router()
		equal(t, router.Table("pg.public.users"), want)
	}
}

func TestDefaultsFromTheHost(t *testing.T) {
	for limit, want := range map[Size]Size{256 * MiB: 128 * MiB, 8 * GiB: 512 * MiB} {
		host := testHost(map[string]string{"SINKD_HTTP_LISTEN": ":9480"})
		host.CgroupLimit = func() (uint64, error) { return uint64(limit), nil }

		cfg, err := host.Parse([]byte(minimal), "sinkd.yaml")
		if err != nil {
			t.Fatal(err)
		}

		equal(t, cfg.MemoryLimit, want)
		equal(t, cfg.HTTP.Listen, ":9480")
	}

	cfg := mustParse(t, minimal+"http: {listen: '127.0.0.1:1'}", map[string]string{"SINKD_HTTP_LISTEN": ":9480"})
	equal(t, cfg.HTTP.Listen, "127.0.0.1:1")
}

func TestFilesBesideTheConfiguration(t *testing.T) {
	dir := t.TempDir()
	write := func(name, text string) {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}

	path := filepath.Join(dir, "sinkd.yaml")
	write("sinkd.yaml", minimal+"      password_file: password\n")

	if _, err := Load(path); err == nil || !strings.Contains(err.Error(), "line 8: pipelines[0].clickhouse.password_file: cannot read "+dir) {
		t.Fatalf("missing file: %v", err)
	}

	write("password", "first")

	_, err := Parse([]byte(minimal+"      tls: {ca_file: password}\n"), path)
	if err == nil || !strings.Contains(err.Error(), "line 8") || !strings.Contains(err.Error(), "holds no PEM certificate") {
		t.Fatalf("not a certificate: %v", err)
	}

	cfg, err := Load(path)
	if err != nil {
		t.Fatal(err)
	}

	write("password", " second \r\n")
	ch := cfg.Pipelines[0].ClickHouse
	got, _ := ch.Password.OrFile(ch.PasswordFile)
	equal(t, got, " second ")
}
