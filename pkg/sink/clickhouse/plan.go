package clickhouse

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/schema"
	"github.com/sinkd/sinkd/pkg/sink"
	"github.com/sinkd/sinkd/pkg/sink/clickhouse/internal/native"
	"github.com/sinkd/sinkd/pkg/template"
)

// How a column figures in a set of rows.
const (
	unsent byte = iota
	complete
	// partlyAbsent is Absent in some rows, where that calls for more than the type's empty value.
	partlyAbsent
)

// inputPrefix starts the names that columns have on their way through a SELECT.
const inputPrefix = "_sinkd_"

// plan is all that is constant about inserting rows of one shape into one layout.
type plan struct {
	sql     string
	columns []native.Column
	// direct is set if the block goes into the table as it is, and not through a SELECT.
	direct bool

	// inputs is the block under the names that SQL refers to, and structure declares it.
	inputs    []native.Column
	structure string
	// values has the SQL, over the inputs, of each column that is sent.
	values map[string]string
}

// maxPlans bounds a layout's memo. Shapes are few in practice.
const maxPlans = 32

// plan returns the INSERT for rows that were built for the given columns, all of which the layout has.
func (l *layout) plan(built *schema.Schema, rows []batch.Rows, headerChecked bool) (*plan, error) {
	shape := string(shapeOf(built.Fields(), rows))
	for i, f := range built.Fields() {
		if shape[i] == unsent {
			continue
		}

		if err := l.holds(f); err != nil {
			return nil, err
		}

		if !writable(f.Type) {
			return nil, &sink.BlockedError{
				Reason: "unsupported_type", Remedy: "change its type, or list the field in schema.exclude",
				Err: fmt.Errorf("column %s of %s is %s, which sinkd cannot write", f.Name, l.name, f.Type),
			}
		}
	}

	return l.plans.Get(template.NewKey(nil, built, shape), func() *plan { return l.newPlan(built.Fields(), shape, headerChecked) }), nil
}

func shapeOf(fields []schema.Field, rows []batch.Rows) []byte {
	shape := make([]byte, len(fields))
	for i := range fields {
		f := &fields[i]
		given, absent := presence(rows, i, f.Default != "" || nestedGroup(*f) != "")
		switch {
		case !given || f.Computed():
		case absent:
			shape[i] = partlyAbsent
		default:
			shape[i] = complete
		}
	}

	if slices.Max(shape) == unsent {
		// A block needs a column to have rows.
		shape[max(0, slices.IndexFunc(fields, func(f schema.Field) bool { return !f.Computed() && writable(f.Type) }))] = partlyAbsent
	}

	return shape
}

// presence reports whether any of the rows gives a column a value and, if gaps matter, whether any does not.
func presence(rows []batch.Rows, column int, gapsMatter bool) (given, absent bool) {
	for _, r := range rows {
		switch c := &r.Batch.Columns[column]; {
		case c.Len == 0:
			absent = true
		case len(c.Marks) == 0:
			given = true
		default:
			marks := c.Marks[r.From:r.To]
			given = given || slices.ContainsFunc(marks, func(m batch.Mark) bool { return m != batch.Absent })
			absent = absent || gapsMatter && slices.Contains(marks, batch.Absent)
		}

		if given && (absent || !gapsMatter) {
			break
		}
	}

	return given, absent && gapsMatter
}

func containsKind(t schema.Type, kind schema.Kind) bool {
	return t.Kind == kind || slices.ContainsFunc(t.Fields, func(f schema.Field) bool { return containsKind(f.Type, kind) })
}

func writable(t schema.Type) bool { return !containsKind(t, schema.Unsupported) }

func inputName(kind string, column int) string { return inputPrefix + kind + strconv.Itoa(column) }

func (l *layout) newPlan(fields []schema.Field, shape string, headerChecked bool) *plan {
	p := &plan{direct: true, values: map[string]string{}}
	var names, evaluated []string
	for i := range fields {
		f := &fields[i]

		if shape[i] == unsent {
			continue
		}

		declared := l.declared[l.index[f.Name]]
		column := native.Column{Name: f.Name, Declared: declared, Source: i, Type: &f.Type}

		value := inputName("v", i)
		if shape[i] == partlyAbsent {
			var expression string
			column.Fill, expression = defaultOf(fields, shape, i)
			if expression != "" {
				p.inputs = append(p.inputs, native.Column{Name: inputName("h", i), Declared: "UInt8", Source: i})
				value = fmt.Sprintf("if(%s, %s, %s)", inputName("h", i), value, cast(expression, declared))
				evaluated = append(evaluated, expression)
			}
		}

		// With no header to compare, the server would take a renumbered Enum for the same type.
		p.direct = p.direct && len(evaluated) == 0 && (headerChecked || !containsKind(f.Type, schema.Enum))
		p.columns, names, p.values[f.Name] = append(p.columns, column), append(names, f.Name), value
		column.Name = inputName("v", i)
		p.inputs = append(p.inputs, column)
	}

	declarations := make([]string, len(p.inputs))
	for i, input := range p.inputs {
		declarations[i] = input.Name + " " + input.Declared
	}

	p.structure = commas(declarations)

	if p.direct {
		p.sql = fmt.Sprintf("INSERT INTO %s (%s) FORMAT Native", l.name.sql(), nameList(names))
	} else {
		p.sql, p.columns = l.insertSelect(p, names, evaluated), p.inputs
	}

	return p
}

// insertSelect has the server work out defaults for some rows, which the Native format cannot ask for.
func (l *layout) insertSelect(p *plan, sent, evaluated []string) string {
	inserted, needed := slices.Clone(sent), slices.Clone(sent)
	for _, f := range l.dependencies(evaluated...) {
		if _, isSent := p.values[f.Name]; isSent {
			continue
		}

		needed = append(needed, f.Name)

		if !f.Computed() && f.Default != "" {
			// Left to the table, a default such as rand() would be worked out a second time.
			inserted = append(inserted, f.Name)
		}
	}

	from := fmt.Sprintf("(SELECT * FROM input(%s) WHERE NOT %s)", schema.QuoteText(p.structure), l.typeGuard(inserted))

	return fmt.Sprintf("INSERT INTO %s (%s) SELECT %[2]s FROM (%s) FORMAT Native",
		l.name.sql(), nameList(inserted), l.selectColumns(needed, p.values, from))
}

// typeGuard fails a statement if a column has changed its type, which INSERT SELECT would cast to.
func (l *layout) typeGuard(names []string) string {
	pairs := make([]string, len(names))
	for i, name := range names {
		pairs[i] = textList([]string{name, l.declared[l.index[name]]})
	}

	return fmt.Sprintf("throwIf((SELECT countIf(has([%s], (name, type))) FROM system.columns WHERE %s) != %d, 'the table has changed')",
		commas(pairs), l.name.filter("table"), len(names))
}

// selectColumns gives each named column its value, or else its default. Defaults find other columns by their aliases.
func (l *layout) selectColumns(names []string, values map[string]string, from string) string {
	list := make([]string, len(names))
	for i, name := range names {
		value, given := values[name]
		declared := l.declared[l.index[name]]
		switch f, _ := l.field(name); {
		case given:
		case f.Default != "":
			value = cast(f.Default, declared)
		default:
			value = "defaultValueOfTypeName(" + schema.QuoteText(declared) + ")"
		}

		list[i] = value + " AS " + schema.QuoteName(name)
	}

	return "SELECT " + commas(list) + " FROM " + from
}
