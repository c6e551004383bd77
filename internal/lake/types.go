// Package lake holds what the Parquet and Iceberg sinks share: the types and names that files can have, and the stored formats of a folder.
package lake

import (
	"slices"

	"github.com/sinkd/sinkd/pkg/schema"
)

// PositionRoles are those of the columns that say where in Kafka a row was.
var PositionRoles = []schema.Role{schema.RoleTopic, schema.RolePartition, schema.RoleOffset, schema.RoleTimestamp}

// Storable returns the type that a column made as t has in a Parquet table.
func Storable(t schema.Type) schema.Type {
	switch t.Kind {
	case schema.Nothing, schema.Unsupported, schema.Variant, schema.Dynamic, schema.Clock:
		t = schema.Type{Kind: schema.String}
	case schema.Tuple:
		if len(t.Fields) == 0 { // Parquet has no empty groups
			t = schema.Type{Kind: schema.JSON}
		}
	case schema.Float:
		t.Size = max(t.Size, 4)
	case schema.DateTime64:
		if t.Scale > 6 { // stored as nanoseconds, whose range is the narrowest
			t.Scale = 9
		}
	default:
	}

	t.Nullable, t.LowCardinality, t.Spelling = true, false, ""
	t.FullRange = t.Kind == schema.Date32 || t.Kind == schema.DateTime64

	if t.Kind != schema.String {
		t.Content = schema.AnyBytes
	} else if t.Content != schema.Binary {
		t.Content = schema.UTF8
	}

	t.Fields = slices.Clone(t.Fields)
	for i, part := range t.Fields {
		t.Fields[i] = StorableField(part)
	}

	if t.Kind == schema.Map {
		t.Fields[0].Type.Nullable = false
	}

	return t
}

// StorableField returns f as a Parquet table has it. Files have no defaults: what is absent is null.
func StorableField(f schema.Field) schema.Field {
	return schema.Field{Name: f.Name, Type: Storable(f.Type), Aliases: f.Aliases, Role: f.Role, Key: f.Key}
}

// StoredAsText reports whether files hold values of t as AppendText spells them. Parquet has no
// type for addresses, and none for integers above 64 bits that every reader gives back exactly.
func StoredAsText(t schema.Type) bool {
	switch t.Kind {
	case schema.Int, schema.UInt:
		return t.Size > 8
	case schema.Enum, schema.IPv4, schema.IPv6:
		return true
	default:
		return false
	}
}

// StoredScale returns the scale at which files hold times of t. Parquet has only milliseconds, microseconds and nanoseconds.
func StoredScale(t schema.Type) int { return max((t.Scale+2)/3*3, 3) }
