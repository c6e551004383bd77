package clickhouse

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/sinkd/sinkd/pkg/ddl"
	"github.com/sinkd/sinkd/pkg/schema"
	"github.com/sinkd/sinkd/pkg/sink"
)

// shardTable is the table behind a Distributed one, as one server has it.
type shardTable struct {
	*layout

	host string
}

// readShardTables reads the table behind a Distributed one on every server that answers, and counts those that do not.
func (r reading) readShardTables(ctx context.Context, table *snapshot) (tables []shardTable, silent int, err error) {
	entries, err := r.survey(ctx, table.cluster, []string{"create_table_query", "engine", "engine_full"},
		"system.tables WHERE "+table.target.filter("name"))
	if err != nil {
		return nil, 0, err
	}

	columns, err := r.survey(ctx, table.cluster, columnFacts, "system.columns WHERE "+table.target.filter("table"))
	if err != nil {
		return nil, 0, err
	}

	for _, host := range slices.Sorted(maps.Keys(entries.rows)) {
		if len(entries.rows[host]) == 0 || len(columns.rows[host]) == 0 {
			continue
		}

		row := entries.rows[host][0]
		e := entry{create: row[0], engine: row[1], engineFull: row[2], databaseEngine: table.databaseEngine, traits: table.traits}
		tables = append(tables, shardTable{newLayout(table.target, e, columns.rows[host]), host})
	}

	return tables, max(entries.silent, columns.silent), nil
}

// alterShards changes the shards' tables and then the Distributed one, which follows them where they are ahead.
func (t *table) alterShards(ctx context.Context, r reading, now *snapshot, known []schema.Field, step []ddl.Change) error {
	var conflict error

	if now.into != nil {
		_, conflict = now.into.outstanding(known, step)

		step = slices.Clone(step)
		for i, change := range step {
			f, ok := now.into.field(change.To.Name)
			if ok && (change.Kind == ddl.Add || change.Kind == ddl.Widen && conflict != nil) {
				step[i].To.Type = f.Type
			} else if conflict != nil {
				return conflict
			}
		}
	}

	if err := t.alterEveryShard(ctx, r, now, known, step); err != nil {
		return errors.Join(err, conflict)
	}

	// The shards have taken the change, so a refusal comes from a server that is ahead of this one and has made it already.
	err := t.alterOne(ctx, r, now, known, step)
	if isRefusal(err) {
		err = fmt.Errorf("%s at %s has yet to follow its shards; see system.distributed_ddl_queue there: %s",
			now.name, r.session.Address(), err.Error())
	}

	return errors.Join(err, conflict)
}

// alterEveryShard succeeds once every server that answers has made the change. It goes by what they hold and not by
// what the statement returns, because a shard that has made the change refuses to make it again.
func (t *table) alterEveryShard(ctx context.Context, r reading, now *snapshot, known []schema.Field, step []ddl.Change) error {
	behind, left, err := r.firstBehind(ctx, now, known, step)
	if hasCode(err, codeAccessDenied) {
		return t.alterOwnShard(ctx, r, now, known, step)
	}

	if err != nil || behind == nil {
		return err
	}

	alterErr := t.runAlter(ctx, r, behind.layout, t.ddlCluster(now), left)

	// A replica makes the change a moment after the one that ran the statement.
	done, err := pollBriefly(ctx, func() (_ bool, err error) {
		behind, _, err = r.firstBehind(ctx, now, known, step)
		return behind == nil && err == nil, err
	})
	if done || err != nil {
		return err
	}

	if alterErr == nil || isQueued(alterErr) {
		alterErr = errors.New("see system.distributed_ddl_queue and system.replication_queue there")
	}

	return fmt.Errorf("%s on %s has not been altered (%s): %w", behind.name, behind.host, step[0], alterErr)
}

// alterOwnShard is for a user who may not read other servers. It takes this server's table for that of all shards.
func (t *table) alterOwnShard(ctx context.Context, r reading, now *snapshot, known []schema.Field, step []ddl.Change) (err error) {
	local := now.alterOrder()[0]
	if now.into != nil {
		if step, err = local.outstanding(known, step); err != nil || len(step) == 0 {
			return err
		}
	}

	return t.runAlter(ctx, r, local, t.ddlCluster(now), step)
}

// firstBehind returns a shard's table that has yet to make some of a step, and what that is.
func (r reading) firstBehind(
	ctx context.Context, now *snapshot, known []schema.Field, step []ddl.Change,
) (*shardTable, []ddl.Change, error) {
	tables, _, err := r.readShardTables(ctx, now)
	if err != nil {
		return nil, nil, err
	}

	findSidelined := sync.OnceValues(func() (map[string]bool, error) { return r.sidelined(ctx, now.cluster, now.target) })

	for _, shard := range tables {
		left, err := shard.outstanding(known, step)
		if err == nil && len(left) == 0 {
			continue
		}

		sidelined, surveyErr := findSidelined()
		if surveyErr != nil {
			return nil, nil, surveyErr
		}

		if !sidelined[shard.host] {
			return &shard, left, err
		}
	}

	return nil, nil, nil
}

// shardsHoldAll fails if a Distributed table would cast values on their way to the shards' tables.
func (r reading) shardsHoldAll(ctx context.Context, now *snapshot) error {
	if now.engine != "Distributed" || now.into == nil {
		return nil
	}

	if err := now.fitsInto(shardTable{now.into.layout, r.session.Address()}); err != nil || now.shardsChecked.Load() {
		return err
	}

	tables, silent, err := r.readShardTables(ctx, now)
	if err != nil && !hasCode(err, codeAccessDenied) {
		return err
	}

	for _, shard := range tables {
		if err := now.fitsInto(shard); err != nil {
			return err
		}
	}

	// A server that is down may have missed a widening, and takes inserts before it has caught up.
	now.shardsChecked.Store(silent == 0 || now.into.revision == 0)

	return nil
}

func (l *layout) fitsInto(shard shardTable) error {
	for _, f := range l.columns.Fields() {
		local, ok := shard.field(f.Name)
		if !ok || f.Computed() {
			continue
		}

		if joined, ok := ddl.Join(local.Type, f.Type, ddl.AnyGrowth); !ok || !sameType(joined, local.Type) {
			return &sink.BlockedError{
				Reason: "schema_change", Remedy: "give it one type in both, unless that server is still catching up with an ALTER",
				Err: fmt.Errorf("column %s is %s in %s, but %s in %s on %s", f.Name, f.Type, l.name, local.Type, shard.name, shard.host),
			}
		}
	}

	return nil
}
