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
)

// keyMatcher works out what each key's row should be, from all of its changes that Kafka holds.
type keyMatcher struct {
	*comparison
	keyHasher *keyHasher
	// keyed holds the changes and rows by key, and out holds them once they are matched.
	keyed, out sides
	// lastChanges has, by plain record key, the last change of each of the table's keys.
	lastChanges sides
	// clocks has each partition's last version, as delivery would have given it.
	clocks []uint64
	now    int64
	// intended is where the units in flight ended once the rows had been read.
	intended []int64
	// truncates are by topic, or all under "" if the rows do not name theirs.
	truncates map[string]truncation
	// unknown counts the unchanged values that could not be compared.
	unknown int64

	// These belong to the key that is being matched: its last change so far, its row, and the values of its change before.
	last, row item
	values    []readback.Cell
}

// truncation is the last truncate that has surely taken effect, and the last that may have.
type truncation struct{ sure, possible mirror.Truncate }

// matchMirror gives each key's row the position of the key's last change.
func (c *comparison) matchMirror(ctx context.Context) (sides, error) {
	c.report.Method = ByKey

	m := &keyMatcher{
		comparison: c, keyed: c.newSides(true), out: c.newSides(false), lastChanges: c.newSides(true),
		clocks: make([]uint64, len(c.partitions)), now: time.Now().UnixMilli(), truncates: map[string]truncation{},
		keyHasher: c.newKeyHasher(false, func(_ int, column *readback.Column) bool {
			return slices.Contains(c.table.Replacing.Identity, column.Name) && column.Role == ""
		}),
	}

	if err := m.read(ctx); err != nil {
		return m.out, err
	}

	err := c.eachGroup(ctx, "matching keys", m.keyed, func(first *item) error { return m.matchKey(first.key) })
	if err == nil {
		err = m.reportStaleRows(ctx)
	}

	if m.unknown > 0 {
		c.report.note("%d unchanged values were not compared, as the changes that set them have left Kafka, or had another key", m.unknown)
	}

	return m.out, err
}

func (m *keyMatcher) read(ctx context.Context) error {
	starts, err := m.offsetsAt(ctx, time.Time{}, consumer.Start)
	if err != nil {
		return err
	}

	var retained []readback.Range
	for i, p := range m.partitions {
		retained = append(retained, readback.Range{From: min(starts[p], m.committed[i]), To: m.committed[i]})

		// Retention may have taken a truncate from its partition, and left the rows before it in others.
		for _, at := range m.table.Truncates(p.Topic) {
			m.noteTruncate(uint32(i), at, false)
		}
	}

	if err := m.readRecords(ctx, retained, m.addRecord); err != nil {
		return err
	}

	err = m.readRows(ctx, readback.Scope{Final: true}, func(row *item) error {
		if m.changes.isDeleted(row.cells) {
			return nil
		}

		row.key = m.keyHasher.key(row.cells)
		return m.keyed.rows.add(row)
	})
	if err != nil {
		return err
	}

	return m.readInFlight(ctx)
}

// readInFlight reads the changes that a running pipeline may have published while the rows were read.
func (m *keyMatcher) readInFlight(ctx context.Context) (err error) {
	if _, m.intended, err = m.delivered(ctx); err != nil {
		return err
	}

	add := func(record *item) error {
		record.flags |= inFlight
		return m.addRecord(record)
	}

	for i := range m.partitions {
		if err := m.decodeRange(ctx, i, m.inFlightRange(uint32(i)), add); err != nil {
			return err
		}
	}

	return nil
}

func (m *keyMatcher) inFlightRange(partition uint32) readback.Range {
	return readback.Range{From: m.committed[partition], To: m.intended[partition]}
}

