package clickhouse

import (
	"context"
	"fmt"
	"slices"

	"github.com/sinkd/sinkd/internal/destination/feature"
	"github.com/sinkd/sinkd/internal/display"
	"github.com/sinkd/sinkd/pkg/schema"
	"github.com/sinkd/sinkd/pkg/sink/clickhouse/internal/wire"
)

// tableCheck is one call of Check.
type tableCheck struct {
	reading

	table *table
	plan  feature.Plan
	user  string
	// now is nil if the table does not exist.
	now   *snapshot
	where topology

	found []feature.Finding
}

func (c *tableCheck) add(level feature.Level, format string, args ...any) {
	c.found = append(c.found, feature.Findingf(level, format, args...))
}

// Check implements feature.Checker.
func (t *table) Check(ctx context.Context, plan feature.Plan) ([]feature.Finding, error) {
	c := &tableCheck{table: t, plan: plan}

	err := t.sink.withSession(ctx, func(session *wire.Session) error {
		if err := c.read(ctx, session); err != nil {
			return err
		}

		c.checkGrants(ctx)
		c.checkVersion()

		return c.checkTopology(ctx)
	})

	return c.found, err
}

func (c *tableCheck) read(ctx context.Context, session *wire.Session) error {
	rows, err := session.Query(ctx, "SELECT currentUser(), toString(getSetting('readonly'))", nil)
	if err != nil {
		return fmt.Errorf("ask ClickHouse for the user's grants: %w", err)
	}

	c.user = rows[0][0]
	if rows[0][1] != "0" {
		return fmt.Errorf("ClickHouse's user %s is read-only; connect as a user with readonly = 0", c.user)
	}

	if c.reading, err = c.table.sink.reading(ctx, session); err != nil {
		return err
	}

	if c.now, err = c.table.read(ctx, session); err != nil {
		return err
	}

	c.where, err = c.table.readTopology(ctx, session)

	return err
}

func (c *tableCheck) checkVersion() {
	for _, f := range c.plan.After.Columns.Fields() {
		if err := c.server.holds(f); err != nil {
			c.add(feature.Failed, "%v", err)
		}
	}

	if c.now == nil {
		return
	}

	if err := c.now.viewsKeepAll(); err != nil {
		c.add(feature.Failed, "%v", err)
	}
}

// checkGrants makes one finding of the privileges that one GRANT would give.
func (c *tableCheck) checkGrants(ctx context.Context) {
	lacking, err := c.lackingRights(ctx)
	if err != nil {
		c.add(feature.Warning, "the grants could not be checked: %v", err)
		return
	}

	if !slices.ContainsFunc(lacking, func(r right) bool { return r.level == feature.Failed }) {
		c.add(feature.OK, "ClickHouse answers, and user %s may write to %s", c.user, c.table.name().sql())
	}

	for len(lacking) > 0 {
		first := lacking[0]

		var privileges []string
		lacking = slices.DeleteFunc(lacking, func(r right) bool {
			together := r.on == first.on && r.level == first.level && r.why == first.why
			if together {
				privileges = append(privileges, r.privilege)
			}

			return together
		})

		c.add(first.level, "user %s lacks %s%s; run GRANT %[2]s ON %[4]s TO %[5]s",
			c.user, commas(privileges), first.why, first.on.object(), schema.QuoteName(c.user))
	}
}

func (c *tableCheck) lackingRights(ctx context.Context) (lacking []right, err error) {
	granted, err := c.readGrants(ctx)
	if err != nil {
		return nil, err
	}

	var columns []string
	for _, column := range c.plan.After.Columns.Fields() {
		if !column.Computed() {
			columns = append(columns, column.Name)
		}
	}

	for _, r := range c.rights() {
		has, err := granted(r.privilege, r.on, nil)
		if err == nil && !has && c.now != nil && r.on.database != "system" && (r.privilege == "INSERT" || r.privilege == "SELECT") {
			has, err = granted(r.privilege, r.on, columns)
		}

		if err != nil {
			return nil, err
		}

		// The grants on the table come first. Without them the database may only be out of sight, and the engine is of no use.
		comesLater := len(lacking) > 0 && (r.privilege == "CREATE DATABASE" || r.privilege == "TABLE ENGINE")

		if !has && !comesLater {
			lacking = append(lacking, r)
		}
	}

	return lacking, nil
}

// The next methods are about the table as it is or, if it is missing, as it would be created.

