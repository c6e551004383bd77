package clickhouse

import (
	"sync"
	"time"
)

// The pause before a queued statement is sent again doubles from the first of these to the second.
const (
	minResendPause = 10 * time.Second
	maxResendPause = 5 * time.Minute
)

// queuedDDL has a table's statements that timed out in a cluster's queue, as they do behind a long mutation.
// They run when their turn comes, so a retry need only look for the outcome. One is sent again now
// and then all the same, because nothing else would tell that it has failed meanwhile.
type queuedDDL struct {
	mu     sync.Mutex
	byText map[string]queuedStatement
}

type queuedStatement struct {
	timeout error
	sent    time.Time
	pause   time.Duration
}

// submit calls send, unless the statement has been queued lately. Then it returns the timeout of that attempt.
func (q *queuedDDL) submit(statement string, now time.Time, send func() error) error {
	q.mu.Lock()
	last, queued := q.byText[statement]
	q.mu.Unlock()

	if queued && now.Sub(last.sent) < last.pause {
		return last.timeout
	}

	err := send()

	q.mu.Lock()
	defer q.mu.Unlock()

	if !isQueued(err) {
		delete(q.byText, statement)
		return err
	}

	if q.byText == nil {
		q.byText = map[string]queuedStatement{}
	}

	q.byText[statement] = queuedStatement{timeout: err, sent: now, pause: min(max(2*last.pause, minResendPause), maxResendPause)}

	return err
}

// forget is for when the table has changed, after which the same text may be a new statement.
func (q *queuedDDL) forget() {
	q.mu.Lock()
	defer q.mu.Unlock()

	clear(q.byText)
}
