package parquet

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sinkd/sinkd/internal/lake"
	"github.com/sinkd/sinkd/internal/storage"
	"github.com/sinkd/sinkd/internal/storage/storagetest"
	"github.com/sinkd/sinkd/pkg/ddl"
	"github.com/sinkd/sinkd/pkg/schema"
	"github.com/sinkd/sinkd/pkg/sink"
)

func change(t *testing.T, kind ddl.Kind, from, to string) ddl.Change {
	return ddl.Change{Kind: kind, From: parseColumns(t, from)[0], To: parseColumns(t, to)[0]}
}

func TestColumnsSurviveARestart(t *testing.T) {
	t.Parallel()
	columns, records := everyType()
	f := newFixture(t, t.TempDir(), Options{}, "")
	equal(t, f.description.Exists, false)
	f.add(columns + ", old Int8, dropped Int8")
	rename := change(t, ddl.Rename, "old Int8", "new Int8")
	rename.To.Aliases = []string{"old"}
	f.apply(rename, change(t, ddl.Drop, "dropped Int8", "dropped Int8"))
	f.deliver("a", records...)

	want := schema.New("", append(parseColumns(t, columns), rename.To)).Fingerprint()
	restarted := newFixture(t, f.url, Options{}, "").description
	equal(t, restarted, sink.Description{Columns: restarted.Columns, Exists: true, Managed: true})
	equal(t, restarted.Columns.Fingerprint(), want)

	text, _ := f.files()[0].Lookup(lake.ColumnsKey)
	inFile, err := lake.DecodeColumns([]byte(text))
	must(t, err)
	equal(t, schema.New("", inFile.Fields).Fingerprint(), want)
}

func TestDescribeReadsOneFileHoweverLongTheHistory(t *testing.T) {
	t.Parallel()

	f := newFixture(t, t.TempDir(), Options{}, "")
	for i := range 12 {
		f.add(fmt.Sprintf("c%d Int8", i))
	}

	other, faults := faultyFixture(t, f.url, Options{}, "")
	equal(t, faults.Ops(), 4) // a listing, an open and a read, then another listing
	equal(t, other.describe(), f.describe())
	equal(t, faults.Ops(), 5)
}

// race applies each instance's changes to the table as it is now, as if none could see another's.
func race(t *testing.T, url string, changes ...[]ddl.Change) (instances []*fixture) {
	t.Helper()

	dir := filepath.Join(url, lake.SchemaDir)

	written := map[string]time.Time{}
	for i, mine := range changes {
		f := newFixture(t, url, Options{}, "")
		f.apply(mine...)

		names := storagetest.Names(t, f.store, lake.SchemaDir, storage.Shallow)
		for _, name := range names {
			name = filepath.Join(url, name)
			if strings.HasPrefix(name, dir+"/00000001") && strings.HasSuffix(name, ".json") {
				must(t, os.Rename(name, name+".unseen"))
				written[name] = time.Unix(int64(1e9+i), 0)
			}
		}

		instances = append(instances, f)
	}

	for name, at := range written {
		must(t, errors.Join(os.Rename(name+".unseen", name), os.Chtimes(name, at, at)))
	}

	return instances
}

func TestSimultaneousChangesAreMerged(t *testing.T) {
	t.Parallel()
	f := newFixture(t, t.TempDir(), Options{}, "n Int32, s Tuple(a Int8), old Int8")
	rename := change(t, ddl.Rename, "old Int8", "new Int8")
	rename.To.Aliases = []string{"old"}
	instances := race(t, f.url, []ddl.Change{
		change(t, ddl.Widen, "s Tuple(a Int8)", "s Tuple(a Int8, b Int8)"), change(t, ddl.Add, "x Int8", "x UInt8"),
		change(t, ddl.Add, "clash Bool", "clash Bool"),
	}, []ddl.Change{
		change(t, ddl.Widen, "s Tuple(a Int8)", "s Tuple(a Int8, c Int8)"), change(t, ddl.Add, "x Int8", "x Int8"),
		change(t, ddl.Add, "clash Int8", "clash Int8"), change(t, ddl.Widen, "n Int32", "n Int64"), rename,
	})

	const want = "n Int64, s Tuple(`a` Nullable(Int8), `b` Nullable(Int8), `c` Nullable(Int8)), new Int8, x Int16, clash Bool"

	equal(t, f.describe(), want)

	// The loser's files could not be read with the winner's, so it starts again.
	instances[0].deliver("a", `{"clash":true}`)
	wantOutage(t, instances[1].fill("b", `{"clash":5}`).Stage(t.Context(), nil), sink.ErrStale)
	f.add("later Int8")
	equal(t, instances[1].describe(), want+", later Int8")
}

