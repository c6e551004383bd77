package main

import (
	"net"
	"net/netip"
	"strings"
	"sync/atomic"
	"time"

	"github.com/sinkd/sinkd/test/harness"
)

const (
	// compressed is what sinkd does by default unless the server is on loopback.
	compressed = "?compress=lz4"
	// farDelay is added in each direction.
	farDelay = 10 * time.Millisecond
)

// far is sinkd with both servers in another region. The proxies run in this process, and so compete for the cores.
func (b *bench) far(name string, near *stream) contender {
	return contender{name: name, sameAs: near.records(), run: func() (sample, error) {
		clickHouseLink, err := newLongLink(b.clickhouse.TCPAddr)
		if err != nil {
			return sample{}, err
		}
		defer clickHouseLink.Close()

		kafkaLink, err := newLongLink(b.kafka.Addr)
		if err != nil {
			return sample{}, err
		}
		defer kafkaLink.Close()

		b.listener.advertised.Store(net.TCPAddrFromAddrPort(netip.MustParseAddrPort(kafkaLink.Addr)))
		defer b.listener.advertised.Store(nil)

		far := *near
		far.kafka = &harness.KafkaServer{Addr: kafkaLink.Addr}
		far.dsn = strings.Replace(near.dsn, b.clickhouse.TCPAddr, clickHouseLink.Addr, 1)

		result, err := b.sinkd(name, &far).run()
		result.bytes = float64(clickHouseLink.Sent()) / float64(far.rows)

		return result, err
	}}
}

func newLongLink(target string) (*harness.Proxy, error) {
	proxy, err := harness.NewProxy(target, nil)
	if err != nil {
		return nil, err
	}

	proxy.Delay(farDelay)

	return proxy, nil
}

// brokerListener can have the fake broker advertise the address of a proxy, so that no client goes around that.
type brokerListener struct {
	net.Listener
	advertised atomic.Pointer[net.TCPAddr]
}

func (l *brokerListener) listen(network, address string) (_ net.Listener, err error) {
	l.Listener, err = net.Listen(network, address)
	return l, err
}

func (l *brokerListener) Addr() net.Addr {
	if advertised := l.advertised.Load(); advertised != nil {
		return advertised
	}

	return l.Listener.Addr()
}
