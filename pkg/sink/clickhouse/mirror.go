package clickhouse

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/sinkd/sinkd/internal/cdc/mirror"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/schema"
	"github.com/sinkd/sinkd/pkg/sink"
	"github.com/sinkd/sinkd/pkg/sink/clickhouse/internal/wire"
)

const replacingEngine = "ReplacingMergeTree"

// mirrorSettings are for the queries that read a mirror's rows back.
var mirrorSettings = wire.Settings{
	"output_format_binary_write_json_as_string": "1",
	"final": "0",
	"do_not_merge_across_partitions_select_final": "0",
	"prefer_column_name_to_alias":                 "0",
}

// replacing returns nil unless the table that holds the rows is a ReplacingMergeTree.
func (s *snapshot) replacing() *sink.Replacing {
	storage := s.storage()
	if storage == nil || storage.family() != replacingEngine {
		return nil
	}

	r := &sink.Replacing{Sorted: storage.storedIn(storage.sortingKey), Placed: storage.storedIn(storage.partitionKey, s.shardingKey)}

	// The arguments that are not names say where the replicas meet.
	for _, argument := range listAt(after(tokenize(storage.engineFull), storage.engine)) {
		if name := argument[0]; name.isName() && r.Version == "" {
			r.Version = name.value
		} else if name.isName() {
			r.Deleted = name.value
		}
	}

	r.Identity = wholeNames(tokenize("(" + storage.sortingKey + ")"))

	return r
}

// wholeNames returns the plain columns in a bracketed list. The server keeps redundant brackets.
func wholeNames(list []token) (names []string) {
	for _, part := range listAt(list) {
		if len(part) == 1 && part[0].isName() {
			names = append(names, part[0].value)
		} else if inner := listAt(part); len(inner) > 0 && !slices.ContainsFunc(part[1:len(part)-1], func(t token) bool { return t.depth == part[0].depth }) {
			names = append(names, wholeNames(part)...)
		}
	}

	return names
}

// storedIn returns the columns, among those that records can fill, that expressions depend on.
func (l *layout) storedIn(expressions ...string) (names []string) {
	for _, f := range l.dependencies(expressions...) {
		if !f.Computed() {
			names = append(names, f.Name)
		}
	}

	return names
}

// withMirrorEngine returns the options for creating a table, with a mirror's engine if the columns are a mirror's.
func withMirrorEngine(options Options, columns []schema.Field) *Options {
	arguments := namesByRole(columns, schema.RoleVersion, schema.RoleDeleted)
	if len(arguments) == 2 && indexOfRole(columns, schema.RoleOperation) < 0 && slices.ContainsFunc(columns, func(f schema.Field) bool { return f.Key }) {
		options.Engine = strings.TrimSpace(options.Engine)
		if options.Engine == "" {
			options.Engine = replacingEngine
		}

		if strings.HasSuffix(options.Engine, replacingEngine) {
			options.Engine += "(" + commas(arguments) + ")"
		}
	}

	return &options
}

// LastVersions returns the highest value of a column by partition, and under -1 that of the rows that name none.
func (t *table) LastVersions(ctx context.Context, column, topic string) (map[int32]uint64, error) {
	versions := map[int32]uint64{}
	return versions, t.sink.withSession(ctx, func(session *wire.Session) error {
		p, err := t.publicationOn(ctx, session, &unit{table: t})
		if err != nil {
			return err
		}

		if err := (&lookup{publication: p}).catchUp(ctx); err != nil {
			return err
		}

		partition, fields := "-1", p.now.columns.Fields()
		if named := namesByRole(fields, schema.RolePartition); named != nil {
			partition = "ifNull(toInt32OrNull(toString(" + named[0] + ")), -1)"
			if topics := namesByRole(fields, schema.RoleTopic); topics != nil {
				partition = fmt.Sprintf("if(ifNull(toString(%s), '') = %s, %s, -1)", topics[0], schema.QuoteText(topic), partition)
			} else {
				// Rows from before the column was added read as partition 0.
				partition = fmt.Sprintf("if(%[1]s = 0, -1, %[1]s)", partition)
			}
		}

		rows, err := session.Query(ctx, fmt.Sprintf("SELECT toString(toInt32(%[1]s)), toString(ifNull(max(%[2]s), 0)) FROM %[3]s GROUP BY 1",
			partition, schema.QuoteName(column), p.now.name.sql()), p.server.settings(lookupSettings, mirrorSettings))
		for _, row := range rows {
			index, _ := strconv.ParseInt(row[0], 10, 32)
			versions[int32(index)], _ = strconv.ParseUint(row[1], 10, 64) // a wider number gives the highest
		}

		return err
	})
}

