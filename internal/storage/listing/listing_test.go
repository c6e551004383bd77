package listing

import (
	"bytes"
	"errors"
	"io/fs"
	"iter"
	"os"
	"slices"
	"strings"
	"testing"
	"time"
	"unsafe"

	"pgregory.net/rapid"

	"github.com/sinkd/sinkd/internal/storage"
	"github.com/sinkd/sinkd/internal/storage/storagetest"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func day(n int) time.Time { return time.Date(2026, 1, n, 0, 0, 0, 0, time.UTC) }

// lake holds these files, the nth modified on day n.
func lake(t *testing.T, names ...string) *storagetest.Faulty {
	s, err := storage.NewLocal(t.TempDir())
	must(t, err)
	storagetest.Put(t, s, names...)

	for i, name := range names {
		must(t, os.Chtimes(storage.FileURL(s, name), day(i+1), day(i+1)))
	}

	return storagetest.NewFaulty(s)
}

func TestFiltersChooseFilesAndPruneFolders(t *testing.T) {
	s := lake(t, "c=de/dt=01/a.parquet", "c=de/dt=02/b.parquet", "c=a%2Fb/dt=01/c.parquet", "c=de/dt=02/d.txt", "e.parquet",
		"_sinkd/f.json", "c=de/_sinkd/g.staged", "c=de/.sinkd-h.tmp")
	for _, c := range []struct {
		options       Options
		files, listed string // the files' first letters, and the folders listed below the top
	}{
		{Options{}, "abcde", "c=a%2Fb c=de"},
		{Options{Hidden: true}, ".abcdefg", ""},
		{Options{Globs: []string{"*.parquet"}}, "abce", "c=a%2Fb c=de"},
		{Options{Globs: []string{"/*.parquet"}}, "e", ""},
		{Options{Globs: []string{"c=de/*/*.parquet"}}, "ab", "c=de c=de/dt=01 c=de/dt=02"},
		{Options{Globs: []string{"c=de/**"}}, "abd", "c=de"},
		{Options{Globs: []string{"**/dt=01/*", "*.txt"}}, "acd", "c=a%2Fb c=de"},
		{Options{Partitions: []string{"c=a/b"}}, "c", "c=a%2Fb"},
		{Options{Partitions: []string{"c=a*"}}, "c", "c=a%2Fb"},
		{Options{Partitions: []string{"dt=02"}}, "bd", "c=a%2Fb c=de c=de/dt=02"},
		{Options{Partitions: []string{"c=de", "dt=01", "dt=03"}}, "a", "c=de c=de/dt=01"},
		{Options{Partitions: []string{"c=d"}}, "", ""},
		{Options{ModifiedAfter: day(2), ModifiedBefore: day(4)}, "bc", "c=a%2Fb c=de"},
	} {
		var files, listed []string
		s.Intercept(func(call storagetest.Call) error {
			if call.Op == storage.OpList && call.Name != "" {
				listed = append(listed, call.Name)
			}

			return nil
		})

		filter, err := NewFilter(c.options)
		must(t, err)

		for e, err := range Walk(t.Context(), s, filter) {
			must(t, err)
			_, name := storage.Split(e.Path)
			files = append(files, name[:1])
		}

		slices.Sort(files)
		slices.Sort(listed)

		if strings.Join(files, "") != c.files || strings.Join(listed, " ") != c.listed {
			t.Errorf("%+v kept %q and listed %q, want %q and %q", c.options, files, listed, c.files, c.listed)
		}
	}
}

func TestBadFiltersAreRefused(t *testing.T) {
	for _, options := range []Options{
		{Globs: []string{"a["}}, {Globs: []string{"a/"}}, {Partitions: []string{"dt"}}, {Partitions: []string{"dt>=1"}},
		{ModifiedAfter: day(2), ModifiedBefore: day(1)},
	} {
		if _, err := NewFilter(options); err == nil {
			t.Errorf("%+v was accepted", options)
		}
	}
}

func TestParseTime(t *testing.T) {
	for _, text := range []string{"2026-01-02", "2026-01-02 00:00:00", "2026-01-02T01:00:00+01:00", "24h"} {
		if got, err := ParseTime(text, day(3)); err != nil || !got.Equal(day(2)) {
			t.Errorf("ParseTime(%q) = %v, %v", text, got, err)
		}
	}
}

func TestAFailedListingIsNeverPassedOffAsWhole(t *testing.T) {
	s := lake(t, "a/1", "b/2")
	for format, lines := range map[Format]int{{}: 1, {Sort: true}: 0, {Summary: true}: 0} {
		var out bytes.Buffer
		s.FailAt(4, storagetest.Before) // the second folder

		if err := Print(t.Context(), &out, s, Filter{}, format); !errors.Is(err, storagetest.ErrInjected) || strings.Count(out.String(), "\n") != lines {
			t.Errorf("%+v printed %q and gave %v", format, &out, err)
		}
	}
}

func TestSummaryTotalsByPartition(t *testing.T) {
	var out bytes.Buffer
	must(t, Print(t.Context(), &out, lake(t, "t/dt=2/a", "t/dt=1/b", "t/dt=2/x/c", "t/k=v"), Filter{}, Format{Summary: true}))

	want := `     FILES            BYTES  NEWEST                PARTITION
         1                5  2026-01-04T00:00:00Z  (none)
         1                8  2026-01-02T00:00:00Z  t/dt=1
         2               18  2026-01-03T00:00:00Z  t/dt=2
         4               31                        total
`
	if out.String() != want {
		t.Errorf("got\n%s\nwant\n%s", &out, want)
	}
}

func entries(list []storage.Entry) iter.Seq2[storage.Entry, error] {
	return func(yield func(storage.Entry, error) bool) {
		for _, e := range list {
			if !yield(e, nil) {
				return
			}
		}
	}
}

func TestAFileIsAlwaysOneLine(t *testing.T) {
	var out bytes.Buffer
	must(t, printFiles(&out, entries([]storage.Entry{{Path: "a\nb", Size: 7, ModTime: day(1)}}), "", false))

	if want := `           7  2026-01-01T00:00:00Z  "a\nb"` + "\n"; out.String() != want {
		t.Errorf("got %q, want %q", &out, want)
	}
}

func TestSortedKeepsEveryValueInPathOrder(t *testing.T) {
	entry := rapid.Custom(func(t *rapid.T) storage.Entry {
		return storage.Entry{
			Path:    rapid.StringMatching(`([a.0]{1,2}/){0,3}[a.0]{1,2}`).Draw(t, "path"),
			Size:    rapid.Int64().Draw(t, "size"),
			ModTime: time.Unix(rapid.Int64Range(-1<<40, 1<<40).Draw(t, "seconds"), rapid.Int64Range(0, 999_999_999).Draw(t, "nanos")),
			Owner:   rapid.SampledFrom([]string{"", "ann", "bo"}).Draw(t, "owner"),
			Group:   rapid.SampledFrom([]string{"", "staff"}).Draw(t, "group"),
			Perm:    fs.FileMode(rapid.Uint32Max(0o777).Draw(t, "perm")),
		}
	})

	lists := rapid.SliceOfDistinct(entry, func(e storage.Entry) string { return e.Path })
	for seed := range 200 {
		want := lists.Example(seed)
		var got []storage.Entry
		for e, err := range sortByPath(entries(want)) {
			must(t, err)
			got = append(got, e)
		}

		slices.SortFunc(want, func(a, b storage.Entry) int { return strings.Compare(a.Path, b.Path) })

		if !slices.Equal(got, want) {
			t.Fatalf("seed %d: got %v, want %v", seed, got, want)
		}
	}
}

// footprint is every byte that the fileList has allocated and still holds, used or not.
func (l *fileList) footprint() uintptr {
	const mapSlots = 4 // more than a map ever keeps for each key

	size := unsafe.Sizeof(*l) +
		uintptr(cap(l.records))*unsafe.Sizeof(l.records[0]) + uintptr(len(l.records))*unsafe.Sizeof(*l.records[0]) +
		uintptr(cap(l.text))*unsafe.Sizeof(l.text[0]) + uintptr(cap(l.open))*unsafe.Sizeof(span{}) +
		uintptr(cap(l.accesses)+mapSlots*(8+len(l.accessIndex)))*unsafe.Sizeof(access{})

	for _, block := range l.text {
		size += uintptr(cap(block))
	}

	return size
}

func TestSortedEntryCostsAtMost48BytesBeyondItsName(t *testing.T) {
	const files = 100_000
	for _, perFolder := range []int{files, 100, 1} {
		var sorted fileList
		var names uintptr
		for e, err := range Walk(t.Context(), pagedStore{files: files, perFolder: perFolder}, Filter{}) {
			must(t, errors.Join(err, sorted.add(e)))
			_, name := storage.Split(e.Path)
			if perFolder > 1 {
				names += uintptr(len(name))
			} else {
				names += uintptr(len(e.Path)) // a folder that nothing shares is part of the name
			}
		}

		if cost := float64(sorted.footprint()-names) / files; sorted.count != files || cost > 48 {
			t.Errorf("%d files a folder: %d entries at %.1f bytes each", perFolder, sorted.count, cost)
		} else {
			t.Logf("%d files a folder: %.1f bytes an entry", perFolder, cost)
		}
	}
}
