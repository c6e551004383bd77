package demo

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"go.uber.org/zap"

	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/internal/destination"
	"github.com/sinkd/sinkd/pkg/schema"
	"github.com/sinkd/sinkd/pkg/sink/clickhouse"
)

// clickHouseTable is the table that the demo has sinkd create, as a user of it would query it.
type clickHouseTable struct {
	*clickhouse.Sink
	database, name string
}

// connect describes a table, as that fails with the remedy and tells the database.
func connect(ctx context.Context, cfg config.Pipeline) (*clickHouseTable, error) {
	server, err := destination.OpenClickHouse(cfg, zap.NewNop())
	if err != nil {
		return nil, err
	}

	described, err := server.Table("", topic).Describe(ctx)
	if err != nil {
		return nil, errors.Join(err, server.Close())
	}

	return &clickHouseTable{Sink: server, database: strings.TrimSuffix(described.Columns.Identity(), "."+topic)}, nil
}

func (t *clickHouseTable) sqlName() string { return schema.QuoteName(t.database) + "." + t.name }

// choose names the table, and reports whether the server has one of that name.
func (t *clickHouseTable) choose(ctx context.Context, name string) (taken bool, err error) {
	t.name = name
	described, err := t.Table("", name).Describe(ctx)

	return described.Exists, err
}

func (t *clickHouseTable) totals(ctx context.Context) (totals, error) {
	rows, err := t.Query(ctx, "SELECT CAST(concatWithSeparator(' ', country, toString(count()), toString(sum(id)),"+
		" toString(toInt64(sum(qty * price) * 100)), toString(count(coupon))), 'String') FROM "+t.sqlName()+" GROUP BY country")
	if err != nil {
		return nil, err
	}

	stored := totals{}
	for _, row := range rows {
		var country string
		var sum total
		if _, err := fmt.Sscan(row[0], &country, &sum.orders, &sum.ids, &sum.cents, &sum.coupons); err != nil {
			return nil, err
		}

		stored[country] = sum
	}

	return stored, nil
}
