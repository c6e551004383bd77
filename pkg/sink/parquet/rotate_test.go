package parquet

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sinkd/sinkd/internal/lake/hive"
	"github.com/sinkd/sinkd/internal/storage"
	"github.com/sinkd/sinkd/pkg/batch"
)

func (f *fixture) rowsPerFile() (counts []int) {
	for _, file := range f.files() {
		counts = append(counts, len(file.Rows))
	}

	slices.Sort(counts)
	return counts
}

func TestMaxRowsIsExact(t *testing.T) {
	t.Parallel()
	f := newFixture(t, t.TempDir(), Options{MaxRows: 100}, keyedColumns+", "+positionColumns)
	f.pump(f.rows(keyed(0, 70, 1)...), f.rows(keyed(70, 330, 1)...))
	equal(t, f.rowsPerFile(), []int{30, 100, 100, 100})
	equal(t, f.values("id", "_offset"), numbered("%[1]d %[1]d", 0, 330))

	// The unit ends with the first file to reach the limit. Room has seen key 7 by then, which gets no empty file.
	f = newFixture(t, t.TempDir(), Options{MaxRows: 100, PartitionBy: []string{"key"}}, keyedColumns)
	f.pump(f.rows(append(keyed(0, 250, 2), `{"id":250,"key":7}`)...))
	equal(t, f.rowsPerFile(), []int{1, 25, 25, 100, 100})
	equal(t, f.values("id"), numbered("%d", 0, 251))
}

func TestPagesMayEndWhereBatchesDo(t *testing.T) {
	t.Parallel()
	f := newFixture(t, t.TempDir(), Options{}, "id Int32, key Int8, absent Array(Int8)")
	const half = 10_000 // of a page's rows

	f.pump(f.rows(keyed(0, half, 1)...), f.rows(keyed(half, 2*half, 1)...), f.rows(keyed(2*half, 5*half, 1)...))
	equal(t, f.values("id", "absent.list.element"), numbered("%d NULL", 0, 5*half))
	equal(t, len(python[[]reading](t, "as_text", f.url)[0]["pyarrow"]["absent"]), 5*half)
}

func TestFilesComeCloseToMaxBytes(t *testing.T) {
	t.Parallel()

	for _, options := range []Options{{MaxBytes: 100_000}, {MaxBytes: 100_000, Compression: "none", PartitionBy: []string{"key"}}} {
		f := newFixture(t, t.TempDir(), options, keyedColumns)
		var batches []batch.Rows
		for id := 0; id < 12_000; id += 3000 {
			batches = append(batches, f.rows(bulky(id, id+3000, 2, 100)...))
		}

		f.pump(batches...)

		short := 0
		for _, file := range f.files() {
			if file.Size() > 110_000 {
				t.Errorf("a file has %d bytes", file.Size())
			} else if file.Size() < 85_000 {
				short++
			}
		}

		equal(t, short <= 2, true) // the last unit's
		equal(t, f.values("id"), numbered("%d", 0, 12_000))
	}

	f := newFixture(t, t.TempDir(), Options{MaxBytes: 1}, keyedColumns)
	f.pump(f.rows(keyed(0, 3, 1)...))
	equal(t, f.rowsPerFile(), []int{1, 1, 1})
}

// countingStore notes the most files that were open at once.
type countingStore struct {
	storage.Store
	mu         sync.Mutex
	open, most int
}

func (s *countingStore) count(n int) {
	s.mu.Lock()
	defer s.mu.Unlock()

	s.open += n
	s.most = max(s.most, s.open)
}

func (s *countingStore) Create(ctx context.Context, name string) (storage.Writer, error) {
	s.count(1)
	w, err := s.Store.Create(ctx, name)

	return countedWriter{w, sync.OnceFunc(func() { s.count(-1) })}, err
}

type countedWriter struct {
	storage.Writer
	closed func()
}

func (w countedWriter) Abort() {
	w.Writer.Abort()
	w.closed()
}

func TestOpenFilesAreCappedWithoutMoreFiles(t *testing.T) {
	t.Parallel()
	counter := &countingStore{}
	s := openSink(t, Options{MaxOpenFiles: 2, Compression: "none", PartitionBy: []string{"key"}}, func(s storage.Store) storage.Store {
		counter.Store = s
		return counter
	})

	f := tableOf(t, s, t.TempDir(), "events", keyedColumns)

	// With so many files, the three large ones each have a row group to write before the unit ends.
	f.pump(f.rows(keyed(0, 400, 200)...), f.rows(bulky(400, 430, 3, 1<<20)...))
	equal(t, counter.most, 2)
	equal(t, counter.open, 0)
	equal(t, len(f.files()), 200)
	equal(t, f.values("id"), numbered("%d", 0, 430))
}

