package iceberg

import (
	"slices"

	ice "github.com/apache/iceberg-go"

	"github.com/sinkd/sinkd/internal/lake/fileset"
	"github.com/sinkd/sinkd/pkg/schema"
)

// maxFieldsWithStatistics keeps the manifests of a wide table small. Iceberg's other writers have the same limit.
const maxFieldsWithStatistics = 100

// dataFile describes a file in the layout's data folder. Its bounds are whole values, never cut, or are left out.
func (l *layout) dataFile(written fileset.Written, values partition) (ice.DataFile, error) {
	location := l.dataDir() + "/" + written.Name

	builder, err := ice.NewDataFileBuilder(l.spec, ice.EntryContentData, location, ice.ParquetFile, values, nil, nil, written.Rows, written.Bytes)
	if err != nil {
		return nil, err
	}

	sizes, counts, nulls, nans := map[int]int64{}, map[int]int64{}, map[int]int64{}, map[int]int64{}
	lower, upper := map[int][]byte{}, map[int][]byte{}

	leaves := written.Statistics.Leaves
	for _, leaf := range leaves[:min(len(leaves), maxFieldsWithStatistics)] {
		sizes[leaf.ID], counts[leaf.ID], nulls[leaf.ID] = leaf.Bytes, leaf.Values, leaf.Nulls

		if leaf.Least == nil {
			continue
		}

		lower[leaf.ID], upper[leaf.ID] = bound(leaf.Type, leaf.Least), bound(leaf.Type, leaf.Greatest)

		if leaf.Type.Kind == schema.Float {
			nans[leaf.ID] = 0 // values that include NaN have no bounds
		}
	}

	builder.ColumnSizes(sizes).ValueCounts(counts).NullValueCounts(nulls).NaNValueCounts(nans)

	return builder.LowerBoundValues(lower).UpperBoundValues(upper).SplitOffsets(written.Statistics.RowGroups).Build(), nil
}

// bound turns Parquet's encoding of a value into Iceberg's. They differ only for decimals.
func bound(t *schema.Type, plain []byte) []byte {
	if t.Kind != schema.Decimal {
		return plain
	}

	if t.Width() <= 8 { // stored as a little-endian integer
		slices.Reverse(plain)
	}

	return fewestBytes(plain)
}

func locationsOf(files []ice.DataFile) []string {
	locations := make([]string, len(files))
	for i, file := range files {
		locations[i] = file.FilePath()
	}

	return locations
}
