package cdc

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sinkd/sinkd/internal/format/logical"
	"github.com/sinkd/sinkd/internal/lake"
	"github.com/sinkd/sinkd/pkg/schema"
)

// A delete finds its row by the record's key, so each row of a mirror must hold exactly that key.

const (
	// shardField is what Debezium's topic router adds to the key, and not to the row, to tell the routed tables apart.
	shardField = "__dbz__physicalTableIdentifier"
	// MongoDB's connector calls a document's _id "id" in the key.
	documentID, documentKey = "_id", "id"
)

// keyField is a field of the record's key, as the row knows it.
type keyField struct {
	name string
	// inRow is set if the row has a value for it. Otherwise fromKey is set if the row takes the key's.
	inRow, fromKey bool
}

// matchKey finds each of the key's fields in the open event's row.
func (r *Reader) matchKey(f form) {
	r.keyFields = r.keyFields[:0]

	for n, name := range r.key.fields.list {
		if name == documentKey && f == flattened && r.isDocumentKey(n) {
			name = documentID
		}

		field := r.findInRow(name)

		// A change log needs no key, but its rows would be of no use without their table's name.
		field.fromKey = !field.inRow && (r.table.keepsLatest() || name == shardField)
		r.keyFields = append(r.keyFields, field)
		r.rowKey.at(n).reset()
	}
}

// findInRow also finds a field of another name that fills the same column.
func (r *Reader) findInRow(name string) keyField {
	row, renames := r.rowNames(), r.table.mapping.Renames
	if slices.Contains(row, name) {
		return keyField{name: name, inRow: true}
	}

	for _, field := range row {
		if strings.EqualFold(field, name) || renames[field] == name || renames[name] == field {
			return keyField{name: field, inRow: true}
		}
	}

	return keyField{name: name}
}

// isDocumentKey reports whether the key's field n, which is called id, is a document's _id. A document may have an id of its own.
func (r *Reader) isDocumentKey(n int) bool {
	t, image := r.table, r.event.image

	switch {
	case !t.keepsLatest() || r.key.fields.has(documentID):
		return false
	case t.Exists:
		return t.keyedByDocumentID
	case image == nil || !image.fields.has(documentID):
		return false
	default:
		return !image.fields.has(documentKey) || image.id.differs(r.key.values.at(n).scalar, true)
	}
}

// keyIndex returns the place of a row's field in the key, or -1 if it has none or need not be compared.
func (r *Reader) keyIndex(field []byte) int {
	if !r.table.mirror {
		return -1
	}

	return slices.IndexFunc(r.keyFields, func(f keyField) bool { return f.inRow && f.name == string(field) })
}

// fieldsFromKey has a bit for each field of the key that the row lacks and takes.
func (r *Reader) fieldsFromKey() (mask uint64) {
	for n, field := range r.keyFields {
		if field.fromKey {
			mask |= 1 << (n % 64)
		}
	}

	return mask
}

// withKeyFields adds to a row's schema the fields that only the key has.
func (r *Reader) withKeyFields(row []schema.Field) []schema.Field {
	for n, wanted := range r.keyFields {
		if !wanted.fromKey || lake.IndexOf(row, wanted.name) >= 0 {
			continue
		}

		field := schema.Field{Type: logical.Text}
		if keySchema := r.key.shape.Schema(); keySchema != nil {
			if i := lake.IndexOf(keySchema.Fields(), r.key.fields.list[n]); i >= 0 {
				field = keySchema.Fields()[i]
			}
		} else if r.key.values.at(n).kind == intScalar {
			field.Type = logical.Int64
		}

		field.Name = wanted.name
		row = append(slices.Clip(row), field)
	}

	return row
}

// compareKey fails if the row that was walked has another key than its record.
func (r *Reader) compareKey() error {
	if !r.table.mirror || !r.event.isUpsert() || len(r.keyFields) == 0 {
		return nil
	}

	sameForm := !r.key.differsInForm(r.last.shape)
	for n, field := range r.keyFields {
		if r.rowKey[n].differs(r.key.values[n].scalar, sameForm) {
			return fmt.Errorf("the row's field %s differs from %s in the record's key, so a later change would miss this row; "+
				"see that no transformation or column mask changes one and not the other", field.name, r.key.fields.list[n])
		}
	}

	return nil
}
