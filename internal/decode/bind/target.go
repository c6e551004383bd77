package bind

import (
	"cmp"
	"slices"
	"strings"

	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/internal/lake"
	"github.com/sinkd/sinkd/pkg/ddl"
	"github.com/sinkd/sinkd/pkg/schema"
	"github.com/sinkd/sinkd/pkg/sink"
	"github.com/sinkd/sinkd/pkg/template"
)

// Target is a table at one moment, under a pipeline's settings. It is immutable.
type Target struct {
	sink.Description
	mapping   *Mapping
	dialect   ddl.Dialect
	columns   []schema.Field // with the roles that the settings give by name
	newFields config.NewFields
	// full is set if no column may be added.
	full bool
}

// NewTarget joins a table to the settings.
func NewTarget(table sink.Description, dialect ddl.Dialect, mapping *Mapping) *Target {
	t := &Target{
		Description: table, mapping: mapping, dialect: dialect,
		columns: slices.Clone(table.Columns.Fields()), newFields: mapping.newFields,
	}

	switch {
	case !table.Exists, t.newFields == config.NewFieldsUnset && table.Managed:
		t.newFields = config.NewFieldsAdd
	case t.newFields == config.NewFieldsUnset:
		t.newFields = config.NewFieldsIgnore
	}

	for _, own := range slices.Concat(mapping.Required, mapping.numbering) {
		if i := t.named(own.Name); i >= 0 && t.columns[i].Role == "" && t.WithRole(own.Role) < 0 {
			t.columns[i].Role = own.Role
		}
	}

	t.full = table.Exists && countLeaves(t.columns) >= mapping.maxColumns

	return t
}

// Key returns the memo key of the plan for a record schema, which is nil for bare JSON.
func (t *Target) Key(record *schema.Schema) template.Key {
	settings := string(t.newFields) + t.mapping.settings
	if t.Managed {
		settings += "managed"
	}

	if t.Exists {
		settings += "exists"
	}

	return template.NewKey(record, t.Columns, settings)
}

// Evolves reports whether records may change the table.
func (t *Target) Evolves() bool { return t.newFields == config.NewFieldsAdd }

// Overflows reports whether the table has, or will be given, a column for the values that find no other place.
func (t *Target) Overflows() bool { return t.mapping.overflow != "" }

// CouldOverflow reports whether setting schema.overflow would keep a value that a column has refused.
func (t *Target) CouldOverflow(column string) bool {
	return !t.Overflows() && t.mayOverflow(column) && t.newFields != config.NewFieldsReject
}

// mayOverflow is false for the columns that must have their values, and for sinkd's own.
func (t *Target) mayOverflow(column string) bool {
	return !t.isKey(column) && t.requirement(cmp.Or(t.mapping.sources[column], column)) < 0 && t.roleAt(column) == ""
}

// WithRole returns the index of the column that has a role, or -1.
func (t *Target) WithRole(role schema.Role) int {
	return slices.IndexFunc(t.columns, func(f schema.Field) bool { return f.Role == role })
}

// Role returns the role of column i, if it has one.
func (t *Target) Role(i int) schema.Role { return t.columns[i].Role }

func (t *Target) named(name string) int { return lake.IndexOf(t.columns, name) }

// column returns the index of the column that a field's own name leads to, or -1.
func (t *Target) column(path string) int {
	for _, name := range t.mapping.laterNames(path) {
		if i := t.named(name); i >= 0 {
			return i
		}
	}

	return schema.Find(t.columns, path)
}

// HasOnlyOtherColumns reports whether the table has columns for fields, and none for any of these.
func (t *Target) HasOnlyOtherColumns(fields []string) bool {
	hasColumn := func(field string) bool { return t.column(field) >= 0 }
	isRenamed := func(field string) bool { return len(t.mapping.earlierNames(field)) > 0 }

	return t.WithRole("") >= 0 && !slices.ContainsFunc(fields, hasColumn) && !slices.ContainsFunc(fields, isRenamed)
}

// claimed reports whether the settings keep a column, or a name for one, from the field of that name.
func (t *Target) claimed(name string) bool {
	_, mapped := t.mapping.sources[name]
	return mapped || t.mapping.rule(name).excluded
}

// takesField reports whether column i, which a field's name leads to, gets its values.
func (t *Target) takesField(i int, path string) bool {
	column := &t.columns[i]
	return !t.claimed(path) && !t.claimed(column.Name) && !column.Computed() && !t.givesWay(*column)
}

// requirement returns the index in schema.required of a field, or of the column that its name leads to, or -1.
func (t *Target) requirement(path string) int {
	required := t.mapping.required
	if i := slices.Index(required, path); i >= 0 || len(required) == 0 {
		return i
	}

	if i := t.column(path); i >= 0 {
		return slices.Index(required, t.columns[i].Name)
	}

	return -1
}

// isKey reports whether a column decides which rows replace each other.
func (t *Target) isKey(column string) bool {
	r := t.Replacing
	if r == nil || column == "" {
		return false
	}

	return slices.Contains(r.Sorted, column) || slices.Contains(r.Placed, column) || column == r.Version || column == r.Deleted
}

// takesOneKind reports whether a column's type is a guess, which a value of another kind proves wrong.
func (t *Target) takesOneKind(path string) bool {
	return t.mapping.Untyped && t.typedBySinkd(path) && t.mayOverflow(path)
}

// replacesBadText leaves alone the key and the headers, which need not be text.
func (t *Target) replacesBadText(path string) bool {
	return t.mapping.replacesBadText && t.roleAt(path) != RoleKey && t.roleAt(path) != RoleHeaders
}

func (t *Target) roleAt(path string) schema.Role {
	if i := t.named(path); i >= 0 {
		return t.columns[i].Role
	}

	return ""
}

// typedBySinkd reports whether records gave a path its type. Nobody then chose the order of a Tuple's members.
func (t *Target) typedBySinkd(path string) bool {
	for pinned := range t.mapping.pinned {
		if path == pinned || strings.HasPrefix(path, pinned+".") {
			return false
		}
	}

	return t.Managed
}

// wantsFractions reports whether schema.columns asks for fractions in a table of sinkd's, whose column may still be an integer.
func (t *Target) wantsFractions(path string) bool {
	pin := t.mapping.pinned[path].Type
	for pin.Kind == schema.Array {
		pin = pin.Fields[0].Type
	}

	return t.Managed && (pin.Kind == schema.Decimal || pin.Kind == schema.Float)
}

// givesWay reports whether a column of sinkd's must be renamed before a record's field can have its name.
func (t *Target) givesWay(column schema.Field) bool {
	isPosition := slices.ContainsFunc(t.mapping.Positions, func(f schema.Field) bool { return f.Role == column.Role })
	return column.Role != "" && (!isPosition && column.Role != schema.RoleIndex || t.Managed)
}

// under returns the columns whose names continue a path with a dot.
func (t *Target) under(path string) []int {
	var found []int
	for i := range t.columns {
		if name := t.columns[i].Name; len(name) > len(path) && name[len(path)] == '.' && strings.EqualFold(name[:len(path)], path) {
			found = append(found, i)
		}
	}

	return found
}
