// Package replay delivers dead letters straight to their pipeline's sink, each once.
//
// Letters go in units, as records do: staged, claimed in the journal, published under the unit's
// id, and then marked done. Whoever finds a claim that is not done finishes it.
package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/zap"

	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/internal/decode"
	"github.com/sinkd/sinkd/internal/destination"
	"github.com/sinkd/sinkd/internal/kafka/consumer"
	"github.com/sinkd/sinkd/internal/kafka/deadletter"
	"github.com/sinkd/sinkd/internal/kafka/records"
)

// Options are all that replaying one pipeline's letters needs.
type Options struct {
	Config   config.Pipeline
	Registry *config.SchemaRegistry
	Client   []kgo.Opt
	Log      *zap.Logger
	// Filter chooses the letters. A unit that an earlier replay left open is finished whatever it says.
	Filter deadletter.Filter
	// Failed hears of each letter that still cannot be stored.
	Failed func(letter deadletter.ID, reason error)
}

// Summary counts records, however many letters each has.
type Summary struct {
	Replayed int64 `json:"replayed"`
	// AlreadyDelivered were replayed before, or have a row from the pipeline itself.
	AlreadyDelivered int64 `json:"already_delivered"`
	// Waiting are not yet passed by the pipeline, which may still deliver them itself.
	Waiting int64 `json:"waiting"`
	Failed  int64 `json:"failed"`
	// Discarded were given up by an operator.
	Discarded int64 `json:"discarded"`
}

// A unit's letters must fit in memory, and their names in one record of the journal.
const maxLetters, maxBytes = 5000, 32 << 20

type replayer struct {
	Options
	Summary
	router      *config.Router
	kafka       *consumer.Cluster
	journal     *journal
	codec       *decode.Codec
	destination destination.Destination
	targets     map[string]*target
	// counted are the letters of the unfinished units that this run has finished.
	counted map[deadletter.ID]bool
	// versions has the one that each change was given.
	versions map[deadletter.ID]uint64
}

// Run replays all letters that the topic holds now. It can be repeated after any failure.
func Run(ctx context.Context, o Options) (_ Summary, err error) {
	r := &replayer{Options: o, targets: map[string]*target{}, counted: map[deadletter.ID]bool{}, versions: map[deadletter.ID]uint64{}}
	if r.router, err = o.Config.Router(); err != nil {
		return r.Summary, err
	}

	if topic := deadletter.JournalTopic(o.Config.DeadLetter.Topic); r.router.Matches(topic) {
		return r.Summary, fmt.Errorf("the pipeline would read %s, where replays are noted; change its topics, or dead_letter.topic", topic)
	}

	if r.codec, err = decode.NewCodec(o.Config, o.Registry); err != nil {
		return r.Summary, err
	}

	// Under the pipeline's own group, a running instance would sweep away what is staged here.
	staging := o.Config
	staging.Group += ".replays"

	if r.destination, err = destination.Open(staging, o.Log); err != nil {
		return r.Summary, err
	}

	defer r.destination.Close()

	if r.journal, err = openJournal(ctx, o); err != nil {
		return r.Summary, err
	}

	defer r.journal.close()

	r.kafka = r.journal.kafka
	err = r.run(ctx)

	return r.Summary, err
}

func (r *replayer) run(ctx context.Context) error {
	if err := r.readVersions(ctx); err != nil {
		return err
	}

	if err := r.finishClaims(ctx); err != nil {
		return err
	}

	due, err := r.findDue(ctx)
	if err != nil {
		return err
	}

	for _, t := range r.targets {
		if err := t.sweep(ctx); err != nil {
			return err
		}
	}

	if len(due) == 0 {
		return nil
	}

	held := 0
	err = r.readLetters(ctx, func(letter *deadletter.Stored) error {
		if !due[letter.ID()] {
			return nil
		}

		delete(due, letter.ID())

		if r.Config.Envelope == config.EnvelopeDebezium && r.versionOf(letter) == 0 {
			r.fail(letter.ID(), errNoVersion)
			return nil
		}

		t := r.targets[r.destination.ID(letter.Partition.Topic)]

		// Rows are known by their offsets, which a recreated topic reuses.
		if t.pending[positionOf(letter)] != nil || len(t.pending) == maxLetters {
			if err := t.flush(ctx); err != nil {
				return err
			}
		}

		t.pending[positionOf(letter)] = keep(letter)

		held += letter.Record.Size()
		if held < maxBytes {
			return nil
		}

		held = 0

		return r.flushAll(ctx)
	})
	if err != nil {
		return err
	}

	return r.flushAll(ctx)
}

