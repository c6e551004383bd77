package clickhouse

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/sinkd/sinkd/internal/cdc/mirror"
	"github.com/sinkd/sinkd/pkg/schema"
	"github.com/sinkd/sinkd/pkg/sink/clickhouse/internal/wire"
)

// A truncate's mark is stored as the name of a constraint, because adding those commutes and costs inserts nothing.
const markPrefix = "_sinkd_truncated_"

var markPattern = regexp.MustCompile(`CONSTRAINT ` + markPrefix + `(\d+)_(\d+)_(\d+)_(\d+) ASSUME`)

func markName(m mirror.Mark) string {
	return fmt.Sprintf("%s%d_%d_%d_%d", markPrefix, m.Scope, m.At.Position, m.At.Time, m.Version)
}

func (s *snapshot) marks() (marks []mirror.Mark) {
	storage := s.storage()
	if storage == nil || !strings.Contains(storage.create, markPrefix) {
		return nil
	}

	for _, match := range markPattern.FindAllStringSubmatch(storage.create, -1) {
		scope, _ := strconv.ParseUint(match[1], 10, 32)
		mark := mirror.Mark{Scope: uint32(scope)}
		mark.At.Position, _ = strconv.ParseUint(match[2], 10, 64)
		mark.At.Time, _ = strconv.ParseInt(match[3], 10, 64)
		mark.Version, _ = strconv.ParseUint(match[4], 10, 64)
		marks = append(marks, mark)
	}

	return marks
}

// KnownMarks implements mirror.Truncator.
func (t *table) KnownMarks() []mirror.Mark { return t.snapshot().marks() }

// ReadMarks implements mirror.Truncator.
func (t *table) ReadMarks(ctx context.Context, layout mirror.Layout) (marks []mirror.Mark, err error) {
	err = t.whileFitting(ctx, layout.Description, func(p *publication) error {
		marks = p.now.marks()
		return nil
	})

	return marks, err
}

// ChangeMarks implements mirror.Truncator.
func (t *table) ChangeMarks(ctx context.Context, layout mirror.Layout, add, drop []mirror.Mark) error {
	var commands []string
	for _, mark := range drop {
		commands = append(commands, "DROP CONSTRAINT IF EXISTS "+markName(mark))
	}

	for _, mark := range add {
		commands = append(commands, "ADD CONSTRAINT IF NOT EXISTS "+markName(mark)+" ASSUME 1")
	}

	return t.whileFitting(ctx, layout.Description, func(p *publication) error {
		storage := p.now.storage()
		if storage == nil {
			return stale("the table behind %s is gone", p.now.name)
		}

		cluster := cmp.Or(t.sink.options.Cluster, p.now.cluster)
		statement := "ALTER TABLE " + storage.name.sql() + onCluster(cluster) + " " + commas(commands)

		settings := p.server.settings(typeSettings, ddlSettings)
		if storage.replicated() {
			settings["alter_sync"] = "2"
		}

		if err := p.session.Run(ctx, wire.Request{SQL: statement, Settings: settings}); err != nil {
			return refusedDDL(fmt.Errorf("note a truncate in %s: %w", storage.name, err), "run "+statement)
		}

		_, err := t.read(ctx, p.session)

		return err
	})
}

// DeleteBefore implements mirror.Truncator. Each delete wins over its row as the later insert. Unlike a mutation, this reaches views.
func (t *table) DeleteBefore(ctx context.Context, layout mirror.Layout, marks []mirror.Mark) error {
	return t.whileFitting(ctx, layout.Description, func(p *publication) error {
		if p.now.storage() == nil || len(marks) == 0 {
			return stale("%s has lost the mark of a truncate", p.now.name)
		}

		if err := p.catchUp(ctx); err != nil {
			return err
		}

		var removed []string
		for _, mark := range marks {
			removed = append(removed, removedSQL(layout, mark))
		}

		statement := fmt.Sprintf("INSERT INTO %[1]s (%[2]s, %[3]s) SELECT %[2]s, %[4]d FROM %[1]s FINAL WHERE %[3]s != %[4]d AND (%[5]s)",
			p.now.name.sql(), nameList(p.now.keptInDelete(layout)), columnName(layout, layout.Deleted), layout.DeletedMark(),
			strings.Join(removed, " OR "))

		// Two such statements can insert the same rows, and both are needed.
		settings := p.server.settings(insertSettings, typeSettings, lookupSettings, mirrorSettings)
		settings["insert_deduplication_token"] = rand.Text()

		if err := p.session.Run(ctx, wire.Request{SQL: statement, Settings: settings}); err != nil {
			return fmt.Errorf("remove the truncated rows of %s: %w", p.now.name, err)
		}

		return nil
	})
}

// keptInDelete returns the columns that a delete must copy from its row, to be accepted and to lie beside it.
func (s *snapshot) keptInDelete(layout mirror.Layout) (names []string) {
	storage := s.storage()

	expressions := []string{storage.sortingKey, storage.partitionKey, s.shardingKey}
	for _, check := range storage.checks {
		expressions = append(expressions, check.expression)
	}

	needed := storage.storedIn(expressions...)
	for i, f := range layout.Columns.Fields() {
		isStored := f.DefaultKind <= schema.Default
		if isStored && i != layout.Deleted && (f.Role != "" || i == layout.Version || slices.Contains(needed, f.Name)) {
			names = append(names, f.Name)
		}
	}

	return names
}

// removedSQL is mirror.Mark's Covers and Removes, as a condition on a row.
func removedSQL(layout mirror.Layout, mark mirror.Mark) string {
	position, version := columnName(layout, layout.Position), columnName(layout, layout.Version)
	millis := "toUnixTimestamp64Milli(" + columnName(layout, layout.Time) + ")"

	samePoint := fmt.Sprintf("%s = %d AND %s = %d", position, mark.At.Position, millis, mark.At.Time)
	positioned := fmt.Sprintf("%s != 0 AND %d != 0", position, mark.At.Position)
	timesDecide := fmt.Sprintf("%[1]s != 0 AND %[2]d != 0 AND (NOT (%[3]s) OR abs(%[1]s - %[2]d) > %[4]d)",
		millis, mark.At.Time, positioned, mirror.Skew)
	byVersion := fmt.Sprintf("%s < %d", version, mark.Version)

	condition := fmt.Sprintf("multiIf(%s, %s, %s, %s < %d, %s, %s < %d, %s)",
		samePoint, byVersion, timesDecide, millis, mark.At.Time, positioned, position, mark.At.Position, byVersion)

	if topic := namesByRole(layout.Columns.Fields(), schema.RoleTopic); topic != nil && mark.Scope != 0 {
		condition += fmt.Sprintf(" AND CRC32(ifNull(toString(%s), '')) IN (0, %d)", topic[0], mark.Scope)
	}

	return "(" + condition + ")"
}
