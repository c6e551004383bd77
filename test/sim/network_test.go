package sim

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"
)

type server int

const (
	kafka server = iota
	store
)

var (
	errKilled   = errors.New("killed")
	errOutage   = errors.New("connection refused")
	errNoAnswer = errors.New("no answer")
)

// request is one exchange with a server.
type request struct {
	server server
	// step is its kind, and subject tells it from others of that kind that may be on their way.
	step, subject string
	// routine requests change nothing, and come so often that they get fewer faults.
	routine bool
	// effect runs under the world's lock when the request arrives, whether or not its sender still waits.
	effect func(*rand.Rand) error
	// settled, if not nil, runs under that lock once the request has arrived or never can.
	settled func()
}

type fault string

const (
	crashBefore  fault = "crash before"
	crashDuring  fault = "crash during"
	crashAfter   fault = "crash after"
	freezeBefore fault = "freeze before"
	freezeAfter  fault = "freeze after"
	lostRequest  fault = "lost request"
	lateRequest  fault = "late request"
	lostAnswer   fault = "lost answer"
	lateAnswer   fault = "late answer"
)

var faults = []fault{crashBefore, crashDuring, crashAfter, freezeBefore, freezeAfter, lostRequest, lateRequest, lostAnswer, lateAnswer}

func (p *process) chooseFault(req request) (f fault, lasts time.Duration, r *rand.Rand) {
	p.mu.Lock()
	defer p.mu.Unlock()

	subject := p.name + " " + req.step + " " + req.subject
	r, rate := p.dice(subject), p.faultRate
	if req.routine {
		rate /= 20
	}

	lasts = between(r, time.Second, 3*sessionTimeout)
	if len(p.planned) > 0 && p.planned[0].step == req.step {
		f, lasts, p.planned = p.planned[0].fault, p.planned[0].lasts, p.planned[1:]
	} else if !p.healed && r.Float64() < rate {
		f = choose(r, faults...)
		p.note(string(f) + ": " + req.step)
	}

	p.history += hash(subject) * uint64(time.Since(p.started))

	if !req.routine || f != "" {
		p.log("%s %s", subject, f)
	}

	return f, lasts, r
}

// call sends a request, and suffers whatever fault the seed has for it.
func (p *process) call(ctx context.Context, req request) error {
	if req.settled == nil {
		req.settled = func() {}
	}

	f, long, r := p.chooseFault(req)
	latency := func() time.Duration { return between(r, time.Millisecond, 20*time.Millisecond) }
	there, back := latency(), latency()

	freeze := func() { p.locked(func() { p.frozenUntil = time.Now().Add(long) }) }
	switch f {
	case crashBefore:
		p.kill()
	case freezeBefore:
		freeze()
	case crashDuring, lateRequest:
		there = long
	case lateAnswer:
		back = long
	default:
	}

	if !p.awake() || ctx.Err() != nil {
		p.locked(req.settled)
		return errors.Join(errKilled, context.Cause(ctx))
	}

	answer := make(chan error, 1)
	p.running.Go(func() {
		time.Sleep(there)
		err := errOutage
		p.locked(func() {
			if f != lostRequest && !time.Now().Before(p.downUntil[req.server]) {
				err = req.effect(r)
			}

			req.settled()
		})

		switch f {
		case crashAfter:
			p.kill()
		case freezeAfter:
			freeze()
		case lostRequest, lostAnswer:
			err = errNoAnswer
		default:
		}

		time.Sleep(back)
		answer <- err
	})

	if f == crashDuring {
		p.kill()
	}

	const requestTimeout = 4 * time.Second

	timeout := time.NewTimer(requestTimeout)
	defer timeout.Stop()

	err := errNoAnswer
	select {
	case err = <-answer:
	case <-timeout.C:
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-p.killed:
	}

	if !p.awake() {
		return errKilled
	}

	return err
}

// ask is call for a request that only reads.
func ask[T any](ctx context.Context, p *process, req request, read func() (T, error)) (result T, err error) {
	answer := make(chan T, 1)
	req.effect = func(*rand.Rand) error {
		value, err := read()
		answer <- value

		return err
	}

	if err = p.call(ctx, req); err == nil {
		result = <-answer
	}

	return result, err
}
