package demo

import (
	"context"

	"go.uber.org/zap"

	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/internal/destination"
	"github.com/sinkd/sinkd/pkg/schema"
)

// clickHouseTable is the demo's own view of the table that it has sinkd create.
type clickHouseTable struct {
	*destination.SQL
	name string
}

// connect tries the sink first, whose errors give the remedy.
func connect(ctx context.Context, cfg config.Pipeline) (*clickHouseTable, error) {
	tables, err := destination.Open(cfg, nil, zap.NewNop())
	if err != nil {
		return nil, err
	}
	defer tables.Close()

	table, err := tables.Open(topic)
	if err != nil {
		return nil, err
	}

	if _, err := table.Describe(ctx); err != nil {
		return nil, err
	}

	db, err := destination.OpenSQL(cfg.ClickHouse)

	return &clickHouseTable{SQL: db}, err
}

func (t *clickHouseTable) sqlName() string {
	if t.Database == "" {
		return t.name
	}

	return schema.QuoteName(t.Database) + "." + t.name
}

// choose names the table, and reports whether the server has one of that name.
func (t *clickHouseTable) choose(ctx context.Context, name string) (taken bool, err error) {
	t.name = name
	err = t.QueryRowContext(ctx, "EXISTS TABLE "+t.sqlName()).Scan(&taken)

	return taken, err
}

func (t *clickHouseTable) totals(ctx context.Context) (totals, error) {
	rows, err := t.QueryContext(ctx, "SELECT country, toInt64(count()), sum(id), toInt64(sum(qty * price) * 100), toInt64(count(coupon)) FROM "+t.sqlName()+" GROUP BY country")
	if err != nil {
		return nil, err
	}
	defer rows.Close()

	stored := totals{}
	for rows.Next() {
		var country string
		var sum total
		if err := rows.Scan(&country, &sum.orders, &sum.ids, &sum.cents, &sum.coupons); err != nil {
			return nil, err
		}

		stored[country] = sum
	}

	return stored, rows.Err()
}
