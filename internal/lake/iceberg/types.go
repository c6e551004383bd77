package iceberg

import (
	"encoding/json"
	"slices"
	"strings"

	ice "github.com/apache/iceberg-go"

	"github.com/sinkd/sinkd/internal/lake"
	"github.com/sinkd/sinkd/internal/lake/pqfile"
	"github.com/sinkd/sinkd/pkg/ddl"
	"github.com/sinkd/sinkd/pkg/schema"
)

// A note is what sinkd keeps in a column's comment, after notePrefix.
type note struct {
	Role    schema.Role `json:"role,omitempty"`
	Aliases []string    `json:"aliases,omitempty"`
	// RenamedTo is the name that sinkd last gave a column which had another.
	RenamedTo string `json:"renamed_to,omitempty"`
}

const notePrefix = "sinkd:"

// commentFor leaves a comment alone that somebody else wrote.
func commentFor(change ddl.Change, existing string) string {
	n := note{Role: change.To.Role, Aliases: change.To.Aliases}
	if change.Kind == ddl.Rename {
		n.RenamedTo = change.To.Name
	}

	isEmpty := n.Role == "" && len(n.Aliases) == 0 && n.RenamedTo == ""
	if change.Kind == ddl.Widen || isEmpty || existing != "" && !strings.HasPrefix(existing, notePrefix) {
		return existing
	}

	text, _ := json.Marshal(n) // it holds only text

	return notePrefix + string(text)
}

// readSchema returns a schema's columns. One that another engine has renamed still takes the fields of its former names.
func readSchema(current *ice.Schema, history []*ice.Schema) ([]schema.Field, []pqfile.Field) {
	formerNames := map[int][]string{}
	for _, earlier := range history {
		for _, field := range earlier.Fields() {
			if !slices.Contains(formerNames[field.ID], field.Name) {
				formerNames[field.ID] = append(formerNames[field.ID], field.Name)
			}
		}
	}

	var columns []schema.Field
	var fields []pqfile.Field
	for _, field := range current.Fields() {
		var stored note
		if text, isNote := strings.CutPrefix(field.Doc, notePrefix); isNote {
			_ = json.Unmarshal([]byte(text), &stored) // one that was edited is only a comment
		}

		column := schema.Field{Name: field.Name, Role: stored.Role, Aliases: stored.Aliases}
		for _, name := range formerNames[field.ID] {
			if name != field.Name && field.Name != stored.RenamedTo && column.Role == "" && !slices.Contains(column.Aliases, name) {
				column.Aliases = append(column.Aliases, name)
			}
		}

		t, written, supported := readType(field.Type, field.ID, field.Required)
		column.Type = lake.Storable(t)

		if !supported {
			column.Type, written = schema.Type{Kind: schema.Unsupported, Spelling: field.Type.String(), Nullable: true}, pqfile.Field{}
		}

		columns, fields = append(columns, column), append(fields, written)
	}

	assignPositionRoles(columns)

	return columns, fields
}

// assignPositionRoles goes by name, for the tables that others made.
func assignPositionRoles(columns []schema.Field) {
	for _, role := range lake.PositionRoles {
		named := lake.IndexOf(columns, lake.PortableOwn(schema.Field{Role: role}).Name)
		if named >= 0 && !slices.ContainsFunc(columns, func(c schema.Field) bool { return c.Role == role }) {
			columns[named].Role = role
		}
	}
}

// partsOf returns the parts of a nested type. Only a struct's have names.
func partsOf(t ice.Type) (schema.Kind, []ice.NestedField) {
	switch t := t.(type) {
	case *ice.StructType:
		return schema.Tuple, t.FieldList
	case *ice.ListType:
		return schema.Array, []ice.NestedField{{ID: t.ElementID, Type: t.Element, Required: t.ElementRequired}}
	case *ice.MapType:
		// A key is always there, so it needs no check.
		return schema.Map, []ice.NestedField{{ID: t.KeyID, Type: t.KeyType}, {ID: t.ValueID, Type: t.ValueType, Required: t.ValueRequired}}
	default:
		return schema.Nothing, nil
	}
}

