package deliver

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"

	"github.com/cespare/xxhash/v2"

	"github.com/sinkd/sinkd/internal/cdc"
	"github.com/sinkd/sinkd/internal/decode"
	"github.com/sinkd/sinkd/internal/destination/feature"
	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/pkg/sink"
)

// Destination has a table for each topic. If the pipeline has routes, it must be a feature.Router too.
type Destination interface {
	// Open contacts nothing.
	Open(topic string) (sink.Table, error)
}

// Tables are the sessions of all the tables that a topic's records go to, by route. They are opened as records need them.
// It is not safe for concurrent use.
type Tables struct {
	// Wrap, if not nil, stands something else in for each table that is opened.
	Wrap func(ctx context.Context, route string, table sink.Table) (sink.Table, error)
	// RoutedObserver, if not nil, gives the observer of each table but the sink's own.
	RoutedObserver func(route string) Observer

	destination Destination
	// router is nil unless the pipeline has routes.
	router   feature.Router
	topic    string
	codec    *decode.Codec
	policy   Policy
	observer Observer

	kafka    cdc.Kafka
	topics   []string
	sessions map[string]*Session
	// admitted is decode.Layouts.Admitted.
	admitted map[string]bool
}

// maxUncreated bounds the sessions for names that only refused records have given.
const maxUncreated = 1000

// NewTables contacts nothing.
func NewTables(d Destination, topic string, codec *decode.Codec, policy Policy, observer Observer) *Tables {
	t := &Tables{destination: d, topic: topic, codec: codec, policy: policy, observer: observer, sessions: map[string]*Session{}}
	if codec.Shaping.HasRoutes() {
		t.router, _ = d.(feature.Router)
	}

	return t
}

// ReadFrom is Session.ReadFrom, and takes effect when the tables are next described.
func (t *Tables) ReadFrom(kafka cdc.Kafka, topics []string) { t.kafka, t.topics = kafka, topics }

// Session returns nil for a route that is not open.
func (t *Tables) Session(route string) *Session { return t.sessions[route] }

// Routes returns those that are open, in order.
func (t *Tables) Routes() []string { return slices.Sorted(maps.Keys(t.sessions)) }

// Sessions returns those that are open, in the order of their routes.
func (t *Tables) Sessions() (sessions []*Session) {
	for _, route := range t.Routes() {
		sessions = append(sessions, t.sessions[route])
	}

	return sessions
}

// Open returns a route's session, which has no layout if it is new. It contacts nothing unless Wrap does.
func (t *Tables) Open(ctx context.Context, route string) (*Session, error) {
	if t.sessions[route] == nil {
		table, err := t.OpenTable(route)
		if err == nil && t.Wrap != nil {
			table, err = t.Wrap(ctx, route, table)
		}

		if err != nil {
			return nil, err
		}

		observer := t.observer
		if route != decode.DefaultRoute && t.RoutedObserver != nil {
			observer = t.RoutedObserver(route)
		}

		t.sessions[route] = NewSession(table, t.codec.For(route), t.policy, observer)
		t.sessions[route].Route = route
	}

	if t.kafka != nil {
		t.sessions[route].ReadFrom(t.kafka, t.topics)
	}

	return t.sessions[route], nil
}

// OpenTable returns a route's table with no session, contacting nothing.
func (t *Tables) OpenTable(route string) (sink.Table, error) {
	if route == decode.DefaultRoute {
		return t.destination.Open(t.topic)
	}

	return t.router.OpenRoute(t.topic, route)
}

// RoutedName is what people call a table other than the sink's own. It is safe for concurrent use.
func (t *Tables) RoutedName(route string) string { return t.router.RoutedName(t.topic, route) }

// OpensAllParts reports whether OpenStaged opens every table that an unfinished unit may have a part in.
func (t *Tables) OpensAllParts() bool { return t.router == nil || t.router.Stages() }

// OpenStaged opens every table in which something may be staged.
func (t *Tables) OpenStaged(ctx context.Context) error {
	if _, err := t.Open(ctx, decode.DefaultRoute); err != nil {
		return err
	}

	if t.router == nil || !t.router.Stages() {
		return nil
	}

	routes, err := t.neighbours(ctx)
	if err != nil {
		return err
	}

	for _, route := range routes {
		if _, err := t.Open(ctx, route); err != nil {
			return err
		}
	}

	return nil
}

