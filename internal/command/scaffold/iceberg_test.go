package scaffold

import (
	"os"
	"reflect"
	"strings"
	"testing"
)

func TestIcebergsConnectorIsTranslated(t *testing.T) {
	const connector = `{"name": "lake", "connector.class": "org.apache.iceberg.connect.IcebergSinkConnector", "topics": "a,b",
		"iceberg.tables": "shop.events", "iceberg.tables.default-partition-by": "country, days(at),bucket(id, 16)",
		"iceberg.catalog.type": "rest", "iceberg.catalog.uri": "https://localhost/api", "iceberg.catalog.credential": "app:secret",
		"iceberg.control.commit.interval-ms": 60000}`

	translate := func(settings string) (Draft, error) {
		path := t.TempDir() + "/connector.json"
		if err := os.WriteFile(path, []byte(settings), 0o600); err != nil {
			t.Fatal(err)
		}

		return FromConnect(t.Context(), path, Options{})
	}

	draft, err := translate(connector)
	if err != nil {
		t.Fatal(err)
	}

	cfg, err := load(draft.Text)
	if err != nil {
		t.Fatal(err)
	}

	sink := cfg.Pipelines[0].Iceberg
	got := append([]string{sink.Catalog.Reveal(), sink.Table, sink.ClientID, sink.ClientSecret.Reveal(), sink.Rotate.MaxAge.String()},
		sink.PartitionBy...)

	want := []string{"https://localhost/api", "shop.events", "app", "secret", "1m0s", "country", "days(at)", "bucket(16, id)"}

	if !reflect.DeepEqual(got, want) || !draft.Secret {
		t.Errorf("got %q, want %q, from\n%s", got, want, draft.Text)
	}

	if _, err := translate(strings.Replace(connector, `"rest"`, `"hive"`, 1)); err == nil || !strings.Contains(err.Error(), "REST") {
		t.Errorf("a Hive catalog: %v", err)
	}
}
