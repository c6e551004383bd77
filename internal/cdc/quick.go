package cdc

import (
	"context"
	"errors"
	"slices"

	"github.com/sinkd/sinkd/internal/format"
	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/schema"
)

// The usual event is an insert or an update with no value left out, and is like one that was stored before: the same
// shape, the same kind of key, and no ALTER between them. It takes one walk, with every member bound once.

// errUnusual ends the quick walk of an event that needs the general way.
var errUnusual = errors.New("the event is not a usual one")

// Quick gives the row the values of a usual event. If it reports false, the row must be rolled back.
func (r *Reader) Quick(ctx context.Context, record *records.Record) bool {
	if len(record.Value) == 0 {
		return false
	}

	shape, body, err := r.openValue(ctx, record)
	if err != nil {
		return false
	}

	r.useShape(shape)

	q := r.last.quick
	if q == nil {
		return false
	}

	if needsKey := r.table.mirror || q.restOfKey != nil; needsKey && !q.key.open(ctx, record) {
		return false
	}

	op, source := &r.probe.op, &r.probe.source
	op.reset()
	source.reset()

	q.after.ended = false
	if q.walker.Walk(body, q) != nil || !q.after.ended || len(op.text) != 1 {
		return false
	}

	r.event = event{op: op.text[0], at: source.point()}
	if !r.event.isUpsert() || r.table.lineage.epoch(r.event.at) != q.epoch {
		return false
	}

	return q.restOfKey == nil || q.restOfKey.giveRestOfKey(r.row) == nil
}

// rememberForQuick makes the event that was just stored the model of the usual one.
func (r *Reader) rememberForQuick() {
	view := r.event.view
	if q := r.last.quick; q != nil && q.after.view == view && q.key.isLikeOpenKey() {
		return
	}

	q := &quickEnvelope{
		walker: view.shape.NewWalker(), after: quickImage{view: view}, epoch: r.table.lineage.epoch(r.event.at), key: newQuickKey(r),
	}

	if r.fieldsFromKey() != 0 {
		q.restOfKey = newRowWalker(view)
	}

	r.last.quick = q
}

// quickKey takes the values of a key that is like the model's.
type quickKey struct {
	batch.Refuser
	reader *Reader
	kind   keyKind
	names  []string
	fields []keyField
	// shape and walker are nil unless the key is a named one.
	shape  format.Shape
	walker format.Walker
}

func newQuickKey(r *Reader) *quickKey {
	q := &quickKey{reader: r, kind: r.key.kind, names: slices.Clone(r.key.fields.list), fields: slices.Clone(r.keyFields)}
	if q.kind == namedKey {
		q.shape, q.walker = r.key.shape, r.key.shape.NewWalker()
	}

	return q
}

func (q *quickKey) isLikeOpenKey() bool {
	r := q.reader
	if r.key.kind != q.kind {
		return false
	}

	return q.kind != namedKey || r.key.shape == q.shape && slices.Equal(r.key.fields.list, q.names) && slices.Equal(r.keyFields, q.fields)
}

// open opens a record's key as key.open and matchKey would, and reports whether it is like the model's.
func (q *quickKey) open(ctx context.Context, record *records.Record) bool {
	r, key := q.reader, &q.reader.key
	r.keyFields = append(r.keyFields[:0], q.fields...)

	if q.kind != namedKey {
		return key.open(ctx, r.partition.Topic, record) == nil && key.kind == q.kind
	}

	if len(record.Key) == 0 || key.openMessage(ctx, r.partition.Topic, record) != nil || key.shape != q.shape {
		return false
	}

	key.kind = namedKey
	key.fields.list = append(key.fields.list[:0], q.names...)

	values := key.values[:len(q.names)]
	for n, value := range values {
		value.reset()
		r.rowKey[n].reset()
	}

	if q.walker.Walk(key.body, q) != nil {
		return false
	}

	// With no schema, a key could lack one of the fields.
	return q.shape.Schema() != nil || !slices.ContainsFunc(values, func(value *tap) bool { return value.kind == notNoted })
}

func (*quickKey) BeginObject() error { return nil }
func (*quickKey) EndObject() error   { return nil }

func (q *quickKey) Member(name []byte) (batch.Appender, bool, error) {
	n := slices.Index(q.names, string(name))
	if n < 0 {
		return nil, false, errUnusual
	}

	return q.reader.key.values[n], true, nil
}

type quickEnvelope struct {
	batch.Refuser
	walker format.Walker
	after  quickImage
	epoch  int
	key    *quickKey
	// restOfKey is nil unless the row takes fields from the key.
	restOfKey *rowWalker
}

func (*quickEnvelope) BeginObject() error { return nil }
func (*quickEnvelope) EndObject() error   { return nil }

func (q *quickEnvelope) Member(name []byte) (batch.Appender, bool, error) {
	probe := q.after.view.reader.probe
	switch string(name) {
	case "after":
		return &q.after, true, nil
	case "op":
		return &probe.op, true, nil
	case "source":
		return &probe.source, true, nil
	}

	return batch.Discard, true, nil
}

type quickImage struct {
	batch.Refuser
	view  *view
	ended bool
}

func (*quickImage) Null() error          { return errUnusual }
func (i *quickImage) BeginObject() error { return i.view.reader.row.BeginObject() }

func (i *quickImage) EndObject() error {
	i.ended = true
	return nil
}

func (i *quickImage) Member(field []byte) (batch.Appender, bool, error) {
	r := i.view.reader

	name, ok := i.view.name(string(field))
	if !ok {
		return batch.Discard, true, nil
	}

	member, stable, err := r.row.Member([]byte(name))
	if err != nil || member == batch.Discard {
		return member, stable, err
	}

	member = i.view.guardTime(name, member)
	if n := r.keyIndex(field); n >= 0 {
		member = &tap{Appender: member, scalar: r.rowKey[n].scalar}
	}

	if s := i.view.schema; s != nil {
		if at := schema.Find(s.Fields(), name); at >= 0 && !mayBeLarge(s.Fields()[at].Type) {
			return member, stable, nil
		}
	}

	return newWatch(member, r.table.placeholder, func() error { return errUnusual }), stable, nil
}