// Prepare is Session.Prepare for the tables that are open, and for those in which something may be staged.
func (t *Tables) Prepare(ctx context.Context) error {
	if err := t.OpenStaged(ctx); err != nil {
		return err
	}

	for _, session := range t.Sessions() {
		if err := session.Prepare(ctx); err != nil {
			return err
		}
	}

	// Tables may have been created or dropped since they were found to be too many.
	if t.admitted != nil {
		return t.count(ctx)
	}

	return nil
}

// Layouts returns the tables as they were last described.
func (t *Tables) Layouts() decode.Layouts {
	layouts := decode.Layouts{Codec: t.codec, Admitted: t.admitted}
	if own := t.sessions[decode.DefaultRoute]; own != nil {
		layouts.Default = own.Layout()
	}

	if t.router != nil {
		layouts.OwnName, layouts.Routed = t.router.OwnName(t.topic), map[string]*decode.Layout{}
		for route, session := range t.sessions {
			layouts.Routed[route] = session.Layout()
		}
	}

	return layouts
}

// Adapt does to a table what a result needs before decoding can go on. No unit may have a part in that table.
func (t *Tables) Adapt(ctx context.Context, result *decode.Result) error {
	var from *decode.Layout
	if !result.NeedsLayout {
		from = result.Parts[slices.IndexFunc(result.Parts, func(part decode.Part) bool { return part.Route == result.Route })].Layout
	}

	if t.isDerived(result.Route) && (from == nil || !from.Exists) {
		if err := t.count(ctx); err != nil {
			return err
		}

		// The table is one too many. The next layouts say so, and decoding refuses its records.
		if t.admitted != nil && !t.admitted[result.Route] {
			return nil
		}
	}

	session, err := t.Open(ctx, result.Route)
	if err != nil {
		return err
	}

	if from == nil {
		return session.Prepare(ctx)
	}

	return session.Alter(ctx, from, result.Changes)
}

func (t *Tables) isDerived(route string) bool {
	return route != decode.DefaultRoute && t.codec.Shaping.MayDerive(route)
}

// count applies max_tables. It goes by the tables that exist, which every instance and every rebuild sees alike.
func (t *Tables) count(ctx context.Context) error {
	names, err := t.neighbours(ctx)
	if err != nil {
		return err
	}

	existing := map[string]bool{}

	for route, session := range t.sessions {
		if layout := session.Layout(); layout != nil && layout.Exists {
			names = append(names, route)
		}
	}

	for _, name := range names {
		if t.isDerived(name) {
			existing[name] = true
		}
	}

	t.admitted = nil
	if len(existing) >= t.codec.Shaping.MaxTables {
		t.admitted = existing
	}

	if t.admitted != nil || len(t.sessions) > len(existing)+maxUncreated {
		maps.DeleteFunc(t.sessions, func(route string, _ *Session) bool { return t.isDerived(route) && !existing[route] })
	}

	return nil
}

func (t *Tables) neighbours(ctx context.Context) (names []string, err error) {
	err = t.observer.Step("describe", func() (err error) {
		names, err = t.router.Routes(ctx, t.topic)
		return err
	})

	return names, err
}

// Rules is a hash of all that decides which rows a record gives, and which tables they go to. The tables must have been prepared.
func (t *Tables) Rules() string {
	text := t.sessions[decode.DefaultRoute].Layout().Columns.Identity()
	if t.codec.Shaping != nil {
		text += "\n" + t.codec.Shaping.Rules()
	}

	return strconv.FormatUint(xxhash.Sum64String(text), 36)
}

// Decode lends visit the results for all of a segment, passing over any blocker.
// After a result that needs a table adapted it does that, so visit must then leave no unit open.
func (t *Tables) Decode(ctx context.Context, segment records.Segment, visit func(*decode.Result) error) error {
	for segment.From < segment.To {
		result := t.Layouts().Decode(ctx, segment, decode.Options{})

		err := visit(result)
		result.Release()

		switch {
		case err != nil || result.Err != nil:
			return errors.Join(err, result.Err)
		case result.Blocker != nil:
			result.To = result.Blocker.End()
		case result.NeedsAdapting():
			if err := t.Adapt(ctx, result); err != nil {
				return err
			}
		}

		segment.From = result.To
	}

	return nil
}
