package drivers

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sinkd/sinkd/internal/storage"
	"github.com/sinkd/sinkd/test/harness"
)

func TestAMissingKeyIsToldFromADeniedOneWhenBothGet403(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch prefix := r.URL.Query().Get("prefix"); {
		case !strings.HasPrefix(prefix, "allowed/"):
			w.WriteHeader(http.StatusForbidden)
		case prefix == "allowed/missing":
			fmt.Fprint(w, "<ListBucketResult></ListBucketResult>")
		default:
			fmt.Fprint(w, "<ListBucketResult><Contents><Key>allowed/secret</Key><Size>1</Size>"+
				"<LastModified>2026-01-01T00:00:00Z</LastModified></Contents></ListBucketResult>")
		}
	}))
	defer server.Close()

	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")

	store := open(t, "s3://bucket?anonymous=true&region=us-east-1&endpoint="+server.URL)

	for name, missing := range map[string]bool{"allowed/missing": true, "allowed/sec": true, "allowed/secret": false, "other/file": false} {
		if _, err := store.Stat(t.Context(), name); storage.IsNotFound(err) != missing || storage.IsDenied(err) == missing {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestGCSRepeatsARequestThatHasNoPrecondition(t *testing.T) {
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if requests.Add(1) == 1 {
			w.WriteHeader(http.StatusServiceUnavailable)
		} else {
			w.WriteHeader(http.StatusNoContent)
		}
	}))
	defer server.Close()

	host := strings.TrimPrefix(server.URL, "http://")
	harness.Setenv(t, []string{"STORAGE_EMULATOR_HOST=" + host, "GCE_METADATA_HOST=" + host})
	harness.Must(t, open(t, "gs://bucket").Delete(t.Context(), "file"))
}
