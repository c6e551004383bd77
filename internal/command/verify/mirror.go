package verify

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/sinkd/sinkd/internal/cdc"
	"github.com/sinkd/sinkd/internal/cdc/mirror"
	"github.com/sinkd/sinkd/internal/destination/readback"
	"github.com/sinkd/sinkd/internal/kafka/consumer"
	"github.com/sinkd/sinkd/pkg/batch"
)

// keyMatcher works out what each key's row should be, from all of its changes that Kafka holds.
type keyMatcher struct {
	*check
	keyer      *keyer
	keyed, out sides
	// clocks has each partition's last version, as delivery would have given it.
	clocks []uint64
	now    int64
	// intended is where the units in flight ended once the rows had been read.
	intended []int64
	// truncates are by topic, or all under "" if the rows do not name theirs.
	truncates map[string]truncation
	// unknown counts the unchanged values that could not be compared.
	unknown int64

	last, row item
	values    []readback.Cell
}

// truncation is the last truncate that has surely taken effect, and the last that may have.
type truncation struct{ sure, possible mirror.Truncate }

// matchMirror gives each key's row the place of the key's last change.
func (c *check) matchMirror(ctx context.Context) (sides, error) {
	c.report.Method = ByKey

	m := &keyMatcher{
		check: c, keyed: c.newSides(true), out: c.newSides(false),
		clocks: make([]uint64, len(c.partitions)), now: time.Now().UnixMilli(), truncates: map[string]truncation{},
		keyer: c.newKeyer(false, func(_ int, column *readback.Column) bool {
			return slices.Contains(c.table.Replacing.Identity, column.Name) && column.Role == ""
		}),
	}

	if err := m.read(ctx); err != nil {
		return m.out, err
	}

	err := c.eachGroup(ctx, "matching keys", m.keyed, func(first *item) error { return m.settle(first.key) })

	if m.unknown > 0 {
		c.report.note("%d unchanged values were not compared, as the changes that set them have left Kafka, or had another key", m.unknown)
	}

	return m.out, err
}

func (m *keyMatcher) read(ctx context.Context) error {
	var held []readback.Range
	starts, err := m.offsetsAt(ctx, time.Time{}, consumer.Start)
	if err != nil {
		return err
	}

	for i, p := range m.partitions {
		held = append(held, readback.Range{From: min(starts[p], m.committed[i]), To: m.committed[i]})

		// Retention may have taken a truncate from its partition, and left the rows before it in others.
		for _, at := range m.table.Truncates(p.Topic) {
			m.noteTruncate(uint32(i), at, false)
		}
	}

	if err := m.readRecords(ctx, held, m.addRecord); err != nil {
		return err
	}

	err = m.readRows(ctx, readback.Scope{Final: true}, func(row *item) error {
		if m.changes.isDeleted(row.cells) {
			return nil
		}

		row.key = m.keyer.key(row.cells)
		return m.keyed.rows.add(row)
	})
	if err == nil {
		_, m.intended, err = m.delivered(ctx)
	}

	for i := 0; i < len(m.partitions) && err == nil; i++ {
		err = m.decodeRange(ctx, i, readback.Range{From: m.committed[i], To: m.intended[i]}, func(record *item) error {
			record.flags |= inFlight
			return m.addRecord(record)
		})
	}

	return err
}

func (m *keyMatcher) addRecord(record *item) error {
	if !m.inRange(record.place) {
		record.flags |= outside
	}

	if !record.has(rowless) {
		record.version = cdc.NextVersion(m.clocks[record.partition], record.timestamp, m.now)
		m.clocks[record.partition] = record.version
	}

	if record.has(truncates) {
		at, _ := m.changes.point(record.cells)
		m.noteTruncate(record.partition, mirror.Truncate{At: at, Version: record.version}, !record.has(inFlight) && !record.excused())
	}

	if record.has(rowless | refused | truncates) {
		return m.pass(record, 0)
	}

	record.key = m.keyer.key(record.cells)

	return m.keyed.records.add(record)
}

