package clickhouse

import (
	"context"
	"fmt"

	"github.com/sinkd/sinkd/pkg/schema"
)

// Neighbours implements feature.Neighbourhood.
func (t *table) Neighbours(ctx context.Context) (names []string, err error) {
	err = t.sink.withServer(ctx, func(r reading) error {
		own := t.name()
		query := fmt.Sprintf("SELECT name FROM system.tables WHERE database = %s AND name != %s",
			schema.QuoteText(own.database), schema.QuoteText(own.name))

		rows, err := r.session.Query(ctx, query, r.server.settings(lookupSettings))
		for _, row := range rows {
			names = append(names, row[0])
		}

		return err
	})

	return names, err
}
