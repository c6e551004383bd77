package mirror

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/sinkd/sinkd/internal/destination/rowbinary"
	"github.com/sinkd/sinkd/internal/destination/rowset"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/schema"
	"github.com/sinkd/sinkd/pkg/sink"
)

// change is one state of a key: a row of the unit, or of the table.
type change struct {
	key               string
	version, position uint64
	deleted           bool
	// partition is -1 if it is not known.
	partition int32

	// row has no batch for a row of the table.
	row       rowset.Row
	unchanged *batch.Unchanged
	previous  *change
	// values has, in RowBinary, what the table holds or what has been filled in. Nil stands for the default.
	values map[int][]byte
	// resolved is set as filling starts, which also ends any cycle. lost is set if it found nothing.
	resolved, lost bool
}

// filler finds the values that a unit's rows left unchanged.
type filler struct {
	*Unit
	sparse bool
	// gaps are the rows to fill, and columns all that any of them lacks.
	gaps    []*change
	columns []int
	// latest has the table's last row for each key of the gaps.
	latest map[string]*change
	// deletes has those of the unit, and some of the table, by source position.
	deletes map[uint64][]*change
	// truncates are the table's marks, as they were when its rows had been read.
	truncates []Mark
}

func (u *Unit) fill(ctx context.Context) error {
	if !slices.ContainsFunc(u.rows, func(r batch.Rows) bool { return len(r.Batch.Changes.Unchanged) > 0 }) {
		return nil
	}

	f := &filler{Unit: u, sparse: isSparse(u.spans), latest: map[string]*change{}, deletes: map[uint64][]*change{}}
	f.link()

	if err := f.readTable(ctx); err != nil {
		return err
	}

	f.truncates = u.table.KnownMarks()

	for _, gap := range f.gaps {
		f.resolve(gap)
	}

	return f.rebuild()
}

// link chains the unit's rows, key by key, in the order of their versions.
func (f *filler) link() {
	var changes []*change
	var key []byte
	for _, r := range f.rows {
		b, unchanged := r.Batch, r.Batch.Changes.Unchanged
		for i := r.From; i < r.To; i++ {
			key = key[:0]
			for _, column := range f.layout.Key {
				key = rowbinary.AppendValue(key, f.typeOf(column), &b.Columns[column], i)
			}

			c := &change{
				key: string(key), version: versionOf(b, i), position: pointOf(b, i).Position,
				deleted: f.isDeleted(b, i), partition: b.Partition, row: rowset.Row{Batch: b, Index: i},
			}

			if n, found := slices.BinarySearchFunc(unchanged, i, func(u batch.Unchanged, row int) int { return u.Row - row }); found {
				c.unchanged = &unchanged[n]
			}

			changes = append(changes, c)
		}
	}

	slices.SortStableFunc(changes, func(a, b *change) int { return cmp.Compare(a.version, b.version) })

	last := map[string]*change{}
	for _, c := range changes {
		c.previous = last[c.key]
		last[c.key] = c

		if c.deleted {
			f.deletes[c.position] = append(f.deletes[c.position], c)
		}
	}

	for _, c := range changes {
		f.carryAcross(c)
	}

	for _, c := range changes {
		if c.unchanged != nil {
			f.gaps = append(f.gaps, c)
			f.columns = append(f.columns, c.unchanged.Columns...)
			slices.Sort(f.columns)
			f.columns = slices.Compact(f.columns)
		}
	}
}

// carryAcross makes the delete of a key change keep the values that its insert needs, where no header has asked it to.
func (f *filler) carryAcross(insert *change) {
	if insert.unchanged == nil || !insert.unchanged.Moved || insert.position == 0 {
		return
	}

	for _, c := range f.deletes[insert.position] {
		if c.unchanged == nil {
			c.unchanged = &batch.Unchanged{Row: c.row.Index, Columns: insert.unchanged.Columns}
		}
	}
}

func (f *filler) typeOf(column int) *schema.Type { return &f.layout.Field(column).Type }

