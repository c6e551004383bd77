package config

import (
	"fmt"
	"maps"
	"slices"

	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/schema"
)

// validateSchema checks a pipeline's own settings, or those of one of its routes.
func (d *decoder) validateSchema(p *Pipeline, s Schema, path string) {
	// Local would make values depend on the host.
	if _, err := s.Location(); err != nil || s.Timezone == "Local" {
		d.add(path+".timezone", fmt.Sprintf("unknown time zone %q", s.Timezone), "write an IANA name, such as UTC or Europe/Berlin")
	}

	if s.KeyColumn != "" && s.KeyColumn == s.HeadersColumn {
		d.add(path+".headers_column", "is the same column as key_column", "give each its own")
	}

	for _, column := range slices.Sorted(maps.Keys(s.Columns)) {
		d.validateColumn(p, s.Columns[column], path+".columns."+column)
	}

	d.validateOverflow(s, path)

	for i, field := range s.Required {
		if field == "" || slices.Contains(s.Exclude, field) {
			d.add(element(path+".required", i), fmt.Sprintf("%q is empty or excluded", field), "name a field that is stored")
		}
	}

	for i, format := range s.TimeFormats {
		if _, err := batch.ParseTimeFormat(format); err != nil {
			d.addError(element(path+".time_formats", i), err, "write strptime's directives, such as %d/%b/%Y:%H:%M:%S %z")
		}
	}

	for _, column := range slices.Sorted(maps.Keys(s.Fields)) {
		if field := s.Fields[column]; field == "" {
			d.add(path+".fields."+column, "names no field", "write column: field")
		} else if slices.Contains(s.Exclude, field) {
			d.add(path+".fields."+column, fmt.Sprintf("takes %q, which exclude lists", field), "remove it from one of them")
		}
	}

	for _, old := range slices.Sorted(maps.Keys(s.Renames)) {
		if s.Renames[old] == "" {
			d.add(path+".renames."+old, "has no new name", "write old: new")
		} else if renamesLoop(s.Renames, old) {
			d.add(path+".renames."+old, "is renamed back to itself", "keep only the renames that lead to today's name")
			break
		}
	}
}

func (d *decoder) validateOverflow(s Schema, path string) {
	if s.Overflow == "" {
		return
	}

	if s.Overflow == s.KeyColumn || s.Overflow == s.HeadersColumn || s.Fields[s.Overflow] != "" {
		d.add(path+".overflow", "names a column that another key fills", "give it its own, such as _rest")
	}

	column, err := schema.ParseColumn(s.Columns[s.Overflow])
	if err == nil && !slices.Contains([]schema.Kind{schema.String, schema.JSON, schema.Map}, column.Type.Kind) {
		d.add(path+".columns."+s.Overflow, "cannot hold the overflow, which is a JSON object", "write String")
	}
}

func (d *decoder) validateColumn(p *Pipeline, definition, path string) {
	const remedy = `write a ClickHouse type with its exact case, such as Int64, "Decimal(18,4)" or Array(String)`

	column, err := schema.ParseColumn(definition)
	part := unsupportedPart(column.Type)

	switch {
	case err != nil:
		d.addError(path, err, remedy)
	case part != "":
		d.add(path, fmt.Sprintf("%q is not a type that sinkd can fill", part), remedy)
	case column.Default != "" && p.ClickHouse == nil:
		d.add(path, "has a DEFAULT, which only ClickHouse's tables can have", "remove it; in files, an absent value is null")
	case p.Iceberg != nil && hasZone(column.Type):
		d.add(path, "names a time zone, which an Iceberg column cannot keep", "set schema.timezone instead")
	}
}

func hasZone(t schema.Type) bool {
	return t.Zone != "" && t.Zone != "UTC" || slices.ContainsFunc(t.Fields, func(f schema.Field) bool { return hasZone(f.Type) })
}

func unsupportedPart(t schema.Type) string {
	if t.Kind == schema.Unsupported {
		return t.Spelling
	}

	for _, field := range t.Fields {
		if part := unsupportedPart(field.Type); part != "" {
			return part
		}
	}

	return ""
}

func renamesLoop(renames map[string]string, start string) bool {
	name := start
	for range renames {
		name = renames[name]
		if name == start {
			return true
		}
	}

	return false
}
