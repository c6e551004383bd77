// Package demo shows sinkd at work with no service: it embeds a broker, and generates the records.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kfake"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/internal/daemon"
	"github.com/sinkd/sinkd/internal/display"
)

// Options say where the demo writes.
type Options struct {
	Dir string
	// DSN is empty for Parquet and Iceberg alone.
	DSN string
	Out io.Writer
}

const (
	topic      = "orders"
	partitions = 4

	icebergNamespace = "iceberg"
)

const lakeConfig = `
kafka: {brokers: [%q]}
memory_limit: 256MiB
shutdown_timeout: 10s
pipelines:
  - name: parquet
    topics: [orders]
    dead_letter: {topic: orders.dead}
    schema: &schema
      columns:
        id: Int64
        country: String
        qty: Int32
        price: Decimal(18, 4)
        order_uuid: UUID
        created_at: DateTime64(6, 'UTC')
        updated_at: DateTime64(3, 'UTC')
        ship_date: Date32
    parquet:
      url: orders
      types: portable
      partition_by: [dt=day(created_at)]
      rotate: {max_age: 500ms}
  - name: iceberg
    topics: [orders]
    dead_letter: {topic: orders.dead}
    schema: *schema
    iceberg:
      catalog: lake
      table: iceberg.orders
      partition_by: [day(created_at)]
      rotate: {max_age: 1s}
      maintenance: {enabled: false} # so that the table's folder holds each order once, to be read back
`

const clickHouseConfig = `
  - name: clickhouse
    topics: [orders]
    dead_letter: {topic: orders.dead}
    schema: *schema
    batch: {max_wait: 500ms}
    clickhouse: {dsn: %q}
`

// Run delivers a stream of orders, reads them back, and fails unless they add up to what was sent.
func Run(ctx context.Context, options Options) error {
	broker, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(partitions, topic), kfake.SeedTopics(1, "orders.dead"))
	if err != nil {
		return fmt.Errorf("start the embedded broker: %w", err)
	}
	defer broker.Close()

	cfg, err := configure(broker.ListenAddrs()[0], options.DSN)
	if err != nil {
		return err
	}

	var table *clickHouseTable
	if options.DSN != "" {
		if table, err = connect(ctx, cfg.Pipelines[2]); err != nil {
			return err
		}

		defer table.Close()
	}

	run, folder, err := reserveNames(ctx, options.Dir, table)
	if err != nil {
		return err
	}

	cfg.Pipelines[0].Parquet.URL = folder
	cfg.Pipelines[1].Iceberg.Catalog = config.URL(filepath.Dir(folder))
	cfg.Pipelines[1].Iceberg.Table = icebergNamespace + "." + filepath.Base(folder)

	fmt.Fprintf(options.Out, "Streaming %s JSON orders through an embedded broker into\n", display.Count(orderCount))
	fmt.Fprintf(options.Out, "  Parquet files in %s\n", folder)
	fmt.Fprintf(options.Out, "  an Iceberg table in %s\n", icebergBeside(folder))

	if table != nil {
		cfg.Pipelines[2].ClickHouse.Table = table.name
		fmt.Fprintf(options.Out, "  the ClickHouse table %s\n", table.name)
	}

	fmt.Fprintf(options.Out, "The producer is paced. On the way, one order is malformed and a new field appears.\n\n")

	sent, err := stream(ctx, cfg, uint64(run-1)*orderCount, options.Out)
	if err != nil {
		return err
	}

	return checkTotals(ctx, options.Out, sent, folder, table)
}

// icebergBeside returns the location of the Iceberg table that goes with a run's Parquet folder.
func icebergBeside(folder string) string {
	return filepath.Join(filepath.Dir(folder), icebergNamespace, filepath.Base(folder))
}

func configure(broker, dsn string) (*config.Config, error) {
	text := fmt.Sprintf(lakeConfig, broker)
	if dsn != "" {
		text += fmt.Sprintf(clickHouseConfig, strings.ReplaceAll(dsn, "$", "$$"))
	}

	// Only the DSN can be wrong, and its line in a text that the user has not seen would mean nothing.
	cfg, err := config.Parse([]byte(text), "--dsn")
	if mistakes, ok := errors.AsType[*config.Error](err); ok {
		for i := range mistakes.Problems {
			mistakes.Problems[i].Line, mistakes.Problems[i].Key = 0, ""
		}
	}

	return cfg, err
}

// reserveNames numbers this run so that its folder and table are new: the demo never changes or removes what it finds.
func reserveNames(ctx context.Context, dir string, table *clickHouseTable) (run int, folder string, err error) {
	unwritable := func(err error) error { return fmt.Errorf("%w; name a writable folder with --dir", err) }

	dir, err = filepath.Abs(dir)
	if err != nil {
		return 0, "", unwritable(err)
	}

	if err := os.MkdirAll(dir, 0o777); err != nil {
		return 0, "", unwritable(err)
	}

	for run = 1; ; run++ {
		name := topic
		if run > 1 {
			name += "_" + strconv.Itoa(run)
		}

		if table != nil {
			taken, err := table.choose(ctx, "sinkd_demo_"+name)
			if err != nil {
				return 0, "", err
			}

			if taken {
				continue
			}
		}

		folder = filepath.Join(dir, name)
		if _, err := os.Lstat(icebergBeside(folder)); err == nil {
			continue
		}

		err := os.Mkdir(folder, 0o777)
		if err == nil {
			return run, folder, nil
		}

		if !errors.Is(err, fs.ErrExist) {
			return 0, "", unwritable(err)
		}
	}
}

// stream runs the pipelines until they have delivered every order, and returns the totals of those sent.
func stream(ctx context.Context, cfg *config.Config, firstID uint64, out io.Writer) (totals, error) {
	d, err := daemon.New(cfg, daemon.Options{Log: zap.NewNop()})
	if err != nil {
		return nil, err
	}
	defer d.Close()

	sent := totals{}

	// A failure of any part aborts the others. Success drains the pipelines.
	group, abort := errgroup.WithContext(ctx)
	drain, beginDrain := context.WithCancel(abort)
	defer beginDrain()

	group.Go(func() error { return d.Run(drain, abort) })
	group.Go(func() error { return produce(abort, cfg.Kafka.Brokers[0], firstID, sent) })
	group.Go(func() error {
		err := watch(abort, d, out)
		if err == nil {
			beginDrain()
		}

		return err
	})

	err = group.Wait()
	if ctx.Err() != nil {
		err = errors.New("the demo was stopped by a signal")
	}

	return sent, err
}
