package clickhouse

import (
	"context"
	"fmt"

	"github.com/sinkd/sinkd/pkg/ddl"
	"github.com/sinkd/sinkd/pkg/schema"
	"github.com/sinkd/sinkd/pkg/sink/clickhouse/internal/wire"
)

// widening returns Retype for a change that some stored value would not survive. A finer DateTime64 has a
// shorter range, and the server would accept the ALTER and then fail every read of that value. An old server
// also makes another day of a Date past 2106.
func (l *layout) widening(ctx context.Context, session *wire.Session, change ddl.Change) (ddl.Kind, error) {
	to := storable(change.To.Type, false)
	mayWrap := l.release < farDatesRelease && anyCast(change.From.Type, to, dateBecomesTime)

	if !mayWrap && fineDigits(to) <= fineDigits(change.From.Type) {
		return ddl.Widen, nil
	}

	name := schema.QuoteName(change.From.Name)
	rows, err := session.Query(ctx, fmt.Sprintf("SELECT 'lost' FROM %s WHERE toString(%s) != toString(%s) LIMIT 1",
		l.name.sql(), cast(cast(name, to.String()), change.From.Type.String()), name), nil)
	if len(rows) > 0 || hasCode(err, valueCodes...) {
		return ddl.Retype, nil
	}

	return ddl.Widen, err
}

// anyCast reports whether a test holds for a change of type, or for that of a type within it.
func anyCast(from, to schema.Type, test func(from, to schema.Type) bool) bool {
	for i := range min(len(from.Fields), len(to.Fields)) {
		if anyCast(from.Fields[i].Type, to.Fields[i].Type, test) {
			return true
		}
	}

	return test(from, to)
}

func dateBecomesTime(from, to schema.Type) bool {
	return from.Kind == schema.Date && to.Kind == schema.DateTime64
}

// wideToDecimal is the one cast among numbers that the server lacks.
func wideToDecimal(from, to schema.Type) bool {
	return (from.Kind == schema.Int || from.Kind == schema.UInt) && from.Size > 8 && to.Kind == schema.Decimal
}

// fineDigits sums the scales of the times within a type that are too fine to reach the year 9999.
func fineDigits(t schema.Type) (n int) {
	if t.Kind == schema.DateTime64 && t.Scale > 7 {
		n = t.Scale
	}

	for _, f := range t.Fields {
		n += fineDigits(f.Type)
	}

	return n
}
