package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/internal/pipeline/ledger"
)

// HasMembers reports whether anybody has joined a group.
func (c *Cluster) HasMembers(ctx context.Context, group string) (bool, error) {
	described, err := kadm.NewClient(c.client).DescribeGroups(ctx, group)
	if err = cmp.Or(err, described[group].Err); err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return false, fmt.Errorf("describe group %s: %w", group, err)
	}

	return len(described[group].Members) > 0, nil
}

// GroupCommits returns all that a group has committed.
func (c *Cluster) GroupCommits(ctx context.Context, group string) (map[records.Partition]ledger.Commit, error) {
	fetched, err := kadm.NewClient(c.client).FetchOffsets(ctx, group)
	if err = cmp.Or(err, fetched.Error()); err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return nil, fmt.Errorf("read the offsets of group %s: %w", group, err)
	}

	commits := map[records.Partition]ledger.Commit{}
	fetched.Each(func(o kadm.OffsetResponse) {
		if o.At >= 0 {
			commits[records.Partition{Topic: o.Topic, Index: o.Partition}] = ledger.Commit{Offset: o.At, Metadata: o.Metadata}
		}
	})

	return commits, nil
}

// ErrGroupActive says that a group's offsets cannot be set from outside while it has members.
var ErrGroupActive = errors.New("the group has members")

// SetGroupCommits commits for a group that has no members.
func (c *Cluster) SetGroupCommits(ctx context.Context, group string, commits map[records.Partition]ledger.Commit) error {
	var offsets kadm.Offsets
	for p, commit := range commits {
		offsets.Add(kadm.Offset{Topic: p.Topic, Partition: p.Index, At: commit.Offset, LeaderEpoch: -1, Metadata: commit.Metadata})
	}

	results, err := kadm.NewClient(c.client).CommitOffsets(ctx, group, offsets)
	if err = cmp.Or(err, results.Error()); errors.Is(err, kerr.UnknownMemberID) || errors.Is(err, kerr.IllegalGeneration) {
		err = ErrGroupActive
	}

	if err != nil {
		return fmt.Errorf("set the offsets of group %s: %w", group, err)
	}

	return nil
}
