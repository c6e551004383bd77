package e2e

import (
	"encoding/hex"
	"flag"
	"fmt"
	"hash/crc32"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sinkd/sinkd/internal/kafka/records/recordstest"
	"github.com/sinkd/sinkd/test/harness"
)

var expansionSeeds = flag.Uint64("expansion-seeds", 0, "how many seeds of the search over record shapes to run")

const expansionLimitMiB = 256

// expansion is an input that takes far more memory as rows than it does in Kafka.
type expansion struct {
	codec              recordstest.StreamCodec
	tables, partitions int
	records, batchSize int
	// Each record has so many bytes of text, of which noise do not compress, and so many entries in a list.
	text, noise, entries int
	// columns is how many more the table has. One record in a hundred fills them.
	columns int
}

const stackFrame = "at com.example.shop.OrderService.place(OrderService.java:42) "

// chooseExpansion makes about twice memory_limit of rows.
func chooseExpansion(random *rand.Rand) expansion {
	between := func(least, most float64) int { return int(least * math.Pow(most/least, random.Float64())) }

	e := expansion{codec: recordstest.StreamCodecs[random.IntN(len(recordstest.StreamCodecs))], tables: between(1, 40), partitions: between(1, 9)}
	switch random.IntN(3) {
	case 0:
		e.text = between(500, 12<<20)
		e.noise = e.text / between(10, 10_000)
	case 1:
		e.entries = between(20, 200_000)
	default:
		e.columns = between(50, 600)
	}

	const entryBytes = 32

	e.records = 2 * expansionLimitMiB << 20 / (e.text + (e.entries+e.columns)*entryBytes)
	e.batchSize = between(1, float64(e.records))

	// A batch of one block must be decompressed whole, and has a limit of its own.
	if e.codec.Whole {
		e.batchSize = max(min(e.batchSize, 24<<20/(e.text+2*e.entries+100)), 1)
	}

	e.batchSize = max(e.batchSize, e.records/2000)

	return e
}

// produce returns the sum of the checksums of the texts.
func (e expansion) produce(r *rig, topics []string) (checksums uint64) {
	client, random := r.kafka.Client(), rand.NewChaCha8([32]byte{})
	frames := strings.Repeat(stackFrame, e.text/len(stackFrame)+1)[:e.text-e.noise]
	entries := strings.TrimSuffix(strings.Repeat("1,", e.entries), ",")

	var wide string
	for i := range e.columns {
		wide += fmt.Sprintf(`,"c%d":1`, i)
	}

	var value []byte
	noise := make([]byte, e.noise/2)

	for batch := 0; batch*e.batchSize < e.records; batch++ {
		data := recordstest.EncodeStream(e.codec, func(yield func([]byte) bool) {
			for id := batch * e.batchSize; id < min((batch+1)*e.batchSize, e.records); id++ {
				_, _ = random.Read(noise)
				value = fmt.Appendf(value[:0], `{"id":%d,"entries":[%s],"text":"`, id, entries)
				textAt := len(value)
				value = append(hex.AppendEncode(value, noise), frames...)
				checksums += uint64(crc32.ChecksumIEEE(value[textAt:]))

				value = append(value, '"')
				if id%100 == 0 {
					value = append(value, wide...)
				}

				yield(append(value, '}'))
			}
		})

		topic := topics[batch%len(topics)]
		request := kmsg.NewPtrProduceRequest()
		request.Acks, request.Topics = -1, []kmsg.ProduceRequestTopic{{
			Topic: topic, TopicID: r.kafka.Server.Fake.TopicInfo(topic).TopicID,
			Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: int32(batch / len(topics) % e.partitions), Records: data}},
		}}

		response, err := request.RequestWith(r.t.Context(), client)
		harness.Must(r.t, err)
		harness.Must(r.t, kerr.ErrorForCode(response.Topics[0].Partitions[0].ErrorCode))
	}

	return checksums
}

