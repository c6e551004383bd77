// Package sim runs the real delivery code against models of Kafka and of the
// destinations, on a fake clock, under faults that a seed chooses.
package sim

import (
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"sync"
	"time"

	"go.uber.org/zap/zaptest/observer"

	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/internal/pipeline/ledger"
)

const (
	sessionTimeout = 6 * time.Second
	heartbeat      = time.Second
)

// destination is a kind of table.
type destination int

const (
	// positioned has a token window, and columns in which to look for rows in doubt.
	positioned destination = iota
	// tokenOnly has a window alone, which must then neither expire nor lie.
	tokenOnly
	// staged moves files into place by a manifest.
	staged
	// snapshotted takes a commit only on top of the snapshot that its writer loaded, and notes the unit with it.
	snapshotted
)

// sabotage switches off something that the guarantee rests on.
type sabotage string

const (
	noTokens        sabotage = "tokens"
	noLookup        sabotage = "lookup"
	noFence         sabotage = "fence"
	noGenerations   sabotage = "generations"
	noIntents       sabotage = "intents"
	noResume        sabotage = "resume"
	noConfirm       sabotage = "confirmation after the load"
	noCondition     sabotage = "conditional commits"
	noDeadLetters   sabotage = "durable dead letters"
	noReadCommitted sabotage = "read committed"
	// noLastingWindow lets a token expire while its insert is on the way, which is where the guarantee ends.
	noLastingWindow sabotage = "a window that outlasts an insert"
)

// setup is what a seed chooses before it starts.
type setup struct {
	destination                  destination
	instances, topicCount, width int
	sharedTable, hasDeadLetters  bool
	// routes is how many tables a topic has besides its default one.
	routes          int
	maxRows, window int
	maxAge          time.Duration
	memoryLimit     int64
	// faultRate is the chance of a fault on each request.
	faultRate float64
}

func choose[T any](r *rand.Rand, options ...T) T { return options[r.IntN(len(options))] }

func between(r *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(r.Int64N(int64(most-least)))
}

func newSetup(r *rand.Rand) setup {
	return setup{
		destination: choose(r, positioned, positioned, tokenOnly, staged, staged, snapshotted, snapshotted),
		instances:   choose(r, 1, 2, 3, 3), topicCount: choose(r, 1, 2), width: choose(r, 1, 2, 3, 4),
		sharedTable: r.IntN(3) > 0, hasDeadLetters: r.IntN(4) > 0,
		maxRows: choose(r, 3, 10, 1000), window: choose(r, 1, 3, 1000),
		maxAge:      choose(r, 100*time.Millisecond, time.Second, 3*time.Second),
		memoryLimit: choose[int64](r, 2<<10, 64<<10, 64<<20, 64<<20), faultRate: choose(r, 0.01, 0.04, 0.1),
		routes: choose(r, 0, 0, 1, 3),
	}
}

// world is everything outside the instances. Its lock covers all of its parts, and is never held while waiting.
type world struct {
	setup
	seed     uint64
	off      sabotage
	started  time.Time
	trace    func(format string, args ...any)
	errorLog []*observer.ObservedLogs
	running  sync.WaitGroup

	mu     sync.Mutex
	throws map[string]uint64
	healed bool
	// planned are a scenario's faults, each for the next request of its step.
	planned []plannedFault
	// downUntil is when each server's outage ends.
	downUntil map[server]time.Time
	topics    map[string]*topic
	// sent holds every record ever produced, by id.
	sent    []*record
	version int
	group   group
	commits map[records.Partition]ledger.Commit
	tables  map[string]*modelTable
	// constrained is set while tables refuse a negative value.
	constrained bool
	// rules is what a process that starts now says of its routes.
	rules     string
	processes []*process
	outcome
}

// outcome is what a run found.
type outcome struct {
	problems []string
	// events counts the faults and the paths that were taken.
	events map[string]int
	// history is a checksum of every request, with its time.
	history uint64
	records int
}

func hash(text string) uint64 {
	h := fnv.New64a()
	_, _ = h.Write([]byte(text))

	return h.Sum64()
}

// dice depend on the seed, the subject and how often that has come up, and so not on the order of goroutines.
func (w *world) dice(subject string) *rand.Rand {
	w.throws[subject]++
	return rand.New(rand.NewPCG(hash(subject)^w.seed*0x9e3779b97f4a7c15, w.throws[subject]*0xd6e8feb86659fd93))
}

func (w *world) locked(do func()) {
	w.mu.Lock()
	defer w.mu.Unlock()

	do()
}

func (w *world) log(format string, args ...any) {
	if w.trace != nil {
		w.trace("%10.6f %s", time.Since(w.started).Seconds(), fmt.Sprintf(format, args...))
	}
}

func (w *world) note(event string) {
	w.events[event]++
	w.log("%s", event)
}

func (w *world) fail(format string, args ...any) {
	w.log("PROBLEM "+format, args...)
	w.problems = append(w.problems, fmt.Sprintf(format, args...))
}
