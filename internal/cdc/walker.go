package cdc

import (
	"fmt"
	"slices"

	"github.com/sinkd/sinkd/internal/format"
	"github.com/sinkd/sinkd/pkg/batch"
)

// rowWalker gives the row of the event that its reader has open. It serves any event, at the price of a lookup for each field.
type rowWalker struct {
	*view
	message format.Walker

	// A message's values pass through envelope and image, and a key's through keyImage and image.
	envelope envelopeMember
	keyImage keyImage
	image    rowImage

	into    batch.Appender
	members map[string]batch.Appender
	// wrappedKey is the scratch of giveKeyAsRow.
	wrappedKey []byte
}

func newRowWalker(v *view) *rowWalker {
	refuser := batch.Refuser{Holds: "a table's row, which must be an object"}

	w := &rowWalker{view: v, envelope: envelopeMember{Appender: batch.Discard}}
	w.image = rowImage{Refuser: refuser, walker: w}
	w.keyImage = keyImage{Refuser: refuser, walker: w}

	if v.shape != nil {
		w.message = v.shape.NewWalker()
	}

	return w
}

func (w *rowWalker) begin(into batch.Appender) {
	const maxMembers = 4096
	if into != w.into || len(w.members) > maxMembers {
		w.into, w.members = into, map[string]batch.Appender{}
	}

	w.image.unchanged, w.image.hasKey = nil, false
}

func (w *rowWalker) Walk(body []byte, into batch.Appender) error {
	w.begin(into)

	if err := into.BeginObject(); err != nil {
		return err
	}

	e := &w.reader.event
	if e.op == opDelete {
		if err := w.giveDeletedKey(); err != nil {
			return err
		}
	}

	if e.image != nil {
		w.image.unchanged = e.image.unchanged

		if err := w.message.Walk(body, w.imageIn(e.imageName(), &w.image)); err != nil {
			return err
		}
	}

	if e.isUpsert() && w.reader.fieldsFromKey() != 0 {
		if err := w.giveRestOfKey(into); err != nil {
			return err
		}
	}

	return into.EndObject()
}

// imageIn returns the appender for a message, which passes the row that it has under a name to image.
func (w *rowWalker) imageIn(name string, image batch.Appender) batch.Appender {
	if w.form != enveloped {
		return image
	}

	w.envelope.name, w.envelope.image = name, image

	return &w.envelope
}

// giveRestOfKey adds to an open row the fields that only the key has.
func (w *rowWalker) giveRestOfKey(into batch.Appender) error {
	w.begin(into)
	return w.giveKey(false)
}

// giveDeletedKey takes a delete's key from the record's: PostgreSQL invents values in the row before a delete.
func (w *rowWalker) giveDeletedKey() error {
	r := w.reader
	key, table := &r.key, r.table

	switch {
	case key.kind == namedKey:
		// The delete must spell its key as the row did. Where the key cannot be read in that way, the row before is the better source.
		rowHasKey := !slices.ContainsFunc(r.keyFields, func(f keyField) bool { return !f.inRow && f.name != shardField })
		fromRow := key.differsInForm(w.shape) && !w.canReadKeyAsRow() && r.event.image != nil && rowHasKey

		err := w.giveKey(!fromRow)
		w.image.hasKey = !fromRow

		return err
	case key.kind == scalarKey && r.event.image == nil && table.mirror && len(table.key) == 1:
		member, err := w.member([]byte(table.columns[table.key[0]].Name))
		if err != nil {
			return err
		}

		return key.storing.Walk(key.body, member)
	}

	return nil
}

// giveKey gives all of the key's fields, or those that the row lacks.
func (w *rowWalker) giveKey(all bool) error {
	key := &w.reader.key
	w.keyImage.all = all

	if key.differsInForm(w.shape) && w.canReadKeyAsRow() {
		return w.giveKeyAsRow()
	}

	return key.storing.Walk(key.body, &w.keyImage)
}

func (w *rowWalker) canReadKeyAsRow() bool {
	return w.reader.table.jsonValues && !w.reader.key.isFramed
}

// giveKeyAsRow reads a JSON key as if it were the row of a message of this shape, so that its values are converted alike.
func (w *rowWalker) giveKeyAsRow() error {
	message := w.reader.key.body

	if w.form == enveloped {
		w.wrappedKey = fmt.Appendf(w.wrappedKey[:0], `{"after":%s}`, message)
		message = w.wrappedKey
	}

	return w.message.Walk(message, w.imageIn("after", &w.keyImage))
}

// member returns the appender for a field of the source, under the name that the field has now.
func (w *rowWalker) member(field []byte) (batch.Appender, error) {
	if member := w.members[string(field)]; member != nil {
		return member, nil
	}

	member := batch.Discard
	if name, ok := w.name(string(field)); ok {
		column, _, err := w.into.Member([]byte(name))
		if err != nil {
			return nil, err
		}

		member = w.guardTime(name, column)
	}

	w.members[string(field)] = member

	return member, nil
}

// envelopeMember picks one of the two rows out of an envelope.
type envelopeMember struct {
	batch.Appender
	name  string
	image batch.Appender
}

func (e *envelopeMember) Member(name []byte) (batch.Appender, bool, error) {
	if string(name) == e.name {
		return e.image, false, nil
	}

	return batch.Discard, false, nil
}

// rowImage adds the fields of an event's row to the row that its walker has open.
type rowImage struct {
	batch.Refuser
	walker *rowWalker
	// unchanged are the fields that hold the placeholder.
	unchanged []string
	// hasKey is set if the key's fields have been given already.
	hasKey bool
}

func (*rowImage) BeginObject() error { return nil }
func (*rowImage) EndObject() error   { return nil }

func (i *rowImage) Member(field []byte) (batch.Appender, bool, error) {
	w, r := i.walker, i.walker.reader

	if i.hasKey && slices.ContainsFunc(r.keyFields, func(f keyField) bool { return f.name == string(field) }) {
		return batch.Discard, false, nil
	}

	if r.event.keyOnly {
		if name, _ := w.name(string(field)); !r.findsRow(name) {
			return batch.Discard, false, nil
		}
	}

	if slices.ContainsFunc(i.unchanged, func(name string) bool { return name == string(field) }) {
		// A field that has no column yet is given the placeholder, which makes the table gain one.
		name, _ := w.name(string(field))
		if len(r.table.columnsOf(r.table.columns, name)) > 0 {
			return batch.Discard, false, nil
		}
	}

	member, err := w.member(field)
	if n := r.keyIndex(field); n >= 0 && err == nil {
		r.rowKey[n].Appender = member
		return r.rowKey[n], false, nil
	}

	return member, false, err
}

// keyImage adds the fields of a record's key to the row that its walker has open, under the row's names for them.
type keyImage struct {
	batch.Refuser
	walker *rowWalker
	all    bool
	name   []byte
}

func (*keyImage) BeginObject() error { return nil }
func (*keyImage) EndObject() error   { return nil }

func (k *keyImage) Member(field []byte) (batch.Appender, bool, error) {
	r := k.walker.reader

	n := slices.IndexFunc(r.key.fields.list, func(name string) bool { return name == string(field) })
	if n < 0 || !k.all && !r.keyFields[n].fromKey {
		return batch.Discard, false, nil
	}

	k.name = append(k.name[:0], r.keyFields[n].name...)
	member, err := k.walker.member(k.name)

	return member, false, err
}
