package hdfsstore

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"path"
	"slices"
	"strings"
	"syscall"

	"github.com/colinmarc/hdfs/v2"

	"github.com/sinkd/sinkd/internal/storage"
)

// pageSize is the namenode's default for dfs.ls.limit, so that a page is one request.
const pageSize = 1000

type store struct {
	config Config

	turn    chan struct{} // a lock on the fields below that a context can stop waiting for
	current *session
	closed  bool
}

// New returns the store for its own copy of config. It connects when first used, and again
// after a lost link.
func New(config Config) storage.Store {
	config.Client.Addresses = slices.Clone(config.Client.Addresses)
	return &store{config: config, turn: make(chan struct{}, 1)}
}

func (s *store) URL() string { return s.config.URL }

func (s *store) Close() error {
	s.turn <- struct{}{}
	defer func() { <-s.turn }()

	if s.current != nil {
		s.current.hangUp()
		s.current.release()
	}

	s.current, s.closed = nil, true

	return nil
}

// acquire returns a connected session, which the caller releases.
func (s *store) acquire(ctx context.Context) (_ *session, err error) {
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}

	if s.closed {
		return nil, fs.ErrClosed
	}

	if s.current != nil && s.current.failed.Load() {
		s.current.release()
		s.current = nil
	}

	if s.current == nil {
		if s.current, err = connect(ctx, s.config); err != nil {
			return nil, err
		}
	}

	s.current.users.Add(1)

	return s.current, nil
}

// hold runs call and returns the session that it ran on, which the caller releases. The first
// call after a lost link finds the old session dead, so it gets a second try on a new one.
func (s *store) hold(ctx context.Context, call func(*session) error) (*session, error) {
	for retried := false; ; retried = true {
		link, err := s.acquire(ctx)
		if err != nil {
			return nil, err
		}

		if err = link.run(ctx, func() error { return call(link) }); err == nil {
			return link, nil
		}

		link.release()

		if retried || isAnswer(err) || ctx.Err() != nil {
			return nil, err
		}
	}
}

// do runs a call that can be repeated.
func (s *store) do(ctx context.Context, call func(*hdfs.Client) error) error {
	link, err := s.hold(ctx, func(link *session) error { return call(link.client) })
	if err == nil {
		link.release()
	}

	return err
}

func (s *store) path(name string) string { return path.Join(s.config.Root, name) }

func (s *store) mkdir(client *hdfs.Client, dir string) error {
	return client.MkdirAll(dir, 0o777&^s.config.Umask)
}

func (s *store) Create(ctx context.Context, name string) (storage.Writer, error) {
	if err := storage.CheckChild(name); err != nil {
		return nil, err
	}

	dir, _ := storage.Split(name)
	w := &writer{ctx: ctx, store: s, name: name}

	link, err := s.hold(ctx, func(link *session) (err error) {
		w.temp = s.path(storage.TempName(dir))

		// More than one try, as another instance may delete the folder while it is still empty.
		for try := 0; ; try++ {
			w.file, err = link.client.CreateFile(w.temp, link.replication, link.blockSize, 0o666&^s.config.Umask)
			if try == 3 || !errors.Is(err, fs.ErrNotExist) {
				return err
			}

			if err := s.mkdir(link.client, s.path(dir)); err != nil {
				return err
			}
		}
	})
	if err != nil {
		return nil, s.fail(storage.OpCreate, name, err)
	}

	w.link = link

	return w, nil
}

func (s *store) Open(ctx context.Context, name string) (storage.Reader, error) {
	if err := storage.CheckName(name); err != nil {
		return nil, err
	}

	r := &reader{ctx: ctx, store: s, name: name}
	if err := r.open(); err != nil {
		return nil, s.fail(storage.OpRead, name, err)
	}

	r.size = r.file.Stat().Size()

	return r, nil
}

func (s *store) Rename(ctx context.Context, from, to string) error {
	if err := storage.CheckChild(from, to); err != nil {
		return err
	}

	source, target := s.path(from), s.path(to)
	return s.fail(storage.OpRename, from+" to "+to, s.do(ctx, func(client *hdfs.Client) error {
		err := fs.ErrNotExist
		if source != target {
			err = client.Rename(source, target)
		}

		if errors.Is(err, fs.ErrNotExist) && source != target {
			if _, err = client.Stat(source); err == nil {
				if err = s.mkdir(client, path.Dir(target)); err == nil {
					err = client.Rename(source, target)
				}
			}
		}

		if errors.Is(err, fs.ErrNotExist) {
			_, err = client.Stat(target)
		}

		return err
	}))
}

func (s *store) Delete(ctx context.Context, name string) error {
	if err := storage.CheckChild(name); err != nil {
		return err
	}

	err := s.do(ctx, func(client *hdfs.Client) error { return client.Remove(s.path(name)) })
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}

	return s.fail(storage.OpDelete, name, err)
}

