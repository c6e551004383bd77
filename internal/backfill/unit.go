package backfill

import (
	"encoding/binary"
	"slices"

	"github.com/sinkd/sinkd/internal/bind"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/schema"
)

// A unit is one INSERT: pieces of any number of files, read for one description of the table.
type unit struct {
	intent
	// target is nil while the pieces have not been read.
	target *bind.Target
	// batches have the URL of their file as their Topic.
	batches     []*batch.Batch
	rows, bytes int
	// inDoubt is set once the rows may have been stored.
	inDoubt bool
}

func (u *unit) add(target *bind.Target, p piece, rows *batch.Batch) {
	if last := len(u.pieces) - 1; last >= 0 && u.pieces[last].url == p.url && u.pieces[last].to == p.from {
		u.pieces[last].to = p.to
	} else {
		u.pieces = append(u.pieces, p)
	}
	u.hold(target, rows)
}

func (u *unit) hold(target *bind.Target, rows *batch.Batch) {
	u.target, u.batches = target, append(u.batches, rows)
	u.rows, u.bytes = u.rows+rows.Len(), u.bytes+rows.Size()
}

// drop takes out a file's pieces and rows.
func (u *unit) drop(url string) {
	u.pieces = slices.DeleteFunc(u.pieces, func(p piece) bool { return p.url == url })
	u.batches = slices.DeleteFunc(u.batches, func(b *batch.Batch) bool {
		if b.Topic != url {
			return false
		}
		u.rows, u.bytes = u.rows-b.Len(), u.bytes-b.Size()
		b.Release()
		return true
	})
}

// release frees the rows, and keeps the pieces.
func (u *unit) release() {
	for _, b := range u.batches {
		b.Release()
	}
	u.target, u.batches, u.rows, u.bytes = nil, nil, 0, 0
}

// runs returns the rows as the sink is to see them. In doubt, they are labelled with their positions
// in Kafka where the files have those, so that the sink can look for what is really missing.
func (u *unit) runs() (runs []batch.Rows) {
	for _, b := range u.batches {
		var byPartition []batch.Rows
		if u.inDoubt && !b.Shadowed {
			byPartition = splitByPartition(b, u.target)
			b.Shadowed = byPartition == nil
		}
		if runs = append(runs, byPartition...); byPartition == nil {
			runs = append(runs, batch.Rows{Batch: b, To: b.Len()})
		}
	}
	return runs
}

// splitByPartition returns views of a batch, which share its columns, or nil if it lacks a position.
func splitByPartition(b *batch.Batch, target *bind.Target) (runs []batch.Rows) {
	partitions, offsets := integers(b, target, schema.RolePartition), integers(b, target, schema.RoleOffset)
	if partitions == nil || offsets == nil {
		return nil
	}
	topicOf := func(int) []byte { return nil }
	if i := target.WithRole(schema.RoleTopic); i >= 0 {
		if b.Columns[i].Len == 0 || target.Columns.Fields()[i].Type.Kind != schema.String {
			return nil
		}
		topicOf = b.Columns[i].Bytes
	}
	var view *batch.Batch
	for row := range b.Len() {
		if view == nil || int64(view.Partition) != partitions[row] || view.Topic != string(topicOf(row)) {
			view = &batch.Batch{Columns: b.Columns, Topic: string(topicOf(row)), Partition: int32(partitions[row]), Offsets: offsets, Timestamps: b.Timestamps}
			runs = append(runs, batch.Rows{Batch: view, From: row})
		}
		runs[len(runs)-1].To = row + 1
	}
	return runs
}

// integers returns the values of the column that has a role, or nil if there is no such column of integers.
func integers(b *batch.Batch, target *bind.Target, role schema.Role) []int64 {
	i := target.WithRole(role)
	if i < 0 || b.Columns[i].Len == 0 {
		return nil
	}
	t := target.Columns.Fields()[i].Type
	if t.Kind != schema.Int && t.Kind != schema.UInt {
		return nil
	}
	values := make([]int64, 0, b.Len())
	for raw := range slices.Chunk(b.Columns[i].Data, t.Size) {
		var word [8]byte
		copy(word[:], raw)
		values = append(values, int64(binary.LittleEndian.Uint64(word[:])))
	}
	return values
}
