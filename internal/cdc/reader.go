// Package cdc turns Debezium's change events into rows of a table that
// mirrors their source, or logs its changes. It knows no encoding and no sink.
package cdc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/sinkd/sinkd/internal/cdc/mirror"
	"github.com/sinkd/sinkd/internal/decode/bind"
	"github.com/sinkd/sinkd/internal/format"
	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/schema"
)

// The operations that are stored.
const opCreate, opRead, opUpdate, opDelete, opTruncate = 'c', 'r', 'u', 'd', 't'

// ErrNoTable is a truncate for a table that does not exist. With no key and no row, it cannot say what to create.
var ErrNoTable = fmt.Errorf("a truncate came before any row: %w", bind.ErrNoRow)

// event is what is known of the open record.
type event struct {
	op byte
	at mirror.Point
	// image is the row to store, or nil if there is at most a key.
	image *imageProbe
	view  *view
	// moves is set on the delete that starts a change of key.
	moves bool
}

// Reader reads events for one goroutine. For each record the caller tries Quick, and else
// walks the shape that Open returns. It then calls Fill, ends the row, and calls Stored.
type Reader struct {
	table  *Target
	row    *bind.Row
	values format.Reader
	origin format.Origin
	key    key
	probe  *envelopeProbe
	flat   *imageProbe

	event  event
	shapes map[format.Shape]*knownShape
	last   *knownShape
	// checked is the key that the table's layout was last found to suit.
	checked *checkedKey
	changes *batch.Changes
	spelled [1]byte
}

// knownShape is what a reader keeps for one shape of message.
type knownShape struct {
	shape                format.Shape
	probing, probingFlat format.Walker
	// isFlat saves probing where a schema has settled the form.
	isFlat bool
	views  map[viewKey]*view
	quick  *quickEnvelope
}

type viewKey struct {
	form  form
	epoch int
}

// NewReader returns a reader whose rows go to row. Keys that have no registry's framing are read as json.
func (t *Target) NewReader(row *bind.Row, values, json format.Format) *Reader {
	return &Reader{
		table: t, row: row, values: values.NewReader(), probe: newEnvelopeProbe(t.placeholder), flat: newImageProbe(t.placeholder),
		key:    key{Appender: batch.Discard, framed: values.NewReader(), json: json.NewReader()},
		shapes: map[format.Shape]*knownShape{}, last: &knownShape{views: map[viewKey]*view{}},
	}
}

func (r *Reader) openValue(ctx context.Context, topic string, record *records.Record) (format.Shape, []byte, error) {
	r.origin = format.Origin{Topic: topic, Record: record}
	return r.values.Open(ctx, record.Value, &r.origin)
}

func (r *Reader) turnTo(shape format.Shape) {
	const maxShapes = 256

	if shape == r.last.shape {
		return
	}

	r.last = r.shapes[shape]
	if r.last == nil {
		if len(r.shapes) == maxShapes {
			clear(r.shapes)
		}

		r.last = &knownShape{shape: shape, views: map[viewKey]*view{}}
		r.shapes[shape] = r.last
	}
}

// Quick gives the row the values of a usual event. If it reports false, the row must be rolled back.
func (r *Reader) Quick(ctx context.Context, topic string, record *records.Record) bool {
	if len(record.Value) == 0 {
		return false
	}

	shape, body, err := r.openValue(ctx, topic, record)
	if err != nil {
		return false
	}

	r.turnTo(shape)

	q := r.last.quick
	if q == nil || r.table.mirror && (r.key.open(ctx, topic, record) != nil || r.key.kind != q.kind || !slices.Equal(r.key.fields.list, q.key)) {
		return false
	}

	op, from := &r.probe.op, &r.probe.source
	op.reset()
	from.reset()

	q.after.ended = false
	if q.walker.Walk(body, q) != nil || !q.after.ended || len(op.text) != 1 {
		return false
	}

	r.event = event{op: op.text[0], at: from.point()}

	return r.event.isUpsert() && r.table.lineage.epoch(r.event.at) == q.epoch
}

func (e *event) isUpsert() bool { return e.op == opCreate || e.op == opRead || e.op == opUpdate }

