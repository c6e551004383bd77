package drivers

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/sinkd/sinkd/internal/storage"
	"github.com/sinkd/sinkd/internal/storage/hdfsstore"
	"github.com/sinkd/sinkd/internal/storage/storagetest"
	"github.com/sinkd/sinkd/test/harness"
)

func hdfsServer(t *testing.T) *harness.HDFSServer {
	server := harness.HDFS(t)
	harness.Setenv(t, server.Env())

	return server
}

// writeSite writes dir/hdfs-site.xml from names and values in turn.
func writeSite(t *testing.T, dir string, properties ...string) string {
	text := "<configuration>"
	for pair := range slices.Chunk(properties, 2) {
		text += fmt.Sprintf("<property><name>%s</name><value>%s</value></property>", pair[0], pair[1])
	}

	harness.Must(t, os.WriteFile(filepath.Join(dir, "hdfs-site.xml"), []byte(text+"</configuration>"), 0o600))

	return dir
}

func freshFolder() string { return "/" + harness.UniqueName("lake") }

func TestHDFSStore(t *testing.T) {
	server := hdfsServer(t)
	smallBlocks := writeSite(t, t.TempDir(), "dfs.blocksize", "1m")
	storagetest.RunSuite(t, func(t *testing.T) storage.Store {
		return open(t, server.URL(freshFolder())+"?conf_dir="+smallBlocks)
	})
}

func TestHDFSSurvivesALostLink(t *testing.T) {
	proxy := harness.StartProxy(t, hdfsServer(t).Addr)
	s := open(t, "hdfs://"+proxy.Addr+freshFolder())
	survivesOutage(t, s, proxy.Refuse, proxy.Heal)
	obeysContextOnASilentLink(t, s, proxy)
	proxy.Cut()
	storagetest.Put(t, s, "straight-after-a-cut")
}

func TestHDFSSurvivesARestart(t *testing.T) {
	server := hdfsServer(t)
	survivesOutage(t, open(t, server.URL(freshFolder())), server.Kill, server.Start)
}

func TestHDFSListsAHugeFolderInPages(t *testing.T) {
	proxy := harness.StartProxy(t, hdfsServer(t).Addr)
	s := open(t, "hdfs://"+proxy.Addr+freshFolder())

	var want []string
	for _, name := range numbered(1001) {
		harness.Must(t, s.Mkdir(t.Context(), name))
		want = append(want, name+"/")
	}

	if got := storagetest.Names(t, s, "", storage.Shallow); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		t.Errorf("listed %d of %d entries", len(got), len(want))
	}

	// With the link gone after the first entry, only the first page can arrive, and then an error.
	listed, last := 0, error(nil)
	for _, err := range s.List(t.Context(), "", storage.Shallow) {
		proxy.Refuse()
		last = err

		if err == nil {
			listed++
		}
	}

	wantError(t, last, nil, "can be reached")

	if listed != 1000 {
		t.Errorf("%d entries came before the error, want one page", listed)
	}
}

func TestHDFSOwnersAndRefusals(t *testing.T) {
	server, folder := hdfsServer(t), freshFolder()
	s := open(t, server.URL(folder)+"?conf_dir="+writeSite(t, t.TempDir(), "fs.permissions.umask-mode", "002"))
	storagetest.Put(t, s, "f")

	if e, err := s.Stat(t.Context(), "f"); err != nil || e.Owner != harness.HDFSUser || e.Group != "supergroup" || e.Perm != 0o664 {
		t.Errorf("Stat = %+v, %v", e, err)
	}

	wantError(t, storage.WriteFile(t.Context(), s, "f/g", nil), storage.ErrDenied, "in the way")
	wantError(t, s.Rename(t.Context(), "f", "t=12:00/f"), storage.ErrBadName, "no colon")

	guest := open(t, "hdfs://guest@"+server.Addr+folder)
	for _, err := range []error{storage.WriteFile(t.Context(), guest, "g", nil), guest.Rename(t.Context(), "f", "g"), guest.Delete(t.Context(), "f")} {
		wantError(t, err, storage.ErrDenied, "give the HDFS user guest access")
	}

	storagetest.WantOnly(t, s, "f")
}

func TestHDFSResolvesOnceAndSharesNoConfiguration(t *testing.T) {
	server := hdfsServer(t)
	proxy := harness.StartProxy(t, server.Addr)
	dead, err := harness.ReservePort()
	harness.Must(t, err)
	dir := t.TempDir()
	service := func(address string) {
		writeSite(t, dir, "dfs.nameservices", "lake", "dfs.ha.namenodes.lake", "a,b",
			"dfs.namenode.rpc-address.lake.a", fmt.Sprint("127.0.0.1:", dead), "dfs.namenode.rpc-address.lake.b", address)
	}

	url := "hdfs://lake" + freshFolder() + "?conf_dir=" + dir
	service(server.Addr)
	loc, err := storage.ParseURL(url)
	harness.Must(t, err)
	config, err := hdfsstore.Resolve(loc)
	harness.Must(t, err)

	direct := hdfsstore.New(config)
	defer direct.Close()

	config.Client.Addresses[0], config.Client.Addresses[1] = proxy.Addr, proxy.Addr
	service(proxy.Addr)
	storagetest.Put(t, direct, numbered(100)...)

	if proxy.Sent() != 0 {
		t.Error("the open store read the XML again, or the caller's copy")
	}

	storagetest.WantOnly(t, open(t, url), numbered(100)...)

	if proxy.Sent() == 0 {
		t.Error("a new store was given the old configuration")
	}
}

func TestHDFSConfigurationMistakes(t *testing.T) {
	t.Setenv("HADOOP_TOKEN_FILE_LOCATION", "")
	for want, properties := range map[string][]string{
		"no namenode":   {"dfs.replication", "1"},
		"hdfs fetchdt":  {"hadoop.security.authentication", "kerberos"},
		"such as 128m":  {"fs.defaultFS", "hdfs://127.0.0.1", "dfs.blocksize", "large"},
		"Hadoop's XML ": {"a", "<"},
	} {
		_, err := Open(t.Context(), "hdfs:///lake?conf_dir="+writeSite(t, t.TempDir(), properties...))
		wantError(t, err, storage.ErrBadURL, want)
	}
}
