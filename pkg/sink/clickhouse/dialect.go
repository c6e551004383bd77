package clickhouse

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/sinkd/sinkd/pkg/ddl"
	"github.com/sinkd/sinkd/pkg/schema"
)

func (t *table) Storable(typ schema.Type) schema.Type {
	typ = storable(typ, false)
	server := t.sink.lastServer.Load()
	setRange(&typ, server != nil && server.fullRange())

	return typ
}

// storable returns a copy that shares no fields with t. A member of a tuple that may be null may be null itself.
func storable(t schema.Type, inNullTuple bool) schema.Type {
	t.Nullable, t.Content = t.Nullable || inNullTuple, schema.AnyBytes
	if t.Spelling != "" && (len(t.Fields) > 0 || t.Kind == schema.Dynamic) {
		// The geo types have no null, and Variant and Dynamic have their own.
		t.Nullable, t.Fields = false, cloneFields(t.Fields)
		return t
	}

	switch t.Kind {
	case schema.Nothing:
		return schema.Type{Kind: schema.String, Nullable: true}
	case schema.Array, schema.Map, schema.Tuple:
		if len(t.Fields) == 0 {
			// Text holds the empty object, and whatever members later ones have.
			return schema.Type{Kind: schema.String, Nullable: t.Nullable}
		}

		nested := schema.Type{Kind: t.Kind}
		for _, f := range t.Fields {
			part := schema.Field{Type: storable(f.Type, t.Kind == schema.Tuple && t.Nullable)}
			if t.Kind == schema.Tuple {
				part.Name = f.Name
			}

			nested.Fields = append(nested.Fields, part)
		}

		if t.Kind == schema.Map {
			nested.Fields[0].Type.Nullable = false
		}

		return nested
	case schema.Enum:
		if len(t.Labels) == 0 {
			return schema.Type{Kind: schema.String, Nullable: t.Nullable}
		}

		t.LowCardinality = false
	case schema.Decimal, schema.DateTime64, schema.JSON:
		t.LowCardinality = false
	default:
	}

	return t
}

func cloneFields(fields []schema.Field) []schema.Field {
	fields = slices.Clone(fields)
	for i := range fields {
		fields[i].Type.Fields = cloneFields(fields[i].Type.Fields)
	}

	return fields
}

// reservedNames are the virtual columns that a MergeTree table stores.
var reservedNames = []string{"_row_exists", "_block_number", "_block_offset"}

const otherName = "give it another name in schema.fields, or list it in schema.exclude"

func (t *table) Allows(change ddl.Change) error {
	to := change.To
	switch {
	case change.Kind == ddl.Drop:
		return nil
	case change.Kind == ddl.Widen && anyCast(change.From.Type, to.Type, wideToDecimal):
		return fmt.Errorf("ClickHouse cannot turn %s into %s; copy the field to a new name with transform.set, "+
			"give that the new type in schema.columns, and list the old name in schema.exclude", change.From.Type, to.Type)
	case change.Kind != ddl.Add && change.Kind != ddl.Rename:
	case to.Name == "":
		return errors.New("a ClickHouse column cannot have an empty name; " + otherName)
	case strings.ContainsRune(to.Name, 0):
		return fmt.Errorf("a ClickHouse column cannot have the name %q; %s", to.Name, otherName)
	case slices.Contains(reservedNames, to.Name) || strings.HasPrefix(to.Name, inputPrefix):
		return fmt.Errorf("the column name %s is reserved; %s", to.Name, otherName)
	case nestedGroup(to) != "":
		return fmt.Errorf("ClickHouse takes an array named %s for a part of a Nested column, whose arrays must be of one length; %s",
			to.Name, otherName)
	}

	if path := repeatedPath(to.Name, to.Type, map[string]bool{}); path != "" {
		return fmt.Errorf("ClickHouse cannot store two members that are both called %s; make %s a String in schema.columns", path, to.Name)
	}

	return allowsMembers(to.Name, to.Type)
}

// repeatedPath finds a member a.b beside a member b of a. An ALTER accepts them, and no part written after it can be read.
func repeatedPath(path string, t schema.Type, seen map[string]bool) string {
	for t.Kind == schema.Array {
		t = t.Fields[0].Type
	}

	if t.Kind != schema.Tuple {
		if seen[path] {
			return path
		}

		seen[path] = true

		return ""
	}

	for i, member := range t.Fields {
		name := cmp.Or(member.Name, strconv.Itoa(i+1))
		if repeated := repeatedPath(path+"."+name, member.Type, seen); repeated != "" {
			return repeated
		}
	}

	return ""
}

func allowsMembers(path string, t schema.Type) error {
	named := t.Kind == schema.Tuple && slices.ContainsFunc(t.Fields, func(f schema.Field) bool { return f.Name != "" })
	for _, f := range t.Fields {
		if named && (f.Name == "" || f.Name == "null" || strings.ContainsRune(f.Name, 0)) {
			return fmt.Errorf("a ClickHouse Tuple cannot have a member named %q; make %s a String or JSON in schema.columns", f.Name, path)
		}

		if err := allowsMembers(path, f.Type); err != nil {
			return err
		}
	}

	return nil
}

// nestedGroup returns the name of the flattened Nested column that the server takes a column for a part of.
func nestedGroup(f schema.Field) string {
	if group, member, _ := strings.Cut(f.Name, "."); member != "" && f.Type.Kind == schema.Array {
		return group
	}

	return ""
}
