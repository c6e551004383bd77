package pipeline

import (
	"context"
	"maps"
	"slices"
	"strconv"

	"github.com/cespare/xxhash/v2"

	"github.com/sinkd/sinkd/internal/decode"
	"github.com/sinkd/sinkd/internal/deliver"
	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/pkg/sink"
)

// prepareTables describes every table that the lane may have written to.
func (f *filler) prepareTables(ctx context.Context) error {
	routes := []string{decode.DefaultRoute}

	if router := f.pipeline.Router; router != nil {
		others, err := router.Routes(ctx, f.topic)
		if err != nil {
			return &stageError{"describe", err}
		}

		routes = slices.Concat(routes, others, slices.Collect(maps.Keys(f.sessions)))
		slices.Sort(routes)
	}

	for _, route := range slices.Compact(routes) {
		if err := f.prepareTable(ctx, route); err != nil {
			return err
		}
	}

	return nil
}

// prepareTable opens a route's table if need be, and describes it. No unit may be open.
func (f *filler) prepareTable(ctx context.Context, route string) error {
	session := f.sessions[route]
	if session == nil {
		table, err := f.openTable(route)
		if err != nil {
			return &stageError{"describe", err}
		}

		session = deliver.NewSession(table, f.pipeline.Codec, deliver.PolicyOf(f.pipeline.Config), f.lane)
		f.sessions[route] = session
	}

	session.ReadFrom(f.member, append(records.Topics(f.partitions), f.topic))

	return session.Prepare(ctx)
}

func (l *lane) openTable(route string) (sink.Table, error) {
	if route == decode.DefaultRoute {
		return l.pipeline.Destination.Open(l.topic)
	}

	return l.pipeline.Router.Open(l.topic, route)
}

// defaultTable is the one that change data goes to, as that is never routed.
func (l *lane) defaultTable() *deliver.Session { return l.sessions[decode.DefaultRoute] }

func (l *lane) allTables() (sessions []*deliver.Session) {
	for _, route := range slices.Sorted(maps.Keys(l.sessions)) {
		sessions = append(sessions, l.sessions[route])
	}

	return sessions
}

// layouts returns the tables as they were last described.
func (l *lane) layouts() decode.Layouts {
	layouts := decode.Layouts{Default: l.defaultTable().Layout()}

	if router := l.pipeline.Router; router != nil {
		layouts.Route, layouts.Routed = router.Route, map[string]*decode.Layout{}
		for route, session := range l.sessions {
			layouts.Routed[route] = session.Layout()
		}
	}

	return layouts
}

// adapt does to a table what a result needs before decoding can go on. No unit may be open.
func (f *filler) adapt(ctx context.Context, result *decode.Result) error {
	if result.NeedsLayout {
		return f.prepareTable(ctx, result.Route)
	}

	i := slices.IndexFunc(result.Parts, func(part decode.Part) bool { return part.Route == result.Route })

	return f.sessions[result.Route].Alter(ctx, result.Parts[i].Layout, result.Changes)
}

// rules is a hash of all that decides which table a record's rows go to. It is stored in intents.
func (l *lane) rules() string {
	text := l.defaultTable().Layout().Columns.Identity()
	if router := l.pipeline.Router; router != nil {
		text += "\n" + router.Rules()
	}

	return strconv.FormatUint(xxhash.Sum64String(text), 36)
}
