package clickhouse

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/sinkd/sinkd/internal/wait"
	"github.com/sinkd/sinkd/pkg/schema"
	"github.com/sinkd/sinkd/pkg/sink/clickhouse/internal/wire"
)

const (
	// maxCatchUp is how long replicas are waited for. Then the wait becomes an error, which gives its cause to the operator.
	maxCatchUp = 3 * time.Second
	// staleAfter is how long a replica takes to count as stale, so that reads through a Distributed table avoid it.
	staleAfter = 2 * time.Second
)

// syncSettings bound SYSTEM SYNC REPLICA.
var syncSettings = wire.Settings{"receive_timeout": "2"}

// freshSettings steer a read through a Distributed table away from replicas that lag or are down.
// Sequential consistency would hide all that has been stored since the last insert with a quorum.
var freshSettings = wire.Settings{
	"select_sequential_consistency":                      "0",
	"max_replica_delay_for_distributed_queries":          "1",
	"fallback_to_stale_replicas_for_distributed_queries": "1",
	"handshake_timeout_ms":                               "2000",
}

// freshness is what a query needs in order to see every earlier write, or else to fail.
type freshness struct {
	// condition is true of every row, and belongs in the query's WHERE.
	condition string
	settings  wire.Settings
}

var (
	alwaysFresh = freshness{condition: "1"}
	synced      = freshness{condition: "1", settings: freshSettings}
)

// canLag reports whether a server may lack rows that another has stored. For a Shared table, lookupSettings rule that out.
func (s *snapshot) canLag() bool {
	storage := s.storage()
	return storage != nil && storage.replicated() && !storage.shared()
}

// catchUp waits until the table can be read on replicas that hold all that has been written so far.
func (r reading) catchUp(ctx context.Context, table *snapshot) (freshness, error) {
	switch {
	case !table.canLag():
		return alwaysFresh, nil
	case table.cluster != "":
		return r.catchUpShards(ctx, table)
	}

	storage := table.storage()
	sync := "SYSTEM SYNC REPLICA " + storage.name.sql() + " LIGHTWEIGHT"

	syncErr := r.session.Run(ctx, wire.Request{SQL: sync, Settings: r.server.settings(syncSettings)})

	switch {
	case syncErr == nil && r.session.StaysOnOneServer():
		return synced, nil
	case syncErr != nil && !hasCode(syncErr, codeTimeout, codeAccessDenied):
		return freshness{}, syncErr
	}

	// Keeper tells why a sync fails, and whether a load balancer has sent it to another replica than the read.
	replicas, err := r.awaitReplicas(ctx, table, func(shard []replicaState, _ time.Duration) bool {
		return slices.ContainsFunc(shard, func(p replicaState) bool { return p.answered && p.readable() })
	})

	switch {
	case err == nil:
		return onlyOn(replicas, storage.name), nil
	case hasCode(err, codeAccessDenied) && syncErr == nil:
		return synced, nil
	case hasCode(err, codeAccessDenied) && hasCode(syncErr, codeAccessDenied):
		return freshness{}, syncErr
	case hasCode(err, codeAccessDenied):
		err = fmt.Errorf("the replica of %s at %s cannot fetch parts that another replica stored; "+
			"see system.replication_queue there, and start any replica that is down", storage.name, r.session.Address())
	}

	r.session.Avoid()

	return freshness{}, err
}

func (r reading) catchUpShards(ctx context.Context, table *snapshot) (freshness, error) {
	replicas, err := r.awaitReplicas(ctx, table, func(shard []replicaState, waited time.Duration) bool {
		lagging := slices.ContainsFunc(shard, func(p replicaState) bool { return p.active && !p.complete })
		return slices.ContainsFunc(shard, replicaState.readable) && (!lagging || waited > staleAfter)
	})
	if err != nil {
		return freshness{}, err
	}

	return onlyOn(replicas, table.storage().name), nil
}

// laggingMessage is the server's error if a read reaches a replica that has not caught up.
const laggingMessage = "the read reached a replica that lags or has lost its connection to Keeper"

// onlyOn makes a read fail on any replica but the readable ones. A server works out the subquery even if it finds no row.
func onlyOn(replicas []replicaState, storage tableName) freshness {
	var paths []string
	for _, p := range replicas {
		if p.readable() {
			paths = append(paths, p.path)
		}
	}

	condition := fmt.Sprintf("0 IN (SELECT throwIf(replica_path NOT IN %s, %s) FROM system.replicas WHERE %s)",
		textList(paths), schema.QuoteText(laggingMessage), storage.filter("table"))

	return freshness{condition: condition, settings: freshSettings}
}

// awaitQuorum waits until, in each shard, as many replicas as insert_quorum asks for hold all that has been written so far.
func (r reading) awaitQuorum(ctx context.Context, table *snapshot) error {
	if !r.needsQuorum(table) {
		return nil
	}

	_, err := r.awaitReplicas(ctx, table, func(shard []replicaState, _ time.Duration) bool {
		complete := 0
		for _, p := range shard {
			if p.complete {
				complete++
			}
		}

		return complete >= r.server.quorumOf(len(shard))
	})
	if err != nil {
		return fmt.Errorf("insert_quorum = %s is not met: %w", r.server.quorum, err)
	}

	return nil
}

