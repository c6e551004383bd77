package sim

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/internal/decode"
	"github.com/sinkd/sinkd/pkg/sink"
)

// routeOf spreads records over the default table and w.routes others.
func (w *world) routeOf(id int) string {
	if n := id % (w.routes + 1); n > 0 {
		return fmt.Sprint("r", n)
	}

	return decode.DefaultRoute
}

func (w *world) routedTable(topic, route string) *modelTable {
	return w.tables[w.tableName(topic)+route]
}

// tablesOf returns all that a topic's records go to.
func (w *world) tablesOf(topic string) (tables []*modelTable) {
	for id := range w.routes + 1 {
		tables = append(tables, w.routedTable(topic, w.routeOf(id)))
	}

	return tables
}

func (w *world) createTables(topic string) {
	for id := range w.routes + 1 {
		name := w.tableName(topic) + w.routeOf(id)
		w.tables[name] = newTable(name)
	}
}

// configuredRoutes do what routeOf does. Other rules only spell them otherwise.
func (w *world) configuredRoutes() []config.Route {
	if w.routes == 0 {
		return nil
	}

	return []config.Route{{
		Where: fmt.Sprintf("id %% %d > 0 -- %s", w.routes+1, w.rules), TableFrom: fmt.Sprintf("concat('r', id %% %d)", w.routes+1),
	}}
}

// Routes lists only the tables that exist, so that lanes must find the others in the records.
func (p *process) Routes(_ context.Context, topic string) (routes []string, _ error) {
	p.locked(func() {
		for id, table := range p.tablesOf(topic) {
			if id > 0 && len(table.columns.Fields()) > 0 {
				routes = append(routes, p.routeOf(id))
			}
		}
	})

	return routes, nil
}

func (p *process) OpenRoute(topic, route string) (sink.Table, error) {
	return &tableClient{p, p.routedTable(topic, route)}, nil
}

func (p *process) RoutedName(_, name string) string { return name }

func (p *process) OwnName(string) string { return "" }
func (p *process) Stages() bool          { return p.destination == staged }

// noteParts counts the intents of units that have several parts.
func (w *world) noteParts(id string) {
	group := w.ledger()
	if _, open := group.Judge(id); len(open) > 0 && group[open[0]].Open.Parts > 1 {
		w.note("unit of several parts published again")
	}
}

func TestAUnitOfSeveralPartsIsFinishedAfterACrashBetweenThem(t *testing.T) {
	for destination, step := range map[destination]string{positioned: "insert", tokenOnly: "insert", staged: "move manifest"} {
		scenario(t, setup{destination: destination, instances: 1, topicCount: 1, width: 2, routes: 2}, func(w *world) {
			w.send(good, good, good)
			w.await("all tables", func() bool { return w.lagging() == nil })

			w.suffer(func() { w.send(good, good, good) }, plannedFault{step: step, fault: crashAfter})
			w.await("the other parts", func() bool { return w.lagging() == nil && w.events["unit of several parts published again"] > 0 })
		})
	}
}

func TestAUnitIsNotRebuiltUnderOtherRules(t *testing.T) {
	scenario(t, setup{destination: positioned, instances: 1, topicCount: 1, width: 1, routes: 1}, func(w *world) {
		w.send(good, good)
		w.await("both tables", func() bool { return w.lagging() == nil })

		w.locked(func() { w.rules = "others" })
		w.suffer(func() { w.send(good, good) }, plannedFault{step: "insert", fault: crashAfter})
		w.await("the block", func() bool { return strings.Contains(w.stalls(), "run the earlier configuration") })

		w.locked(func() {
			if w.lagging() == nil {
				w.fail("the unit was finished under other rules")
			}

			w.rules = ""
			w.processes[len(w.processes)-1].kill()
		})
	})
}

func TestAStagedUnitIsFinishedUnderOtherRules(t *testing.T) {
	scenario(t, setup{destination: staged, instances: 1, topicCount: 1, width: 1, routes: 1}, func(w *world) {
		w.send(good, good)
		w.await("both tables", func() bool { return w.lagging() == nil })

		w.locked(func() { w.rules = "others" })
		w.suffer(func() { w.send(good, good) }, plannedFault{step: "move file", fault: crashAfter})
	})
}
