package clickhouse

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/sinkd/sinkd/pkg/sink"
	"github.com/sinkd/sinkd/pkg/sink/clickhouse/internal/wire"
)

// ddlSettings make a statement report another server's failure as an error, and wait only briefly for one that is down.
// That server runs the statement when it comes back.
var ddlSettings = wire.Settings{
	"distributed_ddl_output_mode":                   "none_only_active",
	"distributed_ddl_task_timeout":                  "3",
	"alter_sync":                                    "1",
	"replication_wait_for_inactive_replica_timeout": "0",
}

// ddlCluster returns the cluster that a change to an existing table must name, if any.
func (t *table) ddlCluster(now *snapshot) string {
	if now.cloud || spreadsDDL(now.databaseEngine) {
		return ""
	}

	return cmp.Or(t.sink.options.Cluster, now.cluster)
}

// submitDDL is runDDL for a statement that each retry would otherwise add to the cluster's queue.
func (t *table) submitDDL(ctx context.Context, r reading, statement string, overrides wire.Settings) error {
	return t.queued.submit(statement, time.Now(), func() error { return r.runDDL(ctx, statement, overrides) })
}

// runDDL takes settings that override the usual ones.
func (r reading) runDDL(ctx context.Context, statement string, overrides wire.Settings) error {
	settings := r.server.settings(typeSettings, ddlSettings, overrides)
	if r.server.release < minRelease {
		settings["distributed_ddl_output_mode"] = "none"
	}

	return r.session.Run(ctx, wire.Request{
		SQL: statement, Settings: settings,
		Awaits: "a change to a table, which waits for other servers, and for a new type also for stored parts to be rewritten; " +
			"see system.replicas and system.mutations",
	})
}

// isQueued reports whether a DDL statement stands, but some server has yet to run it.
func isQueued(err error) bool { return hasCode(err, codeTimeout, codeUnfinished) }

// confirmQueued takes a statement that is queued for a success as soon as this server has run it.
func confirmQueued(ctx context.Context, ddlErr error, done func() (bool, error)) error {
	if !isQueued(ddlErr) {
		return ddlErr
	}

	if ok, err := pollBriefly(ctx, done); ok || err != nil {
		return err
	}

	return fmt.Errorf("%w; see system.distributed_ddl_queue for what it waits behind", ddlErr)
}

// refusedDDL blocks on an error that trying again will not mend.
func refusedDDL(err error, remedy string) error {
	if !isRefusal(err) {
		return err
	}

	return &sink.BlockedError{Reason: "schema_change", Err: err, Remedy: remedy}
}
