package bind

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/sinkd/sinkd/internal/decode/infer"
	"github.com/sinkd/sinkd/internal/lake"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/ddl"
	"github.com/sinkd/sinkd/pkg/schema"
)

// Plan is the verdict on one record schema for one target. It is immutable.
type Plan struct {
	// Changes must be made before any record of the schema is bound.
	Changes []ddl.Change
	// Refusal, if not nil, makes every record of the schema bad.
	Refusal error
	// onDemand are the changes that wait until a value does not fit.
	onDemand []ddl.Change
	target   *Target
}

// Plan compares a record schema, or nil for bare JSON, with the table.
func (t *Target) Plan(record *schema.Schema) *Plan {
	p := &Plan{target: t}
	if record == nil || !t.Evolves() {
		if t.Exists {
			p.Changes = t.ownColumns(t.columns)
		}

		return p
	}

	p.Changes, p.Refusal = t.changesFor(record.Fields(), func(column schema.Field) ddl.Growth {
		switch {
		case column.Key:
			return 0
		case t.Managed:
			return ddl.AnyGrowth
		default:
			// Somebody chose this type, and may know that the values fit it.
			return ddl.AnyGrowth &^ ddl.Range
		}
	})

	p.onDemand = t.diff(t.columns, t.wanted(record.Fields(), ""), always(ddl.AnyGrowth))

	return p
}

func always(growth ddl.Growth) func(schema.Field) ddl.Growth {
	return func(schema.Field) ddl.Growth { return growth }
}

// Mend returns the change, if any, that lets a column take the value that it refused.
func (p *Plan) Mend(refused *batch.ValueError) []ddl.Change {
	return p.target.mend(p.onDemand, refused)
}

func (t *Target) mend(changes []ddl.Change, refused *batch.ValueError) []ddl.Change {
	for _, change := range changes {
		name := change.From.Name

		// A Retype waits for an operator, which a value that can overflow is no reason to do.
		if (change.Kind == ddl.Widen || change.Kind == ddl.Retype && !t.Overflows()) &&
			(refused.Column == name || strings.HasPrefix(refused.Column, name+".")) && t.dialect.Allows(change) == nil {
			return []ddl.Change{change}
		}
	}

	return nil
}

// Extend returns the columns and members that inferred values need, or why they cannot have them.
func (t *Target) Extend(values *infer.Value) ([]ddl.Change, error) {
	return t.changesFor(values.Fields(), always(ddl.Members))
}

// Mend returns the change, if any, that lets a column take an inferred number
// that it refused. Only types that sinkd chose are widened on a value's word.
func (t *Target) Mend(values *infer.Value, refused *batch.ValueError) []ddl.Change {
	if !t.Managed {
		return nil
	}

	changes := t.diff(t.columns, t.wanted(values.ExactFields(), ""), func(column schema.Field) ddl.Growth {
		if column.Key || column.Type.Kind == schema.Bool {
			return 0
		}

		return ddl.Range
	})

	return t.mend(slices.DeleteFunc(changes, isRetype), refused)
}

func isRetype(change ddl.Change) bool { return change.Kind == ddl.Retype }

func (t *Target) diff(columns, wanted []schema.Field, growth func(schema.Field) ddl.Growth) []ddl.Change {
	growth = t.keepRanges(columns, wanted, growth)

	return slices.DeleteFunc(ddl.Diff(columns, wanted, func(column schema.Field) ddl.Growth {
		if _, pinned := t.mapping.pinned[column.Name]; pinned && !t.Managed || column.Role != "" {
			return 0
		}

		return growth(column)
	}, t.dialect), t.leavesPin)
}

// leavesPin reports whether a change would give a column in schema.columns any type but the one set there.
func (t *Target) leavesPin(change ddl.Change) bool {
	column, pinned := t.mapping.pinned[change.From.Name]
	if !pinned || change.Kind != ddl.Widen {
		return pinned && change.Kind == ddl.Retype
	}

	pin := column.Type
	pin.Nullable = pin.Nullable || change.From.Type.Nullable

	return change.To.Type.String() != t.dialect.Storable(pin).String()
}

