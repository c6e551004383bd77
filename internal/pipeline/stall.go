package pipeline

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"go.uber.org/zap"

	"github.com/sinkd/sinkd/internal/display"
	"github.com/sinkd/sinkd/internal/format"
	"github.com/sinkd/sinkd/internal/kafka"
	"github.com/sinkd/sinkd/internal/pipeline/ledger"
	"github.com/sinkd/sinkd/pkg/sink"
)

// Stall is a reason why records are not flowing.
type Stall struct {
	Reason string `json:"reason"`
	// Cause is one line that ends with the remedy, where one is known.
	Cause string `json:"cause"`
	// Blocked is set if an operator is needed. Otherwise it is an outage, which is waited out.
	Blocked bool      `json:"blocked"`
	Since   time.Time `json:"since"`

	logged time.Time
}

// The subjects of stalls, besides a partition or a topic.
const (
	tableStall   = "table"
	waitStall    = "wait"
	kafkaStall   = "kafka"
	groupStall   = "group"
	patternStall = "pattern"
	stuckStall   = "stuck"
)

// stalls are those of a pipeline or of a lane, by subject. They keep the log and sinkd_blocked in step.
type stalls struct {
	log   *zap.Logger
	gauge func(reason string, blocked bool)

	mu      sync.Mutex
	current map[string]Stall
}

// classify decides whether a failure needs an operator. The reason is the caller's unless the failure has its own.
func classify(reason string, err error) Stall {
	stall := Stall{Reason: reason}
	if blocked, ok := errors.AsType[*sink.BlockedError](err); ok {
		stall.Reason, stall.Blocked = blocked.Reason, true
	} else if outage, ok := errors.AsType[*format.OutageError](err); ok {
		stall.Reason, stall.Blocked = "registry", outage.Denied
	} else if isKafkaRefusal(err) || reason == "topic" && errors.Is(err, kerr.UnknownTopicOrPartition) {
		stall.Blocked, err = true, kafka.Explain(err)
	} else if slices.Contains([]string{"kafka", "fetch", unavailableReason, "commit", "dead_letter"}, reason) {
		err = kafka.Explain(err)
	}

	stall.Cause = display.Shorten(strings.Join(strings.Fields(err.Error()), " "))

	return stall
}

func isKafkaRefusal(err error) bool {
	return slices.ContainsFunc([]error{
		kerr.SaslAuthenticationFailed, kerr.UnsupportedSaslMechanism, kerr.TopicAuthorizationFailed,
		kerr.GroupAuthorizationFailed, kerr.ClusterAuthorizationFailed, kerr.InvalidSessionTimeout, kerr.InvalidGroupID,
		kerr.InconsistentGroupProtocol, kerr.FencedInstanceID, kerr.OffsetMetadataTooLarge, kerr.InvalidTopicException,
		ledger.ErrNewer,
	}, func(refusal error) bool { return errors.Is(err, refusal) })
}

// set records a failure, and reports whether it needs an operator.
func (s *stalls) set(subject, reason string, err error) (blocked bool) {
	const remind = time.Minute

	stall := classify(reason, err)

	s.mu.Lock()
	defer s.mu.Unlock()

	before, ongoing := s.current[subject]
	stall.Since, stall.logged = before.Since, before.logged
	if !ongoing {
		stall.Since = time.Now()
	}

	if stall.Reason != before.Reason || stall.Blocked != before.Blocked || time.Since(stall.logged) > remind {
		stall.logged = time.Now()
		if stall.Blocked {
			s.log.Error("blocked", zap.String("reason", stall.Reason), zap.String("cause", stall.Cause))
		} else {
			s.log.Warn("waiting out a failure", zap.String("reason", stall.Reason), zap.String("cause", stall.Cause))
		}
	}

	if s.current == nil {
		s.current = map[string]Stall{}
	}

	s.current[subject] = stall
	s.publish(before, stall)

	return stall.Blocked
}

// clear ends a stall because its cause has passed.
func (s *stalls) clear(subject string) {
	if stall, ok := s.forget(subject); ok {
		s.log.Info("flowing again", zap.String("reason", stall.Reason), zap.Duration("after", time.Since(stall.Since)))
	}
}

// clearIf is clear for a stall of one reason.
func (s *stalls) clearIf(subject, reason string) {
	s.mu.Lock()
	matches := s.current[subject].Reason == reason
	s.mu.Unlock()

	if matches {
		s.clear(subject)
	}
}

// forget ends a stall because it is now somebody else's.
func (s *stalls) forget(subject string) (Stall, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()

	stall, ok := s.current[subject]
	delete(s.current, subject)
	s.publish(stall)

	return stall, ok
}

func (s *stalls) publish(changed ...Stall) {
	for _, stall := range changed {
		if stall.Blocked {
			s.gauge(stall.Reason, slices.ContainsFunc(slices.Collect(maps.Values(s.current)), func(other Stall) bool {
				return other.Blocked && other.Reason == stall.Reason
			}))
		}
	}
}

func (s *stalls) has(subject string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()

	_, ok := s.current[subject]

	return ok
}

func (s *stalls) blocked(subject string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()

	return s.current[subject].Blocked
}

func (s *stalls) list() []Stall {
	s.mu.Lock()
	defer s.mu.Unlock()

	var list []Stall
	for _, subject := range slices.Sorted(maps.Keys(s.current)) {
		list = append(list, s.current[subject])
	}

	return list
}
