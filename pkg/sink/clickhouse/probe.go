package clickhouse

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/sinkd/sinkd/internal/destination/rowset"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/schema"
	"github.com/sinkd/sinkd/pkg/sink/clickhouse/internal/native"
	"github.com/sinkd/sinkd/pkg/sink/clickhouse/internal/wire"
)

// probe finds the rows that an insert fails on. It sends them along with a
// SELECT that works out what the insert would, so it writes nothing and needs no further right.
type probe struct {
	session  *wire.Session
	settings wire.Settings
	plan     *plan
	reasons  map[rowset.Row]string
}

func (p *probe) run(ctx context.Context, now *snapshot, rows []batch.Rows, viewFailed bool) error {
	for s := now; s != nil; s = s.into {
		source := s.selectRows(p.plan.values, wire.External)
		if !viewFailed {
			if err := p.search(ctx, s.ownTrial(source, p.plan.values), rows, nil); err != nil {
				return err
			}

			continue
		}

		controls := s.controlRows()
		for _, trial := range s.viewTrials() {
			var tries []string
			for _, control := range controls {
				tries = append(tries, trial(control))
			}

			if err := p.search(ctx, trial(source), rows, tries); err != nil {
				return err
			}
		}
	}

	return nil
}

// try runs a query over the rows. One that returns rows gives each row's fault, or nothing, in order.
func (p *probe) try(ctx context.Context, query string, rows []batch.Rows) error {
	var faults []string
	err := p.session.Run(ctx, wire.Request{
		SQL: query, Settings: p.settings, Structure: p.plan.structure,
		Block: func(w *wire.Writer) { native.Write(w, p.plan.inputs, rows) },
		Row:   func(row []string) { faults = append(faults, row[0]) },
	})
	if err != nil || len(faults) != native.Count(rows) {
		return err
	}

	for _, r := range rows {
		for i := r.From; i < r.To; i, faults = i+1, faults[1:] {
			if faults[0] != "" {
				p.reasons[rowset.Row{Batch: r.Batch, Index: i}] = faults[0]
			}
		}
	}

	return nil
}

// search blames rows only for a query that can succeed: on no rows, and on some row or control.
func (p *probe) search(ctx context.Context, query string, rows []batch.Rows, controls []string) error {
	rows = rowset.Keep(rows, func(row rowset.Row) bool { return p.reasons[row] == "" })
	failure := p.try(ctx, query, rows)
	if !isRefusal(failure) {
		return failure
	}

	if ok, err := p.passes(ctx, query, nil); !ok {
		return err
	}

	// The table's own expressions see nothing but the row.
	rowCaused := hasCode(failure, valueCodes...) || controls == nil && hasCode(failure, codeThrowIf)

	const samples = 16

	count := native.Count(rows)
	for i, n := 0, min(samples, count); i < n+len(controls) && !rowCaused; i++ {
		var err error
		if i < n {
			rowCaused, err = p.passes(ctx, query, rowset.Slice(rows, i*count/n, i*count/n+1))
		} else {
			rowCaused, err = p.passes(ctx, controls[i-n], nil)
		}

		if err != nil {
			return err
		}
	}

	if !rowCaused {
		return nil
	}

	return p.bisect(ctx, query, rows, failure)
}

func (p *probe) passes(ctx context.Context, query string, rows []batch.Rows) (bool, error) {
	err := p.try(ctx, query, rows)
	if isRefusedOrDenied(err) {
		return false, nil
	}

	return err == nil, err
}

// bisect narrows a failure down to single rows.
func (p *probe) bisect(ctx context.Context, query string, rows []batch.Rows, failure error) error {
	count := native.Count(rows)
	if e, ok := errors.AsType[*wire.ServerError](failure); ok && count == 1 {
		p.reasons[rowset.Row{Batch: rows[0].Batch, Index: rows[0].From}] = e.Error()
		return nil
	}

	for _, half := range [][]batch.Rows{rowset.Slice(rows, 0, count/2), rowset.Slice(rows, count/2, count)} {
		err := p.try(ctx, query, half)
		if isRefusal(err) && len(half) > 0 {
			err = p.bisect(ctx, query, half, err)
		}

		if err != nil {
			return err
		}
	}

	return nil
}

// selectRows returns a query for the table's rows as the server would complete them.
func (l *layout) selectRows(values map[string]string, from string) string {
	var names []string
	for _, f := range l.columns.Fields() {
		names = append(names, f.Name)
	}

	return l.selectColumns(names, values, from)
}

// evaluated lists what an insert works out for each row.
func (l *layout) evaluated() string {
	var list []string
	for _, f := range l.columns.Fields() {
		if f.DefaultKind != schema.Alias {
			list = append(list, schema.QuoteName(f.Name))
		}
	}

	for _, key := range []string{l.partitionKey, l.sortingKey, l.shardingKey} {
		if key != "" {
			list = append(list, key)
		}
	}

	return commas(list)
}

