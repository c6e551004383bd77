package pqfile

import (
	"slices"

	"github.com/sinkd/sinkd/pkg/schema"
)

// Statistics describe a finished file, for a table format to skip it by.
type Statistics struct {
	// Leaves has the values that are in no list or map.
	Leaves []LeafStatistics
	// RowGroups has the offset at which each starts.
	RowGroups []int64
}

// LeafStatistics describe all the values of one field in a file.
type LeafStatistics struct {
	ID   int
	Type *schema.Type
	// Values includes Nulls, and Bytes is as compressed.
	Values, Nulls, Bytes int64
	// Least and Greatest are values as Parquet's plain encoding has them, without a length. They are nil if unknown.
	Least, Greatest []byte
}

// Statistics may be called after Finish. It returns nil unless the layout has field ids.
func (f *File) Statistics() *Statistics {
	if !f.layout.hasIDs {
		return nil
	}

	stats, leaves := new(Statistics), f.layout.leaves
	for group := range f.groups {
		stats.RowGroups = append(stats.RowGroups, f.summaries[group*len(leaves)].start)
	}

	for i := range leaves {
		if leaves[i].maxRepetition == 0 {
			stats.Leaves = append(stats.Leaves, f.leafStatistics(i))
		}
	}

	return stats
}

func (f *File) leafStatistics(index int) LeafStatistics {
	l := &f.layout.leaves[index]
	stats := LeafStatistics{ID: l.id, Type: &l.typ}

	var all bounds
	for group := range f.groups {
		s := &f.summaries[group*len(f.layout.leaves)+index]
		stats.Values += s.values
		stats.Nulls += s.nulls
		stats.Bytes += s.end - s.start

		switch {
		case s.bounded:
			all.include(&l.encoding, f.plainBound(l, s.least))
			all.include(&l.encoding, f.plainBound(l, s.greatest))
		case s.nulls < s.values:
			all.givenUp = true
		}
	}

	if all.known() {
		stats.Least, stats.Greatest = append([]byte{}, all.least...), append([]byte{}, all.greatest...)
	}

	return stats
}

func (f *File) plainBound(l *leaf, at extent) []byte {
	value := slices.Clip(f.bounds[at.from:at.to])
	if l.plainWidth == 0 {
		return appendByteArray(nil, value)
	}

	return value
}
