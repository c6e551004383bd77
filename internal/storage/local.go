package storage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"syscall"
)

// localPage is how many entries of a folder are held at once.
const localPage = 512

type local struct {
	root   string
	owners ownerNames
}

// NewLocal returns the store of a folder on disk. The folder is made by the first write.
func NewLocal(dir string) (Store, error) {
	if dir == "" {
		return nil, fmt.Errorf("%w: the path is empty", ErrBadURL)
	}

	root, err := filepath.Abs(dir)
	if err != nil {
		return nil, fmt.Errorf("resolve %s: %w", dir, err)
	}

	return &local{root: root}, nil
}

func (l *local) URL() string  { return l.root }
func (l *local) Close() error { return nil }

func (l *local) path(name string) string { return filepath.Join(l.root, filepath.FromSlash(name)) }

func (l *local) Create(ctx context.Context, name string) (Writer, error) {
	if err := errors.Join(ctx.Err(), CheckChild(name)); err != nil {
		return nil, err
	}

	dir, _ := Split(name)
	temp := l.path(TempName(dir))
	var file *os.File

	err := inFolder(filepath.Dir(temp), func() (err error) {
		file, err = os.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666) // the umask decides who reads the lake
		return err
	})
	if err != nil {
		return nil, l.fail(OpCreate, name, err)
	}

	return &localWriter{ctx: ctx, store: l, name: name, file: file}, nil
}

func (l *local) Open(ctx context.Context, name string) (Reader, error) {
	if err := errors.Join(ctx.Err(), CheckName(name)); err != nil {
		return nil, err
	}

	file, err := os.Open(l.path(name))
	if err != nil {
		return nil, l.fail(OpRead, name, err)
	}

	info, err := file.Stat()
	if err == nil && info.IsDir() {
		err = syscall.EISDIR
	}

	if err != nil {
		_ = file.Close()
		return nil, l.fail(OpRead, name, err)
	}

	return localReader{file, info.Size()}, nil
}

func (l *local) Rename(ctx context.Context, from, to string) error {
	if err := errors.Join(ctx.Err(), CheckChild(from, to)); err != nil {
		return err
	}

	source, target := l.path(from), l.path(to)
	err := os.Rename(source, target)
	if errors.Is(err, fs.ErrNotExist) {
		if _, err = os.Lstat(source); err == nil {
			err = inFolder(filepath.Dir(target), func() error { return os.Rename(source, target) })
		}
	}

	if errors.Is(err, fs.ErrNotExist) {
		_, err = os.Lstat(target)
	}

	if err == nil {
		// Also on a repeat: the crash may have come between the rename and this.
		err = syncDir(filepath.Dir(target))
	}

	return l.fail(OpRename, from+" to "+to, err)
}

func (l *local) Delete(ctx context.Context, name string) error {
	if err := errors.Join(ctx.Err(), CheckChild(name)); err != nil {
		return err
	}

	if err := os.Remove(l.path(name)); !errors.Is(err, fs.ErrNotExist) {
		return l.fail(OpDelete, name, err)
	}

	return nil
}

func (l *local) Stat(ctx context.Context, name string) (Entry, error) {
	if err := errors.Join(ctx.Err(), CheckName(name)); err != nil {
		return Entry{}, err
	}

	info, err := os.Stat(l.path(name))
	if err != nil {
		return Entry{}, l.fail(OpStat, name, err)
	}

	return l.entry(name, info), nil
}

func (l *local) Mkdir(ctx context.Context, dir string) error {
	if err := errors.Join(ctx.Err(), CheckName(dir)); err != nil {
		return err
	}

	return l.fail(OpMkdir, dir, mkdirSynced(l.path(dir)))
}

func (l *local) List(ctx context.Context, dir string, depth Depth) iter.Seq2[Entry, error] {
	return ListByLevel(dir, depth, func(dir string, visit func(Entry) bool) error {
		if err := CheckName(dir); err != nil {
			return err
		}

		return l.fail(OpList, dir, l.listLevel(ctx, dir, visit))
	})
}

func (l *local) listLevel(ctx context.Context, dir string, visit func(Entry) bool) error {
	folder, err := os.Open(l.path(dir))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}

	defer func() { _ = folder.Close() }()

	for ctx.Err() == nil {
		page, err := folder.Readdir(localPage)
		for _, info := range page {
			name := Join(dir, info.Name())
			if info.Mode()&fs.ModeSymlink != 0 {
				// A link to a folder could loop, so only links to files are followed.
				target, err := os.Stat(l.path(name))
				if err != nil || target.IsDir() {
					continue
				}

				info = target
			}

			if (info.IsDir() || info.Mode().IsRegular()) && !visit(l.entry(name, info)) {
				return nil
			}
		}

		if errors.Is(err, io.EOF) || errors.Is(err, fs.ErrNotExist) {
			return nil
		} else if err != nil {
			return err
		}
	}

	return ctx.Err()
}

