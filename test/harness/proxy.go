package harness

import (
	"crypto/tls"
	"io"
	"net"
	"sync"
	"testing"
	"time"
)

// Proxy forwards a loopback port to a server, and injects faults on demand. A fault lasts until Heal.
type Proxy struct {
	// Addr is the host:port for clients.
	Addr string

	target string
	tls    *tls.Config
	pumps  sync.WaitGroup

	mu       sync.Mutex
	changed  sync.Cond
	listener net.Listener
	links    map[*link]struct{}
	faults   faults
	sent     int64
}

type faults struct {
	stall bool
	delay time.Duration
	// The fields below are points in the count of bytes sent by clients; zero is never.
	cutAt, dropRepliesAt int64
}

type link struct {
	client, server net.Conn
	delay          time.Duration
	// deaf is set once a reply was dropped: later ones would be taken for it.
	deaf, cut bool
}

// StartProxy starts a proxy to target that ends with the test.
func StartProxy(t testing.TB, target string) *Proxy {
	t.Helper()
	return StartTLSProxy(t, target, nil)
}

// StartTLSProxy is StartProxy for clients that speak TLS to a target that does not. See Certs.ServerConfig.
func StartTLSProxy(t testing.TB, target string, config *tls.Config) *Proxy {
	t.Helper()

	p, err := NewProxy(target, config)
	Must(t, err)
	t.Cleanup(p.Close)

	return p
}

// NewProxy starts a proxy that the caller must Close. It terminates TLS if config is not nil.
func NewProxy(target string, config *tls.Config) (*Proxy, error) {
	port, err := ReservePort()
	if err != nil {
		return nil, err
	}

	p := &Proxy{Addr: address(port), target: target, tls: config, links: map[*link]struct{}{}}
	p.changed.L = &p.mu

	return p, p.Heal()
}

// Heal ends every fault. Connections that lost a reply are cut.
func (p *Proxy) Heal() error {
	p.mu.Lock()
	defer p.mu.Unlock()

	p.faults = faults{}
	p.changed.Broadcast()

	for l := range p.links {
		if l.deaf {
			p.cut(l)
		}
	}

	if p.listener != nil {
		return nil
	}

	listener, err := net.Listen("tcp", p.Addr)
	if err != nil {
		return err
	}

	p.listener = listener
	p.pumps.Go(func() { p.accept(listener) })

	return nil
}

// Cut closes the open connections, once.
func (p *Proxy) Cut() { p.locked(p.cutAll) }

// CutAfter lets clients send n more bytes, and cuts the connection that sends the next, once.
func (p *Proxy) CutAfter(n int64) { p.locked(func() { p.faults.cutAt = p.sent + n + 1 }) }

// DropReplies delivers requests and discards the replies.
func (p *Proxy) DropReplies() { p.DropRepliesAfter(0) }

// DropRepliesAfter discards replies once clients have sent more than n further bytes.
// A handshake then passes, while a large request takes effect and its acknowledgement is lost.
func (p *Proxy) DropRepliesAfter(n int64) {
	p.locked(func() { p.faults.dropRepliesAt = p.sent + n + 1 })
}

// Stall holds back all bytes in both directions.
func (p *Proxy) Stall() { p.locked(func() { p.faults.stall = true }) }

// Delay makes every byte of later connections take that much longer, in each direction.
func (p *Proxy) Delay(delay time.Duration) { p.locked(func() { p.faults.delay = delay }) }

// Refuse cuts the open connections and stops listening.
func (p *Proxy) Refuse() {
	p.locked(func() {
		if p.listener != nil {
			_ = p.listener.Close()
			p.listener = nil
		}

		p.cutAll()
	})
}

// Sent returns how many bytes clients have sent through the proxy.
func (p *Proxy) Sent() (n int64) {
	p.locked(func() { n = p.sent })
	return n
}

// Close stops the proxy and waits for its goroutines.
func (p *Proxy) Close() {
	p.Refuse()
	p.pumps.Wait()
}

func (p *Proxy) locked(do func()) {
	p.mu.Lock()
	defer p.mu.Unlock()

	do()
}

func (p *Proxy) cutAll() {
	for l := range p.links {
		p.cut(l)
	}
}

func (p *Proxy) cut(l *link) {
	_, _ = l.client.Close(), l.server.Close()
	l.cut = true
	delete(p.links, l)
	p.changed.Broadcast()
}

func (p *Proxy) accept(listener net.Listener) {
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}

		server, err := net.Dial("tcp", p.target)
		if err != nil {
			_ = client.Close()
			continue
		}

		l := &link{client: client, server: server}
		p.locked(func() {
			p.links[l] = struct{}{}
			l.delay = p.faults.delay

			if p.listener != listener {
				p.cut(l)
			}
		})

		if p.tls != nil {
			client = tls.Server(client, p.tls)
		}

		p.pumps.Go(func() { p.pump(l, client, server, p.admitRequest) })
		p.pumps.Go(func() { p.pump(l, server, client, p.admitReply) })
	}
}

// pump copies one direction. Of each n bytes read, admit says how many pass, and whether the link then ends.
func (p *Proxy) pump(l *link, from io.Reader, to io.Writer, admit func(l *link, n int) (pass int, last bool)) {
	defer p.locked(func() { p.cut(l) })

	size := 32 << 10

	if l.delay > 0 {
		line := newDelayLine(to, l.delay)
		defer line.Close()

		to, size = line, delayedChunkSize
	}

	buf := make([]byte, size)
	for last := false; !last; {
		n, readErr := from.Read(buf)
		p.locked(func() {
			for p.faults.stall && !l.cut {
				p.changed.Wait()
			}

			last = l.cut
			if last {
				n = 0
			} else if n > 0 {
				n, last = admit(l, n)
			}
		})

		if _, err := to.Write(buf[:n]); err != nil || readErr != nil {
			return
		}
	}
}

func (p *Proxy) admitRequest(_ *link, n int) (pass int, last bool) {
	if at := p.faults.cutAt; at > 0 && p.sent+int64(n) >= at {
		n, last, p.faults.cutAt = int(at-1-p.sent), true, 0
	}

	p.sent += int64(n)
	return n, last
}

func (p *Proxy) admitReply(l *link, n int) (pass int, last bool) {
	if at := p.faults.dropRepliesAt; at > 0 && p.sent >= at {
		l.deaf = true
	}

	if l.deaf {
		return 0, false
	}

	return n, false
}