// readType returns false for a type that sinkd cannot write, or that has such a part.
func readType(from ice.Type, id int, required bool) (schema.Type, pqfile.Field, bool) {
	field := pqfile.Field{ID: id, Required: required, WallClock: from.Equals(ice.PrimitiveTypes.Timestamp)}

	kind, parts := partsOf(from)
	if len(parts) == 0 {
		t := readPrimitive(from)
		return t, field, t.Kind != schema.Unsupported
	}

	t := schema.Type{Kind: kind}
	for _, part := range parts {
		partType, partField, supported := readType(part.Type, part.ID, part.Required)
		if !supported {
			return t, field, false
		}

		t.Fields, field.Parts = append(t.Fields, schema.Field{Name: part.Name, Type: partType}), append(field.Parts, partField)
	}

	return t, field, kind != schema.Map || len(t.Fields[0].Type.Fields) == 0
}

func readPrimitive(from ice.Type) schema.Type {
	switch from := from.(type) {
	case ice.BooleanType:
		return schema.Type{Kind: schema.Bool}
	case ice.Int32Type:
		return schema.Type{Kind: schema.Int, Size: 4}
	case ice.Int64Type:
		return schema.Type{Kind: schema.Int, Size: 8}
	case ice.Float32Type:
		return schema.Type{Kind: schema.Float, Size: 4}
	case ice.Float64Type:
		return schema.Type{Kind: schema.Float, Size: 8}
	case ice.DecimalType:
		return schema.Type{Kind: schema.Decimal, Precision: from.Precision(), Scale: from.Scale()}
	case ice.DateType:
		return schema.Type{Kind: schema.Date32}
	case ice.TimestampType, ice.TimestampTzType:
		return schema.Type{Kind: schema.DateTime64, Scale: 6}
	case ice.StringType:
		return schema.Type{Kind: schema.String}
	case ice.BinaryType:
		return schema.Type{Kind: schema.String, Content: schema.Binary}
	case ice.UUIDType:
		return lake.Keep(schema.Type{Kind: schema.UUID})
	case ice.FixedType:
		return lake.Keep(schema.Type{Kind: schema.FixedString, Size: from.Len()})
	default:
		return schema.Type{Kind: schema.Unsupported}
	}
}

// fieldIDs hands out the ids of new fields.
type fieldIDs struct{ last int }

func (ids *fieldIDs) next() int {
	ids.last++
	return ids.last
}

// writeType returns the Iceberg type for a portable one. The parts that old has keep their ids; old may be nil.
func (ids *fieldIDs) writeType(t schema.Type, old ice.Type) ice.Type {
	if len(t.Fields) == 0 {
		if old != nil && readPrimitive(old).String() == bareName(t) {
			return old
		}

		return writePrimitive(t)
	}

	_, oldParts := partsOf(old)

	parts := make([]ice.NestedField, len(t.Fields))
	for i, part := range t.Fields {
		if i < len(oldParts) { // members are only ever added at the end
			parts[i] = oldParts[i]
		} else {
			parts[i] = ice.NestedField{ID: ids.next(), Name: part.Name}
		}

		parts[i].Type = ids.writeType(part.Type, parts[i].Type)
	}

	switch t.Kind {
	case schema.Array:
		return &ice.ListType{ElementID: parts[0].ID, Element: parts[0].Type, ElementRequired: parts[0].Required}
	case schema.Map:
		return &ice.MapType{
			KeyID: parts[0].ID, KeyType: parts[0].Type, ValueID: parts[1].ID, ValueType: parts[1].Type, ValueRequired: parts[1].Required,
		}
	default:
		return &ice.StructType{FieldList: parts}
	}
}

func bareName(t schema.Type) string {
	t.Nullable = false
	return t.String()
}

func writePrimitive(t schema.Type) ice.Type {
	types := &ice.PrimitiveTypes
	switch {
	case t.Kind == schema.Bool:
		return types.Bool
	case t.Kind == schema.Int && t.Size == 4:
		return types.Int32
	case t.Kind == schema.Int:
		return types.Int64
	case t.Kind == schema.Float && t.Size == 4:
		return types.Float32
	case t.Kind == schema.Float:
		return types.Float64
	case t.Kind == schema.Decimal:
		return ice.DecimalTypeOf(t.Precision, t.Scale)
	case t.Kind == schema.Date32:
		return types.Date
	case t.Kind == schema.DateTime64:
		return types.TimestampTz
	case t.Content == schema.Binary:
		return types.Binary
	default:
		return types.String
	}
}
