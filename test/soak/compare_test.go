package soak

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/sinkd/sinkd/internal/lake/laketest"
	"github.com/sinkd/sinkd/internal/storage/drivers"
	"github.com/sinkd/sinkd/test/harness"
)

// line is a row's values that are not null, less sinkd's own columns.
func line(row map[string]string, null string) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(row)) {
		if row[name] != null && !strings.HasPrefix(name, "_") {
			parts = append(parts, name+"="+row[name])
		}
	}

	return strings.Join(parts, " ")
}

// difference is how what was stored departs from what was sent. A changed value is both lost and foreign.
type difference struct{ lost, repeated, foreign []string }

func differ(want, got []string) (d difference) {
	seen := make(map[string]int, len(want))
	for _, row := range want {
		seen[row] = 0
	}

	for _, row := range got {
		count, wanted := seen[row]
		if !wanted {
			d.foreign = append(d.foreign, row)
			continue
		}

		seen[row]++

		if count > 0 {
			d.repeated = append(d.repeated, row)
		}
	}

	for _, row := range want {
		if seen[row] == 0 {
			d.lost = append(d.lost, row)
		}
	}

	return d
}

func TestDifferenceSeesWhatCountsHide(t *testing.T) {
	got := fmt.Sprint(differ([]string{"a", "b", "c"}, []string{"a", "a", "C"}))
	if want := "{[b c] [a] [C]}"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

// events returns the topic's records: the good ones as lines, and the malformed ones as they are.
func (s *soak) events() (good, bad []string) {
	for _, record := range s.kafka.ReadTopic(topic) {
		var fields map[string]json.RawMessage
		if json.Unmarshal(record.Value, &fields) != nil {
			bad = append(bad, string(record.Value))
			continue
		}

		row := map[string]string{}
		for name, value := range fields {
			row[name] = string(bytes.Trim(value, `"`))
		}

		good = append(good, line(row, ""))
	}

	return good, bad
}

func (s *soak) compare() {
	good, bad := s.events()

	s.expect("ClickHouse", good, tableRows(s.db, "events", ""), false)
	s.expect("Parquet", good, s.fileRows(), false)

	for _, name := range pipelines {
		var letters []string
		for _, record := range s.kafka.ReadTopic("dead." + name) {
			letters = append(letters, string(record.Value))
		}

		s.expect("dead letters of "+name, bad, letters, true)
	}
}

func (s *soak) expect(where string, want, got []string, mayRepeat bool) {
	d := differ(want, got)
	s.t.Logf("%s: %d records; %d lost, %d repeated, %d foreign", where, len(want), len(d.lost), len(d.repeated), len(d.foreign))

	if mayRepeat {
		d.repeated = nil
	}

	for kind, rows := range map[string][]string{"lost": d.lost, "repeated": d.repeated, "foreign": d.foreign} {
		if len(rows) > 0 {
			s.t.Errorf("%s: %s, such as %q", where, kind, rows[:min(len(rows), 5)])
		}
	}
}

func tableRows(db *harness.Database, table, modifier string) (lines []string) {
	columns := db.Query("SELECT name FROM system.columns WHERE database = currentDatabase() AND table = '" + table + "' ORDER BY position")
	for _, values := range db.Query("SELECT * FROM " + table + " " + modifier) {
		row := map[string]string{}
		for i, value := range values {
			row[columns[i][0]] = value
		}

		lines = append(lines, line(row, harness.Null))
	}

	return lines
}

func (s *soak) fileRows() (lines []string) {
	store, err := drivers.Open(s.t.Context(), s.s3.URL(s.folder))
	harness.Must(s.t, err)
	files, err := laketest.Read(s.t.Context(), store)
	harness.Must(s.t, err)

	for _, file := range files {
		for _, row := range file.Rows {
			lines = append(lines, line(row, laketest.Null))
		}
	}

	return lines
}