func (t *Target) changesFor(fields []schema.Field, growth func(schema.Field) ddl.Growth) ([]ddl.Change, error) {
	wanted := t.wanted(fields, "")
	changes := t.makeWay(wanted)
	changes = append(changes, slices.DeleteFunc(t.diff(ddl.Apply(t.columns, changes), wanted, growth), isRetype)...)

	changes = append(changes, t.defaultedColumns(changes)...)

	if t.Overflows() {
		changes = t.admit(changes)
		return append(changes, t.ownColumns(ddl.Apply(t.columns, changes))...), nil
	}

	after := ddl.Apply(t.columns, changes)

	changes = append(changes, t.ownColumns(after)...)
	if countLeaves(ddl.Apply(t.columns, changes)) > t.mapping.maxColumns && countLeaves(after) > countLeaves(t.columns) {
		return nil, t.tooManyColumns(changes[0].To.Name)
	}

	for _, change := range changes {
		if err := t.dialect.Allows(change); err != nil {
			return nil, &batch.ValueError{Column: change.To.Name, Reason: err.Error()}
		}
	}

	if err := t.checkNames(changes); err != nil {
		return nil, err
	}

	return changes, nil
}

// defaultedColumns adds to a new table those in schema.columns with a DEFAULT, which need no record to fill them.
func (t *Target) defaultedColumns(earlier []ddl.Change) (changes []ddl.Change) {
	if t.Exists {
		return nil
	}

	taken := slices.Concat(ddl.Apply(nil, earlier), t.mapping.Required)
	for _, name := range slices.Sorted(maps.Keys(t.mapping.pinned)) {
		column := t.mapping.pinned[name]
		if column.Default != "" && !strings.Contains(name, ".") && schema.Find(taken, name) < 0 {
			column.Name, column.Type = name, t.dialect.Storable(column.Type)
			changes = append(changes, ddl.Change{Kind: ddl.Add, To: column})
		}
	}

	return changes
}

// countLeaves counts each member of a Tuple, as each is stored as a column.
func countLeaves(fields []schema.Field) int {
	count := 0
	for _, field := range fields {
		count += max(countLeaves(field.Type.Fields), 1)
	}

	return count
}

// makeWay renames those of sinkd's columns whose names a record wants.
func (t *Target) makeWay(wanted []schema.Field) []ddl.Change {
	var changes []ddl.Change
	for _, column := range t.columns {
		if t.givesWay(column) && hasName(wanted, column.Name) {
			renamed := column
			renamed.Name = freeName(column.Name, slices.Concat(t.columns, wanted))
			changes = append(changes, ddl.Change{Kind: ddl.Rename, From: column, To: renamed})
		}
	}

	return changes
}

// LackingColumns returns the names of those of sinkd's columns that the next record would add to a table that exists.
func (t *Target) LackingColumns() (names []string) {
	for _, change := range t.dueColumns(t.columns) {
		names = append(names, change.To.Name)
	}

	return names
}

// ownColumns adds those of sinkd's columns that are due, if the mapping allows it.
func (t *Target) ownColumns(columns []schema.Field) []ddl.Change {
	if t.Exists && t.mapping.addsNoOwnColumns {
		return nil
	}

	return t.dueColumns(columns)
}

func (t *Target) dueColumns(columns []schema.Field) []ddl.Change {
	due := t.mapping.Required
	if !t.Exists {
		due = slices.Concat(due, t.mapping.Positions)
	}

	if !t.Exists || t.Managed {
		due = slices.Concat(due, t.mapping.numbering)
	}

	var changes []ddl.Change
	for _, own := range due {
		if t.Portable {
			own = lake.PortableOwn(own)
		}

		if t.WithRole(own.Role) < 0 {
			own.Name, own.Type = freeName(own.Name, columns), t.dialect.Storable(own.Type)
			own.Codec = cmp.Or(own.Codec, t.mapping.pinned[own.Name].Codec)
			changes = append(changes, ddl.Change{Kind: ddl.Add, To: own})
		}
	}

	return changes
}

func hasName(fields []schema.Field, name string) bool { return lake.IndexOf(fields, name) >= 0 }

func freeName(name string, taken []schema.Field) string {
	for hasName(taken, name) {
		name = "_" + name
	}

	return name
}

