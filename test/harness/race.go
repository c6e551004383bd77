package harness

import (
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

// raceVariable, set to 1 or 0, turns the race detector in sinkd on or off. Unset, WithRaceDetector decides.
const raceVariable = "SINKD_TEST_RACE_BINARY"

// racesSinkd is set before any test runs.
var racesSinkd bool

// WithRaceDetector gives sinkd the detector if the tests have it. TestMain calls it. Such a binary is
// slow to start, so the packages that run many short commands do without.
func WithRaceDetector() { racesSinkd = raceDetector }

// plainTests holds the names of the running tests that called WithoutRaceDetector.
var plainTests sync.Map

// WithoutRaceDetector makes a test and its subtests run the binary that users run. It is for tests
// that measure the process's memory, give it a great deal of work or start it often: the detector multiplies each.
func WithoutRaceDetector(t testing.TB) {
	plainTests.Store(t.Name(), true)
	t.Cleanup(func() { plainTests.Delete(t.Name()) })
}

func wantsRaceDetector(t testing.TB) bool {
	names := strings.Split(t.Name(), "/")
	for i := range names {
		_, plain := plainTests.Load(strings.Join(names[:i+1], "/"))
		if plain {
			return false
		}
	}

	if setting := os.Getenv(raceVariable); setting != "" {
		return setting != "0"
	}

	return racesSinkd
}

// watchForRaces returns the variable that makes a child's race report fail the test. Reports go to files,
// so they are seen even if the test kills the child or redirects its output.
func watchForRaces(t testing.TB) string {
	dir, err := os.MkdirTemp("", "sinkd-races-") // t.TempDir may hold characters that would end the option below
	Must(t, err)

	t.Cleanup(func() {
		defer os.RemoveAll(dir)

		files, _ := filepath.Glob(filepath.Join(dir, "report.*")) // fails only on a bad pattern
		for _, file := range files {
			report, err := os.ReadFile(file)
			Must(t, err)
			t.Errorf("the race detector in sinkd reported:\n%s", report)
		}
	})

	// By default, the detector sleeps for a second at every exit.
	return "GORACE=atexit_sleep_ms=0 log_path=" + filepath.Join(dir, "report")
}