// deliver has ClickHouse keep only a digest of each row, which spares it the work of storing them.
func (e expansion) deliver(t *testing.T) {
	r := newRig(t, harness.FakeKafka(t), 1)
	r.top = fmt.Sprintf("memory_limit: %dMiB", expansionLimitMiB)
	r.db.Exec("CREATE TABLE digests (id UInt32, text UInt64, entries UInt64, c0 UInt64) ENGINE Memory")

	columns := "c0 Int256"
	for i := 1; i < e.columns; i++ {
		columns += fmt.Sprintf(", c%d Int256", i)
	}

	var topics []string
	for i := range e.tables {
		topics = append(topics, fmt.Sprint("logs_", i))
		r.kafka.CreateTopic(topics[i], e.partitions, "max.message.bytes=100000000")
		r.db.Exec(
			fmt.Sprintf("CREATE TABLE %s (id UInt32, text String, entries Array(Int256), %s) ENGINE Null", topics[i], columns),
			fmt.Sprintf("CREATE MATERIALIZED VIEW %[1]s_view TO digests AS SELECT id, CRC32(text) AS text, arraySum(entries) AS entries, c0 FROM %[1]s", topics[i]))
	}

	checksums := e.produce(r, topics)
	p := r.start("topics: ["+strings.Join(topics, ",")+"]", fmt.Sprintf("clickhouse: {dsn: %q}", r.dsn), "batch: {max_wait: 5s}")

	for _, topic := range topics {
		r.kafka.WaitCaughtUp(r.group, topic)
	}

	t.Logf("%+v", e)
	expectPeakWithinLimit(t, p)
	r.expect(fmt.Sprintf("SELECT count(), uniqExact(id), sum(text), countIf(entries != %d OR c0 != (%t AND id %% 100 = 0)) FROM digests", e.entries, e.columns > 0),
		fmt.Sprintf("%d|%[1]d|%d|0", e.records, checksums))
}

func expectPeakWithinLimit(t *testing.T, p *harness.Process) {
	peak := peakResidentMiB(t, p)
	t.Logf("%d MiB at the peak, with a limit of %d", peak, expansionLimitMiB)

	if peak > expansionLimitMiB*5/4 {
		t.Fail()
	}
}

func TestListsOfEmptyObjectsStayWithinTheMemoryLimit(t *testing.T) {
	t.Parallel()
	harness.WithoutRaceDetector(t)

	r := newRig(t, harness.FakeKafka(t), 1)
	r.top = fmt.Sprintf("memory_limit: %dMiB", expansionLimitMiB)

	var members []string
	for i := range 200 {
		members = append(members, fmt.Sprintf(`"m%d":1`, i))
	}

	r.produce(0, `{"id":0,"list":[{`+strings.Join(members, ",")+`}]}`)
	r.produce(0, slices.Repeat([]string{`{"id":9,"list":[` + strings.Repeat("{},", 300_000) + `{}]}`}, 8)...)
	r.produce(0, `{"id":1}`)

	p := r.start(r.deadLetterKey())
	r.waitCaughtUp()
	expectPeakWithinLimit(t, p)
	r.expectIDsOnce(2)
	r.waitMetric(8, "sinkd_records_total", "dead_letter")
}

func TestABatchThatExpandsFarStaysWithinTheMemoryLimit(t *testing.T) {
	t.Parallel()
	harness.WithoutRaceDetector(t)
	expansion{codec: recordstest.Zstd, tables: 1, partitions: 1, records: 220_000, batchSize: 220_000, text: 2000}.deliver(t)
}

func TestAnyShapeAndRatioStaysWithinTheMemoryLimit(t *testing.T) {
	if *expansionSeeds == 0 {
		t.Skip("make test-kafka runs this")
	}

	harness.WithoutRaceDetector(t)

	for seed := range *expansionSeeds {
		t.Run(fmt.Sprint(seed), chooseExpansion(rand.New(rand.NewPCG(seed, 0))).deliver)
	}
}

func TestARecordThatExpandsPastTheLimitBlocksUntilSkipped(t *testing.T) {
	t.Parallel()
	harness.WithoutRaceDetector(t)

	r := newRig(t, harness.FakeKafka(t), 1)
	r.top = "memory_limit: 64MiB"
	expansion{codec: recordstest.Zstd, partitions: 1, records: 1, batchSize: 1, text: 100 << 20}.produce(r, []string{r.topic})
	r.produceIDs(0, 2)

	p := r.start()
	r.waitMetric(1, "sinkd_blocked", "unreadable")
	expectContains(t, p.Logs(), r.topic+"/0 offset 0", "raise limits.max_record_bytes")

	r.succeed("skip", "--topic", r.topic, "--partition", "0", "--offset", "0")
	r.waitCaughtUp()
	r.expectIDsOnce(2)

	if peak := peakResidentMiB(t, p); peak > 100 {
		t.Errorf("the peak is %d MiB", peak)
	}
}
