package check

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"path"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/sinkd/sinkd/internal/storage"
	"github.com/sinkd/sinkd/internal/storage/drivers"
)

func (p *pipelineCheck) checkWritable(ctx context.Context, report *Table) error {
	address := p.router.Expand(p.cfg.Parquet.URL, report.Topics[0])
	location, err := storage.ParseURL(address)
	if err != nil {
		return err
	}

	switch location.Scheme {
	case "file":
		err = writableFolder(location.Path)
	case "hdfs":
		err = writableHDFS(ctx, location, p.cfg.Parquet.HadoopConfDir)
	default:
		err = probe(ctx, address, func(storage.Store) (string, error) { return "", nil })
	}

	if err == nil {
		report.Findings.add(OK, "may write files under %s", location)
	}

	return err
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
func writableHDFS(ctx context.Context, l storage.Location, confDir string) error {
	if confDir != "" && !l.Params.Has("conf_dir") {
		l.Params.Set("conf_dir", confDir)
	}

	root := fmt.Sprintf("hdfs://%s/%s", strings.TrimPrefix(l.User+"@"+l.Host, "@"), &url.URL{RawQuery: l.Params.Encode()})
	return probe(ctx, root, func(store storage.Store) (string, error) {
		for dir := l.Path; dir != "." && dir != ""; dir = path.Dir(dir) {
			if _, err := store.Stat(ctx, dir); !storage.IsNotFound(err) {
				return dir, err
			}
		}

		return "", nil
	})
}

// probe writes an empty hidden file and deletes it. A remote store has no other way to say what it allows.
func probe(ctx context.Context, address string, chooseFolder func(storage.Store) (string, error)) error {
	store, err := drivers.Open(ctx, address)
	if err != nil {
		return err
	}
	defer store.Close()

	dir, err := chooseFolder(store)
	if err != nil {
		return err
	}

	name := storage.Join(dir, ".sinkd-check-"+rand.Text())
	if err := storage.WriteFile(ctx, store, name, nil); err != nil {
		return err
	}

	return store.Delete(ctx, name)
}