func TestApplyNeverUndoesAnotherInstancesChange(t *testing.T) {
	t.Parallel()
	f := newFixture(t, t.TempDir(), Options{}, "n Int8")
	stale := newFixture(t, f.url, Options{}, "")
	f.apply(change(t, ddl.Widen, "n Int8", "n Int64"), change(t, ddl.Add, "s String", "s String"))

	for _, c := range []ddl.Change{change(t, ddl.Widen, "n Int8", "n Int16"), change(t, ddl.Add, "s Int8", "s Int8")} {
		wantOutage(t, stale.Apply(t.Context(), stale.description, []ddl.Change{c}), sink.ErrStale)
	}

	stale.apply(change(t, ddl.Widen, "n Int8", "n Int64"), change(t, ddl.Add, "t Bool", "t Bool"))
	equal(t, f.describe(), "n Int64, s String, t Bool")
}

func TestChangesThatWouldSplitTheTableAreRefused(t *testing.T) {
	t.Parallel()
	const apart = "could not be read together"
	for _, c := range []struct {
		kind           ddl.Kind
		from, to, want string
	}{
		{ddl.Retype, "v Int64", "v String", apart},
		{ddl.Widen, "v Int64", "v Float64", apart},
		{ddl.Widen, "v Int64", "v Int256", apart},
		{ddl.Widen, "v Bool", "v Int64", apart},
		{ddl.Widen, "v Date", "v DateTime64(3)", apart},
		{ddl.Widen, "v Array(Tuple(a Bool))", "v Array(Tuple(a Int8))", apart},
		{ddl.Widen, "v JSON", "v String", apart},
		{ddl.Rename, "_offset Int64", "__offset Int64", "sinkd's own"},
		{ddl.Add, "v Int8", "`\xff` Int8", "UTF-8"},
		{ddl.Add, "v Int8", "v " + strings.Repeat("Array(", 49) + "Int8" + strings.Repeat(")", 49), "nests deeper"},
	} {
		if err := new(dialect).Allows(change(t, c.kind, c.from, c.to)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s to %.40s: got %v, want %q", c.from, c.to, err, c.want)
		}
	}
}

func TestMetadataThatCannotBeReadBlocks(t *testing.T) {
	t.Parallel()
	for content, remedy := range map[string]string{`{"version":3,"columns":7}`: "upgrade sinkd", `{"vers`: "restore"} {
		f := newFixture(t, t.TempDir(), Options{}, keyedColumns)
		f.stage("a", keyed(0, 1, 1)...)
		must(t, storage.WriteFile(t.Context(), f.store, f.Table.(*folder).unitDir(unitID("a"))+"/"+stagedManifest, []byte(content)))
		wantBlocked(t, f.Resume(t.Context(), "a"), "bad_metadata", stagedManifest, remedy)
		must(t, storage.WriteFile(t.Context(), f.store, lake.SchemaDir+"/00000001-x.json", []byte(content)))
		_, err := f.Describe(t.Context())
		wantBlocked(t, err, "bad_metadata", "00000001-x.json", remedy)
	}
}

var writeGolden = flag.Bool("write-golden", false, "write the golden table, if it is missing")

// The golden table has one published unit and one staged. It is never rewritten: a new format gets a new folder.
func TestAVersion1TableIsOpenedAndResumed(t *testing.T) {
	t.Parallel()
	const golden, columns = "testdata/v1", "id UInt64, key Int8, binary String, tags Map(String, Array(Decimal(9,2))), " + positionColumns

	build := func(url string) *fixture {
		f := newFixture(t, url, byKey, columns)
		f.deliver("published", `{"id":1,"key":1,"binary":"x","tags":{"a":[1.5,null]}}`)
		f.stage("staged", `{"id":2,"key":2}`)

		return f
	}

	if _, err := os.Stat(golden); *writeGolden && err != nil {
		build(golden)
	}

	url := t.TempDir()
	must(t, os.CopyFS(url, os.DirFS(golden)))
	old, fresh := newFixture(t, url, byKey, ""), build(t.TempDir())
	equal(t, old.description.Columns.Fingerprint(), fresh.description.Columns.Fingerprint())
	equal(t, storagetest.Names(t, old.store, "", storage.Deep), storagetest.Names(t, fresh.store, "", storage.Deep))

	must(t, old.Resume(t.Context(), "staged"))
	equal(t, old.values("id", "binary", "tags.key_value.value.list.element", "_offset"), []string{"1 x 150,NULL 0", "2 NULL NULL 1"})
	m := old.manifest("staged")
	equal(t, m.Ranges, []lake.Range{{Topic: "events", Partition: 3, From: 1, To: 2}})
	equal(t, m.Files, []lake.File{{Staged: "0.staged", Path: "key=2/part-staged-0.parquet", Rows: 1, Bytes: old.files()[1].Size()}})
	stored, err := storage.ReadFile(t.Context(), old.store, manifestPath("staged"))
	must(t, err)
	equal(t, string(m.Encode()), string(stored))
}
