package clickhouse

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"maps"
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

func (s *snapshot) marks() []mirror.Mark {
	if storage := s.storage(); storage != nil {
		return marksIn(storage.create)
	}

	return nil
}

// marksIn takes the statement that defines a table.
func marksIn(definition string) (marks []mirror.Mark) {
	if !strings.Contains(definition, markPrefix) {
		return nil
	}

	for _, match := range markPattern.FindAllStringSubmatch(definition, -1) {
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
		if p.now.canLag() {
			if err := p.hasAppliedAlters(ctx, p.now); err != nil {
				return err
			}

			// The last of them may have been applied since the table was read.
			now, err := t.readIfChanged(ctx, p.session)
			if err = cmp.Or(err, p.fits(now)); err != nil {
				return err
			}

			p.now = now
		}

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

		statement := "ALTER TABLE " + storage.name.sql() + onCluster(t.ddlCluster(p.now)) + " " + commas(commands)

		isNoted := func() (bool, error) {
			now, err := t.read(ctx, p.session)
			return now != nil && hasAll(now.marks(), add), err
		}

		// Other instances read the marks on other replicas, so all that are up must have them.
		err := confirmQueued(ctx, t.submitDDL(ctx, p.reading, statement, wire.Settings{"alter_sync": "2"}), isNoted)
		if err != nil {
			return refusedDDL(fmt.Errorf("note a truncate in %s: %w", storage.name, err), "run "+statement)
		}

		_, err = t.read(ctx, p.session)

		return err
	})
}

// hasAll reports whether each wanted mark is among those stored, or is superseded by one.
func hasAll(stored, wanted []mirror.Mark) bool {
	return !slices.ContainsFunc(wanted, func(mark mirror.Mark) bool {
		return !slices.ContainsFunc(stored, func(s mirror.Mark) bool {
			return s == mark || s.Scope == mark.Scope && s.Truncate.Supersedes(mark.Truncate)
		})
	})
}

// awaitMarks fails unless every server that answers has the marks. One that is down applies them before its marks are read.
func (p *publication) awaitMarks(ctx context.Context, marks []mirror.Mark) error {
	storage := p.now.storage()

	cluster := cmp.Or(p.now.cluster, p.table.ddlCluster(p.now))
	if cluster == "" && p.now.databaseEngine == replicatedDatabase {
		cluster = storage.name.database
	}

	if cluster == "" || storage.shared() {
		return nil
	}

	var behind string

	done, err := pollBriefly(ctx, func() (bool, error) {
		replies, err := p.survey(ctx, cluster, []string{"create_table_query"}, "system.tables WHERE "+storage.name.filter("name"))
		maps.DeleteFunc(replies.rows, func(_ string, rows [][]string) bool { return len(rows) == 0 || hasAll(marksIn(rows[0][0]), marks) })

		if err != nil || len(replies.rows) == 0 {
			return err == nil, err
		}

		sidelined, err := p.sidelined(ctx, cluster, storage.name)
		if err != nil {
			return false, err
		}

		for host := range replies.rows {
			if !sidelined[host] {
				behind = host
				return false, nil
			}
		}

		return true, nil
	})

	switch {
	case done || hasCode(err, codeAccessDenied):
		return nil
	case err != nil:
		return err
	default:
		return fmt.Errorf("%s on %s has yet to note a truncate; see system.distributed_ddl_queue and system.replication_queue there",
			storage.name, behind)
	}
}

// DeleteBefore implements mirror.Truncator. Each delete wins over its row as the later insert. Unlike a mutation, this reaches views.
func (t *table) DeleteBefore(ctx context.Context, layout mirror.Layout, marks []mirror.Mark) error {
	return t.whileFitting(ctx, layout.Description, func(p *publication) error {
		if p.now.storage() == nil || len(marks) == 0 {
			return stale("%s has lost the mark of a truncate", p.now.name)
		}

		if err := p.awaitMarks(ctx, marks); err != nil {
			return err
		}

		// An earlier attempt's deletes may lack their quorum, and would hide the rows from this one.
		if err := p.awaitQuorum(ctx, p.now); err != nil {
			return err
		}

		fresh, err := p.catchUp(ctx, p.now)
		if err != nil {
			return fmt.Errorf("truncated rows must be found on replicas that hold every row: %w", err)
		}

		var removed []string
		for _, mark := range marks {
			removed = append(removed, removedSQL(layout, mark))
		}

		statement := fmt.Sprintf("INSERT INTO %[1]s (%[2]s, %[3]s) SELECT %[2]s, %[4]d FROM %[1]s FINAL"+
			" WHERE %[3]s != %[4]d AND (%[5]s) AND %[6]s",
			p.now.name.sql(), nameList(p.now.keptInDelete(layout)), columnName(layout, layout.Deleted), layout.DeletedMark(),
			strings.Join(removed, " OR "), fresh.condition)

		// Two such statements can insert the same rows, and both are needed.
		settings := p.server.settings(insertSettings, typeSettings, lookupSettings, mirrorSettings, fresh.settings)
		settings[tokenSetting] = rand.Text()

		if err := p.session.Run(ctx, wire.Request{SQL: statement, Settings: settings, Awaits: p.awaited()}); err != nil {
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