func (s *store) Stat(ctx context.Context, name string) (e storage.Entry, err error) {
	if err := storage.CheckName(name); err != nil {
		return e, err
	}

	err = s.do(ctx, func(client *hdfs.Client) error {
		info, err := client.Stat(s.path(name))
		if err == nil {
			e = entry(name, info)
		}

		return err
	})

	return e, s.fail(storage.OpStat, name, err)
}

func (s *store) Mkdir(ctx context.Context, dir string) error {
	if err := storage.CheckName(dir); err != nil {
		return err
	}

	return s.fail(storage.OpMkdir, dir, s.do(ctx, func(client *hdfs.Client) error { return s.mkdir(client, s.path(dir)) }))
}

func (s *store) List(ctx context.Context, dir string, depth storage.Depth) iter.Seq2[storage.Entry, error] {
	return storage.ListByLevel(dir, depth, func(dir string, visit func(storage.Entry) bool) error {
		if err := storage.CheckName(dir); err != nil {
			return err
		}

		if err := s.listLevel(ctx, dir, visit); !errors.Is(err, fs.ErrNotExist) {
			return s.fail(storage.OpList, dir, err)
		}

		return nil
	})
}

func (s *store) listLevel(ctx context.Context, dir string, visit func(storage.Entry) bool) error {
	var folder *hdfs.FileReader
	link, err := s.hold(ctx, func(link *session) (err error) {
		if folder, err = link.client.Open(s.path(dir)); err == nil && !folder.Stat().IsDir() {
			return syscall.ENOTDIR
		}

		return err
	})
	if err != nil {
		return err
	}
	defer link.release()

	for {
		var page []fs.FileInfo
		err := link.run(ctx, func() (err error) {
			// The end is a bare io.EOF. A cut link gives a wrapped one, which must stay an error.
			if page, err = folder.Readdir(pageSize); err == io.EOF { //nolint:errorlint // see above
				return nil
			}

			return err
		})

		for _, info := range page {
			if !visit(entry(storage.Join(dir, info.Name()), info)) {
				return nil
			}
		}

		if len(page) < pageSize {
			return err
		}
	}
}

func entry(name string, info fs.FileInfo) storage.Entry {
	e := storage.Entry{Path: name, Size: info.Size(), ModTime: info.ModTime(), IsDir: info.IsDir(), Perm: info.Mode().Perm()}
	if status, ok := info.(*hdfs.FileInfo); ok {
		e.Owner, e.Group = status.Owner(), status.OwnerGroup()
	}

	return e
}

// fail classifies err, and passes nil through.
func (s *store) fail(op storage.Op, name string, err error) error {
	if err == nil {
		return nil
	}

	if wrapped, ok := errors.AsType[*fs.PathError](err); ok {
		err = wrapped.Err // without the path, which may be a temporary file's
	}

	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF // a cut link must not look like the end of a file
	}

	e := &storage.Error{Op: op, URL: storage.FileURL(s, name), Cause: err}

	exception := ""
	if remote, ok := errors.AsType[remoteError](err); ok {
		exception = remote.Exception()[strings.LastIndexAny(remote.Exception(), ".$")+1:]
		summary, _, _ := strings.Cut(remote.Message(), "\n") // the rest is a stack trace
		e.Cause = fmt.Errorf("%s: %s", exception, summary)
	}

	switch {
	case errors.Is(err, context.Canceled), errors.Is(err, fs.ErrClosed):
	case !isAnswer(err):
		e.Remedy = "check that the namenode (" + strings.Join(s.config.Client.Addresses, ", ") + ") and the datanodes are up and can be reached"
	case errors.Is(err, fs.ErrNotExist), exception == "FileNotFoundException" && op == storage.OpRead:
		e.Class, e.Remedy = storage.ErrNotFound, "check the path"
	case errors.Is(err, fs.ErrPermission), exception == "AccessControlException":
		e.Class, e.Remedy = storage.ErrDenied, "give the HDFS user "+s.config.Client.User+" access to the folder, or choose another with ?user="
	case errors.Is(err, syscall.EISDIR), errors.Is(err, syscall.ENOTDIR), exception == "ParentNotDirectoryException":
		e.Class, e.Remedy = storage.ErrDenied, "move away the file or folder that is in the way"
	case exception == "InvalidPathException", exception == "PathComponentTooLongException":
		e.Class, e.Remedy = storage.ErrBadName, "keep each part of the path within 255 bytes, with no colon"
	case strings.HasSuffix(exception, "QuotaExceededException"):
		e.Remedy = "free some space in the folder, or raise its quota"
	}

	return e
}
