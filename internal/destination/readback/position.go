package readback

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/internal/lake"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/schema"
)

// positionColumns has indexes in Compared, or -1.
type positionColumns struct {
	topic, partition, offset, timestamp int
	// topics has the names of the table's own, by digest.
	topics map[uint64]string
}

func (r *Reader) findPositionColumns() {
	find := func(role schema.Role, kinds ...schema.Kind) int {
		return slices.IndexFunc(r.Compared, func(c Column) bool {
			return c.Role == role && slices.Contains(kinds, c.Type.Kind) && c.Type.Width() <= 8
		})
	}

	r.place = positionColumns{
		topic: find(schema.RoleTopic, schema.String, schema.Enum), timestamp: find(schema.RoleTimestamp, schema.DateTime, schema.DateTime64),
		partition: find(schema.RolePartition, schema.Int, schema.UInt), offset: find(schema.RoleOffset, schema.Int, schema.UInt),
		topics: map[uint64]string{},
	}
	if r.place.topic < 0 {
		return
	}

	topicType := r.Compared[r.place.topic].Type
	for _, topic := range r.topics {
		if topicType.Kind == schema.String {
			r.place.topics[xxhash.Sum64String(topic)] = topic
		} else if i := slices.IndexFunc(topicType.Labels, func(l schema.Label) bool { return l.Name == topic }); i >= 0 {
			r.place.topics[uint64(topicType.Labels[i].Value)&(1<<(8*topicType.Size)-1)] = topic
		}
	}
}

// Positioned reports whether rows say which record they came from.
func (r *Reader) Positioned() bool {
	return r.place.partition >= 0 && r.place.offset >= 0 && (r.place.topic >= 0 || len(r.topics) == 1)
}

// KeepPositionsOnly stops reading the columns that Position does not need.
func (r *Reader) KeepPositionsOnly() {
	var kept []Column
	for _, i := range []int{r.place.topic, r.place.partition, r.place.offset, r.place.timestamp} {
		if i >= 0 {
			kept = append(kept, r.Compared[i])
		}
	}

	r.Compared = kept
	r.findPositionColumns()
}

// Position is where a row says that it came from.
type Position struct {
	Partition records.Partition
	Offset    int64
	// Timestamp is in milliseconds, as far as its column holds them. It is not above zero if the row has none.
	Timestamp int64
}

// Position returns false for a row that does not say, or that came from none of the table's topics.
func (r *Reader) Position(cells []Cell) (at Position, ok bool) {
	if !r.Positioned() {
		return at, false
	}

	partition, offset := cells[r.place.partition], cells[r.place.offset]
	at = Position{Partition: records.Partition{Topic: r.topics[0], Index: int32(partition.Digest)}, Offset: int64(offset.Digest)}
	if i := r.place.topic; i >= 0 {
		at.Partition.Topic = r.place.topics[cells[i].Digest]
	}

	if i := r.place.timestamp; i >= 0 {
		var raw [8]byte
		binary.LittleEndian.PutUint64(raw[:], cells[i].Digest)
		at.Timestamp = lake.Time(&r.Compared[i].Type, raw[:]).UnixMilli()
	}

	return at, partition.Mark == batch.Present && offset.Mark == batch.Present && partition.Digest <= math.MaxInt32 && at.Partition.Topic != ""
}

// SameTime reports whether a row and a record at one offset can be the same: a recreated topic reuses offsets, but not times.
func SameTime(rowTimestamp, recordTimestamp int64) bool {
	return rowTimestamp <= 0 || rowTimestamp/1000 == recordTimestamp/1000
}
