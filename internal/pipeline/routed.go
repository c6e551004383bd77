package pipeline

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sinkd/sinkd/internal/decode"
	"github.com/sinkd/sinkd/internal/deliver"
	"github.com/sinkd/sinkd/pkg/ddl"
	"github.com/sinkd/sinkd/pkg/metrics"
	"github.com/sinkd/sinkd/pkg/sink"
)

// RoutedStatus is a table that routes have led to. Its partitions, lag and dead letters are those of the sink's own table.
type RoutedStatus struct {
	Name      string    `json:"name"`
	Rows      int64     `json:"rows"`
	LastWrite time.Time `json:"last_write"`
}

// AddRouted returns a new list, in the order of names, that counts some more rows of a table.
func AddRouted(tables []RoutedStatus, added RoutedStatus) []RoutedStatus {
	tables = slices.Clone(tables)

	i, found := slices.BinarySearchFunc(tables, added.Name, func(t RoutedStatus, name string) int { return strings.Compare(t.Name, name) })
	if !found {
		return slices.Insert(tables, i, added)
	}

	tables[i].Rows += added.Rows

	if added.LastWrite.After(tables[i].LastWrite) {
		tables[i].LastWrite = added.LastWrite
	}

	return tables
}

// metricsOf returns the series of a route's table. Those start with its first row, so names that only refused records give have none.
func (l *lane) metricsOf(route string) metrics.Table {
	if route == decode.DefaultRoute {
		return l.metrics
	}

	name := l.tables.RoutedName(route)

	l.mu.Lock()
	defer l.mu.Unlock()

	series, started := l.progress.routedMetrics[name]
	if !started {
		series = l.pipeline.Metrics.Table(name)
		l.progress.routedMetrics[name] = series
	}

	return series
}

// noteRows counts those of a published unit, each under its table.
func (l *lane) noteRows(u *kafkaUnit) {
	for _, part := range u.FilledParts() {
		route, rows := part.Session.Route, int64(part.Rows-part.Refused)
		l.metricsOf(route).Rows(rows)

		l.mu.Lock()

		if route == decode.DefaultRoute {
			l.progress.Rows += rows
		} else {
			l.progress.Routed = AddRouted(l.progress.Routed, RoutedStatus{l.tables.RoutedName(route), rows, time.Now()})
		}

		l.mu.Unlock()
	}
}

// routedObserver is a lane as the deliver.Observer of a table that a route leads to.
type routedObserver struct {
	*lane
	route string
}

func (l *lane) observerOf(route string) deliver.Observer { return routedObserver{l, route} }

func (o routedObserver) TableChanged(before sink.Description, changes []ddl.Change) {
	o.noteChanges(o.route, before, changes)
}

// Step names the table in a failure, which would otherwise seem to be that of the lane's own.
func (o routedObserver) Step(stage string, do func() error) error {
	if err := o.lane.Step(stage, do); err != nil {
		return fmt.Errorf("its route to %s: %w", o.route, err)
	}

	return nil
}
