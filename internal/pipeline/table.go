package pipeline

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/sinkd/sinkd/internal/cdc"
	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/pkg/ddl"
	"github.com/sinkd/sinkd/pkg/schema"
	"github.com/sinkd/sinkd/pkg/sink"
)

func (l *lane) describe(ctx context.Context) (table sink.Description, err error) {
	err = l.stage("describe", func() (err error) {
		if l.table == nil {
			if l.table, err = l.pipeline.Destination.Open(l.topic); err != nil {
				return err
			}
		}

		table, err = l.table.Describe(ctx)
		return err
	})

	return table, err
}

// readTable makes the lane's layout that of the table as it is now, and reports whether that is a change.
func (l *lane) readTable(ctx context.Context) (changed bool, err error) {
	table, err := l.describe(ctx)
	if err != nil {
		return false, err
	}

	cfg := &l.pipeline.Config

	// Among change data are topics, such as that of heartbeats, that never need their table.
	if err := l.mayCreate(); !table.Exists && err != nil && !l.hasChangeData() {
		return false, err
	}

	if table.Caveat != "" {
		if cfg.Delivery == config.DeliveryExactlyOnce {
			return false, &sink.BlockedError{Reason: "delivery", Err: errors.New(table.Caveat), Remedy: "delivery is exactly_once, so nothing is written until then"}
		}

		l.warnOnce("delivery to this table is not exactly once", zap.String("reason", table.Caveat))
	}

	// Read after the table, the lineage has all that another instance has applied to it.
	lineage, err := l.lineage(ctx, time.Now())
	if err != nil {
		return false, err
	}

	if l.layout != nil && l.layout.Matches(table) && lineage.Equal(l.layout.Lineage) {
		return false, nil
	}

	l.warnOfColumns(table, lineage)
	l.layout = l.pipeline.Codec.LayoutAfter(lineage, table, l.table, l)

	return true, nil
}

func (l *lane) mayCreate() error {
	if ch := l.pipeline.Config.ClickHouse; ch != nil && !ch.CreateTables {
		return &sink.BlockedError{
			Reason: "missing_table", Err: errors.New("it does not exist"), Remedy: "create it, or set clickhouse.create_tables to true",
		}
	}

	return nil
}

func (l *lane) warnOfColumns(table sink.Description, lineage cdc.Lineage) {
	columns := table.Columns.Fields()
	for _, column := range columns {
		if !column.Computed() && isUnsupported(column) {
			l.warnOnce("a column has a type that sinkd cannot write; a record that fills it will block its partition",
				zap.String("column", column.Name), zap.Stringer("type", column.Type))
		}
	}

	if l.layout == nil {
		return
	}

	for _, column := range l.layout.Columns.Fields() {
		if schema.Find(columns, column.Name) < 0 && !lineage.Explains(column.Name) {
			l.log.Warn("a column was dropped or renamed; records that still carry it have a new field", zap.String("column", column.Name))
		}
	}
}

func isUnsupported(field schema.Field) bool {
	return field.Type.Kind == schema.Unsupported || slices.ContainsFunc(field.Type.Fields, isUnsupported)
}

// alter changes the table, unless somebody else has, and reads it back. No unit may be open.
func (l *lane) alter(ctx context.Context, changes []ddl.Change) error {
	if changed, err := l.readTable(ctx); changed || err != nil {
		return err
	}

	before := l.layout.Description
	if err := l.mayCreate(); err != nil && !before.Exists {
		return err
	}

	if err := l.stage("alter", func() error { return l.table.Apply(ctx, before, changes) }); err != nil {
		return err
	}

	if before.Exists {
		for _, change := range changes {
			l.log.Info("table changed", zap.Stringer("change", change))
			l.noteChange(string(change.Kind), change.String())
		}
	} else {
		l.log.Info("table created", zap.Stringers("changes", changes))
		l.noteChange("create", fmt.Sprintf("create with %d columns", len(changes)))
	}

	changed, err := l.readTable(ctx)
	if err == nil && !changed {
		// A replica may lag behind its own ALTER, so this is retried like an outage.
		return &stageError{"alter", fmt.Errorf("it reads as it did before %s", strings.Join(l.table.Statements(before, changes), "; "))}
	}

	return err
}
