// Package blobstore makes a storage.Store of a gocloud bucket. It links no cloud SDK: package
// cloud supplies those, and what differs between them.
package blobstore

import (
	"context"
	"errors"
	"io"
	"iter"
	"regexp"
	"strings"
	"time"
	"unicode/utf8"

	"gocloud.dev/blob"
	"gocloud.dev/gcerrors"

	"github.com/sinkd/sinkd/internal/storage"
)

const (
	// PartSize is the most that an open file buffers: the smallest part that S3 takes.
	PartSize = 5 << 20
	// RequestTimeout ends a request on a link that went silent, so that it can be tried again.
	RequestTimeout = 5 * time.Minute
	// ContentType is given to every object, which spares sniffing it.
	ContentType = "application/octet-stream"

	copyTimeout = 30 * time.Minute
	pageSize    = 1000
	maxKey      = 1024
)

// An Upload is one object being written. It does not exist until Close succeeds.
type Upload interface {
	io.WriteCloser
	Abort()
}

// A Provider holds what differs between services. Every field is optional.
type Provider struct {
	// Explain sets Class and Remedy from Cause. Without it gocloud's codes are used.
	Explain func(e *storage.Error)
	// Upload replaces gocloud's writer.
	Upload func(ctx context.Context, key string) Upload
	// CopyOptions adjusts the service's own copy.
	CopyOptions *blob.CopyOptions
	// StreamCopies is for a service whose own copy shows the destination before it is whole.
	StreamCopies bool
	// Release runs when the store is closed.
	Release func()
}

type store struct {
	bucket   *blob.Bucket
	provider Provider
	url      string
	base     string
}

// New returns the store of the folder loc.Path in bucket, which it now owns.
func New(bucket *blob.Bucket, loc storage.Location, provider Provider) storage.Store {
	return &store{bucket: bucket, provider: provider, url: loc.String(), base: loc.Path}
}

func (s *store) URL() string { return s.url }

func (s *store) Close() error {
	if s.provider.Release != nil {
		s.provider.Release()
	}

	return s.bucket.Close()
}

func (s *store) key(name string) string { return storage.Join(s.base, name) }

// checkNew refuses at once a name that the service would refuse only after the upload.
func (s *store) checkNew(op storage.Op, name string) error {
	if key := s.key(name); len(key) > maxKey || !utf8.ValidString(key) {
		return &storage.Error{
			Op: op, URL: storage.FileURL(s, name), Class: storage.ErrBadName,
			Cause: storage.ErrBadName, Remedy: "keep the whole path within 1,024 bytes of UTF-8",
		}
	}

	return storage.CheckChild(name)
}

func (s *store) Create(ctx context.Context, name string) (storage.Writer, error) {
	if err := errors.Join(ctx.Err(), s.checkNew(storage.OpCreate, name)); err != nil {
		return nil, err
	}

	upload, err := s.upload(ctx, s.key(name))
	if err != nil {
		return nil, s.fail(storage.OpCreate, name, err)
	}

	return &writer{ctx: ctx, store: s, name: name, upload: upload}, nil
}

func (s *store) Open(ctx context.Context, name string) (storage.Reader, error) {
	e, err := s.statObject(ctx, name)
	if err != nil {
		return nil, err
	}

	return &reader{ctx: ctx, store: s, name: name, size: e.Size}, nil
}

func (s *store) Rename(ctx context.Context, from, to string) error {
	if err := errors.Join(ctx.Err(), storage.CheckChild(from), s.checkNew(storage.OpRename, to)); err != nil {
		return err
	}

	if from != to {
		copyErr := s.copy(ctx, s.key(from), s.key(to))
		if copyErr == nil {
			return s.Delete(ctx, from)
		}

		// Servers differ in how they refuse to copy a missing object, so ask.
		if _, err := s.statObject(ctx, from); !storage.IsNotFound(err) {
			return s.fail(storage.OpRename, from+" to "+to, copyErr)
		}
	}

	_, err := s.statObject(ctx, to)
	if e, ok := errors.AsType[*storage.Error](err); ok {
		e.Op, e.URL = storage.OpRename, storage.FileURL(s, from+" to "+to)
	}

	return err
}

func (s *store) copy(ctx context.Context, from, to string) error {
	ctx, cancel := context.WithTimeout(ctx, copyTimeout)
	defer cancel()

	if !s.provider.StreamCopies {
		return s.bucket.Copy(ctx, to, from, s.provider.CopyOptions)
	}

	source, err := s.bucket.NewReader(ctx, from, nil)
	if err != nil {
		return err
	}

	defer func() { _ = source.Close() }()

	upload, err := s.upload(ctx, to)
	if err != nil {
		return err
	}

	if _, err := io.CopyN(upload, source, source.Size()); err != nil {
		upload.Abort()
		return err
	}

	return upload.Close()
}

