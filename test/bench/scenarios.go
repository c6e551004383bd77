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
)

// plainOrders loads the stream that every scenario measures against, once.
func (b *bench) plainOrders() (s *stream, err error) {
	if b.plain == nil {
		b.plain, err = load(b.kafka, workload.Orders(seed), b.records, partitions)
	}

	return b.plain, err
}

func (b *bench) orders() error {
	s, err := b.plainOrders()
	if err != nil {
		return err
	}

	m, err := b.againstEngine(s, b.parquet("sinkd to Parquet", s))
	if err == nil {
		atMost("Parquet's CPU, in floors", m["sinkd to Parquet"].own/m["floor"].own, 3.5)
	}

	return err
}

func (b *bench) apache() error {
	kafka, err := harness.NewKafka(harness.KafkaOptions{})
	if err != nil {
		return err
	}
	defer kafka.Close()

	s, err := load(kafka, workload.Orders(seed), b.records, partitions)
	if err == nil {
		_, err = b.againstEngine(s)
	}

	return err
}

func (b *bench) againstEngine(s *stream, others ...contender) (map[string]sample, error) {
	m, err := b.compare(append([]contender{b.engine("engine", s), b.sinkd("sinkd", s), b.floor("floor", s)}, others...)...)
	if err != nil {
		return nil, err
	}

	atLeast("rows a second, in engines", m["sinkd"].rowsPerSecond/m["engine"].rowsPerSecond, 7)
	atLeast("the engine's CPU, in sinkd's with the server's", m["engine"].total()/m["sinkd"].total(), 7)
	atMost("own CPU, in floors", m["sinkd"].own/m["floor"].own, 2)
	atMost("peak MiB", m["sinkd"].peakMiB, 256)

	return m, nil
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

	for _, name := range []string{"avro", "protobuf"} {
		atMost(name+"'s own CPU, in orders'", m[name].own/m["orders"].own, 1)
		atLeast(name+"'s rows a second, in engines", m[name].rowsPerSecond/m[name+", engine"].rowsPerSecond, 5)
	}

	return nil
}

func (b *bench) shapes() error {
	plain, err := b.plainOrders()
	if err != nil {
		return err
	}

	shuffled, shuffledErr := load(b.kafka, workload.Shuffled(seed), b.records, partitions)

	wide, wideErr := load(b.kafka, workload.Wide(seed), b.records/6, partitions)
	if err := cmp.Or(shuffledErr, wideErr); err != nil {
		return err
	}

	m, err := b.compare(b.sinkd("orders", plain), b.sinkd("shuffled", shuffled), b.sinkd("wide", wide))
	if err != nil {
		return err
	}

	atMost("shuffled's own CPU, in orders'", m["shuffled"].own/m["orders"].own, 1.5)
	atMost("wide's own CPU a byte, in orders'", m["wide"].own/wide.meanBytes()/(m["orders"].own/plain.meanBytes()), 1.5)

	return nil
}

func (b *bench) ragged() error {
	plain, err := b.plainOrders()
	if err != nil {
		return err
	}

	ragged, err := load(b.kafka, workload.Ragged(seed), b.records/8, partitions)
	if err != nil {
		return err
	}

	ragged.keys = []string{"schema: {overflow: " + workload.RaggedOverflow + "}"}

	m, err := b.compare(b.sinkd("orders", plain), b.sinkd("ragged", ragged))
	if err == nil {
		atMost("ragged's own CPU a byte, in orders'", m["ragged"].own/ragged.meanBytes()/(m["orders"].own/plain.meanBytes()), 1.5)
	}

	return err
}

// shaped filters, computes and routes in ways that leave the rows as they are, so that its checksum must be that of orders.
func (b *bench) shaped() error {
	plain, err := b.plainOrders()
	if err != nil {
		return err
	}

	shaped := *plain
	shaped.tables = 5
	shaped.keys = []string{
		`transform: {where: "id >= 0 AND country != 'test'", set: {sku: "concat(sku, '')"}}`,
		`routes: [{where: "status = 'paid'", table: t_1}, {where: "status = 'packed'", table: t_2}, ` +
			`{where: "status = 'shipped'", table: t_3}, {where: "status = 'delivered'", table: t_4}]`,
	}

	m, err := b.compare(b.sinkd("orders", plain), b.sinkd("shaped", &shaped))
	if err == nil {
		atMost("shaped's own CPU a row, in orders'", m["shaped"].own/m["orders"].own, 1.3)
	}

	return err
}

func (s *stream) meanBytes() float64 {
	const sampled = 1000

	total := 0
	for record := range s.Records(0, sampled) {
		total += len(record)
	}

	return float64(total) / sampled
}

// changeEvents loads a third as many records as there are orders, since each is ten times the size.
func (b *bench) changeEvents() (*stream, error) {
	changes, err := load(b.kafka, workload.CDC(seed), b.records/3, partitions)
	if err != nil {
		return nil, err
	}

	changes.keys = []string{"envelope: debezium"}

	return changes, nil
}

// cdc takes its checksum from as many plain orders.
func (b *bench) cdc() error {
	changes, err := b.changeEvents()
	if err != nil {
		return err
	}

	plain, err := load(b.kafka, workload.Orders(seed), changes.rows, partitions)
	if err != nil {
		return err
	}

	m, err := b.compare(b.sinkd("orders", plain), b.sinkd("cdc", changes), b.floor("cdc, floor", changes))
	if err == nil {
		atMost("cdc's own CPU, in floors", m["cdc"].own/m["cdc, floor"].own, 2.5)
	}

	return err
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

func (b *bench) scale() error {
	plain, err := b.plainOrders()
	if err != nil {
		return err
	}

	spread, spreadErr := load(b.kafka, plain.Workload, b.records, 10*partitions)

	long, longErr := load(b.kafka, plain.Workload, 10*b.records, partitions)
	if err := cmp.Or(spreadErr, longErr); err != nil {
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
