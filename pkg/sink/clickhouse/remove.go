package clickhouse

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/sinkd/sinkd/internal/destination/feature"
	"github.com/sinkd/sinkd/pkg/schema"
	"github.com/sinkd/sinkd/pkg/sink"
	"github.com/sinkd/sinkd/pkg/sink/clickhouse/internal/wire"
)

// CountRemovable implements feature.RowRemover.
func (t *table) CountRemovable(ctx context.Context, rows feature.Selection) (count int64, err error) {
	err = t.withRemoval(ctx, rows, func(r removal) (err error) {
		if err := r.checkOneLog(ctx, rows); err != nil {
			return err
		}

		count, err = r.count(ctx)

		return err
	})

	return count, err
}

// removalSettings wait for every server, as a DELETE that stays queued would remove the rows that come again.
var removalSettings = wire.Settings{"mutations_sync": "2", "distributed_ddl_output_mode": "none", "distributed_ddl_task_timeout": "3600"}

// RemoveRows implements feature.RowRemover. A mutation touches only the parts that exist when it starts. The statement
// is sent even if no row is left: once it has run, so has any that an interrupted attempt queued before it.
func (t *table) RemoveRows(ctx context.Context, rows feature.Selection) error {
	return t.withRemoval(ctx, rows, func(r removal) error {
		statement := "ALTER TABLE " + r.now.storage().name.sql() + onCluster(t.ddlCluster(r.now)) + " DELETE WHERE " + r.where

		if err := r.runDDL(ctx, statement, removalSettings); err != nil {
			return fmt.Errorf("remove rows from %s: %w", r.now.name, err)
		}

		left, err := r.count(ctx)
		if err == nil && left > 0 {
			return fmt.Errorf("%s still has %d of the rows; see system.mutations", r.now.name, left)
		}

		return err
	})
}

// removal is some rows of a table, on one server.
type removal struct {
	reading
	now   *snapshot
	where string
}

// withRemoval runs a job unless there is nothing to remove.
func (t *table) withRemoval(ctx context.Context, rows feature.Selection, job func(removal) error) error {
	return t.sink.withSession(ctx, func(session *wire.Session) error {
		now, err := t.read(ctx, session)
		if err != nil || now == nil {
			return err
		}

		if err := now.allowsRemoval(); err != nil || len(rows) == 0 {
			return err
		}

		r, err := t.sink.reading(ctx, session)
		if err != nil {
			return err
		}

		return job(removal{reading: r, now: now, where: selectionSQL(now.columns.Fields(), rows)})
	})
}

func (s *snapshot) allowsRemoval() error {
	storage := s.storage()

	switch {
	case storage == nil:
		return fmt.Errorf("%s is not visible on this server; connect to one of the shards", s.target)
	case storage.family() == replacingEngine:
		return errors.New("in a ReplacingMergeTree the rows that come again replace those of their keys, " +
			"and removing them would not bring back what they replaced; rewind without --replace")
	case storage.family() != "MergeTree":
		return fmt.Errorf("rows cannot be told apart in a table of the engine %s; "+
			"recreate the table, and rewind without --replace", storage.engine)
	case s.feedsViews():
		return errors.New("it feeds a materialized view, whose target would get the rows twice; " +
			"drop the view and clear its target of those rows first, and create it again before the pipeline goes on")
	case len(namesByRole(s.columns.Fields(), schema.RoleTopic, schema.RolePartition, schema.RoleOffset)) < 3:
		return errors.New("it lacks _topic, _partition or _offset, so its rows do not say which records they came from; " +
			"remove them yourself, and rewind without --replace")
	default:
		return nil
	}
}

func selectionSQL(columns []schema.Field, rows feature.Selection) string {
	named := func(role schema.Role) string { return columns[indexOfRole(columns, role)].Name }

	var conditions []string
	for _, span := range rows {
		condition := withinSpans([]sink.Span{span.Span}, named(schema.RoleTopic), named(schema.RolePartition), named(schema.RoleOffset))

		// A row has no time if its record's was beyond the column.
		if seconds := secondsSQL(columns); seconds != "" {
			condition += fmt.Sprintf(" AND (%[1]s >= %[2]d OR %[1]s <= 0)", seconds, span.Oldest/1000)
		}

		conditions = append(conditions, "("+condition+")")
	}

	return strings.Join(conditions, " OR ")
}

// secondsSQL gives a row's Kafka timestamp in Unix seconds. It is empty if the table has no such time.
func secondsSQL(columns []schema.Field) string {
	i := indexOfRole(columns, schema.RoleTimestamp)
	if i < 0 || columns[i].Type.Kind != schema.DateTime && columns[i].Type.Kind != schema.DateTime64 {
		return ""
	}

	return "ifNull(toInt64(" + schema.QuoteName(columns[i].Name) + "), 0)"
}

// checkOneLog fails if the rows show that the offsets have named other records, as before a truncation or a failover.
// Such a row may be its record's only copy.
func (r removal) checkOneLog(ctx context.Context, rows feature.Selection) error {
	columns := r.now.columns.Fields()
	place := commas(namesByRole(columns, schema.RoleTopic, schema.RolePartition, schema.RoleOffset))

	// Without timestamps, any two rows at one place may be of different records.
	records := "count()"
	if secondsSQL(columns) != "" {
		records = fmt.Sprintf("uniqExact(tuple(%s, %s))", place, namesByRole(columns, schema.RoleTimestamp)[0])
	}

	reused, err := r.ask(ctx, fmt.Sprintf("%s - uniqExact(tuple(%s))", records, place), r.where)
	if err != nil {
		return err
	}

	pastEnds := slices.Clone(rows)
	for i := range pastEnds {
		pastEnds[i].From, pastEnds[i].To = pastEnds[i].To, math.MaxInt64
	}

	beyond, err := r.ask(ctx, "count()", selectionSQL(columns, pastEnds))
	if err == nil && reused+beyond > 0 {
		return fmt.Errorf("%d of its rows may be of records that Kafka no longer has at their offsets, as after a truncation or a failover; "+
			"rewind to a later time, or remove the rows yourself and rewind without --replace", reused+beyond)
	}

	return err
}

func (r removal) count(ctx context.Context) (int64, error) { return r.ask(ctx, "count()", r.where) }

// ask works out a number on replicas that hold every row.
func (r removal) ask(ctx context.Context, number, where string) (int64, error) {
	fresh, err := r.catchUp(ctx, r.now)
	if err != nil {
		return 0, err
	}

	query := fmt.Sprintf("SELECT toString(%s) FROM %s WHERE (%s) AND %s", number, r.now.name.sql(), where, fresh.condition)

	rows, err := r.session.Query(ctx, query, r.server.settings(lookupSettings, fresh.settings))
	if err != nil || len(rows) == 0 {
		return 0, err
	}

	return parseCount(rows[0][0]), nil
}
