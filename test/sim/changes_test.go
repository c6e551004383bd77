package sim

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"
)

// sendSlowChanges gives a partition records that each need an ALTER of their own, which takes three seconds.
func (w *world) sendSlowChanges(l *partitionLog, count int) {
	for range count {
		w.locked(func() {
			r := w.appendBatch(w.dice("values"), l, good).records[0]
			r.values[fmt.Sprint("new", r.id)] = 1

			// No fetch has room for a second such record.
			r.value = append(must(json.Marshal(r.values)), strings.Repeat(" ", 1000)...)
			w.planned = append(w.planned, plannedFault{"alter", lateAnswer, 3 * time.Second})
		})
	}
}

func TestABacklogOfSlowChangesHoldsUpNoOtherPartition(t *testing.T) {
	scenario(t, setup{instances: 1, topicCount: 1, width: 2}, func(w *world) {
		logs := w.topics["a"].logs
		w.sendSlowChanges(logs[0], 40)
		time.Sleep(10 * time.Second)

		var other *record
		w.locked(func() { other = w.appendBatch(w.dice("values"), logs[1], good).records[0] })
		time.Sleep(15 * time.Second)

		w.locked(func() {
			if other.copies != 1 || len(w.planned) < 20 {
				w.fail("the other partition's record is stored %d times, with %d changes to go", other.copies, len(w.planned))
			}

			w.planned = nil
		})
	})
}

func TestAPartitionThatWaitsForChangesSaysSo(t *testing.T) {
	scenario(t, setup{instances: 1, topicCount: 1, width: 16}, func(w *world) {
		for _, l := range w.topics["a"].logs {
			w.sendSlowChanges(l, 2)
		}

		var stalls string

		w.await("a stuck partition", func() bool {
			stalls = w.stalls()
			return strings.Contains(stalls, "has not moved")
		})

		w.locked(func() {
			if !strings.Contains(stalls, "changing the table's columns") || strings.Contains(stalls, "brokers") {
				w.fail("the status says: %s", stalls)
			}

			w.planned = nil
		})
	})
}
