package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/sinkd/sinkd/internal/kafka/registry/registrytest"
	"github.com/sinkd/sinkd/test/harness"
	"github.com/sinkd/sinkd/test/workload"
)

const database = "bench"

// bench holds the servers. The fake broker runs in this process, whose CPU is not counted.
type bench struct {
	settings
	dir        string
	clickhouse *harness.ClickHouseServer
	kafka      *harness.KafkaServer
	listener   *brokerListener
	registry   *registrytest.Server
	plain      *stream
	// released measures the last release's binary on the same servers.
	released *bench
}

func newBench(s settings) (b *bench, err error) {
	b = &bench{settings: s, listener: &brokerListener{}, registry: registrytest.New(nil)}
	if b.dir, err = os.MkdirTemp("", "sinkd-bench-"); err != nil {
		return nil, err
	}

	if b.kafka, err = harness.NewFakeKafka(kfake.ListenFn(b.listener.listen)); err != nil {
		return nil, err
	}

	b.clickhouse, err = harness.NewClickHouse(harness.ClickHouseOptions{Direct: true})

	return b, err
}

func (b *bench) close() {
	b.clickhouse.Close()
	b.kafka.Close()
	b.registry.Close()
	_ = os.RemoveAll(b.dir)
}

// stream is a workload that has been loaded into one topic, or into topic_0, topic_1 and so on.
type stream struct {
	workload.Workload
	kafka  *harness.KafkaServer
	topic  string
	topics int
	rows   uint64
	// dsn, if set, is how sinkd reaches ClickHouse.
	dsn string
	// keys are further keys of sinkd's pipeline, and engineSettings those of the engine's table.
	keys           []string
	engineSettings string
	// tables, if it is more than topics, is how many the routes need.
	tables int
}

func load(kafka *harness.KafkaServer, w workload.Workload, rows uint64, partitions int) (*stream, error) {
	s := &stream{Workload: w, kafka: kafka, topic: harness.UniqueName(w.Name), topics: 1, rows: rows, engineSettings: "kafka_format = 'JSONEachRow'"}
	if err := kafka.CreateTopic(s.topic, partitions); err != nil {
		return nil, err
	}

	return s, kafka.LoadKeyed(s.topic, partitions, w.Keyed(0, rows))
}

func (b *bench) exec(statements ...string) error {
	for _, statement := range statements {
		if err := b.clickhouse.Exec(database, statement); err != nil {
			return err
		}
	}

	return nil
}

func (b *bench) value(query string) (string, error) {
	text, err := b.clickhouse.Text(database, query)
	return strings.Join(strings.Fields(text), " "), err
}

// freshTables makes empty tables t_0, t_1 and so on, which deduplicate and do not merge.
func (b *bench) freshTables(s *stream) error {
	err := cmp.Or(b.clickhouse.Exec("default", "DROP DATABASE IF EXISTS "+database+" SYNC"), b.clickhouse.Exec("default", "CREATE DATABASE "+database))

	create := s.DDL
	if s.Name == "cdc" {
		create = s.MirrorDDL
	}

	for i := 0; i < max(s.topics, s.tables) && err == nil; i++ {
		table := "t_" + strconv.Itoa(i)
		err = b.exec(create(table)+" SETTINGS non_replicated_deduplication_window = 1000", "SYSTEM STOP MERGES "+table)
	}

	return err
}

// checksum leaves out the columns that sinkd fills by itself.
func (b *bench) checksum() (string, error) {
	return b.value(workload.ChecksumQuery("(SELECT * EXCEPT '^(_.*|is_deleted)$' FROM merge('^t_'))"))
}

