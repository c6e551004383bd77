package e2e

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sinkd/sinkd/internal/kafka/registry/registrytest"
	"github.com/sinkd/sinkd/test/harness"
)

func TestTableAndValueSettingsTakeEffect(t *testing.T) {
	t.Parallel()
	r := newRig(t, harness.FakeKafka(t), 1)
	r.kafka.ProduceRecords(&kgo.Record{
		Topic: r.topic, Key: []byte("k\xff"), Headers: []kgo.RecordHeader{{Key: "a", Value: []byte("1")}, {Key: "none"}},
		Value: []byte(`{"user":{"id":5,"card":"secret","name":"x"},"card":"kept","at":"2024-07-01 09:00:00","seen":1500,"qty":300}`),
	})

	r.runOnce(0,
		fmt.Sprintf(`clickhouse: {dsn: %q, table: t, engine: ReplacingMergeTree(_offset), order_by: [user_id], partition_by: toYear(at),
      ttl: at + INTERVAL 80 YEAR, settings: {index_granularity: 1024}}`, r.dsn),
		`schema: {fields: {user_id: user.id}, exclude: [user.card], timezone: Asia/Tokyo, on_out_of_range: clamp, epoch_units: {seen: ms},
      columns: {at: "DateTime('UTC')", seen: "DateTime64(3, 'UTC')", qty: UInt8}, key_column: k, headers_column: h}`)

	r.expect("SELECT user_id, user, card, at, seen, qty, hex(k), h FROM t",
		"5|('x')|kept|2024-07-01 00:00:00|1970-01-01 00:00:01.500|255|6BFF|{'a':'1','none':NULL}")
	expectContains(t, r.db.Value("SELECT engine_full FROM system.tables WHERE database = currentDatabase() AND name = 't'"),
		"ReplacingMergeTree(_offset)", "PARTITION BY toYear(at)", "user_id", "TTL at + toIntervalYear(80)", "index_granularity = 1024")
}

func TestRegistryCredentialsAndTLSTakeEffect(t *testing.T) {
	t.Parallel()
	certs := harness.GenerateCerts(t)
	for keys, header := range map[string]string{"username: app, password_file: %q": "Basic YXBwOndvcmQ=", "token_file: %q": "Bearer word"} {
		r := formatRig{newRig(t, harness.FakeKafka(t), 1), registrytest.New(certs.ServerConfig())}
		t.Cleanup(r.schemas.Close)
		r.schemas.Intercept(func(w http.ResponseWriter, request *http.Request) bool {
			refused := request.Header.Get("Authorization") != header
			if refused {
				w.WriteHeader(http.StatusUnauthorized)
			}

			return refused
		})

		r.avroWriter(`{"name":"id","type":"int"}`)(`{"id":1}`)
		run := func(status int, secret string) string {
			r.top = fmt.Sprintf("schema_registry: {url: %q, tls: {ca_file: %q}, "+keys+"}", r.schemas.URL, certs.CAFile, harness.WriteFile(t, "secret", secret))
			return r.runOnce(status, "format: avro", "dead_letter: {topic: dead}")
		}

		expectContains(t, run(1, "wrong"), "401")
		run(0, "word\n")
		r.expect("SELECT id FROM t", "1")
	}
}
