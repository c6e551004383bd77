package parquet

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/sinkd/sinkd/internal/lake"
	"github.com/sinkd/sinkd/internal/storage"
	"github.com/sinkd/sinkd/internal/storage/storagetest"
	"github.com/sinkd/sinkd/pkg/sink"
)

const keyedColumns = "id Int64, key Int64, text String"

var byKey = Options{PartitionBy: []string{"key"}}

// keyed returns the records with ids [from, to), spread over so many keys.
func keyed(from, to, keys int) (records []string) {
	for id := from; id < to; id++ {
		records = append(records, fmt.Sprintf(`{"id":%d,"key":%d}`, id, id%keys))
	}

	return records
}

// bulky is keyed with so many bytes of text in each record, which snappy cannot shrink.
func bulky(from, to, keys, bytes int) []string {
	records, text := keyed(from, to, keys), make([]byte, bytes)
	random := rand.NewChaCha8([32]byte{byte(from), byte(from >> 8)})
	for i := range records {
		_, _ = random.Read(text)

		for j, b := range text {
			text[j] = '#' + b%56
		}

		records[i] = `{"text":"` + string(text) + `",` + records[i][1:]
	}

	return records
}

func wantBlocked(t *testing.T, err error, reason string, mentions ...string) {
	t.Helper()

	blocked, ok := errors.AsType[*sink.BlockedError](err)
	if !ok || blocked.Reason != reason {
		t.Fatalf("got %v, want it blocked for %s", err, reason)
	}

	for _, text := range mentions {
		if !strings.Contains(err.Error(), text) {
			t.Fatalf("%q does not mention %q", err, text)
		}
	}
}

func wantOutage(t *testing.T, err, cause error) {
	t.Helper()
	if _, blocked := errors.AsType[*sink.BlockedError](err); blocked || !errors.Is(err, cause) {
		t.Fatalf("got %v, want a plain %v", err, cause)
	}
}

// discardAll does what the pipeline does with the units that no intent names.
func (f *fixture) discardAll() {
	f.t.Helper()

	for _, id := range f.staged() {
		must(f.t, f.Discard(f.t.Context(), id))
	}

	equal(f.t, len(f.staged()), 0)
	equal(f.t, len(storagetest.Names(f.t, f.store, lake.StagedDir, storage.Deep)), 0)
}

func TestAKillAtEveryOperationLeavesEachRowOnce(t *testing.T) {
	t.Parallel()
	for _, timing := range []storagetest.Timing{storagetest.Before, storagetest.After} {
		for n, killed := 1, true; killed; n++ {
			f, faults := faultyFixture(t, t.TempDir(), byKey, keyedColumns)
			faults.KillAt(n, timing)
			u := f.fill("a", keyed(0, 10, 2)...)
			intended := u.Stage(t.Context(), nil) == nil
			equal(t, len(f.files()), 0)

			if intended {
				_ = u.Publish(t.Context(), sink.Attempt{})
			}

			u.Close()
			killed = faults.Down()
			f.files() // whatever is visible is whole

			next := newFixture(t, f.url, byKey, "")
			if intended {
				must(t, next.Resume(t.Context(), "a"))
				next.deliver("b", keyed(10, 15, 2)...)
			} else {
				next.deliver("b", keyed(0, 15, 2)...)
			}

			next.discardAll()
			equal(t, next.values("id"), numbered("%d", 0, 15))

			if !killed && n < 15 {
				t.Fatalf("a unit took only %d operations", n)
			}
		}
	}
}

func TestRacingResumesPublishOnce(t *testing.T) { forEachStore(t, racingResumes) }

func racingResumes(t *testing.T, url string) {
	f := newFixture(t, url, byKey, keyedColumns)
	for round := range 3 {
		id := fmt.Sprint("unit", round)
		u := f.stage(id, keyed(round*20, round*20+20, 5)...)
		var group sync.WaitGroup

		errs := make([]error, 4)
		for i := 1; i < len(errs); i++ {
			other := newFixture(t, url, byKey, "")
			group.Go(func() { errs[i] = other.Resume(t.Context(), id) })
		}

		errs[0] = u.Publish(t.Context(), sink.Attempt{})
		group.Wait()

		// The loser of a race may see an outage, and tries again. It must not take the unit for lost.
		for _, err := range errs {
			if _, blocked := errors.AsType[*sink.BlockedError](err); blocked {
				t.Fatal(err)
			}
		}

		must(t, f.Resume(t.Context(), id))
	}

	f.discardAll()
	equal(t, f.values("id"), numbered("%d", 0, 60))
}

