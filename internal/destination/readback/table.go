// Package readback reads a destination's rows, and a batch's, as cells that can be compared.
package readback

import (
	"context"
	"encoding/binary"
	"math"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/sinkd/sinkd/internal/cdc/mirror"
	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/internal/lake"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/schema"
	"github.com/sinkd/sinkd/pkg/sink"
)

// Table is a table as it was described. It serves one goroutine.
type Table struct {
	sink.Description
	// Compared are the columns that rows have cells for, and Uncompared names the others that records could fill.
	Compared   []Column
	Uncompared []string

	// Engine is empty for files. Replicated engines have the names of the plain ones.
	Engine string
	// EngineColumns are the engine's arguments, and SortedBy the columns that are in the sorting key as they are.
	EngineColumns, SortedBy []string
	HasTTL                  bool
	// AlteredAt is no earlier than the last change to the columns.
	AlteredAt time.Time

	topics   []string
	place    placeColumns
	source   source
	digester digester
}

// Column is one that can be compared.
type Column struct {
	schema.Field
	// Index is its place among all of the table's columns.
	Index int
	// Zero is the digest of the type's empty value.
	Zero uint64
	// Unset is what is stored for a record that gives no value, unless Unpredictable.
	Unset         Cell
	Unpredictable bool
}

// source is what differs between sinks.
type source interface {
	scan(ctx context.Context, t *Table, scope Scope, visit func([]Cell) error) error
	// restate returns the digests that values of a JSON column have once stored, or nil if they are stored as they are.
	restate(ctx context.Context, column *Column, texts []string) (map[string]uint64, error)
}

// Range is the offsets [From, To).
type Range struct{ From, To int64 }

// Holds reports whether an offset is in the range.
func (r Range) Holds(offset int64) bool { return offset >= r.From && offset < r.To }

// Scope says which rows a scan must include. It may include more.
type Scope struct {
	// Ranges, if not nil, needs a table that is Positioned.
	Ranges map[records.Partition]Range
	// Final reads a ClickHouse table as it is after all merges.
	Final bool
}

// Open describes the table that a pipeline delivers the topics to.
func Open(ctx context.Context, cfg config.Pipeline, topics []string, table sink.Table) (*Table, error) {
	description, err := table.Describe(ctx)
	if err != nil {
		return nil, err
	}

	t := &Table{Description: description, topics: topics, AlteredAt: time.Now()}

	server, isClickHouse := table.(clickHouseTable)
	for i, field := range description.Columns.Fields() {
		switch {
		case field.Computed() || field.DefaultKind == schema.Ephemeral:
		case !canCompare(field.Type, isClickHouse):
			t.Uncompared = append(t.Uncompared, field.Name)
		default:
			column := Column{Field: field, Index: i, Zero: t.digester.digest(&field.Type, nil, 0)}
			column.Unset.Digest = column.Zero

			if field.Type.Nullable {
				column.Unset = Cell{Mark: batch.Null}
			}

			t.Compared = append(t.Compared, column)
		}
	}

	t.findPlaceColumns()

	if isClickHouse {
		source := clickHouseSource{server}
		t.source = source

		return t, source.inspect(ctx, t)
	}

	t.source, err = newFileSource(cfg, topics[0])

	return t, err
}

// canCompare leaves out JSON within another type if the server rewrites JSON, since it is asked about whole columns only.
func canCompare(t schema.Type, rewritesJSON bool) bool {
	hasDigest := !slices.Contains([]schema.Kind{schema.Unsupported, schema.Nothing, schema.Variant, schema.Dynamic}, t.Kind)

	return hasDigest && !slices.ContainsFunc(t.Fields, func(f schema.Field) bool {
		return rewritesJSON && f.Type.Kind == schema.JSON || !canCompare(f.Type, rewritesJSON)
	})
}

// Scan lends visit the cells of each row, in no order.
func (t *Table) Scan(ctx context.Context, scope Scope, visit func([]Cell) error) error {
	if !t.Exists || scope.Ranges != nil && len(scope.Ranges) == 0 {
		return nil
	}

	return t.source.scan(ctx, t, scope, visit)
}

