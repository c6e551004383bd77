package sim

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/internal/pipeline/ledger"
	"github.com/sinkd/sinkd/pkg/ddl"
	"github.com/sinkd/sinkd/pkg/schema"
)

// event is something that happens outside any request. It runs under the world's lock.
type event struct {
	name   string
	weight int
	happen func(*world, *rand.Rand)
}

var events = []event{
	{"rebalance", 6, func(w *world, _ *rand.Rand) { w.rebalance() }},
	{"graceful stop", 2, func(w *world, r *rand.Rand) { w.anyProcess(r).stop() }},
	{"kill", 2, func(w *world, r *rand.Rand) { w.anyProcess(r).kill() }},
	{"outage", 3, func(w *world, r *rand.Rand) {
		w.downUntil[choose(r, kafka, store)] = time.Now().Add(between(r, 0, 2*sessionTimeout))
	}},
	{"new field", 3, func(w *world, _ *rand.Rand) { w.version++ }},
	{"outside ALTER", 1, (*world).addColumn},
	{"compaction", 2, func(w *world, r *rand.Rand) { choose(r, w.logs()...).compact(r) }},
	{"retention", 2, (*world).applyRetention},
	{"unclean election", 2, (*world).electUncleanly},
	{"added partition", 1, func(w *world, r *rand.Rand) {
		name := choose(r, w.topicNames()...)
		w.topics[name].addPartition(name)
		w.rebalance()
	}},
	{"recreated topic", 1, func(w *world, r *rand.Rand) { w.recreateTopic(choose(r, w.topicNames()...), r.IntN(2) == 0) }},
	{"stop for a rewind", 1, (*world).stopAll},
}

func (w *world) happen(r *rand.Rand) {
	var weighted []event
	for _, e := range events {
		weighted = append(weighted, slices.Repeat([]event{e}, e.weight)...)
	}

	e := choose(r, weighted...)
	w.note(e.name)
	e.happen(w, r)
}

func (w *world) anyProcess(r *rand.Rand) *process {
	return choose(r, w.processes[max(len(w.processes)-w.instances, 0):]...)
}

func (w *world) addColumn(r *rand.Rand) {
	if t := choose(r, w.tablesOf(choose(r, w.topicNames()...))...); len(t.columns.Fields()) > 0 {
		t.alter(ddl.Change{Kind: ddl.Add, To: schema.Field{Name: fmt.Sprint("f", w.version+1), Type: must(schema.ParseType("Nullable(Int64)"))}})
	}
}

// committed reports whether the group has an offset in the partition's present topic.
func (w *world) committed(p records.Partition) (ledger.Entry, bool) {
	entry, ok := w.ledger()[p]
	return entry, ok && (entry.TopicID == "" || entry.TopicID == w.topics[p.Topic].id)
}

func (w *world) applyRetention(r *rand.Rand) {
	l := choose(r, w.logs()...)
	_, committed := w.committed(l.partition)

	start := l.start + r.Int64N(l.stable()-l.start+1)
	for _, record := range l.between(0, start) {
		record.gone, record.mustReport = true, committed && record.copies == 0
	}

	l.start = start
	l.wake()
}

// electUncleanly cuts a partition's last batches off. Transactions are left whole.
func (w *world) electUncleanly(r *rand.Rand) {
	l := choose(r, w.logs()...)
	entry, committed := w.committed(l.partition)

	// An offset that has no epoch cannot be checked, which the docs say.
	floor := l.start
	if committed && !entry.Mark.HasEpoch() {
		floor = max(floor, entry.Offset)
	}

	for range 1 + r.IntN(4) {
		last := len(l.batches) - 1
		if last < 1 || l.batches[last].attributes != 0 || l.batches[last-1].end < floor {
			break
		}

		for _, record := range l.batches[last].records {
			record.gone, record.mustReport = true, false
		}

		l.batches, l.end = l.batches[:last], l.batches[last-1].end
	}

	l.cuts = append(l.cuts, l.end)
	l.wake()
}

// recreateTopic takes the group's offsets with it, as Kafka does, or keeps them, as it may for a while.
func (w *world) recreateTopic(name string, keepOffsets bool) {
	var erased []records.Partition
	for p, entry := range w.ledger() {
		if p.Topic == name && (!keepOffsets || entry.TopicID == "" || int(p.Index) >= w.width) {
			erased = append(erased, p)
		}
	}

	w.erase(erased, false)

	for _, record := range w.sent {
		if record.partition.Topic == name {
			record.gone, record.mustReport = true, false
		}
	}

	for _, l := range w.topics[name].logs {
		l.wake()
	}

	w.createTopic(name)
	w.rebalance()
}

// erase removes commits. An open unit that loses one can no longer be judged, and its records may come twice.
func (w *world) erase(partitions []records.Partition, stopped bool) {
	group, broken := w.ledger(), map[string]bool{}
	for _, p := range partitions {
		if open := group[p].Open; open != nil {
			broken[open.ID] = true
		}

		for _, id := range group[p].Done {
			broken[id] = true
		}

		// What was in doubt may have been stored, and is now to be delivered again like the rest of the partition.
		w.allowRepeat(p, group[p].Offset, group[p].DoubtUntil)
		delete(w.commits, p)
	}

	for p, entry := range group {
		if entry.Open == nil || !broken[entry.Open.ID] {
			continue
		}

		// A lookup still keeps the other partitions exact, unless the unit is yet to arrive.
		quiet := stopped && !slices.ContainsFunc(w.tablesOf(p.Topic), func(t *modelTable) bool { return t.inFlight[entry.Open.ID] > 0 })
		if w.destination == positioned && quiet && !slices.Contains(partitions, p) {
			continue
		}

		w.allowRepeat(p, entry.Open.From, entry.Open.To)
	}
}

func (w *world) allowRepeat(p records.Partition, from, to int64) {
	for _, record := range w.sent {
		if record.partition == p && record.offset >= from && record.offset < to && record.most > 0 {
			record.most++
		}
	}
}

func (w *world) stopAll(r *rand.Rand) {
	w.group.heldDown = true
	graceful := r.IntN(2) == 0
	for _, p := range w.processes {
		p.stop()
		if !graceful {
			p.kill()
		}
	}
}

// rewindIfStopped resets some offsets as Kafka's tool does: only in an empty group, and wiping the metadata.
func (w *world) rewindIfStopped(r *rand.Rand) {
	w.expireMembers()

	if !w.group.heldDown || len(w.group.heard) > 0 || slices.ContainsFunc(w.processes, func(p *process) bool { return !closed(p.ended) }) {
		return
	}

	w.note("rewind")
	w.group.heldDown = false

	resets := map[records.Partition]ledger.Commit{}
	for _, l := range w.logs() {
		entry, ok := w.committed(l.partition)
		if !ok || entry.Offset < l.start || l.retained(entry.Position()) < entry.Offset || r.IntN(2) == 0 {
			continue
		}

		to := l.start + r.Int64N(entry.Offset-l.start+1)
		w.log("  %s back to %d", l.partition, to)
		resets[l.partition] = ledger.Commit{Offset: to}

		for _, record := range l.between(to, entry.Offset) {
			if record.most > 0 {
				record.least, record.most = record.copies+1, record.most+1
			}
		}
	}

	w.erase(slices.Collect(maps.Keys(resets)), true)
	maps.Copy(w.commits, resets)
}
