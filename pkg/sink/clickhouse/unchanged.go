package clickhouse

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/sinkd/sinkd/internal/cdc/mirror"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/schema"
	"github.com/sinkd/sinkd/pkg/sink/clickhouse/internal/native"
	"github.com/sinkd/sinkd/pkg/sink/clickhouse/internal/wire"
)

// change is one state of a key: a row of the unit, or of the table.
type change struct {
	key               string
	version, position uint64
	deleted           bool
	// partition is -1 if it is not known.
	partition int32

	// row has no batch for a row of the table.
	row       rowKey
	unchanged *batch.Unchanged
	previous  *change
	// values has, in RowBinary, what the table holds or what has been filled in. Nil stands for the default.
	values map[int][]byte
	// resolved is set as filling starts, which also ends any cycle. lost is set if it found nothing.
	resolved, lost bool
}

// followsPrevious reports whether nothing can lie between the change and the key's previous one in the unit.
func (c *change) followsPrevious() bool {
	return c.previous != nil && c.previous.partition == c.partition
}

// filler finds the values that a unit's rows left unchanged.
type filler struct {
	*changeUnit
	// gaps are the rows to fill, and columns all that any of them lacks.
	gaps    []*change
	columns []int
	// latest has the table's last row for each key of the gaps.
	latest map[string]*change
	// deletes has those of the unit, and some of the table, by source position.
	deletes map[uint64][]*change
}

func (u *changeUnit) fill(ctx context.Context) error {
	if !slices.ContainsFunc(u.rows, func(r batch.Rows) bool { return len(r.Batch.Changes.Unchanged) > 0 }) {
		return nil
	}

	f := &filler{changeUnit: u, latest: map[string]*change{}, deletes: map[uint64][]*change{}}
	f.link()

	if err := u.onServer(ctx, f.readTable); err != nil {
		return err
	}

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
			for _, column := range f.changes.Key {
				key = native.AppendValue(key, f.typeOf(column), &b.Columns[column], i)
			}

			c := &change{
				key: string(key), version: numberAt(b, f.changes.Version, i), position: pointOf(b, i).Position,
				deleted: f.isDeleted(b, i), partition: b.Partition, row: rowKey{b, i},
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
		c.previous, last[c.key] = last[c.key], c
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
			c.unchanged = &batch.Unchanged{Row: c.row.index, Columns: insert.unchanged.Columns}
		}
	}
}

func (f *filler) typeOf(column int) *schema.Type { return &f.unit.columns.Fields()[column].Type }

// readTable reads the rows that the unit's own do not replace as the source of a value.
func (f *filler) readTable(ctx context.Context, p *publication) error {
	var wanted []batch.Rows
	var positions []string
	for _, gap := range f.gaps {
		if f.sparse || !gap.followsPrevious() {
			wanted = append(wanted, batch.Rows{Batch: gap.row.batch, From: gap.row.index, To: gap.row.index + 1})
		}

		if gap.unchanged.Moved && gap.position != 0 && f.deletes[gap.position] == nil {
			positions = append(positions, strconv.FormatUint(gap.position, 10))
		}
	}

	if len(wanted)+len(positions) == 0 {
		return nil
	}

	if err := (&lookup{publication: p}).catchUp(ctx); err != nil {
		return err
	}

	var keys, structure []string
	var block []native.Column

	request := wire.Request{Settings: p.server.settings(typeSettings, lookupSettings, mirrorSettings)}
	for _, i := range f.changes.Key {
		column := native.Column{Name: inputName("k", i), Declared: p.now.declared[p.now.index[f.unit.columns.Fields()[i].Name]], Source: i, Type: f.typeOf(i)}
		keys, structure, block = append(keys, f.columnName(i)), append(structure, column.Name+" "+column.Declared), append(block, column)

		if column.Type.Nullable {
			request.Settings["transform_null_in"] = "1"
		}
	}

	if len(positions) > 0 {
		where := fmt.Sprintf("%s = %d AND %s IN (%s)", f.columnName(f.changes.Deleted), f.deletedMark(), f.columnName(f.changes.Position), commas(positions))
		err := f.query(ctx, p, request, keys, where, f.columnName(f.changes.Position), func(c *change) { f.deletes[c.position] = append(f.deletes[c.position], c) })
		if err != nil || len(wanted) == 0 {
			return err
		}
	}

	request.Structure, request.Block = commas(structure), func(w *wire.Writer) { native.Write(w, block, wanted) }

	return f.query(ctx, p, request, keys, "("+commas(keys)+") IN (SELECT * FROM "+wire.External+")", "", func(c *change) { f.latest[c.key] = c })
}

