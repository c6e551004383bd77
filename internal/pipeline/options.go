// Package pipeline delivers the records of some topics to one sink, each once.
//
// Each table has a lane, and a lane works in runs. A run starts from nothing
// but the group's commit metadata, and any failure or change of partitions
// ends it, so that recovery from a crash is the ordinary way to start.
package pipeline

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/internal/decode"
	"github.com/sinkd/sinkd/internal/kafka/consumer"
	"github.com/sinkd/sinkd/internal/kafka/deadletter"
	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/internal/pipeline/ledger"
	"github.com/sinkd/sinkd/internal/pipeline/memory"
	"github.com/sinkd/sinkd/pkg/metrics"
	"github.com/sinkd/sinkd/pkg/sink"
)

// Options are all that a pipeline needs.
type Options struct {
	Config config.Pipeline
	// SessionTimeout is how long after a commit nobody else can have taken the partitions.
	SessionTimeout time.Duration
	// UntilCaughtUp ends the pipeline once it has delivered what the topics held at its start.
	UntilCaughtUp bool
	// Goal, if not nil, makes UntilCaughtUp stop each partition at an earlier offset. One that it lacks is not read.
	Goal map[records.Partition]int64

	// NewMember is called for each membership of the group.
	NewMember   func() (Member, error)
	Destination Destination
	Codec       *decode.Codec
	// DeadLetters is nil if the pipeline has none.
	DeadLetters DeadLetters

	Memory *memory.Share
	// FetchBytes is how much to fetch at a time, if Memory allows.
	FetchBytes int64
	// Decoders holds a token for each segment being decoded in the process.
	Decoders chan struct{}
	Metrics  *metrics.Pipeline
	Log      *zap.Logger
	// Random gives unit ids and jitter. It is nil except in the simulation.
	Random func() uint64
}

// Destination says where each topic goes.
type Destination interface {
	// ID tells a topic's table from all others. Topics with one id share a lane.
	ID(topic string) string
	// Name is what logs and metrics call a topic's table.
	Name(topic string) string
	// Open returns a topic's table, contacting nothing.
	Open(topic string) (sink.Table, error)
}

// DeadLetters keeps refused records.
type DeadLetters interface {
	// Send returns nil once the letters are durable.
	Send(ctx context.Context, letters []deadletter.Letter) error
}

// Member is Kafka as a pipeline uses it; consumer.Member documents the methods.
type Member interface {
	consumer.Reader
	Partitions(ctx context.Context, named []string, match func(topic string) bool) ([]records.Partition, map[string]error, error)
	Truncations(ctx context.Context, positions map[records.Partition]records.Position) (map[records.Partition]records.Position, error)
	GroupCommits(ctx context.Context, group string) (map[records.Partition]ledger.Commit, error)
	SetGroupCommits(ctx context.Context, group string, commits map[records.Partition]ledger.Commit) error

	Evict(ctx context.Context, memberID string) error
	Join(listener consumer.Listener) error
	Context() context.Context
	Leave() (memberID string)

	Ledger(ctx context.Context) (ledger.Group, error)
	Commit(ctx context.Context, entries ledger.Group) error
	Follow(p records.Partition, from records.Position, until int64, inbox consumer.Inbox)
	Unfollow(p records.Partition)
	Wake()
	FetchError(p records.Partition) error
}
