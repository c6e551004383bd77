package clickhouse

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/sinkd/sinkd/pkg/schema"
	"github.com/sinkd/sinkd/pkg/sink"
	"github.com/sinkd/sinkd/pkg/sink/clickhouse/internal/wire"
)

// The database engines that run each DDL statement on all their servers. ClickHouse Cloud has the second.
const (
	replicatedDatabase = "Replicated"
	sharedDatabase     = "Shared"
)

// topology is the servers that a database's new tables belong on.
type topology struct {
	// databaseEngine is empty if the database does not exist.
	databaseEngine string
	// cloud is set on ClickHouse Cloud, where the server turns every MergeTree engine into its Shared form.
	cloud bool
	// cluster has no name if the server stands alone.
	cluster
	// rivals are the clusters to choose from, if the server is in several and none is configured.
	rivals []string
	// hidden is set if the server is set up to replicate, and the user may not see its clusters.
	hidden bool
}

// cluster is an entry of system.clusters. Its numbers are zero if the user may not read them.
type cluster struct {
	name          string
	shards, hosts int
}

func (c cluster) hasReplicas() bool { return c.hosts > c.shards }

func spreadsDDL(databaseEngine string) bool {
	return databaseEngine == replicatedDatabase || databaseEngine == sharedDatabase
}

// ddlCluster returns the cluster that DDL must name, if any.
func (t topology) ddlCluster() string {
	if t.cloud || spreadsDDL(t.databaseEngine) {
		return ""
	}

	return t.name
}

// replicates reports whether a created table must be given a Replicated engine.
func (t topology) replicates() bool { return t.name != "" && !t.cloud }

// readTopology prefers a Replicated database's own cluster, then the configured one, then one that the server is in.
func (s *Sink) readTopology(ctx context.Context, session *wire.Session, database string) (topology, error) {
	server, err := s.server(ctx, session)
	if err != nil {
		return topology{}, err
	}

	found := topology{cloud: server.cloud}

	rows, err := session.Query(ctx, "SELECT engine FROM system.databases WHERE name = "+schema.QuoteText(database), nil)
	if err != nil {
		return topology{}, err
	}

	if len(rows) > 0 {
		found.databaseEngine = rows[0][0]
	}

	switch {
	case found.cloud || found.databaseEngine == sharedDatabase:
		found.cloud = true
	case found.databaseEngine == replicatedDatabase:
		found.cluster, err = readCluster(ctx, session, database)
	case s.options.Cluster != "":
		found.cluster, err = readCluster(ctx, session, s.options.Cluster)
	default:
		err = found.discover(ctx, session, &s.options)
	}

	return found, err
}

// readClusters returns those that meet a condition on their rows.
func readClusters(ctx context.Context, session *wire.Session, having string) ([]cluster, error) {
	rows, err := session.Query(ctx, "SELECT cluster, toString(uniqExact(shard_num)), toString(count()) FROM system.clusters"+
		" GROUP BY cluster HAVING "+having+" ORDER BY cluster", nil)

	clusters := make([]cluster, len(rows))
	for i, row := range rows {
		clusters[i].name = row[0]
		clusters[i].shards, _ = strconv.Atoi(row[1])
		clusters[i].hosts, _ = strconv.Atoi(row[2])
	}

	return clusters, err
}

func readCluster(ctx context.Context, session *wire.Session, name string) (cluster, error) {
	clusters, err := readClusters(ctx, session, "cluster = "+withMacros(name))
	if hasCode(err, codeAccessDenied) {
		return cluster{name: name}, nil
	}

	if len(clusters) == 0 {
		return cluster{name: name}, err
	}

	clusters[0].name = name

	return clusters[0], nil
}

