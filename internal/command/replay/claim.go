package replay

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/sinkd/sinkd/internal/cdc"
	"github.com/sinkd/sinkd/internal/decode"
	"github.com/sinkd/sinkd/internal/deliver"
	"github.com/sinkd/sinkd/internal/kafka/deadletter"
	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/pkg/batch"
	"github.com/sinkd/sinkd/pkg/sink"
)

// claim is a unit of letters. It is its own deliver.Journal, and keeps its intent in the topic of replays.
type claim struct {
	deliver.Unit
	*target
	letters map[position]*deadletter.Stored
	// claimed is set if the journal has the claim already.
	claimed bool
	// indivisible is set if the rows may be stored already, and only the unit's token can tell.
	indivisible bool

	// Building sets these.

	ids    []deadletter.ID
	spans  []sink.Span
	failed []failure
	// spread has the letters whose rows are in more than one part.
	spread map[position]bool
	// adapted is set once a table has been opened or changed, after which all is built again.
	adapted bool
}

type failure struct {
	id     deadletter.ID
	reason error
}

var (
	errLostClaim  = errors.New("another replay is at work on the same letters; run one at a time")
	errNoRow      = errors.New("the record gives no row")
	errFiltered   = errors.New("the record is filtered out")
	errOtherRules = errors.New("an interrupted replay may have stored rows under another split, transform or routes; " +
		"finish it with that configuration")
)

// rules is a hash of the pipeline's shaping, or empty if it does none.
func (r *replayer) rules() string {
	if r.codec.Shaping == nil {
		return ""
	}

	return strconv.FormatUint(xxhash.Sum64String(r.codec.Shaping.Rules()), 36)
}

// newUnitID ends in the rules, so that the unit is never built again under others.
func (r *replayer) newUnitID() string { return strings.TrimSuffix(newID()+"-"+r.rules(), "-") }

func newID() string {
	var id [16]byte
	_, _ = rand.Read(id[:]) // it never fails

	return hex.EncodeToString(id[:])
}

func (t *target) newClaim(id string, letters map[position]*deadletter.Stored) *claim {
	return &claim{Unit: deliver.Unit{ID: id}, target: t, letters: letters}
}

// reset forgets all that was built.
func (c *claim) reset() {
	c.Close()
	c.ids, c.spans, c.failed, c.spread = nil, nil, nil, map[position]bool{}
}

func (c *claim) refuse(at position, reason error) {
	c.failed = append(c.failed, failure{c.letters[at].ID(), reason})
}

func (c *claim) deliver(ctx context.Context) error {
	defer c.reset()

	if err := c.build(ctx); err != nil {
		return err
	}

	if err := c.Stage(ctx, c.spans); err != nil {
		return err
	}

	switch {
	case c.indivisible && len(c.failed) > 0:
		c.keepClaimed()
		return nil
	case c.Rows() == 0 && !c.claimed:
		c.count()
		return nil
	default:
		return c.Publish(ctx, c)
	}
}

// republish builds a claimed unit again. Letters that failed before the claim are no part of it, whatever the table is like now.
func (c *claim) republish(ctx context.Context) (err error) {
	c.claimed, c.InDoubt = true, true

	claimed := setOf(c.journal.Unfinished()[c.ID])
	for at, letter := range c.letters {
		if claimed[letter.ID()] {
			continue
		}

		delete(c.letters, at)

		if len(claimed) > 0 {
			c.fail(letter.ID(), errors.New("the table changed during the replay; run it again"))
		}
	}

	for range maxTries {
		if err = c.deliver(ctx); !isStale(err) {
			break
		}
	}

	return err
}

// build decodes the letters, changing the table as they need, until it has decoded all for one layout.
func (c *claim) build(ctx context.Context) error {
	if err := c.tables.Prepare(ctx); err != nil {
		return err
	}

	for {
		c.reset()
		c.adapted = false

		for _, segment := range c.segments() {
			if err := c.tables.Decode(ctx, segment, func(result *decode.Result) error { return c.add(ctx, result) }); err != nil {
				return err
			}
		}

		if !c.adapted {
			return nil
		}
	}
}

// segments returns the letters' records, in order.
func (c *claim) segments() (segments []records.Segment) {
	byPartition := map[records.Partition][]records.Record{}
	for _, letter := range slices.SortedFunc(maps.Values(c.letters), inOrder) {
		byPartition[letter.Partition] = append(byPartition[letter.Partition], letter.Record)
	}

	for _, p := range slices.SortedFunc(maps.Keys(byPartition), records.Partition.Compare) {
		segments = append(segments, records.NewSegment(p, byPartition[p]...))
	}

	return segments
}

