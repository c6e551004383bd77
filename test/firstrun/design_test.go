package firstrun

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

// clicks are a year of events, with a field of each kind that init tells apart.
func clicks(n int) (records []string) {
	start := time.Date(2025, 1, 1, 0, 0, 0, 0, time.UTC)
	for i := range n {
		at := start.Add(time.Duration(i) * (365 * 24 * time.Hour / time.Duration(n))).Truncate(time.Second)

		status := []string{"200", "404", `"OK"`}[i%3]
		records = append(records, fmt.Sprintf(`{"at":%q,"id":%d,"qty":%d,"price":%d.25,"country":"c%d","status":%s,"day":%q,`+
			`"trace":"123e4567-e89b-12d3-a456-%012x","by_user":{"u%d":1},"user":{"name":"n%d","seen":%[1]q}}`,
			at.Format(time.RFC3339), i, i*7%11, i%90, i*13%17, status, at.Format(time.DateOnly), i, i+100, i))
	}

	return records
}

func TestInitDesignsATableAndWrongGuessesLoseNothing(t *testing.T) {
	t.Parallel()

	u, records := newUser(t), clicks(600)
	u.load("clicks", 1, records)

	for line := range strings.Lines(u.init("clicks", "--dsn", u.db.DSN)) {
		isChoice := strings.Contains(line, "CODEC") || strings.Contains(line, "_by:") || strings.Contains(line, "overflow:")
		if isChoice && !strings.Contains(line, "  # ") {
			t.Errorf("no reason for %s", line)
		}
	}

	u.sinkd(0, "check")

	unforeseen := []string{
		`{"at":"2026-01-01T00:00:00.123456Z","id":"x-1","qty":2.5,"price":"free","country":7,"trace":"none","day":"soon"}`,
		`{"at":"2026-01-01T00:00:01Z","id":99999999999999999999,"qty":[1],"by_user":{"u1":"one"},"user":"anonymous","fresh":true,"none":null}`,
		`{"at":"2026-01-01T00:00:02Z","day":"2026-01-01T10:30:00Z","user":{"seen":"2026-01-01T00:00:00.123456789Z"}}`,
		`{"at":"2026-01-01T00:00:03.123456789Z","price":0.12345678901234567890123,"qty":true}`,
	}

	u.broker.Produce("clicks", 0, unforeseen...)
	u.broker.Produce("clicks", 0, `{"id":1}`)
	u.run()

	u.expectEveryValue("clicks", append(records, unforeseen...), nil)
	u.expectRows("SELECT trim(BOTH '()' FROM sorting_key), partition_key FROM system.tables WHERE database = currentDatabase()",
		"at|toYYYYMM(at)")
	u.expectRows("SELECT name, type FROM system.columns WHERE database = currentDatabase() "+
		"AND name IN ('by_user', 'country', 'status', 'trace') AND compression_codec LIKE '%ZSTD%' ORDER BY name",
		"by_user|Map(String, Nullable(Int64))", "country|LowCardinality(Nullable(String))", "status|Nullable(String)", "trace|Nullable(UUID)")

	u.sinkd(0, "verify")
	expectAll(t, u.sinkd(0, "dead-letter", "list"), "offset 604", "required")
}

func TestATableKeyedByKafkasTimestampTakesAnyRecord(t *testing.T) {
	t.Parallel()

	u := newUser(t)
	u.broker.CreateTopic("empty", 1)
	u.init("empty", "--dsn", u.db.DSN)

	u.broker.Produce("empty", 0, `{"id":1}`)
	u.run()
	u.broker.Produce("empty", 0, `{"id":2,"_timestamp":"mine"}`)
	u.run()

	u.expectRows("SELECT trim(BOTH '()' FROM sorting_key) FROM system.tables WHERE database = currentDatabase()", "_timestamp")
	u.expectRows("SELECT id, position(formatRow('TSV', *), 'mine') > 0 FROM empty ORDER BY id", "1|0", "2|1")
}

func TestACellThatItsColumnWouldRespellOverflows(t *testing.T) {
	t.Parallel()

	u := newUser(t)
	u.load("t", 1, []string{"1,0.50,true", "2,3.0,false"})
	u.init("t", "--dsn", u.db.DSN)
	u.broker.Produce("t", 0, "03,2.50,no")
	u.run()

	u.expectRows("SELECT c1, c2, c3, _rest FROM t ORDER BY _offset", "1|0.5|true|", "2|3|false|", `3|2.5|false|{"c1":"03","c3":"no"}`)
}