// withMacros returns the SQL for a text in which the server's macros, such as {shard}, have their values.
func withMacros(text string) string {
	parts := []string{"''"}
	for text != "" {
		var literal, macro string
		literal, text, _ = strings.Cut(text, "{")
		macro, text, _ = strings.Cut(text, "}")

		parts = append(parts, schema.QuoteText(literal))
		if macro != "" {
			parts = append(parts, "getMacro("+schema.QuoteText(macro)+")")
		}
	}

	return "concat(" + commas(append(parts, "''")) + ")"
}

// discover finds the cluster in which the server has replicas, or shards if those are wanted.
// An engine in the options is taken at its word, which is the way to a plain table on such a server.
func (t *topology) discover(ctx context.Context, session *wire.Session, options *Options) error {
	if options.Engine != "" && !options.Distributed && !engineOf(options, false).replicated() {
		return nil
	}

	clusters, err := ownClusters(ctx, session)
	if hasCode(err, codeAccessDenied) {
		t.hidden = true
		return nil
	}

	clusters = slices.DeleteFunc(clusters, func(c cluster) bool { return !c.hasReplicas() && !options.Distributed })
	if len(clusters) == 1 {
		t.cluster = clusters[0]
		return nil
	}

	for _, c := range clusters {
		t.rivals = append(t.rivals, c.name)
	}

	return err
}

// ownClusters returns the clusters of several servers that this one is in, provided that it is set up to replicate.
func ownClusters(ctx context.Context, session *wire.Session) ([]cluster, error) {
	_, err := session.Query(ctx, "SELECT getMacro('replica')", nil)
	if isRefusal(err) {
		return nil, nil
	}

	if err != nil {
		return nil, err
	}

	// Each Replicated database has a cluster of its own, and Kubernetes operators add some named all-*, for monitoring.
	return readClusters(ctx, session, "max(is_local) AND count() > 1 AND max(database_replica_name) = '' AND cluster NOT LIKE 'all-%'")
}

// readTopology also remembers it, for the methods that may do no I/O.
func (t *table) readTopology(ctx context.Context, session *wire.Session) (topology, error) {
	found, err := t.sink.readTopology(ctx, session, t.name().database)
	if err == nil {
		t.topology.Store(&found)
	}

	return found, err
}

func (t *table) knownTopology() topology {
	if found := t.topology.Load(); found != nil {
		return *found
	}

	return topology{cluster: cluster{name: t.sink.options.Cluster}}
}

// HasShards implements feature.ShardFinder.
func (t *table) HasShards(ctx context.Context) (sharded bool, err error) {
	err = t.sink.withServer(ctx, func(r reading) error {
		found, err := t.readTopology(ctx, r.session)
		if err != nil || found.name != "" || found.cloud || found.hidden {
			sharded = found.shards > 1
			return err
		}

		// Shards with no replicas are not discovered until they are asked for.
		clusters, err := ownClusters(ctx, r.session)
		sharded = len(clusters) == 1 && clusters[0].shards > 1

		return err
	})

	return sharded, err
}

// allowsCreation fails if it is not clear on which servers a table is to be created.
func (t topology) allowsCreation(options *Options, session *wire.Session) error {
	switch {
	case t.hidden && len(session.Addresses()) > 1:
		return &sink.BlockedError{
			Reason: "permission", Remedy: "grant SELECT ON system.clusters, or name the cluster in clickhouse.cluster",
			Err: errors.New("a new table belongs on every replica, but this user may not see which those are"),
		}
	case len(t.rivals) > 0:
		return &sink.BlockedError{
			Reason: "configuration", Remedy: "name one in clickhouse.cluster, or set clickhouse.engine for a table on this server alone",
			Err: fmt.Errorf("a new table belongs on every replica, but the server is in the clusters %s", commas(t.rivals)),
		}
	case options.Distributed && t.name == "" && !t.cloud:
		return &sink.BlockedError{
			Reason: "configuration", Remedy: "name it in clickhouse.cluster",
			Err: errors.New("clickhouse.distributed is set, but no cluster can be seen that the server is in"),
		}
	default:
		return nil
	}
}
