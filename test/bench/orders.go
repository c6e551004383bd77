package main

import (
	"github.com/sinkd/sinkd/test/harness"
	"github.com/sinkd/sinkd/test/workload"
)

// orders takes one topic every way that it can go, so that the engine's and the floor's runs serve all of them.
func (b *bench) orders() error {
	plain, err := b.plainOrders()
	if err != nil {
		return err
	}

	remote := *plain
	remote.dsn = b.clickhouse.DSN(database) + compressed

	m, err := b.compare(
		b.engine("engine", plain), b.floor("floor", plain),
		b.sinkd("orders", plain), b.released.sinkd("orders, release", plain),
		b.sinkd("remote", &remote), b.far("far", &remote),
		b.parquet("parquet, snappy", plain, "snappy"), b.parquet("parquet, zstd", plain, "zstd"),
		b.released.parquet("parquet, zstd, release", plain, "zstd"))
	if err != nil {
		return err
	}

	judgeAgainstEngine(m, "remote", 9, 2.1)
	judgeAgainstEngine(m, "orders", 7, 1.6)
	judgeAgainstRelease(m, "orders")

	atLeast("far: rows a second, in remote's", m["far"].rowsPerSecond/m["remote"].rowsPerSecond, 0.85)
	report("far: own CPU, in remote's", m["far"].own/m["remote"].own)

	snappy, zstd := m["parquet, snappy"], m["parquet, zstd"]
	atMost("Parquet with snappy: own CPU, in floors", snappy.own/m["floor"].own, 3.5*byATenth)
	atMost("Parquet with zstd: own CPU, in snappy's", zstd.own/snappy.own, 1.5)
	atMost("Parquet with zstd: bytes, in the release's", zstd.bytes/m["parquet, zstd, release"].bytes, 1)

	return nil
}

func (b *bench) apache() error {
	kafka, err := harness.NewKafka(harness.KafkaOptions{})
	if err != nil {
		return err
	}
	defer kafka.Close()

	plain, err := load(kafka, workload.Orders(seed), b.records, partitions)
	if err != nil {
		return err
	}

	remote := *plain
	remote.dsn = b.clickhouse.DSN(database) + compressed

	m, err := b.compare(b.engine("engine", plain), b.floor("floor", plain), b.sinkd("orders", plain), b.sinkd("remote", &remote))
	if err != nil {
		return err
	}

	judgeAgainstEngine(m, "remote", 9, 2.1)
	judgeAgainstEngine(m, "orders", 7, 1.6)

	return nil
}

func judgeAgainstEngine(m map[string]sample, name string, minEngines, maxFloors float64) {
	sinkd, engine := m[name], m["engine"]

	atLeast(name+": rows a second, in engines", sinkd.rowsPerSecond/engine.rowsPerSecond, minEngines)
	atLeast(name+": the engine's CPU, in sinkd's with the server's", engine.total()/sinkd.total(), minEngines)
	atMost(name+": own CPU, in floors", sinkd.own/m["floor"].own, maxFloors)
	atMost(name+": peak MiB", sinkd.peakMiB, 256)
}
