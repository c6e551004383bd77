package listing

import (
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/sinkd/sinkd/internal/storage"
)

// A total sums the files of one partition.
type total struct {
	// Partition is the path up to its last key=value folder, or "" for files under none.
	Partition string    `json:"partition"`
	Files     int64     `json:"files"`
	Bytes     int64     `json:"bytes"`
	Oldest    time.Time `json:"oldest"`
	Newest    time.Time `json:"newest"`
}

// summarize totals files by partition, in order. It holds one total a partition.
func summarize(files iter.Seq2[storage.Entry, error]) ([]total, error) {
	var totals []total
	index := map[string]int{}
	for e, err := range files {
		if err != nil {
			return nil, err
		}

		partition, modified := partitionOf(e.Path), e.ModTime.UTC()
		i, ok := index[partition]
		if !ok {
			partition, i = strings.Clone(partition), len(totals)
			index[partition] = i
			totals = append(totals, total{Partition: partition, Oldest: modified, Newest: modified})
		}

		t := &totals[i]
		t.Files++
		t.Bytes += e.Size

		if modified.Before(t.Oldest) {
			t.Oldest = modified
		}

		if modified.After(t.Newest) {
			t.Newest = modified
		}
	}

	slices.SortFunc(totals, func(a, b total) int { return strings.Compare(a.Partition, b.Partition) })

	return totals, nil
}

func partitionOf(name string) string {
	dir, _ := storage.Split(name)
	for dir != "" {
		parent, last := storage.Split(dir)
		if strings.Contains(last, "=") {
			break
		}

		dir = parent
	}

	return dir
}
