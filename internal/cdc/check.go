package cdc

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sinkd/sinkd/pkg/schema"
)

// checkedKey is a kind of event that suits the table.
type checkedKey struct {
	view   *view
	kind   keyKind
	fields []keyField
}

// check fails unless storing the open event keeps the table right.
func (r *Reader) check() error {
	t, e, key := r.table, &r.event, &r.key
	if c := r.checked; c != nil && c.view == e.view && c.kind == key.kind && slices.Equal(c.fields, r.keyFields) {
		return nil
	}

	switch {
	case t.fault != nil:
		return t.fault
	case e.view.form == flattened && t.position >= 0:
		return r.flattenedAmongEnvelopes()
	case e.op == opTruncate:
		return nil
	}

	if err := cmp.Or(r.checkTransform(), r.checkKey()); err != nil {
		return err
	}

	r.checked = &checkedKey{e.view, key.kind, slices.Clone(r.keyFields)}

	return nil
}

func (r *Reader) flattenedAmongEnvelopes() error {
	return fmt.Errorf("the record is not a Debezium envelope, as the table's earlier ones were; "+
		"if the connector now flattens its events, drop the table's column %s, and tombstones will delete", r.table.columns[r.table.position].Name)
}

func (r *Reader) checkKey() error {
	t, kind := r.table, r.key.kind
	switch {
	case t.history || !t.mirror && (kind == noKey || t.operation >= 0):
		return nil
	case !t.Exists && kind != namedKey:
		return errors.New("the record's key does not name its columns; write keys with the JSON or Avro converter, or create the table yourself")
	case !t.Exists:
		return nil
	case !t.mirror:
		return blocked(errors.New("it is not a ReplacingMergeTree, so it would keep every change"), recreate+"; or set mode to history")
	case kind == noKey && t.Managed:
		return errors.New("the record has no key, and its table is a mirror by key; " +
			"restore the source's key, or set the connector's message.key.columns")
	}

	key, err := r.sourceKey()
	if err != nil {
		return err
	}

	isOutside := func(name string) bool { return !slices.Contains(key, name) }
	if i := slices.IndexFunc(t.Replacing.Sorted, isOutside); i >= 0 {
		return blocked(fmt.Errorf("it is ordered by %s, which is not in the source's key (%s), so deletes and updates would miss their rows",
			t.Replacing.Sorted[i], strings.Join(key, ", ")), recreate)
	}

	if i := slices.IndexFunc(t.Replacing.Placed, isOutside); i >= 0 && !r.probe.source.sendsWholeRows() {
		return blocked(fmt.Errorf("it is partitioned or sharded by %s, which is not in the source's key (%s), so deletes would miss their rows",
			t.Replacing.Placed[i], strings.Join(key, ", ")), "recreate it with a partition key, if any, made of the source's key")
	}

	return nil
}

// sourceKey returns the columns that the source's key fills, and fails unless the table is ordered by each of its fields.
// If the record's key names none, the table's own key is taken for it.
func (r *Reader) sourceKey() (names []string, err error) {
	t := r.table

	filled := t.key
	if r.key.kind == namedKey {
		filled = nil
		for n, columns := range r.keyColumns(t.columns) {
			if !slices.ContainsFunc(columns, t.isInKey) {
				return nil, blocked(fmt.Errorf("it is not ordered by %s, which is in the source's key, so different rows would replace each other",
					r.keyFields[n].name), recreate)
			}

			filled = append(filled, columns...)
		}
	}

	for _, i := range filled {
		names = append(names, t.columns[i].Name)
	}

	return names, nil
}

// keyColumns returns, for each field of the open record's key, the columns that it fills.
func (r *Reader) keyColumns(columns []schema.Field) (found [][]int) {
	for _, field := range r.keyFields {
		name, _ := r.event.view.name(field.name)
		found = append(found, r.table.columnsOf(columns, name))
	}

	return found
}
