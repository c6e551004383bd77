package backfill

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/sinkd/sinkd/internal/decode"
	"github.com/sinkd/sinkd/internal/decode/bind"
	"github.com/sinkd/sinkd/internal/destination/feature"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/schema"
	"github.com/sinkd/sinkd/pkg/sink"
)

// A load is the rows of one unit: pieces of any number of files, read for one description of the table.
type load struct {
	feature.Intent
	// intended is set once this run has recorded the intent under its present token.
	intended bool
	// layout is nil while the pieces have not been read.
	layout *decode.Layout
	// batches have the URL of their file as their Topic.
	batches     []*batch.Batch
	rows, bytes int
	// inDoubt is set once the rows may have been stored.
	inDoubt bool
}

func (l *load) add(layout *decode.Layout, p feature.Piece, rows *batch.Batch) {
	if last := len(l.Pieces) - 1; last >= 0 && l.Pieces[last].URL == p.URL && l.Pieces[last].To == p.From {
		l.Pieces[last].To = p.To
	} else {
		l.Pieces = append(l.Pieces, p)
	}

	l.hold(layout, rows)
}

func (l *load) hold(layout *decode.Layout, rows *batch.Batch) {
	l.layout = layout
	l.batches = append(l.batches, rows)
	l.rows += rows.Len()
	l.bytes += rows.Size()
}

// takes reports whether rows can join the unit, all of whose batches the sink treats alike.
func (l *load) takes(layout *decode.Layout, rows *batch.Batch) bool {
	if len(l.batches) == 0 {
		return true
	}

	mine, theirs := l.batches[0].Changes, rows.Changes
	return l.layout == layout && (mine == nil) == (theirs == nil) && (mine == nil || mine.Position == theirs.Position)
}

// drop takes out a file's pieces and rows.
func (l *load) drop(url string) {
	l.Pieces = slices.DeleteFunc(l.Pieces, func(p feature.Piece) bool { return p.URL == url })
	l.batches = slices.DeleteFunc(l.batches, func(b *batch.Batch) bool {
		if b.Topic != url {
			return false
		}

		l.rows -= b.Len()
		l.bytes -= b.Size()
		b.Release()

		return true
	})
}

// release frees the rows, and keeps the pieces.
func (l *load) release() {
	for _, b := range l.batches {
		b.Release()
	}

	l.layout, l.batches, l.rows, l.bytes = nil, nil, 0, 0
}

// A label is the topic and partition under which the sink sees rows.
type label struct {
	topic     string
	partition int32
}

// runs yields the rows as the sink is to see them, each run with the batch that it is a view of. Rows have their positions in
// Kafka where the files have those: the sink looks there for what is really missing, and a mirror's truncates go by topic.
// Other rows have their numbers, and a negative partition for each file. The sink sorts by these, so a retry must give the same.
func (l *load) runs(yield func(batch.Rows, *batch.Batch) bool) {
	var file int32
	for i, b := range l.batches {
		if i == 0 || b.Topic != l.batches[i-1].Topic {
			file--
		}

		topicOf, hasTopic := topics(b, l.layout.Target())
		partitions, offsets := integers(b, l.layout.Target(), schema.RolePartition), integers(b, l.layout.Target(), schema.RoleOffset)
		shadowed := b.Shadowed || !hasTopic || partitions == nil || offsets == nil

		partitionOf := func(row int) int32 { return int32(partitions[row]) }
		if shadowed {
			partitionOf, offsets = func(int) int32 { return file }, b.Offsets
		}

		views := map[label]*batch.Batch{}
		for from, to := 0, 0; from < b.Len(); from = to {
			at := label{string(topicOf(from)), partitionOf(from)}
			for to < b.Len() && partitionOf(to) == at.partition && string(topicOf(to)) == at.topic {
				to++
			}

			if views[at] == nil {
				views[at] = &batch.Batch{
					Columns: b.Columns, Topic: at.topic, Partition: at.partition,
					Offsets: offsets, Timestamps: b.Timestamps, Shadowed: shadowed, Changes: b.Changes,
				}
			}

			if !yield(batch.Rows{Batch: views[at], From: from, To: to}, b) {
				return
			}
		}
	}
}

// refusedFiles returns, by URL, the first row of each file that the server refused.
func (l *load) refusedFiles(refusals []sink.Refusal) map[string]error {
	type position struct {
		label
		offset int64
	}

	reasons, files := map[position]string{}, map[string]error{}
	for _, r := range refusals {
		reasons[position{label{r.Topic, r.Partition}, r.Offset}] = r.Reason
	}

	for run, of := range l.runs {
		for row := run.From; row < run.To && files[of.Topic] == nil; row++ {
			if reason, ok := reasons[position{label{run.Batch.Topic, run.Batch.Partition}, run.Batch.Offsets[row]}]; ok {
				files[of.Topic] = fmt.Errorf("row %d: %s", of.Offsets[row], reason)
			}
		}
	}

	if len(files) == 0 {
		return nil
	}

	return files
}

// topics returns each row's topic. It is not ok if the table has a column for that which the rows do not fill with text.
func topics(b *batch.Batch, target *bind.Target) (topicOf func(row int) []byte, ok bool) {
	i := target.WithRole(schema.RoleTopic)
	if i < 0 || b.Columns[i].Len == 0 || target.Columns.Fields()[i].Type.Kind != schema.String {
		return func(int) []byte { return nil }, i < 0
	}

	return b.Columns[i].Bytes, true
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
