package parquet

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"syscall"

	"github.com/sinkd/sinkd/internal/destination/feature"
	"github.com/sinkd/sinkd/internal/lake/hive"
	"github.com/sinkd/sinkd/internal/storage"
	"github.com/sinkd/sinkd/pkg/sink"
)

// Guarantee implements feature.Checker.
func (*folder) Guarantee(sink.Description) feature.Guarantee { return feature.Guarantee{} }

// Check implements feature.Checker.
func (t *folder) Check(ctx context.Context, plan feature.Plan) (found []feature.Finding, err error) {
	if plan.HasRows {
		for _, key := range t.newRouter(plan.After.Columns).Unmatched() {
			found = append(found, feature.Findingf(feature.Warning,
				"the column %s is missing or nested, so every row would go to %s; correct parquet.partition_by", key.Column, hive.Default))
		}
	}

	for _, warning := range t.portabilityWarnings(plan.After.Columns.Fields()) {
		found = append(found, feature.Finding{Level: feature.Warning, Text: warning})
	}

	switch t.location.Scheme {
	case "file":
		err = writableFolder(t.location.Path)
	case "hdfs":
		err = t.writableHDFS(ctx)
	default:
		err = tryWriting(ctx, t.store, "")
	}

	if err != nil {
		return found, err
	}

	return append(found, feature.Findingf(feature.OK, "may write files under %s", t.location)), nil
}

// writableFolder asks the system about a folder or, as sinkd would make it, about the nearest one above it.
func writableFolder(dir string) error {
	const writeAndEnter = 2 | 1

	dir, err := filepath.Abs(dir)
	if err != nil {
		return err
	}

	for err = syscall.Access(dir+"/", writeAndEnter); errors.Is(err, fs.ErrNotExist) && dir != "/"; err = syscall.Access(dir+"/", writeAndEnter) {
		dir = filepath.Dir(dir)
	}

	if err != nil {
		return fmt.Errorf("write under %s: %w; give the user that runs sinkd a writable folder there, or change parquet.url", dir, err)
	}

	return nil
}

// writableHDFS tries the nearest folder that exists, so as to leave no new one behind.
func (t *folder) writableHDFS(ctx context.Context) error {
	top := t.location
	top.Path = ""

	root, err := t.sink.storeAt(top)
	if err != nil {
		return err
	}

	for dir := t.location.Path; dir != "." && dir != ""; dir = path.Dir(dir) {
		_, err := root.Stat(ctx, dir)
		if err == nil {
			return tryWriting(ctx, root, dir)
		}

		if !storage.IsNotFound(err) {
			return err
		}
	}

	return tryWriting(ctx, root, "")
}

// tryWriting writes an empty hidden file and deletes it. A remote store has no other way to say what it allows.
func tryWriting(ctx context.Context, store storage.Store, dir string) error {
	name := storage.Join(dir, ".sinkd-check-"+rand.Text())
	if err := storage.WriteFile(ctx, store, name, nil); err != nil {
		return err
	}

	return store.Delete(ctx, name)
}
