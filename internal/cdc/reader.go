// Package cdc turns Debezium's change events into rows of a table that
// mirrors their source, or logs its changes. It knows no encoding and no sink.
package cdc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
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
var ErrNoTable = fmt.Errorf("a truncate came before any row: %w", format.ErrNoRow)

// event is what is known of the open record.
type event struct {
	op byte
	at mirror.Point
	// image is the row to store, or nil if there is at most a key.
	image *imageProbe
	view  *view
	// moves is set on the delete that starts a change of key.
	moves bool
	// isWrapped is set if the row came inside a CloudEvent.
	isWrapped bool
	// unchanged are the fields, by their present names, that keep their values from the change before.
	unchanged []string
	// keyOnly leaves out the fields that are not needed to find the row. Whatever its op, the event then deletes that.
	keyOnly bool
}

func (e *event) isUpsert() bool { return e.op == opCreate || e.op == opRead || e.op == opUpdate }

// imageName returns the member of an envelope that holds the row to store.
func (e *event) imageName() string {
	if e.op == opDelete {
		return "before"
	}

	return "after"
}

// Reader reads events for one goroutine. For each record the caller tries Quick, and else
// walks the shape that Open returns. It then calls Fill, ends the row, and calls Stored.
type Reader struct {
	table        *Target
	row          *bind.Row
	partition    records.Partition
	values, json format.Reader
	origin       format.Origin

	probe      *envelopeProbe
	flat       *imageProbe
	cloudEvent *cloudEvent
	shapes     map[format.Shape]*knownShape
	last       *knownShape

	event  event
	hasKey bool
	key    key
	// keyFields has an entry for each field of the key, and rowKey the row's value for it.
	keyFields []keyField
	rowKey    taps
	// checked is the key that the table's layout was last found to suit.
	checked *checkedKey

	changes *batch.Changes
	opText  [1]byte
}

// knownShape is what a reader keeps for one shape of message.
type knownShape struct {
	shape format.Shape
	// The walkers for the two probes. They are nil for tombstones.
	envelopeWalker, flatWalker format.Walker
	// isFlat saves probing where a schema has settled the form.
	isFlat bool
	views  map[viewKey]*view
	quick  *quickEnvelope
}

type viewKey struct {
	form  form
	epoch int
	// fromKey says which fields the row takes from the key, whose shape then matters.
	fromKey  uint64
	keyShape format.Shape
}

// NewReader returns a reader whose rows go to row. Keys that have no registry's framing are read as json.
func (t *Target) NewReader(row *bind.Row, values, json format.Format) *Reader {
	probe := newEnvelopeProbe(t.placeholder)

	return &Reader{
		table: t, row: row, values: values.NewReader(), json: json.NewReader(),
		probe: probe, flat: newImageProbe(t.placeholder), cloudEvent: newCloudEvent(probe),
		key:    key{Appender: batch.Discard, framed: values.NewReader(), json: json.NewReader()},
		shapes: map[format.Shape]*knownShape{}, last: &knownShape{views: map[viewKey]*view{}},
	}
}

// Begin says which partition the next records are of.
func (r *Reader) Begin(p records.Partition) { r.partition = p }

func (r *Reader) openValue(ctx context.Context, record *records.Record) (format.Shape, []byte, error) {
	r.origin = format.Origin{Topic: r.partition.Topic, Record: record}
	return r.values.Open(ctx, record.Value, &r.origin)
}

// useShape makes r.last what is kept for a shape.
func (r *Reader) useShape(shape format.Shape) {
	const maxShapes = 256

	if shape == r.last.shape {
		return
	}

	r.last = r.shapes[shape]
	if r.last != nil {
		return
	}

	r.last = &knownShape{shape: shape, views: map[viewKey]*view{}}
	if shape != nil {
		r.last.envelopeWalker, r.last.flatWalker = shape.NewWalker(), shape.NewWalker()
	}

	if len(r.shapes) == maxShapes {
		clear(r.shapes)
	}

	r.shapes[shape] = r.last
}

