package kafka

import (
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/zap"
)

// repeatAfter spaces out a warning that franz-go gives for every attempt throughout an outage.
const repeatAfter = 10 * time.Minute

// WithLogger sends log the client's warnings of failures that Explain does not know. Those that it knows,
// callers report once, so they appear at debug level, with the client's running commentary.
func WithLogger(log *zap.Logger) kgo.Opt { return kgo.WithLogger(newLogger(log)) }

type logger struct {
	log *zap.Logger

	mu     sync.Mutex
	warned map[string]time.Time // by message, of which there are few
}

func newLogger(log *zap.Logger) *logger {
	return &logger{log: log.Named("kafka"), warned: map[string]time.Time{}}
}

func (l *logger) Level() kgo.LogLevel {
	if l.log.Core().Enabled(zap.DebugLevel) {
		return kgo.LogLevelInfo
	}

	return kgo.LogLevelWarn
}

func (l *logger) Log(level kgo.LogLevel, msg string, keyvals ...any) {
	var remedy string
	fields := make([]zap.Field, 0, len(keyvals)/2)
	for i := 0; i+1 < len(keyvals); i += 2 {
		if err, ok := keyvals[i+1].(error); ok {
			remedy = Remedy(err)
			fields = append(fields, zap.Error(Explain(err)))
		} else {
			fields = append(fields, zap.Any(fmt.Sprint(keyvals[i]), keyvals[i+1]))
		}
	}

	// The client retries what it calls errors, so they too are warnings.
	if level <= kgo.LogLevelWarn && remedy == "" && l.due(msg) {
		l.log.Warn(msg, fields...)
	} else {
		l.log.Debug(msg, fields...)
	}
}

func (l *logger) due(warning string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()

	now := time.Now()
	for earlier, at := range l.warned {
		if now.Sub(at) >= repeatAfter {
			delete(l.warned, earlier)
		}
	}

	if _, recent := l.warned[warning]; recent {
		return false
	}

	l.warned[warning] = now

	return true
}
