package sim

import (
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sinkd/sinkd/internal/kafka/records"
)

// A seed's course shifts with every change to the code, so faults that were once missed are scripted here.

type plannedFault struct {
	step  string
	fault fault
	lasts time.Duration
}

func scenario(t *testing.T, s setup, script func(*world)) {
	s.sharedTable, s.maxRows, s.window, s.maxAge, s.memoryLimit = true, 100, 1, time.Second, 64<<20
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(1, func(*rand.Rand) setup { return s })
		w.run(func() {
			// The group settles, and the table is created.
			time.Sleep(5 * time.Second)
			w.send(good)
			w.await("the first records", func() bool { return w.lagging() == nil })
			script(w)
		})

		for _, problem := range w.problems {
			t.Error(problem)
		}
	})
}

// send adds one batch to every partition.
func (w *world) send(kinds ...recordKind) {
	w.locked(func() {
		for _, l := range w.logs() {
			w.appendBatch(w.dice("values"), l, kinds...)
		}
	})
}

func (w *world) await(what string, reached func() bool) {
	for start, done := time.Now(), false; !done; {
		time.Sleep(10 * time.Millisecond)
		w.locked(func() {
			done = reached()
			if !done && time.Since(start) > time.Minute {
				done = true
				w.fail("stuck: waiting for %s; %s", what, w.stalls())
			}
		})
	}
}

// suffer returns once the faults have struck, in order, after an act.
func (w *world) suffer(act func(), faults ...plannedFault) {
	w.locked(func() { w.planned = faults })
	act()
	w.await("the planned faults", func() bool { return len(w.planned) == 0 })
	time.Sleep(50 * time.Millisecond)
}

func TestRowRefusedUnderTwoOwnersIsCountedOnce(t *testing.T) {
	scenario(t, setup{instances: 1, topicCount: 1, width: 1, hasDeadLetters: true}, func(w *world) {
		w.suffer(func() { w.send(negative) }, plannedFault{step: "dead letters"}, plannedFault{step: "intend", fault: crashAfter})
		w.await("the dead letter", func() bool { return w.lagging() == nil })
		w.locked(func() {
			if status := w.processes[1].pipeline.Status().Tables[0]; status.Committed != 0 || status.DeadLetters != 1 {
				w.fail("counted %d rows and %d dead letters", status.Committed, status.DeadLetters)
			}
		})
	})
}

func TestOldRefusalDoesNotBlockARebuild(t *testing.T) {
	scenario(t, setup{instances: 2, topicCount: 1, width: 1}, func(w *world) {
		w.send(negative)
		w.await("the refusal", func() bool { return w.events["refused rows"] > 0 })
		time.Sleep(time.Second)
		moveToTheOther := func() {
			p := records.Partition{Topic: "a"}
			for id := range w.group.heard {
				if id != w.group.owner[p] {
					w.group.target[p] = id
				}
			}

			w.constrained, w.group.heldDown = false, true
		}

		w.suffer(func() { w.locked(moveToTheOther) }, plannedFault{step: "intend", fault: crashAfter})
		w.await("the first owner's rebuild", func() bool { return w.lagging() == nil })
		w.locked(func() { w.group.heldDown = false })
	})
}

func TestFreezeDuringTheFenceIsNoticed(t *testing.T) {
	scenario(t, setup{instances: 2, topicCount: 1, width: 1}, func(w *world) {
		w.suffer(func() { w.send(good) }, plannedFault{"intend", freezeAfter, sessionTimeout / 2}, plannedFault{"intend", freezeAfter, 4 * sessionTimeout})
		for range 30 {
			w.send(good)
			time.Sleep(time.Second)
		}
	})
}

func TestALateInsertDoesNotTrustATokenThatAnotherUsedUp(t *testing.T) {
	scenario(t, setup{destination: positioned, instances: 1, topicCount: 1, width: 1}, func(w *world) {
		w.suffer(func() { w.send(good) }, plannedFault{"insert", freezeBefore, 2 * sessionTimeout})
		w.locked(func() {
			table := w.tables[w.tableName("a")]
			table.tokens = append(table.tokens, token{unit: w.ledger()[records.Partition{Topic: "a"}].Open.ID})
		})
	})
}

func TestDoubtFromAPartialRewindOutlivesACrash(t *testing.T) {
	scenario(t, setup{instances: 1, topicCount: 1, width: 2}, func(w *world) {
		w.suffer(func() { w.send(good) }, plannedFault{step: "insert", fault: crashAfter})
		rewind := func() {
			p := records.Partition{Topic: "a"}
			was := w.commits[p]
			w.erase([]records.Partition{p}, true)
			was.Metadata = ""
			w.commits[p] = was
		}

		w.suffer(func() { w.locked(rewind) }, plannedFault{step: "commit", fault: crashAfter})
	})
}

func TestUnitOutlivesOneOfItsTopics(t *testing.T) {
	for _, test := range []struct {
		destination destination
		crashAfter  string
	}{{positioned, "intend"}, {tokenOnly, "insert"}, {staged, "move file"}} {
		t.Run(test.crashAfter, func(t *testing.T) {
			scenario(t, setup{destination: test.destination, instances: 1, topicCount: 2, width: 1}, func(w *world) {
				w.suffer(func() { w.send(good, good) }, plannedFault{step: test.crashAfter, fault: crashAfter})
				w.locked(func() { w.recreateTopic("a", true) })
				w.send(good, good, good, good)
			})
		})
	}
}

func TestATopicThatIsRecreatedAsALaneStartsIsReadFromItsOwnStart(t *testing.T) {
	scenario(t, setup{instances: 1, topicCount: 1, width: 1}, func(w *world) {
		// Retention moves the start, which the next process is told of only once the topic is another.
		w.locked(func() { w.logs()[0].start = w.logs()[0].end })

		restart := func() { w.locked(w.processes[0].stop) }
		w.suffer(restart, plannedFault{step: "list offsets", fault: lateAnswer, lasts: time.Second})

		w.locked(func() { w.recreateTopic("a", true) })
		w.send(good, good, good)
	})
}

func TestAnElectionAsALaneStartsBlocksNoPartition(t *testing.T) {
	scenario(t, setup{instances: 1, topicCount: 1, width: 1}, func(w *world) {
		w.send(good, good, good)
		w.await("the records to lose", func() bool { return w.lagging() == nil })

		// The next process is told that nothing is cut, but only once something is.
		restart := func() { w.locked(w.processes[0].stop) }
		w.suffer(restart, plannedFault{step: "epoch ends", fault: lateAnswer, lasts: time.Second})

		w.locked(func() { w.electUncleanly(w.dice("election")) })
		time.Sleep(2 * time.Second)
		w.send(good)
	})
}