// timeProcess runs a process to its end.
func (b *bench) timeProcess(cmd *exec.Cmd, rows uint64) (sample, error) {
	start, serverBefore := time.Now(), cpuTime(b.clickhouse.PID())

	process, err := harness.StartProcess(cmd)
	if err != nil {
		return sample{}, err
	}
	defer process.Close()

	var result sample
	for running := true; running; {
		select {
		case <-process.Done():
			running = false
		case <-time.After(25 * time.Millisecond):
			result.peakMiB = max(result.peakMiB, peakMiB(process.PID()))
		}

		if time.Since(start) > 10*time.Minute {
			return sample{}, fmt.Errorf("it has not ended:\n%s", process.Logs())
		}
	}

	state := process.State()
	if !state.Success() {
		return sample{}, fmt.Errorf("%s\n%s", state, process.Logs())
	}

	result.rowsPerSecond = float64(rows) / time.Since(start).Seconds()
	result.own, result.server = perRow(state.UserTime()+state.SystemTime(), rows), perRow(cpuTime(b.clickhouse.PID())-serverBefore, rows)

	return result, nil
}

// sinkdCommand leaves every setting that affects speed or memory at its default.
func (b *bench) sinkdCommand(name string, s *stream, sink string, args ...string) (*exec.Cmd, error) {
	port, err := harness.ReservePort()
	if err != nil {
		return nil, err
	}

	topics := "topics: [" + s.topic + "]"
	if s.topics > 1 {
		topics = "topic_pattern: '" + s.topic + `_(\d+)'`
	}

	keys := append([]string{"name: " + harness.UniqueName("bench"), topics, sink}, s.keys...)
	path := filepath.Join(b.dir, "sinkd.yaml")
	text := fmt.Sprintf("kafka: {brokers: [%q]}\nschema_registry: {url: %q}\nhttp: {listen: '127.0.0.1:%d', pprof: %t}\npipelines:\n  - %s\n",
		s.kafka.Addr, b.registry.URL, port, b.profiles != "", strings.Join(keys, "\n    "))

	if b.profiles != "" {
		go saveProfile(port, filepath.Join(b.profiles, strings.NewReplacer(" ", "-", ",", "").Replace(name)+".prof"))
	}

	return exec.Command(b.binary, append([]string{"run", "-c", path}, args...)...), os.WriteFile(path, []byte(text), 0o600)
}

func (b *bench) clickHouseSink(s *stream) string {
	table := "t_0"
	if s.topics > 1 {
		table = "t_$1"
	}

	return fmt.Sprintf("clickhouse: {dsn: %q, table: %s}", cmp.Or(s.dsn, b.clickhouse.DSN(database)), table)
}

func (b *bench) deliver(name string, s *stream, sink string) (sample, error) {
	if err := b.freshTables(s); err != nil {
		return sample{}, err
	}

	cmd, err := b.sinkdCommand(name, s, sink, "--until-caught-up")
	if err != nil {
		return sample{}, err
	}

	return b.timeProcess(cmd, s.rows)
}

func (b *bench) sinkd(name string, s *stream) contender {
	return contender{name: name, sameAs: s.records(), run: func() (sample, error) {
		result, err := b.deliver(name, s, b.clickHouseSink(s))
		if err == nil {
			result.checksum, err = b.checksum()
		}

		if err == nil && !strings.HasPrefix(result.checksum, strconv.FormatUint(s.rows, 10)+" ") {
			err = fmt.Errorf("rows and checksum are %s for %d records", result.checksum, s.rows)
		}

		return result, err
	}}
}

// records names the stream's values, which do not depend on their encoding or on how they are spread.
func (s *stream) records() string {
	if s.Name == "shuffled" || s.Name == "wide" || s.Name == "ragged" {
		return fmt.Sprint(s.Name, s.rows)
	}

	return fmt.Sprint("orders", s.rows)
}

