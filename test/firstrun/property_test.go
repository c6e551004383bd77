package firstrun

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sinkd/sinkd/test/workload"
)

// regular has a field of each type that init chooses, with # for the record's number.
var regular = [][2]string{
	{"qty", "#"}, {"price", "#.25"}, {"rate", "0.1234567890123456#1"}, {"ok", "true"}, {"day", `"2026-01-31"`},
	{"seen", `"2026-01-31T12:00:00.#Z"`}, {"sent_at", "1769860800#"}, {"trace", `"123e4567-e89b-12d3-a456-426614174#"`},
	{"country", `"DE"`}, {"name", `"n#"`}, {"by_user", `{"u#":1}`}, {"sizes", "[#.5]"}, {"extra", "{}"},
}

// strayingRecords are regular up to the sample's end. After that any field but the key may hold anything, and others come.
func strayingRecords(seed uint64, sampled, total int) (records []string) {
	source := workload.NewArbitrary(seed)

	for i := range total {
		members := []string{fmt.Sprintf(`"id":%d,"at":%d`, i, 1769860800+i)}
		for _, field := range regular {
			value := strings.ReplaceAll(field[1], "#", fmt.Sprint(100+i*617%900))
			if i >= sampled && source.IntN(2) == 0 {
				value = source.Value()
			}

			members = append(members, fmt.Sprintf("%q:%s", field[0], value))
		}

		record := "{" + strings.Join(members, ",") + "}"
		if i >= sampled {
			record = source.Object(members...)
		}

		records = append(records, record)
	}

	return records
}

func TestInitsConfigurationGivesBackEveryValue(t *testing.T) {
	const sampled, total = 100, 500

	for seed, sink := range []string{"clickhouse", "parquet"} {
		t.Run(sink, func(t *testing.T) {
			t.Parallel()

			u, records := newUser(t), strayingRecords(uint64(seed), sampled, total)
			u.load("events", 1, records[:sampled])

			if sink == "clickhouse" {
				expectAll(t, u.init("events", "--dsn", u.db.DSN), "UUID", "Bool", "Date32", "Float64", "Decimal", "Map(")
			} else {
				u.init("events", "--url", "lake")
			}

			u.broker.Produce("events", 0, records[sampled:]...)
			u.run()

			if sink == "clickhouse" {
				u.expectValuesIn(u.rowsAsJSON("events", "id"), records, nil)
			} else {
				u.expectValuesIn(sortedByID(u.sinkd(0, "files", "cat", "lake")), records, nil)
			}

			expectAll(t, u.sinkd(0, "verify"), fmt.Sprint(total, " matched"))
		})
	}
}

func sortedByID(lines string) []string {
	byID := map[string]string{}
	for row := range strings.Lines(lines) {
		byID[fmt.Sprint(member(row, "id"))] = row
	}

	rows := make([]string, strings.Count(lines, "\n"))
	for id := range rows {
		rows[id] = byID[fmt.Sprint(id)]
	}

	return rows
}
