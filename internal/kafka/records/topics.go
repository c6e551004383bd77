package records

import "slices"

// Topics returns those of some sorted partitions, each once.
func Topics(partitions []Partition) (topics []string) {
	for _, p := range partitions {
		topics = append(topics, p.Topic)
	}

	return slices.Compact(topics)
}
