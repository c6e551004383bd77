package harness

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

// BuildSinkd builds cmd/sinkd into dir, with the race detector if SINKD_TEST_RACE_BINARY is set.
func BuildSinkd(dir string) (string, error) {
	binary := filepath.Join(dir, "sinkd")
	race := fmt.Sprint("-race=", os.Getenv("SINKD_TEST_RACE_BINARY") != "")

	// Without DWARF the link takes half as long, and stack traces keep their names.
	return binary, run(startDir, "go", "build", race, "-ldflags=-w", "-o", binary, modulePath+"/cmd/sinkd")
}

var sinkdBinary = sync.OnceValues(func() (string, error) {
	if err := refuseIfShort(); err != nil {
		return "", err
	}

	dir, err := os.MkdirTemp("", "sinkd-binary-")
	if err != nil {
		return "", err
	}

	onExit(func() { _ = os.RemoveAll(dir) })

	return BuildSinkd(dir)
})

// SinkdCommand prepares the real binary, built once for the test binary, for a test to adjust and Start.
func SinkdCommand(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()

	binary, err := sinkdBinary()
	Must(t, err)
	cmd := exec.Command(binary, args...)
	cmd.Env = append(os.Environ(), "AWS_EC2_METADATA_DISABLED=true", "GORACE=halt_on_error=1")

	return cmd
}

// StartSinkd starts the real binary. Wait gives its exit status.
func StartSinkd(t testing.TB, args ...string) *Process {
	t.Helper()
	return Start(t, SinkdCommand(t, args...))
}

// Start starts a process that is killed when the test ends. A failed test shows the end of its logs.
func Start(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()

	p, err := StartProcess(cmd)
	Must(t, err)
	closeWithTest(t, strings.Join(cmd.Args, " "), p)

	return p
}

// WaitLog waits until the standard error contains text, and fails the test if the process exits without it.
func (p *Process) WaitLog(t testing.TB, text string) {
	t.Helper()
	Must(t, pollUntil(p.done, func() error {
		if !strings.Contains(p.Logs(), text) {
			return fmt.Errorf("the logs lack %q", text)
		}

		return nil
	}))
}

// WriteFile writes text, such as a configuration, into a folder that ends with the test, and returns its path.
func WriteFile(t testing.TB, name, text string) string {
	t.Helper()

	path := filepath.Join(t.TempDir(), name)
	Must(t, os.WriteFile(path, []byte(text), 0o600))

	return path
}