func (r *replayer) readLetters(ctx context.Context, visit func(*deadletter.Stored) error) error {
	return deadletter.Read(ctx, r.kafka, r.Config.DeadLetter.Topic, r.Config.Name, visit)
}

// readVersions takes the highest of a change's letters. They differ after a rewind, which has renumbered the changes before it too.
func (r *replayer) readVersions(ctx context.Context) error {
	if r.Config.Envelope != config.EnvelopeDebezium {
		return nil
	}

	return r.readLetters(ctx, func(letter *deadletter.Stored) error {
		if id := letter.ID(); !r.journal.Replayed(id) {
			r.versions[id] = max(r.versions[id], letter.Version)
		}

		return nil
	})
}

// versionOf allows for a letter that arrived after readVersions.
func (r *replayer) versionOf(letter *deadletter.Stored) uint64 {
	return max(r.versions[letter.ID()], letter.Version)
}

func keep(letter *deadletter.Stored) *deadletter.Stored {
	kept := *letter
	kept.Record = letter.Record.Clone()

	return &kept
}

type position struct {
	partition records.Partition
	offset    int64
}

func positionOf(letter *deadletter.Stored) position {
	return position{letter.Partition, letter.Record.Offset}
}

func inOrder(a, b *deadletter.Stored) int {
	return cmp.Or(a.Partition.Compare(b.Partition), cmp.Compare(a.Record.Offset, b.Record.Offset))
}

func (r *replayer) flushAll(ctx context.Context) error {
	for _, name := range slices.Sorted(maps.Keys(r.targets)) {
		if err := r.targets[name].flush(ctx); err != nil {
			return err
		}
	}

	return nil
}

func (r *replayer) fail(id deadletter.ID, reason error) {
	r.Summary.Failed++
	r.Options.Failed(id, reason)
}

// finishClaims publishes the units of replays that were stopped, or that are still at work.
func (r *replayer) finishClaims(ctx context.Context) error {
	for unit, ids := range maps.Clone(r.journal.Unfinished()) {
		if len(ids) == 0 {
			continue
		}

		if err := r.checkOneTable(ids); err != nil {
			return err
		}

		t, err := r.target(ids[0].Partition.Topic)
		if err != nil {
			return err
		}

		r.Log.Info("finishing a replay that may have been published", zap.String("unit", unit), zap.Int("letters", len(ids)))

		if err := t.finish(ctx, unit, ids); err != nil {
			return fmt.Errorf("table %s: %w", t.name, err)
		}

		for _, id := range ids {
			r.counted[id] = true
		}
	}

	return nil
}

// checkOneTable fails if the letters of one claim, which had one table when it was made, now go to several.
func (r *replayer) checkOneTable(ids []deadletter.ID) error {
	first := ids[0].Partition.Topic
	table := r.destination.ID(first)

	for _, id := range ids {
		if other := id.Partition.Topic; other != first && r.destination.ID(other) != table {
			return fmt.Errorf("an interrupted replay was sending letters of %s and %s to one table, and they now go to two; "+
				"finish it with the earlier configuration", first, other)
		}
	}

	return nil
}

var (
	errNotRead   = errors.New("the pipeline no longer reads this topic, so its table is unknown")
	errNoVersion = errors.New("the letter has no sinkd.version, so it could overwrite a later change; rewind the pipeline's group to deliver it")
)

// findDue returns the letters that need a row.
func (r *replayer) findDue(ctx context.Context) (map[deadletter.ID]bool, error) {
	due := map[deadletter.ID]bool{}
	err := deadletter.ReadOnce(ctx, r.kafka, r.Config.DeadLetter.Topic, r.Config.Name, r.Filter, func(letter *deadletter.Stored) (err error) {
		id := letter.ID()
		if r.journal.Discarded(id) != nil {
			r.Discarded++
			return nil
		}

		if !r.router.Matches(id.Partition.Topic) {
			if !r.journal.Taken(id) {
				r.fail(id, errNotRead)
			}

			return nil
		}

		switch {
		case r.counted[id]:
		case r.journal.Taken(id):
			r.AlreadyDelivered++
		default:
			due[id] = true
		}

		_, err = r.target(id.Partition.Topic)

		return err
	})

	// The offsets come before the rows: what the pipeline has passed, it has published.
	if err == nil {
		err = r.dropWaiting(ctx, due)
	}

	for _, t := range r.targets {
		if err == nil {
			err = t.dropPresent(ctx, due)
		}
	}

	return due, err
}
