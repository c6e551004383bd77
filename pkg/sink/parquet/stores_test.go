package parquet

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/sinkd/sinkd/internal/storage"
	"github.com/sinkd/sinkd/internal/storage/drivers"
	"github.com/sinkd/sinkd/test/harness"
)

func s3URL(t *testing.T) string {
	server := harness.S3(t)
	harness.Setenv(t, server.Env())

	return server.URL(server.Bucket(t) + "/lake/events")
}

// stores give the URL of an empty folder.
var stores = map[string]func(*testing.T) string{"disk": (*testing.T).TempDir, "s3": s3URL, "hdfs": hdfsURL}

func forEachStore(t *testing.T, test func(t *testing.T, url string)) {
	for name, newURL := range stores {
		t.Run(name, func(t *testing.T) { test(t, newURL(t)) })
	}
}

func hdfsURL(t *testing.T) string {
	return harness.HDFS(t).URL("/"+harness.UniqueName("lake")) + "?user=" + harness.HDFSUser
}

func TestEveryStoreTakesLargeFilesAndHostileFolders(t *testing.T) {
	forEachStore(t, func(t *testing.T, url string) {
		f := newFixture(t, url, Options{PartitionBy: []string{"name"}, Compression: "snappy"}, keyedColumns+", name String")
		records, names := bulky(0, 20, 1, 1<<20), []string{"../x", "a/b:c", "漆 器+%", "..", strings.Repeat("x", 300)}

		want := numbered("%d NULL", 0, 20)
		for i, name := range names {
			records, want = append(records, fmt.Sprintf(`{"id":%d,"name":%q}`, 20+i, name)), append(want, fmt.Sprint(20+i, " ", name))
		}

		f.stage("a", records...).Close()
		equal(t, len(f.files()), 0)
		must(t, newFixture(t, url, Options{}, "").Resume(t.Context(), "a"))

		slices.Sort(want)
		equal(t, f.values("id", "name"), want)
		equal(t, len(f.staged()), 0)

		for _, file := range f.files() {
			equal(t, strings.Count(file.Path, "/"), 1)
			if len(file.Rows) == 20 {
				equal(t, len(file.RowGroups()) > 1, true)
				equal(t, `{"text":"`+file.Rows[19]["text"]+`","id":19,"key":0}`, records[19])
			}
		}
	})
}

// recordOpens notes each URL whose configuration the sink resolves, and gives it a folder on disk.
func recordOpens(t *testing.T, s *Sink) *[]string {
	var urls []string
	s.openStore = func(_ context.Context, url string) (storage.Store, error) {
		urls = append(urls, url)
		return storage.NewLocal(t.TempDir())
	}

	return &urls
}

func TestConfigurationIsResolvedOnceForEachRoot(t *testing.T) {
	t.Parallel()
	options := Options{PartitionBy: []string{"key"}, HadoopConfDir: "/etc/hadoop"}
	s := openSink(t, options, nil)
	options.PartitionBy[0] = "id" // the caller's copy
	opened := recordOpens(t, s)

	var tables []*fixture
	for _, url := range []string{
		"s3://a/one?region=x&endpoint=e", "s3://a/two?endpoint=e&region=x", "s3://a/one?region=y&endpoint=e", "s3://b/one",
		"hdfs://node/one", "hdfs://node/two", "hdfs://app@node/one", "hdfs://node/one?conf_dir=/own",
	} {
		table, err := s.Table(url, "events")
		must(t, err)
		tables = append(tables, &fixture{Table: table, t: t})
	}

	f := tables[0]
	f.store = f.Table.(*folder).store
	f.add(keyedColumns)
	f.deliver("a", keyed(0, 200, 100)...)
	equal(t, len(f.files()), 100)
	equal(t, tables[1].describe()+tables[2].describe(), "")
	equal(t, *opened, []string{
		"s3://a/?endpoint=e&region=x", "s3://a/?endpoint=e&region=y", "s3://b/",
		"hdfs://node/?conf_dir=%2Fetc%2Fhadoop", "hdfs://app@node/?conf_dir=%2Fetc%2Fhadoop", "hdfs://node/?conf_dir=%2Fown",
	})
}

func TestHadoopsFilesAreReadOnlyAtTheStart(t *testing.T) {
	server, conf := harness.HDFS(t), t.TempDir()
	must(t, os.CopyFS(conf, os.DirFS(server.ConfDir)))
	path := "/" + harness.UniqueName("lake") + "?user=" + harness.HDFSUser
	table, err := openSink(t, Options{HadoopConfDir: conf}, nil).Table("hdfs://"+path, "events")
	must(t, err)
	must(t, os.RemoveAll(conf))

	f := &fixture{Table: table, t: t}
	f.store, err = drivers.Open(t.Context(), server.URL(path))

	must(t, err)
	defer f.store.Close()

	f.add(keyedColumns)
	f.deliver("a", keyed(0, 3, 1)...)
	equal(t, f.values("id"), numbered("%d", 0, 3))
}

func TestAWrongS3KeyBlocks(t *testing.T) {
	url := s3URL(t)
	t.Setenv("AWS_SECRET_ACCESS_KEY", "wrong")
	table, err := openSink(t, Options{}, nil).Table(url, "events")
	must(t, err)
	_, err = table.Describe(t.Context())
	wantBlocked(t, err, "access_denied")
}

func TestBadOptionsAreRefused(t *testing.T) {
	t.Parallel()
	for want, options := range map[string]Options{
		"consumer group":   {},
		"negative":         {Group: "g", MaxRows: -1},
		"use zstd":         {Group: "g", Compression: "lzo"},
		"unknown function": {Group: "g", PartitionBy: []string{"w=week(at)"}},
	} {
		if _, err := Open(options); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// A disk stands in for an account with a hierarchical namespace, whose folders also outlast their files.
func TestAzureKeepsNoFolderOfAPublishedUnit(t *testing.T) {
	t.Parallel()
	dir, s := t.TempDir(), openSink(t, Options{}, nil)
	s.openStore = func(context.Context, string) (storage.Store, error) { return storage.NewLocal(dir) }

	table, err := s.Table("azblob://container/events", "events")
	must(t, err)

	f := &fixture{Table: table, t: t}
	f.add("id Int64")
	f.deliver("a", `{"id":1}`)

	if _, err := os.Stat(dir + "/events/" + table.(*folder).unitDir(unitID("a"))); !os.IsNotExist(err) {
		t.Errorf("the unit's folder is left: %v", err)
	}
}