func (s *store) Delete(ctx context.Context, name string) error {
	if err := errors.Join(ctx.Err(), storage.CheckChild(name)); err != nil {
		return err
	}

	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()

	if err := s.fail(storage.OpDelete, name, s.bucket.Delete(ctx, s.key(name))); !storage.IsNotFound(err) {
		return err
	}

	return nil
}

func (s *store) Stat(ctx context.Context, name string) (storage.Entry, error) {
	if name == "" {
		// A listing, unlike a HEAD, tells a missing bucket or a wrong key from a missing object.
		for _, err := range s.list(ctx, "", storage.Shallow, 2) {
			return storage.Entry{IsDir: true}, err
		}

		if s.base == "" {
			return storage.Entry{IsDir: true}, nil
		}
	}

	return s.statObject(ctx, name)
}

func (s *store) statObject(ctx context.Context, name string) (storage.Entry, error) {
	if err := errors.Join(ctx.Err(), storage.CheckName(name), storage.CheckChild(s.key(name))); err != nil {
		return storage.Entry{}, err
	}

	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()

	attrs, err := s.bucket.Attributes(ctx, s.key(name))
	if err != nil {
		return storage.Entry{}, s.explainStat(ctx, name, s.fail(storage.OpStat, name, err))
	}

	return storage.Entry{Path: name, Size: attrs.Size, ModTime: attrs.ModTime}, nil
}

// explainStat tells a missing object from a denied one. Where a policy allows listing
// only under a prefix, as is usual with Ceph, a server answers 403 for both.
func (s *store) explainStat(ctx context.Context, name string, failure error) error {
	if !storage.IsDenied(failure) {
		return failure
	}

	// If the key exists, it is the first that starts with itself.
	page, next, err := s.bucket.ListPage(ctx, blob.FirstPageToken, 1, &blob.ListOptions{Prefix: s.key(name)})
	if err != nil || len(page) > 0 && page[0].Key == s.key(name) || len(page) == 0 && len(next) > 0 {
		return failure
	}

	return &storage.Error{
		Op: storage.OpStat, URL: storage.FileURL(s, name), Class: storage.ErrNotFound, Cause: storage.ErrNotFound, Remedy: "check the path",
	}
}

func (s *store) Mkdir(ctx context.Context, dir string) error {
	return errors.Join(ctx.Err(), storage.CheckName(dir))
}

func (s *store) List(ctx context.Context, dir string, depth storage.Depth) iter.Seq2[storage.Entry, error] {
	return s.list(ctx, dir, depth, pageSize)
}

func (s *store) list(ctx context.Context, dir string, depth storage.Depth, perPage int) iter.Seq2[storage.Entry, error] {
	return func(yield func(storage.Entry, error) bool) {
		if err := errors.Join(ctx.Err(), storage.CheckName(dir)); err != nil {
			yield(storage.Entry{}, err)
			return
		}

		var options blob.ListOptions
		if folder := s.key(dir); folder != "" {
			options.Prefix = folder + "/"
		}

		if depth == storage.Shallow {
			options.Delimiter = "/"
		}

		for token := blob.FirstPageToken; len(token) > 0; {
			pageCtx, cancel := context.WithTimeout(ctx, RequestTimeout)
			page, next, err := s.bucket.ListPage(pageCtx, token, perPage, &options)
			cancel()

			if err != nil {
				yield(storage.Entry{}, s.fail(storage.OpList, dir, err))
				return
			}

			for _, object := range page {
				name := strings.TrimPrefix(object.Key, options.Prefix)
				if object.IsDir {
					name = strings.TrimSuffix(name, "/")
				}

				if storage.CheckChild(name) != nil {
					continue // a folder marker, or a key that is no path
				}

				if !yield(storage.Entry{Path: storage.Join(dir, name), Size: object.Size, ModTime: object.ModTime, IsDir: object.IsDir}, nil) {
					return
				}
			}

			token = next
		}
	}
}

// fail classifies err, and passes nil through.
func (s *store) fail(op storage.Op, name string, err error) error {
	if err == nil {
		return nil
	}

	e := &storage.Error{Op: op, URL: storage.FileURL(s, name), Cause: err}
	switch {
	case errors.Is(err, context.Canceled):
	case s.provider.Explain != nil:
		s.provider.Explain(e)
	case gcerrors.Code(err) == gcerrors.NotFound:
		e.Class = storage.ErrNotFound
	}

	if storage.IsNotFound(e) {
		e.Cause, e.Remedy = storage.ErrNotFound, "check the path"
	}

	e.Cause = redacted{e.Cause}

	return e
}

// SDKs quote request URLs, whose queries hold signatures, and what a credential helper printed.
var secrets = regexp.MustCompile(`(https?://[^\s"?]*)\?[^\s"]*|(?s)(process output).*`)

type redacted struct{ error }

func (r redacted) Error() string { return secrets.ReplaceAllString(r.error.Error(), "$1$2") }
func (r redacted) Unwrap() error { return r.error }
