package decode

import (
	"cmp"

	"github.com/sinkd/sinkd/internal/decode/bind"
	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/schema"
)

// ownColumns fills the columns that take what Kafka knows of a record.
type ownColumns struct {
	builder   *batch.Builder
	columns   []ownColumn
	topic     []byte
	partition int64
	// index is the row's place in its record.
	index int64
	// shadowed is set once a record's own field has filled one of them.
	shadowed bool
}

type ownColumn struct {
	index    int
	appender batch.Appender
	fill     func(*ownColumns, *records.Record, batch.Appender) error
}

var fillers = map[schema.Role]func(*ownColumns, *records.Record, batch.Appender) error{
	schema.RoleTopic:     func(o *ownColumns, _ *records.Record, a batch.Appender) error { return a.Text(o.topic) },
	schema.RolePartition: func(o *ownColumns, _ *records.Record, a batch.Appender) error { return a.Int(o.partition) },
	schema.RoleOffset:    func(_ *ownColumns, r *records.Record, a batch.Appender) error { return a.Int(r.Offset) },
	schema.RoleTimestamp: fillTimestamp,
	schema.RoleIndex:     func(o *ownColumns, _ *records.Record, a batch.Appender) error { return a.Int(o.index) },
	bind.RoleKey:         func(_ *ownColumns, r *records.Record, a batch.Appender) error { return bytesOrNull(r.Key, a) },
	bind.RoleHeaders:     fillHeaders,
}

func newOwnColumns(target *bind.Target, builder *batch.Builder) ownColumns {
	o := ownColumns{builder: builder}
	for i := range target.Columns.Fields() {
		if fill := fillers[target.Role(i)]; fill != nil {
			o.columns = append(o.columns, ownColumn{i, builder.Column(i), fill})
		}
	}

	return o
}

func (o *ownColumns) begin(p records.Partition) {
	o.topic, o.partition, o.shadowed = append(o.topic[:0], p.Topic...), int64(p.Index), false
}

func (o *ownColumns) fill(r *records.Record) error {
	for i := range o.columns {
		if column := &o.columns[i]; o.builder.Filled(column.index) {
			o.shadowed = true
		} else if err := column.fill(o, r, column.appender); err != nil {
			return err
		}
	}

	return nil
}

// fillTimestamp lets no record fail for a timestamp that its column cannot hold: producers set anything.
func fillTimestamp(o *ownColumns, r *records.Record, a batch.Appender) error {
	if r.Timestamp < 0 {
		return a.Null()
	}

	if a.Time(r.Timestamp, batch.Millis) != nil {
		o.shadowed = true
		return a.Null()
	}

	return nil
}

func bytesOrNull(v []byte, a batch.Appender) error {
	if v == nil {
		return a.Null()
	}

	return a.Text(v)
}

func fillHeaders(_ *ownColumns, r *records.Record, a batch.Appender) error {
	err := a.BeginObject()
	for name, value := range r.Headers() {
		if err != nil {
			return err
		}

		var member batch.Appender
		if member, _, err = a.Member(name); err == nil {
			err = bytesOrNull(value, member)
		}
	}

	return cmp.Or(err, a.EndObject())
}
