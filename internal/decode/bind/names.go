package bind

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/ddl"
	"github.com/sinkd/sinkd/pkg/schema"
)

// checkNames refuses changes whose names the table cannot have, for a pipeline with no overflow.
func (t *Target) checkNames(changes []ddl.Change) error {
	after, confusesDots := ddl.Apply(t.columns, changes), t.confusesDots()

	for _, change := range changes {
		column := change.To
		if name := badName(column, hasSurrogate); name != "" {
			return &batch.ValueError{
				Column: strings.ToValidUTF8(column.Name, "\ufffd"),
				Reason: fmt.Sprintf("the name %q holds half of a surrogate pair, which no column's name can", name),
			}
		}

		isHidden := change.Kind == ddl.Add && t.Exists && hasDottedColumn(column.Name, t.columns)
		if confusesDots && (isHidden || collides(column, after, isMapPart)) {
			return &batch.ValueError{Column: column.Name, Reason: "the table cannot have both a column with a dotted name, such as a.b, " +
				"and this part of a column a; give one of the two fields another name in schema.fields, or list it in schema.exclude"}
		}
	}

	return t.checkPortableNames(t.columns, changes...)
}

// confusesDots reports whether the destination takes the name a.b for the member b of a, as ClickHouse does.
func (t *Target) confusesDots() bool {
	leaf := schema.Type{Kind: schema.String}
	inner := schema.Type{Kind: schema.Tuple, Fields: []schema.Field{{Name: "b", Type: leaf}}}
	both := schema.Type{Kind: schema.Tuple, Fields: []schema.Field{{Name: "a", Type: inner}, {Name: "a.b", Type: leaf}}}

	return t.dialect.Allows(ddl.Change{Kind: ddl.Add, To: schema.Field{Name: "both", Type: t.dialect.Storable(both)}}) != nil
}

// badName returns the first name in a field, or among its members, that isBad picks.
func badName(field schema.Field, isBad func(name string) bool) string {
	if isBad(field.Name) {
		return field.Name
	}

	for _, member := range field.Type.Fields {
		if name := badName(member, isBad); name != "" {
			return name
		}
	}

	return ""
}

func isNotUTF8(name string) bool { return !utf8.ValidString(name) }

// hasSurrogate reports whether a name has the bytes that the JSON reader gives half a surrogate pair.
func hasSurrogate(name string) bool {
	for i := 1; i < len(name); i++ {
		if name[i-1] == 0xed && name[i]&0xe0 == 0xa0 {
			return true
		}
	}

	return false
}

// isTaken reports whether no column can be added under a name.
func (t *Target) isTaken(name string, columns []schema.Field) bool {
	return hasName(columns, name) || t.Exists && hasDottedColumn(name, columns)
}

// hasDottedColumn matters because ClickHouse adds no a to a table that has a.b, and does not say so.
func hasDottedColumn(name string, columns []schema.Field) bool {
	return slices.ContainsFunc(columns, func(column schema.Field) bool { return strings.HasPrefix(column.Name, name+".") })
}

// builtInPart reports whether a suffix names a part that every column of a kind has.
type builtInPart func(kind schema.Kind, suffix string) bool

// collides reports whether a column named a.b and a part b of a column a would meet.
func collides(column schema.Field, others []schema.Field, isBuiltIn builtInPart) bool {
	return slices.ContainsFunc(others, func(other schema.Field) bool {
		return hasPart(column, other.Name, isBuiltIn) || hasPart(other, column.Name, isBuiltIn)
	})
}

// hasPart reports whether a dotted name leads into a field.
func hasPart(field schema.Field, name string, isBuiltIn builtInPart) bool {
	rest, ok := strings.CutPrefix(name, field.Name)
	if !ok || !strings.HasPrefix(rest, ".") {
		return false
	}

	t := field.Type
	for t.Kind == schema.Array {
		t = t.Fields[0].Type
	}

	return isBuiltIn(field.Type.Kind, rest) || isBuiltIn(t.Kind, rest) || slices.ContainsFunc(t.Fields, func(member schema.Field) bool {
		return member.Name == rest[1:] || hasPart(member, rest[1:], isBuiltIn)
	})
}

// isMapPart picks the parts beside which no ClickHouse server stores a column of the same name.
func isMapPart(kind schema.Kind, suffix string) bool {
	return kind == schema.Map && (suffix == ".keys" || suffix == ".values")
}

// isSubcolumn also picks those that only some servers or queries confuse with such a column.
func isSubcolumn(kind schema.Kind, suffix string) bool {
	switch strings.TrimRight(suffix, "0123456789") {
	case ".null":
		return true
	case ".size":
		return kind == schema.Array || kind == schema.Map || kind == schema.String
	default:
		return isMapPart(kind, suffix)
	}
}
