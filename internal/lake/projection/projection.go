package projection

import (
	"slices"

	"github.com/sinkd/sinkd/internal/decode/bind"
	"github.com/sinkd/sinkd/internal/lake"
	"github.com/sinkd/sinkd/internal/lake/pqread"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/ddl"
	"github.com/sinkd/sinkd/pkg/schema"
)

// A projection is the compiled mapping from files of one schema to one table as it was described.
type projection struct {
	*bind.Row
	target  *bind.Target
	walker  *pqread.Walker
	folders []folderField
	// own has, by name, the appenders of the fields that sinkd's columns hold.
	own map[string]batch.Appender
	// positioned is set if the table's position columns get what Kafka said of each row.
	positioned bool
	// mirror is nil unless the files are change data, and the table keeps each key's latest row.
	mirror *mirror

	// changes must be made to the table before any more rows are read.
	changes []ddl.Change
	plan    *bind.Plan
}

func compile(source Source, target *bind.Target, onIgnore func(path, why string)) (*projection, error) {
	walker, err := pqread.NewWalker(source.File)
	if err != nil {
		return nil, err
	}

	fields := walker.Fields()
	p := &projection{
		Row: target.NewRow(onIgnore), target: target, walker: walker,
		folders: source.folderFields(fields), own: map[string]batch.Appender{},
	}

	if target.Exists {
		if err := p.bindMirror(fields); err != nil {
			return nil, err
		}

		p.bindOwn(fields, onIgnore)

		if walker.WrittenBySinkd() {
			// Such a folder only repeats a part of some column, and live rows would not fill a column for it.
			p.folders = slices.DeleteFunc(p.folders, func(f folderField) bool {
				return !p.hasColumn(string(f.binder.Name))
			})
		}
	}

	walker.Pick(func(i int) bool {
		member, _, _ := p.Member([]byte(fields[i].Name))
		return member != batch.Discard
	})

	// Planning is most of the cost, and the declared types matter only to columns that are yet to be made.
	if err := p.replan(); err == nil && len(newColumns(p.plan, fields)) == 0 {
		return p, nil
	}

	declared := target.Plan(p.record(fields))
	if declared.Refusal != nil {
		return nil, declared.Refusal
	}

	if changes := newColumns(declared, fields); len(changes) > 0 {
		p.changes = changes
		return p, nil
	}

	return p, p.plan.Refusal
}

// newColumns returns a plan's changes but for widening, and for columns of sinkd's that the fields would not fill.
func newColumns(plan *bind.Plan, fields []schema.Field) []ddl.Change {
	return slices.DeleteFunc(slices.Clone(plan.Changes), func(c ddl.Change) bool {
		fills := func(f schema.Field) bool { return f.Name == c.To.Name && f.Role == c.To.Role }
		isUnfilled := c.Kind == ddl.Add && c.To.Role != "" && !slices.ContainsFunc(fields, fills)

		return isUnfilled || c.Kind == ddl.Widen
	})
}

// replan asks for the widening that the files' types and the nulls read so far call for.
// Most writers declare every column optional, which is no reason to alter a table.
func (p *projection) replan() error {
	p.plan = p.target.Plan(p.record(p.walker.FieldsSeen()))
	p.changes = slices.DeleteFunc(slices.Clone(p.plan.Changes), func(c ddl.Change) bool { return c.Kind != ddl.Widen })

	return p.plan.Refusal
}

// mirrors reports whether the table keeps change data, whose deletes have nulls that the source never had.
func (p *projection) mirrors() bool {
	return p.mirror != nil || p.target.WithRole(schema.RoleVersion) >= 0
}

// record returns the schema that the table must be able to hold.
func (p *projection) record(fields []schema.Field) *schema.Schema {
	fields = slices.DeleteFunc(slices.Clone(fields), func(f schema.Field) bool { return p.own[f.Name] != nil })
	for i := range fields {
		f := &fields[i]

		// What files are partitioned by is no order for a table, and may be null.
		f.Key = false

		if slices.Contains(lake.PositionRoles, f.Role) {
			f.Type.Nullable, f.Type.LowCardinality = false, f.Role == schema.RoleTopic
		}
	}

	for _, folder := range p.folders {
		name := string(folder.binder.Name)
		fields = append(fields, schema.Field{Name: name, Type: schema.Type{Kind: schema.String, Nullable: !p.hasColumn(name)}})
	}

	return schema.New("", fields)
}

func (p *projection) hasColumn(name string) bool {
	return schema.Find(p.target.Columns.Fields(), name) >= 0
}

// bindOwn joins sinkd's columns by role, whatever each side has named them, and by name where one side has no roles.
func (p *projection) bindOwn(fields []schema.Field, onIgnore func(path, why string)) {
	columns := p.target.Columns.Fields()
	for _, field := range fields {
		if member, _, _ := p.Row.Member([]byte(field.Name)); member == batch.Discard || p.own[field.Name] != nil {
			continue
		}

		named := slices.IndexFunc(columns, func(c schema.Field) bool { return c.Name == field.Name && !c.Computed() })
		if field.Role == "" {
			if named >= 0 && columns[named].Role != "" && !hasRole(fields, columns[named].Role) {
				p.own[field.Name] = p.Builder.Column(named)
			}

			continue
		}

		i := p.target.WithRole(field.Role)
		if i < 0 && named >= 0 && columns[named].Role == "" {
			i = named
		}

		// In somebody else's table, a record's own field keeps the column of its name.
		shadowed := i >= 0 && i != named && !p.target.Managed && schema.Find(fields, columns[i].Name) >= 0
		switch {
		case i >= 0 && !shadowed && !columns[i].Computed():
			p.own[field.Name] = p.Builder.Column(i)
			p.positioned = p.positioned || field.Role == schema.RoleOffset
		case slices.Contains(lake.PositionRoles, field.Role):
			p.own[field.Name] = batch.Discard
		case p.mirrors():
			p.own[field.Name] = batch.Discard
			onIgnore(field.Name, "the table keeps change data, and has no such column")
		}
	}
}

// Member implements batch.Appender.
func (p *projection) Member(name []byte) (batch.Appender, bool, error) {
	if own := p.own[string(name)]; own != nil {
		return own, true, nil
	}

	return p.Row.Member(name)
}
