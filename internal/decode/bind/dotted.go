package bind

import (
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/schema"
)

// dotted takes an object whose members have columns of their own, such as
// user.id, or a list of objects whose members do: a flattened Nested column.
type dotted struct {
	*unboundField
	entry *nestedEntry
}

func (d *dotted) Null() error        { return nil }
func (d *dotted) BeginObject() error { return nil }

func (d *dotted) Member(name []byte) (batch.Appender, bool, error) {
	return d.row.bind(join(d.Column, string(name))), true, nil
}

func (d *dotted) BeginList() error {
	if d.entry == nil {
		d.entry = newNestedEntry(d.row, d.Column)
	}

	if len(d.entry.lists) == 0 {
		return d.unboundField.BeginList()
	}

	for _, list := range d.entry.lists {
		if err := list.column.BeginList(); err != nil {
			return err
		}
	}

	return nil
}

func (d *dotted) Element() (batch.Appender, error) {
	if len(d.entry.lists) == 0 {
		return d.unboundField.Element()
	}

	return d.entry, nil
}

func (d *dotted) EndList() error {
	for _, list := range d.entry.lists {
		if err := list.column.EndList(); err != nil {
			return err
		}
	}

	return nil
}

// nestedEntry takes one object of a list, and adds one element to every column under the list's name.
type nestedEntry struct {
	batch.Refuser
	row    *Row
	lists  []*nestedList
	byName map[string]*nestedList
}

type nestedList struct {
	index  int
	column batch.Appender // nil for a member that has none
	// plain is the appender of the elements, and element the same under the settings.
	plain, element batch.Appender
	filled         bool
}

func newNestedEntry(row *Row, path string) *nestedEntry {
	e := &nestedEntry{
		Refuser: batch.Refuser{Column: path, Holds: "a Nested column, whose entries are objects"},
		row:     row, byName: map[string]*nestedList{},
	}

	for _, i := range row.target.under(path) {
		if column := row.target.columns[i]; column.Type.Kind == schema.Array && !column.Computed() {
			e.lists = append(e.lists, &nestedList{index: i, column: row.Builder.Column(i)})
		}
	}

	return e
}

func (e *nestedEntry) BeginObject() error {
	for _, list := range e.lists {
		list.filled = false

		// An Array gives one appender for all its elements.
		var err error
		if list.plain, err = list.column.Element(); err != nil {
			return err
		}
	}

	return nil
}

func (e *nestedEntry) Member(name []byte) (batch.Appender, bool, error) {
	list := e.byName[string(name)]
	if list == nil {
		list = e.find(join(e.Column, string(name)))
		if len(e.byName) < e.row.target.mapping.maxColumns {
			e.byName[string(name)] = list
		}
	}

	if list.filled && list.column != nil {
		return nil, false, &batch.ValueError{Column: join(e.Column, string(name)), Reason: "an entry gives it two values"}
	}

	list.filled = true

	return list.element, false, nil
}

func (e *nestedEntry) find(path string) *nestedList {
	i := e.row.target.column(path)
	for _, list := range e.lists {
		if list.index == i && !e.row.target.claimed(path) {
			list.element = e.row.applyRules(path, list.plain)
			return list
		}
	}

	return &nestedList{element: e.row.applyRules(path, e.row.newUnboundField(path))}
}

func (e *nestedEntry) EndObject() error {
	for _, list := range e.lists {
		if !list.filled {
			if err := list.plain.Null(); err != nil {
				return err
			}
		}
	}

	return nil
}

func (e *nestedEntry) Null() error {
	if err := e.BeginObject(); err != nil {
		return err
	}

	return e.EndObject()
}
