package storage

import (
	"context"
	"iter"
	"strings"
)

// Sub returns the view of s whose base is dir. Closing the view leaves s open.
func Sub(s Store, dir string) (Store, error) {
	if err := CheckName(dir); err != nil {
		return nil, err
	}

	return &sub{s, dir}, nil
}

type sub struct {
	parent Store
	dir    string
}

func (s *sub) URL() string  { return FileURL(s.parent, s.dir) }
func (s *sub) Close() error { return nil }

func (s *sub) Create(ctx context.Context, name string) (Writer, error) {
	if err := CheckChild(name); err != nil {
		return nil, err
	}

	return s.parent.Create(ctx, Join(s.dir, name))
}

func (s *sub) Open(ctx context.Context, name string) (Reader, error) {
	return s.parent.Open(ctx, Join(s.dir, name))
}

func (s *sub) Rename(ctx context.Context, from, to string) error {
	if err := CheckChild(from, to); err != nil {
		return err
	}

	return s.parent.Rename(ctx, Join(s.dir, from), Join(s.dir, to))
}

func (s *sub) Delete(ctx context.Context, name string) error {
	if err := CheckChild(name); err != nil {
		return err
	}

	return s.parent.Delete(ctx, Join(s.dir, name))
}

func (s *sub) Stat(ctx context.Context, name string) (Entry, error) {
	e, err := s.parent.Stat(ctx, Join(s.dir, name))
	if name == "" && IsNotFound(err) {
		// In an object store a folder exists only through what it holds.
		for _, err := range s.List(ctx, "", Shallow) {
			return Entry{IsDir: true}, err
		}
	}

	e.Path = name

	return e, err
}

func (s *sub) Mkdir(ctx context.Context, dir string) error {
	return s.parent.Mkdir(ctx, Join(s.dir, dir))
}

func (s *sub) List(ctx context.Context, dir string, depth Depth) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		prefix := s.dir + "/"
		for e, err := range s.parent.List(ctx, Join(s.dir, dir), depth) {
			e.Path = strings.TrimPrefix(e.Path, prefix)
			if !yield(e, err) {
				return
			}
		}
	}
}
