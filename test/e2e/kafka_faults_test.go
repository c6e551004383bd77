package e2e

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sinkd/sinkd/test/harness"
)

// succeed runs another command than run on the rig's configuration, and returns what it prints.
func (r *rig) succeed(args ...string) string {
	r.t.Helper()

	listen := r.listen
	defer func() { r.listen = listen }()

	return r.command(0, append(args, "-c", r.config())...)
}

func (r *rig) waitCommitted(partition int32, offset int64) {
	r.t.Helper()
	harness.Eventually(r.t, func() error {
		if at := r.kafka.Committed(r.group, r.topic)[partition].Offset; at != offset {
			return fmt.Errorf("partition %d is committed at %d, want %d", partition, at, offset)
		}

		return nil
	})
}

func (r *rig) failPartition(partition int32, err *kerr.Error, keys ...kmsg.Key) *kfake.FaultHandle {
	return r.kafka.Server.Fake.Fault(kfake.Fault{Keys: keys, Topic: r.topic, Partitions: []int32{partition}, Err: err, Count: -1})
}

func TestAPartitionThatDoesNotMoveIsReported(t *testing.T) {
	t.Parallel()

	// This one has read all that there is, and only waits for its unit to fill.
	patient := newRig(t, harness.FakeKafka(t), 1)
	patient.produceIDs(0, 1)
	patient.start("batch: {max_wait: 1h}")
	patient.waitMetric(1, "sinkd_lag_records")

	r := newRig(t, harness.FakeKafka(t), 3)
	r.produce(0, `{"id":0}`)
	r.produce(1, `{"id":1}`)
	corrupt := r.failPartition(0, kerr.CorruptMessage, kmsg.Fetch)

	p := r.start()
	r.waitCommitted(1, 1)
	r.waitMetric(1, "sinkd_stuck_partitions")
	p.WaitLog(t, "CORRUPT_MESSAGE")

	_, status := r.get("/status")
	expectContains(t, status, `"stuck"`, r.topic+"/0", "CORRUPT_MESSAGE")

	if got := patient.metric("sinkd_stuck_partitions") + patient.metric("sinkd_waiting"); got != 0 {
		t.Error("a partition that waits for batch.max_wait is reported")
	}

	corrupt.Remove()
	r.waitCaughtUp()
	r.waitMetric(0, "sinkd_stuck_partitions")
	r.waitMetric(0, "sinkd_waiting")
	r.expectIDsOnce(2)
}

func TestAPartitionWithNoLeaderStopsNoOther(t *testing.T) {
	t.Parallel()

	r := newRig(t, harness.FakeKafka(t), 2)
	r.produce(0, `{"id":0}`)
	r.produce(1, `{"id":1}`)
	leaderless := r.failPartition(0, kerr.LeaderNotAvailable, kmsg.Fetch, kmsg.ListOffsets)

	p := r.start()
	p.WaitLog(t, "list the offsets of "+r.topic+"/0")
	r.waitCommitted(1, 1)
	r.produce(1, `{"id":2}`)
	r.waitCommitted(1, 2)

	leaderless.Remove()
	r.waitCaughtUp()
	r.waitMetric(0, "sinkd_waiting")
	r.expectIDsOnce(3)
}

// damagingListener changes a word in all that a broker sends, as a failing disk would.
type damagingListener struct{ net.Listener }

type damagingConn struct{ net.Conn }

func (l damagingListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return damagingConn{conn}, err
}

func (c damagingConn) Write(data []byte) (int, error) {
	return c.Conn.Write(bytes.ReplaceAll(data, []byte("fragile"), []byte("damaged")))
}

func TestADamagedBatchBlocksItsPartitionUntilSkipped(t *testing.T) {
	t.Parallel()

	r := newRig(t, harness.FakeKafka(t, kfake.ListenFn(func(network, address string) (net.Listener, error) {
		listener, err := net.Listen(network, address)
		return damagingListener{listener}, err
	})), 2)

	producer := r.kafka.Client(kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ManualFlushing())
	for _, batch := range [][]string{{`{"id":0}`}, {`{"id":8}`, `{"id":9,"note":"fragile"}`}, {`{"id":1}`}} {
		for _, value := range batch {
			producer.Produce(t.Context(), &kgo.Record{Topic: r.topic, Value: []byte(value)}, nil)
		}

		harness.Must(t, producer.Flush(t.Context()))
	}

	if report := r.withKeys(1, "check"); strings.Count(report, "fails its checksum") != 1 {
		t.Errorf("check does not list the batch once:\n%s", report)
	}

	p := r.start(r.deadLetterKey())
	r.waitMetric(1, "sinkd_blocked", "unreadable")
	expectContains(t, p.Logs(), r.topic+"/0 offset 1", "offsets 1-2 fails its checksum", "sinkd skip")
	r.produce(1, `{"id":2}`)
	r.waitCommitted(1, 1)
	r.waitCommitted(0, 1)

	r.succeed("skip", "--topic", r.topic, "--partition", "0", "--offset", "1")
	r.waitCaughtUp()
	r.waitMetric(2, "sinkd_records_total", "skipped")
	r.waitMetric(0, "sinkd_blocked")
	r.expectIDsOnce(3)
	r.succeed("verify")
}

