package verify

import (
	"context"
	"encoding/binary"

	"github.com/cespare/xxhash/v2"

	"github.com/sinkd/sinkd/internal/kafka/records"
)

// Decoding refuses a row whose key columns differ from its record's key, if that names its fields. A plain key, such
// as "Struct{id=7}", does not, and the table's ORDER BY is taken on trust. Here each must have exactly one of the other.

// notePlainKeys gives a segment's items the digests of their records' keys, where those are plain.
func notePlainKeys(segment records.Segment, items []item) error {
	digests := map[int64]uint64{}

	err := segment.Each(func(r *records.Record) bool {
		// JSON and framed keys name their fields, and their bytes change with their schema.
		if len(r.Key) > 0 && r.Key[0] != '{' && r.Key[0] != 0 {
			digests[r.Offset] = xxhash.Sum64(r.Key)
		}

		return true
	})

	for i := range items {
		items[i].plainKey = digests[items[i].offset]
	}

	return err
}

// displaces reports whether a change has replaced the row of another of the source's keys.
func (it *item) displaces(earlier *item) bool {
	return it.plainKey != 0 && earlier.plainKey != 0 && it.plainKey != earlier.plainKey && !earlier.has(deletes)
}

// noteLastChange keeps, under its record's key, the last change of one of the table's keys.
func (m *keyMatcher) noteLastChange(last *item, hasRow bool) error {
	if last.plainKey == 0 {
		return nil
	}

	noted := item{version: last.version, position: last.position}
	if !hasRow {
		noted.flags = givesNoRow
	}

	// Shards may use the same keys, each in a topic of its own.
	binary.BigEndian.PutUint64(noted.key[:], last.plainKey)
	binary.BigEndian.PutUint64(noted.key[8:], xxhash.Sum64String(m.partitions[last.partition].Topic))

	return m.lastChanges.records.add(&noted)
}

// reportStaleRows reports each row that a later change with the same record key should have replaced.
func (m *keyMatcher) reportStaleRows(ctx context.Context) error {
	changes := m.lastChanges.records

	return m.eachGroup(ctx, "matching record keys", m.lastChanges, func(*item) error {
		earlier := *changes.pop()

		for later := changes.popKey(earlier.key); later != nil; later = changes.popKey(earlier.key) {
			if !earlier.has(givesNoRow) {
				p := m.partitions[earlier.partition]
				m.report.Repeated++
				m.report.add(Difference{
					Kind: Repeated, Topic: p.Topic, Partition: p.Index, Offset: earlier.offset,
					Detail: "its row has outlived a later change with the same record key, so the table's key is not the source's",
				}, m.Limit)
			}

			earlier = *later
		}

		return nil
	})
}
