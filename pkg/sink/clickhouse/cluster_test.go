package clickhouse

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sinkd/sinkd/pkg/sink"
	"github.com/sinkd/sinkd/test/harness"
)

func TestFailover(t *testing.T) {
	onBothProtocols(t, func(f *fixture) {
		f.db.Exec("CREATE TABLE t (id UInt32)" + plain)
		first, second := harness.StartProxy(f, f.address()), harness.StartProxy(f, f.address())
		f = f.with(Options{DSN: f.dsnAt(first.Addr + "," + second.Addr)})

		// The first description compares the addresses.
		f.describe()
		compared := second.Sent()

		f.must(f.publish("a", ids(0, 1)))

		if second.Sent() > compared {
			f.Error("the second address was used while the first answered")
		}

		unit := f.unit("b", ids(1, 2))
		first.Refuse()
		f.must(unit.Publish(f.Context(), sink.Attempt{}))
		second.Refuse()
		_, err := f.table.Describe(f.Context())
		f.expectOutage(err)
		f.must(first.Heal())
		f.must(f.publish("c", ids(2, 3)))
		f.expectIDs(3)

		first.Stall()

		ctx, cancel := context.WithTimeout(f.Context(), 50*time.Millisecond)
		defer cancel()

		if _, err := f.table.Describe(ctx); !errors.Is(err, context.DeadlineExceeded) {
			f.Errorf("a stalled server gave %v", err)
		}
	})
}

func TestTLS(t *testing.T) {
	certs := harness.GenerateCerts(t)
	onBothProtocols(t, func(f *fixture) {
		f.db.Exec("CREATE TABLE t (id UInt32)" + plain)
		dsn := strings.Replace(f.dsnAt(harness.StartTLSProxy(f, f.address(), certs.ServerConfig()).Addr), "http:", "https:", 1)
		f.must(f.with(Options{DSN: dsn, TLS: certs.ClientConfig()}).publish("u", ids(0, 20_000)))
		f.expectIDs(20_000)
		_, err := f.with(Options{DSN: dsn, TLS: &tls.Config{}}).table.Describe(f.Context())
		f.expectBlocked(err, "tls")
	})
}

func TestInsertsAtOnceAreBounded(t *testing.T) {
	f := newFixture(t, shared, "tcp")
	f.db.Exec("CREATE TABLE t (id UInt32)" + plain)
	f = f.with(Options{DSN: f.dsn + "?max_open_conns=4"})

	var units []sink.Unit
	for i := range 20 {
		units = append(units, f.unit(fmt.Sprint(i), ids(i, i+1)))
	}

	var inserting errgroup.Group
	var waiting atomic.Int32

	release := make(chan struct{})
	for _, unit := range units {
		inserting.Go(func() error {
			return unit.Publish(t.Context(), sink.Attempt{Fence: func() error { waiting.Add(1); <-release; return nil }})
		})
	}

	harness.Eventually(t, func() error {
		if waiting.Load() < 3 {
			return errors.New("inserts are not under way")
		}

		return nil
	})

	f.describe()

	if n := waiting.Load(); n != 3 {
		t.Errorf("%d inserts at once over 4 connections", n)
	}

	close(release)
	f.must(inserting.Wait())
	f.expectIDs(20)
}

func TestDistributedOverTwoShards(t *testing.T) {
	second := harness.StartClickHouse(t, harness.ClickHouseOptions{})
	first := harness.StartClickHouse(t, harness.ClickHouseOptions{Clusters: map[string][]string{"two": {"", second.TCPAddr}}})
	f := newFixture(t, first, "tcp")
	local := "CREATE TABLE " + f.db.Name + ".local (id UInt32, n UInt32 DEFAULT id + 1, " + positions + ", CONSTRAINT small CHECK id < 5000)" + plain
	f.must(errors.Join(second.Exec("", "CREATE DATABASE "+f.db.Name), second.Exec("", local)))
	f.db.Exec(local, "CREATE TABLE t AS local ENGINE = Distributed(two, currentDatabase(), local, rand())")
	f.expectPhrases(f.describe().Caveat, "sharded by rand()")
	f.db.Exec("CREATE OR REPLACE TABLE t AS local ENGINE = Distributed(two, currentDatabase(), local, cityHash64(id))")

	if caveat := f.describe().Caveat; caveat != "" {
		t.Error(caveat)
	}

	f.must(f.publish("a", ids(0, 1000)))

	second.Kill()
	f.expectOutage(f.publish("b", ids(1000, 2000)))
	f.expectOutage(f.publishInDoubt("b", ids(1000, 2000)))
	f.must(second.Start())

	for range 2 {
		harness.Eventually(t, func() error { return f.publishInDoubt("b", ids(1000, 2000)) })
	}

	f.expectIDs(2000)

	unit := f.unit("c", ids(2000, 2100), records{offset: 2100, lines: []string{`{"id":2100,"n":2101}`, `{"id":5000}`, `{"id":5001}`}})
	f.expectRefused(unit.Publish(t.Context(), sink.Attempt{}), "small", 2101, 2102)
	f.must(unit.Publish(t.Context(), sink.Attempt{}))
	f.expectIDs(2101)
	f.expect("SELECT uniq(_shard_num), countIf(n != id + 1) FROM t", "2|0")

	f.expectBlocked(f.apply(add("more", "Int8")), "schema_change", "clickhouse.cluster", "`local` ON CLUSTER 'two' ADD COLUMN")
	f.db.Exec("ALTER TABLE local MODIFY COLUMN n UInt8")
	f.expectBlocked(f.publish("d", ids(3000, 3001)), "schema_change", "but UInt8")
}
