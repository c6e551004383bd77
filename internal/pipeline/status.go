package pipeline

import (
	"maps"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/sinkd/sinkd/internal/decode"
	"github.com/sinkd/sinkd/internal/display"
	"github.com/sinkd/sinkd/internal/kafka/deadletter"
	"github.com/sinkd/sinkd/internal/kafka/records"
	"github.com/sinkd/sinkd/internal/pipeline/ledger"
	"github.com/sinkd/sinkd/internal/wait"
	"github.com/sinkd/sinkd/pkg/metrics"
)

// Status is a pipeline as one instance sees it.
type Status struct {
	Name string `json:"name"`
	// Joined is set while the instance is a member of the group.
	Joined bool `json:"joined"`
	// Paused is set if the configuration says so. Lag is then that of all partitions.
	Paused bool          `json:"paused,omitempty"`
	Stalls []Stall       `json:"stalls,omitempty"`
	Tables []TableStatus `json:"tables"`
}

// TableStatus covers the partitions of a table that one instance owns.
type TableStatus struct {
	Name       string  `json:"name"`
	Partitions int     `json:"partitions"`
	LagRecords int64   `json:"lag_records"`
	LagSeconds float64 `json:"lag_seconds"`
	// Rate is the records committed a second, lately.
	Rate        float64   `json:"rate"`
	Committed   int64     `json:"committed"`
	DeadLetters int64     `json:"dead_letters"`
	Filtered    int64     `json:"filtered,omitempty"`
	LastCommit  time.Time `json:"last_commit,omitzero"`
	Stalls      []Stall   `json:"stalls,omitempty"`
	// Rows counts those written to this table, where Committed counts records. Routed has the other tables that those have gone to.
	Rows   int64          `json:"rows"`
	Routed []RoutedStatus `json:"routed,omitempty"`
	// Overflowed counts the values that went to the overflow column, and OverflowedFields names the commonest.
	Overflowed       int64        `json:"overflowed,omitempty"`
	OverflowedFields []FieldCount `json:"overflowed_fields,omitempty"`
	// Lately covers the last TrendSpan, and CommonestRefusal is the reason for most of its dead letters.
	Lately           Outcomes `json:"lately"`
	CommonestRefusal string   `json:"commonest_refusal,omitempty"`
	// Trend is only for this instance's own page.
	Trend []Point `json:"-"`
	// The last few, oldest first.
	RecentChanges     []Event `json:"recent_changes,omitempty"`
	RecentDeadLetters []Event `json:"recent_dead_letters,omitempty"`
}

// Event is something that happened to a table.
type Event struct {
	At   time.Time `json:"at"`
	Text string    `json:"text"`
}

// progress is what a lane tells others, under its lock.
type progress struct {
	TableStatus
	owned []records.Partition
	// committed lacks a partition until the group's metadata has been read for it.
	committed map[records.Partition]int64
	// positioned is set once the committed offsets have been checked against Kafka's.
	positioned bool
	// read is how far this run has put each partition into units.
	read              map[records.Partition]int64
	lag               lagSample
	movements         map[records.Partition]movement
	overflowedFields  map[string]int64
	overflowedRecords int64
	trend             trend
	refusals          refusalReasons
	routedMetrics     map[string]metrics.Table
}

// offsetOf returns a partition's committed offset, as the lane knows it or else as the lag watcher does.
func (p *progress) offsetOf(partition records.Partition) int64 {
	if offset, known := p.committed[partition]; known {
		return offset
	}

	return p.lag.offsets[partition]
}

// Status is safe to call at any time.
func (p *Pipeline) Status() Status {
	status := Status{Name: p.Config.Name, Paused: p.Config.Paused, Stalls: p.stalls.list(), Tables: []TableStatus{}}
	for _, l := range p.allLanes() {
		status.Tables = append(status.Tables, l.status())
	}

	p.mu.Lock()
	defer p.mu.Unlock()

	status.Joined = p.joined

	return status
}

// Stalls returns those of every table, and then the pipeline's own. It is safe to call at any time.
func (p *Pipeline) Stalls() (all []Stall) {
	for _, l := range p.allLanes() {
		all = append(all, l.stalls.list()...)
	}

	return append(all, p.stalls.list()...)
}

