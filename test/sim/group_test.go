package sim

import (
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/internal/pipeline/ledger"
)

// group is the coordinator of a cooperative group: a partition moves only once its owner has let go or is out.
type group struct {
	generation int
	// heard is when each member last showed life.
	heard         map[string]time.Time
	owner, target map[records.Partition]string
	// heldDown is set while the operator keeps every instance stopped.
	heldDown bool
}

// rebalance deals the partitions out at random, which splits units more often than a real assignor would.
func (w *world) rebalance() {
	g := &w.group
	g.generation++
	clear(g.target)

	if members, r := slices.Sorted(maps.Keys(g.heard)), w.dice("rebalance"); len(members) > 0 {
		for _, l := range w.logs() {
			g.target[l.partition] = choose(r, members...)
		}
	}
}

func (w *world) removeMember(id string) {
	if _, ok := w.group.heard[id]; ok {
		w.log("%s is out of the group", id)
		delete(w.group.heard, id)
		maps.DeleteFunc(w.group.owner, func(_ records.Partition, owner string) bool { return owner == id })
		w.rebalance()
	}
}

func (w *world) expireMembers() {
	for _, id := range slices.Sorted(maps.Keys(w.group.heard)) {
		if time.Since(w.group.heard[id]) > sessionTimeout {
			w.removeMember(id)
		}
	}
}

// touch renews a session, and reports whether it was still alive.
func (w *world) touch(id string) bool {
	w.expireMembers()
	_, ok := w.group.heard[id]
	if ok {
		w.group.heard[id] = time.Now()
	}

	return ok
}

type assignment struct {
	generation int
	partitions []records.Partition
}

// assign takes back what a member does not hold, and gives it what is meant for it and free.
func (w *world) assign(id string, held []records.Partition) (assignment, error) {
	g := &w.group

	if !w.touch(id) {
		return assignment{}, kerr.UnknownMemberID
	}

	var partitions []records.Partition
	for _, l := range w.logs() {
		p := l.partition
		if g.owner[p] == id && !slices.Contains(held, p) {
			delete(g.owner, p)
		}

		if g.target[p] == id && (g.owner[p] == "" || g.owner[p] == id) {
			g.owner[p], partitions = id, append(partitions, p)
		}
	}

	return assignment{g.generation, partitions}, nil
}

// commit checks the member and its generation, and like Kafka not who owns what.
func (w *world) commit(r *rand.Rand, id string, generation int, topicIDs map[string]string, entries ledger.Group) (err error) {
	if w.off != noGenerations {
		if !w.touch(id) {
			return kerr.UnknownMemberID
		} else if generation != w.group.generation {
			return kerr.IllegalGeneration
		}
	}

	partial := !w.healed && len(entries) > 1 && r.Float64() < 2*w.faultRate
	failure := choose[error](r, kerr.RequestTimedOut, kerr.UnknownServerError)

	if partial {
		w.note("partial commit")
	}

	for _, p := range slices.SortedFunc(maps.Keys(entries), records.Partition.Compare) {
		entry := entries[p]
		switch {
		case topicIDs[p.Topic] != w.topics[p.Topic].id:
			err, failure = kerr.UnknownTopicID, kerr.UnknownTopicID
		case partial && r.IntN(2) == 0:
			err = failure
		default:
			if w.off == noIntents {
				entry.Open = nil
			}

			w.commits[p] = entry.Commit()
			w.log("  %s at %d %s", p, entry.Offset, w.commits[p].Metadata)
			w.checkCommit(p, w.logOf(p).retained(entry.Position()))
		}
	}

	return err
}

func (w *world) ledger() ledger.Group { return must(ledger.Decode(w.commits)) }
