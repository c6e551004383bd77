package consumer

import (
	"maps"
	"time"

	"go.uber.org/zap"

	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/internal/pipeline/ledger"
)

// The first renewal comes soon, so that instances which never run for long make one too.
const firstRenewal, renewEvery = time.Minute, time.Hour

// renewCommits stores the owned partitions' commits again as they are, because some services expire a commit
// by its age even while its group has members. It returns when to do so next.
func (m *Member) renewCommits() time.Duration {
	// Nobody else commits for these partitions, and this goroutine is the member's only committer.
	m.ownership.Lock()
	defer m.ownership.Unlock()

	if len(m.owned) == 0 {
		return firstRenewal
	}

	commits, err := m.GroupCommits(m.ctx, m.membership.Group)
	if err != nil {
		return firstRenewal
	}

	maps.DeleteFunc(commits, func(p records.Partition, _ ledger.Commit) bool { return !m.owned[p] })

	outcomes, err := m.sendInParts(commits)
	for p := range commits {
		if outcome, answered := outcomes[p]; err != nil || !answered || outcome != nil {
			m.coordinator = -1
			return firstRenewal
		}
	}

	return renewEvery
}

// readBack checks, once in a membership, that the service keeps the metadata of a commit.
func (m *Member) readBack(sent map[records.Partition]ledger.Commit, outcomes map[records.Partition]error) {
	if m.metadataChecked || len(outcomes) == 0 {
		return
	}

	stored, err := m.GroupCommits(m.ctx, m.membership.Group)
	if err != nil {
		return
	}

	for p, outcome := range outcomes {
		commit, found := stored[p]
		if outcome != nil || !found || commit.Offset != sent[p].Offset {
			continue
		}

		m.metadataChecked = true

		if commit.Metadata != sent[p].Metadata {
			m.membership.Log.Error("Kafka does not keep the metadata of commits, so delivery is at least once: "+
				"a crash or a rebalance can repeat rows; use a service that keeps it, or a table that removes repeats",
				zap.String("group", m.membership.Group), zap.Stringer("partition", p))
		}

		return
	}
}
