package cdc

import (
	"cmp"
	"fmt"
	"slices"
)

// A transform stands between an event's row and its table. This file says what of the row it is given, and what its filter means.

// IsKeyOnly reports whether the open event's row has at most its key.
func (r *Reader) IsKeyOnly() bool { return r.event.keyOnly || r.event.image == nil }

// Unchanged returns the fields, by their present names, whose values the open event leaves out.
func (r *Reader) Unchanged() []string { return r.event.unchanged }

// SetUnchanged replaces those with the fields that are unchanged after a transform.
func (r *Reader) SetUnchanged(fields []string) { r.event.unchanged = fields }

// FallBackToKey reduces the open event to its key if it must be stored although its transform gave no row, and reports whether it did.
// Unless isFiltered is set, the transform has failed.
func (r *Reader) FallBackToKey(isFiltered bool) bool {
	e := &r.event

	switch {
	case r.IsKeyOnly():
		return false
	case r.goesToMirror():
		// An earlier state of the row may have matched, so it is deleted. An insert has none.
		e.keyOnly = isFiltered && e.op != opCreate
	default:
		// The row before a delete may lack the fields that the transform needs, or have invented values in them.
		e.keyOnly = e.op == opDelete && r.key.kind == namedKey && !r.probe.source.sendsWholeRows()
	}

	return e.keyOnly
}

// goesToMirror reports whether the table is a mirror, or would be created as one for the open event.
func (r *Reader) goesToMirror() bool {
	return r.table.mirror || r.table.keepsLatest() && r.key.kind == namedKey
}

// findsRow reports whether a delete needs a field, by its present name, to find its row.
func (r *Reader) findsRow(name string) bool {
	t := r.table

	isNamed := func(field keyField) bool {
		present, _ := r.event.view.name(field.name)
		return present == name
	}

	placesRow := func(column int) bool {
		return t.mirror && (t.isInKey(column) || slices.Contains(t.Replacing.Placed, t.columns[column].Name))
	}

	return slices.ContainsFunc(r.keyFields, isNamed) || slices.ContainsFunc(t.columnsOf(t.columns, name), placesRow)
}

// checkTransform keeps a transform from changing what a mirror finds its rows by.
func (r *Reader) checkTransform() error {
	if err := cmp.Or(r.checkNames(r.table.rewritten), r.checkNames(r.table.mentioned)); err != nil {
		return err
	}

	i := slices.IndexFunc(r.table.rewritten, r.findsRow)
	if i < 0 || !r.goesToMirror() {
		return nil
	}

	return blocked(fmt.Errorf("the transform changes %s, by which deletes and updates find their rows", r.table.rewritten[i]),
		"set a field of another name, or set mode to history")
}

// checkNames keeps a rename at the source from taking a field out of the reach of a mask or a filter.
func (r *Reader) checkNames(fields []string) error {
	for _, field := range fields {
		present, isStored := r.event.view.name(field)
		if present == field {
			present = r.table.lineage.follow(origin{name: field}).name
		}

		if isStored && !slices.Contains(fields, present) {
			return blocked(fmt.Errorf("the transform names %s, which is called %s since an ALTER at the source", field, present),
				"have the transform do the same with %s", present)
		}
	}

	return nil
}