func (c *tableCheck) isDistributed() bool {
	if c.now != nil {
		return c.now.cluster != ""
	}

	return c.table.sink.options.Distributed && c.where.name != ""
}

func (c *tableCheck) isReplicated() bool {
	if c.now != nil {
		return c.now.canLag()
	}

	engine := engineOf(&c.table.sink.options, c.where.replicates())

	return engine.replicated() && !engine.shared() && !c.where.cloud
}

func (c *tableCheck) isMirror() bool { return c.plan.Mirrors && c.plan.After.Replacing != nil }

// checkTopology says where the rows go, and what the loss of a server would cost.
func (c *tableCheck) checkTopology(ctx context.Context) error {
	if c.now == nil {
		if err := c.where.allowsCreation(&c.table.sink.options, c.session); err != nil {
			c.add(feature.Failed, "%v", err)
			return nil
		}
	}

	servers := c.where.cluster
	if c.now != nil && c.isDistributed() {
		var err error
		if servers, err = readCluster(ctx, c.session, c.now.cluster); err != nil {
			return err
		}
	}

	c.add(feature.OK, "topology: ClickHouse %s, %s; %s", c.server.version, c.describeServers(servers), c.describeTable())

	switch {
	case c.now != nil && c.now.split != "" && c.isMirror():
		c.add(feature.Failed, "%s; %s", c.now.split, oneHomeRemedy)
	case servers.shards > 1 && !c.isDistributed():
		c.add(feature.Warning, "only the shard of the server in the DSN gets rows; to use all, "+
			"name a Distributed table, or have one created with clickhouse.distributed")
	}

	c.checkDurability(servers)

	if c.now != nil && c.isReplicated() {
		c.checkReplicas(ctx)
	}

	return nil
}

func (c *tableCheck) describeServers(servers cluster) string {
	switch {
	case c.where.cloud:
		return "in ClickHouse Cloud"
	case servers.name == "":
		return "at " + c.session.Address()
	}

	text := "in cluster " + servers.name
	if c.where.databaseEngine == replicatedDatabase && servers.name == c.where.name {
		text = "in the Replicated database " + servers.name
	}

	if servers.hosts == 0 {
		return text
	}

	shards, replicas := display.Plural(servers.shards, "shard"), display.Plural(servers.hosts/servers.shards, "replica")

	return fmt.Sprintf("%s of %s and %s of each", text, shards, replicas)
}

func (c *tableCheck) describeTable() string {
	text := "the table is "
	if c.now == nil {
		text = "the table will be "
	}

	if c.isDistributed() {
		text += "Distributed, and its shards are "
	}

	switch {
	case c.where.cloud:
		return text + "in shared storage"
	case c.isReplicated():
		return text + "replicated"
	default:
		return text + "not replicated"
	}
}

func (c *tableCheck) checkDurability(servers cluster) {
	switch {
	case c.where.cloud:
	case c.isReplicated() && c.server.hasQuorum():
		c.add(feature.OK, "a lost replica costs no row, as insert_quorum is %s; inserts wait while fewer replicas are up", c.server.quorum)
	case c.isReplicated():
		c.add(feature.Warning, "a lost replica costs the rows that no other has fetched yet; "+
			"to prevent that, add insert_quorum=auto to the DSN")
	case servers.hasReplicas():
		c.add(feature.Warning, "a lost server costs all the rows that it has, though the cluster has replicas; "+
			"give the table a Replicated engine")
	}
}

// checkReplicas leaves a state that cannot be read to the check of grants.
func (c *tableCheck) checkReplicas(ctx context.Context) {
	replicas, err := c.readReplicas(ctx, c.now)
	if err != nil && !hasCode(err, codeAccessDenied) {
		c.add(feature.Warning, "%v", err)
	}

	var names []string
	sizes, active := map[string]int{}, map[string]int{}

	for _, r := range replicas {
		names = append(names, r.name())
		sizes[r.shard()]++

		if r.active {
			active[r.shard()]++
		} else {
			c.add(feature.Warning, "replica %s is down or has lost its connection to Keeper; start it", r.name())
		}
	}

	for shard, size := range sizes {
		if quorum := c.server.quorumOf(size); active[shard] < quorum {
			c.add(feature.Failed, "insert_quorum takes %d replicas, and only %d of %s are up; start or add one", quorum, active[shard], shard)
		}
	}

	if len(names) > 0 {
		c.add(feature.OK, "Keeper knows %s: %s", display.Plural(len(names), "replica"), commas(names))
	}
}
