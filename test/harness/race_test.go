package harness

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

// errorRecorder is a test whose errors are noted, and do not fail it.
type errorRecorder struct {
	testing.TB
	errors []string
}

func (r *errorRecorder) Errorf(format string, args ...any) {
	r.errors = append(r.errors, fmt.Sprintf(format, args...))
}

func TestAChildsRaceReportFailsTheTest(t *testing.T) {
	var recorder errorRecorder

	t.Run("child", func(t *testing.T) {
		recorder.TB = t
		_, path, _ := strings.Cut(watchForRaces(&recorder), "log_path=")

		// The detector adds the process id to the path.
		Must(t, os.WriteFile(path+".1234", []byte("WARNING: DATA RACE"), 0o600))
	})

	if len(recorder.errors) != 1 || !strings.Contains(recorder.errors[0], "DATA RACE") {
		t.Errorf("the test's errors were %q", recorder.errors)
	}
}

func TestWithoutRaceDetectorCoversOnlyATestAndItsSubtests(t *testing.T) {
	t.Setenv(raceVariable, "1")

	t.Run("measured", func(t *testing.T) {
		WithoutRaceDetector(t)

		t.Run("subtest", func(t *testing.T) {
			if wantsRaceDetector(t) {
				t.Error("a subtest gets the detector")
			}
		})
	})

	if !wantsRaceDetector(t) {
		t.Error("the parent gets no detector")
	}
}
