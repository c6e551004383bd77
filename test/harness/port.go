package harness

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
)

// The range lies below the kernel's ephemeral ports, so that no outgoing connection takes
// the port of a stopped server.
const firstPort, portCount = 20000, 12000

// ReservePort returns a free loopback port that no other user of the harness gets while this process lives.
func ReservePort() (int, error) {
	dir := filepath.Join(os.TempDir(), fmt.Sprintf("sinkd-ports-%d", os.Getuid()))
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return 0, err
	}

	for range 1000 {
		port := firstPort + rand.IntN(portCount)

		// A bare descriptor has no finalizer, so the lock lasts until the process exits.
		fd, err := syscall.Open(filepath.Join(dir, strconv.Itoa(port)), syscall.O_CREAT|syscall.O_RDWR|syscall.O_CLOEXEC, 0o600)
		if err != nil {
			return 0, fmt.Errorf("reserve a port in %s: %w", dir, err)
		}

		if syscall.Flock(fd, syscall.LOCK_EX|syscall.LOCK_NB) == nil && canListen(port) {
			return port, nil
		}

		_ = syscall.Close(fd)
	}

	return 0, errors.New("no free port on loopback")
}

// canListen binds without listening: a child forked meanwhile would keep a listener alive for a moment.
func canListen(port int) bool {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()

	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	if err != nil {
		return false
	}

	defer func() { _ = syscall.Close(fd) }()

	return syscall.Bind(fd, &syscall.SockaddrInet4{Port: port, Addr: [4]byte{127, 0, 0, 1}}) == nil
}

// FreeAddr returns a reserved loopback address, as host:port, on which nothing listens.
func FreeAddr(t testing.TB) string {
	t.Helper()

	port, err := ReservePort()
	Must(t, err)

	return address(port)
}

func reservePorts(ports ...*int) (err error) {
	for _, port := range ports {
		if *port, err = ReservePort(); err != nil {
			return err
		}
	}

	return nil
}

func address(port int) string { return net.JoinHostPort(loopback, strconv.Itoa(port)) }

func accepts(addr string) error {
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		return err
	}

	return conn.Close()
}
