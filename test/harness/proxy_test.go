package harness_test

import (
	"bufio"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/sinkd/sinkd/test/harness"
)

// echo answers each line with itself, and reports it, or the part that came before a cut.
func echo(t *testing.T) (addr string, received <-chan string) {
	listener, err := net.Listen("tcp", harness.FreeAddr(t))
	harness.Must(t, err)
	t.Cleanup(func() { listener.Close() })
	lines := make(chan string, 16)
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}

			go func() {
				defer conn.Close()

				for scanner := bufio.NewScanner(conn); scanner.Scan(); {
					_, _ = io.WriteString(conn, scanner.Text())
					lines <- scanner.Text()
				}
			}()
		}
	}()

	return listener.Addr().String(), lines
}

func dial(t *testing.T, addr string) net.Conn {
	t.Helper()

	conn, err := net.Dial("tcp", addr)
	harness.Must(t, err)
	t.Cleanup(func() { conn.Close() })

	return conn
}

func sendLine(t *testing.T, conn net.Conn, line string) {
	t.Helper()
	_, err := io.WriteString(conn, line+"\n")
	harness.Must(t, err)
}

func expectReply(t *testing.T, conn net.Conn, want string) {
	t.Helper()

	harness.Must(t, conn.SetReadDeadline(time.Now().Add(harness.Patience)))
	got := make([]byte, len(want))
	_, err := io.ReadFull(conn, got)
	harness.Must(t, err)
	equal(t, string(got), want)
}

func expectSilence(t *testing.T, conn net.Conn) {
	t.Helper()
	harness.Must(t, conn.SetReadDeadline(time.Now().Add(200*time.Millisecond)))

	if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("want silence, got %v", err)
	}
}

func expectCut(t *testing.T, conn net.Conn) {
	t.Helper()
	harness.Must(t, conn.SetReadDeadline(time.Now().Add(harness.Patience)))

	if _, err := conn.Read(make([]byte, 1)); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("want a closed connection, got %v", err)
	}
}

func TestProxyCutsAtTheExactByte(t *testing.T) {
	addr, received := echo(t)
	proxy := harness.StartProxy(t, addr)
	proxy.CutAfter(3)
	conn := dial(t, proxy.Addr)
	sendLine(t, conn, "abcdef")
	equal(t, <-received, "abc")
	conn = dial(t, proxy.Addr)
	sendLine(t, conn, "whole")
	expectReply(t, conn, "whole")
	proxy.Cut()
	expectCut(t, conn)
}

func TestProxyDeliversARequestAndLosesItsReply(t *testing.T) {
	addr, received := echo(t)
	proxy := harness.StartProxy(t, addr)
	proxy.DropRepliesAfter(6)
	conn := dial(t, proxy.Addr)
	sendLine(t, conn, "hello")
	expectReply(t, conn, "hello")
	sendLine(t, conn, "insert")
	equal(t, []string{<-received, <-received}, []string{"hello", "insert"})
	expectSilence(t, conn)
}

func TestProxyStallsRefusesAndHeals(t *testing.T) {
	addr, _ := echo(t)
	proxy := harness.StartProxy(t, addr)
	conn := dial(t, proxy.Addr)
	proxy.Stall()
	sendLine(t, conn, "late")
	expectSilence(t, conn)
	harness.Must(t, proxy.Heal())
	expectReply(t, conn, "late")

	proxy.Refuse()
	expectCut(t, conn)
	harness.Eventually(t, func() error {
		if conn, err := net.Dial("tcp", proxy.Addr); err == nil {
			conn.Close()
			return errors.New("the proxy still listens")
		}

		return nil
	})

	harness.Must(t, proxy.Heal())
	conn = dial(t, proxy.Addr)
	sendLine(t, conn, "back")
	expectReply(t, conn, "back")
}

func TestProxyTerminatesTLS(t *testing.T) {
	addr, _ := echo(t)
	certs := harness.GenerateCerts(t)
	conn, err := tls.Dial("tcp", harness.StartTLSProxy(t, addr, certs.ServerConfig()).Addr, certs.ClientConfig())

	harness.Must(t, err)
	defer conn.Close()

	sendLine(t, conn, "secret")
	expectReply(t, conn, "secret")
}

func TestProxyDelaysBothDirections(t *testing.T) {
	const delay = 50 * time.Millisecond

	addr, _ := echo(t)
	proxy := harness.StartProxy(t, addr)
	proxy.Delay(delay)

	conn, start := dial(t, proxy.Addr), time.Now()
	sendLine(t, conn, "far")
	sendLine(t, conn, "away")
	expectReply(t, conn, "faraway")

	if took := time.Since(start); took < 2*delay {
		t.Errorf("the round trip took %s", took)
	}
}
