package bind

import (
	"slices"

	"github.com/sinkd/sinkd/pkg/schema"
)

// SchemaNameField is the source in schema.fields that gives the name of a record's schema.
const SchemaNameField = "_schema"

// WithSchemaName adds SchemaNameField to a record schema, if the settings take it and the record has no such field of its own.
func (t *Target) WithSchemaName(record *schema.Schema) (_ *schema.Schema, added bool) {
	if len(t.mapping.rule(SchemaNameField).columns) == 0 || hasName(record.Fields(), SchemaNameField) {
		return record, false
	}

	name := schema.Field{Name: SchemaNameField, Type: schema.Type{Kind: schema.String, LowCardinality: true}}

	return schema.New(record.Identity(), append(slices.Clone(record.Fields()), name)), true
}

// OtherTypes says whether a table has rows of other types than a record's.
type OtherTypes uint8

// MayHaveOtherTypes is for the first schema after a start, since what came before is not known.
const (
	NoOtherTypes OtherTypes = iota
	MayHaveOtherTypes
	HasOtherTypes
)

// AmongOtherTypes returns a record schema as a table must hold it that has rows of other types too:
// a column that either side lacks is nullable, as zero would pass for a value.
//
// Where there only may be other types, the fields must show it. A new version of one type does not
// both drop a field and add one that older records cannot do without.
func (t *Target) AmongOtherTypes(record *schema.Schema, others OtherTypes) *schema.Schema {
	if others == NoOtherTypes || !t.Exists || !t.Managed || !t.Evolves() {
		return record
	}

	fields := slices.Clone(record.Fields())
	filled := make([]bool, len(t.columns))

	addsRequired := false

	for i := range fields {
		field := &fields[i]
		if column := t.columnOrFormer(field); column >= 0 {
			filled[column] = true
		} else if !t.claimed(field.Name) && len(t.mapping.rule(field.Name).columns) == 0 {
			addsRequired = addsRequired || !field.Type.Nullable && field.Default == ""
			field.Type.Nullable, field.DefaultKind, field.Default = true, schema.NoDefault, ""
		}
	}

	for i, column := range t.columns {
		if !filled[i] && t.takesField(i, column.Name) && column.Default == "" {
			fields = append(fields, schema.Field{Name: column.Name, Type: schema.Type{Nullable: true}})
		}
	}

	dropsSome := len(fields) > len(record.Fields())
	if others == MayHaveOtherTypes && (!dropsSome || !addsRequired) {
		return record
	}

	return schema.New(record.Identity(), fields)
}

// columnOrFormer returns the column that a field fills, or will once that is renamed, or -1.
func (t *Target) columnOrFormer(field *schema.Field) int {
	for _, name := range slices.Concat([]string{field.Name}, field.Aliases, t.mapping.earlierNames(field.Name)) {
		if i := t.column(name); i >= 0 {
			return i
		}
	}

	return -1
}
