// Command demo is `make demo`: it starts a broker and ClickHouse, and streams orders through the sinkd binary.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/sinkd/sinkd/internal/command/demo/sample"
	"github.com/sinkd/sinkd/internal/display"
	"github.com/sinkd/sinkd/test/harness"
)

const partitions = 4

const configuration = `kafka: {brokers: [%q]}
http: {listen: %q}
pipelines:
  - name: orders
    topics: [orders]
    schema:
      columns: {price: "Decimal(18,4)", created_at: "DateTime64(6)", order_uuid: UUID}
    clickhouse: {dsn: %q}
`

const query = "SELECT country, count() AS orders, sum(qty * price) AS revenue FROM shop.orders GROUP BY country ORDER BY revenue DESC"

func main() {
	orders := flag.Int64("orders", 1_000_000, "how many orders to stream")
	apache := flag.Bool("apache", false, "start Apache Kafka, which needs Java, in place of the in-process broker")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, max(*orders, 1), *apache)
	stop()

	if err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, orders int64, apache bool) error {
	dir, err := os.MkdirTemp("", "sinkd-demo-")
	if err != nil {
		return err
	}

	defer func() { _ = os.RemoveAll(dir) }()

	fmt.Println("Building sinkd")

	binary, err := harness.BuildSinkd(dir)
	if err != nil {
		return err
	}

	fmt.Println("Starting a broker and ClickHouse; the first run downloads what is missing")

	broker, err := startBroker(apache)
	if err != nil {
		return err
	}
	defer broker.Close()

	server, err := harness.NewClickHouse(harness.ClickHouseOptions{})
	if err != nil {
		return err
	}
	defer server.Close()

	port, err := harness.ReservePort()
	if err != nil {
		return err
	}

	listen, file := "127.0.0.1:"+strconv.Itoa(port), filepath.Join(dir, "sinkd.yaml")
	text := fmt.Sprintf(configuration, broker.Addr, listen, server.DSN("shop"))
	if err := errors.Join(broker.CreateTopic("orders", partitions), os.WriteFile(file, []byte(text), 0o600)); err != nil {
		return err
	}

	fmt.Printf("\n$ cat sinkd.yaml\n%s\n$ sinkd run -c sinkd.yaml\n", text)

	sinkd, err := harness.StartProcess(exec.Command(binary, "run", "-c", file))
	if err != nil {
		return err
	}
	defer sinkd.Close()

	if err := stream(ctx, broker, sinkd, orders); err != nil {
		return fmt.Errorf("%w\n%s", err, sinkd.Logs())
	}

	if status := sinkd.Stop(); status != 0 {
		return fmt.Errorf("sinkd exited with status %d\n%s", status, sinkd.Logs())
	}

	return showResult(server, orders)
}

func startBroker(apache bool) (*harness.KafkaServer, error) {
	if apache {
		return harness.NewKafka(harness.KafkaOptions{})
	}

	return harness.NewFakeKafka()
}

// stream produces the orders, and prints the rate at which their offsets are committed.
func stream(ctx context.Context, broker *harness.KafkaServer, sinkd *harness.Process, orders int64) error {
	failed := make(chan error, 1)
	go func() {
		err := broker.Load("orders", partitions, func(yield func([]byte) bool) {
			var value []byte
			for id := range uint64(orders) {
				order := sample.NewOrder(1, id)
				value = order.AppendJSON(value[:0])
				if !yield(value) || ctx.Err() != nil {
					return
				}
			}
		})
		if err != nil {
			failed <- err
		}
	}()

	var before int64
	for moved := time.Now(); before < orders; {
		looked := time.Now()

		select {
		case <-time.After(time.Second):
		case err := <-failed:
			return err
		case <-sinkd.Done():
			return errors.New("sinkd exited")
		case <-ctx.Done():
			return context.Cause(ctx)
		}

		commits, err := broker.Committed("sinkd-orders", "orders")
		if err != nil {
			return err
		}

		var delivered int64
		for _, commit := range commits {
			delivered += commit.Offset
		}

		rate := float64(delivered-before) / time.Since(looked).Seconds()
		fmt.Printf("%9s of %s orders  %9s rows/s\n", display.Count(delivered), display.Count(orders), display.Count(int64(rate)))

		if delivered > before {
			before, moved = delivered, time.Now()
		} else if time.Since(moved) > harness.Patience {
			return errors.New("sinkd has stalled")
		}
	}

	return nil
}

func showResult(server *harness.ClickHouseServer, orders int64) error {
	counts, err := server.Text("", "SELECT count(), uniqExact(id) FROM shop.orders")
	if err != nil {
		return err
	}

	if want := fmt.Sprintf("%d\t%[1]d", orders); strings.TrimSpace(counts) != want {
		return fmt.Errorf("the table's rows and distinct ids are %q, not %q", counts, want)
	}

	result, err := server.Text("", query+" FORMAT PrettyCompactNoEscapes")
	if err == nil {
		fmt.Printf("\nEach order is in ClickHouse once.\n\n%s\n%s", query, result)
	}

	return err
}
