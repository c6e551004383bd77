package cdc

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sinkd/sinkd/pkg/ddl"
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
		return errors.New("the record has no key, and its table is a mirror by key; restore the source's key, or set the connector's message.key.columns")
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

// Due returns what an existing table needs before it can take the open event, besides columns for its fields.
func (r *Reader) Due() []ddl.Change {
	t := r.table
	if !t.Exists {
		return nil
	}

	if changes := t.ownColumns(t.columns, r.rowNames(), t.mirror, r.event.view.form); len(changes) > 0 {
		return changes
	}

	if view := r.event.view; !view.typed {
		changes := t.retypes(r.fields())
		view.typed = changes == nil

		return changes
	}

	return nil
}

func (r *Reader) rowNames() []string {
	if r.event.image == nil {
		return nil
	}

	return r.event.image.fields.list
}

// ownColumns adds those of sinkd's columns that the table lacks, under names that no field has.
func (t *Target) ownColumns(columns []schema.Field, fields []string, mirror bool, f form) (changes []ddl.Change) {
	for _, own := range [...]*schema.Field{&versionColumn, &deletedColumn, &operationColumn, &unchangedColumn, &positionColumn, &timeColumn} {
		onlyInLogs := own == &operationColumn || own == &unchangedColumn
		onlyFromEnvelopes := own == &positionColumn || own == &timeColumn

		isThere := slices.ContainsFunc(columns, func(f schema.Field) bool { return f.Role == own.Role })

		if isThere || onlyInLogs && mirror || onlyFromEnvelopes && f == flattened {
			continue
		}

		column := t.inTableForm(*own)
		for indexOf(columns, column.Name) >= 0 || slices.Contains(fields, column.Name) {
			column.Name = "_" + column.Name
		}

		column.Type = t.dialect.Storable(column.Type)
		changes = append(changes, ddl.Change{Kind: ddl.Add, To: column})
	}

	return changes
}

// Complete turns the changes that the open event's fields need into all that the table needs.
// mayBeRename is set if they could be the trace of a rename whose statement has not arrived yet.
func (r *Reader) Complete(changes []ddl.Change) (_ []ddl.Change, mayBeRename bool, err error) {
	t := r.table
	changes = slices.Clone(changes)
	var current []string

	fieldOf := map[string]string{}
	for _, field := range r.rowNames() {
		if name, ok := r.event.view.name(field); ok {
			current = append(current, name)
			fieldOf[name] = field
		}
	}

	for i, change := range changes {
		field, isField := fieldOf[change.To.Name]
		switch {
		case change.Kind == ddl.Rename && t.isEngineColumn(change.From.Name):
			return nil, false, blocked(fmt.Errorf("the source has gained a column %s, and ClickHouse cannot rename the engine's column of that name", change.From.Name),
				"store it under another name with schema.renames, such as {%[1]s: source_%[1]s}", change.From.Name)
		case change.Kind == ddl.Add && change.To.Role == "" && isField && t.lineage.Known && r.event.at.Position != 0:
			changes[i].To.Origin = origin{field, r.event.at}.String()
			mayBeRename = mayBeRename || !t.lineage.mentions(field) && t.hasColumnBeyond(current)
		}
	}

	if t.Exists {
		return changes, mayBeRename, nil
	}

	mirror := !t.history && r.key.kind == namedKey
	if mirror {
		if err := r.markKey(changes); err != nil {
			return nil, false, err
		}
	}

	firstOwn := slices.IndexFunc(changes, func(c ddl.Change) bool { return c.To.Role != "" })
	if firstOwn < 0 {
		firstOwn = len(changes)
	}

	own := t.ownColumns(ddl.Apply(nil, changes), r.rowNames(), mirror, r.event.view.form)

	return slices.Insert(changes, firstOwn, own...), false, nil
}

// markKey marks the key among a new table's columns, and puts those in the key's order, which is then the table's.
func (r *Reader) markKey(changes []ddl.Change) error {
	columns := ddl.Apply(nil, changes)
	var key []int
	for n, found := range r.keyColumns(columns) {
		if len(found) == 0 {
			return blocked(fmt.Errorf("the field %s of the source's key has no column", r.key.fields.list[n]),
				"see that schema.exclude does not leave it out")
		}

		if !slices.Contains(key, found[0]) {
			key = append(key, found[0])
		}
	}

	for n, place := range slices.Sorted(slices.Values(key)) {
		column := columns[key[n]]

		// Inference makes every column nullable, which a key is not.
		column.Type.Nullable = column.Type.Nullable && r.event.view.schema != nil
		column.Key = true
		changes[place].To = column
	}

	return nil
}
