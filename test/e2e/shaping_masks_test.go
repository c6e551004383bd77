package e2e

import (
	"io/fs"
	"os"
	"strings"
	"testing"

	"github.com/sinkd/sinkd/test/harness"
)

func TestAMaskedValueIsNowhere(t *testing.T) {
	t.Parallel()
	harness.WithoutRaceDetector(t)

	r := newLakeRig(t, t.TempDir(), 1)
	keys := []string{
		r.sink("rotate: {max_age: 50ms}, compression: none"), r.deadLetterKey(), "schema: {overflow: _rest, exclude: [pin]}",
		`transform: {parse_json: [doc], set: {email: length(email), user.name: "'x'", doc.card: "'y'", code: "toInt64(substring(pin, 7))"}}`,
	}

	r.produce(0,
		`{"id":1,"email":"SECRET","user":{"name":"SECRET"},"pin":"SECRET7","doc":"{\"card\":\"SECRET\"}"}`,
		`{"id":"two","email":["SECRET"],"user.name":"SECRET","doc":{"card":{"number":"SECRET"}}}`,
		`{"id":3,"email":"SECRET","pin":"SECRETSECRET"}`,
		`{"id":4,"user":"SECRET"}`,
		`{"id":5,"user":[{"name":"SECRET"}]}`,
		`{"id":6,"doc":"SECRET"}`,
		`{"id":7,"email":"SECRET`,
		`"SECRET"`)

	shown := r.withKeys(0, "check --json", keys...)

	p := r.start(keys...)
	r.waitCaughtUp()
	r.waitMetric(6, "sinkd_records_total", "dead_letter")

	for _, path := range []string{"/", "/status", "/metrics"} {
		_, page := r.get(path)
		shown += page
	}

	p.Stop()
	r.expectValues([]string{"6", "1"}, "email")

	shown += p.Logs() + r.withKeys(0, "verify", keys...)
	folder := os.DirFS(r.url)

	harness.Must(t, fs.WalkDir(folder, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}

		data, err := fs.ReadFile(folder, path)
		shown += string(data)

		return err
	}))

	if at := strings.Index(shown, "SECRET"); at >= 0 {
		t.Errorf("a masked value is shown: %.300q", shown[max(at-200, 0):])
	}
}