func (m *keyMatcher) addRecord(record *item) error {
	if !m.inRange(record.position) {
		record.flags |= outside
	}

	if !record.has(givesNoRow) {
		record.version = cdc.NextVersion(m.clocks[record.partition], record.timestamp, m.now)
		m.clocks[record.partition] = record.version
	}

	if record.has(truncates) {
		at, _ := m.changes.point(record.cells)
		sure := !record.has(inFlight) && !record.excused()
		m.noteTruncate(record.partition, mirror.Truncate{At: at, Version: record.version}, sure)
	}

	if record.has(givesNoRow | refused | truncates) {
		return m.emit(record, 0)
	}

	record.key = m.keyHasher.key(record.cells)

	return m.keyed.records.add(record)
}

// emit sends a record on to its verdict, if it is in the range.
func (m *keyMatcher) emit(record *item, more flags) error {
	record.flags |= more

	if record.has(outside) {
		return nil
	}

	return m.out.records.add(record)
}

// scopeOf returns the key in m.truncates of the truncates that reach a partition's rows.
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

// matchKey takes the changes and the rows of one key.
func (m *keyMatcher) matchKey(key [16]byte) (err error) {
	var row *item
	if first := m.keyed.rows.popKey(key); first != nil {
		row = &m.row
		row.copyFrom(first)
	}

	// A key with a change in flight cannot be judged. Such a change may not have decoded, if it needs a column
	// that the table lacked when it was described, so the row's own position is looked at too.
	changing := row != nil && row.has(positioned) && m.inFlightRange(row.partition).Holds(row.offset)
	hasLast := false
	m.values = m.values[:0]

	for record := m.keyed.records.popKey(key); record != nil && err == nil; record = m.keyed.records.popKey(key) {
		m.fillUnchanged(record)
		switch {
		case record.has(inFlight):
			changing = true
		case record.excused() && !m.agreesWithRow(record, row):
			err = m.emit(record, 0)
		default:
			if hasLast && record.displaces(&m.last) && m.judgeTruncates(false) != truncated {
				err = m.emit(&m.last, displaced)
			} else if hasLast {
				err = m.emit(&m.last, superseded)
			}

			m.last.copyFrom(record)
			hasLast = true
		}
	}

	judged := hasLast && !changing && !m.last.has(outside)
	if judged {
		err = cmp.Or(err, m.emit(&m.last, m.judgeTruncates(row != nil)), m.noteLastChange(&m.last, row != nil))
	} else if hasLast {
		err = cmp.Or(err, m.emit(&m.last, superseded))
	}

	for ; row != nil && err == nil; row = m.keyed.rows.popKey(key) {
		if judged {
			row.position, row.timestamp = m.last.position, m.last.timestamp
			err = m.out.rows.add(row)
		} else if !hasLast && !changing {
			m.report.RowsWithoutRecord++
		}
	}

	return err
}

// fillUnchanged gives a change the values that it left unchanged. Those set by a dead letter count too, since the source has them.
func (m *keyMatcher) fillUnchanged(record *item) {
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

// agreesWithRow reports whether a key's row, or its lack of one, agrees with a change. A change can be stored and be a dead letter too.
func (m *keyMatcher) agreesWithRow(record, row *item) bool {
	if row == nil || record.has(deletes) {
		return row == nil && record.has(deletes)
	}

	return m.allAgree(record, row)
}

// judgeTruncates returns the flag truncated if a truncate has removed the key's last change.
// If none has, it counts the values that cannot be compared.
func (m *keyMatcher) judgeTruncates(hasRow bool) flags {
	t := m.truncates[m.scopeOf(m.last.partition)]

	if m.last.has(deletes) {
		return 0
	}

	// A truncate that may not have taken effect explains a missing row, but does not make a row wrong.
	at, ok := m.changes.point(m.last.cells)
	if ok && (t.sure.Removes(at, m.last.version) || !hasRow && t.possible.Removes(at, m.last.version)) {
		return truncated
	}

	for _, cell := range m.last.cells {
		if cell.Mark == unknown && hasRow {
			m.unknown++
		}
	}

	return 0
}