func TestResumeTellsMovedFromLost(t *testing.T) {
	t.Parallel()
	ctx, f := t.Context(), newFixture(t, t.TempDir(), byKey, keyedColumns)
	wantBlocked(t, f.Resume(ctx, "unknown"), "lost_files", "unknown", "--to-current")

	f.stage("a", keyed(0, 9, 3)...)
	dir := f.url + "/" + f.Table.(*folder).unitDir(unitID("a"))
	whole, err := os.ReadFile(dir + "/1.staged")
	must(t, err)
	must(t, os.Remove(dir+"/1.staged"))
	wantBlocked(t, f.Resume(ctx, "a"), "lost_files", "1.staged", "part-a-*")
	must(t, os.WriteFile(dir+"/1.staged", whole[:10], 0o600))
	wantBlocked(t, f.Resume(ctx, "a"), "lost_files", "has 10 of its")
	equal(t, len(f.files()), 0)

	must(t, os.WriteFile(dir+"/1.staged", whole, 0o600))
	must(t, f.Resume(ctx, "a"))
	equal(t, f.values("id"), numbered("%d", 0, 9))

	// A published file is the user's to compact or delete.
	must(t, os.RemoveAll(f.url+"/key=0"))
	must(t, f.Resume(ctx, "a"))
	must(t, f.Discard(ctx, unitID("a")))
	equal(t, f.manifest("a").Rows, 9)
}

func TestAUnitWithNoRowsCanBeResumed(t *testing.T) {
	t.Parallel()
	f := newFixture(t, t.TempDir(), Options{}, "")
	f.stage("a")
	must(t, f.Resume(t.Context(), "a"))
	equal(t, len(f.manifest("a").Files)+len(f.files()), 0)
}

func TestAFenceStopsEveryMove(t *testing.T) {
	t.Parallel()
	f, revoked := newFixture(t, t.TempDir(), byKey, keyedColumns), errors.New("revoked")
	wantOutage(t, f.stage("a", keyed(0, 4, 2)...).Publish(t.Context(), sink.Attempt{Fence: func() error { return revoked }}), revoked)
	equal(t, len(f.files()), 0)
}

func TestFailuresAreOutagesUnlessAnOperatorIsNeeded(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	f, faults := faultyFixture(t, t.TempDir(), Options{}, keyedColumns)
	stage := func(id string) error {
		defer faults.Heal()

		u := f.fill(id, keyed(0, 100, 1)...)
		defer u.Close()

		return u.Stage(ctx, nil)
	}

	faults.FillDisk(100)
	wantOutage(t, stage("a"), syscall.ENOSPC)
	faults.Outage()
	wantOutage(t, stage("b"), storagetest.ErrOutage)
	faults.Intercept(func(c storagetest.Call) error {
		return &storage.Error{Op: c.Op, URL: c.Name, Class: storage.ErrDenied, Cause: errors.New("403"), Remedy: "check the key"}
	})

	_, err := f.Describe(ctx)
	wantBlocked(t, err, "access_denied", "403; check the key")
	wantBlocked(t, f.Resume(ctx, "a"), "access_denied")
	wantBlocked(t, stage("c"), "access_denied")

	cancelled, cancel := context.WithCancel(ctx)
	cancel()
	u := f.fill("d", keyed(0, 100, 1)...)
	wantOutage(t, u.Stage(cancelled, nil), context.Canceled)
	u.Close()

	f.deliver("e", keyed(0, 100, 1)...)
	f.discardAll()
	equal(t, f.values("id"), numbered("%d", 0, 100))
}

func TestStagedListsOnlyThisGroupsLeftovers(t *testing.T) {
	t.Parallel()
	options := Options{Compression: "none"}
	f := newFixture(t, t.TempDir(), options, keyedColumns)
	other := newFixture(t, f.url, Options{Group: "../other.parquet"}, "")
	other.stage("theirs", keyed(100, 101, 1)...)

	odd := sink.UnitID{ID: "odd", Topic: strings.Repeat("t", 241) + ".parquet", Partition: 2147483647}
	u := f.Begin(odd, f.description)
	must(t, u.Stage(t.Context(), nil))
	u.Close()
	filling := f.fill("filling", bulky(0, 20, 1, 1<<20)...)
	equal(t, f.staged(), []sink.UnitID{odd})

	// Another instance sees the open file, and goes by who owns its partition.
	equal(t, len(newFixture(t, f.url, options, "").staged()), 2)

	must(t, f.Discard(t.Context(), odd))
	equal(t, len(f.staged()), 0)
	f.publish(filling)
	equal(t, other.staged(), []sink.UnitID{unitID("theirs")})
	must(t, other.Resume(t.Context(), "theirs"))
	equal(t, f.values("id"), slices.Sorted(slices.Values(append(numbered("%d", 0, 20), "100"))))
}
