package clickhouse

import (
	"context"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/sinkd/sinkd/internal/destination/rowset"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/schema"
	"github.com/sinkd/sinkd/pkg/sink"
	"github.com/sinkd/sinkd/pkg/sink/clickhouse/internal/native"
	"github.com/sinkd/sinkd/pkg/sink/clickhouse/internal/wire"
)

// lookup finds rows in the table by their position in Kafka.
type lookup struct {
	*publication
	// The indexes of the position columns. The topic and the timestamp are -1 if they are of no use.
	topic, partition, offset, timestamp int
	// index is -1 unless a record has several rows, of which an insert that failed may have stored some.
	index int
}

// position has zero for what the table does not hold.
type position struct {
	topic             string
	partition, offset int64
	timestamp, index  uint64
}

// lookupResult is what a lookup saw.
type lookupResult struct {
	missing []batch.Rows
	present int
	// firstBlock is no later than the block that brought any row found.
	firstBlock int64
	// unsure says why the missing rows may only be missing from a replica that lags.
	unsure error
}

// newLookup returns nil if the table does not say where the unit's rows came from.
func (p *publication) newLookup() *lookup {
	if slices.ContainsFunc(p.rows, func(r batch.Rows) bool { return r.Batch.Shadowed }) {
		return nil
	}

	l := &lookup{
		publication: p,
		topic:       p.usableColumn(schema.RoleTopic, 0, schema.String, schema.Enum),
		partition:   p.usableColumn(schema.RolePartition, 1, schema.Int, schema.UInt),
		offset:      p.usableColumn(schema.RoleOffset, 4, schema.Int, schema.UInt),
		timestamp:   p.usableColumn(schema.RoleTimestamp, 4, schema.DateTime, schema.DateTime64, schema.Int, schema.UInt),
	}
	if l.partition < 0 || l.offset < 0 {
		return nil
	}

	l.index = -1

	if slices.ContainsFunc(p.rows, repeatsOffset) {
		l.index = p.usableColumn(schema.RoleIndex, 1, schema.Int, schema.UInt)
		if l.index < 0 {
			return nil
		}
	}

	return l
}

func repeatsOffset(rows batch.Rows) bool {
	offsets := rows.Batch.Offsets[rows.From:rows.To]
	for i := 1; i < len(offsets); i++ {
		if offsets[i] == offsets[i-1] {
			return true
		}
	}

	return false
}

// usableColumn returns the column with the role if it is stored, is of a fit type, and has a value in every row.
func (p *publication) usableColumn(role schema.Role, minWidth int, kinds ...schema.Kind) int {
	i := indexOfRole(p.columns.Fields(), role)
	if i < 0 && role == schema.RoleIndex {
		i = slices.IndexFunc(p.columns.Fields(), func(f schema.Field) bool { return f.Name == "_index" })
	}

	if i < 0 {
		return -1
	}

	f := p.columns.Fields()[i]
	if f.DefaultKind > schema.Default || !slices.Contains(kinds, f.Type.Kind) || f.Type.Width() < minWidth || f.Type.Width() > 8 {
		return -1
	}

	for _, r := range p.rows {
		c := &r.Batch.Columns[i]
		if c.Len == 0 || len(c.Marks) > 0 && slices.Max(c.Marks[r.From:r.To]) != batch.Present {
			return -1
		}
	}

	return i
}

// conclusive reports whether a match can only be the very record: a recreated topic reuses offsets, but not times.
func (l *lookup) conclusive() bool { return l.topic >= 0 && l.timestamp >= 0 }

func oneTopic(rows []batch.Rows) bool {
	return !slices.ContainsFunc(rows, func(r batch.Rows) bool { return r.Batch.Topic != rows[0].Batch.Topic })
}

func (l *lookup) positionOf(b *batch.Batch, i int) position {
	at := position{partition: int64(b.Partition), offset: b.Offsets[i]}
	if l.topic >= 0 {
		at.topic = b.Topic
	}

	if l.timestamp >= 0 {
		at.timestamp = l.rawValue(b, l.timestamp, i)
	}

	if l.index >= 0 {
		at.index = l.rawValue(b, l.index, i)
	}

	return at
}

// rawValue returns a column's own bytes as a number, so that its precision need not be known.
func (l *lookup) rawValue(b *batch.Batch, column, row int) uint64 {
	var raw [8]byte

	width := l.columns.Fields()[column].Type.Width()
	copy(raw[:width], b.Columns[column].Data[width*row:])

	return binary.LittleEndian.Uint64(raw[:])
}