// readTable reads the stored rows that the gaps may take values from.
func (f *filler) readTable(ctx context.Context) error {
	search := Search{Columns: f.columns}
	for _, gap := range f.gaps {
		if f.mayFollowStored(gap) {
			search.Keys = append(search.Keys, batch.Rows{Batch: gap.row.Batch, From: gap.row.Index, To: gap.row.Index + 1})
		}

		if gap.unchanged.Moved && gap.position != 0 && f.deletes[gap.position] == nil {
			search.DeletedAt = append(search.DeletedAt, gap.position)
		}
	}

	if len(search.Keys)+len(search.DeletedAt) == 0 {
		return nil
	}

	found, err := f.table.FindRows(ctx, f.layout, search)
	if err != nil {
		return err
	}

	for _, row := range found.Latest {
		f.latest[row.Key] = storedChange(row)
	}

	for _, row := range found.Deletes {
		f.deletes[row.Position] = append(f.deletes[row.Position], storedChange(row))
	}

	return nil
}

func storedChange(row Row) *change {
	return &change{
		key: row.Key, version: row.Version, position: row.Position, deleted: row.Deleted, partition: row.Partition,
		values: row.Values, resolved: true,
	}
}

// mayFollowStored reports whether a stored row could lie between a change and its key's previous one in the unit.
func (f *filler) mayFollowStored(c *change) bool {
	return f.sparse || c.previous == nil || c.previous.partition != c.partition
}

// isSparse reports whether spans leave out offsets between their rows, as those of replayed dead letters do.
func isSparse(spans []sink.Span) bool {
	for i := 1; i < len(spans); i++ {
		if spans[i].Topic == spans[i-1].Topic && spans[i].Partition == spans[i-1].Partition {
			return true
		}
	}

	return false
}

// before returns the change that a gap takes its values from, and whether another partition could still bring a later one.
func (f *filler) before(gap *change) (from *change, unsure bool) {
	from = gap.previous
	if stored := f.latest[gap.key]; stored != nil && f.mayFollowStored(gap) && (from == nil || stored.version > from.version) {
		from = stored
	}

	// A key that has been at this position or beyond is being replayed, and has the values already.
	if gap.unchanged.Moved && (from == nil || from.position < gap.position || gap.position == 0) {
		deletes := f.deletes[gap.position]
		if gap.position == 0 || len(deletes) == 0 || slices.ContainsFunc(deletes, func(c *change) bool { return c.key != deletes[0].key }) {
			return nil, true
		}

		return deletes[0], false
	}

	if from != nil && from.deleted && gap.revives(from) {
		return nil, true // the insert between them is missing
	}

	return from, from == nil || from.partition != gap.partition && from.version < gap.version
}

// revives reports whether a change of the unit brings back a deleted row. Otherwise it is a replay of one from before the delete.
func (c *change) revives(deletion *change) bool {
	if c.row.Batch.Changes.Transformed && !c.deleted {
		return deletion.position <= c.position
	}

	return deletion.position < c.position
}

func (f *filler) resolve(gap *change) {
	if gap.resolved || gap.unchanged == nil {
		return
	}

	gap.resolved, gap.values = true, map[int][]byte{}

	from, unsure := f.before(gap)

	b, i := gap.row.Batch, gap.row.Index

	// A row that a truncate has removed needs no values, and would wait in vain, as the rows before it are gone too.
	if unsure && !f.isTruncated(b, i) {
		f.waits = append(f.waits, Wait{
			Topic: b.Topic, Partition: b.Partition, Offset: b.Offsets[i], Timestamp: b.Timestamps[i],
			Moved: from == nil && gap.unchanged.Moved && gap.position != 0,
		})
	}

	if from != nil {
		f.resolve(from)
	}

	for _, column := range gap.unchanged.Columns {
		if from == nil || from.lost && slices.Contains(from.unchanged.Columns, column) || from.key != gap.key && !f.hasKept(from, gap, column) {
			gap.lost = true
		} else {
			gap.values[column] = f.valueOf(from, column)
		}
	}
}

func (f *filler) isTruncated(b *batch.Batch, row int) bool {
	removes := func(mark Mark) bool { return mark.Covers(b.Topic) && mark.Removes(pointOf(b, row), versionOf(b, row)) }
	return f.layout.Position >= 0 && slices.ContainsFunc(f.truncates, removes)
}

