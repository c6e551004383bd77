package harness

import (
	"errors"
	"os/exec"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// CrashPoint is a moment at which a kill leaves a unit open, whatever the sink.
type CrashPoint string

const (
	// AfterIntent is when Kafka has stored a unit's intent, and nothing is published.
	AfterIntent CrashPoint = "after the intent"
	// BeforeCommit is when the unit is published, and Kafka has not heard of it.
	BeforeCommit CrashPoint = "before the commit"
)

// CrashPoints lists them all.
var CrashPoints = []CrashPoint{AfterIntent, BeforeCommit}

// hasIntent reports whether a partition's commit metadata names an open unit.
func hasIntent(metadata string) bool { return strings.Contains(metadata, `"open":`) }

// OpenIntents returns the group's commit metadata for those of a topic's partitions that have an open unit.
func (b *Broker) OpenIntents(group, topic string) []string {
	b.t.Helper()

	var open []string
	for _, commit := range b.Committed(group, topic) {
		if hasIntent(commit.Metadata) {
			open = append(open, commit.Metadata)
		}
	}

	return open
}

// RunUntilCrash starts sinkd, and kills it when its first unit in the group reaches the point. The broker must be kfake.
func (b *Broker) RunUntilCrash(cmd *exec.Cmd, group string, point CrashPoint) {
	b.t.Helper()

	fake := b.Server.Fake
	started := make(chan *Process, 1)
	watch := crashWatch{point: point, intended: map[topicPartition]int64{}}

	fake.ControlKey(int16(kmsg.OffsetCommit), func(request kmsg.Request) (kmsg.Response, error, bool) {
		commit := request.(*kmsg.OffsetCommitRequest)
		if commit.Group != group || !watch.reached(commit) {
			return nil, nil, false
		}

		(<-started).Kill()
		fake.DropControl()

		if point == BeforeCommit {
			return nil, errors.New("the commit is lost"), true
		}

		return nil, nil, false
	})

	process := Start(b.t, cmd)
	started <- process

	if status := process.Wait(); status != -1 {
		b.t.Fatalf("sinkd exited with status %d, and had no unit to be killed in", status)
	}
}

type topicPartition struct {
	topic     string
	partition int32
}

// crashWatch follows a group's commits.
type crashWatch struct {
	point CrashPoint
	// intended has the offset at which each partition's open unit starts.
	intended map[topicPartition]int64
}

func (w *crashWatch) reached(commit *kmsg.OffsetCommitRequest) bool {
	for _, topic := range commit.Topics {
		for _, partition := range topic.Partitions {
			// Later versions of the request name a topic by its id alone.
			key := topicPartition{topic.Topic + string(topic.TopicID[:]), partition.Partition}

			from, open := w.intended[key]
			if open && partition.Offset > from {
				return true
			}

			if partition.Metadata != nil && hasIntent(*partition.Metadata) {
				w.intended[key] = partition.Offset
			}
		}
	}

	return w.point == AfterIntent && len(w.intended) > 0
}
