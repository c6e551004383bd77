package drivers

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/sinkd/sinkd/internal/storage"
	"github.com/sinkd/sinkd/internal/storage/blobstore"
	"github.com/sinkd/sinkd/internal/storage/cloud"
	"github.com/sinkd/sinkd/internal/storage/storagetest"
	"github.com/sinkd/sinkd/test/harness"
)

// s3Bucket confines the SDK to the shared server, and makes a bucket there.
func s3Bucket(t *testing.T) (*harness.S3Server, string) {
	server := harness.S3(t)
	harness.Setenv(t, server.Env())

	return server, server.Bucket(t)
}

func TestS3Store(t *testing.T) {
	server, bucket := s3Bucket(t)
	storagetest.RunSuite(t, func(t *testing.T) storage.Store {
		return open(t, server.URL(bucket+"/"+harness.UniqueName("lake")))
	})
}

func TestS3UploadsWithChecksums(t *testing.T) {
	server, bucket := s3Bucket(t)
	s := open(t, server.URL(bucket)+"&request_checksum_calculation=when_supported")
	data := storagetest.Noise(2 * blobstore.PartSize)
	harness.Must(t, storage.WriteFile(t.Context(), s, "f", data))
	storagetest.WantFile(t, s, "f", data)
}

func TestS3SurvivesALostLink(t *testing.T) {
	server, bucket := s3Bucket(t)
	proxy := harness.StartProxy(t, server.Addr)
	s := open(t, "s3://"+bucket+"?endpoint=http://"+proxy.Addr)
	survivesOutage(t, s, proxy.Refuse, proxy.Heal)
	obeysContextOnASilentLink(t, s, proxy)
}

func TestS3WriterHoldsOnePartAndLeavesNoneBehind(t *testing.T) {
	server, bucket := s3Bucket(t)
	s := open(t, server.URL(bucket))
	uploading := func() bool {
		uploads, err := server.Request(http.MethodGet, "/"+bucket+"?uploads=", "")
		harness.Must(t, err)

		return strings.Contains(uploads, "<UploadId>")
	}

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()

	w, err := s.Create(ctx, "f")
	harness.Must(t, err)
	data := storagetest.Noise(5 * blobstore.PartSize)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err = w.Write(data)
	harness.Must(t, err)
	runtime.ReadMemStats(&after)

	if used := after.TotalAlloc - before.TotalAlloc; used > 2*blobstore.PartSize || !uploading() {
		t.Errorf("writing five parts allocated %d bytes; parts sent: %t", used, uploading())
	}

	cancel()
	w.Abort()

	if uploading() {
		t.Error("the aborted upload's parts remain")
	}
}

func TestS3ErrorsNameTheRemedy(t *testing.T) {
	server, bucket := s3Bucket(t)
	_, err := open(t, server.URL("no-such-bucket/lake")).Stat(t.Context(), "")
	wantError(t, err, storage.ErrDenied, "create the bucket")

	t.Setenv("AWS_SECRET_ACCESS_KEY", "wrong-hunter2")
	s := open(t, server.URL(bucket))
	wantError(t, storage.WriteFile(t.Context(), s, "f", []byte("f")), storage.ErrDenied, "AWS_SECRET_ACCESS_KEY")
	wantError(t, s.Delete(t.Context(), "f"), storage.ErrDenied, "s3:DeleteObject")
	wantError(t, s.Rename(t.Context(), "f", "g"), storage.ErrDenied, "AWS_SECRET_ACCESS_KEY")

	helper := useCredentialHelper(t)
	helper.print(t, `{"SecretAccessKey": "hunter2",`)
	wantError(t, open(t, server.URL(bucket)).Delete(t.Context(), "f"), nil, "profile or role")
}

// A credentialHelper is an AWS profile whose credential_process prints a file, and counts its runs.
type credentialHelper struct{ dir string }

func useCredentialHelper(t *testing.T) credentialHelper {
	h := credentialHelper{t.TempDir()}
	config := fmt.Sprintf("[default]\ncredential_process = sh %s\n", h.path("helper"))
	harness.Must(t, os.WriteFile(h.path("config"), []byte(config), 0o600))
	harness.Must(t, os.WriteFile(h.path("helper"), fmt.Appendf(nil, "echo >> %s\ncat %s\n", h.path("runs"), h.path("output")), 0o600))
	harness.Setenv(t, []string{"AWS_ACCESS_KEY_ID=", "AWS_SECRET_ACCESS_KEY=", "AWS_CONFIG_FILE=" + h.path("config")})

	return h
}

func (h credentialHelper) path(name string) string { return filepath.Join(h.dir, name) }

func (h credentialHelper) print(t *testing.T, output string) {
	harness.Must(t, os.WriteFile(h.path("output"), []byte(output), 0o600))
}

func (h credentialHelper) issue(t *testing.T, key string, life time.Duration) {
	h.print(t, fmt.Sprintf(`{"Version": 1, "AccessKeyId": %q, "SecretAccessKey": %q, "Expiration": %q}`,
		key, harness.S3SecretKey, time.Now().Add(life).Format(time.RFC3339)))
}

func TestS3ResolvesOnceForAHundredFiles(t *testing.T) {
	server, bucket := s3Bucket(t)
	helper := useCredentialHelper(t)
	helper.issue(t, harness.S3AccessKey, 12*time.Hour)
	s := open(t, server.URL(bucket))
	harness.Must(t, os.Remove(helper.path("config")))
	storagetest.Put(t, s, numbered(100)...)
	storagetest.WantOnly(t, s, numbered(100)...)

	if runs, err := os.ReadFile(helper.path("runs")); len(runs) != 1 {
		t.Errorf("credentials were fetched %d times (%v)", len(runs), err)
	}
}

func TestS3CredentialsRefresh(t *testing.T) {
	server, bucket := s3Bucket(t)
	helper := useCredentialHelper(t)
	helper.issue(t, "revoked-key", -time.Second)
	s := open(t, server.URL(bucket))
	wantError(t, storage.WriteFile(t.Context(), s, "f", nil), storage.ErrDenied, "InvalidAccessKeyId")
	helper.issue(t, harness.S3AccessKey, 12*time.Hour)
	storagetest.Put(t, s, "f")
	storagetest.WantFile(t, s, "f", []byte("f"))
}

func TestS3StoresShareNoConfiguration(t *testing.T) {
	server, bucket := s3Bucket(t)
	proxy := harness.StartProxy(t, server.Addr)
	loc, err := storage.ParseURL(server.URL(bucket))
	harness.Must(t, err)
	written := loc.Params.Encode()
	direct, err := cloud.OpenS3(t.Context(), loc)

	harness.Must(t, err)
	defer direct.Close()

	if loc.Params.Encode() != written {
		t.Errorf("opening changed the caller's parameters to %v", loc.Params)
	}

	loc.Params["endpoint"][0] = "http://" + proxy.Addr
	proxied, err := cloud.OpenS3(t.Context(), loc)

	harness.Must(t, err)
	defer proxied.Close()

	storagetest.Put(t, direct, "a")

	if proxy.Sent() != 0 {
		t.Error("the caller's change reached the open store")
	}

	storagetest.Put(t, proxied, "b")

	if proxy.Sent() == 0 {
		t.Error("the second store used the first one's endpoint")
	}
}