// hasKept reports whether the delete of a key change has the old row's value in a column. No large value is blank.
// A computed one may be, and then the gap's other columns tell.
func (f *filler) hasKept(deletion, gap *change, column int) bool {
	hasValue := func(column int) bool { return !f.isBlank(f.valueOf(deletion, column), column) }

	if gap.row.Batch.Changes.Transformed {
		return slices.ContainsFunc(gap.unchanged.Columns, hasValue)
	}

	return hasValue(column)
}

// isBlank reports whether a value is null, empty or zero.
func (f *filler) isBlank(value []byte, column int) bool {
	if len(value) > 0 && f.typeOf(column).Nullable {
		value = value[1:]
	}

	return len(bytes.TrimLeft(value, "\x00")) == 0
}

func (f *filler) valueOf(c *change, column int) []byte {
	if value, known := c.values[column]; known || c.row.Batch == nil {
		return value
	}

	values := &c.row.Batch.Columns[column]
	if values.Len == 0 || values.Mark(c.row.Index) == batch.Absent {
		return nil
	}

	return rowbinary.AppendValue(nil, f.typeOf(column), values, c.row.Index)
}

// rebuild gives each run that has gaps a copy of its batch with those columns made anew. The batch itself may be in the next unit too.
func (f *filler) rebuild() error {
	gaps, hasGaps := map[rowset.Row]*change{}, map[*batch.Batch]bool{}
	for _, gap := range f.gaps {
		gaps[gap.row], hasGaps[gap.row.Batch] = gap, true
	}

	for n, r := range f.rows {
		b := r.Batch
		if !hasGaps[b] {
			continue
		}

		filled := &batch.Batch{
			Columns: slices.Clone(b.Columns), Topic: b.Topic, Partition: b.Partition,
			Offsets: b.Offsets, Timestamps: b.Timestamps, Shadowed: b.Shadowed, Changes: b.Changes,
		}

		for _, column := range f.columns {
			if err := f.rebuildColumn(r, filled, column, gaps); err != nil {
				return fmt.Errorf("fill in column %s: %w", f.layout.Field(column).Name, err)
			}
		}

		f.unplaceEmptyDeletes(r, filled)
		f.rows[n].Batch = filled
	}

	return nil
}

// rebuildColumn makes one column of a run's copy. The rows before the run get empty slots, so that its own keep their indexes.
func (f *filler) rebuildColumn(r batch.Rows, filled *batch.Batch, column int, gaps map[rowset.Row]*change) error {
	const lost = "column %s: the change leaves it unchanged, and its earlier value is not in the table; " +
		"take a snapshot of the row, or give the source table REPLICA IDENTITY FULL"

	filled.Columns[column] = batch.Column{}

	for i := range r.To {
		row := rowset.Row{Batch: r.Batch, Index: i}
		gap := gaps[row]

		var value []byte

		switch {
		case i < r.From:
		case gap == nil:
			value = f.valueOf(&change{row: row}, column)
		default:
			value = f.valueOf(gap, column)
			f.filledSize += len(value)

			if gap.lost && slices.Contains(gap.unchanged.Columns, column) {
				f.unfillable[rowset.Row{Batch: filled, Index: i}] = fmt.Sprintf(lost, f.layout.Field(column).Name)
			}
		}

		if _, err := rowbinary.AddValue(&filled.Columns[column], f.typeOf(column), value); err != nil {
			return err
		}
	}

	return nil
}

// unplaceEmptyDeletes clears the position of a key change's delete that found no values, so that its insert cannot take it for one that did.
func (f *filler) unplaceEmptyDeletes(r batch.Rows, filled *batch.Batch) {
	shared := true
	for _, gap := range f.gaps {
		if i := gap.row.Index; gap.lost && gap.deleted && gap.position != 0 && gap.row.Batch == r.Batch && i >= r.From && i < r.To {
			positions := &filled.Columns[f.layout.Position]
			if shared {
				positions.Data = slices.Clone(positions.Data)
				shared = false
			}

			clear(positions.Data[8*i : 8*i+8])
		}
	}
}