func (l *lane) status() TableStatus {
	stalls := l.stalls.list()

	l.mu.Lock()
	defer l.mu.Unlock()

	p := &l.progress
	table := p.TableStatus
	table.Name, table.Stalls, table.Partitions = l.name, stalls, len(p.owned)
	table.OverflowedFields = commonest(p.overflowedFields, maxShownFields)

	table.Trend, table.Lately = p.trend.points, p.totals().minus(p.trend.before)

	if table.Lately.Refused > 0 {
		table.CommonestRefusal = p.refusals.commonest()
	}

	return table
}

// own notes the lane's partitions. If they have moved, so have their stalls.
func (l *lane) own(partitions []records.Partition, moved bool) {
	l.mu.Lock()
	before := l.progress.owned
	l.progress.owned, l.progress.positioned = partitions, false
	maps.DeleteFunc(l.progress.committed, func(p records.Partition, _ int64) bool { return !slices.Contains(partitions, p) })
	l.mu.Unlock()

	if !moved {
		return
	}

	for _, p := range slices.Concat(before, partitions) {
		l.stalls.forget(p.String())
	}

	if len(partitions) == 0 {
		l.stalls.forget(tableStall)
	}
}

// settled reports whether a partition has reached an offset, or has gone as far as it can.
func (l *lane) settled(p records.Partition, goal int64) (owned, settled bool) {
	l.mu.Lock()
	owned = slices.Contains(l.progress.owned, p)
	reached := l.progress.positioned && l.progress.committed[p] >= goal
	l.mu.Unlock()

	return owned, reached || l.stalls.blocked(tableStall) || l.stalls.blocked(p.String())
}

func (l *lane) notePositions(entries ledger.Group, checked bool) {
	l.mu.Lock()
	defer l.mu.Unlock()

	l.progress.committed, l.progress.positioned = map[records.Partition]int64{}, checked
	l.progress.read = map[records.Partition]int64{}

	for p, entry := range entries {
		l.progress.committed[p] = entry.Offset
	}

	wait.Signal(l.pipeline.progressed)
}

func (l *lane) noteCommits(spans map[records.Partition]*ledger.Intent) {
	if len(spans) == 0 {
		return
	}

	l.mu.Lock()
	defer l.mu.Unlock()

	var total ledger.Tally
	for p, span := range spans {
		l.progress.committed[p] = span.To
		total.Rows += span.Rows
		total.Dead += span.Dead
		total.Skipped += span.Skipped
		total.Filtered += span.Filtered
	}

	l.progress.LastCommit = time.Now()
	l.progress.Committed += total.Rows
	l.progress.DeadLetters += total.Dead
	l.progress.Filtered += total.Filtered
	l.metrics.Records(metrics.Committed, total.Rows)
	l.metrics.Records(metrics.DeadLetter, total.Dead)
	l.metrics.Records(metrics.Skipped, total.Skipped)
	l.metrics.Records(metrics.Filtered, total.Filtered)
	l.metrics.CommittedAt(l.progress.LastCommit)
	l.updateLag()
}

const recentEvents = 5

// remember returns a new slice, as readers of the status keep the old one.
func remember(events []Event, text string) []Event {
	return slices.Concat(events[max(len(events)-recentEvents+1, 0):], []Event{{At: time.Now(), Text: display.Shorten(text)}})
}

func (l *lane) noteChange(route, kind, text string) {
	l.metricsOf(route).SchemaChanged(kind)

	if route != decode.DefaultRoute {
		text = l.tables.RoutedName(route) + ": " + text
	}

	l.mu.Lock()
	defer l.mu.Unlock()

	l.progress.RecentChanges = remember(l.progress.RecentChanges, text)
}

// noteLetters logs one line a unit, however many records were bad.
func (l *lane) noteLetters(letters []deadletter.Letter) {
	l.Warn("records sent to the dead-letter topic", zap.Int("count", len(letters)), zap.Stringer("first", letters[0]))

	l.mu.Lock()
	defer l.mu.Unlock()

	l.progress.refusals.add(letters, time.Now())

	byColumn := map[string]int64{}
	for _, letter := range letters {
		byColumn[l.progress.refusals.label(letter.Column())]++
	}

	for column, count := range byColumn {
		l.metrics.DeadLetters(column, count)
	}

	for _, letter := range letters[max(len(letters)-recentEvents, 0):] {
		l.progress.RecentDeadLetters = remember(l.progress.RecentDeadLetters, letter.String())
	}
}
