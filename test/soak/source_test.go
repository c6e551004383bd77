package soak

import (
	"fmt"
	"math/rand/v2"
	"strconv"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	changesTopic = "changes"
	sourceKeys   = 500
	// truncateEvery is a number of changes.
	truncateEvery = 17_001
)

// source is a table of PostgreSQL, as Debezium would stream it.
type source struct {
	random *rand.Rand
	rows   map[int]sourceRow
}

type sourceRow struct {
	counter int64
	body    string
}

func newSource(seed uint64) *source {
	return &source{random: rand.New(rand.NewPCG(seed, 1)), rows: map[int]sourceRow{}}
}

// change makes one change at a position. Most updates leave the body unchanged, and carry a placeholder for it.
func (s *source) change(position int64) *kgo.Record {
	id := s.random.IntN(sourceKeys)
	row, exists := s.rows[id]

	record := &kgo.Record{Topic: changesTopic, Partition: int32(id % partitions), Key: fmt.Appendf(nil, `{"id":%d}`, id)}
	image := func(body string) string { return fmt.Sprintf(`{"id":%d,"counter":%d,"body":%q}`, id, position, body) }
	fresh := fmt.Sprintf("body of %d at %d", id, position)

	op, before, after := "u", "null", "null"

	switch choice := s.random.IntN(20); {
	case position%truncateEvery == 0:
		op, record.Key = "t", nil
		clear(s.rows)
	case !exists:
		op, after, s.rows[id] = "c", image(fresh), sourceRow{position, fresh}
	case choice == 0:
		op, before = "d", fmt.Sprintf(`{"id":%d}`, id)
		delete(s.rows, id)
	case choice < 4:
		after, s.rows[id] = image(fresh), sourceRow{position, fresh}
	default:
		after, s.rows[id] = image("__debezium_unavailable_value"), sourceRow{position, row.body}
	}

	record.Value = fmt.Appendf(nil, `{"before":%s,"after":%s,"source":{"connector":"postgresql","ts_ms":%d,"lsn":%d},"op":%q,"ts_ms":1}`,
		before, after, 1767225600000+position, position, op)

	return record
}

func (s *source) lines() (lines []string) {
	for id, row := range s.rows {
		lines = append(lines, line(map[string]string{
			"id": strconv.Itoa(id), "counter": strconv.FormatInt(row.counter, 10), "body": row.body, "is_deleted": "0",
		}, ""))
	}

	return lines
}
