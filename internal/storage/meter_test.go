package storage_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/sinkd/sinkd/internal/storage"
	"github.com/sinkd/sinkd/internal/storage/storagetest"
)

// stage does what a sink does for one unit, with a Parquet file of size bytes.
func stage(t *testing.T, s storage.Store, base string, size int) {
	staged := storage.Join(base, fmt.Sprintf("_sinkd/%d.staged", size))
	for _, err := range []error{
		storage.WriteFile(t.Context(), s, staged, make([]byte, size)),
		storage.WriteFile(t.Context(), s, storage.Join(base, "_sinkd/manifest.json"), []byte("{}")),
		s.Rename(t.Context(), staged, storage.Join(base, "dt=1/f.parquet")),
	} {
		if err != nil {
			t.Error(err)
		}
	}
}

// wantStaged checks that tally holds exactly what so many calls of stage cost.
func wantStaged(t *testing.T, tally *storage.Tally, units, bytes int) {
	t.Helper()

	want := []storage.Cost{
		{Op: "create", Kind: "data", Count: int64(units)},
		{Op: "create", Kind: "meta", Count: int64(units)},
		{Op: "write", Kind: "data", Count: int64(2 * units), Bytes: int64(bytes)},
		{Op: "write", Kind: "meta", Count: int64(2 * units), Bytes: int64(2 * units)},
		{Op: "rename", Kind: "data", Count: int64(units)},
	}

	got := tally.Take()
	for i := range got {
		if got[i].Seconds <= 0 {
			t.Errorf("%+v took no time", got[i])
		}

		got[i].Seconds = 0
	}

	if !slices.Equal(got, want) {
		t.Errorf("costs are %v, want %v", got, want)
	}
}

func TestTwoStoresOnOneURLReportOnlyTheirOwn(t *testing.T) {
	first := disk(t)
	second, err := storage.NewLocal(first.URL())
	must(t, err)
	var a, b storage.Tally
	stage(t, a.Track(first), "", 10)
	stage(t, b.Track(second), "", 20)
	wantStaged(t, &a, 1, 10)
	wantStaged(t, &b, 1, 20)
}

func TestTallyHoldsOnlyItsOwnUnit(t *testing.T) {
	var all, unit storage.Tally
	s := all.Track(disk(t))

	view := unit.Track(s)
	for size := 1; size <= 10; size++ {
		stage(t, s, "other", 1000)
		stage(t, view, "", size)
		wantStaged(t, &unit, 1, size)
	}

	wantStaged(t, &all, 20, 10_055)

	if n := testing.AllocsPerRun(100, func() { unit.Observe(storage.Event{Bytes: 1}) }); n != 0 {
		t.Errorf("an event allocates %v times", n)
	}
}

func TestFailedAttemptsAreMetered(t *testing.T) {
	var tally storage.Tally
	faulty := storagetest.NewFaulty(disk(t))
	s := tally.Track(faulty)
	faulty.FailAt(3, storagetest.Before)

	if storage.WriteFile(t.Context(), s, "f", []byte("f")) == nil {
		t.Fatal("the fault did not strike")
	}

	storagetest.Put(t, s, "f")

	if got := tally.Take(); len(got) != 2 || got[0].Count != 2 || got[1].Bytes != 2 {
		t.Errorf("costs are %v, want two creates and two bytes", got)
	}
}

func TestListTimeLeavesOutTheCaller(t *testing.T) {
	s := disk(t)
	storagetest.Put(t, s, "f")
	var listing time.Duration
	const pause = 20 * time.Millisecond

	start := time.Now()

	for _, err := range storage.Meter(s, func(e storage.Event) { listing = e.Elapsed }).List(t.Context(), "", storage.Deep) {
		must(t, err)
		time.Sleep(pause)
	}

	if whole := time.Since(start); listing <= 0 || listing > whole-pause {
		t.Errorf("booked %v of %v, of which the caller took %v", listing, whole, pause)
	}
}
