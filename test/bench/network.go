package main

import (
	"net"
	"net/netip"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/sinkd/sinkd/test/harness"
	"github.com/sinkd/sinkd/test/workload"
)

const (
	// compressed is what sinkd does by default unless the server is on loopback.
	compressed = "?compress=lz4"
	// farDelay is added in each direction.
	farDelay = 10 * time.Millisecond
)

// remoteOrders is the orders as they travel to a ClickHouse on another machine.
func (b *bench) remoteOrders() (*stream, error) {
	plain, err := b.plainOrders()
	if err != nil {
		return nil, err
	}

	remote := *plain
	remote.dsn = b.clickhouse.DSN(database) + compressed

	return &remote, nil
}

func (b *bench) remote() error {
	remote, err := b.remoteOrders()
	if err != nil {
		return err
	}

	m, err := b.compare(b.sinkd("orders", b.plain), b.sinkd("remote", remote), b.engine("engine", b.plain))
	if err != nil {
		return err
	}

	report("remote's own CPU, in orders'", m["remote"].own/m["orders"].own)
	report("remote's rows a second, in engines", m["remote"].rowsPerSecond/m["engine"].rowsPerSecond)
	report("the engine's CPU, in remote's with the server's", m["engine"].total()/m["remote"].total())

	return nil
}

// far is remote with both servers in another region. The proxies run in this process, and so compete for the cores.
func (b *bench) far() error {
	remote, err := b.remoteOrders()
	if err != nil {
		return err
	}

	clickHouseLink, err := harness.NewProxy(b.clickhouse.TCPAddr, nil)
	if err != nil {
		return err
	}
	defer clickHouseLink.Close()

	kafka, kafkaLink, err := newProxiedKafka()
	if err != nil {
		return err
	}
	defer kafka.Close()
	defer kafkaLink.Close()

	far, err := load(kafka, workload.Orders(seed), b.records, partitions)
	if err != nil {
		return err
	}

	far.dsn = strings.Replace(remote.dsn, b.clickhouse.TCPAddr, clickHouseLink.Addr, 1)
	clickHouseLink.Delay(farDelay)
	kafkaLink.Delay(farDelay)

	m, err := b.compare(b.sinkd("remote", remote), b.sinkd("far", far), b.floor("far, floor", far))
	if err != nil {
		return err
	}

	report("far's rows a second, in remote's", m["far"].rowsPerSecond/m["remote"].rowsPerSecond)
	report("far's own CPU, in remote's", m["far"].own/m["remote"].own)

	return nil
}

// newProxiedKafka starts a broker that advertises the address of a proxy, so that no client goes around that.
func newProxiedKafka() (*harness.KafkaServer, *harness.Proxy, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, nil, err
	}

	proxy, err := harness.NewProxy(listener.Addr().String(), nil)
	if err != nil {
		return nil, nil, err
	}

	advertised := net.TCPAddrFromAddrPort(netip.MustParseAddrPort(proxy.Addr))
	kafka, err := harness.NewFakeKafka(kfake.ListenFn(func(string, string) (net.Listener, error) {
		return advertisingListener{listener, advertised}, nil
	}))

	return kafka, proxy, err
}

type advertisingListener struct {
	net.Listener
	advertised net.Addr
}

func (l advertisingListener) Addr() net.Addr { return l.advertised }
