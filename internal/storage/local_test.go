package storage_test

import (
	"errors"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sinkd/sinkd/internal/storage"
	"github.com/sinkd/sinkd/internal/storage/storagetest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func disk(t *testing.T) storage.Store {
	s, err := storage.NewLocal(filepath.Join(t.TempDir(), "lake"))
	must(t, err)

	return s
}

func TestLocalStore(t *testing.T) { storagetest.RunSuite(t, disk) }

func TestLocalListingPagesAndNamesOwners(t *testing.T) {
	s := disk(t)
	must(t, s.Mkdir(t.Context(), ""))

	var names []string
	for i := range 1100 {
		names = append(names, fmt.Sprint(i))
		must(t, os.WriteFile(storage.FileURL(s, names[i]), nil, 0o600))
	}

	must(t, os.Symlink("0", storage.FileURL(s, "link")))
	must(t, os.Symlink(".", storage.FileURL(s, "loop")))
	storagetest.WantOnly(t, s, append(names, "link")...)

	me, err := user.Current()
	must(t, err)

	for e, err := range s.List(t.Context(), "", storage.Deep) {
		must(t, err)
		if e.Owner != me.Username || e.Group == "" || e.Perm != 0o600 {
			t.Fatalf("listed %+v", e)
		}
	}
}

func TestLocalFileInTheWayNeedsAnOperator(t *testing.T) {
	s := disk(t)
	storagetest.Put(t, s, "file", "other")

	for _, err := range []error{storage.WriteFile(t.Context(), s, "file/f", nil), s.Rename(t.Context(), "other", "file/f"), s.Mkdir(t.Context(), "file")} {
		if !storage.IsDenied(err) || !strings.Contains(err.Error(), "in the way") {
			t.Errorf("got %v", err)
		}
	}

	storagetest.WantOnly(t, s, "file", "other")
}

func TestParseURL(t *testing.T) {
	for raw, want := range map[string]string{
		"lake/a?b":                            "lake/a?b",
		"file:///data/k=a%2Fb":                "/data/k=a%2Fb",
		"S3://bucket/a/b/?region=x":           "s3://bucket/a/b",
		"gs://bucket":                         "gs://bucket/",
		"hdfs://ann@one:8020,two:8020/a/dt=1": "hdfs://one:8020,two:8020/a/dt=1",
		"hdfs:///a":                           "hdfs:///a",
	} {
		if loc, err := storage.ParseURL(raw); err != nil || loc.String() != want {
			t.Errorf("ParseURL(%q) = %q, %v; want %q", raw, loc, err, want)
		}
	}

	for _, raw := range []string{
		"", "s3:/bucket", "s3://", "ftp://host/SECRET", "file://relative/path", "file:///a?token=SECRET", "s3://bucket/a/../b",
		"s3://key:SECRET@bucket", "s3://key:SEC/SECRET@bucket", "hdfs://ann:SECRET@host/a", "hdfs://ann:SECRET/x@host/a", "s3://bucket?a=%SECRET",
	} {
		if _, err := storage.ParseURL(raw); !errors.Is(err, storage.ErrBadURL) || strings.Contains(err.Error(), "SECRET") {
			t.Errorf("ParseURL(%q): got %v, want ErrBadURL with no secret", raw, err)
		}
	}
}
