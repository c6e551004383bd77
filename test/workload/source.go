package workload

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Source stands for a PostgreSQL table under Debezium. It makes random changes, and knows what a mirror must then hold.
// Half of its updates leave the column body unchanged, and so carry the placeholder.
type Source struct {
	topic      string
	partitions int
	random     *rand.Rand
	// Changes go to the keys [firstKey, firstKey+keys).
	firstKey, keys int
	lsn            int
	rows           map[int]sourceRow
}

type sourceRow struct {
	// changed is the LSN of the row's last change.
	changed int
	body    string
}

// NewSource returns an empty table whose changes go to a topic, and fall on so many keys.
func NewSource(seed uint64, topic string, partitions, keys int) *Source {
	return &Source{topic: topic, partitions: partitions, random: newRandom(seed, 0), keys: keys, rows: map[int]sourceRow{}}
}

// Changes returns the events of n inserts, updates and deletes.
func (s *Source) Changes(n int) []*kgo.Record {
	records := make([]*kgo.Record, n)
	for i := range records {
		records[i] = s.change(s.firstKey + s.random.IntN(s.keys))
	}

	return records
}

func (s *Source) change(id int) *kgo.Record {
	s.lsn++
	old, exists := s.rows[id]
	row := sourceRow{changed: s.lsn, body: fmt.Sprintf("the body of row %d, written at %d", id, s.lsn)}

	var value []byte

	switch dice := s.random.IntN(9); {
	case !exists:
		s.rows[id] = row
		value = s.event("c", "null", row.json(id))
	case dice == 0:
		delete(s.rows, id)
		value = s.event("d", fmt.Sprintf(`{"id":%d}`, id), "null")
	case dice <= 4:
		s.rows[id] = row
		value = s.event("u", "null", row.json(id))
	default:
		s.rows[id] = sourceRow{changed: s.lsn, body: old.body}
		row.body = "__debezium_unavailable_value"
		value = s.event("u", "null", row.json(id))
	}

	return &kgo.Record{Topic: s.topic, Partition: int32(id % s.partitions), Key: fmt.Appendf(nil, `{"id":%d}`, id), Value: value}
}

// Truncate returns the event that empties the table. Later changes use other keys, so that none hides a row that was left behind.
func (s *Source) Truncate() *kgo.Record {
	s.lsn++
	s.firstKey += s.keys
	clear(s.rows)

	return &kgo.Record{Topic: s.topic, Value: s.event("t", "null", "null")}
}

func (s *Source) event(op, before, after string) []byte {
	return fmt.Appendf(nil, `{"before":%s,"after":%s,"source":{"connector":"postgresql","ts_ms":1767225600000,"lsn":%d},"op":%q}`,
		before, after, s.lsn, op)
}

func (r sourceRow) json(id int) string {
	return fmt.Sprintf(`{"id":%d,"changed":%d,"body":%q}`, id, r.changed, r.body)
}

// MirrorQuery reads a mirror of the table in the form of Rows.
func (s *Source) MirrorQuery(table string) string {
	return "SELECT id, changed, body FROM " + table + " FINAL ORDER BY id"
}

// Rows returns what the table holds now.
func (s *Source) Rows() [][]string {
	var rows [][]string
	for _, id := range slices.Sorted(maps.Keys(s.rows)) {
		row := s.rows[id]
		rows = append(rows, []string{strconv.Itoa(id), strconv.Itoa(row.changed), row.body})
	}

	return rows
}
