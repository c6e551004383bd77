package clickhouse

import (
	"context"
	"hash/crc32"

	"github.com/sinkd/sinkd/internal/cdc/mirror"
	"github.com/sinkd/sinkd/pkg/sink/clickhouse/internal/wire"
)

// These methods are no part of the package's API. They let sinkd's own commands read a table back
// through the sink's connections.

// Select runs a query whose columns are all Strings, and streams its rows.
func (t *table) Select(ctx context.Context, sql string, row func([]string)) error {
	return t.sink.withSession(ctx, func(session *wire.Session) error {
		// This finds a live server, which a query that streams cannot, as it cannot be repeated.
		if _, err := session.Query(ctx, "SELECT ''", nil); err != nil {
			return err
		}

		server, err := t.sink.server(ctx, session)
		if err != nil {
			return err
		}

		settings := server.settings(lookupSettings, typeSettings)
		settings["max_block_size"] = "4096" // a block is held whole

		return session.Run(ctx, wire.Request{SQL: sql, Settings: settings, Row: row})
	})
}

// Location returns the table's database and name, once it has been described.
func (t *table) Location() (database, name string) { return t.name().database, t.name().name }

// Engine is about the table that holds the rows, as last described: its engine, whether replicated or not,
// the columns that the engine takes as arguments, and those that are in the sorting key as they are.
func (t *table) Engine() (family string, arguments, sortedBy []string, hasTTL bool) {
	storage := t.snapshot().storage()
	if storage == nil {
		return "", nil, nil, false
	}

	columnsIn := func(items [][]token) (names []string) {
		for _, item := range items {
			if len(item) == 1 && item[0].isName() {
				names = append(names, item[0].value)
			}
		}

		return names
	}

	key := listAt(tokenize("(" + storage.sortingKey + ")"))

	return storage.family(), columnsIn(listAt(after(tokenize(storage.engineFull), storage.engine))), columnsIn(key), storage.hasTTL
}

// Truncates returns those that the table, as last described, remembers for a topic's rows.
func (t *table) Truncates(topic string) (truncates []mirror.Truncate) {
	for _, mark := range t.snapshot().truncates() {
		if mark.scope == 0 || mark.scope == crc32.ChecksumIEEE([]byte(topic)) {
			truncates = append(truncates, mark.Truncate)
		}
	}

	return truncates
}
