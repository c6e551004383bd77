// Package harness runs the real services that sinkd is tested against, on loopback.
//
// Each service has up to three entry points:
//
//	ClickHouse(t)            the server that a test binary shares; needs Main in TestMain
//	StartClickHouse(t, opts) a private server that ends with the test
//	NewClickHouse(opts)      the same for programs, which must Close it
//
// What a service needs is fetched once into the user's cache folder. A test whose service
// cannot be had is skipped, or fails if CI=true. Under -short, every test that needs a
// service or the sinkd binary is skipped; kfake and proxies, which run inside the test, are not.
package harness

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// Patience bounds every wait. It is long because only a failure uses it up.
const Patience = 3 * time.Minute

const loopback = "127.0.0.1"

// ErrUnavailable marks a service that can be neither found nor fetched on this machine.
var ErrUnavailable = errors.New("unavailable")

var atExit struct {
	sync.Mutex
	cleanups []func()
}

// Main runs the tests, stops the shared servers and exits. Call it from TestMain.
func Main(m *testing.M) {
	code := m.Run()
	CloseShared()
	os.Exit(code)
}

// CloseShared stops the shared servers, for a TestMain that has more to do than Main does.
func CloseShared() {
	atExit.Lock()
	defer atExit.Unlock()

	for _, cleanup := range slices.Backward(atExit.cleanups) {
		cleanup()
	}

	atExit.cleanups = nil
}

func onExit(cleanup func()) {
	atExit.Lock()
	defer atExit.Unlock()

	atExit.cleanups = append(atExit.cleanups, cleanup)
}

type closer interface{ Close() }

// shared starts a server on first use and leaves it to Main.
func shared[S closer](start func() (S, error)) func() (S, error) {
	return sync.OnceValues(func() (S, error) {
		server, err := start()
		if err == nil {
			onExit(server.Close)
		}

		return server, err
	})
}

// Must ends the test if err is not nil: with a skip under -short and for ErrUnavailable outside CI, else with a failure.
func Must(t testing.TB, err error) {
	t.Helper()

	mayBeMissing := errors.Is(err, ErrUnavailable) && os.Getenv("CI") != "true"
	if mayBeMissing || errors.Is(err, errShort) {
		t.Skip(err)
	}

	if err != nil {
		t.Fatal(err)
	}
}

// Eventually polls check until it returns nil, and fails the test with its last error after Patience.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	if err := Poll(check); err != nil {
		t.Fatal(err)
	}
}

// Poll calls check until it returns nil, and gives its last error after Patience.
func Poll(check func() error) error { return pollUntil(nil, check) }

func pollUntil(exited <-chan struct{}, check func() error) error {
	deadline := time.After(Patience)
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, 250*time.Millisecond) {
		err := check()
		if err == nil {
			return nil
		}

		select {
		case <-exited:
			if err := check(); err != nil { // its last words may have been what check waits for
				return fmt.Errorf("the process exited: %w", err)
			}

			return nil
		case <-deadline:
			return fmt.Errorf("after %s: %w", Patience, err)
		case <-time.After(pause):
		}
	}
}

var names atomic.Int64

// UniqueName returns a name, valid for a topic, a group or a database, that this process has not used.
func UniqueName(prefix string) string { return fmt.Sprintf("%s_%d", prefix, names.Add(1)) }