func TestFolders(t *testing.T) {
	t.Parallel()
	tokyo, err := time.LoadLocation("Asia/Tokyo")
	must(t, err)

	for _, c := range []struct{ by, columns, record, want string }{
		{"c, dt=day(at)", "c String, at DateTime64(6)", `{"c":"DE","at":"2026-01-31T23:30:00-01:00"}`, "c=DE/dt=2026-02-01"},
		{"y=year(at), m=month(at), hour(at)", "at DateTime", `{"at":"2026-01-31 13:59:59"}`, "y=2026/m=2026-01/at_hour=2026-01-31-13"},
		{"h=hour(at)", "at DateTime64(3)", `{"at":"1969-12-31 23:59:59.999"}`, "h=1969-12-31-23"},
		{"dt=day(at)", "at Date32", `{"at":"0001-01-01"}`, "dt=0001-01-01"},
		{"h=hour(at)", "at String", `{"at":"2026-01-31T01:02:03.5Z"}`, "h=2026-01-31-01"},
		{"h=hour(at)", "at String", `{"at":"2026-01-31 01:02:03"}`, "h=2026-01-30-16"},
		{"dt=day(at)", "at String", `{"at":"2026-01-31"}`, "dt=2026-01-31"},
		{"dt=day(at)", "at String", `{"at":"1769903998"}`, "dt=2026-01-31"},
		{"dt=day(at)", "at Int64", `{"at":1769903998000}`, "dt=2026-01-31"},
		{"dt=day(at)", "at UInt32", `{"at":1769903998}`, "dt=2026-01-31"},
		{"dt=day(at)", "at Float64", `{"at":1769903998.5}`, "dt=2026-01-31"},
		{"dt=day(at)", "at Decimal(38,18)", `{"at":1769903998.5}`, "dt=2026-01-31"},
		{"dt=day(at)", "at String", `{"at":"soon"}`, "dt=?"},
		{"dt=day(at), c", "at String, c String", `{"at":null,"c":""}`, "dt=?/c=?"},
		{"dt=day(missing), gone, list", "list Array(String)", `{"list":["a"]}`, "dt=?/gone=?/list=?"},
		{"dt=day(_timestamp), _topic, _partition", positionColumns, `{}`, "dt=2026-01-31/topic=events/partition=3"},
		{"dt=day(_timestamp)", "c String", `{}`, "dt=2026-01-31"},
		{"dt=day(_timestamp)", "_timestamp String, __timestamp DateTime64(3)", `{"_timestamp":"2001-02-03"}`, "dt=2001-02-03"},
		{"u.a.b, x=v.w", "u Tuple(n Int8, a Tuple(b String)), `v.w` Bool", `{"u":{"a":{"b":"deep"}},"v.w":true}`, "u.a.b=deep/x=true"},
		{"u.n", "u Tuple(n Int8)", `{"u":null}`, "u.n=?"},
		{"n, d, e", "n Int8, d Decimal(9,3), e Enum8('on' = 1)", `{"n":-5,"d":-0.05,"e":"on"}`, "n=-5/d=-0.050/e=on"},
		{"at, binary", "at DateTime, binary String", `{"at":"2026-01-31 01:02:03","binary":"é"}`, "at=2026-01-31%2001%3A02%3A03/binary=c3a9"},
	} {
		f := newFixture(t, t.TempDir(), Options{PartitionBy: strings.Split(c.by, ", "), Zone: tokyo}, c.columns)
		f.deliver("a", c.record)

		if got := path.Dir(f.files()[0].Path); got != strings.ReplaceAll(c.want, "?", hive.Default) {
			t.Errorf("%s of %s: got %s, want %s", c.by, c.record, got, c.want)
		}
	}
}

func TestEachRowGoesToItsOwnFolder(t *testing.T) {
	t.Parallel()
	f := newFixture(t, t.TempDir(), Options{PartitionBy: []string{"a", "b", "dt=day(at)"}, MaxRows: 7}, "id Int64, a String, b String, at String")

	var records []string
	for id := range 200 {
		// The pairs would run together if they were only joined.
		pair := [][2]string{{"x", "xx"}, {"xx", "x"}}[id%2]
		records = append(records, fmt.Sprintf(`{"id":%d,"a":%q,"b":%q,"at":%q}`, id, pair[0], pair[1], []string{"2026-01-01", "never", "2026-01-02"}[id/3%3]))
	}

	f.pump(f.rows(records[:90]...), f.rows(records[90:]...))

	for _, file := range f.files() {
		for _, row := range file.Rows {
			equal(t, path.Dir(file.Path), "a="+row["a"]+"/b="+row["b"]+"/dt="+strings.Replace(row["at"], "never", hive.Default, 1))
		}
	}

	equal(t, f.values("id"), numbered("%d", 0, 200))
}

func TestPositionColumnsGiveWayOnlyToARecordsOwnValue(t *testing.T) {
	t.Parallel()
	f := newFixture(t, t.TempDir(), Options{}, "_offset UInt32, _timestamp DateTime64(6), _partition UInt64")
	rows := f.rows(`{}`, `{"_offset":77}`, `{}`)
	rows.Batch.Timestamps[2] = -1
	f.pump(rows)
	equal(t, f.values("_offset", "_partition", "_timestamp"), []string{"0 3 1769903998000000", "2 3 NULL", "77 3 1769903999000000"})
}
