// Package soak runs three instances of the real binary against real servers, under faults.
package soak

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sinkd/sinkd/test/harness"
)

var (
	duration     = flag.Duration("duration", 0, "how long to inject faults; the soak is skipped without it")
	seed         = flag.Uint64("seed", 1, "chooses the faults")
	rate         = flag.Int("rate", 200, "records a second")
	logDir       = flag.String("logs", "", "a folder in which to keep the instances' logs")
	withoutDedup = flag.Bool("without-deduplication", false, "use a table with no window and no position columns, which must fail the soak")
)

const (
	topic          = "events"
	partitions     = 6
	sessionTimeout = 4 * time.Second
)

var pipelines = []string{"table", "files"}

func TestMain(m *testing.M) { harness.Main(m) }

// soak is the servers, the links to them, and the instances.
type soak struct {
	t     *testing.T
	kafka *harness.Broker
	db    *harness.Database
	s3    *harness.S3Server
	// folder is the bucket and path of the Parquet table.
	folder string
	logs   string

	kafkaLink, nativeLink, httpLink, s3Link *harness.Proxy

	// servers is held while any of them is being stopped or started.
	servers sync.Mutex

	// The first instance is never restarted, so that its memory can be watched.
	instances [3]*instance
	// version is the number of the newest field that records may have.
	version atomic.Int64
}

type instance struct {
	config, listen string
	log            *os.File
	process        *harness.Process
}

func TestSoak(t *testing.T) {
	if *duration == 0 {
		t.Skip("run make soak")
	}

	s := newSoak(t)
	for _, in := range s.instances {
		harness.Must(t, s.start(in))
	}

	ctx, cancel := context.WithTimeout(t.Context(), *duration)
	defer cancel()

	var samples []sample
	var running sync.WaitGroup
	producer := s.newProducer()
	running.Go(func() { s.produce(ctx, producer, s.event) })
	running.Go(func() { samples = watch(ctx, s.instances[0].listen) })
	running.Go(func() { s.watchClickHouse(ctx) })
	s.injectFaults(ctx, s.deck())
	running.Wait()

	s.drain(map[string]string{"table": topic, "files": topic})
	s.compare()
	s.summarizeLogs()
	expectFlat(t, samples)
}

// drain waits for each pipeline to catch up with its topic, and stops the instances.
func (s *soak) drain(topics map[string]string) {
	t, healed := s.t, time.Now()

	var draining sync.WaitGroup
	for name, topic := range topics {
		draining.Go(func() {
			group := "sinkd-" + name
			share := s.committedShare(group, topic)

			if err := s.awaitCaughtUp(group, topic); err != nil {
				t.Errorf("pipeline %s did not catch up: %v", name, err)
				return
			}

			t.Logf("pipeline %s had committed %.0f%% of its topic when the faults ended, and the rest %s later",
				name, 100*share, time.Since(healed).Round(100*time.Millisecond))
		})
	}

	draining.Wait()

	for i, in := range s.instances {
		s.expectEmptyBuffers(in)
		if status := in.process.Stop(); status != 0 {
			t.Errorf("instance %d ended with status %d", i, status)
		}
	}
}

// committedShare is only for the report, so it takes what it cannot read for zero.
func (s *soak) committedShare(group, topic string) float64 {
	ends, _ := s.kafka.Server.EndOffsets(topic)
	commits, _ := s.kafka.Server.Committed(group, topic)

	var produced, committed int64
	for partition, end := range ends {
		produced += end
		committed += max(commits[partition].Offset, 0)
	}

	return float64(committed) / float64(max(produced, 1))
}

// awaitCaughtUp allows a backlog as long as it took to produce, as a busy machine may leave most of the topic.
func (s *soak) awaitCaughtUp(group, topic string) error {
	deadline := time.Now().Add(*duration)

	for {
		err := harness.Poll(func() error { return s.kafka.Server.CaughtUp(group, topic) })
		if err == nil || time.Now().After(deadline) {
			return err
		}
	}
}

// newSoakOfKafka starts what every soak has.
func newSoakOfKafka(t *testing.T) *soak {
	s := &soak{t: t, logs: *logDir, kafkaLink: harness.StartProxy(t, harness.FreeAddr(t))}
	if s.logs == "" {
		s.logs = t.TempDir()
	}

	harness.Must(t, os.MkdirAll(s.logs, 0o700))
	s.kafka = harness.StartKafka(t, harness.KafkaOptions{Behind: s.kafkaLink})
	s.kafka.CreateTopic(topic, partitions)

	return s
}

