package sim

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"

	"github.com/sinkd/sinkd/internal/kafka/deadletter"
	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/internal/pipeline/ledger"
)

type recordKind int

const (
	good recordKind = iota
	malformed
	// negative is refused by a table with a constraint.
	negative
	tombstone
	aborted
)

// record is what was produced, and what has become of it.
type record struct {
	id        int
	table     *modelTable
	partition records.Partition
	offset    int64
	kind      recordKind
	values    map[string]int64
	value     []byte

	// copies must end between least and most. Only an operator's act makes either more than one.
	copies, least, most int
	lettered            bool
	// gone is set once Kafka has removed the record, which then need not arrive.
	gone bool
	// mustReport is set if retention removed it from ahead of a committed offset.
	mustReport bool
}

func (r *record) String() string {
	return fmt.Sprintf("record %d (%s offset %d)", r.id, r.partition, r.offset)
}

func (w *world) chooseKind(r *rand.Rand) recordKind {
	switch chance := r.IntN(40); {
	case chance == 0 && w.hasDeadLetters:
		return malformed
	case chance == 1:
		return negative
	case chance == 2:
		return tombstone
	default:
		return good
	}
}

func (w *world) newRecord(dice *rand.Rand, kind recordKind, p records.Partition, offset int64) *record {
	r := &record{id: len(w.sent), table: w.routedTable(p.Topic, w.routeOf(len(w.sent))), partition: p, offset: offset, kind: kind, least: 1, most: 1}
	w.sent = append(w.sent, r)

	r.values = map[string]int64{"id": int64(r.id), "v": dice.Int64N(1000), fmt.Sprint("f", dice.IntN(w.version+1)): dice.Int64()}
	switch kind {
	case malformed:
		r.least, r.most = 0, 0
	case negative:
		r.values["v"] = -1
	case tombstone:
		r.least, r.most = 0, 0
		return r
	default:
	}

	r.value = must(json.Marshal(r.values))
	if r.kind == malformed {
		r.value = r.value[:len(r.value)-1]
	}

	return r
}

func (w *world) storeRows(t *modelTable, rows []row) {
	for _, row := range rows {
		r := w.sent[row.values["id"]]
		w.log("  stored %s", r)

		if !maps.Equal(row.values, r.values) || t != r.table || row.offset != r.offset || r.partition != (records.Partition{Topic: row.topic, Index: row.partition}) {
			w.fail("changed: table %s got %v for %s, which is %s", t.name, row, r, r.value)
		}

		r.copies++
		if r.copies > r.most {
			w.fail("repeated: %s is stored %d times, and may be %d", r, r.copies, r.most)
		}
	}
}

// found is a lookup by position. After a rewind it cannot tell the earlier copy from the one in doubt.
func (w *world) found(row row) bool {
	r := w.sent[row.values["id"]]
	if r.copies > 0 {
		r.least = min(r.least, r.copies)
	}

	return r.copies > 0
}

func (w *world) storeLetter(letter deadletter.Letter) {
	for _, r := range w.sent {
		if r.partition == letter.Partition && r.offset == letter.Record.Offset && bytes.Equal(r.value, letter.Record.Value) &&
			(r.kind == malformed || r.kind == negative) {
			r.lettered = true
			return
		}
	}

	w.fail("changed: a dead letter is no bad record: %s", letter)
}

func (r *record) delivered() bool {
	return r.lettered || r.kind != malformed && r.copies >= r.least
}

// checkCommit holds at every moment: an offset never passes a record that is neither stored nor a dead letter.
func (w *world) checkCommit(p records.Partition, offset int64) {
	for _, r := range w.logOf(p).between(0, offset) {
		if !r.delivered() {
			w.fail("lost: offset %d was committed past %s", offset, r)
			return
		}
	}
}

// lagging says why the group is not at rest at the end of every partition.
func (w *world) lagging() error {
	group := w.ledger()
	for _, l := range w.logs() {
		entry, ok := group[l.partition]
		if !ok || entry.TopicID != "" && entry.TopicID != w.topics[l.partition.Topic].id {
			entry = ledger.Entry{Offset: l.start}
		}

		if entry.Offset != l.end || l.retained(entry.Position()) != l.end || entry.Open != nil {
			return fmt.Errorf("%s is at %v, and ends at %d", l.partition, w.commits[l.partition], l.end)
		}
	}

	for _, p := range w.processes {
		if held := p.budget.Used(); held != 0 {
			return fmt.Errorf("%s holds %d bytes", p.name, held)
		}
	}

	return nil
}

func (w *world) checkEnd() {
	for _, r := range w.sent {
		switch {
		case r.delivered():
		case !r.gone:
			w.fail("lost: %s is stored %d times, and must be %d", r, r.copies, r.least)
		case r.mustReport && !w.reported(r):
			w.fail("lost: retention removed %s, and no log says so", r)
		}
	}

	w.records = len(w.sent)
}

func (w *world) reported(r *record) bool {
	for _, log := range w.errorLog {
		for _, entry := range log.All() {
			var first, last int64
			_, err := fmt.Sscanf(entry.Message, "Kafka removed offsets %d-%d", &first, &last)
			if err == nil && first <= r.offset && r.offset <= last && entry.ContextMap()["partition"] == r.partition.String() {
				return true
			}
		}
	}

	return false
}
