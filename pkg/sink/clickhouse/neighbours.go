package clickhouse

import (
	"cmp"
	"context"

	"github.com/sinkd/sinkd/pkg/schema"
	"github.com/sinkd/sinkd/pkg/sink/clickhouse/internal/wire"
)

// Neighbours implements feature.Neighbourhood.
func (t *table) Neighbours(ctx context.Context) (names []string, err error) {
	err = t.sink.withSession(ctx, func(session *wire.Session) error {
		server, err := t.sink.server(ctx, session)
		if err != nil {
			return err
		}

		rows, err := session.Query(ctx, "SELECT name FROM system.tables WHERE database = "+
			schema.QuoteText(cmp.Or(t.given.database, server.database))+" AND name != "+schema.QuoteText(t.given.name), server.settings(lookupSettings))

		for _, row := range rows {
			names = append(names, row[0])
		}

		return err
	})

	return names, err
}
