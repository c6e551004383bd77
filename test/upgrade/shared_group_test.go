package upgrade

import (
	"context"
	"fmt"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sinkd/sinkd/test/harness"
)

// member is a version that runs in every pipeline's group.
type member struct {
	version
	listen, config string
	process        *harness.Process
}

func (m *member) start(t *testing.T) {
	m.process = harness.Start(t, m.command(t, "run", "-c", m.config))
}

func (m *member) committed(p *pipeline) float64 {
	return harness.Metric(m.listen, "sinkd_records_total", `outcome="committed"`, fmt.Sprintf("pipeline=%q", p.group))
}

// killInUnit freezes the member again and again until it is caught with an open unit, and then kills it.
func (m *member) killInUnit(t *testing.T, broker *harness.Broker, pipelines []*pipeline) {
	t.Helper()

	intents := func() (all []string) {
		for _, p := range pipelines {
			all = append(all, broker.OpenIntents(p.group, p.topic)...)
		}

		return all
	}

	harness.Eventually(t, func() error {
		m.process.Signal(syscall.SIGSTOP)
		before := intents()

		// Meanwhile the other member finishes its own units.
		time.Sleep(300 * time.Millisecond)

		if slices.ContainsFunc(intents(), func(intent string) bool { return slices.Contains(before, intent) }) {
			return nil
		}

		m.process.Signal(syscall.SIGCONT)

		return fmt.Errorf("%s has no unit open", m.name)
	})

	m.process.Kill()
}

// waitUntilDelivering returns once each member has delivered more records of each pipeline.
func waitUntilDelivering(t *testing.T, pipelines []*pipeline, members ...*member) {
	t.Helper()

	for _, m := range members {
		for _, p := range pipelines {
			before := m.committed(p)

			harness.Eventually(t, func() error {
				if m.committed(p) <= before {
					return fmt.Errorf("%s delivers nothing in %s", m.name, p.group)
				}

				return nil
			})
		}
	}
}

// produceSteadily feeds the pipelines until the function that it returns is called. It upsets each of them once, early on.
func produceSteadily(t *testing.T, broker *harness.Broker, pipelines []*pipeline) (stop func()) {
	const upsetAt, recordsPerStep = 100, 8

	client := broker.Client()
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan struct{})

	go func() {
		defer close(done)

		for step := 0; ctx.Err() == nil || step <= upsetAt; step++ {
			var records []*kgo.Record
			for _, p := range pipelines {
				if step == upsetAt {
					p.upset()
				}

				records = append(records, p.next(recordsPerStep)...)
			}

			if err := client.ProduceSync(context.WithoutCancel(ctx), records...).FirstErr(); err != nil {
				t.Error(err)
				return
			}

			time.Sleep(50 * time.Millisecond)
		}
	}()

	stop = func() {
		cancel()
		<-done
	}

	t.Cleanup(stop)

	return stop
}

func TestTheReleaseAndTodaysBinaryShareAGroupThroughKills(t *testing.T) {
	t.Parallel()

	broker := harness.Kafka(t)
	pipelines := []*pipeline{createdTable(t, broker), tokenOnlyTable(t, broker), parquetFolder(t, broker), truncatedMirror(t, broker)}

	members := []*member{{version: release}, {version: today}}
	for _, m := range members {
		m.listen = harness.FreeAddr(t)
		m.config = instance{broker: broker, listen: m.listen, wait: "100ms"}.config(t, pipelines...)
		m.start(t)
	}

	stop := produceSteadily(t, broker, pipelines)

	// A killed member is not replaced until the other has taken over its partitions, and the units that it left open.
	for round := range 4 {
		killed, survivor := members[round%2], members[1-round%2]

		waitUntilDelivering(t, pipelines, killed, survivor)
		killed.killInUnit(t, broker, pipelines)
		waitUntilTakenOver(t, broker, pipelines)
		killed.start(t)
	}

	waitUntilDelivering(t, pipelines, members...)
	stop()

	for _, p := range pipelines {
		broker.WaitCaughtUp(p.group, p.topic)

		if err := p.compare(); err != nil {
			t.Errorf("%v: %v", p.keys, err)
		}
	}

	for _, m := range members {
		if status := m.process.Stop(); status != 0 {
			t.Errorf("%s exited with status %d", m.name, status)
		}
	}
}

// waitUntilTakenOver returns once every partition has been committed past the end that it has now.
func waitUntilTakenOver(t *testing.T, broker *harness.Broker, pipelines []*pipeline) {
	t.Helper()

	for _, p := range pipelines {
		ends, err := broker.Server.EndOffsets(p.topic)
		harness.Must(t, err)

		harness.Eventually(t, func() error {
			commits := broker.Committed(p.group, p.topic)
			for partition, end := range ends {
				if commits[partition].Offset <= end {
					return fmt.Errorf("nobody delivers %s/%d", p.topic, partition)
				}
			}

			return nil
		})
	}
}
