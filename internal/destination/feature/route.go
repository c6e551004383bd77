package feature

import (
	"context"

	"github.com/sinkd/sinkd/pkg/sink"
)

// Router is a destination that has tables beside a topic's own, which a pipeline's routes name.
type Router interface {
	// OpenRoute contacts nothing.
	OpenRoute(topic, name string) (sink.Table, error)
	// Routes lists the tables that exist beside the topic's own.
	Routes(ctx context.Context, topic string) ([]string, error)
	// RoutedName is what metrics and the status call such a table.
	RoutedName(topic, name string) string
	// OwnName is the one by which a route leads to the topic's own table. It is empty if none does.
	OwnName(topic string) string
	// Stages reports whether a unit that was staged outlives its process.
	Stages() bool
}

// Neighbourhood is a table that can name those beside it: the others in its database or namespace, or the folders within its own.
type Neighbourhood interface {
	Neighbours(ctx context.Context) ([]string, error)
}
