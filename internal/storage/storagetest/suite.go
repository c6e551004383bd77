package storagetest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sinkd/sinkd/internal/storage"
)

// RunSuite tests the Store contract. open returns a store whose base holds nothing yet.
func RunSuite(t *testing.T, open func(t *testing.T) storage.Store) {
	for _, c := range []struct {
		name string
		test func(*testing.T, storage.Store)
	}{
		{"RoundTrip", roundTrip},
		{"LargeFileReadsAnywhere", largeFile},
		{"OnlyCommitPublishes", onlyCommitPublishes},
		{"RenameRepeats", renameRepeats},
		{"ReadersSeeWholeFiles", readersSeeWholeFiles},
		{"MissingFiles", missingFiles},
		{"NamesStayUnderTheBase", namesStayUnderTheBase},
		{"List", list},
		{"SubView", subView},
		{"NothingMeteredIsZero", nothingMeteredIsZero},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := open(t)
			defer func() { must(t, s.Close()) }()

			c.test(t, s)
		})
	}
}

// Noise returns n bytes that depend only on n.
func Noise(n int) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{byte(n), byte(n >> 8), byte(n >> 16)}).Read(data)

	return data
}

// Put writes each file with its own name as its content.
func Put(t testing.TB, s storage.Store, names ...string) {
	t.Helper()

	var group errgroup.Group
	group.SetLimit(8)

	for _, name := range names {
		group.Go(func() error { return storage.WriteFile(t.Context(), s, name, []byte(name)) })
	}

	must(t, group.Wait())
}

// Names lists dir in order, with a slash after each folder.
func Names(t testing.TB, s storage.Store, dir string, depth storage.Depth) []string {
	t.Helper()

	var names []string
	for e, err := range s.List(t.Context(), dir, depth) {
		must(t, err)

		if e.IsDir {
			e.Path += "/"
		}

		names = append(names, e.Path)
	}

	slices.Sort(names)

	return names
}

// WantFile fails the test unless the file holds exactly want.
func WantFile(t testing.TB, s storage.Store, name string, want []byte) {
	t.Helper()
	got, err := storage.ReadFile(t.Context(), s, name)
	if err != nil || !bytes.Equal(got, want) {
		t.Fatalf("%q holds %d bytes %.40q (%v), want %d bytes %.40q", name, len(got), got, err, len(want), want)
	}
}

