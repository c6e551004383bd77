package memory

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
)

func TestEveryWaiterWakesWhenThereIsRoom(t *testing.T) {
	for name, makeRoom := range map[string]func(budget *Budget, own, other *Share){
		"freed":           func(_ *Budget, own, _ *Share) { own.Add(Filling, -1) },
		"limit raised":    func(budget *Budget, _, _ *Share) { budget.SetLimit(130) },
		"reserve given":   func(budget *Budget, _, _ *Share) { budget.Reserve(-20) },
		"pipeline closed": func(_ *Budget, _, other *Share) { other.Close() },
	} {
		synctest.Test(t, func(t *testing.T) {
			var budget Budget
			budget.SetLimit(120)
			budget.Reserve(20)

			own, other := budget.NewShare(), budget.NewShare()
			own.Add(Filling, 50)

			var woken atomic.Int32
			for range 3 {
				go func() {
					if own.Wait(t.Context(), func() bool { return !own.Spent() }) == nil {
						woken.Add(1)
					}
				}()
			}

			synctest.Wait()
			before := woken.Load()

			makeRoom(&budget, own, other)
			synctest.Wait()

			if before != 0 || woken.Load() != 3 {
				t.Errorf("%s: %d woke before, and %d of 3 in all", name, before, woken.Load())
			}
		})
	}
}
