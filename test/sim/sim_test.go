package sim

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/internal/pipeline/ledger"
)

var (
	seeds   = flag.Uint64("seeds", 200, "how many seeds to run, from 1")
	oneSeed = flag.Uint64("seed", 0, "run this seed alone, with a trace")
)

const (
	// turmoil is how long records and faults keep coming, and patience how long lag may then take to drain.
	turmoil  = 40 * time.Second
	patience = 3 * time.Minute
)

func simulate(t *testing.T, seed uint64, off sabotage) (result outcome) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(seed, newSetup)
		w.off = off

		if *oneSeed != 0 {
			w.trace = func(format string, args ...any) { fmt.Fprintf(t.Output(), format+"\n", args...) }
			w.log("%+v", w.setup)
		}

		w.run(w.makeTurmoil)
		result = w.outcome
	})

	return result
}

func newWorld(seed uint64, setUp func(*rand.Rand) setup) *world {
	w := &world{
		seed: seed, started: time.Now(), throws: map[string]uint64{}, downUntil: map[server]time.Time{},
		topics: map[string]*topic{}, tables: map[string]*modelTable{}, commits: map[records.Partition]ledger.Commit{},
		group:   group{heard: map[string]time.Time{}, owner: map[records.Partition]string{}, target: map[records.Partition]string{}},
		outcome: outcome{events: map[string]int{}}, constrained: true,
	}

	w.setup = setUp(w.dice("setup"))

	for _, name := range w.topicNames() {
		w.createTopic(name)
		w.createTables(name)
	}

	return w
}

// run starts the instances, plays a script, and checks what they have delivered once all is well again.
func (w *world) run(script func()) {
	ctx, shutDown := context.WithCancel(context.Background())

	cfg := w.config()
	for number := range w.instances {
		w.running.Go(func() {
			time.Sleep(time.Duration(number) * time.Microsecond)
			w.supervise(ctx, number, cfg)
		})
	}

	script()
	w.locked(w.heal)
	w.awaitDrain()
	shutDown()
	w.locked(func() {
		for _, p := range w.processes {
			p.stop()
		}
	})

	// This includes every late request.
	w.running.Wait()
	w.checkEnd()
}

func (w *world) makeTurmoil() {
	var r *rand.Rand
	w.locked(func() { r = w.dice("script") })

	for time.Since(w.started) < turmoil {
		time.Sleep(between(r, time.Millisecond, 800*time.Millisecond))
		w.locked(func() {
			for range 1 + r.IntN(2) {
				w.produce(r)
			}

			w.rewindIfStopped(w.dice("rewind"))

			if r.IntN(10) == 0 {
				w.happen(w.dice("event"))
			}
		})
	}
}

// heal ends the faults. With nowhere to put refused rows, the operator drops the constraint.
func (w *world) heal() {
	w.log("healed")
	w.healed, w.constrained = true, w.hasDeadLetters

	for _, l := range w.logs() {
		w.endTransaction(l, true)
	}
}

func (w *world) awaitDrain() {
	for done := false; !done; {
		time.Sleep(time.Second)
		w.locked(func() {
			w.rewindIfStopped(w.dice("rewind"))
			err := w.lagging()

			done = err == nil && !w.group.heldDown || len(w.problems) > 0
			if !done && time.Since(w.started) > turmoil+patience {
				done = true
				w.fail("stuck: %v; %s", err, w.stalls())
			}
		})
	}
}

func (w *world) stalls() string {
	var causes []string
	for _, p := range w.processes {
		for _, table := range p.pipeline.Status().Tables {
			for _, stall := range table.Stalls {
				if !closed(p.ended) {
					causes = append(causes, p.name+": "+stall.Cause)
				}
			}
		}
	}

	return strings.Join(causes, "; ")
}

func expectSound(t *testing.T, seed uint64) outcome {
	result := simulate(t, seed, "")
	if n := len(result.problems); n > 0 {
		t.Errorf("%d problems, the first: %s\nreplay: go test ./test/sim -run 'TestSimulation$' -v -seed %d", n, result.problems[0], seed)
	}

	return result
}

func TestSimulation(t *testing.T) {
	if *oneSeed != 0 {
		expectSound(t, *oneSeed)
		return
	}

	const workers = 2

	var mu sync.Mutex
	total := outcome{events: map[string]int{}}
	t.Run("seeds", func(t *testing.T) {
		for worker := range uint64(workers) {
			t.Run(fmt.Sprint(worker), func(t *testing.T) {
				t.Parallel()
				for seed := 1 + worker; seed <= *seeds; seed += workers {
					result := expectSound(t, seed)
					mu.Lock()
					total.records += result.records

					for event, count := range result.events {
						total.events[event] += count
					}

					mu.Unlock()
				}
			})
		}
	})

	expectCoverage(t, total)
}

// expectCoverage keeps the simulation from passing because it has stopped reaching something.
func expectCoverage(t *testing.T, total outcome) {
	wanted := []string{
		"partial commit", "unit split between owners", "expired token", "used-up token", "deduplicated insert", "refused rows",
		"stale insert", "insert too large", "aborted transaction", "rewind", "unit of several parts published again",
		"conflicting commit", "file removed before its commit",
	}

	for _, e := range events {
		wanted = append(wanted, e.name)
	}

	steps := []string{"write file", "write manifest", "upload", "intend", "insert", "move file", "move manifest", "add snapshot", "commit"}
	for _, step := range steps {
		for _, f := range faults {
			wanted = append(wanted, string(f)+": "+step)
		}
	}

	for _, event := range wanted {
		if total.events[event] == 0 {
			t.Errorf("no seed had: %s", event)
		}
	}

	byKind := map[string]int{}
	for event, count := range total.events {
		kind, _, _ := strings.Cut(event, ":")
		byKind[kind] += count
	}

	t.Logf("%d seeds, %d records", *seeds, total.records)

	for _, kind := range slices.Sorted(maps.Keys(byKind)) {
		t.Logf("%8d %s", byKind[kind], kind)
	}
}

func TestCheckerFailsWithoutEachMechanism(t *testing.T) {
	for off, want := range map[sabotage]string{
		noTokens: "repeated", noLookup: "lost", noFence: "repeated", noGenerations: "repeated", noIntents: "repeated",
		noResume: "lost", noDeadLetters: "lost", noReadCommitted: "repeated", noLastingWindow: "repeated",
		noConfirm: "repeated", noCondition: "repeated",
	} {
		t.Run(string(off), func(t *testing.T) {
			t.Parallel()
			const maxSeeds = 3000

			for seed := uint64(1); seed <= maxSeeds; seed++ {
				for _, problem := range simulate(t, seed, off).problems {
					if strings.HasPrefix(problem, want) {
						t.Logf("seed %d: %s", seed, problem)
						return
					}
				}
			}

			t.Errorf("no seed found a record %s", want)
		})
	}
}

// This many are affordable under the race detector.
func TestAFewSeeds(t *testing.T) {
	for seed := range uint64(20) {
		expectSound(t, 1+seed)
	}
}

// Only some seeds replay exactly, since Go's scheduler orders the goroutines of one instant. The race detector shuffles them.
func TestSeedsReplay(t *testing.T) {
	tried, same := max(*seeds/20, 60), uint64(0)
	for seed := range tried {
		if first := simulate(t, seed, ""); first.history == simulate(t, seed, "").history {
			same++
		}
	}

	t.Logf("%d of %d seeds made the same requests at the same times twice", same, tried)

	if same == 0 {
		t.Error("nothing replays")
	}
}