// query reads the last row of each key, or of each key and value of another column. It needs no FINAL, which would hide the deleted.
func (f *filler) query(ctx context.Context, p *publication, request wire.Request, keys []string, where, alsoBy string, found func(*change)) error {
	binary := func(names ...string) string {
		return cast("formatRowNoNewline('RowBinary', "+commas(names)+")", "String")
	}

	text := func(expression string) string { return cast("ifNull(toString("+expression+"), '')", "String") }

	version, position, partition := f.columnName(f.changes.Version), "0", "-1"
	if f.changes.Position >= 0 {
		position = f.columnName(f.changes.Position)
	}

	if named := namesByRole(f.unit.columns.Fields(), schema.RolePartition); named != nil {
		partition = named[0]
	}

	list := []string{binary(keys...), text(version), text(position), text(partition), text(fmt.Sprintf("toUInt8(%s = %d)", f.columnName(f.changes.Deleted), f.deletedMark()))}
	firstValue := len(list)

	for _, i := range f.columns {
		list = append(list, binary(f.columnName(i)))
	}

	request.SQL = fmt.Sprintf("SELECT %s FROM %s WHERE %s ORDER BY %s DESC LIMIT 1 BY %s",
		commas(list), p.now.name.sql(), where, version, strings.TrimSuffix(commas(keys)+", "+alsoBy, ", "))
	request.Row = func(row []string) {
		c := &change{key: row[0], deleted: row[4] == "1", partition: -1, values: map[int][]byte{}, resolved: true}
		c.version, _ = strconv.ParseUint(row[1], 10, 64)
		c.position, _ = strconv.ParseUint(row[2], 10, 64)

		if index, err := strconv.ParseInt(row[3], 10, 32); err == nil {
			c.partition = int32(index)
		}

		for n, i := range f.columns {
			c.values[i] = []byte(row[firstValue+n])
		}

		found(c)
	}

	if err := p.session.Run(ctx, request); err != nil {
		return fmt.Errorf("read unchanged values from %s: %w", p.now.name, err)
	}

	return nil
}

// before returns the change that a gap takes its values from, and whether another partition could still bring a later one.
func (f *filler) before(gap *change) (from *change, unsure bool) {
	from = gap.previous
	if stored := f.latest[gap.key]; stored != nil && (f.sparse || !gap.followsPrevious()) && (from == nil || stored.version > from.version) {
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

	if from != nil && from.deleted && from.position < gap.position {
		return nil, true // the insert between them is missing
	}

	return from, from == nil || from.partition != gap.partition && from.version < gap.version
}

func (f *filler) resolve(gap *change) {
	if gap.resolved || gap.unchanged == nil {
		return
	}

	gap.resolved, gap.values = true, map[int][]byte{}

	from, unsure := f.before(gap)

	b, i := gap.row.batch, gap.row.index
	if unsure {
		f.waits = append(f.waits, mirror.Wait{
			Topic: b.Topic, Partition: b.Partition, Offset: b.Offsets[i], Timestamp: b.Timestamps[i],
			Moved: from == nil && gap.unchanged.Moved && gap.position != 0,
		})
	}

	if from != nil {
		f.resolve(from)
	}

	for _, column := range gap.unchanged.Columns {
		if from == nil || from.lost && slices.Contains(from.unchanged.Columns, column) ||
			from.key != gap.key && f.isBlank(f.valueOf(from, column), column) {
			gap.lost = true
		} else {
			gap.values[column] = f.valueOf(from, column)
		}
	}
}

// isBlank reports whether a value is null, empty or zero. No large value is, so a delete that has one did not keep the row's.
func (f *filler) isBlank(value []byte, column int) bool {
	if len(value) > 0 && f.typeOf(column).Nullable {
		value = value[1:]
	}

	return len(bytes.TrimLeft(value, "\x00")) == 0
}

func (f *filler) valueOf(c *change, column int) []byte {
	if value, known := c.values[column]; known || c.row.batch == nil {
		return value
	}

	values := &c.row.batch.Columns[column]
	if values.Len == 0 || values.Mark(c.row.index) == batch.Absent {
		return nil
	}

	return native.AppendValue(nil, f.typeOf(column), values, c.row.index)
}

// rebuild gives each run that has gaps a copy of its batch with those columns made anew. The batch itself may be in the next unit too.
func (f *filler) rebuild() error {
	gaps, hasGaps := map[rowKey]*change{}, map[*batch.Batch]bool{}
	for _, gap := range f.gaps {
		gaps[gap.row], hasGaps[gap.row.batch] = gap, true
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
			filled.Columns[column] = batch.Column{}
			for i := range r.To {
				var value []byte
				if gap := gaps[rowKey{b, i}]; i >= r.From && gap != nil {
					value = f.valueOf(gap, column)
					f.filledSize += len(value)

					if gap.lost && slices.Contains(gap.unchanged.Columns, column) {
						f.unfillable[rowKey{filled, i}] = fmt.Sprintf("column %s: the change leaves it unchanged, and its earlier value is not in the table; "+
							"take a snapshot of the row, or give the source table REPLICA IDENTITY FULL", f.unit.columns.Fields()[column].Name)
					}
				} else if i >= r.From {
					value = f.valueOf(&change{row: rowKey{b, i}}, column)
				}

				if _, err := native.AddValue(&filled.Columns[column], f.typeOf(column), value); err != nil {
					return fmt.Errorf("fill in column %s: %w", f.unit.columns.Fields()[column].Name, err)
				}
			}
		}

		f.unplaceEmptyDeletes(r, filled)
		f.rows[n].Batch = filled
	}

	return nil
}

// unplaceEmptyDeletes clears the position of a key change's delete that found no values, so that its insert cannot take it for one that did.
func (f *filler) unplaceEmptyDeletes(r batch.Rows, filled *batch.Batch) {
	shared := true
	for _, gap := range f.gaps {
		if i := gap.row.index; gap.lost && gap.deleted && gap.position != 0 && gap.row.batch == r.Batch && i >= r.From && i < r.To {
			positions := &filled.Columns[f.changes.Position]
			if shared {
				positions.Data, shared = slices.Clone(positions.Data), false
			}

			clear(positions.Data[8*i : 8*i+8])
		}
	}
}
