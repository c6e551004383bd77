// Package rewind moves a pipeline's consumer group, and can first remove the rows that will then come again.
package rewind

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/internal/destination"
	"github.com/sinkd/sinkd/internal/destination/feature"
	"github.com/sinkd/sinkd/internal/display"
	"github.com/sinkd/sinkd/internal/kafka/consumer"
	"github.com/sinkd/sinkd/internal/kafka/deadletter"
	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/internal/pipeline/ledger"
)

// Options are all that rewinding one pipeline needs.
type Options struct {
	Config      config.Pipeline
	Kafka       *consumer.Cluster
	Destination destination.Destination
	// To is consumer.Start, consumer.End or a time.
	To      consumer.Edge
	Replace bool

	// Settle runs the pipeline until its group has reached some offsets.
	Settle func(ctx context.Context, goal map[records.Partition]int64) error
	// Replays is nil if the pipeline has no dead letters.
	Replays Replays
}

// Replays is the journal of the dead letters that were replayed.
type Replays interface {
	// CheckSettled fails if a replay may yet store one of the letters.
	CheckSettled(ctx context.Context, chosen func(deadletter.ID) bool) error
	// Reopen lets the letters be replayed again. It checks that they are settled.
	Reopen(ctx context.Context, chosen func(deadletter.ID) bool) error
}

// Plan is what a rewind would do now.
type Plan struct {
	Pipeline string    `json:"pipeline"`
	Moves    []Move    `json:"moves"`
	Removals []Removal `json:"removals"`
	// OpenUnits are finished before anything moves.
	OpenUnits int `json:"open_units"`

	commits map[records.Partition]ledger.Commit
	group   ledger.Group
}

// Move is one partition's.
type Move struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	// From is -1 if the group has no offset yet.
	From int64 `json:"from"`
	To   int64 `json:"to"`

	// Expired counts the offsets whose rows an interrupted rewind may have removed, and whose records retention has taken since.
	Expired int64 `json:"expired,omitempty"`

	// end is the partition's.
	end int64
}

func (m Move) partition() records.Partition {
	return records.Partition{Topic: m.Topic, Index: m.Partition}
}

// Removal is one table's.
type Removal struct {
	Table string `json:"table"`
	Rows  int64  `json:"rows"`

	remover feature.RowRemover
	rows    feature.Selection
}

// errReading refuses to move a group under its members.
var errReading = errors.New("the pipeline is reading; set paused: true and reload every instance, or stop them. " +
	"An instance that was killed, or has a kafka.instance_id, counts until kafka.session_timeout has passed")

var errUnfinished = errors.New("a rewind with --replace was interrupted, and may have removed only some rows; repeat it with --replace")

// NewPlan changes nothing. It fails for anything that would stop the rewind half way.
func NewPlan(ctx context.Context, o Options) (*Plan, error) {
	reading, err := o.Kafka.HasMembers(ctx, o.Config.Group)
	if err != nil {
		return nil, err
	}

	if reading {
		return nil, errReading
	}

	commits, err := o.Kafka.GroupCommits(ctx, o.Config.Group)
	if err != nil {
		return nil, err
	}

	plan := &Plan{Pipeline: o.Config.Name, Removals: []Removal{}, commits: commits}
	if plan.group, err = ledger.Decode(commits); err != nil {
		return nil, err
	}

	if err := plan.findMoves(ctx, o); err != nil {
		return nil, err
	}

	if o.Replace {
		err = plan.findRemovals(ctx, o)
	}

	return plan, err
}

func (p *Plan) findMoves(ctx context.Context, o Options) error {
	partitions, err := readPartitions(ctx, o)
	if err != nil {
		return err
	}

	starts, ends, err := consumer.Bounds(ctx, o.Kafka, partitions)
	if err != nil {
		return err
	}

	targets, err := o.Kafka.Edges(ctx, partitions, o.To)
	if err != nil {
		return err
	}

	open := map[string]bool{}

	for _, partition := range partitions {
		move := Move{Topic: partition.Topic, Partition: partition.Index, From: -1, To: targets[partition], end: ends[partition]}

		// No record is as late as the time.
		if move.To < 0 || move.To > move.end {
			move.To = move.end
		}

		entry, committed := p.group[partition]
		if committed {
			move.From = entry.Offset
		}

		if entry.Replacing && !o.Replace {
			return errUnfinished
		}

		// Rows may be gone from where the interrupted rewind put the offset.
		if entry.Replacing {
			move.To = max(min(move.To, entry.Offset), starts[partition])
			move.Expired = max(move.To-entry.Offset, 0)
		}

		if entry.Open != nil {
			open[entry.Open.ID] = true
		}

		p.Moves = append(p.Moves, move)
	}

	p.OpenUnits = len(open)

	return nil
}

func readPartitions(ctx context.Context, o Options) ([]records.Partition, error) {
	router, err := o.Config.Router()
	if err != nil {
		return nil, err
	}

	partitions, unreadable, err := o.Kafka.Partitions(ctx, o.Config.Topics, router.Matches)
	if err = cmp.Or(err, errors.Join(slices.Collect(maps.Values(unreadable))...)); err != nil {
		return nil, err
	}

	if len(partitions) == 0 {
		return nil, errors.New("no topic matches topic_pattern")
	}

	return partitions, nil
}

// Print writes the plan for an operator.
func (p *Plan) Print(w io.Writer) error {
	lines := []string{"pipeline " + p.Pipeline}
	if p.OpenUnits > 0 {
		lines = append(lines, "  first finish "+display.Plural(p.OpenUnits, "open unit")+", which the figures below leave out")
	}

	for _, move := range p.Moves {
		lines = append(lines, fmt.Sprintf("  %s: %s", move.partition(), move.describe()))
	}

	for _, removal := range p.Removals {
		lines = append(lines, fmt.Sprintf("  table %s: remove %s", removal.Table, display.Plural(int(removal.Rows), "row")))
	}

	_, err := fmt.Fprintln(w, strings.Join(lines, "\n"))

	return err
}

func (m Move) describe() string {
	switch {
	case m.Expired > 0:
		return fmt.Sprintf("start at offset %d; retention has removed offsets %d to %d since the interrupted rewind, "+
			"so any of their rows that it removed are lost", m.To, m.From, m.To-1)
	case m.From < 0:
		return fmt.Sprintf("start at offset %d", m.To)
	case m.To < m.From:
		return fmt.Sprintf("back from offset %d to %d, so %s come again", m.From, m.To, display.Count(m.From-m.To))
	case m.To > m.From:
		return fmt.Sprintf("on from offset %d to %d, so %s are never delivered", m.From, m.To, display.Count(m.To-m.From))
	default:
		return fmt.Sprintf("stay at offset %d", m.To)
	}
}
