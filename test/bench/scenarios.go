package main

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/sinkd/sinkd/internal/kafka/registry"
	"github.com/sinkd/sinkd/test/harness"
	"github.com/sinkd/sinkd/test/workload"
)

const (
	seed       = 1
	partitions = 8
	// byATenth tightens a target that must be met with room to spare.
	byATenth = 0.9
)

// plainOrders loads the stream that every scenario measures against, once.
func (b *bench) plainOrders() (s *stream, err error) {
	if b.plain == nil {
		b.plain, err = load(b.kafka, workload.Orders(seed), b.records, partitions)
	}

	return b.plain, err
}

func (b *bench) formats() error {
	plain, err := b.plainOrders()
	if err != nil {
		return err
	}

	avro, avroErr := load(b.kafka, workload.Avro(seed, b.registry.Register("avro", registry.Avro, workload.OrderAvroSchema)), b.records, partitions)
	proto, protoErr := load(b.kafka, workload.Protobuf(seed, b.registry.Register("proto", registry.Protobuf, workload.OrderProtoSchema)), b.records, partitions)

	protoFile := filepath.Join(b.dir, "order.proto")
	if err := cmp.Or(avroErr, protoErr, os.WriteFile(protoFile, []byte(engineProtoSchema), 0o600)); err != nil {
		return err
	}

	avro.keys, proto.keys = []string{"format: avro"}, []string{"format: protobuf"}
	avro.engineSettings = fmt.Sprintf("kafka_format = 'AvroConfluent', format_avro_schema_registry_url = '%s'", b.registry.URL)
	proto.engineSettings = fmt.Sprintf("kafka_format = 'ProtobufSingle', kafka_schema_registry_skip_bytes = 6, kafka_schema = '%s:Order'", protoFile)

	m, err := b.compare(b.sinkd("orders", plain), b.sinkd("avro", avro), b.engine("avro, engine", avro), b.sinkd("protobuf", proto), b.engine("protobuf, engine", proto))
	if err != nil {
		return err
	}

	atMost("avro's own CPU, in orders'", m["avro"].own/m["orders"].own, 1)
	atMost("protobuf's own CPU, in orders'", m["protobuf"].own/m["orders"].own, byATenth)

	for _, name := range []string{"avro", "protobuf"} {
		atLeast(name+"'s rows a second, in engines", m[name].rowsPerSecond/m[name+", engine"].rowsPerSecond, 5)
	}

	return nil
}

func (b *bench) shapes() error {
	plain, plainErr := b.plainOrders()
	shuffled, shuffledErr := load(b.kafka, workload.Shuffled(seed), b.records, partitions)
	wide, wideErr := load(b.kafka, workload.Wide(seed), b.records/6, partitions)

	ragged, raggedErr := load(b.kafka, workload.Ragged(seed), b.records/8, partitions)

	if err := cmp.Or(plainErr, shuffledErr, wideErr, raggedErr); err != nil {
		return err
	}

	ragged.keys = []string{"schema: {overflow: " + workload.RaggedOverflow + "}"}

	m, err := b.compare(b.sinkd("orders", plain), b.sinkd("shuffled", shuffled), b.sinkd("wide", wide), b.sinkd("ragged", ragged))
	if err != nil {
		return err
	}

	orders := m["orders"].own
	atMost("shuffled's own CPU, in orders'", m["shuffled"].own/orders, 1.5*byATenth)
	atMost("wide's own CPU a byte, in orders'", m["wide"].own/wide.meanBytes()/(orders/plain.meanBytes()), 1.5)
	atMost("ragged's own CPU a byte, in orders'", m["ragged"].own/ragged.meanBytes()/(orders/plain.meanBytes()), 1.5)

	return nil
}

// shaping takes many rounds, as its target is nearer than one run is to the next on a shared machine.
func (b *bench) shaping() error {
	plain, err := b.plainOrders()
	if err != nil {
		return err
	}

	m, err := b.compareOver(9*b.rounds, []contender{b.sinkd("orders", plain), b.sinkd("shaped", shaped(*plain))})
	if err != nil {
		return err
	}

	atMost("shaped's own CPU, in orders'", m["shaped"].own/m["orders"].own, 1.3)

	return nil
}

