package clickhouse

import (
	"context"
	"fmt"
	"strconv"

	"github.com/sinkd/sinkd/internal/cdc/mirror"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/schema"
	"github.com/sinkd/sinkd/pkg/sink/clickhouse/internal/native"
	"github.com/sinkd/sinkd/pkg/sink/clickhouse/internal/wire"
)

// FindRows implements mirror.Table.
func (t *table) FindRows(ctx context.Context, layout mirror.Layout, search mirror.Search) (found mirror.Found, err error) {
	err = t.whileFitting(ctx, layout.Description, func(p *publication) (err error) {
		fresh, err := p.catchUp(ctx, p.now)
		if err != nil {
			return fmt.Errorf("unchanged values must be read from replicas that hold every row: %w", err)
		}

		finder := rowFinder{publication: p, layout: layout, wanted: search.Columns, fresh: fresh}
		if found.Deletes, err = finder.deletesAt(ctx, search.DeletedAt); err != nil {
			return err
		}

		found.Latest, err = finder.latestOf(ctx, search.Keys)

		return err
	})

	return found, err
}

// rowFinder reads a mirror's rows. It needs no FINAL, which would hide the deleted ones.
type rowFinder struct {
	*publication
	layout mirror.Layout
	wanted []int
	fresh  freshness
}

func (f rowFinder) keyNames() (names []string) {
	for _, i := range f.layout.Key {
		names = append(names, columnName(f.layout, i))
	}

	return names
}

func (f rowFinder) newRequest() wire.Request {
	return wire.Request{Settings: f.server.settings(typeSettings, lookupSettings, mirrorSettings, f.fresh.settings)}
}

func (f rowFinder) deletesAt(ctx context.Context, positions []uint64) ([]mirror.Row, error) {
	if len(positions) == 0 {
		return nil, nil
	}

	var list []string
	for _, position := range positions {
		list = append(list, strconv.FormatUint(position, 10))
	}

	position := columnName(f.layout, f.layout.Position)
	where := fmt.Sprintf("%s AND %s IN (%s)", isDeletedSQL(f.layout), position, commas(list))

	return f.lastRows(ctx, f.newRequest(), where, append(f.keyNames(), position))
}

// latestOf sends the keys as a block, so that they need no spelling in SQL.
func (f rowFinder) latestOf(ctx context.Context, keys []batch.Rows) ([]mirror.Row, error) {
	if len(keys) == 0 {
		return nil, nil
	}

	request := f.newRequest()

	var structure []string
	var block []native.Column
	for _, i := range f.layout.Key {
		field := f.layout.Field(i)
		column := native.Column{Name: inputName("k", i), Declared: f.now.declared[f.now.index[field.Name]], Source: i, Type: &field.Type}
		structure = append(structure, column.Name+" "+column.Declared)
		block = append(block, column)

		if field.Type.Nullable {
			request.Settings["transform_null_in"] = "1"
		}
	}

	request.Structure = commas(structure)
	request.Block = func(w *wire.Writer) { native.Write(w, block, keys) }

	return f.lastRows(ctx, request, "("+commas(f.keyNames())+") IN (SELECT * FROM "+wire.External+")", f.keyNames())
}

// lastRows reads, of the rows that agree in some columns, the one with the highest version.
func (f rowFinder) lastRows(ctx context.Context, request wire.Request, where string, by []string) (rows []mirror.Row, err error) {
	// formatRowNoNewline would drop the last byte of a value that ends in a newline.
	binary := func(names ...string) string { return cast("formatRow('RowBinary', "+commas(names)+")", "String") }
	text := func(expression string) string { return cast("ifNull(toString("+expression+"), '')", "String") }

	version, position, partition := columnName(f.layout, f.layout.Version), "0", "-1"
	if f.layout.Position >= 0 {
		position = columnName(f.layout, f.layout.Position)
	}

	if named := namesByRole(f.columns.Fields(), schema.RolePartition); named != nil {
		partition = named[0]
	}

	list := []string{binary(f.keyNames()...), text(version), text(position), text(partition), text("toUInt8(" + isDeletedSQL(f.layout) + ")")}
	firstValue := len(list)

	for _, i := range f.wanted {
		list = append(list, binary(columnName(f.layout, i)))
	}

	request.SQL = fmt.Sprintf("SELECT %s FROM %s WHERE %s AND %s ORDER BY %s DESC LIMIT 1 BY %s",
		commas(list), f.now.name.sql(), where, f.fresh.condition, version, commas(by))
	request.Row = func(texts []string) {
		row := mirror.Row{Key: texts[0], Deleted: texts[4] == "1", Partition: -1, Values: map[int][]byte{}}
		row.Version, _ = strconv.ParseUint(texts[1], 10, 64)
		row.Position, _ = strconv.ParseUint(texts[2], 10, 64)

		if index, err := strconv.ParseInt(texts[3], 10, 32); err == nil {
			row.Partition = int32(index)
		}

		for n, i := range f.wanted {
			row.Values[i] = []byte(texts[firstValue+n])
		}

		rows = append(rows, row)
	}

	if err := f.session.Run(ctx, request); err != nil {
		return nil, fmt.Errorf("read unchanged values from %s: %w", f.now.name, err)
	}

	return rows, nil
}
