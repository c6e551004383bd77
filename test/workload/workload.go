// Package workload generates the seeded JSON streams of the tests and benchmarks.
package workload

import (
	"bytes"
	"iter"
	"math/rand/v2"

	"github.com/sinkd/sinkd/internal/command/demo/sample"
)

// Workload is a stream of records, each with a unique id, and the table that holds them.
type Workload struct {
	Name string
	// Columns declares the table's columns.
	Columns string
	// Append appends the record with that id. It is safe for concurrent use.
	Append func(dst []byte, id uint64) []byte
	// AppendKey appends the record's Kafka key. It is nil if records have none.
	AppendKey func(dst []byte, id uint64) []byte
}

// DDL creates the workload's table. It has no deduplication window, as a user's own table has none.
func (w Workload) DDL(table string) string {
	return "CREATE TABLE " + table + " (" + w.Columns + ") ENGINE = MergeTree ORDER BY id"
}

// Records yields the records with ids in [from, to). Each is valid until the next.
func (w Workload) Records(from, to uint64) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		var record []byte
		for id := from; id < to; id++ {
			record = w.Append(record[:0], id)
			if !yield(record) {
				return
			}
		}
	}
}

// ReferenceInsert is a statement by which ClickHouse itself parses the records with ids in [from, to)
// into a table, which a delivered table should then equal.
func (w Workload) ReferenceInsert(table string, from, to uint64) string {
	var b bytes.Buffer
	b.WriteString("INSERT INTO " + table + " SETTINGS date_time_input_format = 'best_effort', precise_float_parsing = 1 FORMAT JSONEachRow\n")

	for record := range w.Records(from, to) {
		b.Write(record)
		b.WriteByte('\n')
	}

	return b.String()
}

// ChecksumQuery gives a table's row count and a checksum of all its values, whatever their order.
func ChecksumQuery(table string) string {
	// The text of a tuple keeps the NULLs, which would make a hash of the columns NULL.
	return "SELECT count(), sum(cityHash64(toString(tuple(*)))) FROM " + table
}

// Orders has 17 fields in a fixed order. sample.NewOrder gives a record's values.
func Orders(seed uint64) Workload {
	return Workload{Name: "orders", Columns: sample.OrderColumns, Append: func(dst []byte, id uint64) []byte {
		order := sample.NewOrder(seed, id)
		return order.AppendJSON(dst)
	}}
}

// Shuffled is Orders with the keys in random order and a fifth of them absent, but never id.
func Shuffled(seed uint64) Workload {
	return Workload{Name: "shuffled", Columns: sample.OrderColumns, Append: func(dst []byte, id uint64) []byte {
		random := newRandom(seed, id)

		fields := make([]sample.OrderField, 0, len(sample.OrderFields))
		for _, field := range &sample.OrderFields {
			if field.Name == "id" || random.IntN(5) > 0 {
				fields = append(fields, field)
			}
		}

		random.Shuffle(len(fields), func(i, j int) { fields[i], fields[j] = fields[j], fields[i] })
		order := sample.NewOrder(seed, id)

		return order.AppendFields(dst, fields)
	}}
}

func newRandom(seed, id uint64) *rand.Rand {
	return rand.New(rand.NewPCG(^seed, id*0x9e3779b97f4a7c15))
}
