package harness_test

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/sinkd/sinkd/test/harness"
)

// expectChanges waits until the topic holds these changes, as op:name. A restart may repeat some.
func expectChanges(t *testing.T, broker *harness.Broker, topic string, want ...string) {
	t.Helper()
	harness.Eventually(t, func() error {
		records, err := broker.Server.ReadTopic(topic)
		var got []string
		for _, record := range records {
			var change struct {
				Payload struct {
					Op    string
					After struct{ Name string }
				}
			}
			harness.Must(t, json.Unmarshal(record.Value, &change))
			got = append(got, change.Payload.Op+":"+change.Payload.After.Name)
		}
		for _, change := range want {
			if err == nil && !slices.Contains(got, change) {
				err = fmt.Errorf("%s holds %q, want %q", topic, got, want)
			}
		}
		return err
	})
}

func TestDebeziumStreamsBothDatabases(t *testing.T) {
	if os.Getenv("SINKD_TEST_DEBEZIUM") == "" {
		t.Skip("starts four servers only to check the harness: set SINKD_TEST_DEBEZIUM=1")
	}
	broker := harness.Kafka(t)
	connect := harness.StartConnect(t, broker.Addr)
	for name, open := range map[string]func(testing.TB) *harness.SourceDatabase{"postgres": harness.Postgres, "mysql": harness.MySQL} {
		t.Run(name, func(t *testing.T) {
			db := open(t)
			topic := db.Name + "." + map[string]string{"postgres": "public", "mysql": db.Name}[name] + ".items"
			db.Exec("CREATE TABLE items (id int PRIMARY KEY, name text, note text)", "INSERT INTO items VALUES (1, 'first', NULL)")
			equal(t, db.Query("SELECT * FROM items"), [][]string{{"1", "first", harness.Null}})
			harness.Must(t, connect.Register(name, db.Debezium(broker.Addr)))
			expectChanges(t, broker, topic, "r:first")
			db.Exec("INSERT INTO items VALUES (2, 'second', NULL)")
			expectChanges(t, broker, topic, "r:first", "c:second")
			harness.Must(t, connect.Restart(name))
			db.Exec("UPDATE items SET name = 'third' WHERE id = 1")
			expectChanges(t, broker, topic, "r:first", "c:second", "u:third")
			harness.Must(t, connect.Delete(name))

			db.Server.Stop()
			harness.Must(t, db.Server.Start())
			equal(t, db.Query("SELECT name FROM items ORDER BY id"), [][]string{{"third"}, {"second"}})
		})
	}
}
