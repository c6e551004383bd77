package e2e

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sinkd/sinkd/test/harness"
)

// routedRig has a sink of any kind, and reads the ids in the tables that routes lead to.
type routedRig struct {
	*rig
	sink string
	ids  func(table string) []string
}

func newRoutedRig(t *testing.T, kind string) *routedRig {
	if kind == "parquet" {
		lake := newLakeRig(t, t.TempDir(), 1)
		ids := func(table string) []string { return idsInFolder(t, filepath.Join(lake.url, table)) }

		return &routedRig{lake.rig, lake.sink("rotate: {max_age: 50ms}"), ids}
	}

	db := harness.ClickHouse(t)
	idsIn := func(table string) []string {
		return slices.Concat(db.Query("SELECT id FROM " + table + " ORDER BY id")...)
	}

	if kind == "iceberg" {
		lake := newIcebergRig(t, db.Server.ReadableDir(t), 1)
		ids := func(table string) []string { return idsIn(lake.routed(table)) }

		return &routedRig{lake.rig, lake.sink("rotate: {max_age: 50ms}"), ids}
	}

	r := newRig(t, harness.FakeKafka(t), 1)
	r.db, r.dsn = db, db.DSN

	return &routedRig{r, "batch: {max_wait: 50ms}", idsIn}
}

// ruleChange replaces one of the first rules. The record [1,2] is stored before it, [3,4] is in the open unit, and [5,6] comes after.
type ruleChange struct {
	transform, routes string
	want              map[string][]string
}

const (
	firstTransform = "transform: {explode: id}"
	firstRoutes    = `routes: [{where: "id % 2 = 0", table: even}, {table: odd}]`
)

func TestAChangeOfRulesWithAUnitOpenLosesAndRepeatsNothing(t *testing.T) {
	t.Parallel()
	harness.WithoutRaceDetector(t)

	changes := map[string]ruleChange{
		"transform": {
			`transform: {explode: id, where: "id % 2 = 0", set: {id: id + 2}}`, firstRoutes,
			map[string][]string{"odd": {"1", "3"}, "even": {"2", "4", "8"}},
		},
		"routes": {
			firstTransform, `routes: [{where: "id % 2 = 0", table: odd}, {table: other}]`,
			map[string][]string{"odd": {"1", "3", "6"}, "even": {"2", "4"}, "other": {"5"}},
		},
	}

	for _, kind := range []string{"clickhouse", "parquet", "iceberg"} {
		for key, change := range changes {
			for _, point := range harness.CrashPoints {
				t.Run(strings.Join([]string{kind, key, string(point)}, ", "), func(t *testing.T) {
					t.Parallel()

					// Staged files are finished under any rules. The other sinks may have to build the unit again.
					newRoutedRig(t, kind).changeRules(change, point, kind != "parquet")
				})
			}
		}
	}
}

func (r *routedRig) changeRules(change ruleChange, point harness.CrashPoint, blocks bool) {
	t := r.t
	before, after := []string{r.sink, firstTransform, firstRoutes}, []string{r.sink, change.transform, change.routes}
	r.instanceID = "only"

	r.produce(0, `{"id":[1,2]}`)
	r.runOnce(0, before...)

	r.produce(0, `{"id":[3,4]}`)
	r.kafka.RunUntilCrash(harness.SinkdCommand(t, "run", "-c", r.config(before...)), r.group, point)

	harness.Eventually(t, func() error {
		if len(r.kafka.OpenIntents(r.group, r.topic)) == 0 {
			return errors.New("the kill left no unit open")
		}

		return nil
	})

	if blocks {
		expectContains(t, r.runOnce(1, after...), "rules_changed", "run the earlier configuration")
		r.runOnce(0, before...)
	}

	r.produce(0, `{"id":[5,6]}`)
	r.runOnce(0, after...)

	for table, want := range change.want {
		expectIDs(t, table, r.ids(table), want...)
	}
}
