package template_test

import (
	"errors"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sinkd/sinkd/pkg/template"
)

// numberedPool numbers its projections as it builds them, from 1.
type numberedPool struct {
	template.Pool[int]
	builds int
}

func keyOf(n int) template.Key {
	return template.NewKey(oneColumn(strconv.Itoa(n), "a"), oneColumn("t", "a"), "")
}

func (p *numberedPool) expect(t *testing.T, key, want int) {
	t.Helper()
	got, err := p.Lease(keyOf(key), func() (int, error) { p.builds++; return p.builds, nil })
	if got != want || err != nil {
		t.Fatalf("key %d leased projection %d (%v), want %d", key, got, err, want)
	}
}

func TestALeaseIsExclusiveUntilItReturns(t *testing.T) {
	var pool numberedPool
	pool.expect(t, 0, 1)
	pool.expect(t, 0, 2)
	pool.Return(keyOf(0), 1, 0)
	pool.expect(t, 1, 3)
	pool.expect(t, 0, 1)
	pool.expect(t, 0, 4)
}

func TestAFailedBuildIsNotKept(t *testing.T) {
	var pool numberedPool
	failure := errors.New("no such type")
	if _, err := pool.Lease(keyOf(0), func() (int, error) { return -1, failure }); !errors.Is(err, failure) {
		t.Fatalf("got %v", err)
	}

	pool.expect(t, 0, 1)
}

func TestAtMost16ProjectionsStayIdle(t *testing.T) {
	var pool numberedPool
	for key := range 17 {
		pool.Return(keyOf(key), 100+key, 0)
	}

	pool.expect(t, 0, 1)

	for key := 1; key < 17; key++ {
		pool.expect(t, key, 100+key)
	}
}

func TestAProjectionThatHeldARowOver1MBIsDropped(t *testing.T) {
	var pool numberedPool
	pool.Return(keyOf(0), 100, 1_000_000)
	pool.expect(t, 0, 100)
	pool.Return(keyOf(0), 100, 1_000_001)
	pool.expect(t, 0, 1)
}

func TestAProjectionIdleForAMinuteIsDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var pool numberedPool
		pass := func(seconds int) {
			time.Sleep(time.Duration(seconds) * time.Second)
			synctest.Wait()
		}

		pool.Return(keyOf(0), 100, 0)
		pool.Return(keyOf(1), 101, 0)
		pass(59)
		pool.expect(t, 1, 101)
		pool.Return(keyOf(1), 101, 0)
		pool.Return(keyOf(2), 102, 0)
		pass(1)
		pool.expect(t, 0, 1)
		pass(58)
		pool.expect(t, 1, 101)
		pass(1)
		pool.expect(t, 2, 2)
	})
}
