package logical

import "github.com/sinkd/sinkd/pkg/batch"

// Wrapper makes the appender that converts values on their way into another.
// It is safe for concurrent use; the appenders are not.
type Wrapper interface {
	Wrap(into batch.Appender) batch.Appender
}

// WrapperFunc is a function as a Wrapper.
type WrapperFunc func(into batch.Appender) batch.Appender

// Wrap calls the function.
func (f WrapperFunc) Wrap(into batch.Appender) batch.Appender { return f(into) }

// Site keeps the converting appenders of one place in a record, one for each
// target. None is reused for another target, because binders remember the appenders that they were given.
type Site struct {
	target, wrapped batch.Appender
	others          map[batch.Appender]batch.Appender
}

const maxTargets = 16

// For returns the appender that w makes for a target. Every call must pass the same w.
func (s *Site) For(target batch.Appender, w Wrapper) batch.Appender {
	if s.target != target {
		s.turnTo(target, w)
	}

	return s.wrapped
}

func (s *Site) turnTo(target batch.Appender, w Wrapper) {
	if s.target != nil {
		if s.others == nil || len(s.others) > maxTargets {
			s.others = map[batch.Appender]batch.Appender{}
		}

		s.others[s.target] = s.wrapped
	}

	wrapped, ok := s.others[target]
	switch {
	case ok:
	case target == batch.Discard:
		wrapped = target
	default:
		wrapped = w.Wrap(target)
	}

	s.target, s.wrapped = target, wrapped
}
