package parquet

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sinkd/sinkd/internal/lake"
	"github.com/sinkd/sinkd/internal/storage"
	"github.com/sinkd/sinkd/internal/storage/storagetest"
	"github.com/sinkd/sinkd/pkg/ddl"
	"github.com/sinkd/sinkd/pkg/sink"
)

func TestASlowChangeKeepsAnotherInstanceFromGivingAnotherType(t *testing.T) {
	forEachStore(t, func(t *testing.T, url string) {
		slow, faults := faultyFixture(t, url, Options{}, "id Int8")
		other := newFixture(t, url, Options{}, "")
		asList := []ddl.Change{change(t, ddl.Add, "v Array(Int8)", "v Array(Int8)")}
		var meanwhile error
		faults.Intercept(func(call storagetest.Call) error {
			if call.Op == storage.OpCreate && strings.Contains(call.Name, lake.SchemaDir) {
				meanwhile = other.Apply(t.Context(), other.description, asList)
			}

			return nil
		})

		slow.add("v Bool")
		wantOutage(t, meanwhile, sink.ErrStale)
		other.add("later Int8")
		equal(t, other.describe(), "id Int8, v Bool, later Int8")
		equal(t, len(storagetest.Names(t, other.store, lake.ClaimDir, storage.Deep)), 0)
	})
}

func TestAClaimThatACrashLeftExpires(t *testing.T) {
	t.Parallel()
	f := newFixture(t, t.TempDir(), Options{}, "id Int8")
	const left = lake.ClaimDir + "/crashed"

	leave := func(at time.Time) {
		storagetest.Put(t, f.store, left)
		must(t, os.Chtimes(filepath.Join(f.url, left), at, at))
	}

	for _, at := range []time.Time{time.Now(), time.Now().Add(time.Hour)} {
		leave(at)
		wantOutage(t, f.Apply(t.Context(), f.description, []ddl.Change{change(t, ddl.Add, "a Int8", "a Int8")}), sink.ErrStale)
	}

	f.add("a Int8")
	leave(time.Now().Add(-2 * claimLife))
	f.add("b Int8")
	equal(t, f.describe(), "id Int8, a Int8, b Int8")
	equal(t, len(storagetest.Names(t, f.store, lake.ClaimDir, storage.Deep)), 0)
}
