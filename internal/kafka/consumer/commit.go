package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/internal/pipeline/ledger"
	"github.com/sinkd/sinkd/internal/wait"
)

// ErrNotOwner is a commit for a partition that this member does not own.
var ErrNotOwner = errors.New("this instance no longer owns the partition")

// groupRequest is a commit or, with no commits, a read of the whole group.
// One goroutine serves them in order, and merges those that wait together.
type groupRequest struct {
	commits map[records.Partition]ledger.Commit
	group   ledger.Group
	err     error
	served  chan struct{}
}

func (m *Member) submit(ctx context.Context, commits map[records.Partition]ledger.Commit) (ledger.Group, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}

	request := &groupRequest{commits: commits, served: make(chan struct{})}
	select {
	case m.requests <- request:
	case <-m.ctx.Done():
		return nil, context.Cause(m.ctx)
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}

	select {
	case <-request.served:
		return request.group, request.err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// Ledger reads the whole group's state, as of some moment after the call. The caller must not change it.
func (m *Member) Ledger(ctx context.Context) (ledger.Group, error) { return m.submit(ctx, nil) }

// Commit stores entries for partitions that this member owns. It returns nil
// once one attempt has stored them all, which also proves the ownership.
func (m *Member) Commit(ctx context.Context, entries ledger.Group) error {
	commits := make(map[records.Partition]ledger.Commit, len(entries))
	for p, entry := range entries {
		commits[p] = entry.Commit()
	}

	for delay := 10 * time.Millisecond; ; delay = min(2*delay, time.Second) {
		_, err := m.submit(ctx, commits)
		if !isTransient(err) {
			return err
		}

		if err := wait.Sleep(ctx, delay); err != nil {
			return err
		}
	}
}

// isTransient picks the refusals that a rebalance or a moving coordinator causes.
// If the partitions are lost meanwhile, the next attempt finds that out.
func isTransient(err error) bool {
	return errors.Is(err, kerr.RebalanceInProgress) || errors.Is(err, kerr.IllegalGeneration) ||
		errors.Is(err, kerr.UnknownMemberID) || errors.Is(err, kerr.NotCoordinator) ||
		errors.Is(err, kerr.CoordinatorNotAvailable) || errors.Is(err, kerr.CoordinatorLoadInProgress) ||
		errors.Is(err, kerr.RequestTimedOut)
}

func (m *Member) serveGroupRequests() {
	renewal := time.NewTimer(firstRenewal)
	defer renewal.Stop()

	for {
		var waiting []*groupRequest
		select {
		case request := <-m.requests:
			waiting = append(waiting, request)
		case <-renewal.C:
			renewal.Reset(m.renewCommits())
		case <-m.ctx.Done():
			return
		}

		for more := true; more; {
			select {
			case request := <-m.requests:
				waiting = append(waiting, request)
			default:
				more = false
			}
		}

		m.commitAll(waiting)
		m.readFor(waiting)

		for _, request := range waiting {
			close(request.served)
		}
	}
}

func (m *Member) readFor(requests []*groupRequest) {
	var first *groupRequest
	for _, request := range requests {
		switch {
		case request.commits != nil:
		case first != nil:
			request.group, request.err = first.group, first.err
		default:
			first = request
			var commits map[records.Partition]ledger.Commit

			commits, first.err = m.GroupCommits(m.ctx, m.membership.Group)
			if first.err == nil {
				first.group, first.err = ledger.Decode(commits)
			}
		}
	}
}

// commitAll checks ownership and sends under the lock that revocation takes,
// because a group's generation does not say who owns a partition.
func (m *Member) commitAll(requests []*groupRequest) {
	m.ownership.Lock()
	defer m.ownership.Unlock()

	merged := map[records.Partition]ledger.Commit{}
	var sent []*groupRequest
	for _, request := range requests {
		for p := range request.commits {
			if !m.owned[p] {
				request.err = fmt.Errorf("commit %s: %w", p, ErrNotOwner)
			}
		}

		if request.err == nil && len(request.commits) > 0 {
			maps.Copy(merged, request.commits)
			sent = append(sent, request)
		}
	}

	if len(sent) == 0 {
		return
	}

	outcomes, err := m.sendInParts(merged)
	m.readBack(merged, outcomes)

	for _, request := range sent {
		request.err = err
		for p := range request.commits {
			outcome, answered := outcomes[p]
			if !answered {
				outcome = kerr.RequestTimedOut
			}

			if outcome != nil {
				request.err = cmp.Or(request.err, fmt.Errorf("commit %s in group %s: %w", p, m.membership.Group, outcome))
			}
		}

		if isTransient(request.err) {
			m.coordinator = -1
		}
	}
}

// sendInParts keeps each request well within the 1 MB that Kafka stores at once. A failure leaves some partitions
// committed and others not, as one request may too.
func (m *Member) sendInParts(commits map[records.Partition]ledger.Commit) (map[records.Partition]error, error) {
	const maxRequestBytes, overhead = 512 << 10, 64

	outcomes := map[records.Partition]error{}

	part, size := map[records.Partition]ledger.Commit{}, 0

	for i, p := range records.SortedPartitions(commits) {
		part[p] = commits[p]

		size += overhead + len(m.membership.Group) + len(p.Topic) + len(commits[p].Metadata)

		if size < maxRequestBytes && i < len(commits)-1 {
			continue
		}

		answered, err := m.send(part)
		if err != nil {
			return nil, err
		}

		maps.Copy(outcomes, answered)
		clear(part)
		size = 0
	}

	return outcomes, nil
}

func (m *Member) send(commits map[records.Partition]ledger.Commit) (map[records.Partition]error, error) {
	request := kmsg.NewPtrOffsetCommitRequest()
	request.Group = m.membership.Group

	request.MemberID, request.Generation = m.group.GroupMetadata()
	if request.MemberID != m.ownerID || request.Generation < 0 {
		return nil, kerr.UnknownMemberID
	}

	if m.membership.InstanceID != "" {
		request.InstanceID = &m.membership.InstanceID
	}

	names := map[[16]byte]string{}
	for _, group := range byTopic(records.SortedPartitions(commits)) {
		topic := kmsg.OffsetCommitRequestTopic{Topic: group[0].Topic}
		topic.TopicID = m.wireID(topic.Topic)
		names[topic.TopicID] = topic.Topic

		for _, p := range group {
			commit := kmsg.NewOffsetCommitRequestTopicPartition()
			commit.Partition, commit.Offset, commit.Metadata = p.Index, commits[p].Offset, new(commits[p].Metadata)
			topic.Partitions = append(topic.Partitions, commit)
		}

		request.Topics = append(request.Topics, topic)
	}

	if err := cmp.Or(context.Cause(m.ctx), m.findCoordinator()); err != nil {
		return nil, err
	}

	// Sent once, with no retry: a copy that arrived late would undo newer commits.
	response, err := request.RequestWith(m.ctx, m.group.Broker(int(m.coordinator)))
	if err != nil {
		err = fmt.Errorf("a commit got no answer: %w", err)
		m.end(err)

		return nil, err
	}

	outcomes := map[records.Partition]error{}
	for _, topic := range response.Topics {
		name := cmp.Or(topic.Topic, names[topic.TopicID])
		for _, p := range topic.Partitions {
			outcome := kerr.ErrorForCode(p.ErrorCode)
			if errors.Is(outcome, kerr.UnknownTopicID) || errors.Is(outcome, kerr.UnknownTopicOrPartition) {
				m.end(fmt.Errorf("topic %s: %w", name, ErrTopicChanged))
			}

			outcomes[records.Partition{Topic: name, Index: p.Partition}] = outcome
		}
	}

	return outcomes, nil
}

func (m *Member) findCoordinator() error {
	if m.coordinator >= 0 {
		return nil
	}

	request := kmsg.NewPtrFindCoordinatorRequest()
	request.CoordinatorKey = m.membership.Group

	response, err := request.RequestWith(m.ctx, m.client)
	if err == nil {
		err = kerr.ErrorForCode(response.ErrorCode)
	}

	if err != nil {
		return fmt.Errorf("find the coordinator of group %s: %w", m.membership.Group, err)
	}

	m.coordinator = response.NodeID

	return nil
}
