package cdc

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/sinkd/sinkd/test/harness"
)

var seed = flag.Uint64("seed", 1, "the seed of the workload on real databases")

// live is a real database on its way to a mirror, through two instances of sinkd.
type live struct {
	*source
	rig       *rig
	instances [2]*harness.Process
}

// mirrorRig reads a connector's topics, with the keys that the workload needs.
func mirrorRig(t *testing.T, kafka *harness.Broker, prefix string, mysql, drops bool) *rig {
	r := &rig{t: t, kafka: kafka, db: harness.ClickHouse(t), group: prefix, pattern: `(__debezium-heartbeat\.)?` + prefix + `(\..*)?`, keys: []string{postgresRenames}}
	if mysql {
		r.keys = []string{fmt.Sprintf("debezium: {apply_drops: %t}", drops)}
	}

	return r
}

func startLive(t *testing.T, kafka *harness.Broker, connect *harness.ConnectServer, mysql bool) *live {
	l := &live{source: newSource(t, mysql, *seed)}
	l.createTables()
	l.insertEveryValue(l.tables[0])
	l.churn(15)

	for _, table := range l.tables {
		kafka.CreateTopic(l.topic(table), 2)
	}

	config := l.connector(kafka, handling{})
	maps.Copy(config, map[string]string{"heartbeat.interval.ms": "5000", "provide.transaction.metadata": "true"})
	harness.Must(t, connect.Register(l.Name, config))
	l.rig = mirrorRig(t, kafka, l.Name, mysql, *seed%2 == 0)
	l.instances = [2]*harness.Process{l.rig.start(), l.rig.start()}

	return l
}

func (l *live) kill(instance int) {
	l.instances[instance].Kill()
	l.instances[instance] = l.rig.start()
}

func (l *live) addPartitions(total int) {
	harness.Must(l.rig.t, l.rig.kafka.Server.Admin(func(ctx context.Context, admin *kadm.Client) error {
		for _, table := range l.tables {
			if replies, err := admin.UpdatePartitions(ctx, total, l.topic(table)); err != nil || replies.Error() != nil {
				return fmt.Errorf("add partitions: %v, %w", replies, err)
			}
		}

		return nil
	}))
}

// converge waits until the mirror equals its source. No pipeline here has dead letters, so a refused record would keep it from that.
func (l *live) converge() {
	l.rig.t.Helper()
	want := l.contents()
	if err := harness.Poll(func() error { return l.rig.mirrors(want) }); err != nil {
		l.rig.t.Fatalf("%s: %v\nWith -artifacts, the stream is kept in %s", l.dialect(), err, l.save(l.rig.t, l.rig.kafka, l.rig.t.ArtifactDir(), "failed"))
	}
}

func TestMirrorsEqualRealDatabasesThroughFaults(t *testing.T) {
	t.Parallel()
	kafka := harness.Kafka(t)
	connect := harness.StartConnect(t, kafka.Addr)
	sources := []*live{startLive(t, kafka, connect, false), startLive(t, kafka, connect, true)}
	each := func(step string, do func(*live)) {
		t.Logf("seed %d: %s", *seed, step)
		for _, l := range sources {
			do(l)
		}
	}

	each("snapshot", (*live).converge)
	each("stream, and kill sinkd", func(l *live) {
		l.insertEveryValue(l.tables[0])
		l.churn(30)
		l.truncate(l.tables[2])
		l.alter(l.tables[1])
		l.churn(20)
		l.kill(0)
		l.addPartitions(3)
		l.churn(10)
	})

	// A task that is stopped stores its offsets, and its next producer sees the added partitions.
	each("restart the connector", func(l *live) {
		harness.Must(t, connect.Restart(l.Name))
		l.churn(30)
		l.truncate(l.tables[1])
		l.alter(l.tables[1])
		l.churn(20)
	})

	each("compare", (*live).converge)

	// One that is killed repeats all since then, here into other partitions.
	connect.Kill()
	each("go on while Kafka Connect is down", func(l *live) {
		l.addPartitions(6)
		l.alter(l.tables[1])
		l.churn(30)
	})

	harness.Must(t, connect.Start())
	each("kill sinkd again", func(l *live) {
		harness.Eventually(t, func() error { return connect.Running(l.Name) })
		l.churn(20)
		l.kill(1)
		l.churn(20)
	})

	each("compare", (*live).converge)
	each("compare with nothing left to read", func(l *live) {
		for _, table := range l.tables {
			kafka.WaitCaughtUp(l.rig.group, l.topic(table))
			if ends, err := kafka.Server.EndOffsets(l.topic(table)); ends[3]+ends[4]+ends[5] == 0 {
				t.Errorf("the partitions that were added to %s are empty: %v", table.name, err)
			}
		}

		harness.Must(t, l.rig.mirrors(l.contents()))

		if *capture {
			l.save(t, kafka, captured, "workload")
		}
	})
}
