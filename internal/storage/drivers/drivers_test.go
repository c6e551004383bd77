package drivers

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/sinkd/sinkd/internal/storage"
	"github.com/sinkd/sinkd/internal/storage/storagetest"
	"github.com/sinkd/sinkd/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

func open(t *testing.T, url string) storage.Store {
	t.Helper()

	s, err := Open(t.Context(), url)
	harness.Must(t, err)
	t.Cleanup(func() { _ = s.Close() })

	return s
}

func numbered(n int) []string {
	names := make([]string, n)
	for i := range names {
		names[i] = fmt.Sprint("f", i)
	}

	return names
}

// wantError checks an error's class, nil for one that may pass, and that its text has want and no secret.
func wantError(t *testing.T, err, class error, want string) {
	t.Helper()

	if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v, want an error with %q and no secret", err, want)
	}

	for _, other := range []error{storage.ErrNotFound, storage.ErrDenied, storage.ErrBadName, storage.ErrBadURL} {
		if errors.Is(err, other) != errors.Is(class, other) {
			t.Errorf("%v: its class should be %v", err, class)
		}
	}
}

// survivesOutage breaks the link in mid-file. The same store must carry on, and keep reporting.
func survivesOutage(t *testing.T, s storage.Store, cut func(), restore func() error) {
	var tally storage.Tally
	s = tally.Track(s)
	data := storagetest.Noise(6 << 20)
	storagetest.Put(t, s, "before")
	r, err := s.Open(t.Context(), "before")

	harness.Must(t, err)
	defer r.Close()

	w, err := s.Create(t.Context(), "cut")
	harness.Must(t, err)
	_, err = w.Write(data)
	harness.Must(t, err)

	cut()
	wantError(t, w.Commit(), nil, "can be reached")
	got := make([]byte, r.Size())
	_, err = r.ReadAt(got, 0)
	wantError(t, err, nil, "can be reached")
	harness.Must(t, restore())

	if _, err := s.Stat(t.Context(), "cut"); !storage.IsNotFound(err) {
		t.Fatalf("the cut file: %v", err)
	}

	if _, err := r.ReadAt(got, 0); err != nil || string(got) != "before" {
		t.Errorf("the open reader gives %q, %v", got, err)
	}

	tally.Take()
	harness.Must(t, storage.WriteFile(t.Context(), s, "cut", data))

	if costs := tally.Take(); len(costs) != 2 || costs[1].Bytes != int64(len(data)) || costs[1].Seconds <= 0 {
		t.Errorf("after reconnecting the costs are %v", costs)
	}

	storagetest.WantFile(t, s, "cut", data)

	for _, name := range storagetest.Names(t, s, "", storage.Deep) {
		if storage.IsTemp(name) {
			harness.Must(t, s.Delete(t.Context(), name))
		}
	}

	storagetest.WantOnly(t, s, "before", "cut")
}

func obeysContextOnASilentLink(t *testing.T, s storage.Store, proxy *harness.Proxy) {
	storagetest.Put(t, s, "before")
	proxy.Stall()

	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()

	start := time.Now()
	if _, err := s.Stat(ctx, "before"); !errors.Is(err, context.DeadlineExceeded) || time.Since(start) > time.Minute {
		t.Errorf("got %v after %v", err, time.Since(start))
	}

	harness.Must(t, proxy.Heal())
	storagetest.WantFile(t, s, "before", []byte("before"))
}

// TestStoreAtURL runs the suite on a store of the developer's choosing, and leaves its files there.
func TestStoreAtURL(t *testing.T) {
	url := os.Getenv("SINKD_TEST_STORE_URL")
	if url == "" {
		t.Skip("SINKD_TEST_STORE_URL is not set")
	}

	base, query, _ := strings.Cut(url, "?")
	storagetest.RunSuite(t, func(t *testing.T) storage.Store {
		return open(t, strings.TrimSuffix(base+"/"+rand.Text()+"?"+query, "?"))
	})
}

func TestBadURLsAreRefused(t *testing.T) {
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	for url, want := range map[string]string{
		"s3://b?secret_key=hunter2":                        `unknown parameter "secret_key"; s3:// takes endpoint`,
		"s3://b?endpoint=http://a:hunter2@127.0.0.1":       "with no credentials",
		"s3://b?endpoint=127.0.0.1&use_path_style=hunter2": "true or false",
		"s3://b?endpoint=127.0.0.1&ssetype=rot13":          "aws:kms",
		"gs://b?key=hunter2":                               "gs:// takes anonymous",
		"azblob://c?sig=hunter2":                           "azblob:// takes storage_account",
		"hdfs://127.0.0.1/a?conf_dir=" + t.TempDir():       "holds no core-site.xml",
	} {
		_, err := Open(t.Context(), url)
		wantError(t, err, storage.ErrBadURL, want)
	}
}

// refusingServer answers every request with the status and Azure error code that were last set.
func refusingServer(t *testing.T) (host string, set func(status int, code string)) {
	answer := make(chan func(http.ResponseWriter), 1)
	answer <- nil
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		write := <-answer
		answer <- write
		write(w)
	}))

	t.Cleanup(server.Close)

	return server.Listener.Addr().String(), func(status int, code string) {
		<-answer
		answer <- func(w http.ResponseWriter) {
			w.Header().Set("X-Ms-Error-Code", code)
			w.WriteHeader(status)
		}
	}
}

func TestGCSRefusalIsNotAMissingFile(t *testing.T) {
	host, answer := refusingServer(t)
	answer(http.StatusForbidden, "")
	harness.Setenv(t, []string{"STORAGE_EMULATOR_HOST=" + host, "GCE_METADATA_HOST=" + host})
	s := open(t, "gs://bucket/lake?anonymous=true")
	wantError(t, s.Delete(t.Context(), "f"), storage.ErrDenied, "roles/storage.objectUser")
	answer(http.StatusNotFound, "")
	_, err := s.Stat(t.Context(), "f")
	wantError(t, err, storage.ErrNotFound, "gs://bucket/lake/f")
	wantError(t, storage.WriteFile(t.Context(), s, "f", []byte("f")), storage.ErrDenied, "create the bucket")
}

func TestAzureErrorsHoldNoSignature(t *testing.T) {
	host, answer := refusingServer(t)
	answer(http.StatusForbidden, "AuthenticationFailed")
	harness.Setenv(t, []string{
		"AZURE_STORAGE_ACCOUNT=account", "AZURE_STORAGE_SAS_TOKEN=sv=1&sig=hunter2",
		"AZURE_STORAGE_KEY=", "AZURE_STORAGE_CONNECTION_STRING=", "AZURE_STORAGEBLOB_CONNECTIONSTRING=",
	})

	s := open(t, "azblob://container/lake?protocol=http&localemu=true&domain="+host)
	wantError(t, storage.WriteFile(t.Context(), s, "f", []byte("f")), storage.ErrDenied, "AZURE_STORAGE_KEY")
	answer(http.StatusNotFound, "ContainerNotFound")
	wantError(t, s.Delete(t.Context(), "f"), storage.ErrDenied, "create the container")
	answer(http.StatusNotFound, "BlobNotFound")
	wantError(t, s.Rename(t.Context(), "f", "g"), storage.ErrNotFound, "azblob://container/lake/f to g")
}
