package config

import (
	"strings"
	"testing"
)

// The sink would drop the zone, and read text times as UTC.
func TestIcebergColumnsNameNoZone(t *testing.T) {
	const pipeline = "kafka: {brokers: [localhost]}\npipelines:\n  - name: a\n    topics: [a]\n    iceberg: {catalog: /lake, table: shop.a}\n    "

	for setting, key := range map[string]string{
		`schema: {columns: {at: "DateTime('Asia/Tokyo')"}}`:                       "pipelines[0].schema.columns.at",
		`schema: {columns: {at: "DateTime('Asia/Tokyo') CODEC(ZSTD)"}}`:           "pipelines[0].schema.columns.at",
		`routes: [{table: b, schema: {columns: {at: "DateTime('Asia/Tokyo')"}}}]`: "pipelines[0].routes[0].schema.columns.at",
	} {
		_, err := testHost(nil).Parse([]byte(pipeline+setting), "sinkd.yaml")
		if err == nil || !strings.Contains(err.Error(), key+": names a time zone") {
			t.Errorf("%s: got %v", setting, err)
		}
	}
}
