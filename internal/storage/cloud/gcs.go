package cloud

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"

	gcs "cloud.google.com/go/storage"
	"gocloud.dev/blob/gcsblob"
	"gocloud.dev/gcp"
	"google.golang.org/api/googleapi"

	"github.com/sinkd/sinkd/internal/storage"
	"github.com/sinkd/sinkd/internal/storage/blobstore"
)

// maxGCSAttempts rides out a passing failure, and lets an outage be reported.
const maxGCSAttempts = 4

// OpenGCS resolves Google's application default credentials, and returns the store.
func OpenGCS(ctx context.Context, loc storage.Location) (storage.Store, error) {
	if err := loc.AllowParams("anonymous"); err != nil {
		return nil, err
	}

	anonymous, err := boolParam(loc, os.Getenv("STORAGE_EMULATOR_HOST") != "", "anonymous")
	if err != nil {
		return nil, err
	}

	ctx = context.WithoutCancel(ctx) // the token source refreshes with it for as long as the store lives

	client := gcp.NewAnonymousHTTPClient(gcp.DefaultTransport())
	if !anonymous {
		credentials, err := gcp.DefaultCredentials(ctx)
		if err == nil {
			client, err = gcp.NewHTTPClient(gcp.DefaultTransport(), gcp.CredentialsTokenSource(credentials))
		}

		if err != nil {
			return nil, fmt.Errorf("open %s: %w: %w; set GOOGLE_APPLICATION_CREDENTIALS, or add ?anonymous=true", loc, storage.ErrDenied, err)
		}
	}

	bucket, err := gcsblob.OpenBucket(ctx, client, loc.Host, nil)
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", loc, err)
	}

	// By default the client repeats a write only if it has a precondition. All of sinkd's can be repeated.
	var service *gcs.Client
	if bucket.As(&service) {
		service.SetRetry(gcs.WithPolicy(gcs.RetryAlways), gcs.WithMaxAttempts(maxGCSAttempts))
	}

	return blobstore.New(bucket, loc, blobstore.Provider{Explain: explainGCS}), nil
}

func explainGCS(e *storage.Error) {
	status := 0
	if answer, ok := errors.AsType[*googleapi.Error](e.Cause); ok {
		status = answer.Code
	}

	switch {
	case errors.Is(e.Cause, gcs.ErrBucketNotExist),
		status == http.StatusNotFound && (e.Op == storage.OpWrite || strings.Contains(e.Cause.Error(), "bucket does not exist")):
		e.Class, e.Remedy = storage.ErrDenied, "create the bucket, or correct its name"
	case errors.Is(e.Cause, gcs.ErrObjectNotExist), status == http.StatusNotFound:
		e.Class = storage.ErrNotFound
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		e.Class, e.Remedy = storage.ErrDenied, "check the credentials, and grant them roles/storage.objectUser on the bucket"
	case status == 0:
		e.Remedy = "check that Cloud Storage can be reached"
	}
}
