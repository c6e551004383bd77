// Package verify compares topics with their destinations, by value.
//
// Records are decoded as delivery would decode them now. Each record and each row of the table becomes
// an item, with one digest for each column. A table is then compared in two steps:
//
//  1. Match: each row is given the position of the record that it stands for. It has that in its own
//     columns, or gets it by its key (mirror.go) or by its values (by_value.go).
//  2. Judge: both sides are walked in order of position, and each record gets a verdict (judge.go).
//
// Every step sorts, on disk once the items outgrow memory.
package verify

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/sinkd/sinkd/internal/command/verify/spill"
	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/internal/decode"
	"github.com/sinkd/sinkd/internal/deliver"
	"github.com/sinkd/sinkd/internal/destination"
	"github.com/sinkd/sinkd/internal/destination/readback"
	"github.com/sinkd/sinkd/internal/kafka/consumer"
	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/pkg/sink"
)

// Options are all that verifying one pipeline needs.
type Options struct {
	Config      config.Pipeline
	Registry    *config.SchemaRegistry
	Kafka       *consumer.Cluster
	Destination destination.Destination
	Selection
	// Strict turns off the allowances for a partition's oldest rows.
	Strict bool
	// IgnorePositions matches by value although the table has position columns.
	IgnorePositions bool
	// Limit is the most differences that a report lists.
	Limit int
	// Memory is roughly what sorting may hold.
	Memory int
	// Progress is called often. Its total is zero if that is not known.
	Progress func(table, step string, done, total int64)
}

// Selection narrows what is compared. It never reaches beyond the group's committed offsets.
type Selection struct {
	// Topics and Partitions choose all if they are empty.
	Topics     []string
	Partitions []int32
	// The offsets [FromOffset, ToOffset) are chosen in each partition.
	FromOffset, ToOffset int64
	// A partition starts at its first record from Since on, and ends before its first from Until on. Either may be zero.
	Since, Until time.Time
}

// Pipeline passes each table's report to done. A table that cannot be compared does not stop the others.
func Pipeline(ctx context.Context, o Options, done func(*Report) error) error {
	router, err := o.Config.Router()
	if err != nil {
		return err
	}

	partitions, unreadable, err := o.Kafka.Partitions(ctx, o.Config.Topics, router.Matches)
	if err != nil {
		return err
	}

	var failures []error
	for _, topic := range slices.Sorted(maps.Keys(unreadable)) {
		failures = append(failures, unreadable[topic])
	}

	codecs, err := newCodecs(o.Config, o.Registry)
	if err != nil {
		return err
	}

	for _, topics := range destination.Tables(o.Destination, records.Topics(partitions)) {
		own := slices.DeleteFunc(slices.Clone(partitions), func(p records.Partition) bool { return !slices.Contains(topics, p.Topic) })
		if !slices.ContainsFunc(own, o.selects) || ctx.Err() != nil {
			continue
		}

		// The records tell which other tables there must be.
		for routes := []string{decode.DefaultRoute}; len(routes) > 0 && ctx.Err() == nil; routes = routes[1:] {
			c := newComparison(o, own, routes[0])

			if err := c.run(ctx, codecs); err != nil {
				failures = append(failures, fmt.Errorf("table %s: %w", c.report.Table, err))
			} else if err := done(&c.report); err != nil {
				return err
			}

			if c.route == decode.DefaultRoute {
				routes = append(routes, slices.Sorted(maps.Keys(c.otherRoutes))...)
			}
		}
	}

	if len(failures) == 0 {
		return ctx.Err()
	}

	return errors.Join(failures...)
}

func newComparison(o Options, partitions []records.Partition, route string) *comparison {
	name := route
	if route == decode.DefaultRoute {
		name = o.Destination.Name(partitions[0].Topic)
	} else {
		o.Config = o.Config.Along(o.Config.Routes[o.Config.RouteOf(route)])
	}

	return &comparison{
		Options: o, Log: deliver.NewLog(zap.NewNop()), partitions: partitions, ignored: map[string]bool{}, route: route, otherRoutes: map[string]bool{},
		report: Report{Pipeline: o.Config.Name, Table: name, Equal: true, Ranges: []Range{}, Differences: []Difference{}, Notes: []string{}},
	}
}

func (s Selection) selects(p records.Partition) bool {
	topic := len(s.Topics) == 0 || slices.Contains(s.Topics, p.Topic)
	partition := len(s.Partitions) == 0 || slices.Contains(s.Partitions, p.Index)

	return topic && partition
}

// comparison compares one table with its topics.
type comparison struct {
	Options
	*deliver.Log
	// partitions are all that go to the table, in order, and ranges the part of each that is compared.
	partitions []records.Partition
	ranges     []readback.Range
	committed  []int64
	// started is set if the group has a commit for any of the partitions.
	started bool
	// route leads to the table, and otherRoutes to those that the records have rows in besides.
	route       string
	otherRoutes map[string]bool

	table  *readback.Reader
	layout *decode.Layout
	// layouts has only that one.
	layouts decode.Layouts
	report  Report
	queues  []*sortedQueue
	// changes is nil unless the records are change data.
	changes *changeColumns
	// needsTable is set once a record has shown that a table which does not exist should.
	needsTable bool
	// positionsShadowed is set if a record's own field fills a position column.
	positionsShadowed bool
	// ignored holds some of the fields that have no column.
	ignored map[string]bool
}