// Open works out what a record is, and returns the shape of its row and what that shape's walkers take.
// The error is format.ErrNoRow if there is nothing to store, and a *sink.BlockedError if the table is at fault.
func (r *Reader) Open(ctx context.Context, record *records.Record) (format.Shape, []byte, error) {
	f, body, err := r.readEvent(ctx, record)

	e := &r.event
	switch {
	case err != nil:
		return nil, nil, err
	case f == notice:
		return nil, nil, format.ErrNoRow
	case e.op == opTruncate && !r.table.Exists:
		return nil, nil, ErrNoTable
	}

	if err := r.key.open(ctx, r.partition.Topic, record); err != nil {
		return nil, nil, err
	}

	r.matchKey(f)
	e.view = r.viewOf(f)

	err = r.check()
	if err == nil && e.op == opTruncate {
		err = r.checkTruncate(ctx, record)
	}

	mayMove := e.op == opDelete && r.table.mirror && f == enveloped && !r.probe.source.sendsWholeRows()
	if mayMove && hasHeader(record, "__debezium.newkey") {
		e.moves, e.image = true, nil
	}

	// The values of a deleted row mean nothing in a mirror, and may be those that a transform is there to keep out.
	e.keyOnly = r.table.transforms && e.op == opDelete && r.goesToMirror()
	r.noteUnchanged()

	return e.view, body, err
}

func (r *Reader) noteUnchanged() {
	e := &r.event
	if e.image == nil {
		return
	}

	for _, field := range e.image.unchanged {
		if name, ok := e.view.name(field); ok {
			e.unchanged = append(e.unchanged, name)
		}
	}
}

func (r *Reader) viewOf(f form) *view {
	const maxViews = 256

	at := viewKey{form: f, epoch: r.table.lineage.epoch(r.event.at), fromKey: r.fieldsFromKey()}
	if at.fromKey != 0 {
		at.keyShape = r.key.shape
	}

	views := r.last.views
	if views[at] == nil {
		if len(views) == maxViews {
			clear(views)
		}

		views[at] = newView(r, r.last.shape, f, r.event.at)
	}

	return views[at]
}

func hasHeader(record *records.Record, wanted string) bool {
	for name := range record.Headers() {
		if string(name) == wanted {
			return true
		}
	}

	return false
}

// readEvent fills in the event, and returns the body of the message that holds its row.
func (r *Reader) readEvent(ctx context.Context, record *records.Record) (form, []byte, error) {
	r.event, r.hasKey = event{}, len(record.Key) > 0
	r.probe.reset()

	if len(record.Value) == 0 {
		return r.readTombstone(), nil, nil
	}

	shape, body, err := r.openValue(ctx, record)
	if err != nil {
		return r.openJSONCloudEvent(ctx, record.Value, err)
	}

	r.useShape(shape)

	if r.last.isFlat {
		return flattened, body, r.readFlattened(body)
	}

	if err := r.last.envelopeWalker.Walk(body, r.probe); err != nil {
		return notice, nil, err
	}

	if r.probe.isNull {
		return r.readTombstone(), nil, nil
	}

	switch f := r.probe.form(r.table.Columns.Identity()); f {
	case notice:
		return f, nil, nil
	case enveloped:
		return f, body, r.readEnvelope()
	case flattened:
	}

	if r.probe.members.has("specversion") {
		isDebeziums, err := r.cloudEvent.read(shape, body)
		if isDebeziums && err != nil {
			return notice, nil, err
		}

		if isDebeziums {
			return r.openEventData(ctx)
		}
	}

	r.probe.source.reset()
	r.last.isFlat = shape.Schema() != nil

	return flattened, body, r.readFlattened(body)
}

// readTombstone takes a tombstone for a delete in the flattened form. After an envelope's delete it says nothing new.
func (r *Reader) readTombstone() form {
	if !r.table.takesTombstones() || !r.hasKey {
		return notice
	}

	r.useShape(nil)
	r.event = event{op: opDelete}

	return flattened
}

