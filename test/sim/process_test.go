package sim

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"go.uber.org/zap/zaptest/observer"

	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/internal/decode"
	"github.com/sinkd/sinkd/internal/kafka/deadletter"
	"github.com/sinkd/sinkd/internal/pipeline"
	"github.com/sinkd/sinkd/internal/pipeline/memory"
	"github.com/sinkd/sinkd/pkg/metrics"
	"github.com/sinkd/sinkd/pkg/sink"
)

// process is one life of an instance.
type process struct {
	*world
	name     string
	budget   memory.Budget
	pipeline *pipeline.Pipeline
	stop     context.CancelFunc
	kill     context.CancelFunc
	killed   <-chan struct{}
	ended    chan struct{}
	// frozenUntil holds back all that the process would send or hear.
	frozenUntil time.Time
}

func (w *world) config() config.Pipeline {
	text := fmt.Sprintf("kafka: {brokers: ['localhost:1']}\npipelines:\n- {name: sim, topics: [%s], clickhouse: {dsn: 'clickhouse://localhost:1/d'}}",
		strings.Join(w.topicNames(), ","))
	return must(config.Parse([]byte(text), "sim.yaml")).Pipelines[0]
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}

	return value
}

// supervise starts an instance again whenever it ends, unless the operator is holding it down.
func (w *world) supervise(ctx context.Context, number int, cfg config.Pipeline) {
	for life := 0; ctx.Err() == nil; life++ {
		var p *process
		var run func()
		var delay time.Duration
		w.locked(func() {
			name := fmt.Sprintf("i%d.%d", number, life)
			delay = between(w.dice(name), time.Millisecond, 2*time.Second)

			if !w.group.heldDown {
				p, run = w.newProcess(name, cfg)
				w.processes = append(w.processes, p)
			}
		})

		if p != nil {
			run()
		}

		sleep(ctx.Done(), delay)
	}
}

func (w *world) newProcess(name string, cfg config.Pipeline) (p *process, run func()) {
	drain, stop := context.WithCancel(context.Background())
	abort, kill := context.WithCancel(context.Background())
	p = &process{world: w, name: name, stop: stop, kill: kill, killed: abort.Done(), ended: make(chan struct{})}
	p.budget.SetLimit(w.memoryLimit)
	core, errorLog := observer.New(zap.ErrorLevel)
	w.errorLog = append(w.errorLog, errorLog)

	if w.trace != nil {
		encoder := zapcore.NewConsoleEncoder(zapcore.EncoderConfig{MessageKey: "message"})
		core = zapcore.NewTee(core, zapcore.NewCore(encoder, zapcore.AddSync(p), zap.DebugLevel))
	}

	cfg.Routes = w.configuredRoutes()

	options := pipeline.Options{
		Config: cfg, SessionTimeout: sessionTimeout, NewMember: p.newMember, Destination: p, Codec: must(decode.NewCodec(cfg, nil)),
		Memory: p.budget.NewShare(), Decoders: make(chan struct{}, 2), Log: zap.New(core),
		Metrics: must(metrics.NewPipeline(prometheus.NewRegistry(), cfg.Name)),
		Random: func() (n uint64) {
			w.locked(func() { n = w.dice(name + " random").Uint64() })
			return n
		},
	}

	if w.hasDeadLetters {
		options.DeadLetters = p
	}

	p.pipeline = must(pipeline.New(options))

	return p, func() {
		defer close(p.ended)

		const shutdownTimeout = 10 * time.Second
		defer context.AfterFunc(drain, func() {
			sleep(p.killed, shutdownTimeout)
			kill()
		})()

		err := p.pipeline.Run(drain, abort)
		kill()
		w.locked(func() {
			if held := p.budget.Used(); held != 0 || err != nil {
				w.fail("%s ended with %d bytes held, and the error %v", name, held, err)
			}
		})
	}
}

// Write takes the process's log into the trace.
func (p *process) Write(line []byte) (int, error) {
	p.log("%s logs: %s", p.name, strings.TrimSpace(string(line)))
	return len(line), nil
}

func (p *process) ID(topic string) string   { return p.tableName(topic) }
func (p *process) Name(topic string) string { return p.tableName(topic) }

func (w *world) tableName(topic string) string {
	if w.sharedTable {
		return "shared"
	}

	return topic
}

func (p *process) Open(topic string) (sink.Table, error) {
	return &tableClient{p, p.tables[p.Name(topic)]}, nil
}

func (p *process) Send(ctx context.Context, letters []deadletter.Letter) error {
	return p.call(ctx, request{server: kafka, step: "dead letters", subject: p.Name(letters[0].Partition.Topic), effect: func(r *rand.Rand) error {
		for _, letter := range letters {
			if !p.healed && r.Float64() < p.faultRate {
				if p.off == noDeadLetters {
					return nil
				}

				return errOutage
			}

			p.storeLetter(letter)
		}

		return nil
	}})
}

// sleep reports whether it was not interrupted.
func sleep(interrupt <-chan struct{}, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()

	select {
	case <-timer.C:
		return true
	case <-interrupt:
		return false
	}
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// awake waits out a freeze, and reports whether the process is alive.
func (p *process) awake() bool {
	for !closed(p.killed) {
		var left time.Duration
		p.locked(func() { left = time.Until(p.frozenUntil) })

		if left <= 0 {
			return true
		}

		sleep(p.killed, left)
	}

	return false
}
