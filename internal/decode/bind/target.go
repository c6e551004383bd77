package bind

import (
	"slices"
	"strings"

	"github.com/sinkd/sinkd/internal/config"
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

	for _, own := range mapping.Required {
		if i := t.named(own.Name); i >= 0 && t.columns[i].Role == "" && t.WithRole(own.Role) < 0 {
			t.columns[i].Role = own.Role
		}
	}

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

// WithRole returns the index of the column that has a role, or -1.
func (t *Target) WithRole(role schema.Role) int {
	return slices.IndexFunc(t.columns, func(f schema.Field) bool { return f.Role == role })
}

// Role returns the role of column i, if it has one.
func (t *Target) Role(i int) schema.Role { return t.columns[i].Role }

func (t *Target) named(name string) int {
	return slices.IndexFunc(t.columns, func(f schema.Field) bool { return f.Name == name })
}

// column returns the index of the column that a field's own name leads to, or -1.
func (t *Target) column(path string) int {
	for _, name := range t.mapping.laterNames(path) {
		if i := t.named(name); i >= 0 {
			return i
		}
	}

	return schema.Find(t.columns, path)
}

// claimed reports whether the settings keep a column, or a name for one, from the field of that name.
func (t *Target) claimed(name string) bool {
	_, mapped := t.mapping.sources[name]
	return mapped || t.mapping.rule(name).excluded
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

// givesWay reports whether a column of sinkd's must be renamed before a record's field can have its name.
func (t *Target) givesWay(column schema.Field) bool {
	isPosition := slices.ContainsFunc(t.mapping.Positions, func(f schema.Field) bool { return f.Role == column.Role })
	return column.Role != "" && (!isPosition || t.Managed)
}

// under returns the columns whose names continue a path with a dot.
func (t *Target) under(path string) []int {
	var found []int
	for i, column := range t.columns {
		if name := column.Name; len(name) > len(path) && name[len(path)] == '.' && strings.EqualFold(name[:len(path)], path) {
			found = append(found, i)
		}
	}

	return found
}
