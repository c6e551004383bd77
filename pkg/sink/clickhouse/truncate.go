package clickhouse

import (
	"context"
	"crypto/rand"
	"fmt"
	"hash/crc32"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/sinkd/sinkd/internal/cdc/mirror"
	"github.com/sinkd/sinkd/pkg/schema"
	"github.com/sinkd/sinkd/pkg/sink/clickhouse/internal/wire"
)

// truncate is a mirror's memory of a TRUNCATE at the source. It is stored as the
// name of a constraint, because adding those commutes and costs inserts nothing.
type truncate struct {
	// scope tells the topics of a table apart, where its rows name theirs.
	scope uint32
	mirror.Truncate
}

const truncatePrefix = "_sinkd_truncated_"

var truncateName = regexp.MustCompile(`CONSTRAINT ` + truncatePrefix + `(\d+)_(\d+)_(\d+)_(\d+) ASSUME`)

func (t truncate) name() string {
	return fmt.Sprintf("%s%d_%d_%d_%d", truncatePrefix, t.scope, t.At.Position, t.At.Time, t.Version)
}

func (t truncate) supersedes(other truncate) bool {
	return t.scope == other.scope && t.Supersedes(other.Truncate)
}

func (s *snapshot) truncates() (marks []truncate) {
	s = s.storage()
	if s == nil || !strings.Contains(s.create, truncatePrefix) {
		return nil
	}

	for _, match := range truncateName.FindAllStringSubmatch(s.create, -1) {
		scope, _ := strconv.ParseUint(match[1], 10, 32)
		mark := truncate{scope: uint32(scope)}
		mark.At.Position, _ = strconv.ParseUint(match[2], 10, 64)
		mark.At.Time, _ = strconv.ParseInt(match[3], 10, 64)
		mark.Version, _ = strconv.ParseUint(match[4], 10, 64)
		marks = append(marks, mark)
	}

	return marks
}

// scopeOf is ClickHouse's CRC32 of the topic, or 0 if the table has no column for it.
func (u *changeUnit) scopeOf(topic string) uint32 {
	if indexOfRole(u.columns.Fields(), schema.RoleTopic) < 0 {
		return 0
	}

	return crc32.ChecksumIEEE([]byte(topic))
}

// markTruncates adds the unit's truncates to the table, and drops those that they supersede.
func (u *changeUnit) markTruncates(ctx context.Context, p *publication) error {
	stored := p.now.truncates()
	all := slices.Concat(stored, u.truncates)

	var commands []string
	for i, mark := range all {
		superseded := slices.ContainsFunc(all, func(other truncate) bool { return other.supersedes(mark) })
		if i < len(stored) && superseded {
			commands = append(commands, "DROP CONSTRAINT IF EXISTS "+mark.name())
		} else if !superseded && slices.Index(all, mark) == i && i >= len(stored) {
			commands = append(commands, "ADD CONSTRAINT IF NOT EXISTS "+mark.name()+" ASSUME 1")
		}
	}

	if len(commands) == 0 {
		return nil
	}

	storage, cluster := p.now.storage(), u.table.sink.options.Cluster
	if storage == nil {
		return stale("the table behind %s is gone", p.now.name)
	} else if cluster == "" {
		cluster = p.now.cluster
	}

	statement, settings := "ALTER TABLE "+storage.name.sql()+onCluster(cluster)+" "+commas(commands), p.server.settings(typeSettings, ddlSettings)
	if storage.replicated() {
		settings["alter_sync"] = "2"
	}

	if err := p.session.Run(ctx, wire.Request{SQL: statement, Settings: settings}); err != nil {
		return refusedDDL(fmt.Errorf("note a truncate in %s: %w", storage.name, err), "run "+statement)
	}

	_, err := u.table.read(ctx, p.session)

	return err
}

// deleteLate marks as deleted the unit's rows that a truncate has removed. It reports whether there are any, and any that were live.
func (u *changeUnit) deleteLate(marks []truncate) (late, wereLive bool) {
	for _, mark := range marks {
		for _, r := range u.rows {
			if mark.scope != 0 && mark.scope != u.scopeOf(r.Batch.Topic) {
				continue
			}

			for i := r.From; i < r.To && u.changes.Position >= 0; i++ {
				if mark.Removes(pointOf(r.Batch, i), numberAt(r.Batch, u.changes.Version, i)) {
					late, wereLive = true, wereLive || !u.isDeleted(r.Batch, i)
					r.Batch.Columns[u.changes.Deleted].Data[i] = byte(u.deletedMark())
				}
			}
		}
	}

	return late, wereLive
}

// sweep deletes the live rows that came before a truncate. Each gets a delete of its own version,
// which wins over that row as the later insert, and over no later change. Unlike a mutation this reaches views.
func (u *changeUnit) sweep(ctx context.Context, p *publication, marks []truncate) error {
	storage := p.now.storage()
	if storage == nil || len(marks) == 0 {
		return stale("%s has lost the mark of a truncate", p.now.name)
	}

	if err := (&lookup{publication: p}).catchUp(ctx); err != nil {
		return err
	}

	var removed []string
	for _, mark := range marks {
		condition := mark.RemovesSQL(u.columnName(u.changes.Position), "toUnixTimestamp64Milli("+u.columnName(u.changes.Time)+")", u.columnName(u.changes.Version))
		if topic := namesByRole(u.columns.Fields(), schema.RoleTopic); topic != nil && mark.scope != 0 {
			condition += fmt.Sprintf(" AND CRC32(ifNull(toString(%s), '')) IN (0, %d)", topic[0], mark.scope)
		}

		removed = append(removed, "("+condition+")")
	}

	expressions := []string{storage.sortingKey, storage.partitionKey, p.now.shardingKey}
	for _, check := range storage.checks {
		expressions = append(expressions, check.expression)
	}

	needed, deleted := storage.storedIn(expressions...), u.columnName(u.changes.Deleted)
	var copied []string
	for i, f := range u.columns.Fields() {
		if i != u.changes.Deleted && f.DefaultKind <= schema.Default && (f.Role != "" || i == u.changes.Version || slices.Contains(needed, f.Name)) {
			copied = append(copied, f.Name)
		}
	}

	settings := p.server.settings(insertSettings, typeSettings, lookupSettings, mirrorSettings)

	// Two sweeps can insert the same rows, and both are needed.
	settings["insert_deduplication_token"] = rand.Text()
	err := p.session.Run(ctx, wire.Request{Settings: settings, SQL: fmt.Sprintf(
		"INSERT INTO %[1]s (%[2]s, %[3]s) SELECT %[2]s, %[4]d FROM %[1]s FINAL WHERE %[3]s != %[4]d AND (%[5]s)",
		p.now.name.sql(), nameList(copied), deleted, u.deletedMark(), strings.Join(removed, " OR "))})
	if err != nil {
		return fmt.Errorf("remove the truncated rows of %s: %w", p.now.name, err)
	}

	return nil
}
