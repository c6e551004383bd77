package clickhouse

import (
	"context"
	"time"

	"github.com/sinkd/sinkd/internal/wait"
)

// pollInterval is the first pause between two looks at other servers. Later ones are longer.
const pollInterval = 50 * time.Millisecond

// pollBriefly asks at once, and then for about a second more.
func pollBriefly(ctx context.Context, done func() (bool, error)) (bool, error) {
	const looks = 5

	for look := range looks {
		if err := wait.Sleep(ctx, pollInterval*(1<<look-1)); err != nil {
			return false, err
		}

		if ok, err := done(); ok || err != nil {
			return ok, err
		}
	}

	return false, nil
}