// wanted returns the columns that the fields under a path would fill. It mirrors Row.bind.
func (t *Target) wanted(fields []schema.Field, under string) []schema.Field {
	var columns []schema.Field
	for _, field := range fields {
		path := join(under, field.Name)
		rule := t.mapping.rule(path)
		if rule.excluded || t.Overflows() && path == t.mapping.overflow {
			continue
		}

		i, dotted := t.column(path), len(t.under(path)) > 0
		switch {
		case len(rule.columns) > 0 && i < 0 || t.claimed(path):
			t.shape(&field, path, &columns)
		case i < 0 && dotted && field.Type.Kind == schema.Tuple:
			columns = append(columns, t.wanted(inherit(field), path)...)
		case i < 0 && dotted && field.Type.Kind == schema.Array && field.Type.Fields[0].Type.Kind == schema.Tuple:
			for _, member := range t.wanted(field.Type.Fields[0].Type.Fields, path) {
				if member.Type.Kind != schema.Nothing {
					columns = append(columns, schema.Field{Name: member.Name, Type: schema.ArrayOf(member.Type)})
				}
			}
		default:
			t.shape(&field, path, &columns)

			field.Name = path
			if later := t.mapping.laterNames(path); i >= 0 && slices.Contains(later, t.columns[i].Name) {
				field.Name = t.columns[i].Name
			} else if i < 0 && len(later) > 0 {
				field.Name = later[0]
			}

			field.Aliases = slices.Concat(field.Aliases, t.mapping.earlierNames(field.Name))

			if i < 0 {
				field = t.orAsText(field)
			}

			if !hasName(columns, field.Name) {
				columns = append(columns, field)
			}
		}
	}

	return columns
}

// orAsText makes a list with a dotted name a column of JSON text, if the destination would take it for a part of a Nested column.
func (t *Target) orAsText(field schema.Field) schema.Field {
	_, pinned := t.mapping.pinned[field.Name]
	if field.Type.Kind != schema.Array || !strings.Contains(field.Name, ".") || pinned || t.Overflows() {
		return field
	}

	if t.dialect.Allows(ddl.Change{Kind: ddl.Add, To: field}) == nil {
		return field
	}

	return schema.Field{Name: field.Name, Aliases: field.Aliases, Type: schema.Type{Kind: schema.String, Nullable: true}}
}

// inherit returns a struct's members, which are null wherever it is.
func inherit(parent schema.Field) []schema.Field {
	members := slices.Clone(parent.Type.Fields)
	for i := range members {
		members[i].Type.Nullable = members[i].Type.Nullable || parent.Type.Nullable
	}

	return members
}

// shape gives a field its configured type, and takes out the members that are
// excluded, have no type yet, or go to other columns, which it adds to moved.
func (t *Target) shape(field *schema.Field, path string, moved *[]schema.Field) {
	switch field.Type.Kind {
	case schema.Array:
		element := field.Type.Fields[0]
		t.shapeMembers(&element, path, moved)
		field.Type.Fields = []schema.Field{element}
	default:
		t.shapeMembers(field, path, moved)
	}

	for _, column := range t.mapping.rule(path).columns {
		*moved = append(*moved, t.mapping.pin(schema.Field{Name: column, Type: field.Type}, column))
	}

	*field = t.mapping.pin(*field, path)
}

func (t *Target) shapeMembers(field *schema.Field, path string, moved *[]schema.Field) {
	if field.Type.Kind == schema.Array {
		field.Type.Fields = slices.Clone(field.Type.Fields)
		t.shapeMembers(&field.Type.Fields[0], path, moved)
	}

	if field.Type.Kind != schema.Tuple {
		return
	}

	var kept []schema.Field
	for i, member := range inherit(*field) {
		inner := join(path, member.Name)
		rule := t.mapping.rule(inner)

		// A member with no name would pass for one that goes by position.
		if rule.excluded || member.Name == "" && t.Overflows() {
			continue
		}

		t.shape(&member, inner, moved)

		if len(rule.columns) == 0 && member.Type.Kind != schema.Nothing {
			if _, pinned := t.mapping.pinned[inner]; !pinned {
				member.Type.Nullable = field.Type.Fields[i].Type.Nullable
			}

			kept = append(kept, member)
		}
	}

	field.Type.Fields = kept

	if len(kept) == 0 {
		field.Type.Kind = schema.Nothing
	}
}
