// Package deliver is the one way in which rows reach a table. A Session describes and alters the
// table, and a Unit is staged and published under a Journal.
//
// Its users differ only in where rows come from and where intents are kept: a pipeline keeps them in
// Kafka's commit metadata, a replay in a topic, and a backfill in a table.
package deliver

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/sinkd/sinkd/internal/cdc"
	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/internal/decode"
	"github.com/sinkd/sinkd/pkg/ddl"
	"github.com/sinkd/sinkd/pkg/schema"
	"github.com/sinkd/sinkd/pkg/sink"
)

// Session is one table as one writer sees it. It is safe for concurrent use.
type Session struct {
	Table sink.Table
	// Route is the one that leads to the table.
	Route string

	codec    *decode.Codec
	policy   Policy
	observer Observer

	source atomic.Pointer[cdc.Source]
	// changing is held while the layout is replaced, or the table altered.
	changing sync.Mutex
	layout   atomic.Pointer[decode.Layout]
}

// Policy says which tables a session refuses. The zero value refuses none.
type Policy struct {
	MustExist   bool
	ExactlyOnce bool
}

// PolicyOf returns a pipeline's policy.
func PolicyOf(cfg config.Pipeline) Policy {
	return Policy{MustExist: !cfg.CreatesTables(), ExactlyOnce: cfg.Delivery == config.DeliveryExactlyOnce}
}

var errMissingTable = &sink.BlockedError{
	Reason: "missing_table", Err: errors.New("it does not exist"), Remedy: "create it, or set clickhouse.create_tables to true",
}

// ErrNoEffect says that a table is as it was after it has been altered. A replica may only be lagging behind its own ALTER.
var ErrNoEffect = errors.New("it reads as it did before")

// NewSession contacts nothing.
func NewSession(table sink.Table, codec *decode.Codec, policy Policy, observer Observer) *Session {
	s := &Session{Table: table, codec: codec, policy: policy, observer: observer}
	s.source.Store(new(cdc.Source))

	return s
}

// ReadFrom names the topics that go to the table. For change data, that is how the source's ALTERs are found.
func (s *Session) ReadFrom(kafka cdc.Kafka, topics []string) {
	s.source.Store(new(s.codec.History.Source(kafka, topics)))
}

// Source returns where the table's changes come from.
func (s *Session) Source() *cdc.Source { return s.source.Load() }

// Layout decodes for the table as it was last described. It is nil until then, and stays the same while the table does.
func (s *Session) Layout() *decode.Layout { return s.layout.Load() }

// Refresh describes the table again, and changes nothing.
func (s *Session) Refresh(ctx context.Context) error {
	s.changing.Lock()
	defer s.changing.Unlock()

	return s.refresh(ctx)
}

// Prepare describes the table again, and brings it up to its source's renames and drops. No unit may be open.
func (s *Session) Prepare(ctx context.Context) error {
	s.changing.Lock()
	defer s.changing.Unlock()

	if err := s.refresh(ctx); err != nil {
		return err
	}

	return s.followSource(ctx)
}

// Alter makes changes that were worked out from a layout, unless the table has changed since.
// Either way the session then has another layout, for which the caller decodes again.
func (s *Session) Alter(ctx context.Context, from *decode.Layout, changes []ddl.Change) error {
	s.changing.Lock()
	defer s.changing.Unlock()

	if err := s.alter(ctx, from, changes); err != nil {
		return err
	}

	return s.followSource(ctx)
}

// Confirm returns sink.ErrStale unless a layout is still that of the table.
func (s *Session) Confirm(ctx context.Context, layout *decode.Layout) error {
	described, err := s.describe(ctx)
	if err == nil && !layout.Matches(described) {
		return sink.ErrStale
	}

	return err
}

func (s *Session) describe(ctx context.Context) (described sink.Description, err error) {
	err = s.observer.Step("describe", func() (err error) {
		described, err = s.Table.Describe(ctx)
		return err
	})

	return described, err
}

func (s *Session) refresh(ctx context.Context) error {
	described, err := s.describe(ctx)
	if err != nil {
		return err
	}

	if err := s.admit(described); err != nil {
		return err
	}

	// Read after the table, the lineage has all that another instance has applied to it.
	lineage, err := s.Source().Lineage(ctx, time.Now())
	if err != nil {
		return err
	}

	if last := s.Layout(); last != nil && last.Matches(described) && lineage.Equal(last.Lineage) {
		return nil
	}

	s.warnOfColumns(described, lineage)
	s.layout.Store(s.codec.LayoutAfter(lineage, described, s.Table, s.observer))

	return nil
}

// admit applies the policy.
func (s *Session) admit(described sink.Description) error {
	// Among change data are topics, such as that of heartbeats, that never need their table. Routes may take every row.
	if s.policy.MustExist && !described.Exists && !s.codec.HasChangeData() && !s.codec.Shaping.HasRoutes() {
		return errMissingTable
	}

	if described.Caveat == "" {
		return nil
	}

	if s.policy.ExactlyOnce {
		return &sink.BlockedError{
			Reason: "delivery", Err: errors.New(described.Caveat), Remedy: "delivery is exactly_once, so nothing is written until then",
		}
	}

	s.observer.WarnOnce("delivery to this table is not exactly once", zap.String("reason", described.Caveat))

	return nil
}

func (s *Session) warnOfColumns(described sink.Description, lineage cdc.Lineage) {
	if lineage.Undecoded != nil {
		s.observer.WarnOnce("a schema change cannot be decoded, and is passed over like any later such; a column that it renames is taken for a new one",
			zap.String("first", lineage.Undecoded.Error()))
	}

	columns := described.Columns.Fields()
	for _, column := range columns {
		if !column.Computed() && isUnsupported(column) {
			s.observer.WarnOnce("a column has a type that sinkd cannot write; a record that fills it is refused",
				zap.String("column", column.Name), zap.Stringer("type", column.Type))
		}
	}

	last := s.Layout()
	if last == nil {
		return
	}

	for _, column := range last.Columns.Fields() {
		if schema.Find(columns, column.Name) < 0 && !lineage.Explains(column.Name) {
			s.observer.WarnOnce("a column was dropped or renamed; records that still carry it have a new field", zap.String("column", column.Name))
		}
	}
}

func isUnsupported(field schema.Field) bool {
	return field.Type.Kind == schema.Unsupported || slices.ContainsFunc(field.Type.Fields, isUnsupported)
}

func (s *Session) alter(ctx context.Context, from *decode.Layout, changes []ddl.Change) error {
	if err := s.refresh(ctx); err != nil || s.Layout() != from {
		return err
	}

	if s.policy.MustExist && !from.Exists {
		return errMissingTable
	}

	if err := s.observer.Step("alter", func() error { return s.Table.Apply(ctx, from.Description, changes) }); err != nil {
		return err
	}

	s.observer.TableChanged(from.Description, changes)

	if err := s.refresh(ctx); err != nil || s.Layout() != from {
		return err
	}

	return fmt.Errorf("%w %s", ErrNoEffect, strings.Join(s.Table.Statements(from.Description, changes), "; "))
}

// followSource makes the source's renames and drops one at a time, as each depends on the names that the last has left.
func (s *Session) followSource(ctx context.Context) error {
	for layout := s.Layout(); layout.Events != nil; layout = s.Layout() {
		changes := layout.Events.Pending()
		if changes == nil {
			for _, warning := range layout.Events.Warnings() {
				s.observer.WarnOnce("the table does not simply equal its source", zap.String("reason", warning))
			}

			break
		}

		if err := s.alter(ctx, layout, changes); err != nil {
			return err
		}
	}

	return nil
}