func (l *local) entry(name string, info fs.FileInfo) Entry {
	e := Entry{Path: name, ModTime: info.ModTime(), IsDir: info.IsDir(), Perm: info.Mode().Perm()}
	if !e.IsDir {
		e.Size = info.Size()
	}

	e.Owner, e.Group = l.owners.of(info)

	return e
}

// fail classifies err, and passes nil through.
func (l *local) fail(op Op, name string, err error) error {
	if err == nil {
		return nil
	}

	e := &Error{Op: op, URL: FileURL(l, name), Cause: err}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		e.Cause = errno // without the path, which may be a temporary file's
	}

	switch {
	case errors.Is(err, fs.ErrNotExist):
		e.Class, e.Remedy = ErrNotFound, "check the path"
	case errors.Is(err, fs.ErrPermission):
		e.Class, e.Remedy = ErrDenied, "give the user that runs sinkd access to the folder"
	case errors.Is(err, syscall.EROFS):
		e.Class, e.Remedy = ErrDenied, "mount a writable volume there"
	case errors.Is(err, syscall.ENOTDIR), errors.Is(err, syscall.EISDIR):
		e.Class, e.Remedy = ErrDenied, "move away the file or folder that is in the way"
	case errors.Is(err, syscall.ENAMETOOLONG):
		e.Class, e.Remedy = ErrBadName, "keep each part of the path within 255 bytes"
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		e.Remedy = "free some space on the volume"
	case errors.Is(err, syscall.EMFILE):
		e.Remedy = "raise the limit on open files (ulimit -n)"
	}

	return e
}

// inFolder runs do, and makes dir only if do turns out to need it.
func inFolder(dir string, do func() error) error {
	err := do()

	// More than one try, as another instance may delete the folder while it is still empty.
	for try := 0; try < 3 && errors.Is(err, fs.ErrNotExist); try++ {
		if err = mkdirSynced(dir); err == nil {
			err = do()
		}
	}

	return err
}

// mkdirSynced is os.MkdirAll that survives a power cut.
func mkdirSynced(dir string) error {
	const perm = 0o777 // the umask decides who reads the lake

	parent := filepath.Dir(dir)

	err := os.Mkdir(dir, perm)
	if errors.Is(err, fs.ErrNotExist) && parent != dir {
		if err = mkdirSynced(parent); err == nil {
			err = os.Mkdir(dir, perm)
		}
	}

	if errors.Is(err, fs.ErrExist) {
		if info, err := os.Stat(dir); err != nil || !info.IsDir() {
			return syscall.ENOTDIR
		}

		return nil
	} else if err != nil {
		return err
	}

	return syncDir(parent)
}

func syncDir(dir string) error {
	folder, err := os.Open(dir)
	if err != nil {
		return err
	}

	err = folder.Sync()
	if errors.Is(err, syscall.EINVAL) || errors.Is(err, errors.ErrUnsupported) {
		err = nil // some network and FUSE file systems cannot sync a folder
	}

	return errors.Join(err, folder.Close())
}

type localReader struct {
	*os.File
	size int64
}

func (r localReader) Size() int64 { return r.size }

type localWriter struct {
	ctx   context.Context
	store *local
	name  string
	file  *os.File // nil once finished
	err   error
}

func (w *localWriter) Write(p []byte) (n int, err error) {
	if w.err == nil {
		if err = w.ctx.Err(); err == nil {
			n, err = w.file.Write(p)
		}

		w.err = w.store.fail(OpWrite, w.name, err)
	}

	return n, w.err
}

func (w *localWriter) Commit() error {
	defer w.Abort()

	if w.err != nil {
		return w.err
	}

	target := w.store.path(w.name)

	err := errors.Join(w.ctx.Err(), w.file.Sync(), w.file.Close())
	if err == nil {
		err = os.Rename(w.file.Name(), target)
	}

	if err == nil {
		w.file = nil
		err = syncDir(filepath.Dir(target))
	}

	return w.store.fail(OpWrite, w.name, err)
}

func (w *localWriter) Abort() {
	if w.file != nil {
		_ = w.file.Close()
		_ = os.Remove(w.file.Name())
	}

	w.file, w.err = nil, ErrFinished
}
