package backfill

import (
	"github.com/sinkd/sinkd/internal/destination/feature"
	"github.com/sinkd/sinkd/internal/storage"
)

// isWhole reports whether the loaded pieces are all of the file that a listing shows.
func isWhole(entry storage.Entry, loaded []feature.Piece) bool {
	if len(loaded) == 0 {
		return false
	}

	file := loaded[0].File

	return file.Size == entry.Size && file.Modified == entry.ModTime.UnixNano() && missing(file, loaded) == nil
}

// missing returns the pieces of a file that are not among those, in order, that are loaded.
func missing(file feature.File, loaded []feature.Piece) (gaps []feature.Piece) {
	var next int64
	for _, p := range loaded {
		if p.From > next {
			gaps = append(gaps, feature.Piece{File: file, From: next, To: p.From})
		}

		next = max(next, p.To)
	}

	if next < file.Rows {
		gaps = append(gaps, feature.Piece{File: file, From: next, To: file.Rows})
	}

	return gaps
}