func (r *Reader) readFlattened(body []byte) error {
	flat := r.flat
	flat.reset()

	if err := r.last.flatWalker.Walk(body, flat); err != nil {
		return err
	}

	if !flat.isObject {
		return errors.New("the record is not a change event, which is an object; check the pipeline's topics and its format")
	}

	r.event = event{op: opUpdate, image: flat}
	if len(flat.op.text) == 1 && slices.Contains([]byte{opCreate, opRead, opDelete}, flat.op.text[0]) {
		r.event.op = flat.op.text[0]
	}

	if string(flat.deleted.text) == "true" {
		r.event.op = opDelete
	}

	return nil
}

func (r *Reader) readEnvelope() error {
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
	return e.isUpsert() && !e.keyOnly && (e.image == nil || len(e.image.unchanged) == 0)
}

// KeyAlone drops all values but the key from the open event, if it is a mirror's delete that has
// others, and reports whether it did. A value that its column refuses must not keep a deleted row alive.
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

	if err := r.compareKey(); err != nil {
		return err
	}

	if e.op != opTruncate {
		for _, i := range t.key {
			if !b.Filled(i) {
				return &batch.ValueError{Column: t.columns[i].Name, Reason: "the event has no value for this column of the table's key"}
			}
		}
	}

	deleted := int64(0)
	if e.op == opDelete || e.keyOnly {
		deleted = 1
	}

	if t.signed {
		deleted = 1 - 2*deleted // a sign is 1 for a live row, and -1 for a deleted one
	}

	err := cmp.Or(b.Column(t.version).Int(0), b.Column(t.deleted).Int(deleted))
	if t.position >= 0 && t.time >= 0 {
		position := int64(e.at.Position & math.MaxInt64)
		err = cmp.Or(err, b.Column(t.position).Int(position), b.Column(t.time).Time(e.at.Time, batch.Millis))
	}

	if t.mirror {
		return err
	}

	r.opText[0] = e.op

	return cmp.Or(err, b.Column(t.operation).Text(r.opText[:]), r.listUnchanged(b.Column(t.unchanged)))
}

func (r *Reader) listUnchanged(list batch.Appender) error {
	if err := list.BeginList(); err != nil {
		return err
	}

	for _, i := range r.unchangedColumns() {
		element, err := list.Element()
		if err == nil {
			err = element.Text([]byte(r.table.columns[i].Name))
		}

		if err != nil {
			return err
		}
	}

	return list.EndList()
}

// unchangedColumns returns the columns that keep their values from the change before.
func (r *Reader) unchangedColumns() (columns []int) {
	if r.event.moves {
		// The insert under the new key will look for its large values here.
		return r.table.large
	}

	if !r.event.isUpsert() || r.event.keyOnly {
		return nil
	}

	for _, name := range r.event.unchanged {
		columns = append(columns, r.table.columnsOf(r.table.columns, name)...)
	}

	return columns
}

// Stored says that the open event has become the builder's last row.
func (r *Reader) Stored() {
	t, e := r.table, &r.event
	if r.changes == nil {
		r.changes = &batch.Changes{Version: t.version, Deleted: t.deleted, Position: t.position, Time: t.time, Key: t.key, Transformed: t.transforms}
	}

	// Quick leaves no view, and its events need nothing more.
	if e.view == nil {
		return
	}

	row := r.row.Builder.Len() - 1
	if t.mirror && e.op == opTruncate {
		r.changes.Truncates = append(r.changes.Truncates, row)
	} else if columns := r.unchangedColumns(); t.mirror && len(columns) > 0 {
		r.changes.Unchanged = append(r.changes.Unchanged, batch.Unchanged{Row: row, Columns: columns, Moved: e.op == opCreate})
	}

	if e.view.form == enveloped && e.isUpsert() && !e.isWrapped && !t.transforms {
		r.rememberForQuick()
	}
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