// publicationOn looks at the table for a statement other than the unit's insert.
func (t *table) publicationOn(ctx context.Context, session *wire.Session, u *unit) (p *publication, err error) {
	p = &publication{unit: u, session: session}
	if p.server, err = t.sink.server(ctx, session); err != nil {
		return nil, err
	}

	if p.now, err = t.readIfChanged(ctx, session); err == nil && p.now == nil {
		err = stale("%s is gone", t.name())
	}

	return p, err
}

// changeUnit is a unit whose batches may be change data. If they are not, it adds nothing.
type changeUnit struct {
	*unit
	// changes is any batch's, for the indexes of the columns.
	changes *batch.Changes
	// given has the rows as they came, since staging puts filled ones in their place and may be repeated.
	given     []batch.Rows
	truncates []truncate
	waits     []mirror.Wait
	// unfillable are the rows whose unchanged values are nowhere, with the reason.
	unfillable map[rowKey]string
	filledSize int
	// sparse is set if the unit leaves out offsets between its rows, as one of replayed dead letters does.
	sparse bool
}

func (u *changeUnit) Append(ctx context.Context, rows batch.Rows) error {
	changes := rows.Batch.Changes
	if changes == nil || rows.Len() == 0 {
		return u.unit.Append(ctx, rows)
	}

	u.changes = changes
	for _, row := range changes.Truncates {
		if row >= rows.From && row < rows.To {
			at := mirror.Truncate{At: pointOf(rows.Batch, row), Version: numberAt(rows.Batch, changes.Version, row)}
			u.truncates = append(u.truncates, truncate{u.scopeOf(rows.Batch.Topic), at})
		}
	}

	if len(changes.Truncates) == 0 {
		u.given = append(u.given, rows)
	} else {
		u.given = append(u.given, keepRows([]batch.Rows{rows}, func(_ *batch.Batch, i int) bool {
			_, found := slices.BinarySearch(changes.Truncates, i)
			return !found
		})...)
	}

	return u.unit.Append(ctx, rows)
}

func numberAt(b *batch.Batch, column, row int) uint64 {
	return binary.LittleEndian.Uint64(b.Columns[column].Data[8*row:])
}

func pointOf(b *batch.Batch, row int) mirror.Point {
	if b.Changes.Position < 0 || b.Changes.Time < 0 {
		return mirror.Point{}
	}

	return mirror.Point{Position: numberAt(b, b.Changes.Position, row), Time: int64(numberAt(b, b.Changes.Time, row))}
}

// deletedMark is what the delete column holds for a deleted row: 1 or, where it is a sign, -1.
func (u *changeUnit) deletedMark() int8 {
	if u.columns.Fields()[u.changes.Deleted].Type.Kind == schema.Int {
		return -1
	}

	return 1
}

func (u *changeUnit) isDeleted(b *batch.Batch, row int) bool {
	return int8(b.Columns[u.changes.Deleted].Data[row]) == u.deletedMark()
}

func (u *changeUnit) columnName(i int) string { return schema.QuoteName(u.columns.Fields()[i].Name) }

func (u *changeUnit) isMirror() bool { return u.changes != nil && len(u.changes.Key) > 0 }