func TestCopiedOffsetsAreFollowed(t *testing.T) {
	t.Parallel()

	const copied, created = "copied from another cluster", "was recreated"

	sinceTheRelease := regexp.MustCompile(`("topic_id":"[^"]*").*`)

	for name, c := range map[string]struct {
		clusterID string
		// shift is how many of the first records the second topic lacks.
		shift            int
		restamp, release bool
		verdict          string
	}{
		"another cluster":                  {clusterID: "standby", restamp: true, verdict: copied},
		"a translated offset":              {clusterID: "primary", shift: 3, restamp: true, verdict: copied},
		"an exact copy":                    {clusterID: "primary", verdict: copied},
		"the last release's commit":        {clusterID: "standby", release: true, verdict: copied},
		"a commit that outlived its topic": {clusterID: "primary", restamp: true, verdict: created},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, harness.FakeKafka(t, kfake.ClusterID("primary")), 1)
			r.produceIDs(0, 10)
			r.runOnce(0)

			commit, copies := r.kafka.Committed(r.group, r.topic)[0], r.kafka.ReadTopic(r.topic)[c.shift:]
			if c.release {
				commit.Metadata = sinceTheRelease.ReplaceAllString(commit.Metadata, "$1}")
			}

			r.kafka = harness.FakeKafka(t, kfake.ClusterID(c.clusterID))
			r.kafka.CreateTopic(r.topic, 1)

			for _, record := range copies {
				if c.restamp {
					record.Timestamp = time.Now()
				}

				r.kafka.ProduceRecords(&kgo.Record{Topic: r.topic, Value: record.Value, Timestamp: record.Timestamp})
			}

			r.produceIDs(10, 12)
			r.admin(func(ctx context.Context, admin *kadm.Client) error {
				offset := kadm.Offset{Topic: r.topic, At: int64(len(copies)), LeaderEpoch: -1, Metadata: commit.Metadata}
				return admin.CommitAllOffsets(ctx, r.group, kadm.Offsets{r.topic: {0: offset}})
			})

			left := 2
			if c.verdict == created {
				left = 12
			}

			expectContains(t, r.succeed("check"), c.verdict, fmt.Sprint("has ", left, " offsets to read"))
			expectContains(t, r.runOnce(0), c.verdict)
			r.expect("SELECT count(), arraySort(groupUniqArray(id)) = range(12) FROM t", fmt.Sprint(10+left, "|1"))

			if again := r.runOnce(0); strings.Contains(again, c.verdict) {
				t.Errorf("the next run says so again:\n%s", again)
			}
		})
	}
}

func TestFetchKeysReachTheBroker(t *testing.T) {
	t.Parallel()

	r := newRig(t, harness.FakeKafka(t), 1)
	r.kafkaKeys = "rack: near, isolation: read_uncommitted, fetch: {max_wait: 700ms, max_bytes: 6MiB}"
	r.top = "memory_limit: 512MiB"
	r.produceIDs(0, 3)

	fetches := func(matches func(*kmsg.FetchRequest) bool) *kfake.FaultHandle {
		return r.kafka.Server.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Observe: true, Count: -1, When: func(request kmsg.Request) bool {
			return matches(request.(*kmsg.FetchRequest))
		}})
	}

	full := fetches(func(f *kmsg.FetchRequest) bool { return f.MaxBytes == 6<<20 })
	wrong := fetches(func(f *kmsg.FetchRequest) bool {
		return f.Rack != "near" || f.IsolationLevel != 0 || f.MaxWaitMillis != 700 || f.MaxBytes > 6<<20
	})

	r.runOnce(0)
	r.expectIDsOnce(3)

	if full.Hits() == 0 || wrong.Hits() > 0 {
		t.Errorf("%d fetches asked for max_bytes, and %d had other settings", full.Hits(), wrong.Hits())
	}
}