func (c *claim) add(ctx context.Context, result *decode.Result) error {
	if result.NeedsAdapting() {
		c.reset()
		c.adapted = true

		return nil
	}

	p := result.Partition
	for _, bad := range result.Bad {
		c.refuse(position{p, bad.Record.Offset}, bad.Err)
	}

	if bad := result.Blocker; bad != nil {
		c.refuse(position{p, bad.Record.Offset}, bad.Err)
	}

	for _, offset := range result.Skipped {
		c.refuse(position{p, offset}, errNoRow)
	}

	for _, offset := range result.Filtered {
		c.refuse(position{p, offset}, errFiltered)
	}

	for _, record := range result.Multiples {
		c.spread[position{p, record.Offset}] = record.Tables > 1
	}

	var stored []int64

	for _, part := range result.Parts {
		if err := c.addPart(ctx, p, part); err != nil {
			return err
		}

		stored = append(stored, part.Rows.Offsets...)
	}

	slices.Sort(stored)

	for _, offset := range slices.Compact(stored) {
		c.ids = append(c.ids, c.letters[position{p, offset}].ID())
		c.extendSpans(p, offset)
	}

	return nil
}

func (c *claim) addPart(ctx context.Context, p records.Partition, part decode.Part) error {
	rows := part.Rows
	if rows.Len() == 0 {
		return nil
	}

	if rows.Changes != nil {
		for row, offset := range rows.Offsets {
			cdc.SetVersion(rows, row, c.versionOf(c.letters[position{p, offset}]))
		}
	}

	return c.PartFor(c.tables.Session(part.Route), part.Layout, rows).Append(ctx, batch.Rows{Batch: rows, To: rows.Len()})
}

func (c *claim) extendSpans(p records.Partition, offset int64) {
	if len(c.spans) > 0 {
		if last := &c.spans[len(c.spans)-1]; last.Topic == p.Topic && last.Partition == p.Index && last.To == offset {
			last.To++
			return
		}
	}

	c.spans = append(c.spans, sink.Span{Topic: p.Topic, Partition: p.Index, From: offset, To: offset + 1})
}

// Intend implements deliver.Journal. Of two claims on a letter, the first in the journal wins.
func (c *claim) Intend(ctx context.Context) error {
	if c.claimed {
		return nil
	}

	err := c.journal.write(ctx, c.journal.ClaimEntry(c.ID, c.ids, len(c.FilledParts())))
	if err != nil || c.journal.State(c.ID) != deadletter.Abandon {
		return err
	}

	err = errLostClaim
	for _, part := range c.Parts {
		err = errors.Join(err, part.Session.Table.Discard(ctx, part.ID))
	}

	return err
}

// Fence implements deliver.Journal. A process that was frozen must not write what another has long finished.
func (c *claim) Fence(ctx context.Context) error {
	if err := c.journal.Refresh(ctx, c.kafka, 0); err != nil || c.journal.State(c.ID) == deadletter.Claim {
		return err
	}

	return deliver.ErrFinished
}

// SetAside implements deliver.Journal. The rows stay dead letters.
func (c *claim) SetAside(_ context.Context, refused *sink.RefusedError) error {
	seen := map[position]bool{}

	for _, row := range refused.Rows {
		at := position{records.Partition{Topic: row.Topic, Index: row.Partition}, row.Offset}
		if c.spread[at] {
			return fmt.Errorf("%s offset %d has rows in several tables, and one refuses its share: %s; "+
				"change that table to take it, and replay again",
				at.partition, at.offset, row.Reason)
		}

		if !seen[at] {
			seen[at] = true
			c.refuse(at, errors.New(row.Reason))
		}
	}

	return nil
}

// Finish implements deliver.Journal. It frees the letters that failed, for a later replay.
func (c *claim) Finish(ctx context.Context) error {
	var freed []deadletter.ID
	for _, f := range c.failed {
		freed = append(freed, f.id)
	}

	if _, err := c.journal.note(ctx, c.ID, deadletter.Done, freed); err != nil {
		return err
	}

	c.count()

	return nil
}

func (c *claim) count() {
	c.Replayed += int64(len(c.letters) - len(c.failed))

	for _, f := range c.failed {
		c.fail(f.id, f.reason)
	}
}

// keepClaimed fails all of the letters and leaves the claim open. Freeing those that are
// refused would send them again under another token, and sending the rest would use this one up.
func (c *claim) keepClaimed() {
	first := c.failed[0]
	reason := fmt.Errorf("an interrupted replay may have stored it, "+
		"and can be finished only with a table and a configuration that take %s offset %d: %w",
		first.id.Partition, first.id.Offset, first.reason)

	for _, letter := range slices.SortedFunc(maps.Values(c.letters), inOrder) {
		c.fail(letter.ID(), reason)
	}
}