// run waits for replicas only if it must, because the rows that one shows are stored however far it lags.
// That is not so under a quorum, whose failure takes rows away.
func (l *lookup) run(ctx context.Context, rows []batch.Rows) (found lookupResult, err error) {
	quorum := l.needsQuorum(l.now)
	if !quorum {
		if found, err = l.look(ctx, rows, alwaysFresh); err != nil || len(found.missing) == 0 || !l.now.canLag() {
			return found, err
		}
	}

	fresh, err := l.catchUp(ctx, l.now)
	if err == nil {
		return l.look(ctx, rows, fresh)
	}

	err = fmt.Errorf("make sure whether rows in doubt are in %s: %w", l.now.name, err)
	if !hasCode(err, codeAccessDenied) {
		return lookupResult{}, err
	}

	if quorum {
		return lookupResult{}, classify(err, l.table.sink.client.User())
	}

	found.unsure = err

	return found, nil
}

func (l *lookup) look(ctx context.Context, rows []batch.Rows, fresh freshness) (lookupResult, error) {
	query, settings := l.query(rows)+" AND "+fresh.condition, l.server.settings(lookupSettings, fresh.settings)

	blocks := make(map[position]int64, native.Count(rows))
	err := l.session.Run(ctx, wire.Request{SQL: query, Settings: settings, Row: func(row []string) {
		// The query prints nothing but numbers here.
		at := position{topic: row[0]}
		at.partition, _ = strconv.ParseInt(row[1], 10, 64)
		at.offset, _ = strconv.ParseInt(row[2], 10, 64)
		at.timestamp, _ = strconv.ParseUint(row[3], 10, 64)
		at.index, _ = strconv.ParseUint(row[5], 10, 64)
		block, _ := strconv.ParseInt(row[4], 10, 64)
		blocks[at] = max(blocks[at], block)
	}})
	if err != nil {
		return lookupResult{}, fmt.Errorf("look for rows in doubt in %s: %w", l.now.name, err)
	}

	found := lookupResult{firstBlock: math.MaxInt64}
	found.missing = rowset.Keep(rows, func(row rowset.Row) bool {
		block, there := blocks[l.positionOf(row.Batch, row.Index)]
		if there {
			found.present++
			found.firstBlock = min(found.firstBlock, block)
		}

		return !there
	})

	return found, nil
}

func (l *lookup) query(rows []batch.Rows) string {
	name := func(i int) string { return schema.QuoteName(l.columns.Fields()[i].Name) }

	topic := ""
	if l.topic >= 0 {
		topic = l.columns.Fields()[l.topic].Name
	}

	where := withinSpans(spansOf(rows), topic, l.columns.Fields()[l.partition].Name, l.columns.Fields()[l.offset].Name)

	list := []string{"''", name(l.partition), name(l.offset), "0", "0", "0"}
	if l.topic >= 0 {
		list[0] = name(l.topic)
	}

	raw := func(i int) string {
		return fmt.Sprintf("reinterpretAsUInt%d(assumeNotNull(%s))", 8*l.columns.Fields()[i].Type.Width(), name(i))
	}

	if l.timestamp >= 0 {
		list[3] = raw(l.timestamp)
	}

	if l.index >= 0 {
		list[5] = raw(l.index)
	}

	if l.now.countsBlocks() {
		// In a merged part this is the first block of all, unless the table stores the column.
		list[4] = "_block_number"
	}

	for i := range list {
		list[i] = cast("assumeNotNull("+list[i]+")", "String")
	}

	return "SELECT " + commas(list) + " FROM " + l.now.name.sql() + " WHERE (" + where + ")"
}

// spansOf returns, for each partition, the smallest span that holds its rows.
func spansOf(rows []batch.Rows) (spans []sink.Span) {
	for _, r := range rows {
		offsets := r.Batch.Offsets[r.From:r.To]
		span := sink.Span{Topic: r.Batch.Topic, Partition: r.Batch.Partition, From: slices.Min(offsets), To: slices.Max(offsets) + 1}

		i := slices.IndexFunc(spans, func(s sink.Span) bool { return s.Topic == span.Topic && s.Partition == span.Partition })
		if i < 0 {
			spans = append(spans, span)
		} else {
			spans[i].From, spans[i].To = min(spans[i].From, span.From), max(spans[i].To, span.To)
		}
	}

	return spans
}

// withinSpans is a condition on the position columns of these names. The topic's is empty if there is none.
func withinSpans(spans []sink.Span, topic, partition, offset string) string {
	var conditions []string
	for _, span := range spans {
		condition := fmt.Sprintf("%s = %d AND %s BETWEEN %d AND %d",
			schema.QuoteName(partition), span.Partition, schema.QuoteName(offset), span.From, span.To-1)
		if topic != "" {
			condition = schema.QuoteName(topic) + " = " + schema.QuoteText(span.Topic) + " AND " + condition
		}

		conditions = append(conditions, "("+condition+")")
	}

	return strings.Join(conditions, " OR ")
}
