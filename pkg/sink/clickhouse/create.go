package clickhouse

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sinkd/sinkd/pkg/schema"
	"github.com/sinkd/sinkd/pkg/sink/clickhouse/internal/wire"
)

func (t *table) create(ctx context.Context, session *wire.Session, columns []schema.Field) error {
	now, err := t.read(ctx, session)
	if err != nil {
		return err
	}

	if now == nil {
		if err := t.createMissing(ctx, session, columns); err != nil {
			return err
		}

		if now, err = t.read(ctx, session); err != nil {
			return err
		}
	}

	if now == nil {
		return stale("%s is gone again", t.name())
	}

	for _, f := range columns {
		if _, ok := now.field(f.Name); !ok {
			return stale("%s has been created without the column %s", now.name, f.Name)
		}
	}

	return nil
}

// createMissing creates the database, the shards' tables and the table itself, as far as they are needed.
func (t *table) createMissing(ctx context.Context, session *wire.Session, columns []schema.Field) error {
	r, err := t.sink.reading(ctx, session)
	if err != nil {
		return err
	}

	where, err := t.readTopology(ctx, session)
	if err != nil {
		return err
	}

	if err := where.allowsCreation(&t.sink.options, session); err != nil {
		return err
	}

	for _, f := range columns {
		if err := r.server.holds(f); err != nil {
			return err
		}
	}

	for _, c := range t.creations(where, columns) {
		if err := t.createOne(ctx, r, where, c); err != nil {
			return refusedDDL(fmt.Errorf("create %s: %w", c.name, err),
				"correct the table's options, or create it yourself along these lines: "+strings.Join(strings.Fields(c.statement), " "))
		}
	}

	return nil
}

func (t *table) createOne(ctx context.Context, r reading, where topology, c creation) error {
	exists := func() (bool, error) { return r.exists(ctx, c.name) }

	if there, err := exists(); there || err != nil {
		return err
	}

	// A server that lacked the database would create its table later, and so under another path in Keeper.
	needsDatabase := where.databaseEngine == "" && where.ddlCluster() != ""

	if !where.cloud && !spreadsDDL(where.databaseEngine) {
		found, err := r.lookElsewhere(ctx, where, c.name)
		if err != nil {
			return err
		}

		if err := r.isNowhere(ctx, where, c.name, found); err != nil {
			return err
		}

		needsDatabase = needsDatabase || found.lacksDatabase
	}

	var err error
	if !needsDatabase {
		err = t.submitDDL(ctx, r, c.statement, nil)
	}

	if needsDatabase || hasCode(err, codeUnknownDatabase) {
		if err = t.submitDDL(ctx, r, t.createDatabase(where), nil); err == nil || isQueued(err) {
			err = t.submitDDL(ctx, r, c.statement, nil)
		}
	}

	return confirmQueued(ctx, err, exists)
}

func (r reading) exists(ctx context.Context, name tableName) (bool, error) {
	e, _, err := readEntry(ctx, r.session, name)
	return e != nil, err
}

// elsewhere is what the other servers know of a table that this one lacks.
type elsewhere struct {
	// holder is a server that has it.
	holder string
	// silent says which servers did not answer, if any.
	silent        string
	lacksDatabase bool
}

// lookElsewhere asks the DSN's other addresses and, if the user may, the cluster's servers.
func (r reading) lookElsewhere(ctx context.Context, where topology, name tableName) (found elsewhere, err error) {
	for _, p := range askPeers(ctx, r.session, name) {
		if p.home != "" {
			found.holder = p.address
		}

		if !p.answered {
			found.silent = p.address
		}
	}

	if where.name == "" {
		return found, nil
	}

	replies, err := r.survey(ctx, where.name, []string{"kind"}, fmt.Sprintf(
		"(SELECT 'database' AS kind FROM system.databases WHERE name = %s UNION ALL SELECT 'table' FROM system.tables WHERE %s)",
		schema.QuoteText(name.database), name.filter("name")))
	if hasCode(err, codeAccessDenied) {
		return found, nil
	}

	for _, host := range slices.Sorted(maps.Keys(replies.rows)) {
		switch len(replies.rows[host]) {
		case 0:
			found.lacksDatabase = true
		case 2:
			found.holder = host
		}
	}

	if replies.silent > 0 && found.silent == "" {
		found.silent = "a server of cluster " + where.name
	}

	return found, err
}

// isNowhere fails unless creating the table is sure to make no second one of its name.
func (r reading) isNowhere(ctx context.Context, where topology, name tableName, found elsewhere) error {
	const remedy = "create it there as a replica of the same path in Keeper, or drop it everywhere"

	switch {
	case found.holder != "":
		return fmt.Errorf("%s exists on %s, but not at %s; %s", name, found.holder, r.session.Address(), remedy)
	case found.silent == "":
		return nil
	case !where.replicates():
		return fmt.Errorf("%s is missing at %s, and may exist on %s, which does not answer; start that server, or take it out of the DSN",
			name, r.session.Address(), found.silent)
	}

	node, err := r.findInKeeper(ctx, name)
	if err != nil {
		return fmt.Errorf("%s does not answer, so look for %s in Keeper: %w", found.silent, name, err)
	}

	if node != "" {
		return fmt.Errorf("%s is missing at %s, but Keeper has its replica %s, and %s does not answer; start that server, or %s",
			name, r.session.Address(), node, found.silent, remedy)
	}

	return nil
}