// Open works out what a record is, and returns the shape of its row and what that shape's walkers take.
// The error is bind.ErrNoRow if there is nothing to store, and a *sink.BlockedError if the table is at fault.
func (r *Reader) Open(ctx context.Context, topic string, record *records.Record) (_ format.Shape, body []byte, err error) {
	r.event = event{}
	r.probe.reset()

	f := notice
	if len(record.Value) > 0 {
		var shape format.Shape
		if shape, body, err = r.openValue(ctx, topic, record); err != nil {
			return nil, nil, err
		}

		r.turnTo(shape)

		if f, err = r.study(body); err != nil {
			return nil, nil, err
		}
	}

	if len(record.Value) == 0 || r.probe.isNull {
		// After an envelope's delete a tombstone says nothing new. In the flattened form it is the delete.
		if !r.table.takesTombstones() || len(record.Key) == 0 {
			return nil, nil, bind.ErrNoRow
		}

		r.turnTo(nil)
		f, r.event = flattened, event{op: opDelete}
	}

	switch {
	case f == notice:
		return nil, nil, bind.ErrNoRow
	case r.event.op == opTruncate && !r.table.Exists:
		return nil, nil, ErrNoTable
	}

	at := viewKey{f, r.table.lineage.epoch(r.event.at)}
	if r.last.views[at] == nil {
		r.last.views[at] = newView(r, r.last.shape, f, r.event.at)
	}

	r.event.view = r.last.views[at]

	if err = r.key.open(ctx, topic, record); err == nil {
		err = r.check()
	}

	if r.event.op == opDelete && r.table.mirror && f == enveloped && !r.probe.source.sendsWholeRows() && hasHeader(record, "__debezium.newkey") {
		r.event.moves, r.event.image = true, nil
	}

	return r.event.view, body, err
}

func hasHeader(record *records.Record, wanted string) bool {
	for name := range record.Headers() {
		if string(name) == wanted {
			return true
		}
	}

	return false
}

// study fills in the event from a message of the last shape.
func (r *Reader) study(body []byte) (form, error) {
	known, probe := r.last, r.probe
	if known.probing == nil {
		known.probing, known.probingFlat = known.shape.NewWalker(), known.shape.NewWalker()
	}

	if !known.isFlat {
		if err := known.probing.Walk(body, probe); err != nil || probe.isNull {
			return notice, err
		}

		if f := probe.form(r.table.Columns.Identity()); f != flattened {
			return f, r.studyEnvelope(f)
		}

		probe.source.reset()
		known.isFlat = known.shape.Schema() != nil
	}

	flat := r.flat
	flat.reset()

	if err := known.probingFlat.Walk(body, flat); err != nil {
		return flattened, err
	}

	if !flat.isObject {
		return flattened, errors.New("the record is not a change event, which is an object; check the pipeline's topics and its format")
	}

	r.event = (event{op: opUpdate, image: flat})
	if len(flat.op.text) == 1 && slices.Contains([]byte{opCreate, opRead, opDelete}, flat.op.text[0]) {
		r.event.op = flat.op.text[0]
	}

	if string(flat.deleted.text) == "true" {
		r.event.op = opDelete
	}

	return flattened, nil
}

func (r *Reader) studyEnvelope(f form) error {
	if f == notice {
		return nil
	}

	probe, e := r.probe, &r.event
	e.at = probe.source.point()

	if len(probe.op.text) == 1 {
		e.op = probe.op.text[0]
	}

	switch {
	case probe.after.isText:
		return errors.New("the event's row is text, as MongoDB's is; flatten it with the connector's ExtractNewDocumentState transformation")
	case e.isUpsert() && !probe.after.isObject:
		return fmt.Errorf("the event has op %q and no row in after", e.op)
	case e.isUpsert():
		e.image = probe.after
	case e.op == opDelete && probe.before.isObject:
		e.image = probe.before
	case e.op != opDelete && e.op != opTruncate:
		return fmt.Errorf("the event has op %.16q, which is none of c, r, u, d, t and m", probe.op.text)
	}

	return nil
}

