package clickhouse

import (
	"context"
	"crypto/rand"
	"regexp"
	"slices"

	"github.com/sinkd/sinkd/internal/destination/feature"
	"github.com/sinkd/sinkd/pkg/ddl"
	"github.com/sinkd/sinkd/pkg/schema"
	"github.com/sinkd/sinkd/pkg/sink/clickhouse/internal/wire"
)

// ClickHouse has no dry run for DDL. A temporary table is judged by the same code as a real one,
// and no other session sees it, nor does it outlive its own.

// selfContained matches the engines that touch nothing outside the server when a table is created, and slips for MergeTree.
var selfContained = regexp.MustCompile(`(?i)^(Null|Memory|(Tiny|Stripe)?Log)$|MergeTre`)

// Rehearse implements feature.Rehearser.
func (t *table) Rehearse(ctx context.Context, plan feature.Plan) (found []feature.Finding, err error) {
	err = t.sink.withServer(ctx, func(r reading) error {
		found, err = t.rehearse(ctx, r, plan)
		return err
	})

	return found, err
}

// rehearse has the server judge the table that a plan would create, and the columns that it would add or change.
func (t *table) rehearse(ctx context.Context, r reading, plan feature.Plan) ([]feature.Finding, error) {
	var definitions []string
	if !plan.Before.Exists && plan.After.Exists {
		definitions = append(definitions, t.createdDefinition(plan))
	}

	if len(plan.Alterations) > 0 {
		definitions = append(definitions, alteredDefinition(plan))
	}

	if len(definitions) == 0 {
		return nil, nil
	}

	// A refusal says something of the DDL only if the simplest table is taken.
	if err := r.tryTemporary(ctx, "(n UInt8) ENGINE = MergeTree ORDER BY n"); err != nil {
		warning := feature.Findingf(feature.Warning, "the DDL could not be judged, which takes a temporary table: %v", err)
		return []feature.Finding{warning}, ctx.Err()
	}

	for _, definition := range definitions {
		err := r.tryTemporary(ctx, definition)
		if isRefusal(err) || hasCode(err, codeUnknownSetting) {
			return []feature.Finding{feature.Findingf(feature.Failed, "ClickHouse would refuse the DDL: %v; %s", err, ddlRemedy(err))}, nil
		}

		if err != nil {
			return nil, err
		}
	}

	return []feature.Finding{feature.Findingf(feature.OK, "ClickHouse accepts the DDL")}, nil
}

func ddlRemedy(err error) string {
	if hasCode(err, codeBadTTL) {
		return "give the column in clickhouse.ttl a time type that is not Nullable in schema.columns, and list it in schema.required"
	}

	return "correct schema.columns, or the engine, order_by, partition_by, ttl or settings under clickhouse"
}

func (r reading) tryTemporary(ctx context.Context, definition string) error {
	name := "_sinkd_check_" + rand.Text()

	create := wire.Request{SQL: "CREATE TEMPORARY TABLE " + name + " " + definition, Settings: r.server.settings(typeSettings)}
	if err := r.session.Run(ctx, create); err != nil {
		return err
	}

	// Over HTTP it has already gone with its request.
	return r.session.Run(ctx, wire.Request{SQL: "DROP TEMPORARY TABLE IF EXISTS " + name})
}

// createdDefinition is what follows the name in the CREATE TABLE, with an engine that a temporary table can have.
func (t *table) createdDefinition(plan feature.Plan) string {
	var first []ddl.Change
	for _, column := range plan.After.Columns.Fields() {
		isLater := func(c ddl.Change) bool { return c.Kind == ddl.Add && c.To.Name == column.Name }
		if !slices.ContainsFunc(plan.Alterations, isLater) {
			first = append(first, ddl.Change{Kind: ddl.Add, To: column})
		}
	}

	return standAlone(t.Statements(plan.Before, first)[0])
}

// standAlone cuts a CREATE TABLE down to its definition, and takes out what would reach beyond the server.
func standAlone(statement string) string {
	tokens := tokenize(statement)
	start := tokens[columnsAt(tokens)].start

	engine := after(after(tokens, "ENGINE"), "=")
	head := statement[start:engine[0].start]

	planned := &layout{}
	planned.engine = engine[0].value

	switch {
	case !selfContained.MatchString(planned.engine):
		return head + "Null"
	case !planned.replicated():
		return statement[start:]
	case !engine[1].is("("):
		return head + planned.family() + statement[engine[0].end:]
	}

	// The arguments that are text say where the replicas meet.
	var arguments []string
	for _, argument := range listAt(engine[1:]) {
		if argument[0].kind != quotedText {
			arguments = append(arguments, textOf(statement, argument))
		}
	}

	closing := slices.IndexFunc(engine, func(t token) bool { return t.depth == 0 && t.is(")") })
	if closing < 0 {
		return statement[start:]
	}

	return head + planned.family() + "(" + commas(arguments) + statement[engine[closing].start:]
}

// alteredDefinition has the columns that are added or changed, and the others only for their defaults to refer to.
func alteredDefinition(plan feature.Plan) string {
	var columns []string
	for _, column := range plan.After.Columns.Fields() {
		if slices.ContainsFunc(plan.Alterations, func(c ddl.Change) bool { return c.Kind != ddl.Rename && c.To.Name == column.Name }) {
			columns = append(columns, columnDefinition(column))
		} else {
			columns = append(columns, schema.QuoteName(column.Name)+" "+storable(column.Type, false).String())
		}
	}

	return "(" + commas(columns) + ") ENGINE = Null"
}