// pass sends a record on to its verdict, if it is in the range.
func (m *keyMatcher) pass(record *item, more flags) error {
	record.flags |= more

	if record.has(outside) {
		return nil
	}

	return m.out.records.add(record)
}

func (m *keyMatcher) scopeOf(partition uint32) string {
	if m.changes.topic < 0 {
		return ""
	}

	return m.partitions[partition].Topic
}

func (m *keyMatcher) noteTruncate(partition uint32, at mirror.Truncate, sure bool) {
	t := m.truncates[m.scopeOf(partition)]
	if at.Supersedes(t.possible) {
		t.possible = at
	}

	if sure && at.Supersedes(t.sure) {
		t.sure = at
	}

	m.truncates[m.scopeOf(partition)] = t
}

// settle takes the changes and the rows of one key.
func (m *keyMatcher) settle(key [16]byte) (err error) {
	var row *item
	if first := m.keyed.rows.popKey(key); first != nil {
		row = &m.row
		row.copyFrom(first)
	}

	// A change in flight may need a column that the table lacked when it was described, so its row is a witness too.
	moving := row != nil && row.has(placed) && readback.Range{From: m.committed[row.partition], To: m.intended[row.partition]}.Holds(row.offset)
	held := false
	m.values = m.values[:0]

	for record := m.keyed.records.popKey(key); record != nil && err == nil; record = m.keyed.records.popKey(key) {
		m.carry(record)
		switch {
		case record.has(inFlight):
			moving = true
		case record.excused() && !m.shows(record, row):
			err = m.pass(record, 0)
		default:
			if held {
				err = m.pass(&m.last, superseded)
			}

			m.last.copyFrom(record)
			held = true
		}
	}

	judged := held && !moving && !m.last.has(outside)
	if judged {
		err = cmp.Or(err, m.pass(&m.last, m.fate(row != nil)))
	} else if held {
		err = cmp.Or(err, m.pass(&m.last, superseded))
	}

	for ; row != nil && err == nil; row = m.keyed.rows.popKey(key) {
		if judged {
			row.place, row.timestamp = m.last.place, m.last.timestamp
			err = m.out.rows.add(row)
		} else if !held && !moving {
			m.report.RowsWithoutRecord++
		}
	}

	return err
}

// carry gives a change the values that it left unchanged. A dead letter's count, since the source has them.
func (m *keyMatcher) carry(record *item) {
	for i := range record.cells {
		if cell := &record.cells[i]; cell.Mark == unchanged && len(m.values) == 0 {
			cell.Mark = unknown
		} else if cell.Mark == unchanged {
			*cell = m.values[i]
		}
	}

	m.values = m.values[:0]
	if !record.has(deletes) {
		m.values = append(m.values, record.cells...)
	}
}

// shows reports whether a key's row, or its lack of one, is a change's doing. A dead letter can have been stored as well.
func (m *keyMatcher) shows(record, row *item) bool {
	if row == nil || record.has(deletes) {
		return row == nil && record.has(deletes)
	}

	for i, want := range record.cells {
		column := &m.table.Compared[i]
		if free := want.Mark == unknown || want.Mark == batch.Absent && column.Unpredictable; !free && stored(column, want) != row.cells[i] {
			return false
		}
	}

	return true
}

// fate says what truncates have done to a key's last change.
func (m *keyMatcher) fate(hasRow bool) flags {
	t := m.truncates[m.scopeOf(m.last.partition)]

	if m.last.has(deletes) {
		return 0
	}

	if at, ok := m.changes.point(m.last.cells); ok && (t.sure.Removes(at, m.last.version) || !hasRow && t.possible.Removes(at, m.last.version)) {
		return truncated
	}

	for _, cell := range m.last.cells {
		if cell.Mark == unknown && hasRow {
			m.unknown++
		}
	}

	return 0
}
