// Package listing streams, filters, totals and sorts the files of a store.
package listing

import (
	"context"
	"iter"

	"github.com/sinkd/sinkd/internal/storage"
)

// Walk streams the files of s that filter keeps, in no set order, and ends after yielding an
// error. A missing base is storage.IsNotFound. A base that is a file gives one entry, whose Path
// is "", the name that opens it.
func Walk(ctx context.Context, s storage.Store, filter Filter) iter.Seq2[storage.Entry, error] {
	return func(yield func(storage.Entry, error) bool) {
		base, err := s.Stat(ctx, "")
		top := filter.judge("")
		switch {
		case err != nil:
			yield(storage.Entry{}, err)
		case base.IsDir:
			w := walker{store: s, filter: filter, yield: yield, verdict: top}

			// The top is listed alone so that the manifests under it are never read.
			w.walk(ctx, "", top.prunable || !filter.hidden)
		case filter.keeps(top, baseName(s), base.ModTime):
			yield(base, nil)
		}
	}
}

func baseName(s storage.Store) string {
	_, name := storage.Split(s.URL())
	return name
}

type walker struct {
	store  storage.Store
	filter Filter
	yield  func(storage.Entry, error) bool

	dir     string // of the last file, as the next is likely to share it
	verdict verdict
}

// walk goes a level at a time only while folders can be pruned. From there on an object store
// lists a thousand files a request, however many folders they are in.
func (w *walker) walk(ctx context.Context, dir string, byLevel bool) (more bool) {
	depth := storage.Deep
	if byLevel {
		depth = storage.Shallow
	}

	for e, err := range w.store.List(ctx, dir, depth) {
		if err != nil {
			w.yield(storage.Entry{}, err)
			return false
		}

		if e.IsDir {
			if v := w.filter.judge(e.Path); !v.excluded && !w.walk(ctx, e.Path, v.prunable) {
				return false
			}

			continue
		}

		folder, name := storage.Split(e.Path)
		if folder != w.dir {
			w.dir, w.verdict = folder, w.filter.judge(folder)
		}

		if w.filter.keeps(w.verdict, name, e.ModTime) && !w.yield(e, nil) {
			return false
		}
	}

	return true
}