// Stage fills in unchanged values. It returns sink.ErrTooLarge, with the unit staged all the same, if they make it so.
func (u *changeUnit) Stage(ctx context.Context, spans []sink.Span) error {
	if !u.isMirror() {
		return nil
	}

	u.rows, u.waits, u.unfillable, u.filledSize = slices.Clone(u.given), nil, map[rowKey]string{}, 0

	for i := 1; i < len(spans); i++ {
		u.sparse = u.sparse || spans[i].Topic == spans[i-1].Topic && spans[i].Partition == spans[i-1].Partition
	}

	if err := u.fill(ctx); err != nil {
		return err
	}

	if u.count > 1 && u.filledSize > u.table.sink.options.MaxBytes {
		return sink.ErrTooLarge
	}

	return nil
}

// Waits lists the rows whose unchanged values may be in changes that other partitions have yet to deliver.
func (u *changeUnit) Waits() []mirror.Wait { return u.waits }

func (u *changeUnit) Publish(ctx context.Context, attempt sink.Attempt) error {
	var err error
	if u.isMirror() {
		err = u.publishMirror(ctx, attempt)
	} else {
		err = u.unit.Publish(ctx, attempt)
	}

	if refused, ok := errors.AsType[*sink.RefusedError](err); ok && u.changes != nil {
		u.addVersions(refused.Rows)
	}

	return err
}

func (u *changeUnit) addVersions(refusals []sink.Refusal) {
	for n, refusal := range refusals {
		for _, b := range u.held {
			if i, found := slices.BinarySearch(b.Offsets, refusal.Offset); found && b.Partition == refusal.Partition && b.Topic == refusal.Topic {
				refusals[n].Version = numberAt(b, b.Changes.Version, i)
			}
		}
	}
}

// publishMirror writes a truncate's mark before it removes rows, and reads the marks after it inserts
// rows. So of two instances, one with a truncate and one with rows that it removes, one sees the other's work.
func (u *changeUnit) publishMirror(ctx context.Context, attempt sink.Attempt) error {
	if len(u.truncates) > 0 {
		if err := u.onServer(ctx, u.markTruncates); err != nil {
			return err
		}
	}

	u.deleteLate(u.table.snapshot().truncates())

	if refused := u.refuseUnfillable(); len(refused) > 0 {
		return &sink.RefusedError{Rows: refused, Written: attempt.InDoubt || u.written}
	}

	// An earlier attempt may have stored late rows as live, and its token would keep these out.
	inDoubt := attempt.InDoubt || u.written

	if err := u.unit.Publish(ctx, attempt); err != nil || u.changes.Position < 0 {
		return err
	}

	return u.onServer(ctx, func(ctx context.Context, p *publication) error {
		marks := p.now.truncates()
		if late, missed := u.deleteLate(marks); missed || late && inDoubt || len(u.truncates) > 0 {
			return u.sweep(ctx, p, marks)
		}

		return nil
	})
}

func (u *changeUnit) onServer(ctx context.Context, job func(context.Context, *publication) error) error {
	return u.table.sink.withSession(ctx, func(session *wire.Session) error {
		p, err := u.table.publicationOn(ctx, session, u.unit)
		if err != nil {
			return err
		}

		if err := u.fits(p.now); err != nil {
			return err
		}

		return job(ctx, p)
	})
}

func (u *changeUnit) refuseUnfillable() (refused []sink.Refusal) {
	if len(u.unfillable) > 0 {
		u.rows = keepRows(u.rows, func(b *batch.Batch, i int) bool {
			reason, found := u.unfillable[rowKey{b, i}]
			found = found && !u.isDeleted(b, i)
			if found {
				refused = append(refused, sink.Refusal{Topic: b.Topic, Partition: b.Partition, Offset: b.Offsets[i], Reason: reason})
			}

			return !found
		})
	}

	return refused
}
