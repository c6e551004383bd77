package backfill

import (
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sinkd/sinkd/test/harness"
)

// openTerminal returns the two ends of a pseudo-terminal.
func openTerminal(t *testing.T) (screen, terminal *os.File) {
	screen, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	harness.Must(t, err)
	t.Cleanup(func() { _ = screen.Close() })
	harness.Must(t, unix.IoctlSetPointerInt(int(screen.Fd()), unix.TIOCSPTLCK, 0))
	n, err := unix.IoctlGetInt(int(screen.Fd()), unix.TIOCGPTN)
	harness.Must(t, err)
	terminal, err = os.OpenFile(fmt.Sprint("/dev/pts/", n), os.O_RDWR|unix.O_NOCTTY, 0)
	harness.Must(t, err)
	t.Cleanup(func() { _ = terminal.Close() })

	return screen, terminal
}

func TestATerminalShowsProgressAndTheTimeLeft(t *testing.T) {
	r := newRig(t)
	r.write("a.parquet", numbers(t, 0, 4000))
	screen, terminal := openTerminal(t)
	shown, err := os.Create(t.TempDir() + "/shown")

	harness.Must(t, err)
	defer shown.Close()

	go func() { _, _ = io.Copy(shown, screen) }()
	r.stderr = terminal
	p, release := r.startHeld(beforeInsert, 3)

	// Two units are loaded, of about a thousand rows each.
	line := regexp.MustCompile(`\r\x1b\[K2\d\d\d rows, 0 files, \d+ rows/s, 5\d%, [\dms]+ left\r`)
	harness.Eventually(t, func() error {
		if text, _ := os.ReadFile(shown.Name()); !line.Match(text) {
			return fmt.Errorf("the terminal shows %q", text)
		}

		return nil
	})

	release()
	r.ends(p, 0)
	r.expectNumbers(0, 4000)
}

func TestMemoryStaysWithinTheLimitForAnArchiveManyTimesItsSize(t *testing.T) {
	const limitMiB, files, rows = 64, 8, 50_000

	harness.WithoutRaceDetector(t)
	r := newRig(t)

	// The kernel's figure for a child starts from its parent's, so it is read while the process lives.
	peakMiB := func(flags ...string) (peak int) {
		p := r.start(append(flags, "--memory-limit", fmt.Sprint(limitMiB, "MiB"), "--workers", "4")...)
		harness.Eventually(t, func() error {
			status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID()))
			if _, rest, alive := strings.Cut(string(status), "VmHWM:"); alive {
				_, _ = fmt.Sscan(rest, &peak)
				return errors.New("it is still running")
			}

			return nil
		})

		r.ends(p, 0)

		return peak >> 10
	}

	r.write("first.parquet", numbers(t, 0, 1))
	idle := peakMiB()

	data := numbers(t, 1, 1+rows)
	for i := range files {
		r.write(fmt.Sprint(i, ".parquet"), data)
	}

	grown := peakMiB() - idle
	r.expect("SELECT n, count(), min(id), max(id) FROM (SELECT id, countIf(text = "+textSQL+") AS n FROM t GROUP BY id) GROUP BY n ORDER BY n",
		"1|1|0|0", fmt.Sprintf("%d|%d|1|%[2]d", files, rows))
	t.Logf("%d MiB for one row, and %d MiB more for %d MB", idle, grown, files*rows/1000)

	if grown > limitMiB*5/4 {
		t.Fail()
	}
}