// shaped filters, computes and routes in ways that leave the rows as they are, so that its checksum must be that of orders.
func shaped(orders stream) *stream {
	orders.tables = 5
	orders.keys = []string{
		`transform: {where: "id >= 0 AND country != 'test'", set: {sku: "concat(sku, '')"}}`,
		`routes: [{where: "status = 'paid'", table: t_1}, {where: "status = 'packed'", table: t_2}, ` +
			`{where: "status = 'shipped'", table: t_3}, {where: "status = 'delivered'", table: t_4}]`,
	}

	return &orders
}

func (s *stream) meanBytes() float64 {
	const sampled = 1000

	total := 0
	for record := range s.Records(0, sampled) {
		total += len(record)
	}

	return float64(total) / sampled
}

// cdc has a third as many records as there are orders, since each is ten times the size. Its checksum is that of as many plain orders.
func (b *bench) cdc() error {
	changes, changesErr := load(b.kafka, workload.CDC(seed), b.records/3, partitions)

	plain, plainErr := load(b.kafka, workload.Orders(seed), b.records/3, partitions)

	if err := cmp.Or(changesErr, plainErr); err != nil {
		return err
	}

	changes.keys = []string{"envelope: debezium"}

	m, err := b.compare(b.sinkd("orders", plain), b.sinkd("cdc", changes), b.released.sinkd("cdc, release", changes), b.floor("floor", changes))
	if err != nil {
		return err
	}

	atMost("cdc: own CPU, in floors", m["cdc"].own/m["floor"].own, 2.5)
	judgeAgainstRelease(m, "cdc")

	return nil
}

func (b *bench) many() error {
	const topics = 400

	plain, err := b.plainOrders()
	if err != nil {
		return err
	}

	s := &stream{Workload: plain.Workload, kafka: b.kafka, topic: harness.UniqueName("many"), topics: topics, rows: b.records}
	for i := range uint64(topics) {
		topic := s.topic + "_" + strconv.FormatUint(i, 10)
		if err := cmp.Or(b.kafka.CreateTopic(topic, 1), b.kafka.Load(topic, 1, s.Records(s.rows*i/topics, s.rows*(i+1)/topics))); err != nil {
			return err
		}
	}

	m, err := b.compare(b.sinkd("orders", plain), b.sinkd("many", s))
	if err != nil {
		return err
	}

	atMost("many's own CPU, in orders'", m["many"].own/m["orders"].own, 2)
	atMost("many's peak MiB", m["many"].peakMiB, 512)

	process, err := b.startSinkd("idle", s)
	if err != nil {
		return err
	}
	defer process.Close()

	if err := b.waitForRows(s.rows); err != nil {
		return err
	}

	const settle, watch = 5 * time.Second, 30 * time.Second

	time.Sleep(settle)
	before := cpuTime(process.PID())
	time.Sleep(watch)
	atMost("idle, in percent of a core", 100*float64(cpuTime(process.PID())-before)/float64(watch), 1)

	return nil
}

func (b *bench) startSinkd(name string, s *stream) (*harness.Process, error) {
	if err := b.freshTables(s); err != nil {
		return nil, err
	}

	cmd, err := b.sinkdCommand(name, s, b.clickHouseSink(s))
	if err != nil {
		return nil, err
	}

	return harness.StartProcess(cmd)
}

// scale starts from half of the orders, which are enough for memory to reach its peak.
func (b *bench) scale() error {
	orders, rows := workload.Orders(seed), b.records/2

	plain, plainErr := load(b.kafka, orders, rows, partitions)
	spread, spreadErr := load(b.kafka, orders, rows, 10*partitions)

	long, longErr := load(b.kafka, orders, 10*rows, partitions)

	if err := cmp.Or(plainErr, spreadErr, longErr); err != nil {
		return err
	}

	m, err := b.compare(b.sinkd("orders", plain), b.sinkd("ten times the partitions", spread), b.sinkd("ten times the records", long))
	if err != nil {
		return err
	}

	for _, name := range []string{"ten times the partitions", "ten times the records"} {
		atMost(name+", percent change in own CPU", 100*math.Abs(m[name].own/m["orders"].own-1), 20)
		atMost(name+", percent change in peak memory", 100*math.Abs(m[name].peakMiB/m["orders"].peakMiB-1), 20)
	}

	return nil
}
