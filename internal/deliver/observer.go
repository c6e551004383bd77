package deliver

import (
	"sync"

	"go.uber.org/zap"

	"github.com/sinkd/sinkd/internal/decode"
	"github.com/sinkd/sinkd/pkg/ddl"
	"github.com/sinkd/sinkd/pkg/sink"
)

// Observer hears what happens to a table. Its methods are called concurrently.
type Observer interface {
	decode.Observer
	// Step runs one request to the table: describe, alter, stage or publish.
	Step(name string, do func() error) error
	TableChanged(before sink.Description, changes []ddl.Change)
	// WarnOnce is called again and again with the same message and subject.
	WarnOnce(message string, subject zap.Field, details ...zap.Field)
}

// Log is the Observer that only logs. Others embed it.
type Log struct {
	*zap.Logger

	mu     sync.Mutex
	warned map[string]bool
}

// NewLog takes a logger that already names the table.
func NewLog(logger *zap.Logger) *Log { return &Log{Logger: logger, warned: map[string]bool{}} }

// PlanBuilt implements Observer.
func (*Log) PlanBuilt() {}

// Step implements Observer.
func (*Log) Step(_ string, do func() error) error { return do() }

// FieldIgnored implements Observer.
func (l *Log) FieldIgnored(path, why string) {
	l.WarnOnce("a field is ignored", zap.String("field", path[:min(len(path), 256)]), zap.String("reason", why))
}

// TableChanged implements Observer.
func (l *Log) TableChanged(before sink.Description, changes []ddl.Change) {
	// The logger names the lane's own table, and routes lead to others.
	name := zap.String("name", before.Columns.Identity())

	if !before.Exists {
		l.Info("table created", name, zap.Stringers("changes", changes))
		return
	}

	for _, change := range changes {
		l.Info("table changed", name, zap.Stringer("change", change))
	}
}

// WarnOnce implements Observer. It falls silent at a number that keeps ever-new fields from flooding the log.
func (l *Log) WarnOnce(message string, subject zap.Field, details ...zap.Field) {
	const maxWarnings = 1000

	l.mu.Lock()
	defer l.mu.Unlock()

	if key := message + subject.String; !l.warned[key] && len(l.warned) < maxWarnings {
		l.warned[key] = true
		l.Warn(message, append(details, subject)...)
	}
}
