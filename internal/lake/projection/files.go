package projection

import (
	"context"
	"iter"
	"strings"

	"github.com/sinkd/sinkd/internal/storage"
	"github.com/sinkd/sinkd/internal/storage/listing"
)

// Files is a choice of data files.
type Files struct {
	filter  listing.Filter
	anyName bool
}

// NoneChosen is the warning for a choice that turns out to be empty.
const NoneChosen = "no file was chosen; see what is there with sinkd files ls, and pass --glob for names that do not end in .parquet"

// ChooseFiles compiles listing options. Unless globs say otherwise, names must end in .parquet.
func ChooseFiles(options listing.Options) (Files, error) {
	filter, err := listing.NewFilter(options)
	return Files{filter: filter, anyName: len(options.Globs) > 0}, err
}

// Walk streams the chosen files. A base that is a file is taken whatever its name.
func (f Files) Walk(ctx context.Context, store storage.Store) iter.Seq2[storage.Entry, error] {
	return func(yield func(storage.Entry, error) bool) {
		for entry, err := range listing.Walk(ctx, store, f.filter) {
			isData := entry.Path == "" || (f.anyName || strings.HasSuffix(entry.Path, ".parquet")) && !hidden(entry.Path)
			if (err != nil || isData) && !yield(entry, err) {
				return
			}
		}
	}
}

// hidden follows Hive and Spark, which keep markers, logs and unfinished work under such names.
func hidden(path string) bool {
	for part := range strings.SplitSeq(path, "/") {
		if strings.HasPrefix(part, ".") || strings.HasPrefix(part, "_") && !strings.Contains(part, "=") {
			return true
		}
	}

	return false
}
