package storagetest

import (
	"errors"
	"syscall"
	"testing"

	"github.com/sinkd/sinkd/internal/storage"
)

func faultyDisk(t *testing.T) *Faulty {
	disk, err := storage.NewLocal(t.TempDir() + "/lake")
	must(t, err)

	return NewFaulty(disk)
}

func TestFaultyWithNoFaultIsAStore(t *testing.T) {
	RunSuite(t, func(t *testing.T) storage.Store { return faultyDisk(t) })
}

func TestFaultsStrikeTheChosenOperation(t *testing.T) {
	const create, write, commit = 1, 2, 3
	for n := create; n <= commit; n++ {
		for _, timing := range []Timing{Before, After} {
			for fault, set := range map[error]func(*Faulty, int, Timing){ErrInjected: (*Faulty).FailAt, errKilled: (*Faulty).KillAt} {
				f, killed := faultyDisk(t), errors.Is(fault, errKilled)
				set(f, n, timing)

				if err := storage.WriteFile(t.Context(), f, "f", []byte("whole")); !errors.Is(err, fault) || f.Ops() != n || f.Down() != killed {
					t.Fatalf("%v at %d: got %v after %d operations", fault, n, err, f.Ops())
				}

				f.Heal()

				left := Names(t, f, "", storage.Deep)
				switch {
				case n == commit && timing == After:
					WantFile(t, f, "f", []byte("whole"))
				case killed && (n > create || timing == After):
					if len(left) != 1 || !storage.IsTemp(left[0]) {
						t.Errorf("a kill at %d left %q, want a temporary file", n, left)
					}
				default:
					WantOnly(t, f)
				}
			}
		}
	}
}

func TestFullDiskAndOutageLastUntilHealed(t *testing.T) {
	for want, set := range map[error]func(*Faulty){
		syscall.ENOSPC: func(f *Faulty) { f.FillDisk(3) },
		ErrOutage:      (*Faulty).Outage,
		ErrInjected:    func(f *Faulty) { f.Intercept(func(Call) error { return ErrInjected }) },
	} {
		f := faultyDisk(t)
		set(f)

		for range 2 {
			if err := storage.WriteFile(t.Context(), f, "f", []byte("whole")); !errors.Is(err, want) || storage.IsDenied(err) {
				t.Errorf("got %v, want %v", err, want)
			}
		}

		f.Heal()
		Put(t, f, "g")
		WantOnly(t, f, "g")
	}
}
