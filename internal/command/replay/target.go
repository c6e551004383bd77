package replay

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"go.uber.org/zap"

	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/internal/decode"
	"github.com/sinkd/sinkd/internal/kafka/deadletter"
	"github.com/sinkd/sinkd/pkg/ddl"
	"github.com/sinkd/sinkd/pkg/sink"
)

// target is one table, and the letters that wait for its next unit.
type target struct {
	*replayer
	name    string
	topics  []string
	table   sink.Table
	layout  *decode.Layout
	pending map[position]*deadletter.Stored
	warned  map[string]bool
}

func (r *replayer) target(topic string) (*target, error) {
	name := r.destination.Name(topic)
	t := r.targets[name]
	if t == nil {
		table, err := r.destination.Open(topic)
		if err != nil {
			return nil, err
		}

		t = &target{replayer: r, name: name, table: table, pending: map[position]*deadletter.Stored{}, warned: map[string]bool{}}
		r.targets[name] = t
	}

	if !slices.Contains(t.topics, topic) {
		t.topics = append(t.topics, topic)
	}

	return t, nil
}

// PlanBuilt implements decode.Observer.
func (*target) PlanBuilt() {}

// FieldIgnored implements decode.Observer.
func (t *target) FieldIgnored(path, why string) {
	t.warnOnce("a field is ignored", zap.String("field", path[:min(len(path), 256)]), zap.String("reason", why))
}

func (t *target) warnOnce(message string, subject zap.Field, details ...zap.Field) {
	const maxWarnings = 1000
	if key := message + subject.String; !t.warned[key] && len(t.warned) < maxWarnings {
		t.warned[key] = true
		t.Log.Warn(message, append(details, subject, zap.String("table", t.name))...)
	}
}

// describe makes the layout that of the table as it is now, and reports whether that is a change.
func (t *target) describe(ctx context.Context) (changed bool, err error) {
	table, err := t.table.Describe(ctx)
	switch {
	case err != nil:
		return false, err
	case !table.Exists && t.Config.ClickHouse != nil && !t.Config.ClickHouse.CreateTables:
		return false, errors.New("it does not exist; create it, or set clickhouse.create_tables to true")
	case table.Caveat != "" && t.Config.Delivery == config.DeliveryExactlyOnce:
		return false, fmt.Errorf("%s; delivery is exactly_once, so nothing is written until then", table.Caveat)
	case table.Caveat != "":
		t.warnOnce("delivery to this table is not exactly once", zap.String("reason", table.Caveat))
	}

	lineage, err := t.codec.Lineage(ctx, t.kafka, t.topics)
	if err != nil {
		return false, err
	}

	changed = t.layout == nil || !t.layout.Matches(table) || !lineage.Equal(t.layout.Lineage)
	if changed {
		t.layout = t.codec.LayoutAfter(lineage, table, t.table, t)
	}

	return changed, nil
}

// alter changes the table, unless somebody else has, and reads it back.
func (t *target) alter(ctx context.Context, changes []ddl.Change) error {
	if changed, err := t.describe(ctx); changed || err != nil {
		return err
	}

	if err := t.table.Apply(ctx, t.layout.Description, changes); err != nil {
		return err
	}

	t.Log.Info("table changed", zap.String("table", t.name), zap.Stringers("changes", changes))

	changed, err := t.describe(ctx)
	if err == nil && !changed {
		return fmt.Errorf("it reads as it did before %v: %w", changes, sink.ErrStale)
	}

	return err
}

// sweep discards what replays staged but never claimed. One that is still at work then loses its claim, and starts again.
func (t *target) sweep(ctx context.Context) error {
	staged, err := t.table.Staged(ctx)
	for _, id := range staged {
		state := t.journal.State(id.ID)
		if err == nil && state == "" {
			state, err = t.journal.note(ctx, id.ID, deadletter.Abandon, nil)
		}

		if err == nil && state != deadletter.Claim {
			err = t.table.Discard(ctx, id)
		}
	}

	return err
}