// HasWholeRow reports whether the open event gives every field of its row.
func (r *Reader) HasWholeRow() bool {
	e := &r.event
	return e.isUpsert() && (e.image == nil || len(e.image.unchanged) == 0)
}

// KeyAlone makes the open event a delete with no values but its key, if it is
// one that had more. A mirror must not keep a row for want of values that nobody will read.
func (r *Reader) KeyAlone() bool {
	e := &r.event
	ok := e.op == opDelete && e.image != nil && r.table.mirror && r.key.kind == namedKey
	if ok {
		e.image = nil
	}

	return ok
}

// Fill gives sinkd's change-data columns their values. The version is left zero, for SetVersion.
func (r *Reader) Fill() error {
	t, e, b := r.table, &r.event, r.row.Builder
	if e.op != opTruncate {
		for _, i := range t.key {
			if !b.Filled(i) {
				return &batch.ValueError{Column: t.columns[i].Name, Reason: "the event has no value for this column of the table's key"}
			}
		}
	}

	deleted := int64(0)
	if e.op == opDelete {
		deleted = 1
	}

	if t.signed {
		deleted = 1 - 2*deleted
	}

	err := cmp.Or(b.Column(t.version).Int(0), b.Column(t.deleted).Int(deleted))
	if t.position >= 0 && t.time >= 0 {
		err = cmp.Or(err, b.Column(t.position).Int(int64(e.at.Position&(1<<63-1))), b.Column(t.time).Time(e.at.Time, batch.Millis))
	}

	if t.mirror {
		return err
	}

	r.spelled[0] = e.op

	return cmp.Or(err, b.Column(t.operation).Text(r.spelled[:]), r.listUnchanged(b.Column(t.unchanged)))
}

func (r *Reader) listUnchanged(list batch.Appender) error {
	err := list.BeginList()
	for _, i := range r.unchangedColumns() {
		element, failure := list.Element()
		if err = cmp.Or(err, failure); err == nil {
			err = element.Text([]byte(r.table.columns[i].Name))
		}
	}

	return cmp.Or(err, list.EndList())
}

// unchangedColumns returns the columns that keep their values from the change before.
func (r *Reader) unchangedColumns() (columns []int) {
	if r.event.moves {
		// The insert under the new key will look for its large values here.
		return r.table.large
	}

	if !r.event.isUpsert() || r.event.image == nil {
		return nil
	}

	for _, field := range r.event.image.unchanged {
		if name, ok := r.event.view.name(field); ok {
			columns = append(columns, r.table.columnsOf(r.table.columns, name)...)
		}
	}

	return columns
}

// Stored says that the open event has become the builder's last row.
func (r *Reader) Stored() {
	t, e := r.table, &r.event
	if r.changes == nil {
		r.changes = &batch.Changes{Version: t.version, Deleted: t.deleted, Position: t.position, Time: t.time, Key: t.key}
	}

	if e.view == nil {
		return
	}

	row := r.row.Builder.Len() - 1
	if t.mirror && e.op == opTruncate {
		r.changes.Truncates = append(r.changes.Truncates, row)
	} else if columns := r.unchangedColumns(); t.mirror && len(columns) > 0 {
		r.changes.Unchanged = append(r.changes.Unchanged, batch.Unchanged{Row: row, Columns: columns, Moved: e.op == opCreate})
	}

	if e.view.form != enveloped || !e.isUpsert() {
		return
	}

	if q := r.last.quick; q == nil || q.after.view != e.view {
		r.last.quick = newQuickEnvelope(e.view, t.lineage.epoch(e.at))
	}

	q := r.last.quick
	q.kind, q.key = r.key.kind, append(q.key[:0], r.key.fields.list...)
}

// Seal returns what the batch of the rows stored so far needs besides its columns, or nil if there are none.
func (r *Reader) Seal() (changes *batch.Changes) {
	changes, r.changes = r.changes, nil
	return changes
}

// fields returns the open event's row schema, which is nil if only values can tell.
func (r *Reader) fields() []schema.Field {
	if s := r.event.view.schema; s != nil {
		return s.Fields()
	}

	return nil
}
