package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/internal/pipeline/memory"
	"github.com/sinkd/sinkd/internal/wait"
)

// Pipeline is one entry of the configuration's pipelines.
type Pipeline struct {
	Options
	topics *config.Router
	// progressed is signalled when offsets advance or something blocks.
	progressed chan struct{}
	// rebuilds limits how many units are read again from Kafka at once, which the memory budget does not.
	rebuilds chan struct{}
	stalls   stalls
	// undelivered counts the units that have been cut, and are not yet published.
	undelivered atomic.Int64
	// goal is where each partition ends under UntilCaughtUp. It is set before the first lane starts.
	goal map[records.Partition]int64

	mu sync.Mutex
	// lanes is by id.
	lanes  map[string]*lane
	joined bool
}

// New contacts nothing.
func New(options Options) (*Pipeline, error) {
	router, err := options.Config.Router()
	if err != nil {
		return nil, err
	}

	if options.Random == nil {
		options.Random = rand.Uint64 // ChaCha8, seeded by the system
	}

	options.FetchBytes = cmp.Or(options.FetchBytes, 4<<20)

	p := &Pipeline{
		Options: options, topics: router, goal: options.Goal, lanes: map[string]*lane{},
		progressed: make(chan struct{}, 1), rebuilds: make(chan struct{}, 2),
	}

	p.stalls = stalls{log: p.Log, gauge: func(reason string, blocked bool) { p.Metrics.Table("").Blocked(reason, blocked) }}

	for _, topic := range p.Config.Topics {
		p.lane(topic)
	}

	return p, nil
}

var errCaughtUp = errors.New("caught up")

// Run delivers until drain ends, and then delivers what it has read unless
// abort ends first. It outlasts every outage, and fails only under
// UntilCaughtUp, when something is blocked.
func (p *Pipeline) Run(drain, abort context.Context) error {
	if p.Config.Paused {
		return p.runPaused(drain)
	}

	var former string
	var delay backoff
	for drain.Err() == nil && abort.Err() == nil {
		member, err := p.NewMember()
		if err != nil {
			return err
		}

		if err = p.prepare(drain, member, former); err == nil {
			former, delay = "", backoff{}
			err = p.runMembership(drain, abort, member)
		}

		if id := member.Leave(); id != "" {
			former = id
		}

		switch {
		case errors.Is(err, errCaughtUp):
			return p.blockage()
		case drain.Err() != nil:
		case p.stalls.set(kafkaStall, "kafka", err) && p.UntilCaughtUp:
			return p.blockage()
		default:
			delay.wait(drain.Done(), p.Random())
		}
	}

	return nil
}

// blockage returns an error that lists whatever needs an operator, if anything does.
func (p *Pipeline) blockage() error {
	var causes []error
	for _, stall := range p.Stalls() {
		if stall.Blocked {
			causes = append(causes, fmt.Errorf("pipeline %s is blocked: %s", p.Config.Name, stall.Cause))
		}
	}

	return errors.Join(causes...)
}

// lane returns the lane of a topic's table, which outlives memberships.
func (p *Pipeline) lane(topic string) *lane {
	id := p.Destination.ID(topic)

	p.mu.Lock()
	defer p.mu.Unlock()

	if p.lanes[id] != nil {
		return p.lanes[id]
	}

	// Two tables of one name would share their metrics.
	name := p.Destination.Name(topic)
	for _, other := range p.lanes {
		if other.name == name {
			name = id
		}
	}

	p.lanes[id] = newLane(p, id, name, topic)

	return p.lanes[id]
}

// until returns the offset at which to stop reading a partition.
func (p *Pipeline) until(partition records.Partition) int64 {
	if p.UntilCaughtUp {
		return p.goal[partition]
	}

	return math.MaxInt64
}

func (p *Pipeline) allLanes() []*lane {
	p.mu.Lock()
	defer p.mu.Unlock()

	return slices.SortedFunc(maps.Values(p.lanes), func(a, b *lane) int { return strings.Compare(a.name, b.name) })
}

// cutLargeUnits ends the larger open units, when it is they that keep the memory from being freed.
func (p *Pipeline) cutLargeUnits() {
	filling := p.Memory.Held(memory.Filling)
	if filling <= p.Memory.Held(memory.Delivering) {
		return
	}

	p.mu.Lock()
	defer p.mu.Unlock()

	var open int64
	for _, l := range p.lanes {
		open += min(l.filling.Load(), 1)
	}

	for _, l := range p.lanes {
		if size := l.filling.Load(); size > 0 && size*open >= filling {
			wait.Signal(l.cutEarly)
		}
	}
}

// backoff spaces retries: the first at once, then further apart, up to a few seconds.
type backoff struct{ next time.Duration }

func (b *backoff) wait(interrupt <-chan struct{}, random uint64) {
	const first, longest = 100 * time.Millisecond, 5 * time.Second

	select {
	case <-time.After(b.next/2 + time.Duration(random>>1)%(b.next/2+1)):
	case <-interrupt:
	}

	b.next = min(max(2*b.next, first), longest)
}

func partitionField(p records.Partition) zap.Field { return zap.Stringer("partition", p) }
