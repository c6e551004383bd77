package cdc

import (
	"fmt"
	"slices"

	"github.com/sinkd/sinkd/internal/lake"
	"github.com/sinkd/sinkd/pkg/ddl"
	"github.com/sinkd/sinkd/pkg/schema"
)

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
		for lake.IndexOf(columns, column.Name) >= 0 || slices.Contains(fields, column.Name) {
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
			return nil, false, blocked(fmt.Errorf("the source has gained a column %s, "+
				"and ClickHouse cannot rename the engine's column of that name", change.From.Name),
				"store it under another name with schema.renames, such as {%[1]s: source_%[1]s}", change.From.Name)
		case change.Kind == ddl.Add && change.To.Role == "" && isField && t.lineage.hasTopic && r.event.at.Position != 0:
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
