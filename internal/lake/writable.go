package lake

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"syscall"

	"github.com/sinkd/sinkd/internal/storage"
)

// CheckFolder asks the system whether a folder on disk is writable or, as sinkd would make it, the nearest one above it.
// setting names what chose the folder.
func CheckFolder(dir, setting string) error {
	const writeAndEnter = 2 | 1

	dir, err := filepath.Abs(dir)
	if err != nil {
		return err
	}

	err = syscall.Access(dir+"/", writeAndEnter)
	for errors.Is(err, fs.ErrNotExist) && dir != "/" {
		dir = filepath.Dir(dir)
		err = syscall.Access(dir+"/", writeAndEnter)
	}

	if err != nil {
		return fmt.Errorf("write under %s: %w; give the user that runs sinkd a writable folder there, or change %s", dir, err, setting)
	}

	return nil
}

// TryWriting writes an empty hidden file and deletes it. A remote store has no other way to say what it allows.
func TryWriting(ctx context.Context, store storage.Store, dir string) error {
	name := storage.Join(dir, ".sinkd-check-"+rand.Text())
	if err := storage.WriteFile(ctx, store, name, nil); err != nil {
		return err
	}

	return store.Delete(ctx, name)
}