func newSoak(t *testing.T) *soak {
	s := newSoakOfKafka(t)
	s.s3 = harness.StartS3(t)
	s.db = harness.StartClickHouse(t, harness.ClickHouseOptions{}).Database(t)
	s.folder = s.s3.Bucket(t) + "/events"
	s.nativeLink, s.httpLink = harness.StartProxy(t, s.db.Server.TCPAddr), harness.StartProxy(t, s.db.Server.HTTPAddr)
	s.s3Link = harness.StartProxy(t, s.s3.Addr)
	harness.Setenv(t, s.s3.Env())

	for _, name := range pipelines {
		s.kafka.CreateTopic("dead."+name, 1)
	}

	if *withoutDedup {
		s.db.Exec("CREATE TABLE events (id Int64, text String) ENGINE = MergeTree ORDER BY id")
	}

	for i := range s.instances {
		dsn := strings.Replace(s.db.DSN, s.db.Server.TCPAddr, s.nativeLink.Addr, 1)
		if i == 1 {
			dsn = strings.Replace(s.db.HTTPDSN, s.db.Server.HTTPAddr, s.httpLink.Addr, 1)
		}

		proxied := harness.S3Server{Endpoint: "http://" + s.s3Link.Addr}
		s.instances[i] = s.newInstance(i, fmt.Sprintf(tableAndFiles, dsn, proxied.URL(s.folder)))
	}

	return s
}

const tableAndFiles = `pipelines:
  - name: table
    topics: [events]
    dead_letter: {topic: dead.table}
    schema: {new_fields: add}
    batch: {max_wait: 500ms}
    clickhouse: {dsn: %q}
  - name: files
    topics: [events]
    dead_letter: {topic: dead.files}
    parquet: {url: %q, rotate: {max_age: 1500ms}}
`

func (s *soak) newInstance(number int, pipelines string) *instance {
	log, err := os.Create(filepath.Join(s.logs, fmt.Sprintf("%s-%d.log", s.t.Name(), number)))
	harness.Must(s.t, err)
	in := &instance{listen: harness.FreeAddr(s.t), log: log}
	s.t.Cleanup(func() {
		if in.process != nil {
			in.process.Kill()
		}

		_ = log.Close()
	})

	top := fmt.Sprintf("kafka: {brokers: [%q], session_timeout: %s}\nhttp: {listen: %q}\n", s.kafkaLink.Addr, sessionTimeout, in.listen)
	in.config = harness.WriteFile(s.t, "sinkd.yaml", top+pipelines)

	return in
}

func (s *soak) start(in *instance) (err error) {
	cmd := harness.SinkdCommand(s.t, "run", "-c", in.config)
	cmd.Stderr = in.log
	in.process, err = harness.StartProcess(cmd)

	return err
}

// newProducer outlasts every fault, also a connection that is cut before its first answer.
func (s *soak) newProducer() *kgo.Client {
	return s.kafka.Client(kgo.UnknownTopicRetries(-1), kgo.AlwaysRetryEOF())
}

// produce returns once Kafka has all its records. What Kafka holds at the end is the truth.
func (s *soak) produce(ctx context.Context, client *kgo.Client, next func(id int64) *kgo.Record) {
	const perSecond = 5

	tick := time.NewTicker(time.Second / perSecond)
	defer tick.Stop()

	for id := int64(0); ctx.Err() == nil; <-tick.C {
		for range *rate / perSecond {
			id++
			client.Produce(context.Background(), next(id), func(_ *kgo.Record, err error) {
				if err != nil {
					s.t.Errorf("produce: %v", err)
				}
			})
		}
	}

	flush, cancel := context.WithTimeout(context.Background(), harness.Patience)
	defer cancel()

	if err := client.Flush(flush); err != nil {
		s.t.Errorf("produce: %v", err)
	}
}

func (s *soak) event(id int64) *kgo.Record {
	return &kgo.Record{Topic: topic, Partition: int32(id % partitions), Value: value(id, s.version.Load())}
}

// value alternates between the newest field and older ones, and is now and then malformed.
func value(id, version int64) []byte {
	text := fmt.Appendf(nil, `{"id":%d,"text":"t%x","f%d":%d}`, id, uint64(id)*0x9e3779b97f4a7c15, max(version-id%5, 0), id*7)
	if id%997 == 0 {
		return text[:len(text)-1]
	}

	return text
}

// summarizeLogs shows that the faults reached the recovery code.
func (s *soak) summarizeLogs() {
	var all strings.Builder
	for _, in := range s.instances {
		text, err := os.ReadFile(in.log.Name())
		harness.Must(s.t, err)
		all.Write(text)
	}

	for _, message := range []string{"publishing a unit that may have been published", "discarding a unit", "partitions assigned", "table changed"} {
		s.t.Logf("logged %d times: %s", strings.Count(all.String(), message), message)
	}
}
