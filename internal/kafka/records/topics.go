package records

import (
	"maps"
	"slices"
)

// SortedPartitions returns a map's keys by topic, then by index.
func SortedPartitions[V any](m map[Partition]V) []Partition {
	return slices.SortedFunc(maps.Keys(m), Partition.Compare)
}

// Topics returns those of some sorted partitions, each once.
func Topics(partitions []Partition) (topics []string) {
	for _, p := range partitions {
		topics = append(topics, p.Topic)
	}

	return slices.Compact(topics)
}