// parquet writes the same types as the table has, and is checked by loading its files into that.
func (b *bench) parquet(name string, s *stream, codec string) contender {
	return contender{name: name, sameAs: s.records(), run: func() (sample, error) {
		dir := filepath.Join(b.dir, "lake")
		defer os.RemoveAll(dir)

		if err := b.freshTables(s); err != nil {
			return sample{}, err
		}

		columns, err := b.clickhouse.Query(database, "SELECT name, type FROM system.columns WHERE database = currentDatabase() ORDER BY position")
		if err != nil {
			return sample{}, err
		}

		var names, types []string
		for _, column := range columns {
			names, types = append(names, column[0]), append(types, fmt.Sprintf("%s: %q", column[0], column[1]))
		}

		sink := fmt.Sprintf("parquet: {url: %q, compression: %s}\n    schema: {columns: {%s}}", dir, codec, strings.Join(types, ", "))

		result, err := b.deliver(name, s, sink)
		if err != nil {
			return sample{}, err
		}

		files := filepath.Join(dir, "*.parquet")
		if err := b.exec(fmt.Sprintf("INSERT INTO t_0 SELECT %s FROM file('%s')", strings.Join(names, ", "), files)); err != nil {
			return sample{}, err
		}

		size, sizeErr := sizeOfFiles(files)
		result.server, result.bytes = 0, float64(size)/float64(s.rows)
		result.checksum, err = b.checksum()

		return result, cmp.Or(sizeErr, err)
	}}
}

func sizeOfFiles(pattern string) (size int64, err error) {
	paths, err := filepath.Glob(pattern)
	if err != nil {
		return 0, err
	}

	for _, path := range paths {
		info, err := os.Stat(path)
		if err != nil {
			return 0, err
		}

		size += info.Size()
	}

	return size, nil
}

// engine is ClickHouse's Kafka table engine, with a materialized view.
func (b *bench) engine(name string, s *stream) contender {
	return contender{name: name, sameAs: s.records(), run: func() (sample, error) {
		if err := b.freshTables(s); err != nil {
			return sample{}, err
		}

		columns, selected := s.engineColumns()
		err := b.exec(fmt.Sprintf(`CREATE TABLE queue (%s) ENGINE = Kafka SETTINGS kafka_broker_list = '%s', kafka_topic_list = '%s',
			kafka_group_name = '%s', kafka_num_consumers = 2, kafka_thread_per_consumer = 1, kafka_max_block_size = 100000,
			kafka_poll_max_batch_size = 100000, kafka_flush_interval_ms = 1000, date_time_input_format = 'best_effort', precise_float_parsing = 1, %s`,
			columns, s.kafka.Addr, s.topic, harness.UniqueName("engine"), s.engineSettings))

		start, before := time.Now(), cpuTime(b.clickhouse.PID())

		if err == nil {
			err = b.exec("CREATE MATERIALIZED VIEW pump TO t_0 AS SELECT " + selected + " FROM queue")
		}

		if err == nil {
			err = b.waitForRows(s.rows)
		}

		if err != nil {
			return sample{}, err
		}

		result := sample{rowsPerSecond: float64(s.rows) / time.Since(start).Seconds(), server: perRow(cpuTime(b.clickhouse.PID())-before, s.rows)}

		if err := b.exec("DROP TABLE pump SYNC", "DROP TABLE queue SYNC"); err != nil {
			return sample{}, err
		}

		result.checksum, err = b.checksum()

		return result, err
	}}
}

func (b *bench) waitForRows(want uint64) error {
	last, lastChange := "", time.Now()
	for time.Since(lastChange) < time.Minute {
		rows, err := b.value("SELECT sum(total_rows) FROM system.tables WHERE database = currentDatabase() AND name LIKE 't\\_%'")
		if n, _ := strconv.ParseUint(rows, 10, 64); err != nil || n >= want {
			return err
		}

		if rows != last {
			last, lastChange = rows, time.Now()
		}

		time.Sleep(200 * time.Millisecond)
	}

	cause, _ := b.value("SELECT exceptions.text FROM system.kafka_consumers")

	return errors.New("stuck at " + last + " rows: " + cause[:min(len(cause), 600)])
}