// needsQuorum is false for a Shared table, whose every insert is durable.
func (r reading) needsQuorum(table *snapshot) bool { return r.server.hasQuorum() && table.canLag() }

// replicaState is how far a replica has come since a wait began.
type replicaState struct {
	*replica

	// goal is where the log ended when the wait began, and queued is set once the replica has copied that much.
	goal   int64
	queued bool
	// lastFetch is the newest entry of the queue just after that. Later ones are of no concern.
	lastFetch string
	listed    bool
	// complete is set once the replica holds all that was written before the wait.
	complete bool
}

// readable leaves out a replica that is inactive, because it may still show parts whose quorum has failed.
func (p replicaState) readable() bool { return p.complete && p.active }

// advance takes the next look. One look is no snapshot, so a queue counts only in a look after the one that saw its pointer.
func (p replicaState) advance(now *replica) replicaState {
	p.replica = now

	switch {
	case now.cloning:
		return replicaState{replica: now, goal: p.goal}
	case !p.queued:
		p.queued = now.logPointer >= p.goal
		return p
	case !p.listed && len(now.fetches) > 0:
		p.lastFetch = now.fetches[len(now.fetches)-1].node
	}

	p.listed = true
	p.complete = len(now.fetches) == 0 || now.fetches[0].node > p.lastFetch

	return p
}

// shardGoal reports whether the replicas of one shard have come far enough.
type shardGoal func(shard []replicaState, waited time.Duration) bool

// awaitReplicas returns all replicas once each shard has met the goal.
func (r reading) awaitReplicas(ctx context.Context, table *snapshot, enough shardGoal) ([]replicaState, error) {
	var start time.Time
	known := map[string]replicaState{}

	for look := 0; ; look++ {
		replicas, err := r.readReplicas(ctx, table)
		if err != nil {
			return nil, err
		}

		if look == 0 {
			start = time.Now()
		}

		var all []replicaState
		shards := map[string][]replicaState{}

		for _, now := range replicas {
			before, seen := known[now.path]
			if !seen {
				before.goal = now.logEnd
			}

			p := before.advance(now)
			known[now.path] = p
			all, shards[now.shard()] = append(all, p), append(shards[now.shard()], p)
		}

		waited := time.Since(start)

		behind := slices.IndexFunc(all, func(p replicaState) bool { return !enough(shards[p.shard()], waited) })
		if behind < 0 {
			return all, nil
		}

		// On a slow server, three looks may be needed merely to see that all is well.
		if look >= 3 && waited > maxCatchUp {
			return nil, explainLag(shards[all[behind].shard()], table.storage().name)
		}

		if err := wait.Sleep(ctx, time.Duration(look)*pollInterval); err != nil {
			return nil, err
		}
	}
}

// explainLag names the replica that a shard waits for.
func explainLag(shard []replicaState, storage tableName) error {
	down := func(name string) bool {
		return slices.ContainsFunc(shard, func(p replicaState) bool { return p.name() == name && !p.active })
	}

	for _, p := range shard {
		if p.complete || !p.active || len(p.fetches) == 0 {
			continue
		}

		missing := p.fetches[0]
		if down(missing.source) {
			return fmt.Errorf("replica %[1]s of %[2]s is down, and holds the only copy of part %[3]s; start it, or if it is lost for good "+
				"run SYSTEM DROP REPLICA %[4]s FROM TABLE %[5]s",
				missing.source, storage, missing.part, schema.QuoteText(missing.source), storage.sql())
		}

		return fmt.Errorf("replica %[1]s of %[2]s has not fetched part %[3]s from replica %[4]s; check that fetches are not stopped on %[1]s "+
			"and that it can reach %[4]s: system.replication_queue on %[1]s has the last error", p.name(), storage, missing.part, missing.source)
	}

	if i := slices.IndexFunc(shard, func(p replicaState) bool { return !p.active }); i >= 0 {
		return fmt.Errorf("replica %s of %s is down or has lost its connection to Keeper; start it", shard[i].name(), storage)
	}

	if i := slices.IndexFunc(shard, func(p replicaState) bool { return !p.complete }); i >= 0 {
		return fmt.Errorf("replica %s of %s does not follow the replication log; see system.replicas there", shard[i].name(), storage)
	}

	return fmt.Errorf("%s has only %d replicas in a shard; add one", storage, len(shard))
}

// hasAppliedAlters fails if this server's replica may not know of every ALTER, as when it has just come back.
// A user who may not see system.replicas goes without the check.
func (r reading) hasAppliedAlters(ctx context.Context, table *snapshot) error {
	if !table.canLag() {
		return nil
	}

	storage := table.storage()

	query := "SELECT replica_name FROM system.replicas WHERE " + storage.name.filter("table") +
		" AND (is_readonly OR queue_size > inserts_in_queue + merges_in_queue + part_mutations_in_queue)"

	applied, err := pollBriefly(ctx, func() (bool, error) {
		rows, err := r.session.Query(ctx, query, nil)
		return len(rows) == 0, err
	})

	switch {
	case hasCode(err, codeAccessDenied):
		return nil
	case applied || err != nil:
		return err
	}

	r.session.Avoid()

	return fmt.Errorf("the replica of %s at %s has yet to apply an ALTER, or has lost its connection to Keeper; "+
		"see system.replication_queue there", storage.name, r.session.Address())
}
