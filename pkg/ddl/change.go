// Package ddl works out how a table must change to hold a record. It does no I/O.
package ddl

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sinkd/sinkd/pkg/schema"
)

// Kind is what a change does. Its text labels sinkd_schema_changes_total.
type Kind string

const (
	// Add adds the column To, unless it is there.
	Add Kind = "add"
	// Widen gives From the type of To, which holds all of its values.
	Widen Kind = "widen"
	// Rename gives From the name of To, and keeps To's aliases with it.
	Rename Kind = "rename"
	// Drop removes From. It is only ever asked for by configuration.
	Drop Kind = "drop"
	// Retype gives From a type that may not hold its values. It is left to an operator.
	Retype Kind = "retype"
)

// Change is one step from a column as it is to the column as it should be.
type Change struct {
	Kind     Kind
	From, To schema.Field
}

func (c Change) String() string {
	switch c.Kind {
	case Add:
		return fmt.Sprintf("add %s %s", c.To.Name, c.To.Type)
	case Rename:
		return fmt.Sprintf("rename %s to %s", c.From.Name, c.To.Name)
	case Drop:
		return "drop " + c.From.Name
	default:
		return strings.Join(c.differences(c.From.Name, c.From.Type, c.To.Type), ", ")
	}
}

// differences names only the members that a change touches, as a nested type can run to pages.
func (c Change) differences(path string, from, to schema.Type) (list []string) {
	whole := []string{fmt.Sprintf("%s %s from %s to %s", c.Kind, path, from, to)}

	switch {
	case from.Kind != to.Kind || from.Nullable != to.Nullable:
		return whole
	case from.Kind == schema.Array && from.Fields[0].Type.Kind == schema.Tuple:
		return c.differences(path+"[]", from.Fields[0].Type, to.Fields[0].Type)
	case from.Kind != schema.Tuple:
		return whole
	}

	for _, member := range to.Fields {
		name := path + "." + member.Name

		switch i := slices.IndexFunc(from.Fields, func(f schema.Field) bool { return f.Name == member.Name }); {
		case member.Name == "":
			return whole
		case i < 0:
			list = append(list, fmt.Sprintf("add %s %s", name, member.Type))
		case from.Fields[i].Type.String() != member.Type.String():
			list = append(list, c.differences(name, from.Fields[i].Type, member.Type)...)
		}
	}

	if list == nil {
		return whole
	}

	return list
}

// Dialect is what a destination can store. Its methods are pure and safe for concurrent use.
type Dialect interface {
	// Storable returns the type that the destination will report for a column made as t.
	Storable(t schema.Type) schema.Type
	// Allows returns an error, with the remedy, if a record that needs the change must be refused.
	Allows(change Change) error
}

// Apply returns the columns as they are after the changes.
func Apply(columns []schema.Field, changes []Change) []schema.Field {
	columns = slices.Clone(columns)
	for _, change := range changes {
		i := indexOf(columns, change.From.Name)
		switch {
		case change.Kind == Add:
			if indexOf(columns, change.To.Name) < 0 {
				columns = append(columns, change.To)
			}
		case i < 0:
		case change.Kind == Drop:
			columns = slices.Delete(columns, i, i+1)
		default:
			columns[i] = change.To
		}
	}

	return columns
}

func indexOf(columns []schema.Field, name string) int {
	return slices.IndexFunc(columns, func(f schema.Field) bool { return f.Name == name })
}