// WantOnly fails the test unless s holds exactly these files, temporary ones included.
func WantOnly(t testing.TB, s storage.Store, want ...string) {
	t.Helper()
	if got := Names(t, s, "", storage.Deep); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		t.Fatalf("the store holds %q, want %q", got, want)
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func roundTrip(t *testing.T, s storage.Store) {
	names := []string{"a", "k=a%2Fb/x y+z.parquet", "k=ü日本/#?&'.parquet", "k=../f", "k=" + strings.Repeat("v", 240) + "/f"}
	for _, name := range names {
		Put(t, s, "staged")
		must(t, s.Rename(t.Context(), "staged", name))
		WantFile(t, s, name, []byte("staged"))
		Put(t, s, name)
		WantFile(t, s, name, []byte(name))

		e, err := s.Stat(t.Context(), name)
		if err != nil || e.Path != name || e.Size != int64(len(name)) || e.IsDir || time.Since(e.ModTime).Abs() > time.Hour {
			t.Errorf("Stat(%q) = %+v, %v", name, e, err)
		}
	}

	WantOnly(t, s, names...)

	for _, name := range names {
		must(t, s.Rename(t.Context(), name, "back"))
		WantFile(t, s, "back", []byte(name))
	}

	must(t, storage.WriteFile(t.Context(), s, "back", nil))
	WantFile(t, s, "back", nil)
	WantOnly(t, s, "back")
}

func largeFile(t *testing.T, s storage.Store) {
	data := Noise(11<<20 + 17)
	w, err := s.Create(t.Context(), "large")
	must(t, err)

	for chunk := range slices.Chunk(data, 700_001) {
		_, err := w.Write(chunk)
		must(t, err)
	}

	must(t, w.Commit())
	must(t, s.Rename(t.Context(), "large", "dir/large"))
	WantFile(t, s, "dir/large", data)

	r, err := s.Open(t.Context(), "dir/large")
	must(t, err)
	defer r.Close()

	check := func(off int) error {
		got, want := make([]byte, 1000), data[min(off, len(data)):min(off+1000, len(data))]
		n, err := r.ReadAt(got, int64(off))
		if !bytes.Equal(got[:n], want) || (n < len(got)) != errors.Is(err, io.EOF) || n == len(got) && err != nil {
			return fmt.Errorf("ReadAt(%d) gave %d bytes, equal: %t, error: %w", off, n, bytes.Equal(got[:n], want), err)
		}

		return nil
	}

	// The second offset is just past where the first read ended, were it counted within a 1 MiB block.
	offsets := []int{1 << 20, 2000, 5<<20 - 500, len(data) - 10, len(data), len(data) + 5, 0}
	for _, off := range offsets {
		must(t, check(off))
	}

	var group errgroup.Group
	for _, off := range offsets {
		group.Go(func() error { return check(off) })
	}

	must(t, group.Wait())
}

func onlyCommitPublishes(t *testing.T, s storage.Store) {
	Put(t, s, "f")
	for _, size := range []int{0, 10, 6 << 20} {
		for _, cancelled := range []bool{false, true} {
			ctx, cancel := context.WithCancel(t.Context())
			w, err := s.Create(ctx, "f")
			must(t, err)
			_, err = w.Write(Noise(size))
			must(t, err)
			WantFile(t, s, "f", []byte("f"))

			if cancelled {
				cancel()
			} else {
				w.Abort()
			}

			if w.Commit() == nil {
				t.Error("Commit succeeded on an abandoned file")
			}

			cancel()
			WantFile(t, s, "f", []byte("f"))
			WantOnly(t, s, "f")
		}
	}
}

func renameRepeats(t *testing.T, s storage.Store) {
	Put(t, s, "_sinkd/a.staged")

	for range 2 {
		must(t, s.Rename(t.Context(), "_sinkd/a.staged", "x=1/y=2/a.parquet"))
		WantFile(t, s, "x=1/y=2/a.parquet", []byte("_sinkd/a.staged"))
	}

	// A crash between the copy and the delete leaves both.
	Put(t, s, "_sinkd/a.staged")
	must(t, s.Rename(t.Context(), "_sinkd/a.staged", "x=1/y=2/a.parquet"))
	must(t, s.Rename(t.Context(), "x=1/y=2/a.parquet", "x=1/y=2/a.parquet"))
	WantOnly(t, s, "x=1/y=2/a.parquet")
}

func readersSeeWholeFiles(t *testing.T, s storage.Store) {
	data := Noise(1 << 20)
	must(t, storage.WriteFile(t.Context(), s, "staged", data))

	for name, publish := range map[string]func() error{
		"renamed":   func() error { return s.Rename(t.Context(), "staged", "renamed") },
		"committed": func() error { return storage.WriteFile(t.Context(), s, "committed", data) },
	} {
		done := make(chan error, 1)
		go func() { done <- publish() }()

		for len(done) == 0 {
			if got, err := storage.ReadFile(t.Context(), s, name); !storage.IsNotFound(err) && !bytes.Equal(got, data) {
				t.Errorf("a reader of %s saw %d of %d bytes: %v", name, len(got), len(data), err)
				break
			}
		}

		must(t, <-done)
		WantFile(t, s, name, data)
	}
}

func missingFiles(t *testing.T, s storage.Store) {
	_, baseErr := s.Stat(t.Context(), "")
	WantOnly(t, s)
	Put(t, s, "present")
	_, statErr := s.Stat(t.Context(), "no/file")

	_, openErr := s.Open(t.Context(), "no/file")
	for _, err := range []error{baseErr, statErr, openErr, s.Rename(t.Context(), "no/file", "nor/this")} {
		if !storage.IsNotFound(err) || storage.IsDenied(err) || !strings.Contains(err.Error(), s.URL()) {
			t.Errorf("got %v, want an IsNotFound that names the place", err)
		}
	}

	if e, err := s.Stat(t.Context(), ""); err != nil || !e.IsDir {
		t.Errorf("the base is %+v, %v", e, err)
	}

	for range 2 {
		must(t, s.Delete(t.Context(), "present"))
		must(t, s.Mkdir(t.Context(), "empty/folder"))
	}

	must(t, s.Delete(t.Context(), "empty/folder"))
	WantOnly(t, s)
}

func namesStayUnderTheBase(t *testing.T, s storage.Store) {
	ctx := t.Context()
	Put(t, s, "f")

	for _, name := range []string{"..", "../x", "a/../../x", "/x", "a//b", "a/", ".", "a\x00b"} {
		_, createErr := s.Create(ctx, name)
		_, openErr := s.Open(ctx, name)
		_, statErr := s.Stat(ctx, name)

		var listErr error
		for _, err := range s.List(ctx, name, storage.Deep) {
			listErr = err
		}

		for i, err := range []error{createErr, openErr, statErr, listErr, s.Rename(ctx, "f", name), s.Rename(ctx, name, "g"), s.Delete(ctx, name), s.Mkdir(ctx, name)} {
			if !errors.Is(err, storage.ErrBadName) {
				t.Errorf("operation %d on %q: got %v, want ErrBadName", i, name, err)
			}
		}
	}

	for _, err := range []error{s.Delete(ctx, ""), s.Rename(ctx, "f", strings.Repeat("long", 300)+"/f")} {
		if !errors.Is(err, storage.ErrBadName) {
			t.Errorf("got %.200v, want ErrBadName", err)
		}
	}

	WantOnly(t, s, "f")
}

func list(t *testing.T, s storage.Store) {
	Put(t, s, "top", "a/1", "a/b/2", "a/b/c/3", "ab/4")

	for _, c := range []struct {
		dir   string
		depth storage.Depth
		want  string
	}{
		{"", storage.Shallow, "a/ ab/ top"},
		{"a", storage.Shallow, "a/1 a/b/"},
		{"a", storage.Deep, "a/1 a/b/2 a/b/c/3"},
		{"none", storage.Deep, ""},
	} {
		if got := strings.Join(Names(t, s, c.dir, c.depth), " "); got != c.want {
			t.Errorf("List(%q, %d) = %q, want %q", c.dir, c.depth, got, c.want)
		}
	}

	for e, err := range s.List(t.Context(), "a/b", storage.Deep) {
		if err != nil || e.Size != int64(len(e.Path)) || time.Since(e.ModTime).Abs() > time.Hour {
			t.Errorf("listed %+v, %v", e, err)
		}

		break // the runtime panics if the store goes on
	}

	ctx, cancel := context.WithCancel(t.Context())
	cancel()

	var last error
	for _, err := range s.List(ctx, "", storage.Deep) {
		last = err
	}

	if !errors.Is(last, context.Canceled) {
		t.Errorf("a cancelled listing ended with %v", last)
	}
}

func subView(t *testing.T, s storage.Store) {
	view, err := storage.Sub(s, "db/table")
	must(t, err)

	if _, err := view.Stat(t.Context(), ""); !storage.IsNotFound(err) {
		t.Errorf("an unwritten view: %v", err)
	}

	Put(t, s, "db/table2/other")
	Put(t, view, "a")
	must(t, view.Rename(t.Context(), "a", "x/b"))
	WantFile(t, view, "x/b", []byte("a"))
	WantOnly(t, view, "x/b")

	if e, err := view.Stat(t.Context(), ""); err != nil || !e.IsDir {
		t.Errorf("the view's base is %+v, %v", e, err)
	}

	if err := view.Delete(t.Context(), "../table2/other"); !errors.Is(err, storage.ErrBadName) {
		t.Errorf("leaving the view: %v", err)
	}

	must(t, view.Close())
	WantOnly(t, s, "db/table/x/b", "db/table2/other")
}

func nothingMeteredIsZero(t *testing.T, s storage.Store) {
	var tally storage.Tally
	s = tally.Track(s)
	must(t, s.Mkdir(t.Context(), "dir"))
	Put(t, s, "12345")
	must(t, s.Rename(t.Context(), "12345", "dir/f"))
	WantFile(t, s, "dir/f", []byte("12345"))
	WantOnly(t, s, "dir/f")
	must(t, s.Delete(t.Context(), "dir/f"))

	var got []string
	for _, c := range tally.Take() {
		got = append(got, fmt.Sprintf("%s %d %dB", c.Op, c.Count, c.Bytes))

		// An object store's create and mkdir can be quicker than the clock's tick.
		if c.Seconds <= 0 && c.Op != "create" && c.Op != "mkdir" {
			t.Errorf("%s took no time", c.Op)
		}
	}

	want := []string{"create 1 0B", "write 2 5B", "read 1 5B", "rename 1 0B", "delete 1 0B", "list 1 0B", "stat 1 0B", "mkdir 1 0B"}
	if !slices.Equal(got, want) {
		t.Errorf("metered %q, want %q", got, want)
	}
}