func (c *comparison) run(ctx context.Context, codecs codecs) (err error) {
	defer func() {
		for _, queue := range c.queues {
			failure := queue.sorter.Close()
			if err == nil {
				err = failure
			}
		}
	}()

	// The committed offsets are read first. Every record below them is then in the table, and has its columns, when that is read.
	if err := c.chooseRanges(ctx); err != nil {
		return err
	}

	if err := c.open(ctx, codecs); err != nil {
		return err
	}

	match := c.match
	if c.changes != nil && c.changes.mirror {
		match = c.matchMirror
	}

	both, err := match(ctx)
	if err != nil {
		return err
	}

	if err := c.judge(ctx, both); err != nil {
		return err
	}

	c.addNotes()

	return nil
}

// describe sets the layout that a codec gives the table.
func (c *comparison) describe(ctx context.Context, codec *decode.Codec) (sink.Table, error) {
	topics := records.Topics(c.partitions)

	tables := deliver.NewTables(c.Destination, topics[0], codec, deliver.Policy{}, c)
	tables.ReadFrom(c.Kafka, topics)

	session, err := tables.Open(ctx, c.route)
	if err != nil {
		return nil, err
	}

	if err := session.Refresh(ctx); err != nil {
		return nil, err
	}

	c.layout, c.layouts = session.Layout(), tables.Layouts()

	return session.Table, nil
}

func (c *comparison) open(ctx context.Context, codecs codecs) error {
	table, err := c.describe(ctx, codecs.configured)

	// The overflow column comes with the first record after the setting, so all that is stored was decoded without it.
	if err == nil && c.lacksOverflowColumn() {
		c.report.note("the table has no overflow column yet, so records were decoded as if schema.overflow were not set")
		table, err = c.describe(ctx, codecs.withoutOverflow)
	}

	if err != nil {
		return err
	}

	if lacking := c.layout.Target().LackingColumns(); c.layout.Exists && len(lacking) > 0 {
		c.report.note("these columns come with the table's next record, and were not compared: %s", strings.Join(lacking, ", "))
	}

	if c.table, err = readback.Open(ctx, table, c.layout.Description, records.Topics(c.partitions)); err != nil {
		return err
	}

	if c.layout.Target().Overflows() {
		c.table.SetOverflow(c.Config.Schema.Overflow)
	}

	if c.table.Merging != "" {
		return fmt.Errorf("a %s table does not keep the rows that it is given, so they cannot be compared; "+
			"deliver to a MergeTree table, and feed this one through a view", c.table.Merging)
	}

	if c.layout.Events != nil {
		// A version depends on all that was delivered before it, rewinds included.
		c.table.Omit(c.layout.Events.VersionColumn())
		c.changes = findChangeColumns(c.table, c.layout.Events)
	}

	return nil
}

// match reads both sides, and gives each row the position of the record that it stands for.
func (c *comparison) match(ctx context.Context) (_ sides, err error) {
	both := c.newSides(false)
	if err := c.readRecords(ctx, c.ranges, both.records.add); err != nil {
		return both, err
	}

	c.report.Method = ByPosition
	if !c.table.Positioned() && c.table.Exists || c.positionsShadowed || c.IgnorePositions {
		c.report.Method = ByValue
	}

	replacing := c.table.Replaces

	scope := readback.Scope{}
	if c.report.Method == ByPosition && !replacing {
		scope.Ranges = c.scope()
	}

	if err := c.readRows(ctx, scope, both.rows.add); err != nil {
		return both, err
	}

	if c.report.Method == ByValue {
		if err := c.readOutside(ctx, both.records); err != nil {
			return both, err
		}
	}

	if replacing {
		if both, err = c.findSuperseded(ctx, both); err != nil {
			return both, err
		}
	}

	if c.report.Method == ByValue {
		return c.pairByValue(ctx, both)
	}

	return both, nil
}

func (c *comparison) newQueue(keyed bool) *sortedQueue {
	// Each gets a sixteenth of the memory: up to eight are in use at once, and a buffer that grows leaves garbage.
	const shares = 16

	queue := &sortedQueue{sorter: spill.New(c.Memory / shares), keyed: keyed}
	c.queues = append(c.queues, queue)

	return queue
}

func (c *comparison) newSides(keyed bool) sides { return sides{c.newQueue(keyed), c.newQueue(keyed)} }

func (c *comparison) progress(step string, done, total int64) {
	if c.Progress != nil {
		c.Progress(c.report.Table, step, done, total)
	}
}

// FieldIgnored implements decode.Observer.
func (c *comparison) FieldIgnored(path, _ string) {
	const maxNamed, maxNameLength = 20, 256

	if len(c.ignored) < maxNamed {
		c.ignored[path[:min(len(path), maxNameLength)]] = true
	}
}

func (c *comparison) addNotes() {
	r := &c.report
	if !c.table.Exists {
		r.note("the table does not exist")
	}

	if r.Method == ByValue {
		r.note("rows were matched by their values alone: of equal records it is not known which is at fault, " +
			"and an altered row may show as a missing record and a row with no record")
	}

	if r.RowsWithoutRecord > 0 {
		r.note("%d rows match no record that Kafka holds; compaction, retention and other writers leave such rows", r.RowsWithoutRecord)
	}

	if r.BeforeFirstRow > 0 {
		r.note("%d records come before the first row of their partition, which a TTL or start_from explains; "+
			"--strict counts them as missing", r.BeforeFirstRow)
	}

	if len(c.ignored) > 0 {
		r.note("these fields are stored in no column: %s", strings.Join(slices.Sorted(maps.Keys(c.ignored)), ", "))
	}

	if len(c.table.Uncompared) > 0 {
		r.note("these columns have types that cannot be compared: %s", strings.Join(c.table.Uncompared, ", "))
	}
}