// rowChecks are the conditions that depend on the row. One that names no column fails every row, which is an outage.
func (l *layout) rowChecks() []constraint {
	return slices.DeleteFunc(slices.Clone(l.checks), func(c constraint) bool { return len(l.dependencies(c.expression)) == 0 })
}

// broken is true where a check is false or NULL.
func (c constraint) broken() string { return "NOT ifNull((" + c.expression + ") != 0, 0)" }

// ownTrial returns the query that gives each row's broken constraint, so that one pass finds them all.
func (l *layout) ownTrial(rows string, sent map[string]string) string {
	branches := []string{"0", "''"}
	for _, c := range append(l.rowChecks(), l.nestedChecks(sent)...) {
		branches = append(branches, c.broken(), schema.QuoteText(c.reason))
	}

	return fmt.Sprintf("SELECT CAST(multiIf(%s, ''), 'String') FROM (%s) WHERE NOT ignore(%s)", commas(branches), rows, l.evaluated())
}

// viewTrials returns, for each view at any remove, a function from a query for this table's rows to one that fails as the view would.
func (s *snapshot) viewTrials() (trials []func(rows string) string) {
	for _, view := range s.views {
		target := view.into
		if target == nil {
			trials = append(trials, func(rows string) string { return "SELECT * FROM (" + view.selectFrom(s.name, rows) + ") FORMAT Null" })
			continue
		}

		targetRows := func(rows string) string { return view.selectTarget(view.selectFrom(s.name, rows)) }

		list := []string{target.evaluated()}
		for _, c := range target.rowChecks() {
			list = append(list, "throwIf("+c.broken()+", "+schema.QuoteText(c.reason)+")")
		}

		trials = append(trials, func(rows string) string {
			return "SELECT " + commas(list) + " FROM (" + targetRows(rows) + ") FORMAT Null"
		})

		for _, further := range target.viewTrials() {
			trials = append(trials, func(rows string) string { return further(targetRows(rows)) })
		}
	}

	return trials
}

// selectFrom returns a view's query with a subquery where it first reads the table.
func (l *layout) selectFrom(table tableName, rows string) string {
	tokens := tokenize(l.asSelect)
	for i, t := range tokens {
		if name, ok := qualifiedName(tokens[i+1:]); !t.is("FROM") || !ok || name != table {
			continue
		}

		alias := " AS " + schema.QuoteName(table.name)
		if i+4 < len(tokens) && tokens[i+4].is("AS") {
			alias = ""
		}

		return l.asSelect[:t.end] + " (" + rows + ")" + alias + l.asSelect[tokens[i+3].end:]
	}

	return "SELECT 1"
}

// selectTarget turns a view's result into its target's rows.
func (s *snapshot) selectTarget(result string) string {
	values, inputs := map[string]string{}, []string{"1"}
	for i, f := range s.columns.Fields() {
		if at, ok := s.into.index[f.Name]; ok {
			inputs = append(inputs, schema.QuoteName(f.Name)+" AS "+inputName("t", i))
			value, declared := inputName("t", i), s.into.declared[at]
			if f.Type.Nullable && !s.into.columns.Fields()[at].Type.Nullable {
				value = "assumeNotNull(" + value + ")" // an insert stores the default for NULL
			}

			values[f.Name] = cast(value, declared)
		}
	}

	return s.into.selectRows(values, "(SELECT "+commas(inputs)+" FROM ("+result+"))")
}

// controlRows are queries for a row that need not be the unit's: one of empty values, and one that the table holds.
func (l *layout) controlRows() []string {
	values, list := map[string]string{}, []string{"count()"}
	for i, f := range l.columns.Fields() {
		if f.DefaultKind <= schema.Default {
			// An aggregate gives a row even from an empty table, where none would pass for a success.
			values[f.Name] = inputName("s", i)
			list = append(list, "any("+schema.QuoteName(f.Name)+") AS "+values[f.Name])
		}
	}

	stored := "(SELECT " + commas(list) + " FROM (SELECT * FROM " + l.name.sql() + " LIMIT 1))"

	return []string{l.selectRows(nil, "system.one"), l.selectRows(values, stored)}
}

// nestedChecks say that the sent parts of a flattened Nested column are of one length.
func (l *layout) nestedChecks(sent map[string]string) (checks []constraint) {
	first := map[string]string{}
	for _, f := range l.columns.Fields() {
		switch group := nestedGroup(f); {
		case group == "" || sent[f.Name] == "":
		case first[group] == "":
			first[group] = f.Name
		default:
			checks = append(checks, constraint{
				fmt.Sprintf("%s and %s are parts of one Nested column, but differ in length", first[group], f.Name),
				fmt.Sprintf("length(%s) = length(%s)", schema.QuoteName(first[group]), schema.QuoteName(f.Name)),
			})
		}
	}

	return checks
}
