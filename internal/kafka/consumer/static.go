package consumer

import (
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/sinkd/sinkd/internal/kafka/records"
)

func (m *Member) subscribes(topic string) bool {
	if pattern := m.membership.Pattern; pattern != nil {
		return pattern.MatchString(topic)
	}

	return slices.Contains(m.membership.Topics, topic)
}

// subscribed leaves out the topics of an earlier configuration. Kafka gives a
// static member that returns its old partitions, whatever it subscribes to now.
func (m *Member) subscribed(assignment map[string][]int32) []records.Partition {
	return slices.DeleteFunc(flatten(assignment), func(p records.Partition) bool { return !m.subscribes(p.Topic) })
}

// rebalanceIfStale asks for the rebalance that Kafka leaves out when a static member returns with other topics.
func (m *Member) rebalanceIfStale(assignment map[string][]int32) {
	if m.membership.InstanceID == "" {
		return
	}

	dropped := slices.ContainsFunc(slices.Collect(maps.Keys(assignment)), func(topic string) bool { return !m.subscribes(topic) })
	if dropped || !m.groupCoversTopics() {
		m.group.ForceRebalance()
	}
}

// groupCoversTopics reports whether each of the member's topics surely has a reader, or is about to.
func (m *Member) groupCoversTopics() bool {
	partitions, _, err := m.Partitions(m.ctx, m.membership.Topics, m.subscribes)
	if err != nil {
		return false
	}

	groups, err := kadm.NewClient(m.client).DescribeGroups(m.ctx, m.membership.Group)
	group := groups[m.membership.Group]
	if err != nil || group.Err != nil {
		return false
	}

	assigned := group.AssignedPartitions()

	return group.State != "Stable" || !slices.ContainsFunc(partitions, func(p records.Partition) bool { return len(assigned[p.Topic]) == 0 })
}
