package harness

import (
	"net"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
)

// NewFakeKafka starts kfake in this process, with one broker unless opts say otherwise. The caller must Close it.
func NewFakeKafka(opts ...kfake.Opt) (*KafkaServer, error) {
	fake := &fakeKafka{}
	defaults := []kfake.Opt{kfake.NumBrokers(1), kfake.GroupMinSessionTimeout(100 * time.Millisecond), kfake.ListenFn(fake.listen)}

	var err error
	if fake.cluster, err = kfake.NewCluster(append(defaults, opts...)...); err != nil {
		return nil, err
	}

	return &KafkaServer{lifecycle: fake, Addr: fake.cluster.ListenAddrs()[0], Fake: fake.cluster}, nil
}

// fakeKafka stops by dropping every connection, so that the cluster keeps its records and its hooks.
type fakeKafka struct {
	cluster *kfake.Cluster

	mu      sync.Mutex
	stopped bool
	conns   []net.Conn
}

func (f *fakeKafka) Start() error {
	f.mu.Lock()
	defer f.mu.Unlock()

	f.stopped = false

	return nil
}

func (f *fakeKafka) Stop() {
	f.mu.Lock()
	defer f.mu.Unlock()

	f.stopped = true

	for _, conn := range f.conns {
		_ = conn.Close()
	}

	f.conns = nil
}

func (f *fakeKafka) Kill() { f.Stop() }

func (f *fakeKafka) Close() {
	f.Stop()
	f.cluster.Close()
}

func (f *fakeKafka) Logs() string { return "" }

func (f *fakeKafka) listen(network, addr string) (net.Listener, error) {
	listener, err := net.Listen(network, addr)
	return fakeListener{listener, f}, err
}

func (f *fakeKafka) admit(conn net.Conn) bool {
	f.mu.Lock()
	defer f.mu.Unlock()

	if !f.stopped {
		f.conns = append(f.conns, conn)
	}

	return !f.stopped
}

type fakeListener struct {
	net.Listener
	fake *fakeKafka
}

func (l fakeListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil || l.fake.admit(conn) {
			return conn, err
		}

		_ = conn.Close()
	}
}
