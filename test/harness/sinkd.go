package harness

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// releaseVariable, set to 1, makes every test run the last release. A new test of a fault must fail that way.
const releaseVariable = "SINKD_TEST_RELEASE"

// SinkdCommand prepares the real binary for a test to adjust and Start. If the binary has the race detector,
// a report fails the test.
func SinkdCommand(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()

	if os.Getenv(releaseVariable) == "1" {
		return ReleaseCommand(t, args...)
	}

	if !wantsRaceDetector(t) {
		return binaryCommand(t, plainBinary, args)
	}

	cmd := binaryCommand(t, raceBinary, args)
	cmd.Env = append(cmd.Env, watchForRaces(t))

	return cmd
}

// ReleaseCommand is SinkdCommand for the binary of the last release.
func ReleaseCommand(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	return binaryCommand(t, BuildRelease, args)
}

func binaryCommand(t testing.TB, build func() (string, error), args []string) *exec.Cmd {
	t.Helper()

	binary, err := build()
	Must(t, err)

	cmd := exec.Command(binary, args...)
	cmd.Env = append(os.Environ(), "AWS_EC2_METADATA_DISABLED=true")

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