// Cells returns those of a batch that was built for the table, row after row.
func (t *Table) Cells(ctx context.Context, b *batch.Batch) ([]Cell, error) {
	width := len(t.Compared)
	cells := make([]Cell, width*b.Len())
	for n := 0; n < width && b.Len() > 0; n++ {
		column := &t.Compared[n]
		values := &b.Columns[column.Index]
		for i := range b.Len() {
			cells[i*width+n] = t.digester.cell(&column.Type, values, i)
		}

		if column.Type.Kind != schema.JSON || values.Len == 0 {
			continue
		}

		texts := make([]string, b.Len())
		for i := range texts {
			texts[i] = string(values.Bytes(i))
		}

		stored, err := t.source.restate(ctx, column, texts)
		if err != nil {
			return nil, err
		}

		for i, text := range texts {
			if digest, ok := stored[text]; ok && values.Mark(i) == batch.Present {
				cells[i*width+n].Digest = digest
			}
		}
	}

	return cells, nil
}

// placeColumns has indexes in Compared, or -1.
type placeColumns struct {
	topic, partition, offset, timestamp int
	// topics has the names of the table's own, by digest.
	topics map[uint64]string
}

func (t *Table) findPlaceColumns() {
	find := func(role schema.Role, kinds ...schema.Kind) int {
		return slices.IndexFunc(t.Compared, func(c Column) bool {
			return c.Role == role && slices.Contains(kinds, c.Type.Kind) && c.Type.Width() <= 8
		})
	}

	t.place = placeColumns{
		topic: find(schema.RoleTopic, schema.String, schema.Enum), timestamp: find(schema.RoleTimestamp, schema.DateTime, schema.DateTime64),
		partition: find(schema.RolePartition, schema.Int, schema.UInt), offset: find(schema.RoleOffset, schema.Int, schema.UInt),
		topics: map[uint64]string{},
	}
	if t.place.topic < 0 {
		return
	}

	topicType := t.Compared[t.place.topic].Type
	for _, topic := range t.topics {
		if topicType.Kind == schema.String {
			t.place.topics[xxhash.Sum64String(topic)] = topic
		} else if i := slices.IndexFunc(topicType.Labels, func(l schema.Label) bool { return l.Name == topic }); i >= 0 {
			t.place.topics[uint64(topicType.Labels[i].Value)&(1<<(8*topicType.Size)-1)] = topic
		}
	}
}

// Positioned reports whether rows say which record they came from.
func (t *Table) Positioned() bool {
	return t.place.partition >= 0 && t.place.offset >= 0 && (t.place.topic >= 0 || len(t.topics) == 1)
}

// Omit stops comparing a column.
func (t *Table) Omit(name string) {
	t.Compared = slices.DeleteFunc(t.Compared, func(c Column) bool { return c.Name == name })
	t.findPlaceColumns()
}

// Truncates returns those that a mirror remembers of a topic's source table.
func (t *Table) Truncates(topic string) []mirror.Truncate {
	if server, ok := t.source.(clickHouseSource); ok && t.Exists {
		return server.Truncates(topic)
	}

	return nil
}

// KeepPositionsOnly stops reading the columns that Position does not need.
func (t *Table) KeepPositionsOnly() {
	var kept []Column
	for _, i := range []int{t.place.topic, t.place.partition, t.place.offset, t.place.timestamp} {
		if i >= 0 {
			kept = append(kept, t.Compared[i])
		}
	}

	t.Compared = kept
	t.findPlaceColumns()
}

// Position is where a row says that it came from.
type Position struct {
	Partition records.Partition
	Offset    int64
	// Timestamp is in milliseconds, as far as its column holds them. It is not above zero if the row has none.
	Timestamp int64
}

// Position returns false for a row that does not say, or that came from none of the table's topics.
func (t *Table) Position(cells []Cell) (at Position, ok bool) {
	if !t.Positioned() {
		return at, false
	}

	partition, offset := cells[t.place.partition], cells[t.place.offset]
	at = Position{Partition: records.Partition{Topic: t.topics[0], Index: int32(partition.Digest)}, Offset: int64(offset.Digest)}
	if i := t.place.topic; i >= 0 {
		at.Partition.Topic = t.place.topics[cells[i].Digest]
	}

	if i := t.place.timestamp; i >= 0 {
		var raw [8]byte
		binary.LittleEndian.PutUint64(raw[:], cells[i].Digest)
		at.Timestamp = lake.Time(&t.Compared[i].Type, raw[:]).UnixMilli()
	}

	return at, partition.Mark == batch.Present && offset.Mark == batch.Present && partition.Digest <= math.MaxInt32 && at.Partition.Topic != ""
}

// SameTime reports whether a row and a record at one offset can be the same: a recreated topic reuses offsets, but not times.
func SameTime(rowTimestamp, recordTimestamp int64) bool {
	return rowTimestamp <= 0 || rowTimestamp/1000 == recordTimestamp/1000
}
