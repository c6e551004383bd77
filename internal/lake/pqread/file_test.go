package pqread

import (
	"testing"

	"github.com/parquet-go/parquet-go/format"
)

// Too high an estimate leaves workers waiting, and too low a one breaks the memory limit.
func TestWorkingSizeFollowsThePages(t *testing.T) {
	const mib = 1 << 20
	data := func(pages int32) format.PageEncodingStats {
		return format.PageEncodingStats{PageType: format.DataPage, Count: pages}
	}

	for name, c := range map[string]struct {
		plain int64
		pages []format.PageEncodingStats
		want  int64
	}{
		"a small chunk":    {1000, []format.PageEncodingStats{data(1)}, 2000},
		"small pages":      {64 * mib, []format.PageEncodingStats{data(128)}, 2 * mib},
		"a dictionary too": {64 * mib, []format.PageEncodingStats{{PageType: format.DictionaryPage, Count: 1}, data(64), data(64)}, 3 * mib},
		"one large page":   {64 * mib, []format.PageEncodingStats{data(1)}, 128 * mib},
		"no count":         {64 * mib, nil, 8 * mib},
		"damage":           {-1, []format.PageEncodingStats{data(-1)}, 0},
	} {
		if got := workingSize(&format.ColumnMetaData{TotalUncompressedSize: c.plain, EncodingStats: c.pages}); got != c.want {
			t.Errorf("%s: %d bytes, want %d", name, got, c.want)
		}
	}
}
