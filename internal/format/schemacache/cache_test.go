package schemacache

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sinkd/sinkd/internal/format"
)

func TestCacheStaysWithinItsBounds(t *testing.T) {
	for weight, most := range map[int]int{1: MaxEntries, maxWeight / 10: 10} {
		var c Cache[int, int]
		loads := map[int]int{}
		for i := range 3 * MaxEntries {
			for _, key := range []int{i, -1} {
				got, err := c.Get(t.Context(), key, func(context.Context) (int, int, error) {
					loads[key]++
					return key, weight, nil
				})
				if got != key || err != nil {
					t.Fatalf("key %d gave %d, %v", key, got, err)
				}
			}
		}

		if c.Len() != most || loads[-1] != 1 {
			t.Errorf("weight %d: %d entries, want %d; the key in use was loaded %d times", weight, c.Len(), most, loads[-1])
		}
	}
}

func TestFailuresAreRememberedBrieflyAndOutagesNotAtAll(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c Cache[string, int]
		loads := 0
		get := func(key string, failure error, wantLoads int) {
			t.Helper()
			_, err := c.Get(t.Context(), key, func(context.Context) (int, int, error) {
				loads++
				return 0, 0, failure
			})
			if !errors.Is(err, failure) || loads != wantLoads {
				t.Fatalf("%s: got %v after %d loads, want %d", key, err, loads, wantLoads)
			}
		}

		bad, outage := errors.New("bad"), &format.OutageError{Err: errors.New("down")}
		get("bad", bad, 1)
		get("bad", bad, 1)
		time.Sleep(failureTTL)
		get("bad", nil, 2)
		get("outage", outage, 3)
		get("outage", outage, 4)
	})
}

func TestAWaiterTakesOverFromACancelledLoad(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c Cache[int, string]
		ctx, cancel := context.WithCancel(t.Context())
		go func() {
			_, err := c.Get(ctx, 1, func(ctx context.Context) (string, int, error) {
				<-ctx.Done()
				return "", 0, ctx.Err()
			})

			if _, ok := errors.AsType[*format.OutageError](err); !ok {
				t.Errorf("a cancelled load gave %v, which would make its record bad", err)
			}
		}()

		synctest.Wait()
		time.AfterFunc(time.Second, cancel)

		got, err := c.Get(t.Context(), 1, func(context.Context) (string, int, error) { return "value", 0, nil })
		if got != "value" || err != nil {
			t.Errorf("got %q, %v", got, err)
		}
	})
}
