package clickhouse

import (
	"slices"

	"github.com/sinkd/sinkd/internal/destination/feature"
	"github.com/sinkd/sinkd/pkg/ddl"
	"github.com/sinkd/sinkd/pkg/schema"
)

// right is a privilege, and what it means to lack it: a failure if the sampled records need it, a warning if later
// ones may, and a remark if only another configuration or command does.
type right struct {
	privilege string
	on        tableName
	level     feature.Level
	// why follows the privilege in a finding.
	why string
}

const neededLater = ", which recovery or a later change of schema may need"

func failsIf(neededNow bool) feature.Level {
	if neededNow {
		return feature.Failed
	}

	return feature.Warning
}

// alterRights has what each kind of change takes. Constraints guard any but an addition against another instance's.
var alterRights = map[ddl.Kind][]string{
	ddl.Add:    {"ALTER ADD COLUMN"},
	ddl.Widen:  {"ALTER MODIFY COLUMN", "ALTER CONSTRAINT"},
	ddl.Retype: {"ALTER MODIFY COLUMN", "ALTER CONSTRAINT"},
	ddl.Rename: {"ALTER RENAME COLUMN", "ALTER COMMENT COLUMN", "ALTER CONSTRAINT"},
	ddl.Drop:   {"ALTER DROP COLUMN", "ALTER CONSTRAINT"},
}

// rights lists each documented grant of this topology once, at its gravest level, failures first.
func (c *tableCheck) rights() []right {
	name := c.table.name()

	storage := name
	if c.now != nil && c.isDistributed() {
		storage = c.now.target
	} else if c.isDistributed() {
		storage.name += localSuffix
	}

	all := slices.Concat(c.tableRights(name), c.tableRights(storage), c.serverRights(), c.clusterRights(storage), c.spareRights(name, storage))

	var unique []right
	for _, level := range []feature.Level{feature.Failed, feature.Warning, feature.OK} {
		for _, r := range all {
			listed := slices.ContainsFunc(unique, func(other right) bool { return other.privilege == r.privilege && other.on == r.on })
			if r.level == level && !listed {
				unique = append(unique, r)
			}
		}
	}

	return unique
}

func (c *tableCheck) tableRights(table tableName) (rights []right) {
	need := func(now bool, privileges ...string) {
		for _, privilege := range privileges {
			r := right{privilege: privilege, on: table, level: failsIf(now)}
			if !now {
				r.why = neededLater
			}

			rights = append(rights, r)
		}
	}

	need(true, "INSERT")

	if c.now == nil {
		need(true, "CREATE TABLE")
	}

	for _, change := range c.plan.Alterations {
		need(true, alterRights[change.Kind]...)
	}

	need(c.isMirror(), "SELECT")

	if c.plan.Evolves {
		need(false, slices.Concat(alterRights[ddl.Add], alterRights[ddl.Widen], alterRights[ddl.Rename])...)
	}

	if c.plan.Evolves && c.plan.Mirrors {
		need(false, alterRights[ddl.Drop]...)
	}

	// A truncate is noted in a constraint.
	if c.isMirror() {
		need(false, "ALTER CONSTRAINT")
	}

	return rights
}

func (c *tableCheck) serverRights() (rights []right) {
	if c.where.databaseEngine == "" {
		database := tableName{c.table.name().database, "*"}
		rights = append(rights, right{"CREATE DATABASE", database, feature.Failed, ", and the database does not exist"})
	}

	// Only CHECK GRANT tells whether a server asks for this one, which few do.
	if c.now == nil && c.server.release >= checkGrantRelease && !c.where.cloud {
		options := withMirrorEngine(c.table.sink.options, c.plan.After.Columns.Fields())

		if created := engineOf(options, c.where.replicates()); created.mergeTree() {
			const why = ", which this server asks of whoever creates a table"

			rights = append(rights, right{"TABLE ENGINE", tableName{name: created.engine}, feature.Failed, why})
		}
	}

	if c.server.release < inputIsFreeRelease {
		const why = ", which this release asks of an insert that works out a default, or has an Enum and goes over HTTP"

		rights = append(rights, right{"CREATE TEMPORARY TABLE", everywhere, failsIf(c.insertsThroughSelect()), why})
	}

	return rights
}

func (c *tableCheck) insertsThroughSelect() bool {
	return slices.ContainsFunc(c.plan.After.Columns.Fields(), func(f schema.Field) bool {
		_, expression := defaultOf([]schema.Field{f}, string(partlyAbsent), 0)
		return !f.Computed() && (expression != "" || containsKind(f.Type, schema.Enum) && !c.table.sink.client.ShowsHeader())
	})
}

func (c *tableCheck) clusterRights(storage tableName) (rights []right) {
	need := func(now bool, privilege string, on tableName, why string) {
		rights = append(rights, right{privilege, on, failsIf(now), why})
	}

	system := func(name string) tableName { return tableName{"system", name} }

	ddlCluster := c.where.ddlCluster()
	if c.now != nil {
		ddlCluster = c.table.ddlCluster(c.now)
	}

	changesNow := c.now == nil || len(c.plan.Alterations) > 0
	if ddlCluster != "" && (changesNow || c.plan.Evolves || c.isMirror()) {
		need(changesNow, "CLUSTER", everywhere, ", which DDL ON CLUSTER needs")
	}

	if c.where.name != "" || c.where.hidden {
		need(false, "SELECT", system("clusters"), " on system.clusters, which tells sinkd of replicas and shards")
	}

	// These reads decide what is stored, or whether it is durable.
	decides := c.isReplicated() && (c.server.hasQuorum() || c.isMirror() && c.isDistributed())

	if c.isDistributed() || c.where.replicates() {
		need(c.isDistributed() && (decides || c.now == nil), "REMOTE", everywhere, ", with which sinkd reads the state of other servers")
	}

	if !c.isReplicated() {
		return rights
	}

	if !c.isDistributed() {
		need(c.isMirror(), "SYSTEM SYNC REPLICA", storage, ", with which sinkd waits for a replica that lags")
	}

	for _, name := range []string{"replicas", "zookeeper"} {
		need(decides, "SELECT", system(name), " on system."+name+", which tells sinkd what each replica holds")
	}

	defaults := system("replicated_merge_tree_settings")
	need(false, "SELECT", defaults, " on "+defaults.String()+", which has the default window")

	return rights
}

// spareRights are those that the pipeline can run without, unless they are listed at a graver level too.
func (c *tableCheck) spareRights(name, storage tableName) (rights []right) {
	const why = ", which this pipeline does not need as it is configured"

	alters := slices.Concat(alterRights[ddl.Add], alterRights[ddl.Widen], alterRights[ddl.Rename], alterRights[ddl.Drop])
	for _, privilege := range append(alters, "CREATE TABLE") {
		rights = append(rights, right{privilege, name, feature.OK, why}, right{privilege, storage, feature.OK, why})
	}

	if c.where.ddlCluster() != "" {
		rights = append(rights, right{"CLUSTER", everywhere, feature.OK, why})
	}

	return append(rights, right{"ALTER DELETE", storage, feature.OK, ", which only sinkd rewind --replace needs"})
}
